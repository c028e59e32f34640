"""Several gateways, names that stand for replicas, and rolling restarts."""

import json
import re
import ssl
import time

import httpx
import pytest
import trustme

from harness import wire
from harness.backend import Gate, answer_with_task
from harness.process import PATIENCE_SECONDS, wait_until


def test_retried_send_reaches_the_same_replica_through_any_gateway(start_gateway, start_backend, http):
    backends = [start_backend() for _ in range(3)]
    gateways = [start_gateway(*backends), start_gateway(*reversed(backends))]
    bodies = [wire.send_call(messageId=f"message-{number}") for number in range(40)]
    for gateway in gateways * 2:
        for body in bodies:
            assert wire.sent_task_id(http.post(gateway.url, content=body))
    received = [{request.body for request in backend.calls} for backend in backends]
    assert all(received)
    assert sum(map(len, received)) == len(bodies)


def test_unknown_task_is_searched_for_once_when_there_is_no_auth(start_gateway, start_backend, http):
    holder, *others = backends = [start_backend() for _ in range(3)]
    not_found = wire.encode({"jsonrpc": "2.0", "id": wire.CALL_ID, "error": {"code": -32001, "message": "not found"}})
    for other in others:
        other.on_call = lambda exchange: exchange.reply(not_found)
    url, task_ids = start_gateway(*backends).url, [f"old-{number}" for number in range(20)]

    def calls_to_others_after_reading_all():
        assert [
            wire.fetched_task_id(http.post(url, content=wire.call("GetTask", id=it))) for it in task_ids
        ] == task_ids
        return sum(len(other.calls) for other in others)

    assert calls_to_others_after_reading_all() == calls_to_others_after_reading_all() > 0
    holder.on_call = others[0].on_call
    assert http.post(url, content=wire.call("GetTask", id="nowhere")).content == not_found


def test_dns_upstream_keeps_its_name_for_host_and_certificate(start_gateway, start_backend, http, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    backend = start_backend(tls=tls)
    gateway = start_gateway(f"dns+https://localhost:{backend.port}", upstream_ca=str(tmp_path / "authority.pem"))
    assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
    assert backend.calls[0].headers["host"] == f"localhost:{backend.port}"


@pytest.mark.parametrize("body", [wire.stream_call(), wire.call("SubscribeToTask", id="t")], ids=["send", "subscribe"])
def test_sigterm_ends_a_stream_between_events(start_gateway, backend, http, body):
    gateway = start_gateway(backend, shutdown_grace_seconds=2)
    first, second = wire.task_event("t"), wire.artifact_event("t", "x" * 100)

    def stream_for_ever(exchange):
        """Every write stops in the middle of an event."""
        exchange.start_stream()
        exchange.write(first + second[:50])
        while True:
            time.sleep(0.05)
            exchange.write(second[50:] + second[:50])

    backend.on_call = stream_for_ever
    with http.stream("POST", gateway.url, content=body) as response:
        chunks = response.iter_bytes()
        received = next(chunks)
        gateway.process.terminate()
        received += b"".join(chunks)
    *events, rest = received.split(b"\n\n")
    assert rest == b""
    assert all(json.loads(event.removeprefix(b"data: ")) for event in events)
    assert received.startswith(first)
    assert gateway.process.wait(PATIENCE_SECONDS) == 0


def test_gateway_is_ready_until_sigterm_and_alive_until_it_has_drained(start_gateway, backend, http):
    gateway, was_alive = start_gateway(backend, admin={"listen": "127.0.0.1:0"}), Gate()
    [admin] = re.findall(r"admin listening on (\S+)", gateway.log)
    assert [http.get(admin + path).status_code for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert http.get(f"{gateway.url}/readyz").status_code == 404

    def stop_the_gateway_and_answer_late(exchange):
        gateway.process.terminate()
        with httpx.Client(trust_env=False) as probe:
            wait_until(lambda: probe.get(f"{admin}/readyz").status_code == 503, "the gateway is not ready")
            if probe.get(f"{admin}/healthz").status_code == 200:
                was_alive.set()
        answer_with_task(exchange)

    backend.on_call = stop_the_gateway_and_answer_late
    assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
    assert was_alive.is_set()
    assert gateway.process.wait(PATIENCE_SECONDS) == 0
