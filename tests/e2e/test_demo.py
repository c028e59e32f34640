"""`agentwicket demo`"""

import contextlib
import itertools
import json
import os
import re
import subprocess

import pytest

from harness.client import Client
from harness.gateway import BINARY
from harness.process import PATIENCE_SECONDS, Server


@pytest.fixture
def demo(tmp_path):
    with Server([BINARY, "demo", "--listen", "127.0.0.1:0"], tmp_path) as server:
        yield server


def test_printed_lines_do_what_they_say(demo, tmp_path):
    lines = itertools.islice((line for line in demo.process.stdout if line.startswith("curl ")), 6)
    options = {"shell": True, "text": True, "timeout": PATIENCE_SECONDS, "env": {**os.environ, "no_proxy": "*"}}
    red, blue, answer, stream, refused, card = (subprocess.check_output(line, **options) for line in lines)

    [first], [second] = (re.findall(r"replica (\w): What is your name", reply) for reply in (red, blue))
    assert first != second
    assert f"replica {first}: Hello, Ada!" in answer
    events = [json.loads(line.removeprefix("data: ")) for line in stream.splitlines() if line]
    assert len(events) == 3
    assert f"replica {second}: Hello, Grace!" in json.dumps(events[-1])
    assert json.loads(refused)["error"]["code"] == -32600
    assert {interface["url"].rstrip("/") for interface in json.loads(card)["supportedInterfaces"]} == {demo.url}

    demo.process.terminate()
    assert demo.process.wait(PATIENCE_SECONDS) == 0
    assert "curl " not in demo.process.stdout.read()
    assert [path.name for path in tmp_path.iterdir()] == ["stderr.log"]


def test_official_clients_can_use_it(demo, drivers, client_sdk):
    client = Client(drivers[client_sdk], demo.url, "JSONRPC")
    question = client.send("Hi")
    assert question.state == "INPUT_REQUIRED"
    answer = list(client.stream("Ada", taskId=question.task_id, contextId=question.context_id))[-1]
    assert (answer.state, answer.replica, answer.text) == ("COMPLETED", question.replica, "Hello, Ada!")
    assert client.get(question.task_id).state == "COMPLETED"

    task_id = client.send("Hi").task_id
    with contextlib.closing(client.subscribe(task_id)) as events:
        assert next(events).state == "INPUT_REQUIRED"
        assert client.cancel(task_id).state == "CANCELED"
        assert list(events)[-1].state == "CANCELED"
