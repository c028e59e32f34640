"""Published resources in each store: uniqueness, crashes, fleets, and the secrecy of upstream tokens."""

import base64
import contextlib
import signal
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.admin import Control, agent, faults, settings, tools
from harness.gateway import write_config
from harness.process import wait_until
from harness.stores import Valkey

TOKEN = "upstream-token-5f2c9d41e8"
OLD_KEY, NEW_KEY = "a" * 64, "b" * 64


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:{tmp_path}/state.db"


@pytest.fixture(params=["sqlite", "valkey"])
def config(request):
    """Settings that several gateways can share."""
    store = request.getfixturevalue(request.param)
    return (
        settings(state=store) if request.param == "sqlite" else settings({"encryption_keys": OLD_KEY}, state=store.url)
    )


@pytest.fixture
def start(tmp_path, http):
    started = []

    def start(config):
        (directory := tmp_path / f"gateway-{len(started)}").mkdir()
        started.append(Control(config, directory, http))
        return started[-1]

    yield start
    for control in started:
        control.kill()
        print(control.log)


def at_once(jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: job(), jobs))


def check_uniqueness(nodes, url):
    def race(make):
        jobs = [lambda node=node: node.ask("POST", json=make()) for node in nodes * 6]
        won, *lost = sorted(at_once(jobs), key=lambda response: response.status_code)
        assert won.status_code == 201
        return won.json(), {field for response in lost for field in faults(response, 409)}

    named, fields = race(lambda: tools(url, name="one"))
    assert fields == {"name"}
    hosted, fields = race(lambda: agent(url, discovery_host="one.test"))
    assert fields == {"discovery_host"}

    node, theirs = nodes[0], {"who": "rita", "gateway": "theirs"}
    node.create(tools(url, name="one"), **theirs)
    assert faults(node.ask("POST", json=agent(url, discovery_host="ONE.test"), **theirs), 409) == ["discovery_host"]
    assert faults(node.ask("PATCH", hosted, json={"name": "one"}), 409) == ["name"]
    assert faults(node.ask("POST", json=tools(url, name=hosted["name"])), 409) == ["name"]
    node.ask("DELETE", named)
    node.patch(hosted, name="one", discovery_host="two.test")
    node.create(agent(url, name=hosted["name"], discovery_host="one.test"))


def test_names_and_hosts_are_unique_in_memory(start, backend):
    check_uniqueness([start(settings())] * 2, backend.url)


def test_names_and_hosts_are_unique_across_processes(start, config, backend):
    check_uniqueness([start(config), start(config)], backend.url)


def test_changes_at_the_same_time_all_stand(start, config, backend):
    nodes = [start(config), start(config)]
    made = nodes[0].create(agent(backend.url))
    changes = {"description": "d", "max_concurrency": 2, "timeout_seconds": 3, "agent_version": "4", "enabled": False}
    at_once([lambda i=i, key=key: nodes[i % 2].patch(made, **{key: changes[key]}) for i, key in enumerate(changes)])
    assert nodes[1].ask("GET", made).json().items() >= changes.items()


def test_a_change_reaches_a_gateway_that_is_not_asked_about_it(start, config, backend):
    writer, other = start(config), start(config)
    made = writer.create(agent(backend.url, upstream_bearer_token=TOKEN))
    wait_until(lambda: other.send(made).status_code == 200, "it is published")
    assert backend.calls[-1].headers["authorization"] == f"Bearer {TOKEN}"
    writer.ask("DELETE", made)
    wait_until(lambda: other.send(made).status_code == 404, "it is withdrawn")


def test_resources_survive_sigkill_and_their_token_is_nowhere_to_be_read(start, config, backend, tmp_path):
    first = start(config)
    made, deleted = first.create(agent(backend.url, upstream_bearer_token=TOKEN)), first.create(tools(backend.url))
    first.ask("DELETE", deleted)
    for wrong in [{"name": ""}, {"upstream_bearer_token": TOKEN + " x"}, {"enabled": TOKEN}]:
        faults(first.ask("PATCH", made, json={"upstream_bearer_token": TOKEN, **wrong}))
    made = first.patch(made, description="the last word")
    first.kill()

    second = start(config)
    assert second.ask("GET").json() == [{**made, "url": f"{second.url}/a2a/{made['id']}"}]
    answered = second.send(made)
    assert (answered.status_code, backend.calls[-1].headers["authorization"]) == (200, f"Bearer {TOKEN}")

    stored = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert b"the last word" in stored
    everything = stored + "".join([*first.answers, *second.answers, answered.text]).encode()
    for spelling in TOKEN.encode(), TOKEN.encode().hex().encode(), base64.b64encode(TOKEN.encode())[:-4]:
        assert spelling not in everything


