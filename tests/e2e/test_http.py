"""HTTP versions, TLS, connections and headers."""

import ssl

import pytest
import trustme

from harness import wire
from harness.gateway import REASON, refusal


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


@pytest.fixture
def tls_gateway(start_gateway, backend, authority, tmp_path):
    issued = authority.issue_cert("127.0.0.1")
    files = {"certificate": str(tmp_path / "certificate.pem"), "key": str(tmp_path / "key.pem")}
    issued.cert_chain_pems[0].write_to_path(files["certificate"])
    issued.private_key_pem.write_to_path(files["key"])
    return start_gateway(backend, tls=files)


@pytest.fixture
def upstream_ca(authority, tmp_path):
    path = str(tmp_path / "roots.pem")
    authority.cert_pem.write_to_path(path)
    return path


def server_context(authority, name):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context


def client_context(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    return context


def test_http2_with_prior_knowledge(gateway, backend, open_http):
    body = wire.send_call()
    response = open_http(http1=False, http2=True).post(gateway.url, content=body)
    assert response.http_version == "HTTP/2"
    assert wire.sent_task_id(response)
    assert [request.body for request in backend.calls] == [body]


@pytest.mark.parametrize(("http2", "version"), [(False, "HTTP/1.1"), (True, "HTTP/2")])
def test_tls_negotiates_the_http_version(tls_gateway, authority, open_http, http2, version):
    assert tls_gateway.url.startswith("https://")
    response = open_http(verify=client_context(authority), http2=http2).post(tls_gateway.url, content=wire.send_call())
    assert response.http_version == version
    assert wire.sent_task_id(response)


def test_card_says_https_when_the_gateway_serves_tls(tls_gateway, backend, authority, open_http):
    backend.serve_card(wire.card(wire.interface(f"{backend.url}/rpc")))
    card = open_http(verify=client_context(authority)).get(tls_gateway.url + wire.CARD_PATH).json()
    assert card["supportedInterfaces"] == [wire.interface(f"{tls_gateway.url}/rpc")]


def test_upstream_with_a_trusted_certificate_is_called(start_gateway, start_backend, http, authority, upstream_ca):
    backend = start_backend(tls=server_context(authority, "127.0.0.1"))
    gateway = start_gateway(backend, upstream_ca=upstream_ca)
    assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))


@pytest.mark.parametrize("fault", ["unknown issuer", "wrong name"])
def test_upstream_with_an_untrusted_certificate_gets_nothing(
    start_gateway, start_backend, http, authority, upstream_ca, fault
):
    issuer, name = (trustme.CA(), "127.0.0.1") if fault == "unknown issuer" else (authority, "other.example")
    backend = start_backend(tls=server_context(issuer, name))
    response = http.post(start_gateway(backend, upstream_ca=upstream_ca).url, content=wire.send_call())
    assert response.status_code in (502, 503)
    assert REASON in response.headers
    assert backend.connections
    assert backend.calls == []


def test_upstream_connections_are_reused(gateway, backend, http):
    for _ in range(50):
        assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call()))
    # The card takes one, and a call can arrive just before its predecessor's connection is back in the pool.
    assert len(backend.connections) <= 5


def test_hop_by_hop_request_headers_are_dropped(gateway, backend, http):
    hop_by_hop = {
        "x-this-hop": "1",
        "keep-alive": "timeout=5",
        "proxy-authorization": "Basic eDp5",
        "proxy-connection": "keep-alive",
        "te": "gzip",
        "upgrade": "example/1",
    }
    headers = {**hop_by_hop, "connection": "keep-alive, X-This-Hop", "x-end-to-end": "1"}
    assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call(), headers=headers))
    [request] = backend.calls
    assert hop_by_hop.keys() & request.headers.keys() == set()
    assert "x-this-hop" not in request.headers.get("connection", "").lower()
    assert request.headers["x-end-to-end"] == "1"


def test_hop_by_hop_response_headers_are_dropped(gateway, backend, http):
    hop_by_hop = {"x-this-hop": "1", "keep-alive": "timeout=5", "proxy-authenticate": "Basic", "upgrade": "example/1"}
    headers = {**hop_by_hop, "connection": "X-This-Hop", "x-end-to-end": "1"}
    backend.on_call = lambda exchange: exchange.reply(wire.reply({"task": wire.task("t")}), headers=headers)
    response = http.post(gateway.url, content=wire.send_call())
    assert hop_by_hop.keys() & response.headers.keys() == set()
    assert "x-this-hop" not in response.headers.get("connection", "").lower()
    assert response.headers["x-end-to-end"] == "1"


def test_version_and_extensions_travel_both_ways(gateway, backend, http):
    asked, activated = "https://example.com/one, https://example.com/two", "https://example.com/one"
    reply = wire.reply({"task": wire.task("t")})
    backend.on_call = lambda exchange: exchange.reply(reply, headers={"A2A-Extensions": activated})
    response = http.post(gateway.url, content=wire.send_call(), headers={"A2A-Extensions": asked})
    [request] = backend.calls
    assert (request.headers["a2a-version"], request.headers["a2a-extensions"]) == ("1.0", asked)
    assert response.headers["a2a-extensions"] == activated


def test_bodies_pass_byte_for_byte(gateway, backend, http):
    body = b' {"params": {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "\\u00e9"}]}},\r\n'
    body += b'"method": "SendMessage", "id": 7, "jsonrpc": "2.0"}\n'
    reply = b" " + wire.reply({"task": wire.task("t")}) + b"\n"
    backend.on_call = lambda exchange: exchange.reply(reply)
    assert http.post(gateway.url, content=body).content == reply
    assert [request.body for request in backend.calls] == [body]


def test_host_is_the_upstreams_own_by_default(gateway, backend, http):
    http.post(gateway.url, content=wire.send_call())
    assert [request.headers["host"] for request in backend.calls] == [f"127.0.0.1:{backend.port}"]


def test_upstream_host_sets_host(start_gateway, backend, http):
    http.post(start_gateway(backend, resource={"upstream_host": "agent.example"}).url, content=wire.send_call())
    assert [request.headers["host"] for request in backend.calls] == ["agent.example"]


@pytest.mark.parametrize(
    "headers",
    [{"Host": "other.example"}, {"Host": "127.0.0.1.example"}, {"Origin": "https://other.example"}, {"Origin": "null"}],
    ids=str,
)
def test_foreign_host_or_origin_is_refused(gateway, backend, http, headers):
    refusal(http.post(gateway.url, content=wire.send_call(), headers=headers), 403)
    assert backend.calls == []


def test_foreign_authority_is_refused_over_http2(gateway, backend, open_http):
    http2 = open_http(http1=False, http2=True)
    refusal(http2.post(gateway.url, content=wire.send_call(), headers={"Host": "other.example"}), 403)
    assert backend.calls == []


def test_own_host_and_origin_are_accepted(gateway, http):
    for headers in ({"Host": f"localhost:{gateway.port}"}, {"Origin": gateway.url}):
        assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call(), headers=headers))


def test_host_of_the_public_url_is_accepted(start_gateway, backend, http):
    gateway = start_gateway(backend, public_url="https://gw.example")
    assert wire.sent_task_id(http.post(gateway.url, content=wire.send_call(), headers={"Host": "gw.example"}))
