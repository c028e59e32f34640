#!/usr/bin/env python3
"""Measures what operations, metrics and the access log add to the gateway's CPU time per request.

The load is that of proxy.py. The admin API needs `auth`, so in every run the caller has an API key and the gateway
records who owns each task. The runs are:

  off         no admin listener and no access log, so no record is made
  on          operations and metrics, with their defaults, which at this rate trim most operations unwritten
  all stored  the same, keeping so many operations that none is dropped before it reaches the store
  logged      `on`, and an access log in a file
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import proxy
from bodies import generate

KEY = "the-benchmark-key-0123456789abcdef"
OPERATIONS = "/admin/gateways/main/protocol-gateway"


def variants(admin_port: int) -> dict[str, dict]:
    admin = {"listen": f"{proxy.LOOPBACK}:{admin_port}", "gateways": [{"id": "main", "tenant": "acme"}]}
    return {
        "off": {},
        "on": {"admin": admin},
        "all stored": {"admin": admin | {"operations_kept": 1_000_000}},
        "logged": {"admin": admin, "access_log": "access.jsonl"},
    }


def finish(pid: int, admin_port: int, answered: int) -> float:
    """Makes sure that a run did the work that it is said to measure. Returns the CPU time of its last write."""

    def get(path: str) -> str:
        with contextlib.closing(http.client.HTTPConnection(proxy.LOOPBACK, admin_port)) as connection:
            connection.request("GET", path, headers={"X-API-Key": KEY})
            return connection.getresponse().read().decode()

    before = proxy.cpu_microseconds(pid)
    stored = sum(interval["requests"] for interval in json.loads(get(f"{OPERATIONS}/traffic")))
    cpu = proxy.cpu_microseconds(pid) - before
    counted = sum(map(int, re.findall(r"^agentwicket_requests_total\S+ (\d+)", get("/metrics"), re.MULTILINE)))
    if min(counted, stored) < answered or len(json.loads(get(f"{OPERATIONS}/operations"))) != 50:
        sys.exit(f"the gateway answered {answered} requests, but counted {counted} and stored {stored}")
    return cpu


def measure(state: str, options: argparse.Namespace) -> dict[str, float]:
    proxy_core, *_, load_core = sorted(os.sched_getaffinity(0))
    port, agent_port, admin_port = proxy.free_ports(3)
    auth = {"api_keys": [{"key": KEY, "tenant": "acme", "principal": "alice", "roles": ["viewer"]}]}
    body, samples = generate()[options.body], defaultdict(list)
    for name, settings in list(variants(admin_port).items()) * options.rounds:
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            gateway = proxy.agentwicket(directory, port, agent_port, state=state, auth=auth, **settings)
            load = [*proxy.load_command(directory, "load", body, port, options.seconds), f"--header=X-API-Key: {KEY}"]
            with (
                proxy.running(proxy.pinned(load_core, proxy.agent(directory, agent_port)), agent_port),
                proxy.running(proxy.pinned(proxy_core, [options.binary, *gateway[1:]]), port) as pid,
            ):
                cpu, answered = proxy.cost_under(proxy.pinned(load_core, load), pid, agent_port)
                if settings:
                    cpu += finish(pid, admin_port, answered)
        samples[name].append(cpu / answered)
    return {name: median(costs) for name, costs in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--binary", default=str(proxy.BINARY))
    parser.add_argument("--states", nargs="+", default=["memory", "sqlite:state.db"], metavar="STATE")
    parser.add_argument("--body", choices=proxy.GUARDED_BODIES, default="send-small")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=3, help="length of each run")
    options = parser.parse_args()
    os.environ["AGENTWICKET_LOG"] = "warn"
    names = list(variants(0))
    print("| State |", " | ".join(f"{name}, µs" for name in names), "|")
    print("| --- |", " | ".join("--:" for _ in names), "|")
    for state in options.states:
        off, *others = measure(state, options).values()
        cells = [f"{off:.1f}", *(f"{cost:.1f} ({cost / off - 1:+.0%})" for cost in others)]
        print(f"| {state.partition(':')[0]} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
