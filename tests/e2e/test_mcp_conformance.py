"""The official conformance suite gives the same result through the gateway as straight to a server."""

import json
import re
import subprocess
import sys

import pytest

from harness import mcp
from harness.process import E2E, Server

MODULES = E2E.parent / "node_modules"
# The suite needs Node.js 22.
SUITE = [MODULES / "node/bin/node", MODULES / "@modelcontextprotocol/conformance/dist/index.js", "server"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server([sys.executable, E2E / "agents/mcp_conformance.py"], tmp_path_factory.mktemp("server")) as running:
        yield running


def run_suite(url, revision, directory):
    """The status of each check, by scenario and ID. The exit code only says whether the server failed any."""
    command = [*SUITE, "--url", url + mcp.PATH, "--requirements", revision, "--output-dir", directory]
    subprocess.run(command, capture_output=True, timeout=100, check=False)
    statuses = {}
    for file in directory.glob("*/checks.json"):
        scenario = re.sub(r"-\d{4}-\d\d-\d\dT.*", "", file.parent.name)
        for check in json.loads(file.read_text()):
            if check["status"] != "INFO":
                statuses.setdefault((scenario, check["id"]), []).append(check["status"])
    return statuses


@pytest.mark.timeout(240)
@pytest.mark.parametrize(("revision", "least_passed"), [(mcp.SESSIONS, 77), (mcp.STATELESS, 161)])
def test_the_gateway_changes_no_result(server, start_gateway, tmp_path, revision, least_passed):
    # Patterns, rather than `*` alone, so that replies go through the filter.
    allowlists = dict.fromkeys(mcp.OPEN_ONLY, ("?*",))
    gateway = start_gateway(server.url + mcp.PATH, resource=mcp.resource(**allowlists))
    straight = run_suite(server.url, revision, tmp_path / "straight")
    assert run_suite(gateway.url, revision, tmp_path / "through") == straight
    assert sum(statuses.count("SUCCESS") for statuses in straight.values()) >= least_passed
