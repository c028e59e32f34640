"""Callers own their tasks. Every test here runs against each of `harness.guards`."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import matrix, wire
from harness.client import Client, ClientError
from harness.gateway import REASON
from harness.guards import GUARDS
from harness.matrix import WEBHOOK
from harness.process import wait_until
from harness.replica import REST_PATH, RPC_PATH
from harness.tokens import Issuer, bearer
from harness.wire import new_id

NOT_FOUND = r"TaskNotFound|-32001|404"
ON_BEHALF_OF = "x-agentwicket-on-behalf-of"
only_1_0_clients = pytest.mark.parametrize("client_sdk", ["python", "js"], ids="{}_client".format)


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    return Issuer(tmp_path_factory.mktemp("issuer"))


@pytest.fixture(scope="module", params=GUARDS)
def guard(request, agent_sdk, replicas, issuer, tmp_path_factory):
    """Gives the deployment that takes the issuer's tokens and has these resource settings. Tests share it."""
    running = {}

    def guard(**resource):
        key = json.dumps(resource)
        if key not in running:
            settings = {"auth": {"jwt": issuer.settings}, "resource": resource}
            started = GUARDS[request.param](agent_sdk, replicas, tmp_path_factory.mktemp("guard"), **settings)
            running[key] = stack.enter_context(started)
        running[key].take_called()
        return running[key]

    with contextlib.ExitStack() as stack:
        yield guard


@pytest.fixture
def deployment(guard):
    return guard()


@pytest.fixture
def tenant():
    """A tenant for this test alone, so that its callers start with no tasks."""
    return new_id()


@pytest.fixture
def token(issuer, tenant):
    return lambda subject, **claims: issuer.token(subject, **{"tenant_id": tenant, **claims})


@pytest.fixture
def sdk(drivers, client_sdk, transport, deployment):
    return lambda token: Client(drivers[client_sdk], deployment.url, transport, token)


class Caller:
    """Speaks 1.0 JSON-RPC with no SDK."""

    def __init__(self, http, deployment, token, headers=None):
        self.http, self.url, self.headers = http, deployment.url, {**bearer(token), **(headers or {})}

    def post(self, body):
        return self.http.post(self.url + RPC_PATH, content=body, headers=self.headers)

    def start(self, text="ask", **fields):
        return wire.sent_task_id(self.post(wire.send_call(text, **fields)))

    def can_read(self, task_id):
        reply = self.post(wire.call("GetTask", id=task_id)).json()
        assert "result" in reply or reply["error"]["code"] == -32001
        return "result" in reply

    def listed(self):
        return {task["id"] for task in self.post(wire.call("ListTasks")).json()["result"].get("tasks", [])}

    def attempt(self, case, task_id):
        """Sends one request of the matrix. A stream is left after its first line."""
        request = case.request(self.url, task_id)
        request["headers"].update(self.headers)
        with self.http.stream(**request) as response:
            is_stream = "event-stream" in response.headers.get("content-type", "")
            body = next(response.iter_lines()) if is_stream else response.read().decode()
        return response.status_code, response.headers.get(REASON), body


@pytest.fixture
def caller(http, deployment, token):
    return lambda subject, at=deployment, headers=None, **claims: Caller(http, at, token(subject, **claims), headers)


@pytest.mark.parametrize("case", matrix.cases(), ids=str)
def test_only_the_owner_gets_through(deployment, caller, case):
    owner = caller("alice")
    task_id = owner.start()
    [holder] = deployment.take_called()

    unknown = owner.attempt(case, new_id())
    assert unknown[:2] == (200 if case.binding == "jsonrpc" else 404, "task_not_found")
    assert caller("bob").attempt(case, task_id) == unknown
    assert caller("alice", tenant_id="another").attempt(case, task_id) == unknown
    assert deployment.take_called() == set()

    _, refused_for, _ = owner.attempt(case, task_id)
    assert (refused_for, deployment.take_called()) == (None, {holder})


