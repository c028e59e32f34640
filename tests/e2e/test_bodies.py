"""Large, oversize and compressed bodies."""

import base64
import gzip
import random

import pytest

from harness import wire
from harness.backend import answer_with_task
from harness.gateway import refusal

MIB = 1 << 20
LIMIT = 5000


def call_of_size(size):
    return wire.send_call("x" * (size - len(wire.send_call(""))))


def in_chunks(body):
    return (body[start : start + 700] for start in range(0, len(body), 700))


@pytest.fixture
def learned_reply(start_gateway, start_backend, http):
    """Has one of two replicas send this reply about task `t`, checks that follow-ups find it, and returns the reply."""

    def relay(body, headers=None):
        backends = [start_backend(), start_backend()]
        gateway = start_gateway(*backends)
        for backend in backends:
            backend.on_call = lambda exchange: exchange.reply(body, headers=headers)
        response = http.post(gateway.url, content=wire.send_call())
        for backend in backends:
            backend.on_call = answer_with_task
        for _ in range(6):
            assert wire.fetched_task_id(http.post(gateway.url, content=wire.call("GetTask", id="t"))) == "t"
        assert sorted(len(backend.calls) for backend in backends) == [0, 7]
        return response

    return relay


@pytest.mark.parametrize("framing", [bytes, in_chunks], ids=["sized", "chunked"])
@pytest.mark.parametrize("version", [{}, {"http1": False, "http2": True}], ids=["http1", "http2"])
def test_request_limit_is_exact(start_gateway, backend, open_http, framing, version):
    gateway = start_gateway(backend, resource={"max_request_bytes": LIMIT})
    http, largest = open_http(**version), call_of_size(LIMIT)
    assert wire.sent_task_id(http.post(gateway.url, content=framing(largest)))
    error = refusal(http.post(gateway.url, content=framing(call_of_size(LIMIT + 1))), 413)
    assert str(LIMIT) in error["message"]
    assert [request.body for request in backend.calls] == [largest]


def test_client_that_is_still_sending_gets_its_413(start_gateway, backend, http):
    gateway = start_gateway(backend, resource={"max_request_bytes": LIMIT})
    assert str(LIMIT) in refusal(http.post(gateway.url, content=call_of_size(4 * MIB)), 413)["message"]


def test_file_part_of_3_mib_passes_by_default(gateway, backend, http):
    part = {"raw": base64.b64encode(random.Random(1).randbytes(3 * MIB)).decode(), "mediaType": "image/png"}
    body = wire.send_call(parts=[part])
    assert wire.sent_task_id(http.post(gateway.url, content=body))
    assert [hash(request.body) for request in backend.calls] == [hash(body)]


def test_reply_of_40_mib_with_its_id_last_arrives_intact_and_is_learned(learned_reply):
    artifact = {"artifactId": "output", "parts": [{"text": "0123456789abcdef" * (40 * MIB // 16)}]}
    body = wire.reply({"task": wire.task("t", artifacts=[artifact])})
    assert body.endswith(b'"id": "t"}}}')
    received = learned_reply(body).content
    assert (len(received), hash(received)) == (len(body), hash(body))


def test_reply_with_a_charset_is_learned(learned_reply):
    body = wire.reply({"task": wire.task("t")})
    assert learned_reply(body, {"Content-Type": "application/json;charset=UTF-8"}).content == body


def test_gzipped_reply_is_readable_and_learned(learned_reply):
    body = wire.reply({"task": wire.task("t")})
    assert learned_reply(gzip.compress(body), {"Content-Encoding": "gzip"}).content == body


def test_upstream_is_asked_not_to_compress(gateway, backend, http):
    http.post(gateway.url, content=wire.send_call(), headers={"Accept-Encoding": "gzip, br"})
    assert [request.headers["accept-encoding"] for request in backend.calls] == ["identity"]
