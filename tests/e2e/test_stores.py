"""Ledgers that outlive a gateway, and that several gateways share."""

import contextlib
import json
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import httpx
import pytest
import trustme

from harness import wire
from harness.gateway import REASON, check, configuration, refusal
from harness.process import wait_until
from harness.stores import AUTH, PASSWORD, Valkey, as_caller, exported


@pytest.fixture
def valkey(tmp_path):
    with Valkey(tmp_path) as server:
        yield server


@pytest.fixture(params=["sqlite", "valkey"])
def state(request, tmp_path):
    return request.getfixturevalue("valkey").url if request.param == "valkey" else f"sqlite:{tmp_path}/ledger.db"


@pytest.fixture
def send(http):
    return lambda gateway, who, **fields: http.post(
        gateway.url, content=wire.send_call(**fields), headers=as_caller(who)
    )


@pytest.fixture
def get(http):
    return lambda gateway, who, task: http.post(
        gateway.url, content=wire.call("GetTask", id=task), headers=as_caller(who)
    )


@contextlib.contextmanager
def load(work, threads=6):
    """Repeats `work` while the block runs. Gateways may be down meanwhile."""
    stop = threading.Event()

    def repeat(seed):
        random = Random(seed)
        while not stop.is_set():
            with contextlib.suppress(httpx.TransportError):
                work(random)

    with ThreadPoolExecutor(threads) as pool:
        running = [pool.submit(repeat, seed) for seed in range(threads)]
        try:
            yield
        finally:
            stop.set()
            for worker in running:
                worker.result()


def wait_for_more(items, count):
    goal = len(items) + count
    wait_until(lambda: len(items) >= goal, "more calls are answered")


def test_twenty_sigkills_lose_no_id_that_a_client_received(start_gateway, backend, send, get, tmp_path):
    settings = {"state": f"sqlite:{tmp_path}/ledger.db", "auth": AUTH}
    gateways, received = [start_gateway(backend, **settings)], []
    with load(lambda _: received.append(wire.sent_task_id(send(gateways[-1], "alice")))):
        for _ in range(20):
            wait_for_more(received, 25)
            gateways[-1].kill()
            gateways.append(start_gateway(backend, **settings))
    contexts = {line["id"] for line in exported(settings["state"]) if line["kind"] == "context"}
    for task in received:
        assert wire.fetched_task_id(get(gateways[-1], "alice", task)) == task
        assert f"context-{task}" in contexts


def test_three_gateways_hold_an_exact_quota(start_gateway, backend, send, state):
    quota = {"quota_requests_per_minute": 100}
    gateways = [start_gateway(backend, state=state, auth=AUTH, resource=quota) for _ in range(3)]
    with ThreadPoolExecutor(12) as pool:
        responses = pool.map(lambda gateway: send(gateway, "alice"), Random(1).choices(gateways, k=250))
        assert Counter(response.status_code for response in responses) == {200: 100, 429: 150}
    assert len(backend.calls) == 100
    assert wire.sent_task_id(send(gateways[0], "bob"))


