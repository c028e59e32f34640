"""The official clients behind one interface.

Each SDK runs in a driver process that reads and writes one JSON value a line. Commands run concurrently.

    in    {id, target: {url, transport, token}, operation, params}   or   {abort: id}
    out   {id, result} any number of times, then {id, done: true} or {id, error}

Operations, params and results have their A2A 1.0 names and shapes. `GetAgentCard` returns the discovered card.
"""

import itertools
import json
import queue
import subprocess
import sys
import threading

from harness.process import E2E, PATIENCE_SECONDS, ROOT
from harness.wire import message

COMMANDS = {
    "python": [sys.executable, E2E / "drivers/python_v1.py"],
    "js": ["node", E2E / "drivers/js_v1.mjs"],
    "python-0.3": [ROOT / "target/tools/python-a2a-0.3/bin/python", E2E / "drivers/python_v03.py"],
}
VERSIONS = {"python": "1.0", "js": "1.0", "python-0.3": "0.3"}
TRANSPORTS = ["JSONRPC", "HTTP+JSON"]


class ClientError(Exception):
    """The SDK raised. The text is the name of its exception, then its message."""


class Driver:
    def __init__(self, sdk):
        self.sdk = sdk
        self._process = subprocess.Popen(COMMANDS[sdk], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._ids = itertools.count()
        self._answers = {}
        threading.Thread(target=self._sort_answers, daemon=True).start()

    def run(self, target, operation, params):
        """Yields results as they arrive. Closing the generator early makes the SDK hang up."""
        command_id = next(self._ids)
        answers = self._answers[command_id] = queue.SimpleQueue()
        self._write({"id": command_id, "target": target, "operation": operation, "params": params})
        try:
            while "result" in (answer := answers.get(timeout=PATIENCE_SECONDS)):
                yield answer["result"]
        except GeneratorExit:
            if self._process.poll() is None:
                self._write({"abort": command_id})
            raise
        if "error" in answer:
            raise ClientError(answer["error"])

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _write(self, command):
        print(json.dumps(command), file=self._process.stdin, flush=True)

    def _sort_answers(self):
        for line in self._process.stdout:
            answer = json.loads(line)
            self._answers[answer["id"]].put(answer)


class Client:
    def __init__(self, driver, url, transport, token=None):
        self.sdk, self.version, self.transport = driver.sdk, VERSIONS[driver.sdk], transport
        self._driver = driver
        self._target = {"url": url, "transport": transport, "token": token}

    def at(self, url, token=None):
        """The same SDK and transport, for another address or caller."""
        return Client(self._driver, url, self.transport, token)

    def results(self, operation, **params):
        return self._driver.run(self._target, operation, params)

    def call(self, operation, **params):
        [result] = self.results(operation, **params)
        return result

    def send(self, text, *, wait=True, **fields):
        configuration = {"returnImmediately": not wait}
        return Event(self.call("SendMessage", message=message(text, **fields), configuration=configuration))

    def stream(self, text, **fields):
        return (Event(result) for result in self.results("SendStreamingMessage", message=message(text, **fields)))

    def subscribe(self, task_id):
        return (Event(result) for result in self.results("SubscribeToTask", id=task_id))

    def get(self, task_id):
        return Event({"task": self.call("GetTask", id=task_id)})

    def cancel(self, task_id):
        return Event({"task": self.call("CancelTask", id=task_id)})


class Event:
    """A task, message, status update or artifact update from the scripted agent."""

    def __init__(self, wrapped):
        [(self.kind, self.value)] = wrapped.items()
        self.task_id = self.value.get("id" if self.kind == "task" else "taskId")
        self.context_id = self.value.get("contextId")
        status = self.value.get("status", {})
        self.state = status.get("state", "").removeprefix("TASK_STATE_")
        parts = (status.get("message") or self.value.get("artifact") or self.value).get("parts", [{"text": ""}])
        self.replica, _, self.text = parts[0]["text"].partition(": ")

    def __repr__(self):
        return f"Event({self.kind}: {self.value})"
