"""Operations, the access log and metrics."""

import contextlib
import datetime
import json
import re
import sqlite3
import subprocess

import pytest

from harness import admin as api
from harness import wire
from harness.admin import key_of, signed
from harness.envoy import GuardedEnvoy
from harness.gateway import BINARY, Gateway, check, configuration
from harness.observed import Observed
from harness.process import PATIENCE_SECONDS, ROOT, wait_until
from harness.stores import Valkey

TRACE_ID = "7f3a9c0e5b1d4e2f8a6c0b9d3e5f7a1c"
TRACEPARENT = f"00-{TRACE_ID}-1a2b3c4d5e6f7a8b-01"
MANUAL = (ROOT / "docs/observability.md").read_text()


@pytest.fixture
def start(tmp_path, backend, open_http):
    """Starts a gateway in `tmp_path`, with `send` for its callers and `admin` for what it has seen."""
    with contextlib.ExitStack() as stack:

        def start(front=Gateway, admin=None, **settings):
            config = configuration(backend, **api.settings({"gateways": api.GATEWAYS[:1]} | (admin or {}), **settings))
            server, http = stack.enter_context(front(config, tmp_path)), open_http()
            server.admin = Observed(server, http)
            server.send = lambda body=None, who="alice", path="", headers=(): http.post(
                server.url + path,
                content=body or wire.send_call(),
                headers=(signed(who) if who else {}) | dict(headers),
            )
            return server

        yield start


@pytest.fixture(params=[Gateway, GuardedEnvoy], ids=["serve", "ext_proc"])
def front(request):
    return request.param


@pytest.fixture
def valkey(tmp_path_factory):
    with Valkey(tmp_path_factory.mktemp("valkey")) as server:
        yield server


@pytest.fixture(params=["memory", "sqlite:state.db", "valkey"])
def state(request):
    return request.getfixturevalue("valkey").url if request.param == "valkey" else request.param


def logged(file, count):
    def whole_lines():
        return file.read_text().split("\n")[:-1] if file.exists() else []

    wait_until(lambda: len(whole_lines()) >= count, "the access log is written")
    return [json.loads(line) for line in whole_lines()]


def pick(record, *names):
    return tuple(record[name] for name in names)


def numbered(gateway, numbers, **options):
    for number in numbers:
        gateway.send(headers={"x-request-id": str(number)}, **options)


def numbers(operations):
    return [int(operation["request_id"]) for operation in operations]


def test_record_has_the_facts_and_the_log_has_the_same_one(start, front, backend, tmp_path):
    usage = {"input_tokens": 12, "cost": 0.25, "note": "reply-secret"}
    reply = wire.reply({"task": wire.task("t1", metadata={"usage": usage})})
    backend.on_call = lambda exchange: exchange.reply(reply)
    resource = {"attributes": {"tier": "params.metadata.tier"}, "log_attributes": ["tier"]}
    gateway = start(front, access_log="access.jsonl", state="sqlite:state.db", resource=resource)
    body = wire.call("SendMessage", message=wire.message("request-secret"), metadata={"tier": ["golden", "a\nb"]})
    body = body.replace(b'"golden",', b'"golden",\r\n')
    headers = {"traceparent": TRACEPARENT, "tracestate": "a=b", "x-request-id": 'r"1'}
    assert gateway.send(body, headers=headers).status_code == 200
    assert pick(backend.calls[0].headers, "traceparent", "tracestate") == (TRACEPARENT, "a=b")

    [operation] = gateway.admin.operations(1)
    varying = {name: operation[name] for name in ("id", "created_at", "latency_ms")}
    assert operation == varying | {
        # Envoy puts its own in place of the client's.
        "request_id": backend.calls[0].headers["x-request-id"],
        "resource_id": "agent",
        "trace_id": TRACE_ID,
        "tenant_id": "acme",
        "principal_id": "alice",
        "task_id": "t1",
        "context_id": "context-t1",
        "task_state": "working",
        "protocol": "a2a",
        "binding": "jsonrpc",
        "version": "1.0",
        "method": "SendMessage",
        "outcome": "ok",
        "status": 200,
        "error_type": None,
        "error_code": None,
        "message": None,
        "would_refuse": None,
        "affinity": "new",
        "first_event_ms": None,
        "events": 0,
        "request_bytes": len(body),
        "response_bytes": len(reply),
        "usage": {"input_tokens": 12, "cost": 0.25},
    }
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(operation["created_at"])
    assert 0 <= age.total_seconds() < 60
    assert operation["latency_ms"] > 0
    private = {"replica": backend.url, "attributes": {"tier": ["golden", "a\nb"]}}
    assert logged(tmp_path / "access.jsonl", 1) == [operation | private]

    stored = b"".join(file.read_bytes() for file in tmp_path.glob("state.db*"))
    assert TRACE_ID.encode() in stored
    assert b"golden" not in stored
    everything = stored + (tmp_path / "access.jsonl").read_bytes() + gateway.log.encode()
    assert not re.search(b"request-secret|reply-secret|key-of-", everything)

    assert json.loads(re.search(r"```json\n(.*?)```", MANUAL, re.DOTALL)[1]).keys() == operation.keys()
    schemas = gateway.admin.http.get(f"{gateway.admin.url}/admin/openapi.json").json()["components"]["schemas"]
    assert schemas["Operation"]["properties"].keys() == operation.keys()


