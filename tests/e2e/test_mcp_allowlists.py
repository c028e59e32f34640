"""The allowlists hold at every place where MCP puts a name or a URI, under each way of guarding a server."""

import gzip

import pytest

from harness import mcp, wire
from harness.gateway import REASON
from harness.mcp import SESSIONS, STATELESS, messages, notification, result, scripted

OPEN, SHUT = "kb://open/faq", "kb://shut/faq"
TOOLS = {"tools": [{"name": "shut.echo"}, {"name": "open.echo"}], "nextCursor": "2"}
OPEN_TOOLS = {"tools": [{"name": "open.echo"}], "nextCursor": "2"}


@pytest.fixture(scope="module", params=mcp.COMMANDS, ids="{}_server".format)
def server_sdk(request):
    return request.param


@pytest.fixture(scope="module", params=mcp.GUARDS)
def guarded(request, server_sdk, mcp_servers, tmp_path_factory):
    guard, directory = mcp.GUARDS[request.param], tmp_path_factory.mktemp("guard")
    with guard(server_sdk, mcp_servers(server_sdk), directory, resource=mcp.resource()) as deployment:
        yield deployment


@pytest.fixture
def session(http, guarded):
    return mcp.Caller(http, guarded.url).open()


@pytest.fixture
def stateless(http, guarded):
    return mcp.Caller(http, guarded.url, STATELESS)


def link(uri):
    return {"type": "resource_link", "name": "link", "uri": uri}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "text": "text"}}


def completion(**ref):
    return {"ref": ref, "argument": {"name": "note", "value": ""}}


# The method, its params around a name, an allowed name, and the revisions that have it.
BOTH = SESSIONS, STATELESS
REQUESTS = {
    "tool": ("tools/call", lambda name: {"name": name}, "open.echo", BOTH),
    "prompt": ("prompts/get", lambda name: {"name": name}, "open-greeting", BOTH),
    "read": ("resources/read", lambda uri: {"uri": uri}, OPEN, BOTH),
    "subscribe": ("resources/subscribe", lambda uri: {"uri": uri}, OPEN, [SESSIONS]),
    "unsubscribe": ("resources/unsubscribe", lambda uri: {"uri": uri}, OPEN, [SESSIONS]),
    "complete_prompt": (
        "completion/complete",
        lambda it: completion(type="ref/prompt", name=it),
        "open-greeting",
        BOTH,
    ),
    "complete_template": (
        "completion/complete",
        lambda uri: completion(type="ref/resource", uri=uri),
        "kb://open/notes/{note}",
        BOTH,
    ),
    "listen": (
        "subscriptions/listen",
        lambda uri: {"notifications": {"resourceSubscriptions": [OPEN, uri]}},
        OPEN,
        [STATELESS],
    ),
}


@pytest.mark.parametrize(("place", "revision"), [(place, it) for place, row in REQUESTS.items() for it in row[-1]])
def test_a_hidden_name_looks_unknown_and_never_reaches_the_server(http, guarded, place, revision):
    method, params, allowed, _ = REQUESTS[place]
    caller = mcp.Caller(http, guarded.url, revision).open()
    guarded.take_called()

    hidden, unknown = (caller.post(method, params(allowed.replace("open", side))) for side in ("shut", "none"))
    assert hidden.headers[REASON] == "unknown_name"
    assert (hidden.status_code, hidden.content) == (unknown.status_code, unknown.content)
    assert not guarded.take_called()

    assert caller.result(method, params(allowed), scripted(result({}))) == {}
    assert guarded.take_called()


def test_allowed_names_work_on_the_real_server(session):
    assert session.echo() in "ab"
    assert session.result("prompts/get", {"name": "open-greeting"})["messages"][0]["content"]["text"].endswith("hello")
    assert session.result("resources/read", {"uri": "kb://open/notes/7"})["contents"][0]["text"].endswith(": 7")
    template = completion(type="ref/resource", uri="kb://open/notes/{note}")
    assert session.result("completion/complete", template)["completion"]["values"] == [session.echo()]


