"""The official clients hold conversations through the gateway with two replicas that share nothing."""

import contextlib
import itertools

import pytest

from harness.client import ClientError
from harness.wire import new_id

WEBHOOK = "https://hooks.example.com/a2a"
only_1_0_clients = pytest.mark.parametrize("client_sdk", ["python", "js"], ids="{}_client".format)


def one_on_each(deployment, start):
    """Starts new work until every replica has some, and returns each replica's first."""
    by_replica = {}
    for _ in range(40):
        event = start()
        by_replica.setdefault(event.replica, event)
        if by_replica.keys() == deployment.replicas.keys():
            deployment.take_called()
            return list(by_replica.values())
    pytest.fail(f"new work reached only {list(by_replica)}")


def next_artifact(events):
    return next(event for event in events if event.kind == "artifactUpdate")


@pytest.fixture
def working_tasks(deployment, client):
    """A running task on each replica."""
    started = []

    def start():
        started.append(client.send("work", wait=False))
        return started[-1]

    yield one_on_each(deployment, start)
    for task in started:
        if client.get(task.task_id).state == "WORKING":
            client.cancel(task.task_id)


def test_finished_task_is_read_from_its_owner(deployment, client):
    for task in one_on_each(deployment, lambda: client.send("hello")):
        assert (task.state, task.text) == ("COMPLETED", "done with hello")
        for _ in range(3):
            found = client.get(task.task_id)
            assert (found.task_id, found.state, found.replica) == (task.task_id, "COMPLETED", task.replica)
        assert deployment.take_called() == {task.replica}


def test_stream_delivers_every_event_and_teaches_the_route(deployment, client):
    def stream():
        events = list(client.stream("stream"))
        assert [event.kind for event in events] == ["task", *["artifactUpdate"] * 3, "statusUpdate"]
        assert [event.text for event in events] == ["working", "chunk 0", "chunk 1", "chunk 2", "done with stream"]
        return events[-1]

    for last in one_on_each(deployment, stream):
        for _ in range(3):
            assert client.get(last.task_id).state == "COMPLETED"
        assert deployment.take_called() == {last.replica}


@pytest.mark.parametrize("streaming", [False, True], ids=["send", "stream"])
def test_answer_reaches_the_replica_that_asked(deployment, client, streaming):
    def say(text, **ids):
        return list(client.stream(text, **ids))[-1] if streaming else client.send(text, **ids)

    for question in one_on_each(deployment, lambda: say("ask")):
        assert question.state == "INPUT_REQUIRED"
        ids = {"taskId": question.task_id, "contextId": question.context_id}
        assert say("ask", **ids).state == "INPUT_REQUIRED"
        answer = say("the blue one", **ids)
        assert (answer.task_id, answer.state, answer.text) == (question.task_id, "COMPLETED", "done with the blue one")
        assert deployment.take_called() == {question.replica}


@pytest.mark.parametrize("opening", ["reply", "hello"], ids=["message", "task"])
def test_conversation_continues_by_context_alone(deployment, client, opening):
    for first in one_on_each(deployment, lambda: client.send(opening)):
        for text in ("reply", "hello", "reply"):
            turn = client.send(text, contextId=first.context_id)
            assert (turn.context_id, turn.replica) == (first.context_id, first.replica)
        assert deployment.take_called() == {first.replica}


def test_context_chosen_by_the_client_stays_on_one_replica(deployment, client):
    context_id = new_id()
    turns = [client.send("reply", contextId=context_id) for _ in range(4)]
    assert {turn.context_id for turn in turns} == {context_id}
    assert deployment.take_called() == {turns[0].replica}


def test_twenty_subscribers_all_get_live_events(deployment, client, working_tasks):
    for task in working_tasks:
        with contextlib.ExitStack() as stack:
            subscribers = [stack.enter_context(contextlib.closing(client.subscribe(task.task_id))) for _ in range(20)]
            assert [next(events).task_id for events in subscribers] == [task.task_id] * 20
            assert [next_artifact(events).replica for events in subscribers] == [task.replica] * 20
            client.cancel(task.task_id)
            assert [list(events)[-1].state for events in subscribers] == ["CANCELED"] * 20
        assert deployment.take_called() == {task.replica}


