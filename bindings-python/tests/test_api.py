import json
import pickle
import re
import runpy
import sys
import threading
from email.message import Message
from pathlib import Path
from types import MappingProxyType

import httpx
import pytest
from starlette.datastructures import Headers

from agentwicket import (
    Answer,
    Caller,
    ConfigError,
    Consult,
    Engine,
    Entry,
    Event,
    Identity,
    Lifetime,
    MemoryLedger,
    Operation,
    Replica,
    Step,
)

ROOT = Path(__file__).parents[2]
HEADERS = {"Content-Type": "application/json", "A2A-Version": "1.0"}
AGENT = {"name": "support", "upstreams": ["http://a"], "rpc_path": "/"}


def get_task(task="t1", request_id=1, **params):
    call = {"jsonrpc": "2.0", "id": request_id, "method": "GetTask", "params": {"id": task, **params}}
    return json.dumps(call, ensure_ascii=False).encode()


def strided(body):
    return memoryview(bytes(byte for byte in body for _ in range(2)))[::2]


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, strided, bytes.decode])
def test_takes_each_form_of_body(form):
    decision = Engine().inspect(form(get_task("tâche")))
    assert (decision.valid, decision.method, decision.task_id, decision.reason) == (True, "GetTask", "tâche", None)


@pytest.mark.parametrize("body", [None, 5, {"method": "GetTask"}, [1, 2]])
def test_names_the_type_of_a_wrong_body(body):
    with pytest.raises(TypeError, match=f"memoryview or str, not {type(body).__name__}"):
        Engine().inspect(body)


def test_refuses_text_that_has_no_utf8():
    assert Engine().inspect(get_task().decode().replace("t1", "\ud800")).reason == "invalid_utf8"


def test_an_invalid_decision_is_false_and_says_why():
    decision = Engine().inspect(b'{"jsonrpc":}')
    assert not decision
    assert (decision.reason, decision.code, decision.offset) == ("invalid_json", -32700, 11)
    assert repr(decision).startswith("Decision(valid=False, reason='invalid_json', message=")


def test_decisions_of_one_pattern_keep_their_own_ids():
    engine = Engine()
    decisions = [engine.inspect(get_task(f"t{number}", number)) for number in range(3)]
    assert [(it.task_id, it.request_id) for it in decisions] == [("t0", "0"), ("t1", "1"), ("t2", "2")]
    assert repr(decisions[1]) == "Decision(valid=True, method='GetTask', task_id='t1')"


def test_decisions_of_one_pattern_keep_their_own_names():
    engine = Engine({"resources": [{"kind": "mcp_upstream", "tool_allowlist": ["*"]}]})
    for name in ["search", "delete"]:
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}}
        decision = engine.inspect(json.dumps(call))
        assert (decision.valid, decision.name) == (True, name)


def test_tells_more_methods_apart_than_it_keeps_patterns_for():
    methods = [f"acme/m{number}" for number in range(80)]
    engine = Engine({"resources": [AGENT | {"extra_methods": methods}]})
    bodies = [json.dumps({"jsonrpc": "2.0", "id": 1, "method": method}) for method in methods * 2]
    assert [engine.inspect(body).method for body in bodies] == methods * 2


def as_message(pairs):
    message = Message()
    for name, value in pairs:
        message[name] = value
    return message


def as_asgi(pairs):
    return [[name.lower().encode(), value.encode()] for name, value in pairs]


def as_starlette(pairs):
    return Headers(raw=as_asgi(pairs))


@pytest.mark.parametrize("form", [dict, list, iter, as_asgi, as_starlette, httpx.Headers, as_message])
def test_takes_each_form_of_headers(form):
    assert Engine().inspect(get_task(), headers=form(HEADERS.items())).valid
    assert Engine().inspect(get_task(), headers=form([("A2A-Version", "9.9")])).reason == "unsupported_version"


@pytest.mark.parametrize("form", [list, as_asgi, as_starlette, as_message])
def test_sees_every_line_of_a_header(form):
    headers = form([*HEADERS.items(), ("a2a-version", "0.3")])
    assert Engine().inspect(get_task(), headers=headers).reason == "invalid_header"


@pytest.mark.parametrize("headers", ["ab", 5, ["ab"], [("a",)], {"a": 1}])
def test_refuses_what_is_not_headers(headers):
    with pytest.raises(TypeError, match="expected"):
        Engine().inspect(get_task(), headers=headers)


def test_judges_a_method_and_target():
    engine = Engine({"resources": [AGENT | {"rest_path": "/rest"}]})
    decision = engine.inspect(b"", HEADERS, method="GET", target="/rest/tasks/t7")
    assert (decision.binding, decision.method, decision.task_id) == ("rest", "GetTask", "t7")
    with pytest.raises(ValueError, match="needs a target"):
        engine.inspect(b"", HEADERS, method="GET")