@pytest.mark.parametrize(("header", "body"), [("open.echo", "shut.echo"), ("shut.echo", "open.echo")])
def test_the_name_header_must_match_the_body(stateless, guarded, header, body):
    guarded.take_called()
    response = stateless.post("tools/call", {"name": body}, {"mcp-name": header})
    assert (response.status_code, response.json()["error"]["code"]) == (400, -32020)
    assert not guarded.take_called()


@pytest.mark.parametrize(
    "uri",
    [
        "kb://open/../faq",
        "kb://open/%2e%2E/faq",
        "kb://open/..\\faq",
        "kb://open/.\t./faq",
        " kb://open/faq",
        "KB://open/faq",
    ],
)
def test_a_uri_that_a_server_would_normalise_is_refused(session, guarded, uri):
    guarded.take_called()
    assert session.post("resources/read", {"uri": uri}).headers[REASON] == "unstable_uri"
    assert not guarded.take_called()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"[%s]" % wire.call("tools/call", name="shut.echo"), -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"open.echo","name":"shut.echo"}}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","method":"tools/call","params":{"name":"shut.echo"}}', -32600),
    ],
    ids=["batch", "two_names", "two_methods"],
)
def test_a_call_cannot_be_smuggled(session, guarded, body, code):
    guarded.take_called()
    response = session.request("POST", content=body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, code)
    assert not guarded.take_called()


@pytest.mark.parametrize(
    ("method", "member", "key", "expected"),
    [
        ("tools/list", "tools", "name", {f"open.{it}" for it in ("echo", "pay", "count", "ask", "resume", "cite")}),
        ("prompts/list", "prompts", "name", {"open-greeting"}),
        ("resources/list", "resources", "uri", {OPEN}),
        ("resources/templates/list", "resourceTemplates", "uriTemplate", {"kb://open/notes/{note}"}),
    ],
    ids=["tools", "prompts", "resources", "templates"],
)
def test_a_list_shows_only_what_is_allowed(session, method, member, key, expected):
    assert {item[key] for item in session.result(method)[member]} == expected


@pytest.mark.parametrize(
    "reply",
    [
        scripted(result(TOOLS)),
        scripted([result(TOOLS)]),
        scripted(result(TOOLS), status=201),
        scripted(result(TOOLS), content_type="application/json;charset=UTF-8"),
        scripted(gzip.compress(wire.encode(result(TOOLS))), content_encoding="gzip"),
        scripted(gzip.compress(mcp.events(result(TOOLS))), content_encoding="gzip", content_type="text/event-stream"),
    ],
    ids=["json", "events", "201", "charset", "gzip", "gzip_events"],
)
def test_a_list_is_filtered_however_it_arrives(session, reply):
    response = session.post("tools/list", {}, reply)
    assert messages(response) == [result(OPEN_TOOLS)]
    assert "content-encoding" not in response.headers


def test_a_list_on_a_resumed_get_is_filtered_and_keeps_its_event_id(session):
    response = session.request("GET", {"last-event-id": "5", **scripted([result(TOOLS)])})
    assert messages(response) == [result(OPEN_TOOLS)]
    assert response.text.startswith("id: 0\n")


@pytest.mark.parametrize("cursor", ["2", ""])
def test_a_page_that_is_wholly_hidden_keeps_its_cursor(session, cursor):
    page = {"tools": [{"name": "shut.echo"}], "nextCursor": cursor}
    assert session.result("tools/list", {}, scripted(result(page))) == {"tools": [], "nextCursor": cursor}


def test_a_stateless_list_is_private(stateless):
    page = stateless.result("tools/list", {}, scripted(result({**TOOLS, "ttlMs": 5, "cacheScope": "public"})))
    assert page == {**OPEN_TOOLS, "ttlMs": 5, "cacheScope": "private"}


def test_a_read_brings_no_hidden_contents(session):
    contents = [{"uri": uri, "text": "text"} for uri in (OPEN, SHUT)]
    assert session.result("resources/read", {"uri": OPEN}, scripted(result({"contents": contents}))) == {
        "contents": contents[:1]
    }


