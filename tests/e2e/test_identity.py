"""Tokens and API keys."""

import ssl
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

from harness import wire
from harness.backend import Gate
from harness.gateway import REASON, refusal
from harness.process import wait_until
from harness.tokens import ABSENT, AUDIENCE, Issuer, Key, bearer

KEY, OTHER_KEY = "first-key-0123456789", "other-key-0123456789"
API_KEYS = [
    {"key": KEY, "principal": "ci-bot", "tenant": "acme", "scopes": ["a2a:use"]},
    {"key": OTHER_KEY, "principal": "cron"},
]


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path)


@pytest.fixture
def gateway(start_gateway, backend, issuer):
    return start_gateway(backend, auth={"jwt": issuer.settings, "api_keys": API_KEYS})


@pytest.fixture
def send(http):
    """Sends a message with a token, or with these headers."""

    def send(gateway, credential):
        headers = bearer(credential) if isinstance(credential, str) else credential
        return http.post(gateway.url, content=wire.send_call(), headers=headers)

    return send


@pytest.fixture
def caller_of(send, backend):
    """The tenant and principal that the backend is told."""

    def caller_of(gateway, credential):
        assert wire.sent_task_id(send(gateway, credential))
        headers = backend.calls[-1].headers
        return headers["x-agentwicket-tenant"], headers["x-agentwicket-principal"]

    return caller_of


@pytest.fixture
def start_key_server(start_backend, issuer):
    def start(**options):
        server = start_backend(**options)
        server.on_call = lambda exchange: exchange.reply(issuer.file.read_bytes())
        server.auth = {"jwt": {**issuer.settings, "jwks": f"{server.url}/keys"}}
        return server

    return start


def rejection(response):
    assert 'error="invalid_token"' in response.headers["www-authenticate"]
    return refusal(response, 401)["message"]


def test_no_credential_gets_a_bare_challenge(gateway, backend, send):
    response = send(gateway, {})
    assert refusal(response, 401)
    assert response.headers["www-authenticate"] == 'Bearer realm="agentwicket"'
    assert backend.calls == []


@pytest.mark.parametrize("fields", [{}, {"kid": ABSENT, "alg": ABSENT}], ids=["full key", "bare key"])
@pytest.mark.parametrize("algorithm", ["RS256", "PS256", "ES256", "EdDSA", "HS256"])
def test_each_algorithm_is_verified(start_gateway, backend, issuer, send, caller_of, algorithm, fields):
    key = Key(algorithm, **fields)
    issuer.publish(Key(), key)
    gateway = start_gateway(backend, auth={"jwt": issuer.settings})
    assert caller_of(gateway, key.sign(issuer.claims())) == ("default", "alice")
    assert "sign" in rejection(send(gateway, Key(algorithm).sign(issuer.claims(), kid=key.jwk.get("kid", ABSENT))))


def test_bad_tokens_are_rejected_with_their_cause_and_never_logged(gateway, backend, issuer, send):
    now, [key] = time.time(), issuer.keys
    head, _, signature = issuer.token().split(".")
    cases = [
        (issuer.token(exp=now - 2), "expired"),
        (issuer.token(exp=ABSENT), "exp"),
        (issuer.token(exp="never"), "exp"),
        (issuer.token(nbf=now + 600), "not valid yet"),
        (issuer.token(nbf="soon"), "nbf"),
        (issuer.token(aud="other"), "audience"),
        (issuer.token(aud=ABSENT), "aud"),
        (issuer.token(iss="https://other.example"), "issuer"),
        (issuer.token(iss=ABSENT), "issuer"),
        (issuer.token(sub=ABSENT), "sub"),
        (issuer.token(""), "sub"),
        *((issuer.token(tenant_id=tenant), "tenant_id") for tenant in ("", None, ["a"], {}, True, 1.5)),
        (f"{head}.{issuer.token('root').split('.')[1]}.{signature}", "signature"),
        (key.sign(issuer.claims(), alg="none"), "signed"),
        (key.sign(issuer.claims(), crit=["unheard-of"]), "extension"),
        (Key("HS256").sign(issuer.claims(), kid=key.jwk["kid"]), "algorithm"),
        (Key().sign(issuer.claims()), "keys"),
        ("just-some-opaque-text", "neither"),
    ]
    for token, cause in cases:
        response = send(gateway, token)
        assert cause in rejection(response)
        assert token[-20:] not in response.text + gateway.log
    assert backend.calls == []


