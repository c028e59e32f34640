"""Replicas of the scripted agent, built on the official SDKs.

A message's text picks what the agent does. Every text that it sends starts with the replica's name and a colon.

    reply    answers with a message and makes no task
    ask      stops at input-required
    stream   sends three artifacts and completes
    work     sends a numbered artifact every 20 ms until it is canceled
    other    completes at once
"""

import json
import sys
from dataclasses import dataclass
from urllib.request import ProxyHandler, build_opener

from harness.process import E2E, Server
from harness.wire import Request

COMMANDS = {"python": [sys.executable, E2E / "agents/agent.py"], "js": ["node", E2E / "agents/agent.mjs"]}
RPC_PATH, REST_PATH = "/a2a/rpc", "/a2a/rest"


class Replica(Server):
    def __init__(self, sdk, name, directory):
        super().__init__([*COMMANDS[sdk], name], directory)
        self.name = name
        self._taken = 0

    def take_calls(self):
        """The requests received since the last take, apart from fetches of the public card."""
        with build_opener(ProxyHandler({})).open(f"{self.url}/_test/requests?from={self._taken}") as response:
            entries = json.load(response)
        self._taken += len(entries)
        requests = [Request(**{**entry, "body": entry["body"].encode()}) for entry in entries]
        return [request for request in requests if not request.is_for_card]


@dataclass
class Deployment:
    """A gateway at `url`, in front of replicas by name."""

    url: str
    replicas: dict[str, Replica]

    def take_called(self):
        """The names of the replicas that were called since the last take."""
        return {name for name, replica in self.replicas.items() if replica.take_calls()}
