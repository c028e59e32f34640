"""The servers and proxies in examples/, run outside the checkout on packages that pip and npm have installed."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import zipfile

import pytest

from harness import wire
from harness.client import Client
from harness.gateway import REASON
from harness.process import ROOT, wait_until
from harness.replica import RPC_PATH
from harness.stores import as_caller, key_of

EXAMPLES = ROOT / "examples"
ANN, BOB = as_caller("ann"), as_caller("bob")


def install_wheel(folder):
    """It has the library that the tests have built, where maturin would build another."""
    package, wheel = ROOT / "bindings-python/python/agentwicket", folder / "agentwicket-0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in filter(os.path.isfile, package.iterdir()):
            archive.write(file, f"agentwicket/{file.name}")
        archive.writestr("agentwicket-0.dist-info/METADATA", "Metadata-Version: 2.1\nName: agentwicket\nVersion: 0\n")
        archive.writestr("agentwicket-0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        archive.writestr("agentwicket-0.dist-info/RECORD", "")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--disable-pip-version-check", "--target", "app"]
    subprocess.run([*install, wheel], cwd=folder, check=True)
    return [sys.executable], ".py"


def install_tarball(folder):
    """Without `prepare`, which would make a release build."""
    shutil.copytree(ROOT / "bindings-node/dist", folder / "package/bindings-node/dist")
    manifest = json.loads((ROOT / "package.json").read_text())
    (folder / "package/package.json").write_text(json.dumps({**manifest, "scripts": {}}))
    (folder / "app/package.json").write_text("{}")
    (folder / "node_modules").symlink_to(ROOT / "tests/node_modules")
    subprocess.run(["npm", "pack", "--silent"], cwd=folder / "package", check=True)
    [tarball] = (folder / "package").glob("*.tgz")
    subprocess.run(["npm", "install", "--offline", "--no-audit", "--no-fund", tarball], cwd=folder / "app", check=True)
    return ["node"], ".mjs"


@pytest.fixture(scope="module", params=["python", "node"])
def run_example(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(EXAMPLES / request.param, folder / "app")
    for config in EXAMPLES.glob("*.yaml"):
        shutil.copy(config, folder / "app")
    program, extension = {"python": install_wheel, "node": install_tarball}[request.param](folder)

    @contextlib.contextmanager
    def run(name, **variables):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = probe.getsockname()
        variables |= {"PORT": str(address[1]), "ANN_KEY": key_of("ann"), "BOB_KEY": key_of("bob"), "PYTHONPATH": ""}
        process = subprocess.Popen([*program, name + extension], cwd=folder / "app", env=os.environ | variables)

        def is_listening():
            assert process.poll() is None
            with socket.socket() as connection:
                return connection.connect_ex(address) == 0

        try:
            wait_until(is_listening, "the example listens")
            yield f"http://127.0.0.1:{address[1]}"
        finally:
            process.kill()
            process.wait()

    return run


def test_server_keeps_each_callers_tasks_apart(run_example, http):
    with run_example("server") as url:
        task_id = wire.sent_task_id(http.post(url, content=wire.send_call(), headers=ANN))
        get = wire.call("GetTask", id=task_id)
        assert wire.fetched_task_id(http.post(url, content=get, headers=ANN)) == task_id
        assert http.post(url, content=get, headers=BOB).headers[REASON] == "task_not_found"
        assert http.post(url, content=get).status_code == 401
        assert "agentwicketApiKey" in http.get(url + wire.CARD_PATH).json()["securitySchemes"]


@pytest.mark.parametrize("agent_sdk", ["js"], indirect=True)
def test_proxy_spreads_tasks_and_follows_them(run_example, replicas, drivers, http):
    with run_example("proxy", REPLICA_A=replicas["a"].url, REPLICA_B=replicas["b"].url) as url:
        ann, asked = Client(drivers["js"], url, "JSONRPC", key_of("ann")), []
        while {task.replica for task in asked} != set(replicas):
            asked.append(ann.send("ask"))
        assert {task["id"] for task in ann.call("ListTasks")["tasks"]} == {task.task_id for task in asked}
        for task in asked:
            answer = list(ann.stream("stream", taskId=task.task_id, contextId=task.context_id))[-1]
            assert (answer.state, answer.replica) == ("COMPLETED", task.replica)
        foreign = http.post(url + RPC_PATH, content=wire.call("GetTask", id=task.task_id), headers=BOB)
        assert foreign.headers[REASON] == "task_not_found"


def test_proxy_passes_over_a_replica_that_is_down(run_example, backend, http):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with run_example("proxy", REPLICA_A=down, REPLICA_B=backend.url) as url:
            sent = {wire.sent_task_id(http.post(url, content=wire.send_call(), headers=ANN)) for _ in range(16)}
    assert len(sent) == len(backend.calls) == 16
    assert "x-api-key" not in backend.calls[0].headers


def test_the_manual_quotes_code_that_runs():
    sources = [*EXAMPLES.glob("*/server.*"), *EXAMPLES.glob("*/proxy.*"), *EXAMPLES.glob("*.yaml")]
    sources += [ROOT / "bindings-python/tests/test_asgi.py", ROOT / "bindings-node/tests/middleware.test.mjs"]
    running = {line.strip() for source in sources for line in source.read_text().splitlines()}
    blocks = re.findall(r"```(?:python|js|yaml)\n(.*?)```", (ROOT / "docs/middleware.md").read_text(), re.DOTALL)
    quoted = {line.strip() for block in blocks for line in block.splitlines()}
    assert quoted
    assert quoted <= running