def test_key_is_used_only_as_it_says(start_gateway, backend, issuer, send):
    signing, encrypting = Key("RS256"), Key(use="enc")
    issuer.publish(signing, encrypting)
    gateway = start_gateway(backend, auth={"jwt": issuer.settings})
    assert rejection(send(gateway, signing.sign(issuer.claims(), alg="PS256")))
    assert rejection(send(gateway, encrypting.sign(issuer.claims())))


def test_usual_variations_are_accepted(gateway, issuer, caller_of):
    assert caller_of(gateway, issuer.token(aud=["other", AUDIENCE], nbf=time.time() + 5)) == ("default", "alice")
    assert caller_of(gateway, issuer.token(42, tenant_id=7)) == ("7", "42")
    assert caller_of(gateway, {"authorization": f"bearer  {issuer.token()}"}) == ("default", "alice")


def test_cached_token_expires(gateway, issuer, send):
    token = issuer.token(exp=time.time() + 2)
    assert wire.sent_task_id(send(gateway, token))
    wait_until(lambda: send(gateway, token).status_code == 401, "the token expires")
    assert "expired" in rejection(send(gateway, token))


def test_claims_can_be_renamed_and_nested(start_gateway, backend, issuer, send, caller_of):
    names = {"sub": "https://example.com/user", "tenant_id": "org.id", "scope": "realm_access.roles"}
    auth = {"jwt": {**issuer.settings, "claims": names}}
    gateway = start_gateway(backend, auth=auth, resource={"required_scopes": ["use"]})
    claims = {"https://example.com/user": "ann", "org": {"id": "acme"}, "realm_access": {"roles": ["use"]}}
    assert caller_of(gateway, issuer.token(**claims, tenant_id="ignored")) == ("acme", "ann")
    assert "org.id" in rejection(send(gateway, issuer.token(**{**claims, "org": "acme"})))
    assert send(gateway, issuer.token(**{**claims, "realm_access": ABSENT}, scope="use")).status_code == 403


def test_all_required_scopes_are_needed(start_gateway, backend, issuer, send):
    gateway = start_gateway(backend, auth={"jwt": issuer.settings}, resource={"required_scopes": ["a", "b"]})
    for claims in ({"scope": "b x a"}, {"scp": ["a", "b"]}, {"scp": "a b"}):
        assert wire.sent_task_id(send(gateway, issuer.token(**claims)))
    response = send(gateway, issuer.token(scope="a bb"))
    assert refusal(response, 403)
    assert 'error="insufficient_scope", scope="a b"' in response.headers["www-authenticate"]


def test_issuers_share_neither_keys_nor_callers(start_gateway, backend, issuer, http, send, tmp_path_factory):
    other = Issuer(tmp_path_factory.mktemp("issuer"), "https://other.example")
    gateway = start_gateway(backend, auth={"jwt": [issuer.settings, other.settings]})
    assert rejection(send(gateway, other.token(iss=issuer.name)))
    get = wire.call("GetTask", id=wire.sent_task_id(send(gateway, other.token("alice"))))
    assert http.post(gateway.url, content=get, headers=bearer(issuer.token("alice"))).json()["error"]["code"] == -32001
    assert wire.fetched_task_id(http.post(gateway.url, content=get, headers=bearer(other.token("alice"))))


