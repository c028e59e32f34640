#!/usr/bin/env python3
"""Measures what one task costs Valkey or Redis: commands, CPU time, memory, network and log bytes.

A gateway with API keys and a quota stands before nginx, which answers every call with a new task and context.

Needs Linux, nginx, valkey-server or redis-server with its CLI, and `cargo build --release`.
"""

import argparse
import contextlib
import http.client
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from proxy import LOOPBACK, agent, agentwicket, free_ports, program, running, wait_until_serving

CALLERS = [f"user-{number:031}" for number in range(100)]
MEMORY = "Memory, bytes"
FIGURES = {
    "Commands, with those inside the script": ["total_commands_processed"],
    MEMORY: ["used_memory"],
    "Network, bytes": ["total_net_input_bytes", "total_net_output_bytes"],
    "Append-only file, bytes": ["aof_current_size"],
}
# What is left when tasks have expired, with the default retention.
KEEP_ONLY_CONTEXTS = """for _, key in ipairs(redis.call('KEYS', '*')) do
    if not key:find(':context:', 1, true) then redis.call('DEL', key) end
end"""


def ask(brand: str, port: int, *command: str) -> str:
    return subprocess.run(
        [f"{brand}-cli", "-p", str(port), *command], check=True, capture_output=True, text=True
    ).stdout


def statistics(brand: str, port: int) -> dict[str, float]:
    info = dict(line.split(":", 1) for line in ask(brand, port, "INFO", "all").splitlines() if ":" in line)
    script = dict(field.split("=") for field in info["cmdstat_evalsha"].split(","))
    figures = {label: sum(float(info[name]) for name in names) for label, names in FIGURES.items()}
    cpu = (float(info["used_cpu_sys"]) + float(info["used_cpu_user"])) * 1e6
    return {"Round trips": float(script["calls"]), "Server CPU, µs": cpu} | figures


def call(connection: http.client.HTTPConnection, caller: str, method: str, **params: object) -> dict:
    body = json.dumps({"jsonrpc": "2.0", "id": "1", "method": method, "params": params})
    connection.request("POST", "/", body, {"Content-Type": "application/json", "X-Call-Id": "1", "X-Api-Key": caller})
    return json.load(connection.getresponse())["result"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", type=int, default=20_000)
    tasks = parser.parse_args().tasks
    brand = "valkey" if shutil.which("valkey-server") else "redis"
    port, agent_port, store_port = free_ports(3)
    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as stack:
        directory = Path(temporary)
        server = [program(f"{brand}-server"), "--bind", LOOPBACK, "--port", str(store_port), "--dir", temporary]
        server += ["--appendonly", "yes", "--save", "", "--auto-aof-rewrite-percentage", "0"]
        server += ["--lazyfree-lazy-user-del", "no"]
        upstreams = [f"http://{LOOPBACK}:{agent_port}"]
        settings = {
            "state": f"redis://{LOOPBACK}:{store_port}",
            "auth": {"api_keys": [{"key": caller, "tenant": "acme", "principal": caller} for caller in CALLERS]},
            "resources": [{"name": "agent", "upstreams": upstreams, "quota_requests_per_minute": 100_000}],
        }
        stack.enter_context(running(server, store_port))
        stack.enter_context(running(agent(directory, agent_port), agent_port))
        stack.enter_context(running(agentwicket(directory, port, agent_port, **settings), port))
        wait_until_serving(port)
        connection = stack.enter_context(contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)))
        message = {"kind": "message", "messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "hello"}]}
        callers = [CALLERS[number % len(CALLERS)] for number in range(tasks)]
        before = statistics(brand, store_port)
        for caller in callers:
            call(connection, caller, "message/send", message=message)
        after = statistics(brand, store_port)
        ask(brand, store_port, "EVAL", KEEP_ONLY_CONTEXTS, "0")
        kept = statistics(brand, store_port)[MEMORY] - before[MEMORY]
    print("| For each new task | |\n| --- | --: |")
    for label in before:
        print(f"| {label} | {(after[label] - before[label]) / tasks:,.0f} |")
    print(f"| Memory that its context keeps, bytes | {kept / tasks:,.0f} |")


if __name__ == "__main__":
    main()
