"""Replicas of an MCP server built on the official SDKs, and a client that shows what is on the wire.

The Python server speaks both eras and the JavaScript one has sessions only. Each text starts with the replica's name.

    open.echo, shut.echo           tools that repeat `text`
    open.pay                       takes `amount`
    open.count                     reports progress three times
    open.ask                       elicits a colour and repeats it
    open.resume                    closes its stream, so that the result comes on a resumed GET
    open.cite                      links to each of `uris`, then embeds each
    open-greeting, shut-greeting   prompts
    kb://open/faq, kb://open/notes/{note}, and the same under kb://shut/

A request with the header that `scripted` makes gets that reply in place of the SDK's.
"""

import base64
import contextlib
import json
import re
import sys

from harness import embedded, wire
from harness.gateway import Gateway, configuration
from harness.process import E2E, Server
from harness.replica import Deployment, Replica

COMMANDS = {"python": [sys.executable, E2E / "agents/mcp_server.py"], "js": ["node", E2E / "agents/mcp_server.mjs"]}
PATH = "/mcp"
SESSIONS, STATELESS = "2025-11-25", "2026-07-28"
SESSION_ID = "mcp-session-id"
HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
OPEN_ONLY = {"tool_allowlist": ["open.*"], "prompt_allowlist": ["open-*"], "resource_allowlist": ["kb://open/*"]}


class McpReplica(Replica):
    def __init__(self, sdk, name, directory):
        Server.__init__(self, [*COMMANDS[sdk], name], directory)
        self.name, self._taken = name, 0


def resource(**fields):
    return {"name": "tools", "kind": "mcp_upstream", "path": PATH, **OPEN_ONLY, **fields}


@contextlib.contextmanager
def gateway(_sdk, replicas, directory, **settings):
    config = configuration(*(replica.url + PATH for replica in replicas.values()), **settings)
    with Gateway(config, directory) as running:
        yield Deployment(running.url, replicas)


# As in harness/guards.py. The endpoint is at PATH under the deployment's URL.
GUARDS = {"gateway": gateway, **embedded.guards("mcp")}


def result(value):
    return {"jsonrpc": "2.0", "id": wire.CALL_ID, "result": value}


def notification(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def events(*messages):
    return b"".join(b"id: %d\ndata: %s\n\n" % (index, wire.encode(message)) for index, message in enumerate(messages))


def scripted(body, status=200, **headers):
    """A dict is sent as JSON, a list as events, and bytes as they are."""
    media_type = "text/event-stream" if isinstance(body, list) else "application/json"
    body = events(*body) if isinstance(body, list) else wire.encode(body) if isinstance(body, dict) else body
    headers = {"content-type": media_type, **{name.replace("_", "-"): value for name, value in headers.items()}}
    return {"x-test-reply": json.dumps({"status": status, "headers": headers, "body": base64.b64encode(body).decode()})}


def messages(response):
    """The JSON-RPC messages of a response of either kind."""
    if not response.headers["content-type"].startswith("text/event-stream"):
        return [response.json()]
    return [json.loads(data) for data in re.findall(r"^data: ?(\S.*)$", response.text, re.MULTILINE)]


class Caller:
    """One client's requests in one revision. `open` starts a session."""

    def __init__(self, http, url, revision=SESSIONS, headers=None):
        self._http, self.url, self.revision = http, url + PATH, revision
        self.headers = {**HEADERS, "mcp-protocol-version": revision, **(headers or {})}

    def open(self):
        if self.revision != STATELESS:
            about = {"capabilities": {"elicitation": {}}, "clientInfo": {"name": "test", "version": "1"}}
            response = self.post("initialize", {"protocolVersion": self.revision, **about})
            assert response.status_code == 200
            if SESSION_ID in response.headers:
                self.headers[SESSION_ID] = response.headers[SESSION_ID]
            assert self.send(notification("notifications/initialized")).status_code == 202
        return self

    def request(self, method, headers=None, **options):
        return self._http.request(method, self.url, headers={**self.headers, **(headers or {})}, **options)

    def send(self, message, headers=None):
        return self.request("POST", headers, content=wire.encode(message))

    def build(self, method, params=None, headers=None):
        params, mirror = dict(params or {}), {}
        if self.revision == STATELESS:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": {},
            }
            mirror["mcp-method"] = method
            if name := params.get("name") or params.get("uri") or params.get("taskId"):
                mirror["mcp-name"] = f"=?base64?{base64.b64encode(name.encode()).decode()}?="
        headers = {**self.headers, **mirror, **(headers or {})}
        return self._http.build_request("POST", self.url, headers=headers, content=wire.call(method, **params))

    def post(self, method, params=None, headers=None):
        return self._http.send(self.build(method, params, headers))

    def result(self, method, params=None, headers=None):
        answer = messages(self.post(method, params, headers))[-1]
        assert "result" in answer, answer
        return answer["result"]

    def error(self, method, params=None, headers=None):
        return messages(self.post(method, params, headers))[-1]["error"]

    def echo(self):
        """The name of the replica that answers."""
        [block] = self.result("tools/call", {"name": "open.echo", "arguments": {"text": "hi"}})["content"]
        return block["text"].removesuffix(": hi")