def test_sdk_clients_hold_a_conversation_across_token_refreshes(deployment, sdk, token):
    question = sdk(token("alice")).send("ask")
    ids = {"taskId": question.task_id, "contextId": question.context_id}
    answer = list(sdk(token("alice")).stream("yes", **ids))[-1]
    assert (answer.state, answer.replica) == ("COMPLETED", question.replica)
    assert sdk(token("alice")).get(question.task_id).state == "COMPLETED"
    assert deployment.take_called() == {question.replica}


def test_sdk_clients_cannot_touch_a_running_task_of_another(deployment, sdk, token):
    alice, bob = sdk(token("alice")), sdk(token("bob"))
    with contextlib.closing(alice.stream("work")) as events:
        task_id = next(events).task_id
        deployment.take_called()
        for attempt in (bob.get, bob.cancel, lambda task_id: bob.send("hello", taskId=task_id)):
            with pytest.raises(ClientError, match=NOT_FOUND):
                attempt(task_id)
        with pytest.raises(ClientError, match=NOT_FOUND):
            bob.call("CreateTaskPushNotificationConfig", taskId=task_id, id="hook", url=WEBHOOK)
        with pytest.raises(ClientError):
            next(bob.subscribe(task_id))
        assert deployment.take_called() == set()
        assert alice.get(task_id).state == "WORKING"
        assert alice.cancel(task_id).state == "CANCELED"


def test_sdk_clients_read_the_card_and_its_scheme_with_no_token(deployment, sdk):
    card = sdk(None).call("GetAgentCard")
    assert "bearer" in json.dumps(card["securitySchemes"]["agentwicketBearer"]).lower()
    assert "agentwicketBearer" in json.dumps(card.get("securityRequirements") or card["security"])
    with pytest.raises(ClientError):
        sdk(None).send("hello")
    assert deployment.take_called() == set()


@only_1_0_clients
def test_listing_has_the_callers_tasks_from_every_replica(deployment, sdk, token):
    alice, bob, context = sdk(token("alice")), sdk(token("bob")), new_id()
    done = [alice.send("hello", contextId=context) for _ in range(2)]
    asking = []
    while len(asking) < 3 or {task.replica for task in asking} != set(deployment.replicas):
        asking.append(alice.send("ask"))
    bobs = bob.send("ask")

    def pages(client, **filters):
        page = client.call("ListTasks", pageSize=2, **filters)
        assert len(page.get("tasks", [])) <= 2
        rest = pages(client, **{**filters, "pageToken": page["nextPageToken"]}) if page.get("nextPageToken") else []
        return [task["id"] for task in page.get("tasks", [])] + rest

    def newest_first(tasks):
        return [task.task_id for task in reversed(tasks)]

    assert pages(alice) == newest_first(done + asking)
    assert pages(alice, contextId=context) == newest_first(done)
    assert pages(alice, status="TASK_STATE_INPUT_REQUIRED") == newest_first(asking)
    assert pages(alice, statusTimestampAfter="2999-01-01T00:00:00Z") == []
    assert pages(bob, contextId=context) == []
    page = bob.call("ListTasks")
    assert ([task["id"] for task in page["tasks"]], page["totalSize"]) == ([bobs.task_id], 1)
    with contextlib.suppress(ClientError):
        assert set(pages(bob, pageToken=alice.call("ListTasks", pageSize=1)["nextPageToken"])) <= {bobs.task_id}


def test_context_belongs_to_its_first_user(deployment, caller):
    context = new_id()
    caller("alice").start(contextId=context)
    deployment.take_called()
    assert caller("bob").post(wire.send_call(contextId=context)).json()["error"]["code"] == -32602
    assert deployment.take_called() == set()
    assert caller("alice").start(contextId=context)


def test_race_for_a_context_has_one_winner(caller):
    context, callers = new_id(), [caller(f"user-{number}") for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda it: it.post(wire.send_call(contextId=context)).json(), callers))
    assert sorted(reply.get("error", {}).get("code", 0) for reply in replies) == [-32602] * 7 + [0]


