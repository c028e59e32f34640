"""Published resources at work: official clients, cards, tenants, limits, and changes under traffic."""

import asyncio
import json
import ssl

import pytest
import trustme

from harness import wire
from harness.admin import SKILL, Control, agent, key_of, settings, signed, tools
from harness.backend import Gate
from harness.client import VERSIONS, Client, ClientError
from harness.envoy import GuardedEnvoy
from harness.gateway import REASON, refusal
from harness.mcp import PATH
from harness.process import wait_until
from harness.replica import RPC_PATH
from harness.tokens import Issuer


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path)


@pytest.fixture
def control(tmp_path, http, issuer):
    config = settings()
    config["auth"]["jwt"] = issuer.settings
    with Control(config, tmp_path, http) as running:
        yield running
        print(running.log)


def test_official_clients_find_an_agent_by_host_and_use_it(control, issuer, replicas, drivers, client_sdk):
    skill = {**SKILL, "tags": ["care"], "examples": ["Sort this"], "input_modes": ["text/plain"]}
    upstreams = [replica.url + RPC_PATH for replica in replicas.values()]
    versions = {"a2a_versions": ["0.3"]} if VERSIONS[client_sdk] == "0.3" else {}
    made = control.create(
        agent(None, name="Support", upstreams=upstreams, discovery_host="localhost", skills=[skill], **versions)
    )
    alice = Client(drivers[client_sdk], f"http://localhost:{control.port}", "JSONRPC", issuer.token(tenant_id="acme"))

    card = alice.call("GetAgentCard")
    assert (card["name"], card["skills"][0]["inputModes"]) == ("Support", ["text/plain"])
    assert list(alice.stream("stream"))[-1].state == "COMPLETED"
    for task in [alice.send("ask") for _ in range(4)]:
        assert alice.get(task.task_id).replica == task.replica
        with pytest.raises(ClientError, match=r"(?i)not ?found"):
            alice.at(made["url"] + "/", key_of("bob")).get(task.task_id)
    assert alice.cancel(alice.send("work", wait=False).task_id).state == "CANCELED"


@pytest.mark.parametrize("server_sdk", ["python", "js"])
def test_the_official_mcp_client_uses_a_published_server(control, mcp_servers, server_sdk):
    from mcp import Client as McpClient
    from mcp.client.streamable_http import streamable_http_client
    from mcp.shared._httpx_utils import create_mcp_http_client

    made = control.create(tools(mcp_servers(server_sdk)["a"].url + PATH, tool_allowlist=["*.echo"]))
    control.patch(made, tool_allowlist=["open.echo"])

    async def use():
        async with (
            create_mcp_http_client(headers=signed("alice")) as http,
            McpClient(streamable_http_client(made["url"], http_client=http)) as client,
        ):
            return await client.list_tools(), await client.call_tool("open.echo", {"text": "hi"})

    listed, echoed = asyncio.run(use())
    assert ([tool.name for tool in listed.tools], echoed.content[0].text) == (["open.echo"], "a: hi")


def test_a_card_is_public_cached_and_follows_changes(control, http, backend):
    made = control.create(agent(backend.url, discovery_host="Agent.Example.COM.", required_scopes=["a2a:use"]))

    def card(host="agent.example.com:8443", **headers):
        return http.get(control.url + wire.CARD_PATH, headers={"host": host, **headers})

    first = card()
    assert first.headers["cache-control"] == "public, max-age=300"
    assert wire.card_interfaces(first.json()) == {(made["url"], "JSONRPC", "1.0")}
    assert {"schemes": {"agentwicketBearer": {"list": ["a2a:use"]}}} in first.json()["securityRequirements"]
    assert card(**{"if-none-match": first.headers["etag"]}).status_code == 304

    control.patch(made, discovery_host="other.example.com", agent_version="2.0.0")
    assert (card().status_code, card("other.example.com").json()["version"]) == (404, "2.0.0")
    control.patch(made, enabled=False)
    assert card("other.example.com").status_code == 404
    assert backend.connections == []


def test_a_change_is_in_force_when_it_is_answered(control, start_backend):
    first, second = start_backend(), start_backend()
    made = control.create(agent(first.url))
    assert (control.send(made).status_code, control.send(made, "rita").status_code) == (200, 404)
    control.patch(made, enabled=False)
    assert control.send(made).status_code == 404
    control.patch(made, enabled=True, upstream_url=second.url + "/rpc")
    assert control.send(made).status_code == 200
    control.ask("DELETE", made)
    assert control.send(made).status_code == 404
    assert [[call.target for call in it.calls] for it in (first, second)] == [["/"], ["/rpc"]]
    assert "authorization" not in first.calls[0].headers


def test_a_task_keeps_its_owner_through_a_change(control, backend):
    made, other = control.create(agent(backend.url)), control.create(agent(backend.url))
    get = wire.call("GetTask", id=wire.sent_task_id(control.send(made)))
    control.patch(made, name="renamed", upstream_url=backend.url + "/moved")
    assert "result" in control.send(made, body=get).json()
    assert [control.send(*call, get).json()["error"]["code"] for call in [(made, "bob"), (other, "alice")]] == [
        -32001
    ] * 2


