"""The ways to put the engine in front of the scripted agent. The ownership tests run against each.

A guard is a context manager. It takes the agent's SDK, its running replicas, a folder, and the arguments of
`configuration`, and gives a `Deployment`. One that lives inside the agent starts replicas of its own.
"""

import contextlib

from harness import embedded
from harness.gateway import Gateway, configuration
from harness.replica import Deployment


@contextlib.contextmanager
def gateway(_sdk, replicas, directory, **settings):
    with Gateway(configuration(*replicas.values(), **settings), directory) as running:
        yield Deployment(running.url, replicas)


GUARDS = {"gateway": gateway, **embedded.guards("a2a")}