def test_tenant_in_a_request_is_never_identity(deployment, caller, tenant, http):
    alice = caller("alice")
    task_id = alice.start()
    assert wire.fetched_task_id(caller("alice", headers={"X-Tenant-ID": tenant}).post(wire.call("GetTask", id=task_id)))
    deployment.take_called()
    outsider = caller("alice", tenant_id="another")
    for response in (
        outsider.post(wire.call("GetTask", id=task_id, tenant=tenant)),
        http.get(f"{deployment.url}{REST_PATH}/{tenant}/tasks/{task_id}", headers=outsider.headers),
        caller("alice", tenant_id="another", headers={"X-Tenant-ID": tenant}).post(wire.call("GetTask", id=task_id)),
    ):
        assert (response.status_code, response.headers[REASON]) == (403, "foreign_tenant")
    assert deployment.take_called() == set()


def test_own_task_is_no_cover_for_anothers(deployment, caller, http):
    bob = caller("bob")
    foreign, own = caller("alice").start(), bob.start()
    deployment.take_called()
    tasks = f"{deployment.url}{REST_PATH}/tasks"
    for response in (
        bob.post(wire.send_call(taskId=own, referenceTaskIds=[own, foreign])),
        bob.post(wire.send_call(taskId=own, task_id=foreign)),
        bob.post(wire.call("GetTask", id=own, ID=foreign)),
        http.get(f"{tasks}/{own}?id={foreign}", headers=bob.headers),
        http.get(f"{tasks}/{own}%2F..%2F{foreign}", headers=bob.headers),
        http.post(f"{tasks}/{own}:cancel", json={"id": foreign}, headers=bob.headers),
        http.post(f"{tasks}/{foreign}:cancel", content=wire.call("GetTask", id=own), headers=bob.headers),
    ):
        assert REASON in response.headers
    assert deployment.take_called() == set()


def test_tenant_mode_shares_within_a_tenant_only(guard, caller):
    shared = guard(ownership="tenant")
    task_id = caller("alice", shared).start()
    assert caller("bob", shared).can_read(task_id)
    assert caller("bob", shared).listed() == {task_id}
    assert not caller("alice", shared, tenant_id="another").can_read(task_id)


def test_observe_mode_refuses_nobody(guard, caller):
    observed = guard(ownership="observe")
    task_id = caller("alice", observed).start()
    holder = observed.take_called()
    assert caller("bob", observed).can_read(task_id)
    assert observed.take_called() == holder


def test_orchestrator_acts_for_each_user_apart(caller):
    def acting_for(user, **claims):
        return caller("planner", headers={ON_BEHALF_OF: user}, **{"scope": "agentwicket:delegate", **claims})

    task_id = acting_for("alice").start()
    assert acting_for("alice").can_read(task_id)
    assert caller("alice").can_read(task_id)
    for other in (acting_for("bob"), acting_for("alice", tenant_id="another"), caller("planner")):
        assert not other.can_read(task_id)
    response = acting_for("alice", scope="").post(wire.call("GetTask", id=task_id))
    assert response.status_code == 403
    assert 'scope="agentwicket:delegate"' in response.headers["www-authenticate"]


@pytest.mark.parametrize("url", ["http://hooks.example/a", "https://localhost/a", "https://127.0.0.1/a"])
def test_webhook_must_be_public_https(deployment, caller, url):
    alice = caller("alice")
    task_id = alice.start()
    deployment.take_called()
    inline = {"taskPushNotificationConfig": {"url": url}}
    for body in (
        wire.call("CreateTaskPushNotificationConfig", taskId=task_id, url=url),
        wire.call("SendMessage", message=wire.message("hello"), configuration=inline),
    ):
        assert alice.post(body).json()["error"]["code"] == -32602
    assert deployment.take_called() == set()


def test_task_of_an_abandoned_stream_stays_with_its_owner(caller):
    alice = caller("alice")
    body = wire.call("SendStreamingMessage", message=wire.message("work"))
    with alice.http.stream("POST", alice.url + RPC_PATH, content=body, headers=alice.headers) as response:
        assert response.status_code == 200
        [task_id] = wait_until(alice.listed, "the task is recorded")
    assert not caller("bob").can_read(task_id)
    assert wire.fetched_task_id(alice.post(wire.call("CancelTask", id=task_id))) == task_id
