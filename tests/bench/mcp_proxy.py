#!/usr/bin/env python3
"""Measures the gateway's CPU time for MCP, by the method of proxy.py.

A `tools/call` in each era stands against a small A2A send of about the same size. A list of 5,000 tools stands against
one of 500, with every second tool hidden. Needs Linux, two cores, nginx, wrk and `cargo build --release`.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

import proxy
from bodies import generate

STATELESS = "2026-07-28"
LIST_SIZES = [500, 5000]
# Each row, and the one that it is compared with.
BASELINES = {"call, session": "A2A send", "call, stateless": "A2A send", "list of 5000": "list of 500"}


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def call(method: str, **params: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": "1", "method": method, "params": params})


def reply(**result: object) -> bytes:
    return encode({"jsonrpc": "2.0", "id": "1", "result": result})


def tool(index: int) -> dict:
    properties = {name: {"type": "string", "description": f"The {name} to look for."} for name in ("query", "owner")}
    return {
        "name": f"{'tickets' if index % 2 else 'admin'}.search_{index}",
        "description": "Finds the records that match a query, newest first. " * 2,
        "inputSchema": {"type": "object", "properties": properties, "required": ["query"]},
    }


def server(directory: Path, port: int) -> list[str]:
    """nginx does not read bodies, so the query says which reply is wanted."""
    for size in LIST_SIZES:
        (directory / f"{size}.json").write_bytes(reply(tools=[tool(index) for index in range(size)]))
    found = reply(content=[{"type": "text", "text": "3 tickets match."}], isError=False, resultType="complete")
    opened = reply(protocolVersion="2025-11-25")
    block = f"""server {{
        listen {proxy.LOOPBACK}:{port}; default_type application/json; root {directory};
        location = /counters {{ stub_status; }}
        location = /mcp {{
            if ($arg_list) {{ error_page 405 =200 /$arg_list.json; return 405; }}
            if ($arg_open) {{ add_header Mcp-Session-Id $request_id; return 200 '{opened.decode()}'; }}
            return 200 '{found.decode()}';
        }}
    }}"""
    return proxy.nginx_command(directory, "server", block)


def post(url: str, body: bytes, headers: dict[str, str]) -> tuple[dict, str]:
    """The result, and the session ID."""
    with build_opener(ProxyHandler({})).open(Request(url, body, headers)) as response:
        return json.load(response)["result"], response.headers["Mcp-Session-Id"]


def mcp_loads(directory: Path, port: int, seconds: int) -> dict[str, list[str]]:
    url = f"http://{proxy.LOOPBACK}:{port}/"
    accept = {"Accept": "application/json, text/event-stream"}
    plain = accept | {"Content-Type": "application/json"}
    _, session_id = post(f"{url}?open=1", call("initialize", protocolVersion="2025-11-25"), plain)
    session = {"Mcp-Session-Id": session_id, "MCP-Protocol-Version": "2025-11-25"}
    mirror = {"MCP-Protocol-Version": STATELESS, "Mcp-Method": "tools/call", "Mcp-Name": "tickets.search"}
    about = {"protocolVersion": STATELESS, "clientCapabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in about.items()}

    def search(words: int, **params: object) -> bytes:
        return call("tools/call", name="tickets.search", arguments={"query": "refund " * words, "limit": 10}, **params)

    cases = {"call, session": ("", search(50), session), "call, stateless": ("", search(22, _meta=meta), mirror)}
    cases |= {f"list of {size}": (f"?list={size}", call("tools/list"), session) for size in LIST_SIZES}
    loads = {}
    for index, (name, (query, body, headers)) in enumerate(cases.items()):
        result, _ = post(url + query, body, plain | headers)
        if query and 2 * len(result["tools"]) != int(query.partition("=")[2]):
            sys.exit(f"the {name} was not filtered")
        *load, _ = proxy.load_command(directory, str(index), body, port, seconds)
        load = [option for option in load if not option.startswith("--header=A2A")]
        # Work on the lists that are under way when a run ends is counted, and the lists are not.
        load += ["--connections=2"] if query else []
        loads[name] = [*load, *(f"--header={key}: {value}" for key, value in (accept | headers).items()), url + query]
    return loads


def measure(directory: Path, rounds: int, seconds: int) -> dict[str, float]:
    first_core, *_, last_core = sorted(os.sched_getaffinity(0))
    port, upstream_port = proxy.free_ports(2)
    samples = defaultdict(list)

    def run(upstream: list[str], make_loads, **settings: object) -> None:
        gateway = proxy.agentwicket(directory, port, upstream_port, **settings)
        with (
            proxy.running(proxy.pinned(last_core, upstream), upstream_port),
            proxy.running(proxy.pinned(first_core, gateway), port) as pid,
        ):
            for name, load in make_loads().items():
                cpu, answered = proxy.cost_under(proxy.pinned(last_core, load), pid, upstream_port)
                samples[name].append(cpu / answered)

    send = proxy.load_command(directory, "send", generate()["send-small"], port, seconds)
    tools = {
        "kind": "mcp_upstream",
        "upstreams": [f"http://{proxy.LOOPBACK}:{upstream_port}/mcp"],
        "tool_allowlist": ["knowledge.search", "tickets.*"],
    }
    for _ in range(rounds):
        run(proxy.agent(directory, upstream_port), lambda: {"A2A send": send})
        run(server(directory, upstream_port), lambda: mcp_loads(directory, port, seconds), resources=[tools])
    return {name: median(costs) for name, costs in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=3, help="length of each run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        costs = measure(Path(directory), arguments.rounds, arguments.seconds)
    print("| Request | CPU, µs | Against | Ratio |\n| --- | --: | --- | --: |")
    for name, cost in costs.items():
        baseline = BASELINES.get(name)
        print(f"| {name} | {cost:,.1f} |", f"{baseline} | {cost / costs[baseline]:.2f} |" if baseline else "| |")


if __name__ == "__main__":
    main()