def test_a_tool_result_links_to_and_embeds_nothing_hidden(session):
    cited = session.result("tools/call", {"name": "open.cite", "arguments": {"uris": [SHUT, OPEN]}})
    assert cited["content"] == [link(OPEN), embedded(OPEN)]


def test_a_prompt_links_to_and_embeds_nothing_hidden(session):
    turns = [{"role": "user", "content": block(uri)} for uri in (OPEN, SHUT) for block in (link, embedded)]
    prompt = session.result("prompts/get", {"name": "open-greeting"}, scripted(result({"messages": turns})))
    assert prompt == {"messages": turns[:2]}


def test_updates_of_hidden_resources_are_dropped(session):
    updates = [notification("notifications/resources/updated", uri=uri) for uri in (SHUT, OPEN)]
    assert messages(session.request("GET", scripted(updates))) == updates[1:]


def test_an_acknowledgement_names_no_hidden_resource(stateless):
    def acknowledged(*uris):
        return notification(
            "notifications/subscriptions/acknowledged", notifications={"resourceSubscriptions": [*uris]}
        )

    params = {"notifications": {"resourceSubscriptions": [OPEN]}}
    response = stateless.post("subscriptions/listen", params, scripted([acknowledged(OPEN, SHUT)]))
    assert messages(response) == [acknowledged(OPEN)]


def test_the_result_of_a_task_is_filtered(session):
    task = {"taskId": wire.new_id()}
    session.result("tools/call", {"name": "open.cite", "task": {}}, scripted(result({"task": task})))
    outcome = session.result("tasks/result", task, scripted(result({"content": [link(SHUT), link(OPEN)]})))
    assert outcome == {"content": [link(OPEN)]}


def test_what_a_stateless_task_embeds_is_filtered(stateless):
    task = {"taskId": wire.new_id()}

    def state(uris, tools):
        sampling = {"method": "sampling/createMessage", "params": {"tools": tools["tools"]}}
        return {**task, "result": {"content": [link(uri) for uri in uris]}, "inputRequests": {"ask": sampling}}

    whole, filtered = state([SHUT, OPEN], TOOLS), state([OPEN], OPEN_TOOLS)
    stateless.result("tools/call", {"name": "open.cite"}, scripted(result({"resultType": "task", **task})))
    assert stateless.result("tasks/get", task, scripted(result(whole))) == filtered

    params, pushed = {"notifications": {"taskIds": [task["taskId"]]}}, [notification("notifications/tasks", **whole)]
    assert messages(stateless.post("subscriptions/listen", params, scripted(pushed)))[0]["params"] == filtered


def tool_use(name):
    return {"type": "tool_use", "id": name, "name": name, "input": {}}


def test_a_sampling_request_offers_and_recalls_nothing_hidden(session):
    def sampling(tools, uris):
        names = [tool["name"] for tool in tools["tools"]]
        outcomes = [{"type": "tool_result", "toolUseId": it, "content": [link(uri) for uri in uris]} for it in names]
        turns = [{"role": "assistant", "content": [*map(tool_use, names)]}, {"role": "user", "content": outcomes}]
        return {"id": 0, **notification("sampling/createMessage", tools=tools["tools"], messages=turns)}

    response = session.post("tools/call", {"name": "open.ask"}, scripted([sampling(TOOLS, [SHUT, OPEN])]))
    assert messages(response) == [sampling(OPEN_TOOLS, [OPEN])]


def test_a_sampling_answer_cannot_use_a_hidden_tool(session, guarded):
    def answer(name):
        return session.send(result({"role": "assistant", "content": [tool_use(name)]}), scripted(b"", status=202))

    guarded.take_called()
    assert answer("shut.echo").headers[REASON] == "unknown_name"
    assert not guarded.take_called()
    assert answer("open.echo").status_code == 202


def test_a_tool_points_at_no_hidden_app(session):
    tools = [{"name": "open.echo", "_meta": {"ui": {"resourceUri": uri}}} for uri in (OPEN, "ui://shut")]
    listed = session.result("tools/list", {}, scripted(result({"tools": tools})))["tools"]
    assert [tool["_meta"]["ui"] for tool in listed] == [{"resourceUri": OPEN}, {}]
