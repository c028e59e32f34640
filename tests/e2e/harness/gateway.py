"""The gateway under test: $AGENTWICKET_BIN, with $AGENTWICKET_SERVE_ARGS appended to `serve`."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

from harness.process import PATIENCE_SECONDS, ROOT, Server

BINARY = Path(os.environ.get("AGENTWICKET_BIN", ROOT / "target/debug/agentwicket")).resolve()
REASON = "x-agentwicket-reason"


def configuration(*upstreams, resource=None, **settings):
    """One A2A agent. Upstreams are URLs or have a `url`; `resource` and `settings` add fields at each level."""
    urls = [getattr(upstream, "url", upstream) for upstream in upstreams]
    agent = {"name": "agent", "kind": "a2a_agent", "upstreams": urls, **(resource or {})}
    return {"listen": "127.0.0.1:0", "state": "memory", "resources": [agent], **settings}


def write_config(config, directory):
    path = directory / "agentwicket.json"
    path.write_text(json.dumps(config, indent=2))
    return path


def check(config, directory):
    command = [BINARY, "check", write_config(config, directory)]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def refusal(response, status):
    """Checks that the gateway itself refused with this HTTP status, and returns the JSON-RPC error."""
    assert response.status_code == status
    assert re.fullmatch(r"[a-z][a-z0-9_]*", response.headers[REASON])
    return response.json()["error"]


class Gateway(Server):
    def __init__(self, config, directory):
        extra = shlex.split(os.environ.get("AGENTWICKET_SERVE_ARGS", ""))
        super().__init__([BINARY, "serve", "--config", write_config(config, directory), *extra], directory)
