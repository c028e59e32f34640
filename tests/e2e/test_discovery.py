"""The cards of SDK-built agents, as the official clients find and use them."""

import pytest

from harness.client import TRANSPORTS, VERSIONS, Client
from harness.replica import REST_PATH, RPC_PATH
from harness.wire import CARD_PATH, card_interfaces


def offered(base_url, version):
    return {(base_url + RPC_PATH, "JSONRPC", version), (base_url + REST_PATH, "HTTP+JSON", version)}


def assert_leads_only_to_the_gateway(card, deployment, version):
    assert offered(deployment.url, version) <= card_interfaces(card)
    assert not [replica.url for replica in deployment.replicas.values() if replica.url in str(card)]


def test_discovered_card_leads_only_to_the_gateway(deployment, client):
    card = client.call("GetAgentCard")
    assert card["name"] == "Scripted agent"
    assert_leads_only_to_the_gateway(card, deployment, client.version)


def test_extended_card_leads_only_to_the_gateway(deployment, client):
    card = client.call("GetExtendedAgentCard")
    assert card["name"] == "Scripted agent (extended)"
    assert_leads_only_to_the_gateway(card, deployment, client.version)


@pytest.mark.parametrize("headers", [{}, {"A2A-Version": "1.0"}], ids=["0.3", "1.0"])
def test_every_interface_in_the_card_works_with_the_matching_sdk(deployment, drivers, open_http, headers):
    interfaces = card_interfaces(open_http(headers=headers).get(deployment.url + CARD_PATH).json())
    assert {binding for _, binding, _ in interfaces} == set(TRANSPORTS)
    for url, binding, version in interfaces:
        sdks = [sdk for sdk in drivers if VERSIONS[sdk] == version]
        assert sdks, f"no SDK speaks {version}"
        for sdk in sdks:
            task = Client(drivers[sdk], deployment.url, binding).send("hello")
            [request] = deployment.replicas[task.replica].take_calls()
            assert task.state == "COMPLETED"
            assert (deployment.url + request.target).startswith(url)
            assert request.headers.get("a2a-version", "0.3") == version