def test_an_open_stream_outlives_every_change(control, http, backend):
    gate = Gate()

    def stream(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t1"))
        gate.reach()
        exchange.write(wire.artifact_event("t1", "the end"))
        exchange.end_stream()

    backend.on_call = stream
    made = control.create(agent(backend.url, max_concurrency=1))
    with http.stream("POST", made["url"], headers=signed("alice"), content=wire.stream_call()) as response:
        lines = response.iter_lines()
        assert "t1" in next(lines)
        control.patch(made, description="changed")
        refusal(control.send(made), 503)
        control.patch(made, enabled=False)
        control.ask("DELETE", made)
        gate.set()
        assert "the end" in "".join(lines)


def test_the_limits_are_in_force(control, http, backend):
    made = control.create(agent(backend.url, quota_requests_per_minute=1, max_request_bytes=1024))
    refusal(control.send(made, body=wire.send_call("x" * 1024)), 413)
    legacy = http.post(made["url"], headers={**signed("alice"), "A2A-Version": ""}, content=wire.send_call())
    assert legacy.json()["error"]["code"] == -32009
    assert control.send(made).status_code == 200
    over = wait_until(lambda: [it for it in [control.send(made)] if it.status_code != 200], "the quota is spent")[0]
    assert (over.status_code, over.headers["retry-after"], control.send(made, "bob").status_code) == (429, "60", 200)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


# The call's own envelope has 4 levels and 12 values around `metadata.x`.
@pytest.mark.parametrize(
    ("metadata", "most"),
    [
        (lambda size: {"x": nested(size - 4)}, 20),
        (lambda size: {"x": [0] * (size - 13)}, 10_000),
        (lambda size: {"k" * size: 0}, 512),
        (lambda size: {"x": "s" * size}, 1_000_000),
    ],
    ids=["depth", "values", "key", "string"],
)
def test_the_limits_on_structure_are_kangals(control, backend, metadata, most):
    made = control.create(agent(backend.url, max_request_bytes=4 << 20))
    at, past = (control.send(made, body=wire.send_call(metadata=metadata(size))) for size in (most, most + 1))
    assert (REASON in at.headers, REASON in past.headers, len(backend.calls)) == (False, True, 1)


def test_a_redirect_is_not_followed(control, start_backend):
    upstream, elsewhere = start_backend(), start_backend()
    upstream.on_call = lambda exchange: exchange.reply(b"", status=307, headers={"Location": elsewhere.url})
    response = control.send(control.create(agent(upstream.url)))
    assert (response.status_code, "location" in response.headers, elsewhere.connections) == (502, False, [])


def test_an_https_upstream_must_have_a_certificate_for_its_name(tmp_path, http, start_backend):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    port = start_backend(tls=tls).port
    with Control(settings(upstream_ca="ca.pem"), tmp_path, http) as control:
        named, unnamed = (control.create(agent(f"https://{host}:{port}")) for host in ("localhost", "127.0.0.1"))
        assert (control.send(named).status_code, REASON in control.send(unnamed).headers) == (200, True)


def test_a_dns_upstream_is_followed(control, backend):
    made = control.create(agent(None, upstreams=[f"dns+http://localhost:{backend.port}"]))
    wait_until(lambda: control.send(made).status_code == 200, "the name is looked up")
    control.patch(made, description="changed")
    assert control.send(made).status_code == 200


def test_published_resources_live_beside_those_of_the_file(tmp_path, http, start_backend):
    own, published = start_backend(), start_backend()
    own.serve_card(wire.card(wire.interface(own.url)))
    with Control(settings(resources=[{"upstreams": [own.url]}]), tmp_path, http) as control:
        made = control.create(agent(published.url))
        assert control.send(made).status_code == 200
        assert http.post(control.url, headers=signed("rita"), content=wire.send_call()).status_code == 200
        hosts = ["localhost", made["discovery_host"]]
        names = [http.get(control.url + wire.CARD_PATH, headers={"host": host}).json()["name"] for host in hosts]
    assert (names, len(own.calls), len(published.calls)) == (["Mock agent", made["name"]], 1, 1)


def test_envoy_carries_a_published_resource(tmp_path_factory, http, backend):
    config = settings(state=f"sqlite:{tmp_path_factory.mktemp('state')}/state.db")
    with Control(config, tmp_path_factory.mktemp("control"), http) as control:
        made = control.create(agent(backend.url, upstream_bearer_token="for-the-agent"))
    with GuardedEnvoy(config, tmp_path_factory.mktemp("envoy")) as envoy:
        wire.sent_task_id(http.post(f"{envoy.url}/a2a/{made['id']}", headers=signed("alice"), content=wire.send_call()))
    assert backend.calls[0].headers["authorization"] == "Bearer for-the-agent"
