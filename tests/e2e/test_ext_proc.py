"""Real Envoy, with the config in examples/envoy, runs the engine as its external processor."""

import json
import re
import socket
import textwrap

import httpx
import pytest

from harness import wire
from harness.backend import Gate
from harness.client import Client, ClientError
from harness.envoy import EXAMPLE, GuardedEnvoy, replace_once
from harness.gateway import REASON, configuration, refusal
from harness.process import PATIENCE_SECONDS, ROOT, wait_until
from harness.replica import Deployment
from harness.tokens import bearer

KEYS = {name: f"{name}-0123456789abcdef0123456789abcdef" for name in ("alice", "bob")}
AUTH = {"api_keys": [{"key": key, "tenant": "acme", "principal": name} for name, key in KEYS.items()]}
ALICE = bearer(KEYS["alice"])


@pytest.fixture
def start_envoy(tmp_path_factory):
    started = []

    def start(*upstreams, edit=lambda text: text, **settings):
        config = configuration(*upstreams, **settings)
        started.append(GuardedEnvoy(config, tmp_path_factory.mktemp("envoy"), edit=edit))
        return started[-1]

    yield start
    for envoy in started:
        envoy.kill()
        print(envoy.log)


def run_example(directory, urls):
    """Both files of the example, with the replicas at `urls` in place of the example's ports."""
    text = (EXAMPLE / "agentwicket.yaml").read_text()
    # Envoy's port is known only once it runs, so the request's Host stands in.
    text = replace_once(text, "public_url: http://127.0.0.1:10000", "")
    for port, url in urls.items():
        text = replace_once(text, f"http://127.0.0.1:{port}", url)
    (directory / "agentwicket.yaml").write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        for name, key in KEYS.items():
            patch.setenv(f"{name.upper()}_KEY", key)
        return GuardedEnvoy(directory / "agentwicket.yaml", directory)


@pytest.fixture(scope="module")
def example(replicas, tmp_path_factory):
    urls = {9001: replicas["a"].url, 9002: replicas["b"].url}
    with run_example(tmp_path_factory.mktemp("example"), urls) as envoy:
        yield envoy


@pytest.fixture
def deployment(example, replicas):
    return Deployment(example.url, replicas)


@pytest.fixture
def alice(drivers, client_sdk, transport, deployment):
    return Client(drivers[client_sdk], deployment.url, transport, KEYS["alice"])


def test_sdk_streams_and_follow_ups_reach_the_owner_and_nobody_else_does(example, deployment, alice):
    by_replica = {}
    for _ in range(40):
        events = list(alice.stream("stream"))
        assert [event.text for event in events] == ["working", "chunk 0", "chunk 1", "chunk 2", "done with stream"]
        by_replica[events[-1].replica] = events[-1].task_id
        if len(by_replica) == 2:
            break
    assert by_replica.keys() == {"a", "b"}

    deployment.take_called()
    for name, task_id in by_replica.items():
        assert alice.get(task_id).replica == name
        assert deployment.take_called() == {name}
        with pytest.raises(ClientError, match=r"TaskNotFound|-32001|404"):
            alice.at(deployment.url, KEYS["bob"]).get(task_id)
        assert deployment.take_called() == set()

    def logged():
        return [it for it in example.entries() if it["agentwicket"].get("task_id") == by_replica["b"]]

    wait_until(lambda: len(logged()) == 3, "Envoy logs the three calls")
    fields = ("method", "principal", "replica", "outcome", "reason")
    assert {tuple(entry["agentwicket"].get(field) for field in fields) for entry in logged()} == {
        ("SendStreamingMessage", "alice", "b", "ok", None),
        ("GetTask", "alice", "b", "ok", None),
        ("GetTask", "bob", None, "refused", "task_not_found"),
    }
    assert {entry.get("upstream") for entry in logged()} == {f"127.0.0.1:{deployment.replicas['b'].port}", None}
    assert KEYS["alice"] not in json.dumps(example.entries())


def test_listing_spans_the_replicas_and_holds_only_the_callers_tasks(drivers, deployment):
    alice, bob = (Client(drivers["python"], deployment.url, "JSONRPC", key) for key in KEYS.values())
    alice.send("hello")
    own = {bob.send("hello").task_id for _ in range(6)}
    assert {task["id"] for task in bob.call("ListTasks")["tasks"]} == own


def test_card_names_envoy(example, http):
    urls = {url for url, _, _ in wire.card_interfaces(http.get(example.url + wire.CARD_PATH).json())}
    assert urls == {f"{example.url}/a2a/rpc", f"{example.url}/a2a/rest"}


