"""Runs a server of the Python MCP SDK on loopback, with streams that can be resumed."""

import asyncio
import socket

import uvicorn
from mcp.server.streamable_http import EventMessage, EventStore


class EventList(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        last = int(last_event_id)
        for index, (stream_id, message) in enumerate(self.events):
            if index > last and message and stream_id == self.events[last][0]:
                await send_callback(EventMessage(message, str(index)))
        return self.events[last][0]


def http_app(server):
    return server.streamable_http_app(event_store=EventList(), retry_interval=10)


def serve(server, app):
    async def run():
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        async with server.session_manager.run():
            print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
            await uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning")).serve([listener])

    asyncio.run(run())
