"""One replica of the MCP server, on the Python SDK: mcp_server.py NAME. harness/mcp.py describes it."""

import base64
import json
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.types import Completion, EmbeddedResource, ResourceLink, TextResourceContents
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from agent import recording
from mcp_hosting import http_app, serve


class Choice(BaseModel):
    colour: str


def ask_for_colour() -> Elicit[Choice]:
    return Elicit("Which colour?", Choice)


def build_server(name):
    server = MCPServer(name, log_level="WARNING")

    def tool(tool_name):
        return server.tool(tool_name, structured_output=False)

    @tool("open.echo")
    @tool("shut.echo")
    def echo(text: str):
        return f"{name}: {text}"

    @tool("open.pay")
    def pay(amount: int):
        return f"{name}: paid {amount}"

    @tool("open.count")
    async def count(context: Context):
        for step in 1, 2, 3:
            await context.report_progress(step, 3)
        return f"{name}: counted"

    @tool("open.ask")
    def ask(choice: Annotated[Choice, Resolve(ask_for_colour)]):
        return f"{name}: {choice.colour}"

    @tool("open.resume")
    async def resume(context: Context):
        await context.close_sse_stream()
        return f"{name}: resumed"

    @tool("open.cite")
    def cite(uris: list[str]):
        links = [ResourceLink(name="link", uri=uri) for uri in uris]
        return links + [EmbeddedResource(resource=TextResourceContents(uri=uri, text="text")) for uri in uris]

    for side in "open", "shut":
        server.prompt(f"{side}-greeting")(lambda: f"{name}: hello")
        server.resource(f"kb://{side}/faq", name="faq")(lambda: f"{name}: answers")
        server.resource(f"kb://{side}/notes/{{note}}", name="notes")(lambda note: f"{name}: {note}")

    @server.completion()
    async def complete(*_):
        return Completion(values=[name])

    return server


def scriptable(app):
    async def answer(scope, receive, send):
        if scope["type"] != "http" or not (script := Request(scope).headers.get("x-test-reply")):
            await app(scope, receive, send)
            return
        await Request(scope, receive).body()
        reply = json.loads(script)
        await Response(base64.b64decode(reply["body"]), reply["status"], reply["headers"])(scope, receive, send)

    return answer


if __name__ == "__main__":
    server = build_server(sys.argv[1])
    serve(server, recording(scriptable(http_app(server))))