@pytest.mark.parametrize("as_stream", [False, True], ids=["json", "stream"])
def test_mcp_lists_are_filtered_and_hidden_tools_refused(backend, open_http, tmp_path, as_stream):
    def answer(exchange):
        listing = wire.reply({"tools": [{"name": "admin.wipe"}, {"name": "tickets.open"}]})
        if not as_stream:
            return exchange.reply(listing)
        exchange.start_stream()
        exchange.write(b"data: " + listing[:60])
        exchange.write(listing[60:] + b"\n\n")
        return exchange.end_stream()

    backend.on_call = answer
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream", **ALICE}
    http = open_http(headers=headers)
    with run_example(tmp_path, {9100: backend.url}) as envoy:
        listed = http.post(envoy.url + "/mcp", content=wire.call("tools/list")).text.removeprefix("data: ")
        assert json.loads(listed)["result"]["tools"] == [{"name": "tickets.open"}]
        assert REASON in http.post(envoy.url + "/mcp", content=wire.call("tools/call", name="admin.wipe")).headers
    assert [call.target for call in backend.calls] == ["/mcp"]


def test_replica_gets_the_body_and_the_engines_headers_but_not_the_clients_claims(start_envoy, start_backend, http):
    backend, other = start_backend(), start_backend()
    by_name = {"name": "a", "url": f"http://localhost:{backend.port}/agent"}
    envoy = start_envoy(by_name, auth=AUTH, resource={"upstream_bearer_token": "inner"})
    body = wire.send_call("x" * (3 << 20))
    claims = {
        "x-agentwicket-principal": "root",
        "x-agentwicket-replica": "b",
        "x-envoy-original-dst-host": f"127.0.0.1:{other.port}",
        "x-forwarded-host": "elsewhere.example",
    }
    wire.sent_task_id(http.post(envoy.url, content=body, headers={**ALICE, **claims}))
    [call] = backend.calls
    assert (call.target, call.body, other.calls) == ("/agent", body, [])
    assert call.headers["host"] == f"localhost:{backend.port}"
    assert (call.headers["content-length"], call.headers.get("transfer-encoding")) == (str(len(body)), None)
    assert call.headers["authorization"] == "Bearer inner"
    assert (call.headers["x-agentwicket-principal"], call.headers["x-agentwicket-replica"]) == ("alice", "a")
    assert "x-forwarded-host" not in call.headers


def test_metadata_reaches_envoys_log_whatever_the_body_holds(start_envoy, backend, http):
    envoy = start_envoy(backend, resource={"metadata": {}, "log_attributes": ["params.message.role"]})
    deep = json.loads("[" * 100 + "]" * 100)
    awkward = {"deep": deep, "many": [0] * 200_000, "half": "\ud83d", "huge": 10**400, "long": "x" * (5 << 20)}
    wire.sent_task_id(http.post(envoy.url, content=wire.send_call(metadata=awkward)))
    entry = envoy.entry(0)
    assert entry["agentwicket"]["attributes"] == {"params.message.role": "ROLE_USER"}
    message = entry["a2a"]["params"]["message"]
    assert (message["parts"], message["metadata"]["long"]) == ([{"text": "hello"}], awkward["long"])
    for name in ("many", "half", "huge"):
        assert json.loads(message["metadata"][name]) == awkward[name]


def test_praxis_block_promotes_headers_and_passes_other_traffic_whole(start_envoy, backend, http):
    block = {"filter": "a2a", "on_invalid": "continue", "task_routing": {"enabled": True}}
    envoy = start_envoy({"name": "a", "url": backend.url}, resource={"filter": block})
    forged = {"x-praxis-a2a-method": "forged", "x-praxis-a2a-route-cluster": "forged"}
    task_id = wire.sent_task_id(http.post(envoy.url, content=wire.send_call(), headers=forged))
    wire.fetched_task_id(http.post(envoy.url, content=wire.call("GetTask", id=task_id), headers=forged))
    backend.on_call = lambda exchange: exchange.reply(exchange.request.body)
    assert http.post(envoy.url, content=iter([b"not ", b"JSON"]), headers=forged).text == "not JSON"
    labels = [[call.headers.get(name) for name in forged] for call in backend.calls]
    assert labels == [["SendMessage", None], ["GetTask", "a"], [None, None]]
    assert envoy.entry(1)["a2a"]["a2a.route_decision"] == "task_route_hit"


