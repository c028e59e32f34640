from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeAlias, final

from typing_extensions import Self, disjoint_base

__all__ = [
    "Answer",
    "Caller",
    "ConfigError",
    "Consult",
    "Decision",
    "Doorbell",
    "Engine",
    "Entry",
    "Event",
    "Exchange",
    "FetchedResponse",
    "Guard",
    "HeaderEdit",
    "Identity",
    "Lifetime",
    "ListedTask",
    "MemoryLedger",
    "Operation",
    "Passage",
    "Replica",
    "ResponseHead",
    "Step",
    "UpstreamRequest",
    "__version__",
]

__version__: str

_Body: TypeAlias = bytes | bytearray | memoryview | str
_HeaderValue: TypeAlias = str | bytes | Sequence[str | bytes] | None
_HeaderPairs: TypeAlias = Iterable[Sequence[_HeaderValue]]

class _HasItems(Protocol):
    def items(self) -> _HeaderPairs: ...

_Headers: TypeAlias = _HasItems | _HeaderPairs

class ConfigError(ValueError):
    """The config cannot be used."""

    file: Path | None
    line: int | None
    field: str | None
    message: str

@final
class Engine:
    """Compiled settings, from a dict or the path of a YAML or JSON file. With none it guards one A2A agent at `/`."""

    def __new__(cls, config: Mapping[str, Any] | str | PathLike[str] | None = None) -> Self: ...
    def inspect(
        self, body: _Body, headers: _Headers | None = None, *, method: str | None = None, target: str | None = None
    ) -> Decision:
        """Classifies and validates one whole request. With no headers and no target, the body is judged alone."""

    def begin(
        self,
        method: str,
        target: str,
        headers: _Headers,
        *,
        identity: Identity | None = None,
        can_fetch: bool = True,
        now_ms: int | None = None,
        entropy: int | None = None,
    ) -> tuple[Exchange, Step]:
        """Starts an exchange, and returns it with its first step."""

    @property
    def resources(self) -> list[str]: ...
    def configured_replicas(self, resource: str) -> list[Replica]:
        """The replicas that the config lists for a resource."""

    def set_replicas(self, resource: str, replicas: Sequence[Replica | str]) -> None:
        """Replaces a resource's replicas, for the exchanges that begin from now on."""

@final
class Decision:
    """What a request is, and whether it is valid. Valid does not mean authorized: only an exchange checks owners."""

    @property
    def valid(self) -> bool: ...
    @property
    def method(self) -> str | None: ...
    @property
    def task_id(self) -> str | None: ...
    @property
    def context_id(self) -> str | None: ...
    @property
    def request_id(self) -> str | None: ...
    @property
    def name(self) -> str | None: ...
    @property
    def reason(self) -> str | None: ...
    @property
    def message(self) -> str | None: ...
    @property
    def offset(self) -> int | None: ...
    @property
    def code(self) -> int | None: ...
    @property
    def status(self) -> int | None: ...
    @property
    def protocol(self) -> str | None: ...
    @property
    def binding(self) -> str | None: ...
    @property
    def version(self) -> str | None: ...
    @property
    def original_method(self) -> str | None: ...
    @property
    def family(self) -> str | None: ...
    @property
    def kind(self) -> str | None: ...
    @property
    def streaming(self) -> bool: ...
    @property
    def attributes(self) -> dict[str, str]: ...
    @property
    def metadata(self) -> str | None: ...
    @property
    def filter_state(self) -> str | None: ...
    def __bool__(self) -> bool: ...

@final
class Exchange:
    """One request and its response. `Engine.begin` makes it."""

    def advance(self, event: Event, *, now_ms: int | None = None) -> Step:
        """Takes what happened, and returns the next step."""

    def summary(self) -> dict[str, Any]:
        """What the exchange has come to so far. It holds no payload and no credential."""

    @property
    def decision(self) -> Decision: ...
    @property
    def resource(self) -> str | None: ...
    @property
    def caller(self) -> Caller | None: ...
    @property
    def held_bytes(self) -> int: ...

@final
class MemoryLedger:
    """Routes, owners and quotas for one process. Threads may share it."""

    def __new__(cls, capacity: int | None = None) -> Self: ...
    def consult(self, consult: Consult, *, now_ms: int | None = None) -> list[Answer]:
        """Runs the operations of a `Step.Consult`, and returns the answers for `Event.Consulted`."""

    @property
    def size(self) -> int: ...

