"""A server on the Python SDK with the tools, prompts and resources that the MCP conformance suite calls for."""

import base64
from typing import Annotated

from mcp import types
from mcp.server.mcpserver import Audio, Context, Image, MCPServer, Resolve, Sample, UserMessage
from pydantic import Field

from mcp_hosting import http_app, serve

server = MCPServer("conformance", log_level="CRITICAL")
PICTURE = Image(data=b"picture", format="png")


def tool(function):
    return server.tool(description=function.__name__, structured_output=False)(function)


def prompt(function):
    return server.prompt(description=function.__name__)(function)


def embedded(uri):
    return types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, mime_type="text/plain", text="text"))


def form(**properties):
    return {"type": "object", "properties": properties}


def sampling(text):
    return {"messages": [types.SamplingMessage(role="user", content=types.TextContent(text=text))], "max_tokens": 9}


for name, content in {
    "test_simple_text": "text",
    "test_image_content": PICTURE,
    "test_audio_content": Audio(data=b"sound", format="wav"),
    "test_embedded_resource": embedded("test://embedded-resource"),
    "test_multiple_content_types": ["text", PICTURE, embedded("test://mixed-content-resource")],
}.items():
    server.add_tool((lambda it: lambda: it)(content), name, description=name, structured_output=False)


@tool
def test_error_handling():
    raise ValueError("as asked")


@tool
def test_custom_headers(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]):
    return region


@tool
async def test_tool_with_logging(context: Context):
    for line in "started", "working", "done":
        await context.info(line)
    return "logged"


server.add_tool(test_tool_with_logging, "test_logging_tool", description="logs", structured_output=False)


@tool
async def test_tool_with_progress(context: Context):
    for progress in 0, 50, 100:
        await context.report_progress(progress, 100)
    return "done"


@tool
async def test_reconnection(context: Context):
    await context.close_sse_stream()
    return "resumed"


@tool
async def test_trigger_tool_change(context: Context):
    await context.notify_tools_changed()
    return "changed"


@tool
async def test_trigger_prompt_change(context: Context):
    await context.notify_prompts_changed()
    return "changed"


@tool
async def test_sampling(prompt: str, context: Context):
    return str(await context.session.create_message(**sampling(prompt), related_request_id=context.request_id))


def greeting():
    return Sample(**sampling("Hello"))


@tool
def test_missing_capability(reply: Annotated[types.CreateMessageResult, Resolve(greeting)]):
    return str(reply)


async def elicit(context, **properties):
    return str(await context.session.elicit_form("Fill this in", form(**properties), context.request_id))


@tool
async def test_elicitation(message: str, context: Context):
    return await elicit(context, username={"type": "string", "description": message}, email={"type": "string"})


@tool
async def test_elicitation_sep1034_defaults(context: Context):
    return await elicit(
        context,
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    )


@tool
async def test_elicitation_sep1330_enums(context: Context):
    plain = {"type": "string", "enum": ["option1", "option2"]}
    titled = [{"const": value, "title": value.title()} for value in ("value1", "value2")]
    return await elicit(
        context,
        untitledSingle=plain,
        titledSingle={"type": "string", "oneOf": titled},
        legacyEnum={**plain, "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": plain},
        titledMulti={"type": "array", "items": {"anyOf": titled}},
    )


QUESTION = types.ElicitRequest(
    params=types.ElicitRequestFormParams(message="Who?", requested_schema=form(name={"type": "string"}))
)
SAMPLE = types.CreateMessageRequest(params=types.CreateMessageRequestParams(**sampling("Hello")))
ROOTS = types.ListRootsRequest()


def asking(*rounds, keeps_state=True):
    """A handler that asks each round's questions, and moves on once they are answered."""

    def handle(context: Context):
        index = int(context.request_state or 0)
        index += rounds[index].keys() <= (context.input_responses or {}).keys()
        if index == len(rounds):
            return "state-ok"
        return types.InputRequiredResult(
            input_requests=rounds[index], request_state=str(index) if keeps_state else None
        )

    return handle


for name, handler in {
    "elicitation": asking({"user_name": QUESTION}, keeps_state=False),
    "sampling": asking({"capital_question": SAMPLE}, keeps_state=False),
    "list_roots": asking({"client_roots": ROOTS}, keeps_state=False),
    "capabilities": asking({"greeting": SAMPLE}),
    "request_state": asking({"confirm": QUESTION}),
    "tampered_state": asking({"confirm": QUESTION}),
    "multiple_inputs": asking({"user_name": QUESTION, "greeting": SAMPLE, "client_roots": ROOTS}),
    "multi_round": asking({"step1": QUESTION}, {"step2": QUESTION}),
}.items():
    server.add_tool(handler, f"test_input_required_result_{name}", description=name, structured_output=False)
server.prompt("test_input_required_result_prompt", description="asks")(asking({"user_context": QUESTION}))


@prompt
def test_simple_prompt():
    return "text"


@prompt
def test_prompt_with_arguments(arg1: str, arg2: str):
    return f"{arg1} {arg2}"


@prompt
def test_prompt_with_embedded_resource(resourceUri: str):
    return [UserMessage(embedded(resourceUri)), UserMessage("text")]


@prompt
def test_prompt_with_image():
    picture = types.ImageContent(data=base64.b64encode(b"picture").decode(), mime_type="image/png")
    return [UserMessage(picture), UserMessage("text")]


server.resource("test://static-text", name="text", description="text")(lambda: "text")
server.resource("test://static-binary", name="binary", description="bytes", mime_type="image/png")(lambda: b"picture")
server.resource("test://template/{id}/data", name="data", description="by ID")(lambda id: f"data for {id}")


@server.completion()
async def complete(*_):
    return types.Completion(values=["paris"])


async def acknowledge(*_):
    return types.EmptyResult()


# The high-level server has no way to add these.
for method, params in {
    "logging/setLevel": types.SetLevelRequestParams,
    "resources/subscribe": types.SubscribeRequestParams,
    "resources/unsubscribe": types.UnsubscribeRequestParams,
}.items():
    server._lowlevel_server.add_request_handler(method, params, acknowledge)

serve(server, http_app(server))