def test_a_token_stays_with_its_host(start, start_backend, monkeypatch):
    monkeypatch.setenv("SECRET", "from-the-environment")
    control, first, second = start(settings()), start_backend(), start_backend()
    made = control.create(agent(first.url, upstream_bearer_token="${SECRET}"))

    def sent(backend, **fields):
        has_token = control.patch(made, **fields)["has_upstream_bearer_token"]
        assert control.send(made).status_code == 200
        assert has_token == ("authorization" in backend.calls[-1].headers)
        return backend.calls[-1].headers.get("authorization")

    assert sent(first, upstream_url=first.url + "/other") == "Bearer ${SECRET}"
    assert sent(second, upstream_url=second.url) is None
    assert sent(first, upstream_url=first.url) is None
    control.patch(made, upstreams=[first.url, second.url], upstream_bearer_token=TOKEN)
    assert sent(second, upstreams=[second.url]) == f"Bearer {TOKEN}"
    assert not control.patch(made, upstreams=[first.url, second.url])["has_upstream_bearer_token"]
    control.patch(made, upstream_url=first.url, upstream_bearer_token=TOKEN)
    assert sent(first, upstream_bearer_token=None) is None


def test_a_single_node_makes_a_private_key_and_says_when_it_is_lost(start, sqlite, backend, tmp_path):
    made = start(settings(state=sqlite)).create(agent(backend.url, upstream_bearer_token=TOKEN))
    key = tmp_path / "state.db.key"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600
    key.unlink()

    control = start(settings(state=sqlite))
    assert "no encryption key" in control.ask("GET", made).json()["problem"]
    assert (control.send(made).status_code, backend.calls, made["id"] in control.log) == (404, [], True)
    assert "problem" not in control.patch(made, upstream_bearer_token=TOKEN)
    assert control.send(made).status_code == 200


def test_a_key_is_rotated_by_reloading(start, sqlite, backend, tmp_path):
    file = tmp_path / "keys"
    file.write_text(OLD_KEY)
    control = start(settings({"encryption_key_file": str(file)}, state=sqlite))
    made = control.create(agent(backend.url, upstream_bearer_token=TOKEN))

    def reload(keys, outcome):
        file.write_text(keys, encoding="utf-8-sig")
        control.process.send_signal(signal.SIGHUP)
        wait_until(lambda: outcome in control.log, outcome)
        assert control.send(made).status_code == 200

    reload(NEW_KEY, "could no longer be served")
    reload(f"{NEW_KEY}\r\n{OLD_KEY}\r\n", "moved to the first encryption key: 1")
    later = start(settings({"encryption_keys": [NEW_KEY]}, state=sqlite))
    assert (later.send(made).status_code, backend.calls[-1].headers["authorization"]) == (200, f"Bearer {TOKEN}")


def test_a_fleet_with_no_key_takes_no_token(start, valkey, backend):
    control = start(settings(state=valkey.url))
    assert faults(control.ask("POST", json=tools(backend.url, upstream_bearer_token=TOKEN))) == [
        "upstream_bearer_token"
    ]
    control.create(tools(backend.url))


def test_a_token_is_not_sent_to_a_host_that_was_written_into_the_store(start, sqlite, start_backend, tmp_path):
    first, second = start_backend(), start_backend()
    made = start(settings(state=sqlite)).create(agent(first.url, upstream_bearer_token=TOKEN))
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database, database:
        database.execute("UPDATE resources SET text = replace(text, ?, ?)", (first.url, second.url))
    assert (start(settings(state=sqlite)).send(made).status_code, second.connections) == (404, [])


def test_a_resource_of_a_newer_format_is_left_alone(start, sqlite, backend, tmp_path):
    first = start(settings(state=sqlite))
    newer, kept = first.create(agent(backend.url)), first.create(agent(backend.url))
    with contextlib.closing(sqlite3.connect(tmp_path / "state.db")) as database, database:
        database.execute("UPDATE resources SET text = json_set(text, '$.format', 2) WHERE id = ?", [newer["id"]])
    control = start(settings(state=sqlite))
    assert [control.send(it).status_code for it in (newer, kept)] == [404, 200]
    assert "it has format 2; upgrade agentwicket" in control.log


def test_a_gateway_follows_a_store_that_was_down_or_emptied(start, valkey, backend):
    control = start(settings(state=valkey.url))
    made = control.create(agent(backend.url))
    valkey.kill()
    assert faults(control.ask("POST", json=tools(backend.url)), 503) == []
    valkey.start()
    wait_until(lambda: control.send(made).status_code == 200, "the store is back")
    valkey.ask("FLUSHALL")
    wait_until(lambda: control.send(made).status_code == 404, "the resource is gone")


def test_a_gateway_serves_only_the_gateways_that_its_config_lists(start, sqlite, backend):
    made = start(settings(state=sqlite)).create(agent(backend.url))
    control = start(settings({"gateways": [{"id": "main", "tenant": "rival"}]}, state=sqlite))
    assert [control.send(made, who).status_code for who in ("alice", "rita")] == [404, 404]
    assert control.ask("GET", who="rita").json() == []
    write_config(settings(state=sqlite), control.directory)
    control.process.send_signal(signal.SIGHUP)
    wait_until(lambda: control.send(made).status_code == 200, "the gateway is listed")