@disjoint_base
class Step:
    """What the host is to do next."""

    @final
    class ReadRequest(Step):
        """Read on in the request's body, and keep it for forwarding."""

        __match_args__ = ("timeout_ms",)
        @property
        def timeout_ms(self) -> int: ...
        def __new__(cls, timeout_ms: int) -> Self: ...

    @final
    class Admit(Step):
        """Take one of `limit` places in this resource and lane, and hold it until the exchange ends."""

        __match_args__ = ("resource", "lane", "limit")
        @property
        def resource(self) -> str: ...
        @property
        def lane(self) -> str: ...
        @property
        def limit(self) -> int: ...
        def __new__(cls, resource: str, lane: str, limit: int) -> Self: ...

    @final
    class Consult(Step):
        """Run these operations on the ledger."""

        __match_args__ = ("consult",)
        @property
        def consult(self) -> _Consult: ...
        def __new__(cls, consult: _Consult) -> Self: ...

    @final
    class Forward(Step):
        """Send the request, in place of any earlier one."""

        __match_args__ = ("request",)
        @property
        def request(self) -> UpstreamRequest: ...
        def __new__(cls, request: UpstreamRequest) -> Self: ...

    @final
    class ReadResponse(Step):
        """Wait for more of the upstream's response."""

        __match_args__ = ("timeout_ms",)
        @property
        def timeout_ms(self) -> int | None: ...
        def __new__(cls, timeout_ms: int | None) -> Self: ...

    @final
    class Fetch(Step):
        """Send all these requests, and read each response whole."""

        __match_args__ = ("requests", "max_bytes")
        @property
        def requests(self) -> list[UpstreamRequest]: ...
        @property
        def max_bytes(self) -> int: ...
        def __new__(cls, requests: Sequence[UpstreamRequest], max_bytes: int) -> Self: ...

    @final
    class Reply(Step):
        """Send this whole response."""

        __match_args__ = ("head", "body")
        @property
        def head(self) -> ResponseHead: ...
        @property
        def body(self) -> bytes: ...
        def __new__(cls, head: ResponseHead, body: _Body) -> Self: ...

    @final
    class Respond(Step):
        """Send this head now; the body follows."""

        __match_args__ = ("head",)
        @property
        def head(self) -> ResponseHead: ...
        def __new__(cls, head: ResponseHead) -> Self: ...

    @final
    class Emit(Step):
        """Write and flush these bytes."""

        __match_args__ = ("data",)
        @property
        def data(self) -> bytes: ...
        def __new__(cls, data: _Body) -> Self: ...

    @final
    class Bypass(Step):
        """Hand the request to the app untouched; the exchange is over."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Finish(Step):
        """End the response, or break it off if it is not complete; the exchange is over."""

        __match_args__ = ("complete",)
        @property
        def complete(self) -> bool: ...
        def __new__(cls, complete: bool) -> Self: ...

@disjoint_base
class Event:
    """What happened when the host took a step."""

    @final
    class RequestChunk(Event):
        """More of the request's body."""

        __match_args__ = ("data",)
        @property
        def data(self) -> bytes: ...
        def __new__(cls, data: _Body) -> Self: ...

    @final
    class RequestEnd(Event):
        """The request's body is over."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Admitted(Event):
        """There was a place."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Busy(Event):
        """There was no place."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Consulted(Event):
        """The ledger's answers, one for each operation."""

        __match_args__ = ("answers",)
        @property
        def answers(self) -> list[Answer]: ...
        def __new__(cls, answers: Sequence[Answer]) -> Self: ...

    @final
    class LedgerFailed(Event):
        """The ledger could not be reached."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Unreachable(Event):
        """The replica could not be connected to, so it has seen nothing of the request."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class ResponseHead(Event):
        """The head of the upstream's response, without its hop-by-hop headers."""

        __match_args__ = ("status", "headers")
        @property
        def status(self) -> int: ...
        @property
        def headers(self) -> list[tuple[str, bytes]]: ...
        def __new__(cls, status: int, headers: _Headers) -> Self: ...

    @final
    class ResponseChunk(Event):
        """More of the upstream's body."""

        __match_args__ = ("data",)
        @property
        def data(self) -> bytes: ...
        def __new__(cls, data: _Body) -> Self: ...

    @final
    class ResponseEnd(Event):
        """The upstream's body is over."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class UpstreamFailed(Event):
        """The upstream broke off, perhaps after it received the request."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Fetched(Event):
        """The response to each request of a fetch, where there was one that was not too large."""

        __match_args__ = ("responses",)
        @property
        def responses(self) -> list[FetchedResponse | None]: ...
        def __new__(cls, responses: Sequence[FetchedResponse | None]) -> Self: ...

    @final
    class Sent(Event):
        """The output was handed to the client."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class TimedOut(Event):
        """The step's time ran out."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class ClientLeft(Event):
        """The client closed its connection or stream."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Draining(Event):
        """The host is shutting down."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Overloaded(Event):
        """The host has no memory to spare for this exchange."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

@final
class UpstreamRequest:
    """A request for a replica: the client's own, with these changes."""

    @property
    def replica(self) -> Replica: ...
    @property
    def method(self) -> str | None: ...
    @property
    def target(self) -> str: ...
    @property
    def headers(self) -> list[HeaderEdit]: ...
    @property
    def body(self) -> bytes | None: ...
    @property
    def timeout_ms(self) -> int: ...
    def edit(self, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """The client's header lines with this request's changes."""

@final
class ResponseHead:
    """The head of the response that the client gets."""

    @property
    def status(self) -> int: ...
    @property
    def relayed(self) -> bool: ...
    @property
    def headers(self) -> list[HeaderEdit]: ...
    def edit(self, headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """The client's header lines, given the upstream's."""

@final
class HeaderEdit:
    """Replaces every line of a header with one value, or with none."""

    @property
    def name(self) -> str: ...
    @property
    def value(self) -> str | None: ...

@final
class FetchedResponse:
    """The whole response to one request of a fetch."""

    @property
    def status(self) -> int: ...
    @property
    def body(self) -> bytes: ...
    @property
    def encoding(self) -> str | None: ...
    def __new__(cls, status: int, body: _Body, encoding: str | None = None) -> Self: ...

@final
class Replica:
    """One running copy of an agent or server."""

    @property
    def url(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def address(self) -> str | None: ...
    @property
    def healthy(self) -> bool: ...
    @property
    def standby(self) -> bool: ...
    def __new__(
        cls,
        url: str,
        *,
        name: str | None = None,
        address: str | None = None,
        healthy: bool = True,
        standby: bool = False,
    ) -> Self: ...

@disjoint_base
class Identity:
    """What the host made of a request's credentials."""

    @final
    class Anonymous(Identity):
        """None were sent."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Rejected(Identity):
        """They were not accepted. The message reaches the client, so it must not quote them."""

        __match_args__ = ("message",)
        @property
        def message(self) -> str: ...
        def __new__(cls, message: str) -> Self: ...

    @final
    class Unavailable(Identity):
        """They could not be checked."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Verified(Identity):
        """They name this caller."""

        __match_args__ = ("caller",)
        @property
        def caller(self) -> Caller: ...
        def __new__(cls, caller: Caller) -> Self: ...

@final
class Caller:
    """A verified caller. Its issuer, tenant and subject decide what it owns."""

    @property
    def issuer(self) -> str: ...
    @property
    def tenant(self) -> str: ...
    @property
    def subject(self) -> str: ...
    @property
    def scopes(self) -> list[str]: ...
    @property
    def roles(self) -> list[str]: ...
    def __new__(
        cls, issuer: str, tenant: str, subject: str, *, scopes: Sequence[str] = ..., roles: Sequence[str] = ...
    ) -> Self: ...

@final
class Consult:
    """Operations to run in order, as one atomic step. There is one answer for each."""

    @property
    def resource(self) -> str: ...
    @property
    def owner(self) -> str | None: ...
    @property
    def operations(self) -> list[Operation]: ...
    def __new__(cls, resource: str, owner: str | None, operations: Sequence[Operation]) -> Self: ...

@disjoint_base
class Operation:
    """One ledger operation. A record is own if its owner equals the consult's."""

    @final
    class Count(Operation):
        """Takes one request from a quota."""

        __match_args__ = ("caller", "limit")
        @property
        def caller(self) -> str | None: ...
        @property
        def limit(self) -> int: ...
        def __new__(cls, caller: str | None, limit: int) -> Self: ...

    @final
    class CheckRoom(Operation):
        """Asks whether there is room for more owned records."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Lookup(Operation):
        """Finds a record."""

        __match_args__ = ("kind", "id")
        @property
        def kind(self) -> str: ...
        @property
        def id(self) -> str: ...
        def __new__(cls, kind: str, id: str) -> Self: ...

    @final
    class Claim(Operation):
        """Adds the entry unless its key exists."""

        __match_args__ = ("entry",)
        @property
        def entry(self) -> Entry: ...
        def __new__(cls, entry: Entry) -> Self: ...

    @final
    class Record(Operation):
        """Adds the entry, or replaces a record that is own or has no owner."""

        __match_args__ = ("entry",)
        @property
        def entry(self) -> Entry: ...
        def __new__(cls, entry: Entry) -> Self: ...

    @final
    class Forget(Operation):
        """Removes an own record."""

        __match_args__ = ("kind", "id")
        @property
        def kind(self) -> str: ...
        @property
        def id(self) -> str: ...
        def __new__(cls, kind: str, id: str) -> Self: ...

    @final
    class ListTasks(Operation):
        """Lists own tasks, the most recently added first."""

        __match_args__ = ("context", "after", "limit")
        @property
        def context(self) -> str | None: ...
        @property
        def after(self) -> str | None: ...
        @property
        def limit(self) -> int: ...
        def __new__(cls, context: str | None, after: str | None, limit: int) -> Self: ...

@final
class Entry:
    """A record to store."""

    @property
    def kind(self) -> str: ...
    @property
    def id(self) -> str: ...
    @property
    def replica(self) -> str: ...
    @property
    def data(self) -> str | None: ...
    @property
    def lifetime(self) -> Lifetime: ...
    def __new__(cls, kind: str, id: str, replica: str, data: str | None, lifetime: Lifetime) -> Self: ...

@disjoint_base
class Lifetime:
    """When a record expires."""

    @final
    class Idle(Lifetime):
        """This long after its last use."""

        __match_args__ = ("seconds",)
        @property
        def seconds(self) -> int: ...
        def __new__(cls, seconds: int) -> Self: ...

    @final
    class Fixed(Lifetime):
        """This long after it was written."""

        __match_args__ = ("seconds",)
        @property
        def seconds(self) -> int: ...
        def __new__(cls, seconds: int) -> Self: ...

    @final
    class Forever(Lifetime):
        """Never."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

@disjoint_base
class Answer:
    """The result of one operation."""

    @final
    class Done(Answer):
        """It was carried out."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Missing(Answer):
        """There is no such record."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Found(Answer):
        """The record is own."""

        __match_args__ = ("replica", "data")
        @property
        def replica(self) -> str: ...
        @property
        def data(self) -> str | None: ...
        def __new__(cls, replica: str, data: str | None) -> Self: ...

    @final
    class Foreign(Answer):
        """The record is not own."""

        __match_args__ = ("replica",)
        @property
        def replica(self) -> str: ...
        def __new__(cls, replica: str) -> Self: ...

    @final
    class Full(Answer):
        """There is no room."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class OverQuota(Answer):
        """The quota is used up."""

        __match_args__ = ()
        def __new__(cls) -> Self: ...

    @final
    class Tasks(Answer):
        """A page of a listing, and how many tasks the whole listing has."""

        __match_args__ = ("tasks", "total")
        @property
        def tasks(self) -> list[ListedTask]: ...
        @property
        def total(self) -> int: ...
        def __new__(cls, tasks: Sequence[ListedTask], total: int) -> Self: ...

@final
class ListedTask:
    """A task in a listing."""

    @property
    def id(self) -> str: ...
    @property
    def replica(self) -> str: ...
    def __new__(cls, id: str, replica: str) -> Self: ...

# Inside `Step`, the name `Consult` is the variant's.
_Consult: TypeAlias = Consult

# What `agentwicket.asgi` is made of.

@final
class Guard:
    def __new__(
        cls, config: Mapping[str, Any] | str | PathLike[str] | None, embedded: bool, identifies: bool
    ) -> Self: ...
    def open(self, bell: Doorbell, method: str, target: str, mount: str, headers: _Headers) -> Passage | None: ...
    def set_replicas(self, resource: str, replicas: Sequence[Replica | str]) -> None: ...
    def counters_json(self) -> str: ...

@final
class Doorbell:
    def __new__(cls, ring: Callable[[], object]) -> Self: ...
    def take(self) -> list[int]: ...

@final
class Passage:
    def identify(self, named: str | Caller | None) -> None: ...
    def push_request(self, chunk: _Body, is_last: bool) -> None: ...
    def push_head(self, status: int, headers: _Headers) -> None: ...
    def push_response(self, chunk: _Body, is_last: bool) -> None: ...
    def push_fetched(self, responses: Sequence[FetchedResponse | None]) -> None: ...
    def tell(self, event: str) -> None: ...
    def poll(self) -> Step | None: ...
    def take_report(self) -> str | None: ...
    @property
    def needs_caller(self) -> bool: ...
    @property
    def ticket(self) -> int: ...
    @property
    def decision(self) -> Decision | None: ...
    @property
    def caller(self) -> Caller | None: ...
