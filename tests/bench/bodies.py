#!/usr/bin/env python3
"""Writes the A2A request bodies that the benchmarks use, one NAME.json each, and some replies under replies/.

BENCH_SEED chooses their content, here and in every benchmark that makes its own.
"""

import argparse
import base64
import json
import os
import uuid
from pathlib import Path
from random import Random

# fmt: off
PLAIN_WORDS = [
    "book", "a", "flight", "from", "Lisbon", "tomorrow", "morning", "then", "email", "receipt", "finance", "for",
    "travel", "review", "budget",
]
NON_ASCII_WORDS = ["航班", "预订", "谢谢你", "билет", "завтра", "réserver", "aéroport", "früh", "予約", "空港", "🛫"]
# fmt: on
CODE_SNIPPETS = [
    'while (n) {\n\tputs("go");\n}\n',
    'dir = "D:\\\\logs"\n',
    "def twice(value):\n    return value\n",
]
SEED = int(os.environ.get("BENCH_SEED", "1"))
COMPACT = {"ensure_ascii": False, "separators": (",", ":")}


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)

    def identifier(self) -> str:
        return str(uuid.UUID(bytes=self.random.randbytes(16), version=4))

    def text(self, vocabulary: list[str], length: int, separator: str = " ") -> dict:
        return {"text": separator.join(self.random.choice(vocabulary) for _ in range(length))}

    def table(self, length: int) -> dict:
        records = [
            {
                "i": index,
                "ref": self.random.randbytes(4).hex(),
                "total": self.random.randrange(100, 100_000) / 100,
                "open": self.random.random() < 1 / 3,
                "keys": self.random.sample(PLAIN_WORDS, 2),
            }
            for index in range(length)
        ]
        return {"data": {"legs": records}}

    def embedding(self, length: int) -> dict:
        return {"data": {"vector": [self.random.gauss(0, 0.05) for _ in range(length)]}}

    def tree(self, depth: int) -> dict:
        node = {"leaf": True}
        for _ in range(depth):
            node = {"name": self.random.choice(PLAIN_WORDS), "size": self.random.randrange(1000), "children": [node]}
        return {"data": node}

    def attachment(self, size: int) -> dict:
        content = base64.b64encode(self.random.randbytes(size)).decode()
        return {"raw": content, "mediaType": "image/png", "filename": "ticket.png"}

    def request(self, method: str, **params: object) -> dict:
        return {"jsonrpc": "2.0", "id": self.identifier(), "method": method, "params": params}

    def message(self, role: str, *parts: dict) -> dict:
        # With the context last, finding it takes reading the whole part.
        return {"messageId": self.identifier(), "role": role, "parts": parts, "contextId": self.identifier()}

    def send(self, *parts: dict) -> dict:
        options = {"acceptedOutputModes": ["application/json", "text/plain"], "historyLength": 5}
        return self.request("SendMessage", message=self.message("ROLE_USER", *parts), configuration=options)

    def send_legacy(self, part: dict) -> dict:
        message = {"kind": "message"} | self.message("user", {"kind": "text"} | part)
        return self.request("message/send", message=message)


def generate() -> dict[str, bytes]:
    make = Generator(SEED)
    requests = [
        ("get-task", make.request("GetTask", id=make.identifier(), historyLength=5), COMPACT),
        ("send-small", make.send(make.text(PLAIN_WORDS, 20)), COMPACT),
        ("send-legacy", make.send_legacy(make.text(PLAIN_WORDS, 20)), COMPACT),
        ("send-chat", make.send(make.text(PLAIN_WORDS, 580)), COMPACT),
        ("send-code", make.send(make.text(CODE_SNIPPETS, 500, separator="")), COMPACT),
        ("send-unicode", make.send(make.text(NON_ASCII_WORDS, 1800)), COMPACT),
        ("send-escaped", make.send(make.text(NON_ASCII_WORDS, 900)), COMPACT | {"ensure_ascii": True}),
        ("send-data", make.send(make.table(700)), COMPACT),
        ("send-pretty", make.send(make.table(100)), {"indent": 2}),
        ("send-file", make.send(make.attachment(750_000)), COMPACT),
        ("send-parts", make.send(*(make.text(PLAIN_WORDS, make.random.randrange(2, 40)) for _ in range(200))), COMPACT),
        ("send-numbers", make.send(make.embedding(1536)), COMPACT),
        ("send-deep", make.send(make.tree(50)), COMPACT),
    ]
    return {name: json.dumps(request, **layout).encode() for name, request, layout in requests}


def replies() -> dict[str, list[bytes]]:
    """Each reply to a send, as its JSON-RPC responses: one, or one for each event of a stream."""
    make = Generator(SEED)
    call, task, context = (make.identifier() for _ in range(3))

    def finished(turns: int) -> dict:
        history = [make.message("ROLE_AGENT", make.text(PLAIN_WORDS, 60)) for _ in range(turns)]
        history = [message | {"contextId": context, "taskId": task} for message in history]
        return {
            "task": {"history": history, "id": task, "contextId": context, "status": {"state": "TASK_STATE_COMPLETED"}}
        }

    def token() -> dict:
        artifact = {"artifactId": "answer", "parts": [make.text(PLAIN_WORDS, 1)]}
        return {"artifactUpdate": {"taskId": task, "contextId": context, "artifact": artifact, "append": True}}

    results = {"task": [finished(1)], "history": [finished(200)], "tokens": [token() for _ in range(1000)]}
    return {
        name: [json.dumps({"jsonrpc": "2.0", "id": call, "result": result}, **COMPACT).encode() for result in each]
        for name, each in results.items()
    }


def event(response: bytes) -> bytes:
    return b"data: " + response + b"\n\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    folder = parser.parse_args().out_dir
    (folder / "replies").mkdir(parents=True, exist_ok=True)
    for name, body in generate().items():
        (folder / f"{name}.json").write_bytes(body)
    for name, responses in replies().items():
        (folder / f"replies/{name}.jsonl").write_bytes(b"\n".join(responses))


if __name__ == "__main__":
    main()
