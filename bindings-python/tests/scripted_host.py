"""The host that tests/vectors/README.md describes."""

import base64
import json
import re
from collections import Counter

from agentwicket import Caller, Event, FetchedResponse, Identity, MemoryLedger, Operation, Replica, Step


def overlay(base, top):
    return {key: value for key, value in ((base or {}) | (top or {})).items() if value is not None}


def to_bytes(body):
    if isinstance(body, str):
        return body.encode()
    if isinstance(body, dict) and "$base64" in body:
        return base64.b64decode(body["$base64"])
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def body_of(holder):
    if "rpc" in holder:
        return to_bytes({"jsonrpc": "2.0", "id": 1, "method": holder["rpc"][0], "params": holder["rpc"][1]})
    if "result" in holder:
        return to_bytes({"jsonrpc": "2.0", "id": 1, "result": holder["result"]})
    return to_bytes(holder.get("body", ""))


def named_event(name):
    return getattr(Event, name.title().replace("_", ""))()


def name_of(variant):
    return re.sub(r"(?<=.)(?=[A-Z])", "_", re.split(r"[._]", type(variant).__name__)[-1]).lower()


def identity_of(call):
    if "credentials" in call:
        return Identity.Rejected("expired") if call["credentials"] == "rejected" else Identity.Unavailable()
    if "caller" not in call:
        return None
    given = call["caller"] if isinstance(call["caller"], dict) else {"subject": call["caller"]}
    return Identity.Verified(Caller(**{"issuer": "idp", "tenant": "acme"} | given))


def replica_of(text):
    name = text.lstrip("!")
    return Replica(f"http://{name}", name=name, healthy=name == text)


def fetched_of(response):
    if response is None:
        return None
    return FetchedResponse(response.get("status", 200), body_of(response), response.get("encoding"))


def spell(operation):
    key = operation.entry if isinstance(operation, Operation.Claim | Operation.Record) else operation
    return f"{name_of(operation)} {key.kind} {key.id}" if hasattr(key, "id") else name_of(operation)


def edited(headers, edits):
    return overlay(headers, {edit.name: edit.value for edit in edits})


def text_and_json(body):
    found = {}
    try:
        found["text"] = body.decode()
        found["json"] = json.loads(found["text"])
    except ValueError:
        pass
    return found


class Host:
    """Plays calls on one engine, with one ledger and one clock."""

    def __init__(self, engine, config, chunk_size):
        self.engine, self.chunk_size = engine, chunk_size
        self.first_resource = (config.get("resources") or [{}])[0].get("name", "agent")
        self.ledger = MemoryLedger(config.get("max_records", 1000))
        self.now_ms = 1_000_000

    def inspect(self, call):
        method, target = call["request"].split(" ", 1) if "request" in call else (None, None)
        decision = self.engine.inspect(body_of(call), call.get("headers"), method=method, target=target)
        fields = {field: getattr(decision, field) for field in dir(decision) if not field.startswith("_")}
        return fields | {output: json.loads(fields[output] or "null") for output in ("metadata", "filter_state")}

    def exchange(self, call):
        self.now_ms += call.get("wait_ms", 0)
        if "replicas" in call:
            self.engine.set_replicas(self.first_resource, [replica_of(text) for text in call["replicas"]])
        return Play(self, call).run()

    def chunks(self, event, data):
        return [event(data[at : at + self.chunk_size]) for at in range(0, len(data), self.chunk_size)]


