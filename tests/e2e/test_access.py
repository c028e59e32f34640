"""What a gateway with `auth` tells its backend, lets browsers do, and makes of replies."""

import socket

import pytest

from harness import wire
from harness.backend import Gate, answer_with_task
from harness.gateway import REASON, refusal
from harness.process import wait_until
from harness.tokens import bearer

KEYS = {name: f"the-key-of-{name}-0123456789" for name in ("alice", "bob")}
AUTH = {"api_keys": [{"key": key, "principal": name, "tenant": "acme"} for name, key in KEYS.items()]}
ALICE, BOB = (bearer(key) for key in KEYS.values())
ORIGIN = "https://app.example"


@pytest.fixture
def start(start_gateway, backend):
    return lambda **resource: start_gateway(backend, auth=AUTH, resource=resource)


def test_backend_gets_the_caller_and_no_credential(start, backend, http):
    forged = ["x-agentwicket-principal", "X-Agentwicket-Tenant", "x_agentwicket_principal", "x-agentwicket-other"]
    headers = {**ALICE, "X-API-Key": KEYS["alice"], "Connection": forged[0], **dict.fromkeys(forged, "root")}
    assert wire.sent_task_id(http.post(start().url, content=wire.send_call(), headers=headers))
    [request] = backend.calls
    assert {name: value for name, value in request.headers.items() if "agentwicket" in name} == {
        "x-agentwicket-tenant": "acme",
        "x-agentwicket-principal": "alice",
    }
    assert KEYS["alice"] not in repr(request)


@pytest.mark.parametrize(
    ("resource", "expected"),
    [({"forward_authorization": True}, ALICE["Authorization"]), ({"upstream_bearer_token": "inner"}, "Bearer inner")],
)
def test_backend_gets_the_credential_that_is_configured(start, backend, http, resource, expected):
    assert wire.sent_task_id(http.post(start(**resource).url, content=wire.send_call(), headers=ALICE))
    assert backend.calls[0].headers["authorization"] == expected


def test_allowed_origin_gets_cors_headers_and_no_other_gets_in(start, backend, http):
    url = start(allowed_origins=[ORIGIN]).url
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization, a2a-version"}
    preflight = http.options(url, headers={"Origin": ORIGIN, **asked})
    assert preflight.status_code == 204
    assert preflight.headers["access-control-allow-headers"] == "authorization, a2a-version"
    for credential, status in ((ALICE, 200), ({}, 401)):
        response = http.post(url, content=wire.send_call(), headers={"Origin": ORIGIN, **credential})
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (status, ORIGIN)
    for origin in (f"{ORIGIN}.evil.example", "http://app.example", "null"):
        response = http.post(url, content=wire.send_call(), headers={"Origin": origin, **ALICE})
        assert refusal(response, 403)
        assert "access-control-allow-origin" not in response.headers
    assert len(backend.calls) == 1


def test_reply_never_moves_a_task_to_another_caller(start, backend, http):
    url = start().url
    task_id = wire.sent_task_id(http.post(url, content=wire.send_call(), headers=ALICE))
    for reply in (wire.reply({"task": wire.task(task_id)}), b'{"result": {"task": '):
        backend.on_call = lambda exchange, reply=reply: exchange.reply(reply)
        response = http.post(url, content=wire.send_call(), headers=BOB)
        assert response.json()["error"]["code"] == -32006
        assert task_id not in response.text
    backend.on_call = answer_with_task
    assert wire.fetched_task_id(http.post(url, content=wire.call("GetTask", id=task_id), headers=ALICE))
    assert http.post(url, content=wire.call("GetTask", id=task_id), headers=BOB).headers[REASON] == "task_not_found"


def test_observe_mode_logs_what_it_would_refuse(start, http):
    gateway = start(ownership="observe")
    task_id = wire.sent_task_id(http.post(gateway.url, content=wire.send_call(), headers=ALICE))
    assert wire.fetched_task_id(http.post(gateway.url, content=wire.call("GetTask", id=task_id), headers=BOB))
    wait_until(lambda: '"would_refuse":"task_not_found"' in gateway.log, "the call is logged")


@pytest.mark.parametrize("first_use", ["send", "get"])
def test_observe_mode_gives_owners_to_contexts_from_before_auth(start_gateway, backend, http, tmp_path, first_use):
    state = f"sqlite:{tmp_path}/ledger.db"
    old = wire.task("old")
    backend.on_call = lambda exchange: exchange.reply(wire.reply({"task": old}))
    assert wire.sent_task_id(http.post(start_gateway(backend, state=state).url, content=wire.send_call()))
    send = wire.send_call(contextId=old["contextId"])

    observing = start_gateway(backend, state=state, auth=AUTH, resource={"ownership": "observe"})
    use = send if first_use == "send" else wire.call("GetTask", id="old")
    assert "result" in http.post(observing.url, content=use, headers=ALICE).json()

    enforcing = start_gateway(backend, state=state, auth=AUTH)
    assert http.post(enforcing.url, content=send, headers=BOB).headers[REASON] == "context_taken"
    assert wire.sent_task_id(http.post(enforcing.url, content=send, headers=ALICE))


def test_client_that_leaves_during_a_blocking_send_still_owns_its_task(start, backend, http):
    gateway, arrived, released = start(), Gate(), Gate()

    def answer_late(exchange):
        backend.on_call = answer_with_task
        arrived.set()
        released.reach()
        exchange.reply(wire.reply({"task": wire.task("late")}))

    backend.on_call = answer_late
    body = wire.send_call()
    headers = {**wire.HEADERS, **ALICE, "Host": "localhost", "Content-Length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        connection.sendall(f"POST / HTTP/1.1\r\n{head}\r\n".encode() + body)
        arrived.reach()
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b"", "the gateway has seen the client leave"
    released.set()
    get = wire.call("GetTask", id="late")
    wait_until(lambda: "result" in http.post(gateway.url, content=get, headers=ALICE).json(), "the task is learned")
    assert http.post(gateway.url, content=get, headers=BOB).headers[REASON] == "task_not_found"
