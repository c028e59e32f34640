"""One visit to an MCP server by the Python SDK's client: mcp_python.py URL ERA TOKEN. It prints what it saw."""

import asyncio
import json
import sys

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult


async def choose_blue(_context, _question):
    return ElicitResult(action="accept", content={"colour": "blue"})


async def visit(url, era, token):
    seen = {"progress": [], "session": None}

    async def note_progress(progress, *_):
        seen["progress"].append(progress)

    async def note_session(response):
        seen["session"] = response.headers.get("mcp-session-id", seen["session"])

    async def call(name, arguments=None, **options):
        return (await client.call_tool(name, arguments, **options)).content[0].text

    options = {"headers": {"Authorization": f"Bearer {token}"}, "event_hooks": {"response": [note_session]}}
    async with (
        httpx2.AsyncClient(timeout=30, trust_env=False, verify=False, **options) as http,
        Client(
            streamable_http_client(url, http_client=http),
            mode="legacy" if era == "sessions" else "auto",
            elicitation_callback=choose_blue,
        ) as client,
    ):
        seen["revision"] = client.protocol_version
        seen["tools"] = [tool.name for tool in (await client.list_tools()).tools]
        seen["echoes"] = [await call("open.echo", {"text": "hi"}) for _ in range(24)]
        seen["counted"] = await call("open.count", progress_callback=note_progress)
        seen["answers"] = [await call("open.ask") for _ in range(8)]
        seen["resumed"] = await call("open.resume")
        try:
            await call("shut.echo", {"text": "hi"})
        except MCPError as error:
            seen["hidden"] = error.code
    return seen


print(json.dumps(asyncio.run(visit(*sys.argv[1:]))))
