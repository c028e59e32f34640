"""An agent on the official A2A SDK, where each caller sees only its own tasks. Run it in examples/."""

import os

import uvicorn
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Task, TaskState, TaskStatus
from starlette.applications import Starlette

import agentwicket

PORT = int(os.environ.get("PORT", "9001"))


class Agent(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        status = TaskStatus(state=TaskState.TASK_STATE_COMPLETED)
        await event_queue.enqueue_event(Task(id=context.task_id, context_id=context.context_id, status=status))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        """Each task is over at once."""


interface = AgentInterface(url=f"http://127.0.0.1:{PORT}/", protocol_binding="JSONRPC", protocol_version="1.0")
card = AgentCard(
    name="Example",
    description="Completes every task.",
    version="1",
    supported_interfaces=[interface],
    capabilities=AgentCapabilities(),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="complete", name="Complete", description="Completes a task.", tags=["example"])],
)
handler = DefaultRequestHandler(Agent(), InMemoryTaskStore(), card)

app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
app = agentwicket.asgi.Middleware(app, config="agentwicket.yaml")

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=PORT, access_log=False)
