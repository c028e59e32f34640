"""Every way to name a task: operation x version x binding x spelling."""

import itertools
import json
import re
from dataclasses import dataclass
from urllib.parse import quote

from harness import wire
from harness.replica import REST_PATH, RPC_PATH

WEBHOOK = "https://hooks.example/a2a"
# Stands for the task's ID until a request is built.
TASK = "<task>"
CONFIGS = f"/tasks/{TASK}/pushNotificationConfigs"

# The 0.3 name, the HTTP method and the path.
OPERATIONS = {
    "SendMessage": ("message/send", "POST", "/message:send"),
    "SendStreamingMessage": ("message/stream", "POST", "/message:stream"),
    "GetTask": ("tasks/get", "GET", f"/tasks/{TASK}"),
    "CancelTask": ("tasks/cancel", "POST", f"/tasks/{TASK}:cancel"),
    "SubscribeToTask": ("tasks/resubscribe", "POST", f"/tasks/{TASK}:subscribe"),
    "CreateTaskPushNotificationConfig": ("tasks/pushNotificationConfig/set", "POST", CONFIGS),
    "GetTaskPushNotificationConfig": ("tasks/pushNotificationConfig/get", "GET", f"{CONFIGS}/hook"),
    "ListTaskPushNotificationConfigs": ("tasks/pushNotificationConfig/list", "GET", CONFIGS),
    "DeleteTaskPushNotificationConfig": ("tasks/pushNotificationConfig/delete", "DELETE", f"{CONFIGS}/hook"),
}


def respell_keys(text, respell):
    return re.sub(r'"(id|taskId|referenceTaskIds)":', lambda key: f'"{respell(key[1])}":', text)


def escape(text):
    return "".join(f"\\u{ord(letter):04x}" for letter in text)


def snake_case(name):
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


# Each rewrites a path and a body that have TASK in them.
SPELLINGS = {
    "plain": lambda path, body, task: (path, body),
    "snake_case": lambda path, body, task: (path, respell_keys(body, snake_case)),
    "escaped_keys": lambda path, body, task: (path, respell_keys(body, escape)),
    "escaped_id": lambda path, body, task: (
        path.replace(TASK, "".join(f"%{byte:02X}" for byte in task.encode())),
        body.replace(TASK, escape(task)),
    ),
    "reversed_keys": lambda path, body, task: (
        path,
        body and json.dumps(json.loads(body, object_pairs_hook=lambda pairs: dict(reversed(pairs)))),
    ),
}


@dataclass(frozen=True)
class Case:
    operation: str
    version: str
    binding: str
    # Where a send names the task.
    field: str | None
    spelling: str

    def __str__(self):
        return "-".join(filter(None, vars(self).values()))

    def request(self, url, task_id):
        """The arguments of `httpx.Client.request`."""
        method, path, body = self.spelled(task_id)
        path, body = path.replace(TASK, quote(task_id)), body.replace(TASK, task_id)
        return {"method": method, "url": url + path, "content": body, "headers": {"A2A-Version": self.version}}

    def spelled(self, task_id):
        legacy_name, method, path = OPERATIONS[self.operation]
        if self.binding == "jsonrpc":
            name = self.operation if self.version == "1.0" else legacy_name
            method, path, body = "POST", RPC_PATH, wire.call(name, **self._params()).decode()
        else:
            path = REST_PATH + ("" if self.version == "1.0" else "/v1") + path
            has_body = self.field or self.operation.startswith("Create")
            body = json.dumps(self._params()) if has_body else "{}" if method == "POST" else ""
        return method, *SPELLINGS[self.spelling](path, body, task_id)

    def _params(self):
        dialect = "current" if self.version == "1.0" else self.binding
        if self.field:
            content = {
                "current": {"role": "ROLE_USER", "parts": [{"text": "hello"}]},
                "jsonrpc": {"kind": "message", "role": "user", "parts": [{"kind": "text", "text": "hello"}]},
                "rest": {"role": "ROLE_USER", "content": [{"text": "hello"}]},
            }[dialect]
            return {"message": {"messageId": "m", **content, self.field: TASK if self.field == "taskId" else [TASK]}}
        hook = {"id": "hook", "url": WEBHOOK}
        if self.operation.startswith("Create"):
            config = {"name": f"{CONFIGS[1:]}/hook", "pushNotificationConfig": hook}
            return {
                "current": {"taskId": TASK, **hook},
                "jsonrpc": {"taskId": TASK, "pushNotificationConfig": hook},
                "rest": {"parent": f"tasks/{TASK}", "configId": "hook", "config": config},
            }[dialect]
        if "Push" not in self.operation:
            return {"id": TASK}
        task_key, config_key = ("taskId", "id") if dialect == "current" else ("id", "pushNotificationConfigId")
        return {task_key: TASK} if self.operation.startswith("List") else {task_key: TASK, config_key: "hook"}


def cases():
    """Spellings that come out the same as an earlier one are left out."""
    distinct = {}
    for operation, version, binding in itertools.product(OPERATIONS, ["1.0", "0.3"], ["jsonrpc", "rest"]):
        fields = ["taskId", "referenceTaskIds"] if operation.startswith("Send") else [None]
        for field, spelling in itertools.product(fields, SPELLINGS):
            case = Case(operation, version, binding, field, spelling)
            distinct.setdefault(case.spelled("t"), case)
    return list(distinct.values())
