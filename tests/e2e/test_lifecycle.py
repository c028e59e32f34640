"""Starting and stopping."""

import socket
from concurrent.futures import ThreadPoolExecutor

from harness import wire
from harness.backend import Gate, answer_with_task
from harness.gateway import check, configuration
from harness.process import PATIENCE_SECONDS, wait_until


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_sigterm_lets_a_running_call_finish(gateway, backend, http):
    arrived, released = Gate(), Gate()

    def answer_late(exchange):
        arrived.set()
        released.wait()
        answer_with_task(exchange)

    backend.on_call = answer_late
    with ThreadPoolExecutor() as pool:
        response = pool.submit(http.post, gateway.url, content=wire.send_call())
        arrived.reach()
        gateway.process.terminate()
        wait_until(lambda: not is_listening(gateway.port), "the gateway stops accepting")
        released.set()
        assert wire.sent_task_id(response.result())
    assert gateway.process.wait(PATIENCE_SECONDS) == 0


def test_idle_connection_does_not_hold_up_the_exit(gateway, http):
    assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
    gateway.process.terminate()
    assert gateway.process.wait(PATIENCE_SECONDS) == 0


def test_public_address_needs_an_auth_setting(backend, tmp_path):
    config = configuration(backend, listen="0.0.0.0:8080", public_url="https://gw.example")
    refused = check(config, tmp_path)
    assert refused.returncode != 0
    assert "auth" in (refused.stdout + refused.stderr).replace(str(tmp_path), "")
    accepted = check({**config, "auth": "none"}, tmp_path)
    assert accepted.returncode == 0, accepted.stderr
