"""A full disk, a corrupt ledger, no file descriptors left, and a key server that misbehaves."""

import contextlib
import resource
import sqlite3

import httpx
import pytest

from harness import wire
from harness.faults import MIB, connect, limited, memory_cap
from harness.gateway import BINARY, REASON, configuration, refusal, write_config
from harness.process import Server, wait_until
from harness.stores import AUTH, as_caller
from harness.tokens import Issuer, bearer

CAP_MIB = 32


@pytest.fixture
def http(open_http):
    return open_http(headers={**wire.HEADERS, **as_caller("alice")}, limits=httpx.Limits(keepalive_expiry=60))


@pytest.fixture
def send(http):
    return lambda gateway: http.post(gateway.url, content=wire.send_call())


@pytest.fixture
def get(http):
    return lambda gateway, task: http.post(gateway.url, content=wire.call("GetTask", id=task))


@pytest.fixture
def start_after(backend, tmp_path):
    """Starts a gateway with the default `state` from a shell that first runs a command."""
    config = configuration(backend, auth=AUTH)
    del config["state"]
    serve = [BINARY, "serve", "--config", write_config(config, tmp_path)]
    return lambda command: Server(["sh", "-c", f'{command}; exec "$@"', "sh", *serve], tmp_path)


def test_full_disk_refuses_new_work_and_loses_nothing(start_after, backend, send, get, tmp_path):
    # With this signal ignored, a write past the limit fails as it does on a full disk.
    with start_after("trap '' XFSZ") as gateway, memory_cap(gateway, CAP_MIB):
        tasks = [wire.sent_task_id(send(gateway))]
        with limited(gateway, resource.RLIMIT_FSIZE, (tmp_path / "agentwicket.db-wal").stat().st_size + 100_000):
            while (response := send(gateway)).status_code == 200:
                tasks.append(wire.sent_task_id(response))
            assert refusal(response, 503)
            assert response.headers[REASON] == "ledger_unavailable"
            assert "agentwicket.db: disk I/O error" in gateway.log
            calls = len(backend.calls)
            assert [send(gateway).status_code for _ in range(5)] == [503] * 5
            assert len(backend.calls) == calls
            assert wire.fetched_task_id(get(gateway, tasks[0]))
        with limited(gateway, resource.RLIMIT_FSIZE, 0):
            assert send(gateway).status_code == 503, "not even the log can be written"
        tasks.append(wire.sent_task_id(send(gateway)))
    with start_after("true") as gateway:
        assert [wire.fetched_task_id(get(gateway, task)) for task in tasks] == tasks


def test_corrupt_ledger_lets_nobody_through_until_it_is_restored(start_after, backend, send, get, tmp_path):
    ledger = tmp_path / "agentwicket.db"

    def fold_log_and_drop_caches():
        with contextlib.closing(sqlite3.connect(ledger)) as database:
            [version] = database.execute("PRAGMA user_version").fetchone()
            database.executescript(f"PRAGMA user_version = {version}; PRAGMA wal_checkpoint(TRUNCATE)")

    with start_after("true") as gateway, memory_cap(gateway, CAP_MIB):
        task = wire.sent_task_id(send(gateway))
        fold_log_and_drop_caches()
        backup = ledger.read_bytes()
        page = backup.index(task.encode()) // 4096 * 4096
        ledger.write_bytes(backup[:page] + b"\xee" * 4096 + backup[page + 4096 :])
        fold_log_and_drop_caches()
        for response in get(gateway, task), send(gateway):
            assert refusal(response, 503)
            assert response.headers[REASON] == "ledger_unavailable"
        assert "agentwicket.db: this ledger is corrupt" in gateway.log
        assert len(backend.calls) == 1
    with pytest.raises(RuntimeError, match=r"error: .*corrupt.*restore it from a backup"):
        start_after("true")

    for file in tmp_path.glob("agentwicket.db-*"):
        file.unlink()
    ledger.write_bytes(backup)
    with start_after("true") as gateway:
        assert wire.fetched_task_id(get(gateway, task)) == task


def test_low_soft_limit_on_descriptors_is_raised(start_after):
    with start_after("ulimit -S -n 64") as gateway:
        soft, hard = resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE)
    assert soft == hard > 64


def test_running_out_of_descriptors_is_reported_and_survived(start_after, backend, send):
    # With no idle connection to the backend, each call needs a new descriptor.
    reply = wire.reply({"task": wire.task("t")})
    backend.on_call = lambda exchange: exchange.reply(reply, headers={"Connection": "close"})
    with start_after("true") as gateway, memory_cap(gateway, CAP_MIB):
        assert wire.sent_task_id(send(gateway))
        with limited(gateway, resource.RLIMIT_NOFILE, 64):
            with contextlib.ExitStack() as stack:
                for _ in range(100):
                    stack.enter_context(connect(gateway))
                wait_until(lambda: "cannot accept a connection: Too many open files" in gateway.log, "they run out")
                wait_until(lambda: send(gateway).status_code == 503, "a call on an open connection is refused")
                assert "until it is back: Too many open files" in gateway.log
            wait_until(lambda: send(gateway).content == reply, "the gateway recovers")


@pytest.mark.parametrize(
    ("status", "body"), [(500, b"{}"), (200, b"<html>"), (200, b" " * 48 * MIB)], ids=["error", "not JSON", "endless"]
)
def test_bad_key_server_gives_503_until_it_mends(start_gateway, start_backend, backend, http, tmp_path, status, body):
    issuer, keys = Issuer(tmp_path), start_backend()
    keys.on_call = lambda exchange: exchange.reply(body, status)
    gateway = start_gateway(backend, auth={"jwt": {**issuer.settings, "jwks": f"{keys.url}/keys"}})

    def send():
        return http.post(gateway.url, content=wire.send_call(), headers=bearer(issuer.token()))

    with memory_cap(gateway, CAP_MIB):
        assert {send().headers[REASON] for _ in range(20)} == {"identity_unavailable"}
    assert f"the keys of {issuer.name} cannot be read" in gateway.log
    keys.on_call = lambda exchange: exchange.reply(issuer.file.read_bytes())
    wait_until(lambda: send().status_code == 200, "the keys are read")
