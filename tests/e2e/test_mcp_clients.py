"""The official MCP clients work through the gateway, in both eras, in front of two replicas."""

import contextlib
import json
import subprocess
import sys

import pytest

from harness import mcp
from harness.envoy import GuardedEnvoy
from harness.gateway import configuration
from harness.process import E2E
from harness.replica import Deployment
from harness.tokens import Issuer, bearer

CLIENTS = {
    "python": [sys.executable, E2E / "drivers/mcp_python.py"],
    "js-1": ["node", E2E / "drivers/mcp_js.mjs", "1"],
    "js-2": ["node", E2E / "drivers/mcp_js.mjs", "2"],
}


@contextlib.contextmanager
def envoy(_sdk, replicas, directory, **settings):
    config = configuration(*(replica.url + mcp.PATH for replica in replicas.values()), **settings)
    with GuardedEnvoy(config, directory) as running:
        yield Deployment(running.url, replicas)


@pytest.fixture
def visit(mcp_servers, tmp_path, http):
    """Runs a client and checks what both eras share. Gives what it saw, who answered, and the calls."""

    def run(client, server_sdk, era, guard=mcp.gateway):
        issuer, replicas = Issuer(tmp_path), mcp_servers(server_sdk)
        settings = {"auth": {"jwt": issuer.settings}, "resource": mcp.resource()}
        with guard(server_sdk, replicas, tmp_path, **settings) as deployment:
            deployment.take_called()
            command = [*CLIENTS[client], deployment.url + mcp.PATH, era, issuer.token()]
            seen = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=50).stdout)
            calls = {name: replica.take_calls() for name, replica in replicas.items()}
            headers = {**bearer(issuer.token()), mcp.SESSION_ID: seen["session"] or "none"}
            seen["afterwards"] = mcp.Caller(http, deployment.url, headers=headers).post("ping").status_code

        assert "open.echo" in seen["tools"]
        assert "shut.echo" not in seen["tools"]
        assert seen["hidden"] == -32602
        assert seen["progress"] == [1, 2, 3]
        texts = [*seen["echoes"], seen["counted"], *seen["answers"], seen["resumed"]]
        assert [text[3:] for text in texts] == ["hi"] * 24 + ["counted"] + ["blue"] * 8 + ["resumed"]
        assert not any("authorization" in call.headers for replica in calls.values() for call in replica)
        return seen, {text[0] for text in texts}, calls

    return run


@pytest.mark.parametrize(
    ("client", "server_sdk", "era"),
    [
        ("python", "python", "sessions"),
        ("js-1", "python", "sessions"),
        ("js-2", "python", "sessions"),
        ("js-1", "js", "sessions"),
        # These ask for the stateless revision first, and fall back.
        ("python", "js", "newest"),
        ("js-2", "js", "newest"),
    ],
)
def test_a_session_stays_on_its_replica_resumes_and_ends(visit, client, server_sdk, era):
    seen, [replica], calls = visit(client, server_sdk, era)
    assert seen["revision"] == mcp.SESSIONS
    assert any(call.method == "GET" and "last-event-id" in call.headers for call in calls[replica])
    [ending] = [call for call in calls[replica] if call.method == "DELETE"]
    assert ending.headers[mcp.SESSION_ID] != seen["session"]
    assert seen["afterwards"] == 404


@pytest.mark.parametrize("client", ["python", "js-2"])
def test_stateless_calls_spread_and_each_round_trip_finds_its_replica(visit, client):
    seen, answered, calls = visit(client, "python", "newest")
    assert (seen["revision"], seen["session"], answered) == (mcp.STATELESS, None, {"a", "b"})
    assert sum(b'"requestState"' in call.body for replica in calls.values() for call in replica) == 8


def test_a_session_works_through_envoy(visit):
    seen, answered, _ = visit("js-1", "python", "sessions", envoy)
    assert (seen["revision"], len(answered), seen["afterwards"]) == (mcp.SESSIONS, 1, 404)


def test_stateless_calls_work_through_envoy(visit):
    seen, answered, _ = visit("python", "python", "newest", envoy)
    assert (seen["revision"], answered) == (mcp.STATELESS, {"a", "b"})
