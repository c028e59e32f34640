"""The engine as ASGI middleware, and as the heart of a proxy of your own. Both need asyncio."""

import asyncio
import contextlib
import inspect
import json
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from typing import Any, TypeAlias
from urllib.parse import quote, unquote

from ._native import Caller, ConfigError, Guard, Replica, UpstreamRequest
from ._passage import App, Receive, Run, Scope, Send, Unreachable, Upstream, Verdict, Waiters, logger

__all__ = ["Gateway", "Middleware", "ProxyRequest", "Unreachable", "Verdict"]

Config: TypeAlias = Mapping[str, Any] | str | PathLike[str] | None
Identify: TypeAlias = Callable[[Scope], str | Caller | Awaitable[str | Caller | None] | None]

_encode_path = partial(quote, safe="/:@!$&'()*+,;=")


class _Guarded:
    def __init__(self, config: Config, identify: Identify | None, *, embedded: bool) -> None:
        self._guard = Guard(config, embedded, identify is not None)
        self._identify = identify
        self._waiters: Waiters | None = None

    def counters(self) -> dict[str, Any]:
        """The guarded `requests` that have ended in this process, and the same by `outcomes` and `reasons`."""
        counters: dict[str, Any] = json.loads(self._guard.counters_json())
        return counters

    async def _serve(
        self, scope: Scope, receive: Receive, send: Send, upstream: Upstream, path: str, mount: str = ""
    ) -> Receive | None:
        """Returns what to read the body from, if the request is the app's own."""
        loop, waiters = asyncio.get_running_loop(), self._waiters
        if waiters is None or waiters.loop is not loop:
            waiters = self._waiters = Waiters(loop)
        target = f"{path}?{query.decode('latin-1')}" if (query := scope.get("query_string")) else path
        passage = self._guard.open(waiters.bell, scope["method"], target, mount, scope["headers"])
        if passage is None:
            return receive
        if self._identify and passage.needs_caller:
            named = self._identify(scope)
            passage.identify(await named if inspect.isawaitable(named) else named)
        return await Run(passage, waiters, scope, receive, send).run(upstream)


class Middleware(_Guarded):
    """Guards the A2A and MCP endpoints of `app`, and leaves its other routes alone.

    `identify` takes the scope, and names the caller in an app that has its own login. It may be async.
    """

    def __init__(self, app: App, config: Config = None, *, identify: Identify | None = None) -> None:
        self._config_error: ConfigError | None = None
        try:
            super().__init__(config, identify, embedded=True)
        except ConfigError as error:
            # Starlette makes what `add_middleware` names as the lifespan begins, where a server takes an exception to
            # mean that the app has no lifespan, and serves on.
            if sys._getframe(1).f_code.co_name != "build_middleware_stack":
                raise
            self._config_error = error
        self.app = app
        self._own_root_path = _own_root_path(app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if error := self._config_error:
            if scope["type"] == "lifespan":
                await receive()
                await send({"type": "lifespan.startup.failed", "message": f"agentwicket: {error}"})
            raise error.with_traceback(None)
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        root_path = (self._own_root_path or scope.get("root_path", "")).rstrip("/")
        mount, path = root_path and _encode_path(root_path), _sent_path(scope)
        # Servers differ in whether the path has the root path in it, and Starlette takes either.
        added = "" if f"{scope['path']}/".startswith(f"{root_path}/") else mount
        if unread := await self._serve(scope, receive, send, partial(self._call_app, added), added + path, mount):
            await self.app(scope, unread, send)
        return None

    def _call_app(
        self, added: str, request: UpstreamRequest, scope: Scope, receive: Receive, send: Send
    ) -> Awaitable[None]:
        if method := request.method:
            path, _, query = request.target.removeprefix(added).partition("?")
            scope.update(method=method, path=unquote(path), raw_path=path.encode(), query_string=query.encode())
        return self.app(scope, receive, send)


@dataclass(frozen=True)
class ProxyRequest:
    """A request to send to a replica, just as it is."""

    method: str
    url: str
    headers: list[tuple[bytes, bytes]] = field(repr=False)
    body: bytes | AsyncIterator[bytes] = field(repr=False)
    replica: Replica


ProxySend: TypeAlias = Callable[[ProxyRequest], AsyncGenerator[tuple[int, Iterable[tuple[bytes, bytes]]] | bytes, None]]


class Gateway(_Guarded):
    """An ASGI app that picks a replica for each request and learns from the reply, with your HTTP client.

    `send` is an async generator. It yields the status with the header lines, and then each part of the body as it
    came. It raises `Unreachable` if it could not connect.
    """

    def __init__(self, send: ProxySend, config: Config = None, *, identify: Identify | None = None) -> None:
        super().__init__(config, identify, embedded=False)
        self._send = send

    def set_replicas(self, resource: str, replicas: Sequence[Replica | str]) -> None:
        """Replaces a resource's replicas, each a `Replica` or a URL."""
        self._guard.set_replicas(resource, replicas)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._serve(scope, receive, send, self._call_replica, _sent_path(scope))

    async def _call_replica(self, request: UpstreamRequest, scope: Scope, receive: Receive, send: Send) -> None:
        message, uploaded = await receive(), asyncio.Event()

        async def unread_body() -> AsyncIterator[bytes]:
            part = message
            yield part["body"]
            while part.get("more_body"):
                part = await receive()
                yield part["body"]
            uploaded.set()

        async def relay() -> None:
            url = "/".join(request.replica.url.split("/")[:3]) + request.target
            body = unread_body() if message.get("more_body") else message.get("body", b"")
            outgoing = ProxyRequest(request.method or scope["method"], url, scope["headers"], body, request.replica)
            async with contextlib.aclosing(self._send(outgoing)) as parts:
                async for part in parts:
                    if isinstance(part, tuple):
                        await send({"type": "http.response.start", "status": part[0], "headers": part[1]})
                    else:
                        await send({"type": "http.response.body", "body": part, "more_body": True})
            await asyncio.shield(send({"type": "http.response.body"}))

        async def until_unwanted() -> None:
            if message.get("more_body"):
                await uploaded.wait()
            await receive()

        relaying, watching = asyncio.ensure_future(relay()), asyncio.ensure_future(until_unwanted())
        try:
            await asyncio.wait([relaying, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            relaying.cancel()
            watching.cancel()
        error = relaying.exception() if relaying.done() else None
        if isinstance(error, Unreachable):
            raise error
        if error:
            logger.error("the replica %s failed: %s", request.replica.name, type(error).__name__)


def _sent_path(scope: Scope) -> str:
    """The path as the client wrote it, unless something before us has changed the one that is routed."""
    path: str = scope["path"]
    raw: str = (scope.get("raw_path") or b"").decode("latin-1")
    return raw if "?" not in raw and unquote(raw) == path else _encode_path(path)


def _own_root_path(app: object) -> str:
    """FastAPI's `root_path` reaches the scope only inside the app, under any middleware that wraps it."""
    for _ in range(32):
        if isinstance(root_path := getattr(app, "root_path", None), str):
            return root_path
        app = getattr(app, "app", None)
    return ""
