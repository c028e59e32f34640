"""Cards of many shapes lead to the gateway, and tell it where the agent's endpoints are."""

import gzip

import pytest

from harness import wire
from harness.gateway import refusal
from harness.wire import CARD_PATH, card, interface

PUBLIC_URL = "https://gw.example"


def test_without_a_card_json_rpc_is_at_the_upstream_url(start_gateway, backend, http):
    gateway = start_gateway(f"{backend.url}/inner", resource={"path": "/x"})
    assert wire.sent_task_id(http.post(f"{gateway.url}/x", content=wire.send_call()))
    assert [request.target for request in backend.calls] == ["/inner"]


def test_only_the_cards_endpoints_are_served(start_gateway, backend, http):
    backend.serve_card(card(interface(f"{backend.url}/rpc")))
    gateway = start_gateway(backend)
    for path in ("/", "/admin", "/rpc/more"):
        refusal(http.post(gateway.url + path, content=wire.send_call()), 404)
    assert wire.sent_task_id(http.post(f"{gateway.url}/rpc", content=wire.send_call()))
    assert [request.target for request in backend.calls] == ["/rpc"]


def test_public_and_upstream_prefixes_are_swapped_not_joined(start_gateway, backend, http):
    backend.serve_card(card(interface(f"{backend.url}/inner/")))
    gateway = start_gateway(f"{backend.url}/inner", public_url=PUBLIC_URL, resource={"path": "/x"})
    served = http.get(f"{gateway.url}/x{CARD_PATH}").json()
    assert served["supportedInterfaces"] == [interface(f"{PUBLIC_URL}/x/")]
    assert wire.sent_task_id(http.post(f"{gateway.url}/x/", content=wire.send_call()))
    assert [request.target for request in backend.calls] == ["/inner/"]


def test_card_under_a_sub_path_is_rewritten(start_gateway, backend, http):
    body = wire.encode(card(interface(f"{backend.url}/team/a/rpc")))
    path, not_found = f"/team/a{CARD_PATH}", backend.on_card
    backend.on_card = lambda exchange: exchange.reply(body) if exchange.path == path else not_found(exchange)
    gateway = start_gateway(f"{backend.url}/team/a", resource={"path": "/team/a"})
    assert http.get(gateway.url + path).json()["supportedInterfaces"] == [interface(f"{gateway.url}/team/a/rpc")]


def test_card_is_found_at_the_origin_when_the_upstream_url_has_a_path(start_gateway, backend, http):
    body = wire.encode(card(interface(f"{backend.url}/rpc")))
    not_found = backend.on_card
    backend.on_card = lambda exchange: exchange.reply(body) if exchange.path == CARD_PATH else not_found(exchange)
    gateway = start_gateway(f"{backend.url}/rpc")
    [served] = http.get(gateway.url + CARD_PATH).json()["supportedInterfaces"]
    assert served["url"].startswith(gateway.url)
    assert wire.sent_task_id(http.post(served["url"], content=wire.send_call()))
    assert [request.target for request in backend.calls] == ["/rpc"]


def test_card_that_names_another_host_is_rewritten(start_gateway, backend, http):
    backend.serve_card(card(interface(f"http://localhost:{backend.port}/rpc")))
    gateway = start_gateway(backend)
    assert http.get(gateway.url + CARD_PATH).json()["supportedInterfaces"] == [interface(f"{gateway.url}/rpc")]


def test_forwarded_headers_do_not_change_the_card(start_gateway, backend, http):
    backend.serve_card(card(interface(f"{backend.url}/rpc")))
    gateway = start_gateway(backend, public_url=PUBLIC_URL)
    headers = {"X-Forwarded-Host": "other.example", "X-Forwarded-Proto": "http", "Forwarded": "host=other.example"}
    served = http.get(gateway.url + CARD_PATH, headers=headers).json()
    assert served["supportedInterfaces"] == [interface(f"{PUBLIC_URL}/rpc")]


def test_rewritten_card_loses_signatures_and_unpoliced_interfaces_and_nothing_else(start_gateway, backend, http):
    extras = {"documentationUrl": "https://docs.example/agent", "x-vendor": {"kept": [1, None]}}
    interfaces = [interface(f"127.0.0.1:{backend.port}", "GRPC"), interface(f"{backend.url}/rpc")]
    backend.serve_card(card(*interfaces, signatures=[{"protected": "e30", "signature": "AA"}], **extras))
    gateway = start_gateway(backend)
    assert http.get(gateway.url + CARD_PATH).json() == card(interface(f"{gateway.url}/rpc"), **extras)


def test_rewritten_card_has_its_own_etag(start_gateway, backend, http):
    body = wire.encode(card(interface(f"{backend.url}/rpc")))
    backend.on_card = lambda exchange: exchange.reply(body, headers={"ETag": '"upstream"'})
    url = start_gateway(backend).url + CARD_PATH
    etag = http.get(url).headers["etag"]
    assert "upstream" not in etag
    assert http.get(url, headers={"If-None-Match": etag}).status_code == 304
    assert http.get(url, headers={"If-None-Match": '"upstream"'}).status_code == 200


@pytest.mark.parametrize("accepted", ["identity", "gzip"])
def test_gzipped_card_is_rewritten(start_gateway, backend, http, accepted):
    body = gzip.compress(wire.encode(card(interface(f"{backend.url}/rpc"))))
    backend.on_card = lambda exchange: exchange.reply(body, headers={"Content-Encoding": "gzip"})
    gateway = start_gateway(backend)
    response = http.get(gateway.url + CARD_PATH, headers={"Accept-Encoding": accepted})
    assert response.headers.get("content-encoding", "identity") in ("identity", accepted)
    assert response.json() == card(interface(f"{gateway.url}/rpc"))
    assert wire.sent_task_id(http.post(f"{gateway.url}/rpc", content=wire.send_call()))
