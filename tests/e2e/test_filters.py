"""Filter blocks as files, and the examples in docs/migration.md and docs/routing.md."""

import contextlib
import json
import re
import subprocess

import pytest

from harness import wire
from harness.client import Client
from harness.envoy import EXAMPLE, replace_once
from harness.gateway import BINARY
from harness.process import PATIENCE_SECONDS, ROOT, Server, wait_until
from harness.replica import Deployment

ENVOY_BLOCK = """
name: envoy.filters.http.a2a
typed_config:
  "@type": type.googleapis.com/envoy.extensions.filters.http.a2a.v3.A2a
  traffic_mode: REJECT
"""
PRAXIS_BLOCK = """
filter: a2a
task_routing:
  enabled: true
"""


def examples(page, language="yaml"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run(directory, text, *arguments, **options):
    (directory / "filter.yaml").write_text(text, encoding="utf-8", newline="")
    options |= {"cwd": directory, "capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.run([BINARY, *arguments], **options)


@pytest.fixture
def serve(tmp_path):
    """Serves a file, with these backends in place of the ports from 9001 on."""

    def start(text, *backends, flags=()):
        text = re.sub(r"http://127.0.0.1:900(\d)", lambda port: backends[int(port[1]) - 1].url, text)
        (tmp_path / "filter.yaml").write_text(text)
        command = [BINARY, "serve", "--config", "filter.yaml", "--listen", "127.0.0.1:0", "--state", "memory", *flags]
        return stack.enter_context(Server(command, tmp_path))

    with contextlib.ExitStack() as stack:
        yield start


@pytest.mark.parametrize("block", [ENVOY_BLOCK, PRAXIS_BLOCK], ids=["envoy", "praxis"])
def test_sdk_finds_the_card_and_streams_through_a_block(serve, replicas, drivers, client_sdk, block):
    # Envoy's filter keeps no routes, so it has one replica.
    used = replicas if block == PRAXIS_BLOCK else {"a": replicas["a"]}
    deployment = Deployment(serve(block, flags=[f"--a2a={it.url}" for it in used.values()]).url, replicas)
    client = Client(drivers[client_sdk], deployment.url, "JSONRPC")
    for _ in range(4):
        last = list(client.stream("stream"))[-1]
        deployment.take_called()
        assert client.get(last.task_id).replica == last.replica
        assert deployment.take_called() == {last.replica}


def test_whole_envoy_file_lists_what_is_left_out(tmp_path):
    entry = "".join(f"{' ' * 20}{line}\n" for line in ENVOY_BLOCK.strip().split("\n"))
    text = replace_once((EXAMPLE / "envoy.yaml").read_text(), "http_filters:\n", f"http_filters:\n{' ' * 18}-\n{entry}")
    result = run(tmp_path, text, "check", "filter.yaml", "--a2a", "http://127.0.0.1:9001")
    assert result.returncode == 0, result.stderr
    left_out = {line.removeprefix("left out of the config: ") for line in result.stderr.splitlines()}
    manager = "static_resources.listeners[0].filter_chains[0].filters[0].typed_config"
    parts = ["access_log", "route_config", "http_filters[1]", "http_filters[2]"]
    assert left_out == {"static_resources.clusters", "static_resources.listeners[0].address"} | {
        f"{manager}.{part}" for part in parts
    }


def test_error_in_a_block_names_its_line_in_a_file_saved_on_windows(tmp_path):
    text = "\ufeff" + ENVOY_BLOCK.replace("REJECT", "DROP").replace("\n", "\r\n")
    result = run(tmp_path, text, "check", "filter.yaml")
    assert "filter.yaml:5: typed_config.traffic_mode: expected one of PASS_THROUGH, REJECT" in result.stderr


def test_migration_example_with_native_settings_beside_the_block(serve, backend, http, tmp_path):
    gateway, log = serve(examples("migration.md")[0], backend), tmp_path / "access.jsonl"
    assert wire.fetched_task_id(http.post(gateway.url, content=wire.call("GetTask", id="t"))) == "t"
    wait_until(lambda: log.read_text().endswith("\n"), "the call is logged")
    assert json.loads(log.read_text())["attributes"] == {"params.id": "t"}
    assert http.get(gateway.url + "/other").text == "Only A2A traffic is allowed"


def test_migration_example_with_a_block_under_a_resource(serve, start_backend, http):
    url = serve(examples("migration.md")[1], *(backends := [start_backend(), start_backend()])).url + "/support"
    task_id = wire.sent_task_id(http.post(url, content=wire.send_call()))
    wire.fetched_task_id(http.post(url, content=wire.call("GetTask", id=task_id)))
    [owner] = [backend for backend in backends if backend.calls]
    assert owner.calls[1].headers["x-praxis-a2a-route-cluster"] == owner.url


def test_routing_example_sends_new_work_by_route_and_follow_ups_to_the_owner(serve, start_backend, http):
    backends = [start_backend() for _ in range(3)]
    url = serve(examples("routing.md")[0], *backends).url
    gold = wire.call("SendMessage", message=wire.message("hello"), metadata={"tier": "gold"})
    task_id = wire.sent_task_id(http.post(url, content=gold))
    for body in (wire.send_call(), wire.stream_call(), wire.call("GetTask", id=task_id)):
        assert http.post(url, content=body).is_success
    labels = [[(it.headers["x-a2a-method"], it.headers.get("x-a2a-task-id")) for it in one.calls] for one in backends]
    assert labels == [
        [("SendMessage", None)],
        [("SendMessage", None), ("GetTask", task_id)],
        [("SendStreamingMessage", None)],
    ]


def test_routing_example_of_metadata(tmp_path):
    arguments = ["inspect", "--json", "--config", "filter.yaml"]
    report = run(tmp_path, examples("routing.md")[1], *arguments, input=wire.send_call().decode())
    assert json.loads(json.loads(report.stdout)["metadata"]) == json.loads(examples("routing.md", "json")[0])
