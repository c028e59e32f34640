"""The middleware's own options, with no server. tests/e2e runs it in real ones."""

import asyncio
import json
import logging

import httpx
import pytest
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route
from uvicorn.lifespan.on import LifespanOn

from agentwicket import Caller, ConfigError
from agentwicket.asgi import Middleware

CONFIG = {"state": "memory", "resources": [{"rpc_path": "/"}]}
MESSAGE = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hi"}]}
SEND = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": MESSAGE}}
GET = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "t1"}}


async def agent(request):
    verdict = request.state.agentwicket
    seen = [verdict.caller.subject, verdict.decision.method]
    return JSONResponse({"jsonrpc": "2.0", "id": 1, "result": {"task": {"id": "t1", "metadata": {"seen": seen}}}})


@pytest.fixture
def app():
    return Starlette(routes=[Route("/", agent, methods=["POST"])])


def post(app, call, path="/", version="1.0", **headers):
    if version:
        headers["a2a-version"] = version

    async def run():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            return await client.post(path, json=call, headers=headers)

    return asyncio.run(run())


def by_header(scope):
    return dict(scope["headers"]).get(b"user", b"").decode()


@pytest.mark.parametrize(
    ("auth", "identify", "cause"),
    [(None, None, "nothing identifies"), ("external", None, "nothing identifies"), ("none", by_header, "given too")],
)
def test_there_must_be_one_way_to_identify_callers(app, auth, identify, cause):
    with pytest.raises(ConfigError, match=cause):
        Middleware(app, {"auth": auth}, identify=identify)


def test_config_error_stops_the_server_when_starlette_makes_the_middleware(app, caplog):
    app.add_middleware(Middleware, config={})
    lifespan = LifespanOn(uvicorn.Config(app, log_config=None))
    asyncio.run(lifespan.startup())
    assert lifespan.should_exit
    assert "nothing identifies callers" in caplog.text
    with pytest.raises(ConfigError):
        post(app, SEND)


def test_identify_is_not_asked_about_the_apps_own_routes(app):
    interface = {"url": "http://app/", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    app.add_route("/.well-known/agent-card.json", lambda _: JSONResponse({"supportedInterfaces": [interface]}))
    asked = []
    app = Middleware(app, CONFIG, identify=lambda scope: asked.append(scope["path"]))
    post(app, SEND)
    assert post(app, {"user": "ann"}, "/login").status_code == 404
    assert asked == ["/"]


def test_a_gateways_admin_settings_leave_the_default_resource_guarded(app):
    config = {"state": "memory", "admin": {"gateways": [{"id": "main", "tenant": "acme"}]}}
    assert post(Middleware(app, config, identify=by_header), SEND).status_code == 401


def test_identify_may_be_async_and_give_a_whole_caller(app):
    config = {**CONFIG, "resources": [{"rpc_path": "/", "required_scopes": ["a2a:use"]}]}

    async def identify(scope):
        user = scope.get("session", {}).get("user")
        return user and Caller("app", "acme", user, scopes=["a2a:use"])

    app = Middleware(app, config=config, identify=identify)

    async def signed_in(scope, receive, send):
        await app({**scope, "session": {"user": "ann"}}, receive, send)

    assert post(signed_in, SEND).json()["result"]["task"]["metadata"]["seen"] == ["ann", "SendMessage"]
    assert post(app, SEND).status_code == 401


def test_identify_that_gives_something_else_lets_nothing_through(app):
    with pytest.raises(TypeError, match="identify must give"):
        post(Middleware(app, CONFIG, identify=lambda _: True), SEND)


def test_refusals_are_logged_and_counted(app, caplog):
    app = Middleware(app, CONFIG, identify=by_header)
    post(app, SEND, user="ann")
    post(app, GET, user="bob")
    post(app, {}, "/login")
    [record] = caplog.records
    assert (record.name, record.levelno) == ("agentwicket", logging.WARNING)
    assert json.loads(record.getMessage()) == record.agentwicket
    assert (record.agentwicket["principal"], record.agentwicket["reason"]) == ("bob", "task_not_found")
    assert app.counters() == {"requests": 2, "outcomes": {"ok": 1, "refused": 1}, "reasons": {"task_not_found": 1}}


@pytest.mark.parametrize("kind", ["lifespan", "websocket"])
def test_other_scopes_are_untouched(kind):
    seen, given = [], ({"type": kind, "path": "/"}, object(), object())

    async def app(*arguments):
        seen.extend(arguments)

    asyncio.run(Middleware(app, CONFIG, identify=by_header)(*given))
    assert all(left is right for left, right in zip(seen, given, strict=True))


def test_an_apps_exception_reaches_the_server_and_frees_its_place():
    async def failing(scope, receive, send):
        raise KeyError("the app's own")

    app = Middleware(failing, {**CONFIG, "auth": "none", "resources": [{"rpc_path": "/", "max_concurrency": 1}]})
    for _ in range(2):
        with pytest.raises(KeyError):
            post(app, SEND)
    assert app.counters()["reasons"] == {"upstream_failed": 2}


MCP_CONFIG = """
state: memory
resources:
  - {name: tools, kind: mcp_upstream, path: /mcp, tool_allowlist: ["tickets.*"]}
"""


@pytest.mark.parametrize(("served_at", "reason"), [("/mcp", "unknown_name"), ("/api/mcp", "unknown_path")])
def test_hidden_tool_of_an_sdks_server_is_refused_even_where_the_config_has_the_wrong_path(served_at, reason, tmp_path):
    (tmp_path / "config.yaml").write_text(MCP_CONFIG)
    server = MCPServer("tools").streamable_http_app(streamable_http_path=served_at, stateless_http=True)
    app = Middleware(server, tmp_path / "config.yaml", identify=lambda _: "ann")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "payments.refund"}}
    assert post(app, call, served_at, version=None).headers["x-agentwicket-reason"] == reason
