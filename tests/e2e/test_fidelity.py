"""Every operation gives through the gateway what it gives directly."""

import contextlib
import json
import re

import pytest

from harness.client import ClientError
from harness.wire import message

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
VARYING = {
    re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)?"): "TIME",
    re.compile(r"127\.0\.0\.1:\d+"): "HOST",
    re.compile(r'"[ab]: '): '"REPLICA: ',
}


def run_every_operation(client, with_push_configs):
    """Returns each operation's results, in order."""
    results = {}

    def call(operation, **params):
        results[operation] = list(client.results(operation, **params))
        return results[operation][0]

    task = call("SendMessage", message=message("ask"))["task"]
    call("SendStreamingMessage", message=message("stream", contextId=task["contextId"]))
    call("GetTask", id=task["id"])
    with contextlib.closing(client.results("SubscribeToTask", id=task["id"])) as events:
        results["SubscribeToTask"] = [next(events)]
    config = {"taskId": task["id"], "id": "hook"}
    if with_push_configs:
        call("CreateTaskPushNotificationConfig", url="https://hooks.example.com/a2a", **config)
        call("GetTaskPushNotificationConfig", **config)
    if client.version == "1.0":
        call("ListTaskPushNotificationConfigs", taskId=task["id"])
        call("DeleteTaskPushNotificationConfig", **config)
        call("ListTasks", contextId=task["contextId"])["tasks"].sort(key=lambda listed: listed["status"]["state"])
    call("CancelTask", id=task["id"])
    call("GetExtendedAgentCard")
    return results


def comparable(results):
    """Numbers the IDs by first use, and blanks times, addresses and replica names."""
    numbers = {}
    text = json.dumps(results, sort_keys=True)
    text = UUID.sub(lambda found: f"ID{numbers.setdefault(found[0], len(numbers))}", text)
    for pattern, blank in VARYING.items():
        text = pattern.sub(blank, text)
    return json.loads(text)


def test_every_operation_gives_the_same_result_as_direct(deployment, client, sdks_agree_on_push_configs):
    direct = run_every_operation(client.at(deployment.replicas["a"].url), sdks_agree_on_push_configs)
    assert comparable(run_every_operation(client, sdks_agree_on_push_configs)) == comparable(direct)


def test_agents_error_is_the_same_as_direct(deployment, client):
    def cancel_finished_task(client):
        task = client.send("hello")
        with pytest.raises(ClientError) as raised:
            client.cancel(task.task_id)
        return comparable(str(raised.value))

    assert cancel_finished_task(client) == cancel_finished_task(client.at(deployment.replicas["a"].url))
