"""SIGHUP puts the config file in force again, or leaves everything as it is."""

import json
import signal
import ssl

import pytest
import trustme

from harness import wire
from harness.admin import Control, agent, settings, signed
from harness.backend import Gate
from harness.gateway import Gateway, configuration
from harness.process import wait_until


def reload(gateway, directory, config):
    """Returns the line that says how it went."""
    (directory / "agentwicket.json").write_text(config if isinstance(config, str) else json.dumps(config, indent=2))
    earlier = len(gateway.log)
    gateway.process.send_signal(signal.SIGHUP)
    return wait_until(lambda: [it for it in gateway.log[earlier:].split("\n")[:-1] if "reloaded" in it], "it reloads")[
        0
    ]


def test_upstreams_change_while_streams_and_routes_stay(tmp_path, http, start_backend):
    old, new, gate = start_backend(), start_backend(), Gate()
    answer = old.on_call

    def stream(exchange):
        exchange.start_stream()
        exchange.write(wire.task_event("t1"))
        gate.reach()
        exchange.write(wire.artifact_event("t1", "the end"))
        exchange.end_stream()

    old.on_call = stream
    with Gateway(configuration(old), tmp_path) as gateway:
        with http.stream("POST", gateway.url, content=wire.stream_call()) as response:
            lines = response.iter_lines()
            assert "t1" in next(lines)
            old.on_call = answer
            assert "not reloaded" not in reload(gateway, tmp_path, configuration(new))
            wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
            gate.set()
            assert "the end" in "".join(lines)
        reload(gateway, tmp_path, configuration(new, old))
        for _ in range(5):
            assert wire.fetched_task_id(http.post(gateway.url, content=wire.call("GetTask", id="t1"))) == "t1"
    assert (len(old.calls), len(new.calls)) == (6, 1)


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("{", "not valid YAML or JSON"),
        ({"resource": {"max_concurency": 1}}, "did you mean `max_concurrency`"),
        ({"auth": {"api_keys": [{"key": "short", "principal": "alice"}]}}, "auth.api_keys[0].key"),
        ({"tls": {"certificate": "missing.pem", "key": "missing.pem"}}, "tls.certificate"),
        ({"state": "sqlite:other.db"}, "agentwicket.json:3: state: this change needs a restart"),
        ({"admin": {}}, "admin: this change needs a restart"),
    ],
    ids=range(6),
)
def test_a_bad_file_changes_nothing_and_says_why(tmp_path, http, start_backend, fault, why):
    old, new = start_backend(), start_backend()
    with Gateway(configuration(old), tmp_path) as gateway:
        line = reload(gateway, tmp_path, fault if isinstance(fault, str) else configuration(new, **fault))
        assert "not reloaded" in line
        assert why in line
        wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
        reload(gateway, tmp_path, configuration(new))
        wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
    assert (len(old.calls), len(new.calls)) == (1, 1)


def test_a_key_is_revoked_while_published_resources_stay(tmp_path, http, backend):
    config = settings()
    with Control(config, tmp_path, http) as control:
        made = control.create(agent(backend.url, upstream_bearer_token="for-the-agent"))
        config["auth"]["api_keys"] = [key for key in config["auth"]["api_keys"] if key["principal"] in ("sam", "bob")]
        reload(control, tmp_path, config)
        assert [control.send(made, who).status_code for who in ("alice", "bob")] == [401, 200]
        assert [control.ask("GET", made, who).status_code for who in ("olga", "sam")] == [401, 200]
        assert http.post(control.url, headers=signed("bob"), content=wire.send_call()).status_code == 404
    assert backend.calls[0].headers["authorization"] == "Bearer for-the-agent"


def test_a_renewed_certificate_is_served(tmp_path, open_http, backend):
    def renew():
        authority, trust = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.pem")
        authority.configure_trust(trust)
        return open_http(verify=trust)

    config = configuration(backend, tls={"certificate": "tls.pem", "key": "tls.pem"})
    renew()
    with Gateway(config, tmp_path) as gateway:
        http = renew()
        reload(gateway, tmp_path, config)
        wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