def test_api_key_names_its_caller_in_either_header(gateway, caller_of, send):
    for headers in (bearer(KEY), {"X-API-Key": KEY}, {"X-API-Key": KEY, **bearer(KEY)}):
        assert caller_of(gateway, headers) == ("acme", "ci-bot")
    assert caller_of(gateway, OTHER_KEY) == ("default", "cron")
    for wrong in (KEY[:-1], KEY + "0", KEY.upper()):
        assert rejection(send(gateway, wrong))
        assert rejection(send(gateway, {"X-API-Key": wrong}))
    assert KEY[:-1] not in gateway.log


def test_conflicting_credentials_are_rejected(gateway, backend, issuer, send):
    token = ("Authorization", f"Bearer {issuer.token()}")
    for headers in (
        [token, ("X-API-Key", KEY)],
        [token, ("X-API-Key", "wrong")],
        [token, ("Authorization", f"Bearer {KEY}")],
        [("X-API-Key", KEY), ("X-API-Key", OTHER_KEY)],
        [("X-API-Key", KEY), ("Authorization", "Basic dXNlcjpwYXNz")],
    ):
        assert rejection(send(gateway, headers))
    assert backend.calls == []


@pytest.mark.parametrize("source", ["file", "url"])
def test_new_key_works_at_once_and_ends_the_old_one(start_gateway, start_key_server, backend, issuer, send, source):
    gateway = start_gateway(backend, auth=start_key_server().auth if source == "url" else {"jwt": issuer.settings})
    cached = issuer.token()
    assert wire.sent_task_id(send(gateway, cached))
    issuer.publish(Key())
    assert wire.sent_task_id(send(gateway, issuer.token()))
    assert rejection(send(gateway, cached))


def test_withdrawn_key_is_noticed_unasked(gateway, issuer, send):
    cached = issuer.token()
    assert wire.sent_task_id(send(gateway, cached))
    issuer.publish()
    wait_until(lambda: send(gateway, cached).status_code == 401, "the cached token is dropped")


def test_unknown_keys_share_their_fetches(start_gateway, start_key_server, backend, issuer, send):
    server = start_key_server()
    gateway, started = start_gateway(backend, auth=server.auth), time.monotonic()
    with ThreadPoolExecutor(40) as pool:
        statuses = set(pool.map(lambda _: send(gateway, Key().sign(issuer.claims())).status_code, range(40)))
    assert statuses == {401}
    assert len(server.calls) <= 2 + (time.monotonic() - started) / 2


def test_unreachable_keys_give_503_until_they_are_back(start_gateway, start_key_server, backend, issuer, send):
    server = start_key_server()
    server.stop()
    gateway = start_gateway(backend, auth=server.auth)
    assert refusal(send(gateway, issuer.token()), 503)
    server.start()
    wait_until(lambda: send(gateway, issuer.token()).status_code == 200, "the keys are fetched")
    server.stop()
    assert send(gateway, Key().sign(issuer.claims())).headers[REASON] == "identity_unavailable"
    assert wire.sent_task_id(send(gateway, issuer.token("bob")))


def test_slow_key_server_holds_up_no_other_caller(start_gateway, start_key_server, backend, issuer, send):
    server, asked, released = start_key_server(), Gate(), Gate()
    gateway = start_gateway(backend, auth=server.auth)
    assert wire.sent_task_id(send(gateway, issuer.token()))
    answer = server.on_call
    server.on_call = lambda exchange: (asked.set(), released.reach(), answer(exchange))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(send, gateway, Key().sign(issuer.claims()))
        asked.reach()
        assert wire.sent_task_id(send(gateway, issuer.token("bob")))
        released.set()
        assert rejection(waiting.result())


def test_published_secret_signs_nothing(start_gateway, start_key_server, backend, issuer, send):
    issuer.publish(Key("HS256"), Key())
    assert rejection(send(start_gateway(backend, auth=start_key_server().auth), issuer.token()))


def test_https_keys_need_a_trusted_certificate(
    start_gateway, start_key_server, backend, issuer, send, tmp_path, monkeypatch
):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    auth = start_key_server(tls=tls).auth
    assert refusal(send(start_gateway(backend, auth=auth), issuer.token()), 503)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    assert wire.sent_task_id(send(start_gateway(backend, auth=auth), issuer.token()))
