#!/usr/bin/env python3
"""Measures what published resources cost as their number grows.

At each size it times creating one, takes the gateway's CPU time for a request to one as proxy.py does, and times how
long a change takes to reach a second gateway on the same store.

Needs Linux, nginx, wrk, valkey-server or redis-server, and `cargo build --release`.
"""

import argparse
import contextlib
import http.client
import json
import random
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bodies import generate
from proxy import BINARY, LOOPBACK, agent, cost_under, free_ports, load_command, program, running

KEY = "the-key-of-the-benchmark"
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json", "A2A-Version": "1.0"}
RESOURCES = "/admin/gateways/main/protocol-gateway/resources"
SAMPLES = 9


class Gateway:
    def __init__(self, pid: int, port: int, admin_port: int, agent_port: int) -> None:
        self.pid, self.port, self.agent_port = pid, port, agent_port
        self.admin = http.client.HTTPConnection(LOOPBACK, admin_port)
        self.count = 0

    def publish(self) -> str:
        self.count += 1
        fields = {
            "kind": "a2a_agent",
            "name": f"agent-{self.count}",
            "discovery_host": f"agent-{self.count}.test",
            "skills": [{"id": "help", "name": "Help", "description": "Answers questions."}],
            "upstream_url": f"http://{LOOPBACK}:{self.agent_port}/{self.count}",
            "upstream_bearer_token": "a-token",
            "quota_requests_per_minute": 100_000,
            "max_concurrency": 1000,
        }
        self.admin.request("POST", RESOURCES, json.dumps(fields), HEADERS)
        answer = json.load(self.admin.getresponse())
        return f"a2a/{answer['id']}" if "id" in answer else sys.exit(str(answer))

    def serves(self, path: str) -> bool:
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.port)) as connection:
            connection.request("GET", f"/{path}/.well-known/agent-card.json")
            return connection.getresponse().status == 200

    def resident_megabytes(self) -> float:
        return int(re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1000


@contextlib.contextmanager
def gateway(directory: Path, state: str, agent_port: int) -> Iterator[Gateway]:
    port, admin_port = free_ports(2)
    admin = {"gateways": [{"id": "main"}], "allow_upstream_networks": [LOOPBACK], "encryption_keys": KEY * 2}
    config = directory / f"{port}.json"
    settings = {
        "listen": f"{LOOPBACK}:{port}",
        "state": state,
        "auth": {"api_keys": [{"key": KEY, "principal": "olga", "roles": ["admin"]}]},
        "admin": {"listen": f"{LOOPBACK}:{admin_port}", **admin},
    }
    config.write_text(json.dumps(settings))
    # Each change is logged, which would bury the table.
    with running(["sh", "-c", 'exec "$0" serve --config "$1" 2> "$1.log"', str(BINARY), str(config)], port) as pid:
        yield Gateway(pid, port, admin_port, agent_port)


def creation_milliseconds(node: Gateway) -> float:
    start = time.perf_counter()
    node.publish()
    return (time.perf_counter() - start) * 1000


def request_microseconds(node: Gateway, directory: Path) -> float:
    """Each run has a resource of its own, and is too short to spend its quota."""
    *load, url = load_command(directory, "send", generate()["send-small"], node.port, 1)
    cpu, answered = cost_under([*load, f"--header=X-Api-Key: {KEY}", url + node.publish()], node.pid, node.agent_port)
    return cpu / answered


def propagation_seconds(writer: Gateway, other: Gateway) -> float:
    # Otherwise each change would come just after a poll.
    time.sleep(random.random() / 2)
    path, start = writer.publish(), time.perf_counter()
    while not other.serves(path):
        time.sleep(0.005)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stores", nargs="+", choices=["sqlite", "valkey"], default=["sqlite", "valkey"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[10, 1000, 10_000])
    options = parser.parse_args()
    print("| Store | Resources | Create, ms | Request CPU, µs | Slowest to reach a peer, s | Memory, MB |")
    print("| --- | --: | --: | --: | --: | --: |")
    for store in options.stores:
        with contextlib.ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            agent_port, valkey_port = free_ports(2)
            stack.enter_context(running(agent(directory, agent_port), agent_port))
            state = f"sqlite:{directory}/state.db"
            if store == "valkey":
                server = shutil.which("valkey-server") or program("redis-server")
                flags = f"--bind {LOOPBACK} --port {valkey_port} --appendonly yes --dir {directory}".split()
                stack.enter_context(running([server, *flags], valkey_port))
                state = f"redis://{LOOPBACK}:{valkey_port}"
            node, peer = (stack.enter_context(gateway(directory, state, agent_port)) for _ in range(2))
            for size in options.sizes:
                while node.count < size - SAMPLES // 2:
                    node.publish()
                create = median(creation_milliseconds(node) for _ in range(SAMPLES))
                reach = max(propagation_seconds(node, peer) for _ in range(SAMPLES))
                request = median(request_microseconds(node, directory) for _ in range(3))
                figures = f"{create:.2f} | {request:.1f} | {reach:.2f} | {peer.resident_megabytes():.0f}"
                print(f"| {store} | {size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
