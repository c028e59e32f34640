"""Inspects a request, then carries three through the engine: a task is for its owner alone."""

import json

from agentwicket import Caller, Engine, Event, Identity, MemoryLedger, Step

HEADERS = {"content-type": "application/json", "a2a-version": "1.0"}
TASK = {"id": "t1", "contextId": "c1", "status": {"state": "TASK_STATE_WORKING"}}

engine = Engine({"auth": "external", "resources": [{"upstreams": ["http://agent:9001"], "rpc_path": "/"}]})
ledger = MemoryLedger()


def rpc(**fields: object) -> str:
    return json.dumps({"jsonrpc": "2.0", "id": 1, **fields})


def carry(user: str, request: str, agents_reply: str) -> None:
    """A real host reads and writes sockets here, and has checked the user's token."""
    identity = Identity.Verified(Caller("https://id.example.com", "acme", user))
    exchange, step = engine.begin("POST", "/", HEADERS, identity=identity, can_fetch=False)
    client = iter([Event.RequestChunk(request), Event.RequestEnd()])
    agent = iter([Event.ResponseHead(200, HEADERS), Event.ResponseChunk(agents_reply), Event.ResponseEnd()])
    while not isinstance(step, Step.Finish):
        match step:
            case Step.ReadRequest():
                step = exchange.advance(next(client))
            case Step.Admit():
                step = exchange.advance(Event.Admitted())
            case Step.Consult(consult):
                step = exchange.advance(Event.Consulted(ledger.consult(consult)))
            case Step.Forward() | Step.ReadResponse():
                step = exchange.advance(next(agent))
            case _:
                step = exchange.advance(Event.Sent())
    print(f"{user}: {exchange.decision.reason or 'ok'}")


get_task = rpc(method="GetTask", params={"id": "t1"})
decision = engine.inspect(get_task, headers=HEADERS)
print(decision.method, decision.task_id)

message = {"messageId": "m1", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}
carry("ann", rpc(method="SendMessage", params={"message": message}), rpc(result={"task": TASK}))
carry("ann", get_task, rpc(result=TASK))
carry("bob", get_task, rpc(result=TASK))
