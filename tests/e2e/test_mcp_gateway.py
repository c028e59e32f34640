"""Sessions, streams, rules and logins of an MCP resource in the gateway."""

import json
import re
import subprocess

import pytest

from harness import mcp, wire
from harness.backend import Gate
from harness.gateway import BINARY, REASON, check, configuration, refusal
from harness.mcp import SESSION_ID, STATELESS, messages, notification, result, scripted
from harness.process import E2E, ROOT, Server, wait_until
from harness.tokens import Issuer, bearer

ECHO = {"name": "open.echo", "arguments": {"text": "hi"}}
PROGRESS = notification("notifications/progress", progressToken=1, progress=1)


@pytest.fixture
def servers(mcp_servers):
    return mcp_servers("python")


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path)


@pytest.fixture
def guard(start_gateway, servers, issuer):
    """Starts a gateway that takes the issuer's tokens, in front of the real servers unless others are given."""

    def start(*upstreams, resource=None, **settings):
        urls = [upstream.url + mcp.PATH for upstream in upstreams or servers.values()]
        return start_gateway(*urls, resource=mcp.resource(**resource or {}), auth={"jwt": issuer.settings}, **settings)

    return start


@pytest.fixture
def caller(http, issuer):
    def make(gateway, subject="alice", revision=mcp.SESSIONS, session=None, **claims):
        headers = bearer(issuer.token(subject, **claims)) | (
            {SESSION_ID: session.headers[SESSION_ID]} if session else {}
        )
        return mcp.Caller(http, gateway.url, revision, headers)

    return make


@pytest.mark.parametrize("revision", ["2025-03-26", "2025-06-18", "2025-11-25"])
def test_a_session_stays_on_one_of_three_replicas(guard, caller, servers, mcp_servers, revision):
    replicas = [*servers.values(), mcp_servers("js")["a"]]
    session = caller(guard(*replicas), revision=revision).open()
    for replica in replicas:
        replica.take_calls()
    assert len({session.echo() for _ in range(20)}) == 1
    assert sorted(len(replica.take_calls()) for replica in replicas) == [0, 0, 20]


def test_a_session_is_its_callers_whatever_the_token(guard, caller, servers):
    gateway = guard()
    session = caller(gateway).open()
    assert caller(gateway, session=session).echo() == session.echo()

    for replica in servers.values():
        replica.take_calls()
    unknown = caller(gateway).post("ping", headers={SESSION_ID: "0" * 32})
    for stranger in caller(gateway, "bob", session=session), caller(gateway, session=session, tenant_id="other"):
        assert stranger.post("ping").content == unknown.content
        for response in stranger.post("ping"), stranger.request("GET"), stranger.request("DELETE"):
            refusal(response, 404)
    assert not any(replica.take_calls() for replica in servers.values())
    assert session.result("ping") == {}


def test_a_session_goes_on_at_another_gateway_and_after_a_restart(guard, caller, tmp_path):
    state = f"sqlite:{tmp_path}/ledger.db"
    first, second = guard(state=state), guard(state=state)
    session = caller(first).open()
    replica = session.echo()
    assert caller(second, session=session).echo() == replica
    first.kill()
    second.kill()
    assert caller(guard(state=state), session=session).echo() == replica


def test_a_session_that_the_server_has_ended_is_a_404(guard, caller, servers, http):
    session = caller(guard()).open()
    replica = servers[session.echo()]
    upstream_id = replica.take_calls()[-1].headers[SESSION_ID]
    assert mcp.Caller(http, replica.url, headers={SESSION_ID: upstream_id}).request("DELETE").status_code == 200
    response = session.post("ping")
    assert response.status_code == 404
    assert upstream_id not in str(response.headers.raw)


def test_a_dead_replica_fails_its_sessions_at_once_and_new_ones_go_elsewhere(guard, caller, start_backend):
    def open_session(exchange):
        exchange.reply(wire.reply({"protocolVersion": mcp.SESSIONS}), headers={SESSION_ID: "up"})

    backends = [start_backend(), start_backend()]
    for backend in backends:
        backend.on_call = open_session
    gateway = guard(*backends)
    session = caller(gateway).open()
    next(backend for backend in backends if backend.calls).stop()
    # A pooled connection may yet take the first call, and break.
    wait_until(lambda: session.post("ping").headers[REASON] == "owner_down", "the replica is known to be down")
    assert caller(gateway).open().post("ping").status_code == 200


