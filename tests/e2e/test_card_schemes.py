"""The Python SDK's own auth support works from the schemes that the gateway puts on the card."""

import asyncio

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.client.auth import AuthInterceptor, CredentialService
from a2a.types import SendMessageRequest
from google.protobuf.json_format import ParseDict

from harness import wire
from harness.tokens import Issuer

KEY = "the-key-of-the-bot-0123"


class Wallet(CredentialService):
    def __init__(self, credentials):
        self.credentials = credentials

    async def get_credentials(self, security_scheme_name, context):
        return self.credentials.get(security_scheme_name)


@pytest.mark.parametrize(("scheme", "principal"), [("agentwicketBearer", "alice"), ("agentwicketApiKey", "bot")])
def test_interceptor_sends_the_credential_as_the_card_says(
    start_gateway, deployment, transport, tmp_path, scheme, principal
):
    issuer = Issuer(tmp_path)
    auth = {"jwt": issuer.settings, "api_keys": [{"key": KEY, "principal": "bot"}]}
    gateway = start_gateway(*deployment.replicas.values(), auth=auth)
    interceptor = AuthInterceptor(Wallet({scheme: KEY if principal == "bot" else issuer.token()}))

    async def send():
        async with httpx.AsyncClient(trust_env=False) as http:
            factory = ClientFactory(ClientConfig(httpx_client=http, supported_protocol_bindings=[transport]))
            client = await factory.create_from_url(gateway.url, interceptors=[interceptor])
            request = ParseDict({"message": wire.message("hello")}, SendMessageRequest())
            return [event async for event in client.send_message(request)]

    assert asyncio.run(send())
    [request] = [request for replica in deployment.replicas.values() for request in replica.take_calls()]
    assert request.headers["x-agentwicket-principal"] == principal
