"""The Python servers with the middleware in them: guarded.py a2a|mcp. harness/embedded.py describes the environment."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import threading
from pathlib import Path

import uvicorn
from a2a.server.tasks import InMemoryTaskStore, TaskStore
from a2a.types import Task, TaskState

import agent
from agentwicket.asgi import Middleware

NAME = "a"
WORKERS = int(os.environ["WORKERS"])


class SharedList:
    """A list in a file."""

    path = Path("requests.jsonl")

    def append(self, entry):
        with self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def __getitem__(self, part):
        self.path.touch()
        return [json.loads(line) for line in self.path.read_text().splitlines()[part]]


class SharedTaskStore(TaskStore):
    """A file for each task. A worker that is still running a task learns here that another has canceled it."""

    async def save(self, task, context):
        path, draft, mark = Path(f"{task.id}.task"), Path(f"{os.getpid()}.draft"), Path(f"{task.id}.canceled")
        if task.status.state == TaskState.TASK_STATE_CANCELED:
            mark.touch()
        elif mark.exists():
            raise RuntimeError("the task has been canceled")
        draft.write_bytes(task.SerializeToString())
        draft.replace(path)

    async def get(self, task_id, context):
        path = Path(f"{task_id}.task")
        return Task.FromString(path.read_bytes()) if path.exists() else None

    async def list(self, params, context):
        store = InMemoryTaskStore()
        for path in Path().glob("*.task"):
            await store.save(await self.get(path.stem, context), context)
        return await store.list(params, context)

    async def delete(self, task_id, context):
        Path(f"{task_id}.task").unlink()


def a2a_app(url):
    return agent.build_app(NAME, url, SharedTaskStore() if WORKERS > 1 else None), contextlib.nullcontext


def mcp_app(_url):
    import mcp_server

    import mcp_hosting

    server = mcp_server.build_server(NAME)
    app = server.streamable_http_app(stateless_http=True) if WORKERS > 1 else mcp_hosting.http_app(server)
    return mcp_server.scriptable(app), server.session_manager.run


def fork_workers():
    """As gunicorn does with `--preload`. The children end with the parent."""
    reader, writer = os.pipe()
    for _ in range(WORKERS - 1):
        if os.fork() == 0:
            os.close(writer)
            threading.Thread(target=lambda: (os.read(reader, 1), os._exit(0)), daemon=True).start()
            return


async def serve(app, lifespan, listener):
    # With a connection for each request, one caller's requests go to all the workers.
    headers = [("connection", "close")] if WORKERS > 1 else []
    async with lifespan():
        await uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning", headers=headers)).serve(
            [listener]
        )


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    app, lifespan = {"a2a": a2a_app, "mcp": mcp_app}[sys.argv[1]](url)
    app = Middleware(agent.recording(app, SharedList()), config=os.environ["AGENTWICKET_CONFIG"])
    print(f"listening on {url}", flush=True)
    fork_workers()
    asyncio.run(serve(app, lifespan, listener))