def test_an_answer_gets_past_the_call_that_waits_for_it(guard, caller, http):
    session = caller(guard(resource={"max_concurrency": 1, "quota_requests_per_minute": 3})).open()
    call = wire.call("tools/call", name="open.ask")
    with http.stream("POST", session.url, headers=session.headers, content=call) as response:
        assert response.headers["x-accel-buffering"] == "no"
        events = (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data: {"))
        question = next(events)
        answer = {**result({"action": "accept", "content": {"colour": "red"}}), "id": question["id"]}
        accepted = session.send(answer)
        assert (accepted.status_code, accepted.content) == (202, b"")
        assert next(events)["result"]["content"][0]["text"].endswith(": red")

    over_quota = session.post("ping")
    assert "retry in 60 seconds" in refusal(over_quota, 429)["message"]
    assert (over_quota.json()["id"], over_quota.headers["retry-after"]) == (wire.CALL_ID, "60")


def test_a_405_on_get_is_relayed_and_leaves_the_session_alone(guard, caller):
    session = caller(guard()).open()
    assert session.request("GET", scripted(b"", status=405)).status_code == 405
    assert session.result("ping") == {}


def test_three_pages_show_every_allowed_tool(guard, caller, backend):
    pages = {None: (["shut.a"], "2"), "2": (["open.a", "shut.b"], "3"), "3": (["open.b"], None)}

    def list_tools(exchange):
        names, cursor = pages[json.loads(exchange.request.body)["params"].get("cursor")]
        exchange.reply(wire.reply({"tools": [{"name": name} for name in names], "nextCursor": cursor}))

    backend.on_call, client = list_tools, caller(guard(backend))
    seen = [client.result("tools/list")]
    while cursor := seen[-1]["nextCursor"]:
        seen.append(client.result("tools/list", {"cursor": cursor}))
    assert [[tool["name"] for tool in page["tools"]] for page in seen] == [[], ["open.a"], ["open.b"]]


def test_a_large_result_arrives_intact_up_to_the_limit(guard, caller, backend):
    reply = wire.reply({"content": [{"type": "text", "text": "x" * (5 << 20)}]})
    backend.on_call = lambda exchange: exchange.reply(reply)
    assert caller(guard(backend, resource={"max_response_bytes": 16 << 20})).post("tools/call", ECHO).content == reply
    response = caller(guard(backend, resource={"max_response_bytes": 1 << 20})).post("tools/call", ECHO)
    assert str(1 << 20) in refusal(response, 502)["message"]


def test_a_result_with_too_many_links_names_the_limit(guard, caller, backend):
    reply = wire.reply({"content": [{"uri": "kb://open/faq"}] * 100_001})
    backend.on_call = lambda exchange: exchange.reply(reply)
    assert caller(guard(backend)).post("tools/call", ECHO).headers[REASON] == "response_too_large"


@pytest.mark.parametrize(
    "bad_event",
    [b"data: {not json}\n\n", b'data: {"jsonrpc":"2.0","id":7,"result":{', b"data: " + b" " * 2048 + b"{}\n\n"],
    ids=["malformed", "truncated", "oversize"],
)
def test_a_bad_event_ends_the_stream_in_an_error(guard, caller, bad_event):
    stream = scripted(mcp.events(PROGRESS) + bad_event, content_type="text/event-stream")
    response = caller(guard(resource={"max_response_bytes": 1024})).post("tools/call", ECHO, stream)
    progress, failure = messages(response)
    assert (progress, failure["id"], failure["error"]["code"]) == (PROGRESS, wire.CALL_ID, -32603)


def test_a_stateless_client_that_leaves_cancels_its_call(guard, caller, backend, http):
    hung_up = Gate()

    def work(exchange):
        exchange.start_stream()
        exchange.write(mcp.events(PROGRESS))
        exchange.wait_for_hang_up()
        hung_up.set()

    backend.on_call, client = work, caller(guard(backend), revision=STATELESS)
    response = http.send(client.build("tools/call", ECHO), stream=True)
    assert b"progress" in next(response.iter_bytes())
    response.close()
    hung_up.reach()


def test_a_task_is_its_callers(guard, caller):
    gateway, task = guard(), {"taskId": wire.new_id()}
    alice, bob = (caller(gateway, subject, STATELESS) for subject in ("alice", "bob"))
    alice.result("tools/call", ECHO, scripted(result({"resultType": "task", **task})))
    for method in "tasks/get", "tasks/update", "tasks/cancel":
        assert alice.result(method, task, scripted(result(task))) == task
        assert bob.error(method, task, scripted(result(task))) == bob.error(method, {"taskId": "unknown"})


def test_rules_hold_a_tool_to_its_scopes_and_arguments(guard, caller):
    rules = [{"tool": "*.pay", "required_scopes": ["pay"], "arguments": {"amount": {"max": 10}}}]
    gateway = guard(resource={"tool_rules": rules})
    payer, reader = caller(gateway, revision=STATELESS, scope="pay"), caller(gateway, revision=STATELESS)

    def pay(client, name="open.pay", **arguments):
        return client.post("tools/call", {"name": name, "arguments": arguments})

    assert "paid 5" in pay(payer, amount=5).text
    for denied in pay(payer, amount=50), pay(payer), pay(payer, amount="5"), pay(payer, amount=5, Amount=50):
        assert denied.headers[REASON] == "argument_denied"
    challenge = pay(reader, amount=5)
    assert challenge.status_code == 403
    assert 'error="insufficient_scope", scope="pay"' in challenge.headers["www-authenticate"]
    assert pay(reader, "shut.pay", amount=5).headers[REASON] == "unknown_name"


def test_a_rule_with_an_unknown_field_is_a_load_error(tmp_path):
    rules = [{"tool": "open.pay", "arguments": {"amount": {"maximum": 10}}}]
    checked = check(configuration("http://127.0.0.1:1/mcp", resource=mcp.resource(tool_rules=rules)), tmp_path)
    assert checked.returncode != 0
    assert "tool_rules[0].arguments.amount" in checked.stderr


def test_the_challenge_points_at_public_metadata(guard, http, issuer):
    gateway = guard(public_url="https://gw.example/x", resource={"required_scopes": ["mcp:use"]})
    response = mcp.Caller(http, gateway.url).post("ping")
    path = "/.well-known/oauth-protected-resource/mcp"
    assert response.status_code == 401
    assert f'resource_metadata="https://gw.example/x{path}"' in response.headers["www-authenticate"]
    assert http.get(gateway.url + path).json() == {
        "resource": "https://gw.example/x/mcp",
        "authorization_servers": [issuer.name],
        "scopes_supported": ["mcp:use"],
        "bearer_methods_supported": ["header"],
    }


def test_a_stock_client_finds_the_login(guard, issuer):
    gateway = guard()
    program = """
        import * as sdk from "@modelcontextprotocol/client";
        const url = process.argv[1];
        const { resourceMetadataUrl } = sdk.extractWWWAuthenticateParams(await fetch(url, { method: "POST" }));
        const found = await sdk.discoverOAuthProtectedResourceMetadata(url, { resourceMetadataUrl });
        console.log(JSON.stringify([resourceMetadataUrl.origin, found.resource, found.authorization_servers]));
    """
    command = ["node", "--input-type=module", "--eval", program, gateway.url + mcp.PATH]
    printed = subprocess.run(command, cwd=E2E, stdout=subprocess.PIPE, check=True).stdout
    assert json.loads(printed) == [gateway.url, gateway.url + mcp.PATH, [issuer.name]]


def test_a_public_host_name_does_not_upset_the_server(guard, caller):
    client = caller(guard(public_url="https://gw.example"), revision=STATELESS)
    client.headers |= {"host": "gw.example", "origin": "https://gw.example"}
    assert client.echo() in "ab"


def test_the_flag_serves_every_name(servers, http, tmp_path):
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--mcp", servers["a"].url + mcp.PATH]
    with Server(command, tmp_path) as gateway:
        tools = mcp.Caller(http, gateway.url).open().result("tools/list")["tools"]
    assert {"open.echo", "shut.echo"} <= {tool["name"] for tool in tools}


def test_an_empty_allowlist_allows_nothing_and_serve_says_so(guard, caller):
    gateway = guard(resource={"tool_allowlist": []})
    assert caller(gateway, revision=STATELESS).result("tools/list")["tools"] == []
    wait_until(lambda: "tool_allowlist is empty" in gateway.log, "the gateway warns")
    assert "prompt_allowlist is empty" not in gateway.log


def test_the_manuals_config_is_valid(tmp_path, issuer, monkeypatch):
    [config] = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/mcp.md").read_text(), re.DOTALL)
    (tmp_path / "agentwicket.yaml").write_text(config)
    monkeypatch.setenv("TOOLS_TOKEN", "secret")
    subprocess.run([BINARY, "check", "agentwicket.yaml"], cwd=tmp_path, check=True)
