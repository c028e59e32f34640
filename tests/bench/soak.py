#!/usr/bin/env python3
"""Keeps a gateway under mixed load on loopback, and prints its resident memory over time.

It has JWTs, SQLite, a quota and the admin listener. Callers send, read, list and stream, use MCP sessions, send large
and bad bodies, hang up early, and meet a backend that dies. Records last 30 seconds, so that the ledger stops growing.
Every answer is checked.

Needs Linux and `cargo build --release`.
"""

import argparse
import contextlib
import hmac
import http.client
import json
import os
import re
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from statistics import median

from guard import ISSUER, base64url
from proxy import LOOPBACK, agentwicket, free_ports, running

SECRET = os.urandom(32)
CLIENTS = 8
CALLERS = 200
RECORD_SECONDS = 30
MCP_VERSION = "2025-11-25"
SAMPLES = 20


class Backend(BaseHTTPRequestHandler):
    """An agent at `/`, and an MCP server at `/mcp`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def send(self, status: int, body: bytes, headers: dict[str, object] | None = None) -> None:
        self.send_response_only(status)
        for name, value in (
            {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {})
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.send(404, b"")

    def do_DELETE(self) -> None:
        self.send(200, b"")

    def do_POST(self) -> None:
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        params = call["params"]

        def reply(result: dict) -> bytes:
            return json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}).encode()

        task_id = params.get("id") or str(uuid.uuid4())
        task = {"id": task_id, "contextId": f"c-{task_id}", "status": {"state": "TASK_STATE_WORKING"}}
        match call["method"]:
            case "initialize":
                result = {"protocolVersion": MCP_VERSION, "capabilities": {}, "serverInfo": params["clientInfo"]}
                self.send(200, reply(result), {"Mcp-Session-Id": task_id})
            case "tools/list":
                self.send(200, reply({"tools": [{"name": name, "inputSchema": {}} for name in ("shown", "hidden")]}))
            case "GetTask":
                self.send(200, reply(task))
            case "SendStreamingMessage":
                update = {"taskId": task_id, "artifact": {"artifactId": "a", "parts": [{"text": "x" * 2000}]}}
                results = [{"task": task}] + [{"artifactUpdate": update}] * 20
                events = b"".join(b"data: %s\n\n" % reply(result) for result in results)
                self.send(200, events, {"Content-Type": "text/event-stream"})
            case _ if params["message"]["parts"] == [{"text": "die"}]:
                self.send(200, b"{", {"Content-Length": 99, "Connection": "close"})
            case _:
                self.send(200, reply({"task": task | {"history": [params["message"]]}}))


def token(caller: int) -> str:
    """Each caller has a new one every minute."""
    claims = {"iss": ISSUER, "aud": "agents", "sub": f"user-{caller}", "exp": int(time.time()) // 60 * 60 + 300}
    text = ".".join(base64url(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return f"{text}.{base64url(hmac.digest(SECRET, text.encode(), 'sha256'))}"


def message(text: str) -> dict:
    return {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}]}}


class Client:
    """Each public method is one kind of work."""

    def __init__(self, port: int, seed: int) -> None:
        self.connection, self.random = http.client.HTTPConnection(LOOPBACK, port, timeout=30), Random(seed)
        self.caller = self.requests = 0

    def _ask(self, method: str, params: dict, path: str = "/", headers: dict | None = None) -> None:
        usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        usual |= {"A2A-Version": "1.0", "Authorization": f"Bearer {token(self.caller)}"}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        self.connection.request("POST", path, body.encode(), usual | (headers or {}))
        self.requests += 1

    def _call(self, *request: object, refused: str | None = None) -> tuple[bytes, http.client.HTTPResponse]:
        self._ask(*request)
        response = self.connection.getresponse()
        body = response.read()
        if response.getheader("x-agentwicket-reason") != refused or (b'"error"' in body) != bool(refused):
            sys.exit(f"{request[0]} got an unexpected answer: {response.status} {body[:300]!r}")
        return body, response

    def converse(self) -> None:
        task = {"id": json.loads(self._call("SendMessage", message("hello"))[0])["result"]["task"]["id"]}
        self._call("GetTask", task)
        self.caller += 1
        self._call("GetTask", task, refused="task_not_found")

    def list_tasks(self) -> None:
        self._call("ListTasks", {"pageSize": 5})

    def stream(self) -> None:
        self._call("SendStreamingMessage", message("hello"))

    def use_tools(self) -> None:
        hello = {"protocolVersion": MCP_VERSION, "capabilities": {}, "clientInfo": {"name": "soak", "version": "1"}}
        session = self._call("initialize", hello, "/mcp")[1].getheader("Mcp-Session-Id")
        headers = {"Mcp-Session-Id": session, "MCP-Protocol-Version": MCP_VERSION}
        self._call("tools/list", {}, "/mcp", headers)
        self.connection.request("DELETE", "/mcp", headers=headers | {"Authorization": f"Bearer {token(self.caller)}"})
        self.connection.getresponse().read()

    def send_large(self) -> None:
        self._call("SendMessage", message("x" * self.random.randrange(2 << 20)))

    def send_bad(self) -> None:
        self._call("SendMessage", {}, refused="invalid_params")
        self._call("GetTask", {"id": "t"}, "/", {"Authorization": "Bearer x"}, refused="invalid_credentials")
        self.connection.close()

    def hang_up(self) -> None:
        self._ask(self.random.choice(["SendMessage", "SendStreamingMessage"]), message("hello"))
        self.connection.close()

    def meet_a_crash(self) -> None:
        self._call("SendMessage", message("die"), refused="upstream_failed")

    def work(self, rate: float, stop: threading.Event) -> None:
        mix = Counter({self.converse: 50, self.stream: 20, self.use_tools: 10, self.list_tasks: 5})
        mix.update({self.send_bad: 6, self.hang_up: 6, self.meet_a_crash: 2, self.send_large: 1})
        started, kinds = time.monotonic(), list(mix.elements())
        while not stop.wait(started + self.requests / rate - time.monotonic()):
            self.caller = self.random.randrange(CALLERS)
            self.random.choice(kinds)()


def settings(directory: Path, backend_port: int, admin_port: int) -> dict:
    jwks, backend = directory / "jwks.json", f"http://{LOOPBACK}:{backend_port}"
    jwks.write_text(json.dumps({"keys": [{"kty": "oct", "k": base64url(SECRET)}]}))
    retention = {"task_seconds": RECORD_SECONDS, "context_seconds": RECORD_SECONDS}
    agent = {"name": "agent", "upstreams": [backend], "retention": retention, "quota_requests_per_minute": 100_000}
    tools = {"name": "tools", "kind": "mcp_upstream", "path": "/mcp", "upstreams": [f"{backend}/mcp"]}
    return {
        "state": f"sqlite:{directory}/ledger.db",
        "auth": {"jwt": {"issuer": ISSUER, "audience": "agents", "jwks": str(jwks)}},
        "resources": [agent, tools | {"tool_allowlist": ["shown"]}],
        "admin": {"listen": f"{LOOPBACK}:{admin_port}"},
    }


def resident_mebibytes(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=200, help="requests a second")
    options = parser.parse_args()
    # Each refusal would be a line.
    os.environ.setdefault("AGENTWICKET_LOG", "error")
    port, admin_port = free_ports(2)
    clients, stop, medians = [Client(port, seed) for seed in range(CLIENTS)], threading.Event(), []
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        backend = stack.enter_context(ThreadingHTTPServer((LOOPBACK, 0), Backend))
        threading.Thread(target=backend.serve_forever, daemon=True).start()
        fields = settings(directory, backend.server_port, admin_port)
        pid = stack.enter_context(running(agentwicket(directory, port, backend.server_port, **fields), port))
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(stop.set)
        workers = [pool.submit(client.work, options.rate / CLIENTS, stop) for client in clients]
        print("| Minutes | Requests | Resident MiB, median | Highest | Descriptors | Ledger MiB |")
        print("|" + " --: |" * 6)
        for row in range(1, SAMPLES + 1):
            resident = []
            for _ in range(SAMPLES):
                for failed in wait(workers, options.minutes * 60 / SAMPLES**2).done:
                    failed.result()
                resident.append(resident_mebibytes(pid))
            medians.append(median(resident))
            ledger = sum(file.stat().st_size for file in directory.glob("ledger.db*")) / 2**20
            print(
                f"| {options.minutes * row / SAMPLES:.1f} | {sum(client.requests for client in clients):,} "
                f"| {medians[-1]:.1f} | {max(resident):.1f} | {len(os.listdir(f'/proc/{pid}/fd'))} | {ledger:.1f} |",
                flush=True,
            )
    quarter = SAMPLES // 4
    early, late = median(medians[quarter : 2 * quarter]), median(medians[-quarter:])
    print(f"\nResident memory was {early:.1f} MiB in the second quarter and {late:.1f} MiB in the last.")


if __name__ == "__main__":
    main()
