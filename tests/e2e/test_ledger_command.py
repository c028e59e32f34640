"""`agentwicket ledger`, beside running gateways."""

import json
import re
import select
import shlex
import subprocess

import pytest

from harness import admin, wire
from harness.gateway import BINARY, configuration, write_config
from harness.observed import Observed
from harness.process import ROOT
from harness.stores import AUTH, Valkey, as_caller, exported, ledger


@pytest.fixture(params=["sqlite", "valkey"])
def state(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:{tmp_path}/ledger.db"
    else:
        with Valkey(tmp_path) as valkey:
            yield valkey.url


@pytest.fixture
def call(start_gateway, backend, http, state):
    gateway = start_gateway(backend, state=state, auth=AUTH)
    return lambda who, body: http.post(gateway.url, content=body, headers=as_caller(who)).json()


def seed(task, principal="alice", tenant="acme", **fields):
    owner = {"issuer": "api-key", "tenant": tenant, "principal": principal}
    return wire.encode({"version": 1, "resource": "agent", "id": task, "owner": owner, **fields}) + b"\n"


def test_seeding_gives_a_task_and_its_context_an_owner(call, state):
    assert call("alice", wire.call("GetTask", id="old"))["error"]["code"] == -32001
    saved_on_windows = b"\xef\xbb\xbf" + (seed("old", context="context-old") + b"\n").replace(b"\n", b"\r\n")
    assert ledger("import", "--state", state, given=saved_on_windows).returncode == 0
    assert call("bob", wire.send_call(contextId="context-old"))["error"]["code"] == -32602
    assert call("bob", wire.call("GetTask", id="old"))["error"]["code"] == -32001
    assert call("alice", wire.call("GetTask", id="old"))["result"]["id"] == "old"

    taken = ledger("import", "--state", state, given=seed("new", "bob") + seed("old", "bob"))
    assert taken.returncode == 1
    assert "line 2: this ID has another owner" in taken.stderr
    assert json.loads(ledger("show", "old", "--state", state).stdout)["owner"]["principal"] == "alice"
    assert ledger("show", "ol*", "--state", state).returncode == 1


def test_empty_context_is_none(tmp_path):
    state = f"sqlite:{tmp_path}/ledger.db"
    assert ledger("import", "--state", state, given=seed("old", context="")).returncode == 0
    assert [(line["id"], line.get("context")) for line in exported(state)] == [("old", None)]


def test_forget_erases_one_user_and_no_namesake(call, state):
    tasks = {who: call(who, wire.send_call())["result"]["task"]["id"] for who in ("alice", "bob")}
    ledger("import", "--state", state, given=seed("elsewhere", tenant="other"))
    unclear = ledger("forget", "--principal", "alice", "--state", state)
    assert unclear.returncode == 1
    assert "--tenant" in unclear.stderr
    assert "erased 2 records" in ledger("forget", "--principal", "alice", "--tenant", "acme", "--state", state).stderr
    assert call("alice", wire.call("GetTask", id=tasks["alice"]))["error"]["code"] == -32001
    assert call("alice", wire.call("ListTasks"))["result"].get("totalSize", 0) == 0
    assert {line["id"] for line in exported(state)} == {"elsewhere", tasks["bob"], f"context-{tasks['bob']}"}


def test_forget_takes_the_user_out_of_stored_operations(backend, http, state, tmp_path):
    def forget(*arguments):
        return ledger("forget", "--state", state, "--principal", *arguments)

    def principals(**query):
        return [operation["principal_id"] for operation in observed.operations(**query)]

    config = admin.settings(state=state)
    config["auth"]["api_keys"].append({"key": admin.key_of("namesake"), "principal": "alice", "tenant": "rival"})
    with admin.Control(config, tmp_path, http) as control:
        observed, resource = Observed(control, http), control.create(admin.agent(backend.url))
        theirs = control.create(admin.agent(backend.url), who="rita", gateway="theirs")
        unknown = wire.call("GetTask", id="unknown")
        control.send(theirs, "namesake", unknown)
        task = wire.sent_task_id(control.send(resource, "alice"))
        control.send(resource, "bob")
        control.send(resource, "vera", unknown)
        before = observed.operations(3)

        assert "choose with --tenant" in forget("alice").stderr
        assert observed.operations() == before
        assert "erased 2 records, and the user's name from 1 operations" in forget("alice", "--tenant", "acme").stderr
        after = observed.operations()
        assert after[:2] == before[:2]
        assert (after[2]["id"], after[2]["outcome"]) == (before[2]["id"], "ok")
        assert task not in json.dumps(after)
        assert principals() == principals(resource_id=resource["id"]) == ["vera", "bob", None]
        assert principals(gateway="theirs", who="rita") == ["alice"]

        # She was only ever refused, and so has no records.
        assert forget("vera").returncode == 0
        assert principals() == [None, "bob", None]
        assert "no record of this principal" in forget("vera").stderr


def test_export_and_import_lose_nothing(call, state, tmp_path_factory):
    made = [call("alice", wire.send_call())["result"]["task"]["id"] for _ in range(20)]
    directory = tmp_path_factory.mktemp("other")
    with Valkey(directory) as valkey:
        other = valkey.url if state.startswith("sqlite") else f"sqlite:{directory}/ledger.db"
        assert ledger("export", directory / "dump", "--state", state).returncode == 0
        assert ledger("export", directory / "dump", "--state", state).returncode == 1
        assert ledger("import", directory / "dump", "--state", other).returncode == 0
        copy = exported(other)
    assert [line["id"] for line in copy if line["kind"] == "task"] == made
    assert sorted(copy, key=str) == sorted(exported(state), key=str)


def test_published_resources_move_with_their_tokens_and_owners(backend, http, tmp_path):
    def start(state):
        return admin.Control(admin.settings({"encryption_keys": ["5a" * 32]}, state=state), tmp_path, http)

    def move():
        dump = ledger("export", "--state", old).stdout
        assert b"upstream-secret" not in dump
        return ledger("import", "--state", valkey.url, given=dump)

    old = f"sqlite:{tmp_path}/ledger.db"
    with Valkey(tmp_path) as valkey, start(old) as before:
        resource = before.create(admin.agent(backend.url, upstream_bearer_token="upstream-secret"))
        read = wire.call("GetTask", id=wire.sent_task_id(before.send(resource)))
        assert move().returncode == 0
        resource = before.patch(resource, name="renamed")
        assert move().returncode == 0
        with start(valkey.url) as after:
            assert after.ask("GET", resource).json()["name"] == "renamed"
            assert after.send(resource, "bob", read).json()["error"]["code"] == -32001
            assert wire.fetched_task_id(after.send(resource, "alice", read))
            assert backend.calls[-1].headers["authorization"] == "Bearer upstream-secret"
            for gateway in before, after:
                gateway.create(admin.tools(backend.url, name="twin"))
        assert "another published resource has this one's name" in move().stderr


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "EOF"),
        (seed("t", version=2, novelty=1), "version 2"),
        (seed("t", contextId="c"), "unknown field `contextId`"),
        (seed("t", resource="agnet"), "no resource"),
        (seed("t", owner={"tenant": "acme", "principal": "alice"}), "`issuer`"),
        (b'{"version": 1, "resource": "agent", "id": "t"}', "missing field `owner`"),
        (seed("t").decode().encode("utf-16"), "UTF-8"),
        (seed("t" * 2**20), "1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_line_is_named_and_earlier_ones_are_kept(tmp_path, line, cause):
    state = f"sqlite:{tmp_path}/ledger.db"
    config = write_config(configuration("http://127.0.0.1:1", state=state), tmp_path)
    done = ledger("import", "--config", config, given=seed("good") + line)
    assert done.returncode == 1
    assert re.search(f"line 2: .*{cause}", done.stderr), done.stderr
    assert [line["id"] for line in exported(state)] == ["good"]


def test_long_import_reports_progress(tmp_path):
    command = [BINARY, "ledger", "import", "--state", f"sqlite:{tmp_path}/ledger.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while not select.select([process.stderr], [], [], 0.1)[0]:
            process.stdin.write(b"".join(seed(wire.new_id()) for _ in range(100)))
        assert re.fullmatch(rb"imported \d+ records so far\n", process.stderr.readline())
        process.communicate()
    assert process.returncode == 0


def test_reading_makes_no_ledger(tmp_path):
    assert "no ledger at" in ledger("export", cwd=tmp_path).stderr
    assert "in memory" in ledger("export", "--state", "memory").stderr
    assert not list(tmp_path.iterdir())


def test_examples_in_the_manual_work(tmp_path):
    manual = (ROOT / "docs/state.md").read_text()
    (tmp_path / "owners.jsonl").write_text(re.search(r"```jsonl\n(.*?)```", manual, re.DOTALL)[1])
    commands = re.findall(r"^agentwicket ledger (.*)", manual, re.MULTILINE)
    assert len(commands) == 5
    with Valkey(tmp_path) as valkey:
        for command in commands:
            done = ledger(*shlex.split(command.replace("$VALKEY_URL", valkey.url), comments=True), cwd=tmp_path)
            assert done.returncode == 0, done.stderr
        assert {line["id"] for line in exported(valkey.url)} == {"task-17", "context-4"}