class Play:
    """One exchange, and what its upstreams and its client saw."""

    def __init__(self, host, call):
        self.host, self.call, self.body = host, call, body_of(call)
        self.method, self.target = call.get("request", "POST /").split(" ", 1)
        self.request = iter([*host.chunks(Event.RequestChunk, self.body), named_event(call.get("end", "request_end"))])
        self.upstream, self.fetched = iter(call.get("upstream", [])), iter(call.get("fetched", []))
        self.response, self.upstream_headers, self.upstream_body = iter([]), {}, b""
        self.steps, self.sent, self.headers, self.output = [], [], None, b""

    def run(self):
        host, call, counts = self.host, self.call, Counter()
        exchange, step = host.engine.begin(
            self.method,
            self.target,
            call.get("headers", {}),
            identity=identity_of(call),
            can_fetch=call.get("can_fetch", True),
            now_ms=host.now_ms,
            entropy=call.get("entropy", 1),
        )
        while True:
            fault = None
            if line := self.note(step):
                self.steps.append(line)
                kind = line.split(" ")[0]
                counts[kind] += 1
                fault = call.get("faults", {}).get(f"{kind} {counts[kind]}")
            if isinstance(step, Step.Bypass | Step.Finish):
                break
            event, timeout_ms = (named_event(fault), None) if fault else self.answer(step)
            if isinstance(event, Event.TimedOut):
                host.now_ms += timeout_ms or 0
            step = exchange.advance(event, now_ms=host.now_ms)
        seen = {"steps": self.steps, "sent": self.sent, "headers": self.headers, "summary": exchange.summary()}
        return seen | {"unchanged": self.output == self.upstream_body} | text_and_json(self.output)

    def note(self, step):
        match step:
            case Step.Admit(lane=lane):
                return f"admit {lane}"
            case Step.Consult(consult):
                return "consult " + ", ".join(map(spell, consult.operations))
            case Step.Forward(request):
                return f"forward {self.send(request)}"
            case Step.Fetch(requests):
                return "fetch " + " ".join(map(self.send, requests))
            case Step.Reply(head) | Step.Respond(head):
                self.headers = edited(self.upstream_headers if head.relayed else {}, head.headers)
                self.output += getattr(step, "body", b"")
                return f"{name_of(step)} {head.status}"
            case Step.Emit(data):
                self.output += data
                return None if self.steps[-1] == "emit" else "emit"
            case Step.Bypass():
                return "bypass"
            case Step.Finish(complete):
                return "finish" if complete else "break"
        return None

    def answer(self, step):
        match step:
            case Step.ReadRequest(timeout_ms):
                return next(self.request), timeout_ms
            case Step.Admit():
                return Event.Admitted(), None
            case Step.Consult(consult):
                return Event.Consulted(self.host.ledger.consult(consult, now_ms=self.host.now_ms)), None
            case Step.Forward(request):
                events = self.response_events(next(self.upstream))
                self.response = iter(events)
                self.upstream_body = b"".join(event.data for event in events if isinstance(event, Event.ResponseChunk))
                return next(self.response), request.timeout_ms
            case Step.ReadResponse(timeout_ms):
                return next(self.response), timeout_ms
            case Step.Fetch(requests):
                return Event.Fetched([fetched_of(next(self.fetched, {"status": 404})) for _ in requests]), None
        return Event.Sent(), None

    def send(self, request):
        fields = {
            "replica": request.replica.name,
            "method": request.method or self.method,
            "target": request.target,
            "headers": edited(self.call.get("headers"), request.headers),
            "timeout_ms": request.timeout_ms,
        }
        self.sent.append(fields | text_and_json(self.body if request.body is None else request.body))
        return request.replica.name

    def response_events(self, response):
        if isinstance(response, str):
            return [named_event(response)]
        media_type = "text/event-stream" if "stream" in response else "application/json"
        self.upstream_headers = response.get("headers", {"content-type": media_type})
        events = [named_event(name) for name in response.get("before", [])]
        events.append(Event.ResponseHead(response.get("status", 200), self.upstream_headers))
        events += self.host.chunks(Event.ResponseChunk, body_of(response))
        for item in response.get("stream", []):
            if isinstance(item, str):
                events.append(named_event(item))
            else:
                data = to_bytes(item["raw"]) if "raw" in item else b"data: " + body_of(item) + b"\n\n"
                events += self.host.chunks(Event.ResponseChunk, data)
        return [*events, named_event(response.get("end", "response_end"))]
