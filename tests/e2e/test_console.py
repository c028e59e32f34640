"""The console in Chromium. The steps and what they must show are in drivers/console.mjs."""

import json
import re
import shutil
import subprocess

import pytest

from harness import admin, wire
from harness.admin import key_of
from harness.gateway import BINARY
from harness.observed import Observed
from harness.process import E2E, ROOT, Server


def browse(scenario, **given):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "install chromium"
    command = ["node", E2E / "drivers/console.mjs", scenario, json.dumps(given | {"chromium": chromium})]
    subprocess.run(command, check=True)


@pytest.mark.timeout(150)
def test_operator_does_the_whole_workflow(start_gateway, backend, http):
    gateway = start_gateway(backend, **admin.settings())
    tokens = {"admin": key_of("olga"), "viewer": key_of("vera"), "caller": key_of("alice")}
    browse("workflow", url=Observed(gateway, http).url, upstream=backend.url, **tokens)
    assert backend.calls[0].headers["authorization"] == "Bearer upstream-secret-0123456789"
    assert "authorization" not in backend.calls[-1].headers


def test_demo_prints_an_address_and_a_token_that_work(tmp_path, http):
    with Server([BINARY, "demo", "--listen", "127.0.0.1:0"], tmp_path) as demo:
        text = ""
        while not (found := re.search(r"Console: +(\S+)\nToken: +(\S+)\n.* at (http\S+) ", text, re.DOTALL)):
            text += demo.process.stdout.readline() or pytest.fail(text)
        url, token, replica = found.groups()
        wire.sent_task_id(http.post(demo.url, content=wire.send_call()))
        browse("demo", url=url, upstream=replica, admin=token, caller=token)


def test_every_file_is_served_under_the_policy(start_gateway, backend, http):
    console = Observed(start_gateway(backend, **admin.settings()), http).url + "/console/"
    for file in (ROOT / "host/gateway/console").iterdir():
        if file.name != "tsconfig.json":
            response = http.get(console + file.name.removeprefix("index.html"))
            assert response.content == file.read_bytes(), file.name
            policy = response.headers["content-security-policy"]
            assert policy.startswith("default-src 'none';")
            assert not re.search(r"unsafe|\*|:", policy)
