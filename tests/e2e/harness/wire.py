"""A2A messages, as they are on the wire."""

import json
import uuid
from dataclasses import dataclass

CARD_PATH = "/.well-known/agent-card.json"
HEADERS = {"Content-Type": "application/json", "A2A-Version": "1.0"}
CALL_ID = 7


@dataclass
class Request:
    """What a backend received. Header names are in lower case."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def is_for_card(self):
        return "/.well-known/" in self.target


def new_id():
    return str(uuid.uuid4())


def encode(value):
    return json.dumps(value).encode()


def message(text, **fields):
    return {"messageId": new_id(), "role": "ROLE_USER", "parts": [{"text": text}], **fields}


def call(method, **params):
    return encode({"jsonrpc": "2.0", "id": CALL_ID, "method": method, "params": params})


def send_call(text="hello", **fields):
    return call("SendMessage", message=message(text, **fields))


def stream_call():
    return call("SendStreamingMessage", message=message("hello"))


def task(task_id, **fields):
    return {**fields, "status": {"state": "TASK_STATE_WORKING"}, "contextId": f"context-{task_id}", "id": task_id}


def reply(result):
    return encode({"jsonrpc": "2.0", "id": CALL_ID, "result": result})


def task_event(task_id, newline=b"\n"):
    return b"data: " + reply({"task": task(task_id)}) + newline * 2


def artifact_event(task_id, text):
    artifact = {"artifactId": "output", "parts": [{"text": text}]}
    update = {"taskId": task_id, "contextId": f"context-{task_id}", "artifact": artifact}
    return b"data: " + reply({"artifactUpdate": update}) + b"\n\n"


def interface(url, binding="JSONRPC", version="1.0"):
    return {"url": url, "protocolBinding": binding, "protocolVersion": version}


def card(*interfaces, **fields):
    return {
        "name": "Mock agent",
        "description": "Answers as a test tells it to.",
        "version": "1.0.0",
        "supportedInterfaces": list(interfaces),
        "capabilities": {"streaming": True},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": "mock", "name": "Mock", "description": "Answers.", "tags": ["test"]}],
        **fields,
    }


def card_interfaces(card):
    """Every (url, binding, version) that a card offers, in the fields of either version."""
    found = {(i["url"], i["protocolBinding"], i["protocolVersion"]) for i in card.get("supportedInterfaces", [])}
    if "url" in card:
        found.add((card["url"], card.get("preferredTransport", "JSONRPC"), "0.3"))
        found.update((i["url"], i["transport"], "0.3") for i in card.get("additionalInterfaces", []))
    return found


def sent_task_id(response):
    assert response.status_code == 200, response.text
    return response.json()["result"]["task"]["id"]


def fetched_task_id(response):
    assert response.status_code == 200, response.text
    return response.json()["result"]["id"]