@pytest.mark.parametrize("form", [str, Path])
def test_reads_a_config_file(form, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENT", "billing")
    (tmp_path / "config.yaml").write_bytes(b"\xef\xbb\xbfresources:\r\n  - name: ${AGENT}\r\n")
    assert repr(Engine(form(tmp_path / "config.yaml"))) == "<Engine: resources ['billing']>"


def test_takes_any_mapping_and_paths_in_it():
    config = MappingProxyType({"upstream_ca": Path("ca.pem"), "resources": (MappingProxyType(AGENT),)})
    assert Engine(config).configured_replicas("support") == [Replica("http://a")]


def test_a_config_error_says_where(tmp_path):
    (file := tmp_path / "config.yaml").write_text("resources:\n  - name: a\n    upstream: []\n")
    with pytest.raises(ConfigError, match="did you mean `upstreams`") as caught:
        Engine(file)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.field) == (file, 3, "resources[0].upstream")
    with pytest.raises(ConfigError, match="cannot be read"):
        Engine(tmp_path / "absent.yaml")
    with pytest.raises(TypeError, match="a dict, a path or None, not int"):
        Engine(5)


def test_replicas_of_an_unknown_resource_are_refused():
    with pytest.raises(ValueError, match="no resource is named `suport`; there are: support"):
        Engine({"resources": [AGENT]}).set_replicas("suport", ["http://b"])


def test_an_exchange_shows_its_state_but_no_secret():
    engine = Engine(
        {"auth": "external", "resources": [AGENT | {"upstream_bearer_token": "secret", "ownership": "observe"}]}
    )
    engine.set_replicas("support", ["http://b"])
    caller, ledger = Caller("idp", "acme", "ann", scopes=["a2a:use"]), MemoryLedger()
    exchange, step = engine.begin("POST", "/", HEADERS, identity=Identity.Verified(caller), can_fetch=False)
    exchange.advance(Event.RequestChunk(bytearray(get_task())))
    assert exchange.advance(Event.RequestEnd()) == Step.Admit("support", "call", 10_000)
    step = exchange.advance(Event.Admitted())
    step = exchange.advance(Event.Consulted(ledger.consult(step.consult)))

    assert (exchange.resource, exchange.caller, exchange.decision.task_id) == ("support", caller, "t1")
    assert step.request.replica.url == "http://b"
    assert "Bearer secret" in [edit.value for edit in step.request.headers]
    assert repr(step).startswith("Step.Forward(request=UpstreamRequest(replica=Replica(url='http://b'")
    assert "secret" not in repr([step, Event.ResponseChunk("secret"), Event.ResponseHead(200, {"cookie": "secret"})])


def test_an_event_out_of_turn_fails_the_exchange():
    exchange, _ = Engine({"resources": [AGENT]}).begin("POST", "/", HEADERS)
    assert exchange.advance(Event.ResponseEnd()).head.status == 500
    assert exchange.summary()["reason"] == "engine_failed"


def test_the_ledger_keeps_owners_apart_and_expires_records():
    ledger, lookup = MemoryLedger(), [Operation.Lookup("task", "t1")]
    record = Operation.Record(Entry("task", "t1", "a", "c1", Lifetime.Fixed(60)))
    assert ledger.consult(Consult("agent", "ann", [record]), now_ms=0) == [Answer.Done()]
    assert ledger.size == 1
    assert ledger.consult(Consult("agent", "ann", lookup), now_ms=1) == [Answer.Found("a", "c1")]
    assert ledger.consult(Consult("agent", "bob", lookup), now_ms=1) == [Answer.Foreign("a")]
    assert ledger.consult(Consult("agent", "ann", lookup), now_ms=61_000) == [Answer.Missing()]


@pytest.mark.parametrize("use", ["inspect", "advance"])
def test_other_threads_run_during_a_large_body(use):
    engine, body = Engine({"resources": [AGENT]}), get_task(metadata={"numbers": [1] * 200_000})
    go, ran, interval = threading.Event(), [], sys.getswitchinterval()
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    # With this interval the other thread runs only if the GIL is given up.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if use == "inspect":
                engine.inspect(body)
            else:
                engine.begin("POST", "/", HEADERS)[0].advance(Event.RequestChunk(body))
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples/python/main.py"), run_name="__main__")
    assert capsys.readouterr().out == "GetTask t1\nann: ok\nann: ok\nbob: task_not_found\n"


def test_the_code_in_the_docs_runs():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
