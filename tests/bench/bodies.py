#!/usr/bin/env python3
"""Writes the A2A request bodies that the benchmarks use, one NAME.json each."""

import argparse
import base64
import json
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

    def attachment(self, size: int) -> dict:
        content = base64.b64encode(self.random.randbytes(size)).decode()
        return {"raw": content, "mediaType": "image/png", "filename": "ticket.png"}

    def request(self, method: str, **params: object) -> dict:
        return {"jsonrpc": "2.0", "id": self.identifier(), "method": method, "params": params}

    def message(self, role: str, part: dict) -> dict:
        # With the context last, finding it takes reading the whole part.
        return {"messageId": self.identifier(), "role": role, "parts": [part], "contextId": self.identifier()}

    def send(self, part: dict) -> dict:
        options = {"acceptedOutputModes": ["application/json", "text/plain"], "historyLength": 5}
        return self.request("SendMessage", message=self.message("ROLE_USER", part), configuration=options)

    def send_legacy(self, part: dict) -> dict:
        message = {"kind": "message"} | self.message("user", {"kind": "text"} | part)
        return self.request("message/send", message=message)


def generate(seed: int = 1) -> dict[str, bytes]:
    make = Generator(seed)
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
    ]
    return {name: json.dumps(request, **layout).encode() for name, request, layout in requests}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("seed", type=int, nargs="?", default=1)
    arguments = parser.parse_args()
    arguments.out_dir.mkdir(parents=True, exist_ok=True)
    for name, body in generate(arguments.seed).items():
        (arguments.out_dir / f"{name}.json").write_bytes(body)


if __name__ == "__main__":
    main()
