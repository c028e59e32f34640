"""Backends that never stop, die in the middle of a reply, or lie about it."""

import gzip
import json

import httpx
import pytest

from harness import wire
from harness.backend import answer_with_task
from harness.faults import MIB, memory_cap
from harness.gateway import REASON, refusal
from harness.stores import AUTH, as_caller

FLOOD_MIB = 48
CAP_MIB = 32
REPLY = wire.reply({"task": wire.task("t")})
JSON_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n"
OPEN_EVENT = wire.artifact_event("t", "@").partition(b"@")[0]


@pytest.fixture
def http(open_http):
    return open_http(headers={**wire.HEADERS, **as_caller("alice")})


@pytest.fixture
def start(start_gateway, backend, http):
    """Starts a gateway that serves a call before the fault, and must serve one after it."""
    started = []

    def serves(gateway):
        backend.on_call = answer_with_task
        assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))

    def start(**settings):
        started.append(start_gateway(backend, **settings))
        serves(started[-1])
        return started[-1]

    yield start
    for gateway in started:
        serves(gateway)


def flood(backend, opening, piece, headers=None):
    def script(exchange):
        exchange.start_stream(headers)
        exchange.write(opening)
        for _ in range(FLOOD_MIB * MIB // len(piece)):
            exchange.write(piece)
        exchange.wait_for_hang_up()

    backend.on_call = script


def closing_error(stream):
    """Checks that the first event is followed by an error and nothing else."""
    first, _, error = stream.partition(b"event: error\ndata: ")
    assert first == wire.task_event("t")
    return json.loads(error)["error"]


@pytest.mark.parametrize("opening", [OPEN_EVENT, b": "], ids=["data", "comment"])
def test_endless_event_ends_the_stream_where_owners_are_checked(start, backend, http, opening):
    gateway = start(auth=AUTH, resource={"max_response_bytes": 2 * MIB})
    flood(backend, wire.task_event("t") + opening, b"x" * MIB)
    with memory_cap(gateway, CAP_MIB):
        error = closing_error(http.post(gateway.url, content=wire.stream_call()).content)
    assert error["code"] == -32006
    assert f"limit of {2 * MIB} bytes" in error["message"]


@pytest.mark.parametrize(
    ("opening", "piece"),
    [(OPEN_EVENT, b"x" * MIB), (wire.task_event("t"), wire.artifact_event("t", "x" * 30_000))],
    ids=["one event", "many events"],
)
def test_endless_stream_flows_in_little_memory(start, backend, http, opening, piece):
    gateway, received = start(), 0
    flood(backend, opening, piece)
    with memory_cap(gateway, CAP_MIB), http.stream("POST", gateway.url, content=wire.stream_call()) as response:
        chunks = response.iter_bytes()
        while received < (FLOOD_MIB - 1) * MIB:
            received += len(next(chunks))


@pytest.mark.parametrize("is_compressed", [False, True], ids=["plain", "gzip"])
def test_endless_reply_is_refused(start, backend, http, is_compressed):
    gateway = start(auth=AUTH, resource={"max_response_bytes": 2 * MIB})
    opening, headers = OPEN_EVENT.removeprefix(b"data: "), {"Content-Type": "application/json"}
    if is_compressed:
        bomb = gzip.compress(opening + b"x" * FLOOD_MIB * MIB)
        backend.on_call = lambda exchange: exchange.reply(bomb, headers={"Content-Encoding": "gzip"})
    else:
        flood(backend, opening, b"x" * MIB, headers)
    with memory_cap(gateway, CAP_MIB):
        assert http.post(gateway.url, content=wire.send_call()).headers[REASON] == "response_too_large"


BROKEN_REPLIES = {
    "nothing": b"",
    "half a head": JSON_HEAD,
    "endless head": JSON_HEAD + b"X-Long: " + b"x" * MIB,
    "not HTTP": b"SSH-2.0-server\r\n\r\n",
    "half a body": JSON_HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY[:40]),
    "length too large": JSON_HEAD + b"Content-Length: 99999999999999\r\n\r\n" + REPLY,
    "two lengths": JSON_HEAD + b"Content-Length: 5\r\nContent-Length: %d\r\n\r\n%s" % (len(REPLY), REPLY),
    "bad chunk": JSON_HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n" + REPLY,
}


def test_reply_that_breaks_off_or_is_not_http_gets_502(start, backend, http):
    for gateway in start(), start(auth=AUTH):
        for name, raw in BROKEN_REPLIES.items():
            backend.on_call = lambda exchange, raw=raw: (exchange.wfile.write(raw), exchange.hang_up())
            response = http.post(gateway.url, content=wire.send_call())
            assert response.headers.get(REASON) == "upstream_failed", name
            assert "may have acted" in refusal(response, 502)["message"]


def test_bytes_after_a_reply_reach_no_later_call(start, backend, http):
    gateway = start()
    planted = wire.reply({"task": wire.task("planted")})
    twice = b"".join(JSON_HEAD + b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in (REPLY, planted))
    backend.on_call = lambda exchange: exchange.wfile.write(twice)
    assert {wire.sent_task_id(http.post(gateway.url, content=wire.send_call())) for _ in range(10)} == {"t"}


@pytest.mark.parametrize(
    ("body", "headers"),
    [(REPLY[:-1], {}), (b"<html>", {}), (REPLY, {"Content-Encoding": "gzip"})],
    ids=["cut JSON", "not JSON", "not gzip"],
)
def test_reply_that_is_not_what_it_says_is_withheld(start, backend, http, body, headers):
    gateway = start(auth=AUTH)
    backend.on_call = lambda exchange: exchange.reply(body, headers=headers)
    response = http.post(gateway.url, content=wire.send_call())
    assert (response.json()["error"]["code"], response.headers[REASON]) == (-32006, "invalid_response")


def test_stream_that_dies_within_an_event_ends_with_an_error(start, backend, http):
    def die(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t") + OPEN_EVENT)
        exchange.hang_up()

    gateway = start(auth=AUTH)
    backend.on_call = die
    assert "broke off" in closing_error(http.post(gateway.url, content=wire.stream_call()).content)["message"]
    backend.on_call = answer_with_task
    assert wire.fetched_task_id(http.post(gateway.url, content=wire.call("GetTask", id="t"))) == "t"


def test_flowing_reply_that_dies_never_looks_complete(start, backend, http):
    def die(exchange):
        exchange.start_stream({"Content-Type": "application/json"})
        exchange.write(OPEN_EVENT.removeprefix(b"data: ") + b"x" * MIB)
        exchange.hang_up()

    gateway = start(resource={"hold_response_bytes": 1000})
    backend.on_call = die
    with pytest.raises(httpx.TransportError):
        http.post(gateway.url, content=wire.send_call())
