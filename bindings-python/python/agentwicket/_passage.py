"""Carries one ASGI request through the engine. The upstream runs in the request's own task, and pushes its output."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from functools import partial
from typing import Any, TypeAlias

from ._native import Caller, Decision, Doorbell, FetchedResponse, Passage, Step, UpstreamRequest

Scope: TypeAlias = MutableMapping[str, Any]
Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
App: TypeAlias = Callable[[Scope, Receive, Send], Awaitable[None]]
Upstream: TypeAlias = Callable[[UpstreamRequest, Scope, Receive, Send], Awaitable[None]]

logger = logging.getLogger("agentwicket")
FINISHED = Step.Finish(True)


class Unreachable(ConnectionError):
    """The replica could not be connected to, so it has seen nothing of the request and another may be tried."""


class Verdict:
    """What the engine made of a request that it let through."""

    __slots__ = ("_passage",)

    def __init__(self, passage: Passage) -> None:
        self._passage = passage

    @property
    def decision(self) -> Decision:
        decision = self._passage.decision
        assert decision is not None
        return decision

    @property
    def caller(self) -> Caller | None:
        """The caller, or the user that it acts for. `None` with `auth: none`, and for the card."""
        return self._passage.caller


class Waiters:
    """The passages of one event loop that are waiting for the ledger or for keys."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._futures: dict[int, asyncio.Future[None]] = {}
        self.bell = Doorbell(partial(loop.call_soon_threadsafe, self._wake))

    def wait(self, ticket: int) -> "asyncio.Future[None]":
        future = self._futures[ticket] = self.loop.create_future()
        return future

    def _wake(self) -> None:
        for ticket in self.bell.take():
            if (future := self._futures.pop(ticket, None)) and not future.done():
                future.set_result(None)


