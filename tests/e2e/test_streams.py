"""Server-sent events are relayed as they come, no faster than the client reads."""

import contextlib
import itertools
import time

import pytest

from harness import wire
from harness.backend import Gate

KEEP_ALIVE_SECONDS = 0.05


@pytest.fixture(params=[{}, {"http1": False, "http2": True}], ids=["http1", "http2"])
def open_stream(request, open_http):
    with contextlib.ExitStack() as stack:

        def open_stream(gateway):
            client = open_http(**request.param)
            response = stack.enter_context(client.stream("POST", gateway.url, content=wire.stream_call()))
            return Stream(client, response)

        yield open_stream


class Stream:
    def __init__(self, client, response):
        self.headers, self.hang_up = response.headers, client.close
        self.chunks = response.iter_bytes()
        self._unread = b""

    def read_through(self, ending):
        while ending not in self._unread:
            self._unread += next(self.chunks)
        before, _, self._unread = self._unread.partition(ending)
        return before + ending

    def read_rest(self):
        return self._unread + b"".join(self.chunks)


def send_stream(backend, *steps, headers=None):
    """Scripts a stream: bytes are written, and functions are called."""

    def script(exchange):
        exchange.start_stream(headers)
        for step in steps:
            if callable(step):
                step()
            else:
                exchange.write(step)
        exchange.end_stream()

    backend.on_call = script


def test_each_event_arrives_before_the_next_is_sent(gateway, backend, open_stream):
    events = [wire.task_event("t"), wire.artifact_event("t", "one"), wire.artifact_event("t", "two")]
    gates = {event: Gate() for event in events}
    send_stream(backend, *itertools.chain.from_iterable((event, gate.wait) for event, gate in gates.items()))
    stream = open_stream(gateway)
    for event, gate in gates.items():
        assert stream.read_through(b"\n\n") == event
        gate.set()
    assert stream.read_rest() == b""


def test_stream_is_marked_unbuffered_and_not_cacheable(gateway, backend, open_stream):
    send_stream(backend, wire.task_event("t"), headers={"Cache-Control": "public, max-age=600"})
    headers = open_stream(gateway).headers
    assert headers["content-type"].startswith("text/event-stream")
    assert headers["x-accel-buffering"] == "no"
    directives = {directive.strip() for directive in headers["cache-control"].split(",")}
    assert directives & {"no-cache", "no-store"}
    assert not directives & {"public", "max-age=600"}


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"], ids=["LF", "CRLF", "CR"])
def test_events_sent_byte_by_byte_arrive_intact_and_are_learned(start_gateway, start_backend, http, newline):
    backends = [start_backend(), start_backend()]
    gateway = start_gateway(*backends)
    event = wire.task_event("t", newline)
    for backend in backends:
        send_stream(backend, *(bytes([byte]) for byte in event))
    assert http.post(gateway.url, content=wire.stream_call()).content == event
    for _ in range(4):
        assert http.post(gateway.url, content=wire.call("SubscribeToTask", id="t")).content == event
    assert sorted(len(backend.calls) for backend in backends) == [0, 5]


def test_quiet_stream_gets_comments(start_gateway, backend, open_stream):
    first, last, gate = wire.task_event("t"), wire.artifact_event("t", "last"), Gate()
    send_stream(backend, first, gate.wait, last)
    stream = open_stream(start_gateway(backend, resource={"keep_alive_seconds": KEEP_ALIVE_SECONDS}))
    stream.read_through(first)
    for _ in range(3):
        while (line := stream.read_through(b"\n")) == b"\n":
            pass
        assert line.startswith(b":")
    gate.set()
    assert last in stream.read_rest()


@pytest.mark.parametrize("cut", [20, -1], ids=["within a line", "before the blank line"])
def test_comments_never_land_inside_an_event(start_gateway, backend, open_stream, cut):
    event = wire.artifact_event("t", "slow")
    send_stream(backend, wire.task_event("t"), event[:cut], lambda: time.sleep(6 * KEEP_ALIVE_SECONDS), event[cut:])
    stream = open_stream(start_gateway(backend, resource={"keep_alive_seconds": KEEP_ALIVE_SECONDS}))
    assert b"\n" + event in stream.read_rest()


def test_client_that_does_not_read_stalls_the_backend(gateway, backend, open_stream):
    first, event = wire.task_event("t"), wire.artifact_event("t", "x" * 65536)
    # Far more than the socket buffers and HTTP/2 windows on the way can hold.
    most_events = 2048
    written, enough = [], Gate()

    def flood(exchange):
        exchange.start_stream()
        exchange.write(first)
        while len(written) < most_events and not enough.is_set():
            exchange.write(event)
            written.append(len(event))
        exchange.end_stream()

    backend.on_call = flood
    stream = open_stream(gateway)
    count = None
    while count != len(written):
        count = len(written)
        time.sleep(0.5)
    assert count < most_events
    enough.set()
    assert len(stream.read_rest()) == len(first) + sum(written)


def test_client_that_leaves_closes_the_upstream_request(gateway, backend, open_stream):
    closed = Gate()

    def stay_open(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t"))
        exchange.wait_for_hang_up()
        closed.set()

    backend.on_call = stay_open
    stream = open_stream(gateway)
    stream.read_through(b"\n\n")
    assert not closed.is_set()
    stream.hang_up()
    closed.reach()