def test_callers_racing_for_a_context_have_one_winner(start_gateway, backend, send, state):
    gateways = [start_gateway(backend, state=state, auth=AUTH) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for attempt in range(30):
            racers = zip(gateways, ["alice", "bob", "carol"], strict=True)
            calls = [pool.submit(send, gateway, who, contextId=f"wanted-{attempt}") for gateway, who in racers]
            codes = Counter(call.result().json().get("error", {}).get("code") for call in calls)
            assert codes == {None: 1, -32602: 2}
    assert len(backend.calls) == 30


def test_routes_and_owners_hold_while_gateways_restart_in_turn(start_gateway, start_backend, send, get, state):
    backends, made_by = [start_backend(), start_backend()], {}
    for backend in backends:

        def answer(exchange):
            call = json.loads(exchange.request.body)
            if call["method"] == "GetTask":
                task = wire.task(
                    call["params"]["id"], metadata={"mine": made_by[call["params"]["id"]] is exchange.server}
                )
                exchange.reply(wire.reply(task))
            else:
                made_by[task := wire.new_id()] = exchange.server
                exchange.reply(wire.reply({"task": wire.task(task)}))

        backend.on_call = answer
    gateways, finished = [start_gateway(*backends, state=state, auth=AUTH) for _ in range(3)], []

    def converse(random):
        owner, stranger = random.sample(["alice", "bob", "carol"], 2)
        task = wire.sent_task_id(send(random.choice(gateways), owner))
        assert get(random.choice(gateways), stranger, task).json()["error"]["code"] == -32001
        task = random.choice([(owner, task), *finished[:20]])
        assert get(random.choice(gateways), *task).json()["result"]["metadata"] == {"mine": True}
        finished.append(task)

    with load(converse):
        for index, stop in enumerate([signal.SIGTERM, signal.SIGKILL] * 3):
            wait_for_more(finished, 20)
            gateways[index % 3].process.send_signal(stop)
            gateways[index % 3] = start_gateway(*backends, state=state, auth=AUTH)
        wait_for_more(finished, 20)
    assert all(backend.calls for backend in backends)


@pytest.mark.parametrize("outage", ["killed", "frozen"])
def test_gateways_answer_503_without_valkey_and_recover(start_gateway, backend, valkey, send, get, outage):
    gateways = [start_gateway(backend, state=valkey.url, auth=AUTH) for _ in range(3)]
    task = wire.sent_task_id(send(gateways[0], "alice"))
    valkey.kill() if outage == "killed" else valkey.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(get, gateway, "alice", task) for gateway in gateways]
        for call in calls + [pool.submit(send, gateway, "alice") for gateway in gateways]:
            refusal(call.result(), 503)
            assert call.result().headers[REASON] == "ledger_unavailable"
    assert len(backend.calls) == 1

    valkey.start() if outage == "killed" else valkey.process.send_signal(signal.SIGCONT)
    for gateway in gateways:
        wait_until(lambda gateway=gateway: get(gateway, "alice", task).status_code == 200, "the gateway recovers")
        assert wire.fetched_task_id(get(gateway, "alice", task)) == task
        assert get(gateway, "bob", task).json()["error"]["code"] == -32001
        assert "the ledger failed" in gateway.log
        assert PASSWORD not in gateway.log


def test_new_task_takes_two_round_trips_and_a_follow_up_one(start_gateway, backend, valkey, send, get):
    gateway = start_gateway(backend, state=valkey.url, auth=AUTH, resource={"quota_requests_per_minute": 100})

    def round_trips(call):
        valkey.ask("CONFIG RESETSTAT")
        response = call()
        assert "result" in response.json()
        # Less the server's answer to the reset itself.
        return valkey.statistic("total_writes_processed") - 1, response

    trips, response = round_trips(lambda: send(gateway, "alice"))
    assert trips == 2
    task = wire.sent_task_id(response)
    assert round_trips(lambda: get(gateway, "alice", task))[0] == 1

    backend.on_call = lambda exchange: exchange.reply(wire.reply({"task": wire.task(task)}))
    assert round_trips(lambda: send(gateway, "alice", taskId=task, contextId=f"context-{task}"))[0] == 1
    assert round_trips(lambda: send(gateway, "alice", taskId=task))[0] == 1


def test_rediss_checks_the_certificate(start_gateway, backend, send, tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
    with Valkey(tmp_path, tls=tmp_path / "server.pem") as valkey:
        trustme.CA().cert_pem.write_to_path(tmp_path / "trusted.pem")
        with pytest.raises(RuntimeError, match="invalid peer certificate"):
            start_gateway(backend, state=valkey.url, auth=AUTH)
        authority.cert_pem.write_to_path(tmp_path / "trusted.pem")
        assert wire.sent_task_id(send(start_gateway(backend, state=valkey.url, auth=AUTH), "alice"))


@pytest.mark.parametrize(
    ("value", "is_valid"),
    [("sqlite:new.db", True), ("redis://127.0.0.1:1", True), ("sqlite:", False), (f"mysql://:{PASSWORD}@db", False)],
)
def test_check_reads_state_without_opening_it(backend, tmp_path, value, is_valid):
    done = check(configuration(backend, state=value), tmp_path)
    assert (done.returncode == 0) == is_valid, done.stderr
    assert is_valid or "state: expected" in done.stderr
    assert PASSWORD not in done.stderr
    assert not (tmp_path / "new.db").exists()
