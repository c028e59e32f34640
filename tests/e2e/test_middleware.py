"""What the middleware does in each framework. Ownership and allowlists are in the tests that every guard runs.

The toy apps take `Authorization` for the caller's name, and have these routes:

    /rpc        answers with a task whose metadata says what the app saw. A stream has one event and stays open.
                The text `flood` writes without end, and `late` answers only after /release.
    /login      repeats the body
    /state      counts the `calls`, the `events` of floods, and the streams that were `closed`
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from http.client import HTTPResponse

import pytest

from harness import embedded, wire
from harness.embedded import AGENTS, GuardedServer
from harness.gateway import REASON
from harness.process import PATIENCE_SECONDS, ROOT, wait_until
from harness.replica import REST_PATH, RPC_PATH
from harness.stores import AUTH, Valkey, as_caller

PYTHON, NODE = [sys.executable, AGENTS / "toy_apps.py"], ["node", AGENTS / "toy_apps.mjs"]
WAYS = dict.fromkeys(["around_compression", "fastapi", "root_path", "mounted"], PYTHON)
WAYS |= dict.fromkeys(["express_before", "express_after", "express_mounted", "http", "fastify", "hono"], NODE)
ALICE, BOB = {"authorization": "alice"}, {"authorization": "bob"}
each_language = pytest.mark.parametrize("way", ["around_compression", "express_before", "hono"])


@pytest.fixture(scope="module", params=WAYS)
def app(request, tmp_path_factory):
    way = request.param
    config = {"public_url": "https://agents.example", "resources": [{"max_request_bytes": 400_000}]}
    with GuardedServer([*WAYS[way], way], config, tmp_path_factory.mktemp("app")) as server:
        server.way, server.base = way, "/base" if "mounted" in way else ""
        server.url += server.base
        yield server
        assert "Traceback" not in server.log
        assert "Error" not in server.log


@pytest.fixture
def start(way, tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **config: stack.enter_context(GuardedServer([*WAYS[way], way], config, tmp_path))


def state(http, app):
    return http.get(f"{app.url}/state").json()


def compact(body):
    return json.dumps(json.loads(body), separators=(",", ":")).encode()


def connect(port, method, target, body=b"", **headers):
    """Sends a request whose target no client library has tidied."""
    headers = {**wire.HEADERS, "Host": "localhost", "Content-Length": len(body), **headers}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
    connection = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_SECONDS)
    connection.sendall(f"{method} {target} HTTP/1.1\r\n{head}\r\n".encode() + body)
    return connection


def status_of(*arguments, **headers):
    with connect(*arguments, **headers) as connection, HTTPResponse(connection) as response:
        response.begin()
        return response.status


def spellings(path):
    first, last = path.rsplit("/", 1)
    yield from (path.upper(), f"{path}/", f"{path}//", f"/{path}", f"{first}//{last}", f"{path};x", f"{path}%0A")
    yield from (f"{first}/%{ord(last[0]):x}{last[1:]}", f"{first}%2F{last}", f"{first}/./{last}", f"{first}\\{last}")
    yield from (f"/x/..{path}", f"/x/%2e%2e{path}", f"/base{path}", f"/acme{path}", f"//host{path}", f"{path}#x")
    yield from (f"http://localhost{path}", f"{path}//a@b/#", f"{first}//a@b/{last}?#", f"{first}/a%2Fb/{last}")


@pytest.mark.parametrize("size", [1, 300_000], ids=["small", "large"])
@pytest.mark.parametrize("is_chunked", [False, True], ids=["whole", "chunked"])
def test_app_gets_the_body_once_with_its_caller_and_credential(app, http, size, is_chunked):
    body, before = compact(wire.send_call("x" * size)), state(http, app)["calls"]
    content = iter([body[:20], body[20:]]) if is_chunked else body
    seen = http.post(f"{app.url}/rpc", content=content, headers=ALICE).json()["result"]["task"]["metadata"]
    seen.pop("worker", None)
    assert seen == {"caller": "alice", "method": "SendMessage", "body": body.decode(), "authorization": "alice"}
    assert state(http, app)["calls"] == before + 1


def test_only_the_owner_reads_a_task_and_refusals_are_logged(app, http):
    task_id = wire.sent_task_id(http.post(f"{app.url}/rpc", content=wire.send_call(), headers=ALICE))
    get = wire.call("GetTask", id=task_id)
    assert wire.fetched_task_id(http.post(f"{app.url}/rpc", content=get, headers=ALICE)) == task_id
    assert http.post(f"{app.url}/rpc", content=get, headers=BOB).headers[REASON] == "task_not_found"
    assert http.post(f"{app.url}/rpc", content=get).status_code == 401
    wait_until(lambda: f'"principal":"bob","task_id":"{task_id}"' in app.log, "the refusal is logged")


def test_listing_is_fetched_from_the_app(app, http):
    caller = {"authorization": wire.new_id()}
    sent = [wire.sent_task_id(http.post(f"{app.url}/rpc", content=wire.send_call(), headers=caller)) for _ in "ab"]
    listing = http.post(f"{app.url}/rpc", content=wire.call("ListTasks"), headers=caller).json()["result"]
    assert [task["id"] for task in listing["tasks"]] == sent[::-1]


def test_body_past_the_limit_is_refused(app, http):
    body = wire.send_call("x" * 400_000)
    assert http.post(f"{app.url}/rpc", content=iter([body]), headers=ALICE).status_code == 413


def test_card_has_the_public_address(app, http):
    card = http.get(app.url + wire.CARD_PATH).json()
    assert wire.card_interfaces(card) == {("https://agents.example/rpc", "JSONRPC", "1.0")}


@pytest.mark.parametrize("version", ["", "1.0"], ids=["plain", "from_an_a2a_client"])
def test_other_routes_are_the_apps(app, open_http, version):
    http = open_http(headers={"content-type": "application/json", **({"a2a-version": version} if version else {})})
    assert http.post(f"{app.url}/login", content=b'{"user":"ann"}').content == b'{"user":"ann"}'
    missing = http.get(f"{app.url}/docs/a%2Fb//rpc")
    assert (missing.status_code, REASON in missing.headers) == (404, False)
    assert state(http, app)["started"]


@pytest.mark.parametrize("is_chunked", [False, True], ids=["whole", "chunked"])
def test_apps_own_body_is_whole_after_its_start_was_looked_into(app, open_http, is_chunked):
    body, http = compact(json.dumps({"notes": "x" * 300_000})), open_http(headers={"content-type": "application/json"})
    content = iter([body[:20], body[20:]]) if is_chunked else body
    assert http.post(f"{app.url}/login", content=content).content == body


def test_call_on_a_path_that_is_not_guarded_is_refused(app, http, open_http):
    def reason(client, content):
        return client.post(f"{app.url}/login", content=content).headers.get(REASON)

    padded = compact(json.dumps({"padding": "x" * 100_000, **json.loads(wire.call("ListTasks"))}))
    assert reason(http, wire.send_call()) == reason(http, iter([wire.send_call()])) == "unknown_path"
    assert reason(http, padded) == "unknown_path"
    legacy = open_http(headers={"content-type": "application/json"})
    assert reason(legacy, wire.call("tasks/get", id="t")) == "unknown_path"


def test_no_spelling_of_the_endpoint_gets_around_the_checks(app, http):
    before = state(http, app)["calls"]
    for target in {*spellings(f"{app.base}/rpc"), *(app.base + it for it in spellings("/rpc"))}:
        status = status_of(app.port, "POST", target, wire.send_call(), **{"A2A-Version": None})
        assert status in (400, 401, 404), target
    assert state(http, app)["calls"] == before


def test_no_spelling_gets_into_an_sdks_server(agent_sdk, http, tmp_path):
    with embedded.middleware("a2a", 1, agent_sdk, None, tmp_path, auth=AUTH) as deployment:
        port, legacy = deployment.replicas["a"].port, {"A2A-Version": None}
        # The first request meets a process that has read no card.
        assert status_of(port, "POST", RPC_PATH, wire.send_call(), **{"x-agentwicket-mount": "/a2a"}) == 401
        sent = http.post(deployment.url + RPC_PATH, content=wire.send_call(), headers=as_caller("alice"))
        task_id = wire.sent_task_id(sent)
        probes = [("POST", it, wire.call("tasks/get", id=task_id), legacy) for it in spellings(RPC_PATH)]
        probes += [("GET", it, b"", legacy) for it in spellings(f"{REST_PATH}/v1/tasks/{task_id}")]
        probes += [("GET", it, b"", {}) for it in spellings(f"{REST_PATH}/tasks")]
        for method, target, body, headers in probes:
            assert status_of(port, method, target, body, **headers) in (400, 401, 404), target


def test_event_flows_at_once_and_a_disconnect_reaches_the_app(app, http):
    before = state(http, app)["closed"]
    with http.stream("POST", f"{app.url}/rpc", content=wire.stream_call(), headers=ALICE) as response:
        lines = response.iter_lines()
        assert json.loads(next(lines).removeprefix("data: "))["result"]["task"]["id"]
        assert state(http, app)["closed"] == before
    wait_until(lambda: state(http, app)["closed"] == before + 1, "the app sees the client leave")


def test_client_that_does_not_read_holds_the_app_back(app, http):
    def events():
        return state(http, app)["events"]

    def has_stalled():
        seen = events()
        time.sleep(0.05)
        return before < seen == events()

    body, before = wire.call("SendStreamingMessage", message=wire.message("flood")), events()
    with connect(app.port, "POST", f"{app.base}/rpc", body, **ALICE) as connection:
        wait_until(has_stalled, "the app stops writing")
        stalled = events()
        assert stalled - before < 500
        wait_until(lambda: connection.recv(1 << 22) and events() > stalled, "the app writes on")


@pytest.mark.parametrize(
    "call", [wire.send_call("late"), wire.stream_call().replace(b"hello", b"late")], ids=["send", "stream"]
)
def test_client_that_leaves_early_still_owns_its_task(app, http, call):
    caller, before = {"authorization": wire.new_id()}, state(http, app)["calls"]
    with connect(app.port, "POST", f"{app.base}/rpc", call, **caller):
        wait_until(lambda: state(http, app)["calls"] > before, "the app has the call")
    state(http, app)
    http.get(f"{app.url}/release")

    def listed():
        return http.post(f"{app.url}/rpc", content=wire.call("ListTasks"), headers=caller).json()["result"].get("tasks")

    wait_until(listed, "the task is recorded")


@each_language
def test_timeouts_and_keep_alives_work_while_the_app_is_silent(start, http):
    app = start(resources=[{"timeout_seconds": 1, "keep_alive_seconds": 0.02}])
    with http.stream("POST", f"{app.url}/rpc", content=wire.stream_call(), headers=ALICE) as response:
        assert ": keep-alive" in response.iter_lines()
    late = http.post(f"{app.url}/rpc", content=wire.send_call("late"), headers=ALICE, timeout=PATIENCE_SECONDS)
    assert late.headers[REASON] == "upstream_timeout"
    with contextlib.closing(connect(app.port, "GET", "/release")):
        assert wire.sent_task_id(http.post(f"{app.url}/rpc", content=wire.send_call(), headers=ALICE))


@each_language
def test_valkey_shares_owners_and_quotas_and_its_loss_is_a_refusal(start, http, tmp_path):
    with Valkey(tmp_path) as valkey:
        config = {"state": valkey.url, "resources": [{"quota_requests_per_minute": 2}]}
        one, other = start(**config), start(**config)
        get = wire.call(
            "GetTask", id=wire.sent_task_id(http.post(f"{one.url}/rpc", content=wire.send_call(), headers=ALICE))
        )
        assert wire.fetched_task_id(http.post(f"{other.url}/rpc", content=get, headers=ALICE))
        assert http.post(f"{one.url}/rpc", content=get, headers=ALICE).status_code == 429
        assert http.post(f"{other.url}/rpc", content=get, headers=BOB).headers[REASON] == "task_not_found"
    assert http.post(f"{one.url}/rpc", content=get, headers=BOB).headers[REASON] == "ledger_unavailable"


@each_language
def test_ledger_that_cannot_be_opened_lets_nothing_through(start, http):
    app = start(state="sqlite:missing/ledger.db")
    assert http.post(f"{app.url}/rpc", content=wire.send_call(), headers=ALICE).status_code == 500
    assert state(http, app)["calls"] == 0
    wait_until(lambda: "missing/ledger.db" in app.log, "the cause is logged")


@pytest.mark.parametrize(
    "server",
    ["uvicorn --workers 4 --fd {}", "gunicorn --preload -w 4 -k uvicorn.workers.UvicornWorker -b fd://{}"],
    ids=["uvicorn", "gunicorn_preload"],
)
def test_workers_share_the_default_ledger(server, http, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    paths = os.pathsep.join(map(str, [AGENTS, ROOT / "bindings-python/python"]))
    environment = {**os.environ, "AGENTWICKET_CONFIG": "config.json", "PYTHONPATH": paths, "HOME": str(tmp_path)}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", *server.format(listener.fileno()).split(), "toy_apps:app"]
        process = subprocess.Popen(command, cwd=tmp_path, env=environment, pass_fds=[listener.fileno()])
        url, workers = f"http://127.0.0.1:{listener.getsockname()[1]}/rpc", set()

    def post(body, caller):
        return http.post(url, content=body, headers={**caller, "connection": "close"})

    def read_on_several_workers():
        workers.add(post(get, ALICE).json()["result"]["metadata"]["worker"])
        assert post(get, BOB).headers[REASON] == "task_not_found"
        return len(workers) > 1

    try:
        get = wire.call("GetTask", id=wire.sent_task_id(post(wire.send_call(), ALICE)))
        wait_until(read_on_several_workers, "another worker has answered")
    finally:
        process.terminate()
        process.wait()
