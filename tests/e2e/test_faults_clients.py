"""Clients that send slowly, or never read."""

import contextlib
import select
import time

import pytest

from harness import wire
from harness.backend import Gate, answer_with_task
from harness.faults import MIB, connect, memory_cap, raw_request, read_until_closed
from harness.gateway import REASON, check, configuration
from harness.process import wait_until

IDLE = {"client_idle_seconds": 1}


@pytest.fixture
def send(open_http):
    """Each call has its own connection, since idle ones are soon closed here."""
    http = open_http(headers={**wire.HEADERS, "Connection": "close"})
    return lambda gateway, text="hello": http.post(gateway.url, content=wire.send_call(text))


def test_connections_that_stall_before_a_request_are_closed(start_gateway, backend, send):
    gateway = start_gateway(backend, **IDLE)
    assert wire.sent_task_id(send(gateway))
    # The second may be the start of either version of HTTP.
    starts = [b"", b"P", b"POST / HTTP/1.1\r\nHost: 127."]
    with memory_cap(gateway, 32):
        stalled = [connect(gateway, start) for start in starts * 50]
        assert wire.sent_task_id(send(gateway))
        assert {read_until_closed(connection) for connection in stalled} == {b""}


def test_connection_that_is_idle_after_a_request_is_closed(start_gateway, backend):
    connection = connect(start_gateway(backend, **IDLE), raw_request(wire.send_call()))
    assert read_until_closed(connection).startswith(b"HTTP/1.1 200")


def test_head_that_trickles_for_ever_is_cut_off(start_gateway, backend):
    with connect(start_gateway(backend, **IDLE), b"POST / HTTP/1.1\r\nX-Slow: ") as connection:
        with contextlib.suppress(ConnectionError):
            wait_until(lambda: connection.send(b"x") and select.select([connection], [], [], 0)[0], "it is closed")
        assert read_until_closed(connection) == b""


def test_endless_head_gets_431(gateway):
    connection = connect(gateway, b"POST / HTTP/1.1\r\nX-Long: ".ljust(128 << 10, b"x"))
    assert read_until_closed(connection).startswith(b"HTTP/1.1 431")


def test_stalled_upload_gets_408_and_gives_its_memory_back(start_gateway, backend, send):
    gateway, text = start_gateway(backend, max_memory_bytes=50_000, **IDLE), "x" * 30_000
    with connect(gateway, raw_request(wire.send_call(text))[:-10]) as connection:
        answer = connection.recv(MIB).decode()
        assert answer.startswith("HTTP/1.1 408")
        assert f"{REASON}: request_timeout" in answer
        assert backend.calls == []
        wait_until(lambda: send(gateway, text).status_code == 200, "the memory is free again")


def test_slow_upload_that_keeps_moving_is_served(start_gateway, backend):
    request = raw_request(wire.send_call())
    with connect(start_gateway(backend, **IDLE), request[:-30]) as connection:
        for byte in request[-30:]:
            time.sleep(0.05)
            connection.sendall(bytes([byte]))
        assert connection.recv(MIB).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("version", [{}, {"http1": False, "http2": True}], ids=["http1", "http2"])
def test_stream_that_is_never_read_gives_up_its_place(start_gateway, backend, open_http, send, version):
    gateway, hung_up = start_gateway(backend, resource={"max_concurrency": 1}, **IDLE), Gate()
    assert wire.sent_task_id(send(gateway))

    def flood(exchange):
        backend.on_call, event = answer_with_task, wire.artifact_event("t", "x" * 65536)
        exchange.start_stream()
        with contextlib.suppress(ConnectionError):
            for _ in range(4096):
                exchange.write(event)
            return
        hung_up.set()

    backend.on_call = flood
    with memory_cap(gateway, 32), open_http(**version).stream("POST", gateway.url, content=wire.stream_call()):
        hung_up.reach()
        wait_until(lambda: send(gateway).status_code == 200, "the place is free again")
    assert "took nothing of its response" in gateway.log


def test_replies_that_are_never_read_stay_within_the_budget(start_gateway, backend, send):
    settings = {"max_memory_bytes": 20 * MIB, "resource": {"hold_response_bytes": 32 * MIB}}
    gateway = start_gateway(backend, **settings)
    reply = wire.reply({"task": wire.task("t", metadata={"filler": "x" * 8 * MIB})})
    backend.on_call = lambda exchange: exchange.reply(reply)
    with contextlib.ExitStack() as stack, memory_cap(gateway, 96):
        statuses = [stack.enter_context(connect(gateway, raw_request(wire.send_call()))).recv(12) for _ in range(16)]
    assert statuses == [b"HTTP/1.1 200"] * 2 + [b"HTTP/1.1 503"] * 14
    wait_until(lambda: send(gateway).content == reply, "the memory is free again")


def test_connection_whose_reply_is_never_read_is_closed(start_gateway, backend):
    gateway = start_gateway(backend, client_idle_seconds=0.5, resource={"hold_response_bytes": 32 * MIB})
    reply = wire.reply({"task": wire.task("t", metadata={"filler": "x" * 8 * MIB})})
    backend.on_call = lambda exchange: exchange.reply(reply)

    def is_reset():
        """Reading would count as progress, so a write has to show it."""
        try:
            return not connection.send(b"\r\n")
        except ConnectionError:
            return True

    with connect(gateway, raw_request(wire.send_call())) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        wait_until(is_reset, "the gateway closes the connection")


@pytest.mark.parametrize("seconds", [0, -1, 1e300])
def test_idle_time_must_be_in_range(backend, tmp_path, seconds):
    done = check(configuration(backend, client_idle_seconds=seconds), tmp_path)
    assert done.returncode == 1
    assert "client_idle_seconds: must be more than 0" in done.stderr