def test_manuals_routes_use_envoys_own_clusters_and_the_metadata(start_envoy, start_backend, http):
    named, by_envoy = start_backend(), start_backend()
    [routes] = re.findall(r"```yaml\n(routes:.*?)```", (ROOT / "docs/envoy.md").read_text(), re.DOTALL)
    address = {"socket_address": {"address": "127.0.0.1", "port_value": by_envoy.port}}
    assignment = {"cluster_name": "a", "endpoints": [{"lb_endpoints": [{"endpoint": {"address": address}}]}]}

    def use_cluster(text):
        start, end = text.index(" " * 22 + "routes:"), text.index(" " * 16 + "http_filters:")
        cluster = json.dumps({"name": "a", "load_assignment": assignment})
        return text[:start] + textwrap.indent(routes, " " * 22) + text[end:] + f"    - {cluster}\n"

    envoy = start_envoy({"name": "a", "url": named.url}, resource={"metadata": {}}, edit=use_cluster)
    task_id = wire.sent_task_id(http.post(envoy.url, content=wire.send_call()))
    assert http.post(envoy.url, content=wire.call("CancelTask", id=task_id)).status_code == 403
    assert (len(named.calls), len(by_envoy.calls)) == (0, 1)


def test_refusals_are_the_engines_own(start_envoy, backend, http):
    envoy = start_envoy(backend, auth=AUTH, resource={"max_request_bytes": 1000, "max_response_bytes": 1000})
    missing = http.post(envoy.url, content=wire.send_call())
    refusal(missing, 401)
    assert missing.headers["www-authenticate"].startswith("Bearer")
    assert missing.headers["content-type"] == "application/json"
    assert refusal(http.post(envoy.url, content=b"{]", headers=ALICE), 200)["code"] == -32700
    refusal(http.post(envoy.url, content=iter([wire.send_call("x" * 2000)]), headers=ALICE), 413)
    assert backend.calls == []

    backend.on_call = lambda exchange: exchange.reply(wire.reply({"task": wire.task("t", padding="x" * 2000)}))
    too_large = http.post(envoy.url, content=wire.send_call(), headers=ALICE)
    assert too_large.headers[REASON] == "response_too_large"
    assert "xxx" not in too_large.text


