#!/usr/bin/env python3
"""Measures the latency of small sends through the gateway and through Envoy's a2a filter, at half of Envoy's top rate.

Requests arrive at random times, whether or not earlier ones are answered, and each is timed from when it was due. The
proxy has one core; the client and nginx, which plays the agent, share another. Needs what proxy.py needs.
"""

import json
import os
import re
import select
import socket
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from random import Random
from statistics import median, quantiles

from bodies import SEED, generate
from proxy import CONNECTIONS, LOOPBACK, agent, agentwicket, envoy, free_ports, load_command, pinned, running

ROUNDS = 3
SECONDS = 3


def http_request(body: bytes, port: int) -> bytes:
    head = f"POST / HTTP/1.1\r\nHost: {LOOPBACK}:{port}\r\nContent-Type: application/json\r\nA2A-Version: 1.0\r\n"
    return f"{head}X-Call-Id: {json.loads(body)['id']}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


def latencies(port: int, body: bytes, rate: float) -> list[float]:
    request, random = http_request(body, port), Random(SEED)
    idle = [socket.create_connection((LOOPBACK, port)) for _ in range(CONNECTIONS)]
    waiting: dict[socket.socket, tuple[float, bytes]] = {}
    found, due, count = [], time.perf_counter(), int(rate * SECONDS)
    while len(found) < count:
        while idle and due <= time.perf_counter():
            connection = idle.pop()
            connection.sendall(request)
            waiting[connection] = due, b""
            due += random.expovariate(rate)
        patience = max(0, due - time.perf_counter()) if idle else None
        for connection in select.select(waiting, [], [], patience)[0]:
            started, received = waiting.pop(connection)
            received += connection.recv(65536)
            assert received.startswith(b"HTTP/1.1 200")
            if received.endswith(b"}}"):
                assert b'"result"' in received
                found.append((time.perf_counter() - started) * 1e6)
                idle.append(connection)
            else:
                waiting[connection] = started, received
    for connection in [*idle, *waiting]:
        connection.close()
    # The first sixth opens the proxy's connections to the agent.
    return found[count // 6 :]


def main() -> None:
    proxy_core, *_, load_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {load_core})
    body, (port, agent_port) = generate()["send-small"], free_ports(2)
    samples = defaultdict(list)
    with tempfile.TemporaryDirectory() as temporary, running(agent(Path(temporary), agent_port), agent_port):
        directory = Path(temporary)
        commands = {it.__name__: pinned(proxy_core, it(directory, port, agent_port)) for it in (agentwicket, envoy)}
        with running(commands["envoy"], port):
            report = subprocess.check_output(load_command(directory, "top", body, port, SECONDS), text=True)
        rate = float(re.findall(r"Requests/sec: *([\d.]+)", report)[0]) / 2
        for _ in range(ROUNDS):
            samples["no proxy"].append(quantiles(latencies(agent_port, body, rate), n=100))
            for name, command in commands.items():
                with running(command, port):
                    samples[name].append(quantiles(latencies(port, body, rate), n=100))
    print(f"| At {rate:,.0f} requests a second | p50, µs | p99, µs |\n|---|--:|--:|")
    for name, rounds in samples.items():
        print(f"| {name} | {median(it[49] for it in rounds):.0f} | {median(it[98] for it in rounds):.0f} |")


if __name__ == "__main__":
    main()
