"""A small agent with routes of its own, in each way of using the Python middleware: toy_apps.py WAY.

test_middleware.py describes the routes. As a module it has `app`, for servers that have workers.
"""

import asyncio
import contextlib
import json
import os
import socket
import sys
import uuid

import uvicorn
from starlette.applications import Starlette
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

from agentwicket.asgi import Middleware

OPTIONS = {"config": os.environ["AGENTWICKET_CONFIG"]}
OPTIONS["identify"] = lambda scope: dict(scope["headers"]).get(b"authorization", b"").decode()
state = {"calls": 0, "events": 0, "closed": 0, "started": False}
released = asyncio.Event()


async def card(request):
    interface = {"url": "http://localhost/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    return JSONResponse({"name": "Toy", "supportedInterfaces": [interface]})


async def rpc(request):
    body = await request.body()
    call, verdict = json.loads(body), request.state.agentwicket
    state["calls"] += 1
    seen = {"caller": verdict.caller.subject, "method": verdict.decision.method, "body": body.decode()}
    seen |= {"authorization": request.headers["authorization"], "worker": os.getpid()}
    task = {"id": call["params"].get("id") or str(uuid.uuid4()), "contextId": str(uuid.uuid4()), "metadata": seen}
    script = call["params"].get("message", {}).get("parts", [{}])[0].get("text")
    reply = {"jsonrpc": "2.0", "id": call["id"], "result": {"task": task} if script else task}
    if script == "late":
        await released.wait()
        released.clear()
    if call["method"] != "SendStreamingMessage":
        return JSONResponse(reply)

    async def events():
        try:
            yield f"data: {json.dumps(reply)}\n\n"
            while script == "flood":
                state["events"] += 1
                yield f": {'x' * 65536}\n\n"
                await asyncio.sleep(0)
            await asyncio.Event().wait()
        finally:
            state["closed"] += 1

    return StreamingResponse(events(), media_type="text/event-stream")


async def echo(request):
    return Response(await request.body())


async def release(request):
    released.set()
    return Response()


@contextlib.asynccontextmanager
async def lifespan(_):
    state["started"] = True
    yield


ROUTES = [
    Route("/.well-known/agent-card.json", card),
    Route("/rpc", rpc, methods=["POST"]),
    Route("/login", echo, methods=["POST"]),
    Route("/release", release),
    Route("/state", lambda _: JSONResponse(state)),
]


def around_compression():
    return Middleware(GZipMiddleware(Starlette(routes=ROUTES, lifespan=lifespan), minimum_size=1), **OPTIONS)


def fastapi():
    from fastapi import FastAPI

    app = FastAPI(routes=ROUTES, lifespan=lifespan)
    app.add_middleware(Middleware, **OPTIONS)
    app.add_middleware(GZipMiddleware, minimum_size=1)
    return app


def root_path():
    from fastapi import FastAPI

    return Middleware(FastAPI(routes=ROUTES, lifespan=lifespan, root_path="/base"), **OPTIONS)


def mounted():
    return Starlette(routes=[Mount("/base", Middleware(Starlette(routes=ROUTES), **OPTIONS))], lifespan=lifespan)


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(globals()[sys.argv[1]](), log_level="warning")
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(config).run(sockets=[listener])
else:
    app = around_compression()