def test_each_way_to_end_is_told_apart(start, front, backend):
    gateway = start(front)
    error = wire.encode({"jsonrpc": "2.0", "id": wire.CALL_ID, "error": {"code": -32004, "message": "no"}})
    scripts = [lambda it: it.reply(error), lambda it: it.reply(b"{}", status=500), lambda it: it.hang_up()]
    for count, backend.on_call in enumerate(scripts, 1):
        gateway.send()
        gateway.admin.operations(count)
    gateway.send(wire.call("GetTask", id="é" * 200))
    gateway.admin.operations(4)
    gateway.send(who=None)

    operations = gateway.admin.operations(5)[::-1]
    assert [pick(it, "outcome", "error_type", "error_code") for it in operations] == [
        ("upstream_error", "jsonrpc_error", -32004),
        ("upstream_error", "http_error", None),
        ("failed", "upstream_failed", None),
        ("refused", "task_not_found", None),
        ("refused", "missing_credentials", None),
    ]
    assert [it["status"] for it in operations] == [200, 500, 502, 200, 401]
    assert operations[3]["task_id"] == "é" * 128
    intervals = gateway.admin.get("traffic").json()
    assert len(intervals) == 60
    assert [sum(it[name] for it in intervals) for name in ("requests", "refused", "errors")] == [5, 2, 3]


