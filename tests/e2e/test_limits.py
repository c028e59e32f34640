"""Quotas, concurrency, time and memory."""

import contextlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.backend import Gate, answer_with_task
from harness.gateway import REASON, refusal
from harness.process import wait_until
from harness.tokens import Issuer, bearer


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path)


@pytest.fixture
def start(start_gateway, backend, issuer, http):
    """Starts a gateway, and gives a function that sends a message through it."""

    def start(**settings):
        url = start_gateway(backend, auth={"jwt": issuer.settings}, **settings).url
        return lambda text="hello", caller="alice": http.post(
            url, content=wire.send_call(text), headers=bearer(issuer.token(caller))
        )

    return start


@contextlib.contextmanager
def held_call(backend, send):
    """Keeps one call waiting at the backend."""
    arrived, released = Gate(), Gate()

    def answer_late(exchange):
        backend.on_call = answer_with_task
        arrived.set()
        released.reach()
        answer_with_task(exchange)

    backend.on_call = answer_late
    with ThreadPoolExecutor() as pool:
        response = pool.submit(send)
        arrived.reach()
        yield
        released.set()
        assert wire.sent_task_id(response.result())


def test_quota_is_exact_for_each_caller(start, backend):
    send = start(resource={"quota_requests_per_minute": 5})
    with ThreadPoolExecutor(12) as pool:
        assert Counter(pool.map(lambda _: send().status_code, range(12))) == {200: 5, 429: 7}
    assert len(backend.calls) == 5
    response = send()
    assert "60 seconds" in refusal(response, 429)["message"]
    assert (response.headers["retry-after"], response.json()["id"]) == ("60", wire.CALL_ID)
    assert wire.sent_task_id(send(caller="bob"))


def test_call_past_max_concurrency_is_refused_and_not_queued(start, backend):
    send = start(resource={"max_concurrency": 1})
    with held_call(backend, send):
        response = send(caller="bob")
        assert (response.status_code, response.headers[REASON]) == (503, "too_many_calls")
    wait_until(lambda: send().status_code == 200, "the place is free again")


def test_silent_replica_times_out_and_is_hung_up_on(start, backend):
    hung_up = Gate()
    backend.on_call = lambda exchange: (exchange.wait_for_hang_up(), hung_up.set())
    assert refusal(start(resource={"timeout_seconds": 0.3})(), 504)
    hung_up.reach()


def test_reply_past_max_response_bytes_is_withheld(start, backend):
    reply = wire.reply({"task": wire.task("t", metadata={"filler": "x" * 5000})})
    backend.on_call = lambda exchange: exchange.reply(reply)
    assert start(resource={"max_response_bytes": len(reply)})().content == reply
    response = start(resource={"max_response_bytes": len(reply) - 1})()
    assert (response.json()["error"]["code"], response.headers[REASON]) == (-32006, "response_too_large")


def test_memory_budget_is_shared_and_given_back(start, backend):
    send, text = start(max_memory_bytes=50_000), "x" * 30_000
    with held_call(backend, lambda: send(text)):
        response = send(text, caller="bob")
        assert (response.status_code, response.headers[REASON]) == (503, "memory_exhausted")
        assert wire.sent_task_id(send(caller="bob"))
    wait_until(lambda: send(text).status_code == 200, "the memory is free again")
