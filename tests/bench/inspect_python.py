#!/usr/bin/env python3
"""Times `Engine.inspect` against `orjson.loads`, each with reading the same fields, and watches memory.

Needs orjson and a release build of agentwicket, as from `pip install . orjson`.
"""

import json
import resource
import timeit
from statistics import geometric_mean

import orjson

from agentwicket import Engine, Event, MemoryLedger, Step
from bodies import generate

ROUNDS = 15
ROUND_SECONDS = 0.02
HEADERS = {
    "host": "agents.example.com",
    "user-agent": "python-httpx/0.29.0",
    "accept": "*/*",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
}

READ = "; decision.valid, decision.method, decision.task_id, decision.context_id"
STATEMENTS = [
    """
call = loads(body)
params = call["params"]
message = params.get("message")
if message is None:
    call["jsonrpc"] == "2.0", call["method"], params.get("id"), params.get("contextId")
else:
    call["jsonrpc"] == "2.0", call["method"], message.get("taskId"), message.get("contextId")
""",
    "decision = engine.inspect(body)" + READ,
    "decision = engine.inspect(body, headers=headers)" + READ,
]


def nanoseconds(names: dict) -> list[float]:
    """The best round of each statement. They take turns, so that a noisy moment hits them all."""
    setup = "loads, engine, body, headers = names.values()"
    timers = [timeit.Timer(statement, setup, globals={"names": names}) for statement in STATEMENTS]
    counts = [max(5, int(ROUND_SECONDS * 20 / timer.timeit(20))) for timer in timers]
    rounds = [[timer.timeit(count) / count for timer, count in zip(timers, counts, strict=True)] for _ in range(ROUNDS)]
    return [min(times) * 1e9 for times in zip(*rounds, strict=True)]


def compare_speed(bodies: dict[str, bytes]) -> None:
    engine, ratios = Engine(), []
    print("| Body | Bytes | orjson, ns | inspect, ns | Ratio | With 6 headers, ns | Ratio |\n" + "|---" * 7 + "|")
    for name, body in bodies.items():
        headers = HEADERS | {"a2a-version": engine.inspect(body).version}
        assert engine.inspect(body, headers=headers).valid
        rival, alone, headed = nanoseconds({"loads": orjson.loads, "engine": engine, "body": body, "headers": headers})
        ratios.append((rival / alone, rival / headed))
        print(f"| {name} | {len(body)} | {rival:.0f} | {alone:.0f} | {rival / alone:.2f} ", end="")
        print(f"| {headed:.0f} | {rival / headed:.2f} |")
    alone, headed = map(geometric_mean, zip(*ratios, strict=True))
    print(f"| Geometric mean | | | | {alone:.2f} | | {headed:.2f} |")


def watch_memory(body: bytes) -> None:
    engine, ledger = Engine({"resources": [{"upstreams": ["http://agent"], "rpc_path": "/"}]}), MemoryLedger()
    headers = HEADERS | {"a2a-version": "1.0"}
    reply = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"id": engine.inspect(body).task_id, "contextId": "c"}})

    def inspect() -> None:
        assert engine.inspect(body, headers=headers).task_id
        assert engine.inspect(body[:-1]).message

    def exchange() -> None:
        exchange, step = engine.begin("POST", "/", headers)
        events = [Event.RequestChunk(body), Event.RequestEnd(), Event.Admitted(), Event.ResponseHead(200, headers)]
        for event in [*events, Event.ResponseChunk(reply), Event.ResponseEnd(), Event.Sent()]:
            step = exchange.advance(event)
            if isinstance(step, Step.Consult):
                step = exchange.advance(Event.Consulted(ledger.consult(step.consult)))
        assert exchange.decision.valid
        assert step == Step.Finish(True)

    for work, label, count in [(inspect, "pairs of inspects", 1_000_000), (exchange, "exchanges", 200_000)]:
        peaks = []
        for _ in range(5):
            timeit.timeit(work, number=count // 5)
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(f"Peak resident KiB after each fifth of {count:,} {label}: {peaks}")


if __name__ == "__main__":
    all_bodies = generate()
    watch_memory(all_bodies["get-task"])
    compare_speed(all_bodies)