def test_events_and_keep_alives_arrive_while_the_stream_is_open(start_envoy, backend, http):
    envoy, gate = start_envoy(backend, resource={"keep_alive_seconds": 0.05}), Gate()

    def script(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t"))
        gate.reach()
        exchange.write(wire.artifact_event("t", "last"))
        exchange.end_stream()

    backend.on_call = script
    with http.stream("POST", envoy.url, content=wire.stream_call()) as response:
        lines = filter(None, response.iter_lines())
        assert next(line for line in lines if line.startswith("data")).encode() == wire.task_event("t").strip()
        assert next(lines) == ": keep-alive"
        gate.set()
        assert [line.encode() for line in lines if line[0] != ":"] == [wire.artifact_event("t", "last").strip()]


def test_event_that_is_refused_ends_the_stream_with_an_error(start_envoy, backend, http):
    envoy, closed = start_envoy(backend, auth=AUTH, resource={"max_response_bytes": 1000}), Gate()

    def script(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t") + wire.artifact_event("t", "x" * 2000) + wire.artifact_event("t", "later"))
        exchange.wait_for_hang_up()
        closed.set()

    backend.on_call = script
    first, error, rest = http.post(envoy.url, content=wire.stream_call(), headers=ALICE).content.split(b"\n\n")
    assert (first, error.partition(b"\n")[0], rest) == (wire.task_event("t").strip(), b"event: error", b"")
    closed.reach()


def test_silent_replica_times_out(start_envoy, backend, http):
    envoy = start_envoy(backend, resource={"timeout_seconds": 1})
    backend.on_call = lambda exchange: exchange.wait_for_hang_up()
    refusal(http.post(envoy.url, content=wire.send_call()), 504)


def test_replica_that_hangs_up_is_not_replaced_by_another(start_envoy, start_backend, http):
    backends = [start_backend(), start_backend()]
    for backend in backends:
        backend.on_call = lambda exchange: exchange.hang_up()
    response = http.post(start_envoy(*backends).url, content=wire.send_call())
    assert response.headers[REASON] == "upstream_failed"
    assert sum(len(backend.calls) for backend in backends) == 1


def test_new_work_goes_round_a_replica_that_is_down_until_it_is_back(start_envoy, start_backend, http):
    up, down = start_backend(), start_backend()
    envoy = start_envoy(up, down)

    def send():
        return wire.sent_task_id(http.post(envoy.url, content=wire.send_call()))

    stranded = wait_until(lambda: (task_id := send()) and down.calls and task_id, "the second replica has a task")
    down.stop()
    wait_until(lambda: send() and "cannot be reached" in envoy.log, "the replica is taken out")
    assert http.post(envoy.url, content=wire.call("GetTask", id=stranded)).headers[REASON] == "owner_down"
    down.start()
    wait_until(lambda: send() and len(down.calls) > 1, "the replica gets work again")


def test_unknown_task_is_searched_for_on_every_replica(start_envoy, start_backend, http):
    holder, stranger = start_backend(), start_backend()
    not_found = wire.encode({"jsonrpc": "2.0", "id": wire.CALL_ID, "error": {"code": -32001, "message": "no"}})
    stranger.on_call = lambda exchange: exchange.reply(not_found)
    envoy = start_envoy(holder, stranger)
    for task_id in map(str, range(12)):
        assert wire.fetched_task_id(http.post(envoy.url, content=wire.call("GetTask", id=task_id))) == task_id
    assert stranger.calls


def test_what_envoy_turns_away_is_not_sent_round_it(start_envoy, start_backend, http):
    def refuse_everything(text):
        return replace_once(text, "route: {cluster: replicas, timeout: 0s}", "direct_response: {status: 404}")

    backends = [start_backend(), start_backend()]
    envoy = start_envoy(*backends, edit=refuse_everything)
    assert http.post(envoy.url, content=wire.call("GetTask", id="t")).is_error
    assert [backend.calls for backend in backends] == [[], []]


def test_client_that_leaves_frees_its_place(start_envoy, backend, http):
    envoy, arrived, closed = start_envoy(backend, auth=AUTH, resource={"max_concurrency": 1}), Gate(), Gate()
    answer = backend.on_call

    def script(exchange):
        backend.on_call = answer
        arrived.set()
        exchange.wait_for_hang_up()
        closed.set()

    backend.on_call, body = script, wire.send_call()
    head = {"Host": "agents", "Content-Length": len(body), **wire.HEADERS, **ALICE}
    lines = "".join(f"{name}: {value}\r\n" for name, value in head.items())
    with socket.create_connection(("127.0.0.1", envoy.port), PATIENCE_SECONDS) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\n{lines}\r\n".encode() + body)
        arrived.reach()
    closed.reach()
    wait_until(lambda: http.post(envoy.url, content=body, headers=ALICE).is_success, "the place is free")


def test_nothing_passes_without_the_processor(start_envoy, backend, http):
    envoy, gate = start_envoy(backend), Gate()

    def script(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t"))
        gate.reach()
        exchange.write(wire.artifact_event("t", "unchecked"))
        exchange.end_stream()

    backend.on_call = script
    with http.stream("POST", envoy.url, content=wire.stream_call()) as response:
        lines = filter(None, response.iter_lines())
        next(lines)
        envoy.processor.kill()
        gate.set()
        with pytest.raises(httpx.TransportError):
            next(lines)
    assert http.post(envoy.url, content=wire.send_call()).status_code == 500
    assert len(backend.calls) == 1


def test_mode_that_hides_a_body_is_refused_with_the_mend(start_envoy, backend, http):
    def hide_responses(text):
        return replace_once(text, "response_body_mode: FULL_DUPLEX_STREAMED", "response_body_mode: NONE")

    envoy = start_envoy(backend, edit=hide_responses)
    assert http.post(envoy.url, content=wire.send_call()).status_code == 500
    assert "both bodies as FULL_DUPLEX_STREAMED" in envoy.log
    assert backend.calls == []


def test_stopping_ends_a_stream_between_events(start_envoy, backend, http):
    envoy = start_envoy(backend, shutdown_grace_seconds=1)

    def script(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t"))
        exchange.wait_for_hang_up()

    backend.on_call = script
    with http.stream("POST", envoy.url, content=wire.stream_call()) as response:
        envoy.processor.process.terminate()
        assert response.read() == wire.task_event("t")
    assert envoy.processor.process.wait(PATIENCE_SECONDS) == 0


def test_reply_that_cannot_follow_an_empty_404_is_a_502_and_teaches_the_route(start_envoy, start_backend, http):
    backends = start_backend(), start_backend()

    def answer(exchange):
        if sum(len(backend.calls) for backend in backends) == 1:
            exchange.reply(b"", status=404)
        else:
            exchange.reply(wire.reply(wire.task("t1") | {"metadata": {"padding": "x" * 500_000}}))

    for backend in backends:
        backend.on_call = answer
    url, call = start_envoy(*backends).url, wire.call("GetTask", id="t1")
    assert http.post(url, content=call).status_code == 502
    assert [len(backend.calls) for backend in backends] == [1, 1]
    assert wire.fetched_task_id(http.post(url, content=call)) == "t1"