def test_abandoned_stream_is_an_outcome_of_its_own(start, front, backend, open_http):
    def stream(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t") + wire.artifact_event("t", "last"))
        exchange.wait_for_hang_up()

    backend.on_call, gateway = stream, start(front)
    with open_http().stream("POST", gateway.url, content=wire.stream_call(), headers=signed("alice")) as response:
        lines = response.iter_lines()
        next(line for line in lines if "last" in line)
        assert gateway.admin.metrics()["open_streams"] == 1

    [operation] = gateway.admin.operations(1)
    assert pick(operation, "outcome", "status", "events") == ("client_closed", 200, 2)
    assert operation["first_event_ms"] <= operation["latency_ms"]
    metrics = gateway.admin.metrics()
    assert metrics["open_streams"] == 0
    assert metrics['first_event_seconds_count{method="SendStreamingMessage",protocol="a2a"}'] == 1


def test_metrics_count_and_have_no_label_that_a_client_chose(start, front):
    gateway = start(front, resource={"ownership": "observe", "max_request_bytes": 2048})
    body = wire.send_call()
    sent = gateway.send(body, headers={"traceparent": TRACEPARENT})
    task_id = wire.sent_task_id(sent)
    gateway.send(wire.call("GetTask", id=task_id), who="bob")
    gateway.send(wire.call("GetTask", id="chosen"))
    gateway.send(wire.call("chosen"))
    gateway.send(b"{chosen")
    gateway.send(wire.send_call("x" * 3000))
    gateway.send(path="/chosen")
    gateway.admin.operations(7)

    metrics, call = gateway.admin.metrics(), '{method="SendMessage",protocol="a2a"}'
    expected = {
        'requests_total{method="SendMessage",outcome="ok",protocol="a2a",status="200"}': 1,
        'requests_total{method="GetTask",outcome="ok",protocol="a2a",status="200"}': 2,
        f"request_duration_seconds_count{call}": 1,
        f"request_bytes_total{call}": len(body),
        f"response_bytes_total{call}": len(sent.content),
        'rejections_total{reason="unknown_method"}': 1,
        'rejections_total{reason="quota_exceeded"}': 0,
        'would_refuse_total{reason="task_not_found"}': 2,
        'affinity_total{result="hit"}': 1,
        'affinity_total{result="miss"}': 1,
        "a2a_requests_rejected_total": 1,
        "a2a_invalid_json_total": 1,
        "a2a_body_too_large_total": 1,
    }
    assert {name: metrics.get(name) for name in expected} == expected
    assert sum(value for name, value in metrics.items() if name.startswith("requests_total")) == 7
    assert not re.search(f'chosen|acme|alice|"agent"|{TRACE_ID}|{task_id}', "".join(metrics))
    families = {re.sub(r"(_bucket|_sum|_count)?({.*)?$", "", name) for name in metrics}
    assert families | {"first_event_seconds"} == set(re.findall(r"`agentwicket_(\w+)`", MANUAL))


def test_listing_is_newest_first_within_its_limit(start, state):
    gateway = start(state=state)
    for first in range(0, 210, 70):
        numbered(gateway, range(first, first + 70), who=None)
        wait_until(lambda last=first + 69: numbers(gateway.admin.operations(limit=1)) == [last], "it is listed")
    assert len(gateway.admin.operations()) == 50
    page = gateway.admin.operations(limit=200)
    rest = gateway.admin.operations(limit=200, before=page[-1]["id"])
    assert len(page) == 200
    assert sorted(numbers(page + rest)) == list(range(210))
    assert [it["id"] for it in page + rest] == sorted((it["id"] for it in page + rest), reverse=True)
    assert gateway.admin.operations(resource_id="agent", limit=200) == page
    assert gateway.admin.operations(resource_id="other") == []
    for field, value in [("limit", 0), ("limit", 201), ("limit", "many"), ("limit", -1), ("before", "x")]:
        response = gateway.admin.get("operations", **{field: value})
        assert (response.status_code, response.json()["error"]["fields"][0]["field"]) == (422, field)


def test_busy_resource_is_trimmed_and_leaves_a_quiet_one_alone(start, state, backend):
    resources = [{"name": name, "path": f"/{name}", "upstreams": [backend.url]} for name in ("busy", "quiet")]
    gateway = start(state=state, resources=resources, admin={"operations_kept": 5})
    numbered(gateway, [0], path="/quiet")
    for number in range(1, 21):
        numbered(gateway, [number], path="/busy")
        wait_until(lambda last=number: numbers(gateway.admin.operations(limit=1)) == [last], "it is listed")
    assert numbers(gateway.admin.operations()) == [20, 19, 18, 17, 16]
    assert numbers(gateway.admin.operations(resource_id="busy")) == [20, 19, 18, 17, 16]
    assert numbers(gateway.admin.operations(resource_id="quiet")) == [0]
    assert sum(it["requests"] for it in gateway.admin.get("traffic", resource_id="busy").json()) == 20


def test_each_tenant_sees_only_its_own_callers(start):
    gateway = start(admin={"gateways": api.GATEWAYS})
    for who in (None, "alice", "rita"):
        gateway.send(who=who)
    assert [it["principal_id"] for it in gateway.admin.operations(1)] == ["alice"]
    assert [it["principal_id"] for it in gateway.admin.operations(1, gateway="theirs", who="rita")] == ["rita"]
    for route in ("operations", "traffic"):
        assert gateway.admin.http.get(gateway.admin.path(route)).status_code == 401
        assert gateway.admin.get(route, who="alice").status_code == 403
        assert gateway.admin.get(route, who="rita").status_code == 404


def test_published_resource_is_seen_by_its_own_gateway_alone(start, front, backend, http):
    gateway = start(front, admin={"gateways": api.GATEWAYS}, resources=[])
    fields = api.tools(backend.url, tool_allowlist=["search"], upstream_bearer_token="upstream-secret")
    tools = http.post(gateway.admin.path("resources"), json=fields, headers=signed("olga")).json()
    reply = wire.reply({"content": [], "_meta": {"usage": {"pages": 3}}})
    backend.on_call = lambda exchange: exchange.reply(reply)
    headers = {"accept": "application/json, text/event-stream", "traceparent": TRACEPARENT}
    for who, tool in [("rita", "search"), (None, "search"), ("alice", "wipe"), ("alice", "search")]:
        gateway.send(wire.call("tools/call", name=tool), who, f"/mcp/{tools['id']}", headers)
    assert backend.calls[0].headers["traceparent"] == TRACEPARENT

    operations = gateway.admin.operations(3, resource_id=tools["id"])
    assert [pick(it, "principal_id", "method", "error_type", "usage") for it in operations] == [
        ("alice", "tools/call", None, {"pages": 3}),
        ("alice", "tools/call", "unknown_name", {}),
        (None, None, "missing_credentials", {}),
    ]
    assert gateway.admin.operations(gateway="spare") == []
    [theirs] = gateway.admin.operations(1, gateway="theirs", who="rita")
    assert pick(theirs, "resource_id", "protocol", "error_type") == (None, None, "unknown_path")
    assert gateway.admin.operations(gateway="theirs", who="rita", resource_id=tools["id"]) == []

    assert http.delete(gateway.admin.path(f"resources/{tools['id']}"), headers=signed("olga")).status_code == 204
    assert gateway.admin.operations() == operations


def test_what_waits_is_written_at_shutdown_and_a_newer_format_is_passed_over(start, tmp_path):
    first = start(state="sqlite:state.db", access_log="stdout")
    numbered(first, [1])
    first.process.terminate()
    assert first.process.wait(PATIENCE_SECONDS) == 0
    assert numbers(map(json.loads, first.process.stdout)) == [1]

    second = start(state="sqlite:state.db")
    assert numbers(second.admin.operations()) == [1]
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database, database:
        database.execute("UPDATE journal SET bytes = CAST(x'02' || substr(bytes, 2) AS BLOB)")
    numbered(second, [2])
    assert numbers(second.admin.operations(1)) == [2]


def test_fleet_shares_its_operations_and_keeps_them_through_an_outage(start, valkey):
    one, other = start(state=valkey.url), start(state=valkey.url)
    numbered(one, [1])
    assert numbers(other.admin.operations(1)) == [1]

    valkey.kill()
    numbered(one, [2])
    wait_until(lambda: one.admin.metrics()["operation_write_failures_total"], "a write fails")
    numbered(other, [3])
    assert one.admin.get("operations").status_code == 503
    valkey.start()
    wait_until(lambda: other.admin.get("operations").status_code == 200, "the store is back")
    found = other.admin.operations(3)
    assert [pick(it, "request_id", "error_type") for it in found] == [
        ("3", "ledger_unavailable"),
        ("2", "ledger_unavailable"),
        ("1", None),
    ]


def test_access_log_needs_no_admin_listener_and_follows_a_rename(start_gateway, backend, http, tmp_path):
    file = tmp_path / "access.jsonl"
    gateway = start_gateway(backend, access_log=str(file))
    http.post(gateway.url, content=wire.send_call())
    [first] = logged(file, 1)
    assert pick(first, "principal_id", "trace_id", "request_id") == (None, None, first["id"])
    file.rename(tmp_path / "access.1")
    http.post(gateway.url, content=b"{")
    assert [line["error_type"] for line in logged(file, 1)] == ["invalid_json"]


def test_log_that_is_not_read_holds_up_no_request(start):
    gateway = start(access_log="stdout")
    # A pipe holds 64 KiB, which is about a hundred lines.
    numbered(gateway, range(200), who=None)
    assert gateway.send().status_code == 200
    assert sorted(numbers(json.loads(gateway.process.stdout.readline()) for _ in range(150))) == list(range(150))


def test_lines_that_cannot_be_written_are_counted(start, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    gateway = start(access_log="logs/access.jsonl")
    folder.rename(tmp_path / "gone")
    assert gateway.send().status_code == 200
    wait_until(lambda: gateway.admin.metrics()["access_log_lost_total"] == 1, "the line is counted")
    wait_until(lambda: "the access log cannot be written" in gateway.log, "the cause is logged")
    with pytest.raises(RuntimeError, match="access_log: cannot be written"):
        start(access_log="logs/access.jsonl")


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"access_log": "off"}, "access_log: expected stdout"),
        ({"admin": {"operations_kept": 0}}, "admin.operations_kept: must be from 1"),
        ({"admin": {"operations_kept": 1_000_001}}, "admin.operations_kept: must be from 1"),
    ],
)
def test_bad_settings_are_named(settings, complaint, tmp_path):
    done = check(configuration("http://127.0.0.1:1", **settings), tmp_path)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_settings_in_the_manual_are_valid(tmp_path, monkeypatch):
    monkeypatch.setenv("VIEWER_TOKEN", key_of("vera"))
    (file := tmp_path / "agentwicket.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    done = subprocess.run([BINARY, "check", file], capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, done.stderr
