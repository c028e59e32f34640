"""Replicas that die, come back, or drop a request."""

import pytest

from harness import wire
from harness.backend import answer_with_task
from harness.gateway import REASON, refusal
from harness.process import wait_until


@pytest.fixture
def backends(start_backend):
    return [start_backend(), start_backend()]


@pytest.fixture
def gateway(start_gateway, backends):
    return start_gateway(*backends)


@pytest.fixture
def send(gateway, http):
    return lambda **fields: wire.sent_task_id(http.post(gateway.url, content=wire.send_call(**fields)))


def start_task_on(backend, send):
    def attempt():
        before = len(backend.calls)
        task_id = send()
        return len(backend.calls) > before and task_id

    return wait_until(attempt, "the replica gets new work")


def test_subscriber_goes_to_the_running_replica_though_any_would_answer(gateway, backends, send, http):
    running, other = backends
    task_id = start_task_on(running, send)
    for backend in backends:
        backend.calls.clear()
        backend.on_call = lambda exchange: exchange.reply(
            wire.task_event(task_id), headers={"Content-Type": "text/event-stream"}
        )
    for _ in range(20):
        assert task_id in http.post(gateway.url, content=wire.call("SubscribeToTask", id=task_id)).text
    assert (len(running.calls), other.calls) == (20, [])


def test_new_work_is_spread(backends, send):
    for _ in range(60):
        send()
    assert min(len(backend.calls) for backend in backends) >= 15


@pytest.mark.parametrize("dead", [0, 1])
def test_replica_that_is_dead_at_the_start_costs_no_request(start_gateway, backends, http, dead):
    backends[dead].stop()
    gateway = start_gateway(*backends)
    for _ in range(10):
        assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
    assert len(backends[1 - dead].calls) == 10


def test_dead_replica_gets_work_again_when_it_is_back(backends, send):
    mortal, survivor = backends
    start_task_on(mortal, send)
    mortal.stop()
    survivor.calls.clear()
    for _ in range(10):
        send()
    assert len(survivor.calls) == 10
    mortal.start()
    assert start_task_on(mortal, send)


def test_follow_up_to_a_dead_owner_fails_and_works_once_it_is_back(gateway, backends, http, send):
    owner, other = backends
    task_id = start_task_on(owner, send)
    owner.stop()
    other.calls.clear()
    follow_up = wire.call("GetTask", id=task_id)
    for body in (follow_up, follow_up, wire.send_call(contextId=f"context-{task_id}")):
        response = http.post(gateway.url, content=body)
        assert refusal(response, 503)["message"]
        assert response.json()["id"] == wire.CALL_ID
    assert other.calls == []
    owner.start()
    wait_until(lambda: http.post(gateway.url, content=follow_up).status_code == 200, "the owner is called again")
    assert other.calls == []


def test_with_every_replica_dead_new_work_is_refused(gateway, backends, http, send):
    send()
    for backend in backends:
        backend.stop()
    assert refusal(http.post(gateway.url, content=wire.send_call()), 503)["message"]


def test_task_beats_context(backends, send):
    first, second = (start_task_on(backend, send) for backend in backends)
    for backend in backends:
        backend.calls.clear()
    for _ in range(4):
        send(taskId=first, contextId=f"context-{second}")
    assert [len(backend.calls) for backend in backends] == [4, 0]


@pytest.mark.parametrize("reused", [False, True], ids=["new connection", "reused connection"])
@pytest.mark.parametrize("body", [wire.send_call(), wire.call("GetTask", id="t")], ids=["send", "get"])
def test_delivered_request_is_never_sent_twice(gateway, backends, http, send, body, reused):
    for backend in backends if reused else []:
        start_task_on(backend, send)
    for backend in backends:
        backend.calls.clear()
        backend.on_call = lambda exchange: exchange.hang_up()
    response = http.post(gateway.url, content=body)
    assert response.status_code in (502, 503)
    assert REASON in response.headers

    for backend in backends:
        backend.on_call = answer_with_task
    send()
    assert [request.body for backend in backends for request in backend.calls].count(body) == 1