class Run:
    def __init__(self, passage: Passage, waiters: Waiters, scope: Scope, receive: Receive, send: Send) -> None:
        self._passage, self._waiters, self._loop = passage, waiters, waiters.loop
        self._scope, self._receive, self._send = scope, receive, send
        self._chunks: list[bytes] = []
        self._has_more_body, self._must_replay = True, False
        self._upstream_headers: Iterable[tuple[bytes, bytes]] = ()
        # A step that only `run` can take. While there is one, the upstream's output is not wanted.
        self._next: Step | None = None
        self._moved_on: asyncio.Event | None = None
        self._pumping = asyncio.Lock()
        self._deadline: float | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._timeout: asyncio.Task[None] | None = None
        self._client_left = self._cut_off = False

    async def run(self, upstream: Upstream) -> Receive | None:
        """Returns what to read the body from, if the request turns out to be the app's own."""
        try:
            await self._pump()
            while True:
                step = self._next
                if step is None:
                    await self._read()
                elif type(step) is Step.Forward:
                    await self._forward(upstream, step.request)
                elif type(step) is Step.Fetch:
                    fetches = (self._fetch(upstream, request, step.max_bytes) for request in step.requests)
                    self._passage.push_fetched(await asyncio.gather(*fetches))
                    self._next = None
                    await self._pump()
                elif type(step) is Step.Bypass:
                    self._must_replay = bool(self._chunks)
                    return self._replay
                elif step is FINISHED or self._client_left:
                    return None
                else:
                    # ASGI has no other way to break a response off.
                    raise ConnectionAbortedError("agentwicket broke the response off")
        finally:
            self._close()

    def _close(self) -> None:
        for pending in self._timer, self._watcher, self._timeout:
            if pending:
                pending.cancel()
        self._timer = self._watcher = self._timeout = None
        if self._next is not FINISHED:
            self._passage.tell("client_left")
            self._passage.tell("upstream_failed")
            self._passage.poll()
            self._report()

    async def _pump(self) -> None:
        """Writes to the client until the engine wants something else."""
        passage = self._passage
        async with self._pumping:
            while self._next is None:
                step = passage.poll()
                if step is None:
                    self._deadline = None
                    await self._waiters.wait(passage.ticket)
                elif type(step) is Step.ReadRequest or type(step) is Step.ReadResponse:
                    self._set_deadline(step.timeout_ms)
                    return
                else:
                    self._deadline = None
                    await self._take(step)
            if self._moved_on:
                self._moved_on.set()

    async def _take(self, step: Step) -> None:
        try:
            if type(step) is Step.Reply or type(step) is Step.Respond:
                head = step.head
                headers = head.edit(self._upstream_headers)
                start = {"type": "http.response.start", "status": head.status, "headers": headers}
                if type(step) is Step.Reply:
                    self._next = FINISHED
                    self._report()
                    await self._send(start)
                    await self._send({"type": "http.response.body", "body": step.body})
                else:
                    await self._send(start)
            elif type(step) is Step.Emit:
                await self._send({"type": "http.response.body", "body": step.data, "more_body": True})
            elif type(step) is Step.Finish and step.complete:
                self._next = FINISHED
                self._report()
                await self._send({"type": "http.response.body", "body": b""})
            else:
                self._next = step
        except OSError:
            self._on_client_left()

    def _report(self) -> None:
        if report := self._passage.take_report():
            summary = json.loads(report)
            level = logging.ERROR if summary["outcome"] == "failed" else logging.WARNING
            logger.log(level, "%s", report, extra={"agentwicket": summary})

    def _on_client_left(self) -> None:
        if not self._client_left:
            self._client_left = True
            self._passage.tell("client_left")

    def _set_deadline(self, timeout_ms: int | None) -> None:
        """Most deadlines are later than the last, so one timer serves them all."""
        self._deadline = None if timeout_ms is None else self._loop.time() + timeout_ms / 1000
        # The engine counts in whole milliseconds, so the same deadline may come out a little earlier.
        if self._deadline is not None and (self._timer is None or self._timer.when() > self._deadline + 0.002):
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(self._deadline, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        if self._deadline is None:
            return
        if self._loop.time() < self._deadline:
            self._timer = self._loop.call_at(self._deadline, self._on_timer)
        else:
            self._passage.tell("timed_out")
            self._timeout = self._loop.create_task(self._pump())

    async def _read(self) -> None:
        message = await self._receive()
        if message["type"] == "http.request":
            chunk, self._has_more_body = message.get("body", b""), message.get("more_body", False)
            self._chunks.append(chunk)
            self._passage.push_request(chunk, not self._has_more_body)
        else:
            self._on_client_left()
        await self._pump()

    async def _replay(self) -> Message:
        if not self._must_replay:
            return await self._receive()
        self._must_replay = False
        return {"type": "http.request", "body": b"".join(self._chunks), "more_body": self._has_more_body}

    def _scope_for(self, request: UpstreamRequest) -> Scope:
        scope = {**self._scope, "headers": request.edit(self._scope["headers"])}
        scope["state"] = {**scope.get("state", {}), "agentwicket": Verdict(self._passage)}
        # With these an app could send a body, such as a file, in a form that the engine does not see.
        if extensions := scope.get("extensions"):
            scope["extensions"] = {name: it for name, it in extensions.items() if not name.startswith("http.response.")}
        return scope

    async def _forward(self, upstream: Upstream, request: UpstreamRequest) -> None:
        scope = self._scope_for(request)
        if (body := request.body) is not None:
            self._chunks, self._has_more_body = [body], False
        self._next, self._moved_on, self._must_replay = None, None, bool(self._chunks)
        self._set_deadline(request.timeout_ms)
        try:
            await upstream(request, scope, self._receive_for_upstream, self._send_for_upstream)
        except Unreachable:
            await self._end_upstream("unreachable")
        except Exception:
            await self._end_upstream("upstream_failed")
            if not self._cut_off:
                raise
        else:
            await self._end_upstream("upstream_failed")

    async def _end_upstream(self, event: str) -> None:
        """It is no failure if the whole response came first."""
        if self._next is None:
            self._passage.tell(event)
        if self._next is None or self._pumping.locked():
            await self._pump()

    async def _receive_for_upstream(self) -> Message:
        if self._must_replay or self._has_more_body:
            message = await self._replay()
            self._has_more_body = message.get("more_body", False)
            if message["type"] == "http.request":
                return message
        # The engine may want to read on after the client has left, to learn the ID of a task that has started.
        if self._next is None:
            self._watcher = self._watcher or self._loop.create_task(self._watch_client())
            self._moved_on = self._moved_on or asyncio.Event()
            await self._moved_on.wait()
        return {"type": "http.disconnect"}

    async def _watch_client(self) -> None:
        await self._receive()
        self._on_client_left()
        await self._pump()

    async def _send_for_upstream(self, message: Message) -> None:
        if self._next is not None:
            # From ASGI 2.4 on, an app may count on this instead of listening for the disconnect.
            version = self._scope.get("asgi", {}).get("spec_version", "2.0")
            if message.get("more_body") and tuple(map(int, version.split("."))) >= (2, 4):
                self._cut_off = True
                raise ConnectionResetError("the response is over")
            return
        if message["type"] == "http.response.start":
            self._upstream_headers = list(message.get("headers", ()))
            self._passage.push_head(message["status"], self._upstream_headers)
        elif message["type"] == "http.response.body":
            self._passage.push_response(message.get("body", b""), not message.get("more_body", False))
        else:
            raise RuntimeError(f"agentwicket cannot check a message of type {message['type']}")
        await self._pump()

    async def _fetch(self, upstream: Upstream, request: UpstreamRequest, max_bytes: int) -> FetchedResponse | None:
        unread: list[Message] = [{"type": "http.request", "body": request.body or b"", "more_body": False}]
        start: Message = {}
        body, ended = bytearray(), asyncio.Event()

        async def receive() -> Message:
            if unread:
                return unread.pop()
            await ended.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                start.update(message)
                return
            body.extend(message.get("body", b""))
            if len(body) > max_bytes:
                raise ConnectionResetError(f"the response is larger than the limit of {max_bytes} bytes")
            if not message.get("more_body"):
                ended.set()

        self._deadline = None
        try:
            call = upstream(request, self._scope_for(request), receive, send)
            await asyncio.wait_for(call, request.timeout_ms / 1000)
        except Unreachable:
            return None
        except Exception:
            logger.exception("a request of agentwicket's own failed")
        if not ended.is_set():
            return None
        codings = [value for name, value in start.get("headers", ()) if name.lower() == b"content-encoding"]
        return FetchedResponse(start["status"], body, b",".join(codings).decode("latin-1") or None)
