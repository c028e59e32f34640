"""Servers with the middleware in them. They read $AGENTWICKET_CONFIG, and run as $WORKERS processes.

With several workers an agent has a shared task store, and an MCP server has no sessions.
"""

import contextlib
import sys
from functools import partial

from harness.gateway import configuration, write_config
from harness.process import E2E, ROOT, Server
from harness.replica import Deployment, Replica

AGENTS = E2E / "agents"
SCRIPTS = {"a2a": AGENTS / "agent.mjs", "mcp": AGENTS / "mcp_server.mjs"}


class GuardedServer(Replica):
    def __init__(self, command, config, directory, workers=1):
        variables = {
            "AGENTWICKET_CONFIG": write_config(config, directory),
            "WORKERS": workers,
            "PYTHONPATH": ROOT / "bindings-python/python",
        }
        Server.__init__(self, ["env", *(f"{name}={value}" for name, value in variables.items()), *command], directory)
        self.name, self._taken = "a", 0


@contextlib.contextmanager
def middleware(protocol, workers, sdk, _replicas, directory, **settings):
    node = ["node", AGENTS / "cluster.mjs"] if workers > 1 else ["node"]
    command = [sys.executable, AGENTS / "guarded.py", protocol] if sdk == "python" else [*node, SCRIPTS[protocol], "a"]
    config = {"auth": "none", **configuration(**settings)}
    del config["state"]
    with GuardedServer(command, config, directory, workers) as server:
        yield Deployment(server.url, {server.name: server})
        print(server.log)


def guards(protocol):
    return {"middleware": partial(middleware, protocol, 1), "middleware_workers": partial(middleware, protocol, 4)}
