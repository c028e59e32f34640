"""One replica of the scripted agent, on the Python SDK: agent.py NAME. harness/replica.py describes the scripts."""

import asyncio
import itertools
import socket
import sys
import uuid
from pathlib import Path

import uvicorn
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Message, Part, Role, Task, TaskState, TaskStatus
from google.protobuf.json_format import Parse
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse

TICK_SECONDS = 0.02


class ScriptedExecutor(AgentExecutor):
    def __init__(self, name):
        self.name = name

    def parts(self, text):
        return [Part(text=f"{self.name}: {text}")]

    def message(self, text, context_id, task_id=None):
        ids = {"message_id": str(uuid.uuid4()), "context_id": context_id, "task_id": task_id}
        return Message(role=Role.ROLE_AGENT, parts=self.parts(text), **ids)

    def status_message(self, text, context):
        return self.message(text, context.context_id, context.task_id)

    async def execute(self, context, event_queue):
        script = context.get_user_input()
        if script == "reply":
            await event_queue.enqueue_event(self.message("hello", context.context_id))
            return
        if not context.current_task:
            status = TaskStatus(state=TaskState.TASK_STATE_WORKING, message=self.status_message("working", context))
            task = Task(id=context.task_id, context_id=context.context_id, status=status, history=[context.message])
            await event_queue.enqueue_event(task)

        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        if script == "ask":
            await updater.requires_input(self.status_message("which one?", context))
            return
        if script == "work":
            for tick in itertools.count():
                await updater.add_artifact(self.parts(f"tick {tick}"), artifact_id="progress")
                await asyncio.sleep(TICK_SECONDS)
        if script == "stream":
            for number in range(3):
                await updater.add_artifact(self.parts(f"chunk {number}"), artifact_id=f"chunk-{number}")
        await updater.complete(self.status_message(f"done with {script}", context))

    async def cancel(self, context, event_queue):
        updater = TaskUpdater(event_queue, context.task_id, context.context_id)
        await updater.cancel(self.status_message("canceled", context))


def recording(app, received=None):
    received = received or []

    async def record(scope, receive, send):
        request = Request(scope)
        if scope["path"] == "/_test/requests":
            await JSONResponse(received[int(request.query_params["from"]) :])(scope, receive, send)
            return
        query = f"?{request.url.query}" if request.url.query else ""
        target = scope["raw_path"].decode() + query
        entry = {"method": request.method, "target": target, "headers": dict(request.headers), "body": ""}
        received.append(entry)

        async def receive_and_copy():
            message = await receive()
            entry["body"] += message.get("body", b"").decode(errors="replace")
            return message

        await app(scope, receive_and_copy, send)

    return record


def build_app(name, base_url, task_store=None):
    card_text = Path(__file__).with_name("card.json").read_text().replace("{base}", base_url)
    card, extended_card = Parse(card_text, AgentCard()), Parse(card_text, AgentCard())
    extended_card.name += " (extended)"
    # With no push sender, webhooks are stored and never called.
    handler = DefaultRequestHandler(
        ScriptedExecutor(name),
        task_store or InMemoryTaskStore(),
        card,
        push_config_store=InMemoryPushNotificationConfigStore(),
        extended_agent_card=extended_card,
    )
    return Starlette(
        routes=[
            *create_agent_card_routes(card),
            *create_jsonrpc_routes(handler, "/a2a/rpc", enable_v0_3_compat=True),
            *create_rest_routes(handler, path_prefix="/a2a/rest", enable_v0_3_compat=True),
        ]
    )


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    config = uvicorn.Config(recording(build_app(sys.argv[1], url)), lifespan="off", log_level="warning")
    print(f"listening on {url}", flush=True)
    uvicorn.Server(config).run(sockets=[listener])