def test_cancel_reaches_the_owner(deployment, client, working_tasks):
    for task in working_tasks:
        assert client.cancel(task.task_id).state == "CANCELED"
        assert client.get(task.task_id).state == "CANCELED"
        assert deployment.take_called() == {task.replica}


def test_task_can_be_canceled_while_its_first_stream_is_open(deployment, client):
    with contextlib.closing(client.stream("work")) as events:
        task, progress = itertools.islice(events, 2)
        assert progress.text == "tick 0"
        for _ in range(2):
            assert client.get(task.task_id).state == "WORKING"
        assert client.cancel(task.task_id).state == "CANCELED"
        assert list(events)[-1].state == "CANCELED"
    assert deployment.take_called() == {task.replica}


def test_push_config_is_created_and_read_on_the_owner(deployment, client, sdks_agree_on_push_configs):
    for task in one_on_each(deployment, lambda: client.send("ask")):
        ids = {"taskId": task.task_id, "id": "hook"}
        if sdks_agree_on_push_configs:
            created = client.call("CreateTaskPushNotificationConfig", url=WEBHOOK, **ids)
            assert created == {"url": WEBHOOK, **ids}
            assert client.call("GetTaskPushNotificationConfig", **ids) == created
        else:
            with pytest.raises(ClientError, match="400"):
                client.call("CreateTaskPushNotificationConfig", url=WEBHOOK, **ids)
        assert deployment.take_called() == {task.replica}


@only_1_0_clients
def test_push_config_is_listed_and_deleted_on_the_owner(deployment, client):
    for task in one_on_each(deployment, lambda: client.send("ask")):
        ids = {"taskId": task.task_id, "id": "hook"}
        created = client.call("CreateTaskPushNotificationConfig", url=WEBHOOK, **ids)
        assert client.call("ListTaskPushNotificationConfigs", taskId=task.task_id) == {"configs": [created]}
        client.call("DeleteTaskPushNotificationConfig", **ids)
        assert client.call("ListTaskPushNotificationConfigs", taskId=task.task_id) == {}
        assert deployment.take_called() == {task.replica}


@only_1_0_clients
def test_tasks_of_a_context_are_listed(deployment, client):
    for first in one_on_each(deployment, lambda: client.send("hello")):
        second = client.send("hello", contextId=first.context_id)
        for _ in range(2):
            listing = client.call("ListTasks", contextId=first.context_id)
            assert sorted(task["id"] for task in listing["tasks"]) == sorted([first.task_id, second.task_id])


def test_unknown_task_is_not_found(client):
    with pytest.raises(ClientError, match=r"TaskNotFound|-32001|404"):
        client.get(new_id())


def test_bearer_token_passes_through_when_the_gateway_has_no_auth(deployment, client):
    task = client.at(deployment.url, token="opaque-token").send("hello")
    [request] = deployment.replicas[task.replica].take_calls()
    assert request.headers["authorization"] == "Bearer opaque-token"


def test_agent_under_a_path_prefix(deployment, client, start_gateway):
    gateway = start_gateway(*deployment.replicas.values(), resource={"path": "/team/support"})
    # The JavaScript client resolves the card's path against this URL, so it needs the last slash.
    client = client.at(f"{gateway.url}/team/support/")
    for question in one_on_each(deployment, lambda: client.send("ask")):
        answer = list(client.stream("yes", taskId=question.task_id, contextId=question.context_id))[-1]
        assert (answer.state, answer.replica) == ("COMPLETED", question.replica)
        assert client.get(question.task_id).state == "COMPLETED"


def test_keep_alive_comments_do_not_disturb_the_client(deployment, client, start_gateway):
    # Shorter than the agent's tick, so comments fall between its events.
    gateway = start_gateway(*deployment.replicas.values(), resource={"keep_alive_seconds": 0.005})
    client = client.at(gateway.url)
    with contextlib.closing(client.stream("work")) as events:
        task, *progress = itertools.islice(events, 4)
        assert [event.text for event in progress] == ["tick 0", "tick 1", "tick 2"]
        assert client.cancel(task.task_id).state == "CANCELED"
        assert list(events)[-1].state == "CANCELED"
