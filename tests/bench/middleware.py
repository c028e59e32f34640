#!/usr/bin/env python3
"""Measures the CPU time that the middleware adds to each SDK's own GetTask and SendMessage, with JWT and SQLite on.

The servers are examples/*/server.*, as they are and without the middleware's line. Their agent does no work, so this is
the worst case. Each runs on one core, with all its threads, while wrk keeps connections busy from a second. The figure
is the server's user and system time over the requests answered, as the median of interleaved rounds.

Needs Linux, two cores, wrk and openssl. `scripts/bench middleware` builds both packages for release and runs it.
"""

import argparse
import contextlib
import http.client
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from guard import ISSUER, issue_token
from proxy import LOOPBACK, cpu_microseconds, free_ports, pinned, program, running

ROOT = Path(__file__).resolve().parents[2]
SERVERS = {
    "python": (ROOT / "target/tools/python/bin/python", ROOT / "examples/python/server.py"),
    "node": ("node", ROOT / "examples/node/server.mjs"),
}
THE_LINE = re.compile(r'^.*"agentwicket\.yaml".*\n', re.MULTILINE)
MESSAGE = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "What is the status of my order?"}]}
SCRIPT = """
wrk.method, wrk.body = "POST", [==[%s]==]
function response(status, headers, body)
  if not body:find("TASK_STATE_COMPLETED", 1, true) then print("wrong answer: " .. body) os.exit(1) end
end"""


def call(method: str, **params: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def prepare(directory: Path) -> dict[str, str]:
    """Makes the folder that the servers run in, and returns the headers of a call."""
    token = issue_token(directory / "key.pem", directory / "jwks.json")
    auth = {"jwt": {"issuer": ISSUER, "audience": "agents", "jwks": "jwks.json"}}
    (directory / "agentwicket.yaml").write_text(json.dumps({"auth": auth}))
    (directory / "agentwicket").symlink_to(ROOT / "bindings-python/python/agentwicket")
    (directory / "node_modules").mkdir()
    for package in [*(ROOT / "tests/node_modules").iterdir(), ROOT]:
        (directory / "node_modules" / ("agentwicket" if package == ROOT else package.name)).symlink_to(package)
    return {"Content-Type": "application/json", "A2A-Version": "1.0", "Authorization": f"Bearer {token}"}


def start_task(port: int, headers: dict[str, str]) -> str:
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port)) as connection:
        connection.request("POST", "/", call("SendMessage", message=MESSAGE), headers)
        return json.load(connection.getresponse())["result"]["task"]["id"]


def cost_under(load: list[str], pid: int) -> float:
    before = cpu_microseconds(pid)
    output = subprocess.run(load, capture_output=True, text=True).stdout
    answered = re.search(r"(\d+) requests in", output)
    if not answered:
        sys.exit(output)
    return (cpu_microseconds(pid) - before) / int(answered[1])


def measure(sdk: str, method: str, options: argparse.Namespace) -> dict[str, list[float]]:
    interpreter, example = SERVERS[sdk]
    stock, removed = THE_LINE.subn("", example.read_text())
    assert removed == 1
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        directory, loads = Path(name), {}
        headers = prepare(directory)
        for side, source in ("stock", stock), ("guarded", example.read_text()):
            [port], file, script = free_ports(1), directory / (side + example.suffix), directory / f"{side}.lua"
            file.write_text(source)
            command = ["env", f"--chdir={directory}", f"PORT={port}", str(interpreter), file.name]
            pid = stack.enter_context(running(pinned(0, command), port))
            params = {"id": start_task(port, headers)} if method == "GetTask" else {"message": MESSAGE}
            script.write_text(SCRIPT % call(method, **params))
            load = [program("wrk"), "-t1", f"-c{options.connections}", f"-d{options.seconds}s", f"--script={script}"]
            load += [f"--header={name}: {value}" for name, value in headers.items()]
            loads[side] = pinned(1, [*load, f"http://{LOOPBACK}:{port}/"]), pid
        rounds = [{side: cost_under(*load) for side, load in loads.items()} for _ in range(1 + options.rounds)]
    # The first round warms up.
    return {side: [costs[side] for costs in rounds[1:]] for side in loads}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sdks", nargs="+", choices=SERVERS, default=list(SERVERS))
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print("| SDK | Method | Stock, µs | Guarded, µs | Added | Range of rounds |\n|---|---|--:|--:|--:|--:|")
    for sdk in options.sdks:
        for method in "GetTask", "SendMessage":
            stock, guarded = measure(sdk, method, options).values()
            added = [after / before - 1 for before, after in zip(stock, guarded, strict=True)]
            figures = f"{median(stock):.0f} | {median(guarded):.0f} | {median(added):.0%}"
            print(f"| {sdk} | {method} | {figures} | {min(added):.0%} to {max(added):.0%} |", flush=True)


if __name__ == "__main__":
    main()
