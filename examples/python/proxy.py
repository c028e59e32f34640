"""A proxy of your own for two replicas of an agent. Run it in examples/."""

import os
from collections.abc import AsyncGenerator

import httpx
import uvicorn

from agentwicket.asgi import Gateway, ProxyRequest, Unreachable

# A transport adds no header, keeps no cookie and follows no redirect. The engine sets the time limits.
transport = httpx.AsyncHTTPTransport(limits=httpx.Limits(max_connections=None))


async def send(request: ProxyRequest) -> AsyncGenerator[tuple[int, list[tuple[bytes, bytes]]] | bytes, None]:
    outgoing = httpx.Request(request.method, request.url, headers=request.headers, content=request.body)
    try:
        response = await transport.handle_async_request(outgoing)
    except httpx.ConnectError as error:
        raise Unreachable from error
    try:
        yield response.status_code, response.headers.raw
        async for chunk in response.aiter_raw():
            yield chunk
    finally:
        await response.aclose()


app = Gateway(send, config="proxy.yaml")

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8080")), access_log=False)
