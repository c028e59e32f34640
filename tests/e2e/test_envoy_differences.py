"""One Envoy file and the same requests, for real Envoy's a2a filter, for `serve` and for `ext-proc`.

They must agree, but for the table in docs/migration.md, whose cells are what this test sees.
"""

import contextlib
import gzip
import json
import re
from dataclasses import dataclass

import pytest

from harness import wire
from harness.backend import Backend
from harness.envoy import Envoy, GuardedEnvoy, replace_once
from harness.gateway import Gateway
from harness.observed import Observed
from harness.process import ROOT, wait_until

FILTER = "envoy.filters.http.a2a"
TYPES = "type.googleapis.com/envoy.extensions."
BLOCKS = {
    "REJECT": {"traffic_mode": "REJECT", "storage_mode": "DYNAMIC_METADATA"},
    "PASS_THROUGH": {"storage_mode": "DYNAMIC_METADATA"},
    "default": {},
    "parser": {
        "storage_mode": "DYNAMIC_METADATA",
        "parser_config": {
            "group_metadata_key": "group",
            "always_extract_attributes": ["params.tenant"],
            "method_configs": {"message/send": {"paths": ["params.message.role"]}},
        },
    },
}
ANSWER = b'{"jsonrpc":"2.0","id":7,"error":{"code":-32004,"message":"from the backend"}}'
PUBLIC_URL = "https://agents.example"


@dataclass
class Request:
    body: bytes = b""
    line: str = "POST /"
    content_type: str | None = "application/json"
    is_chunked: bool = False
    url_in_card: str = f"{PUBLIC_URL}/rpc"


@dataclass
class Outcome:
    status: int
    content_type: str
    body: bytes
    forwarded: list
    metadata: dict | None = None


def call(method, **params):
    return Request(wire.call(method, **params))


def envelope(**members):
    return Request(wire.encode({"jsonrpc": "2.0", **members}))


def padded_to(size, is_chunked=False):
    """A 0.3 send, which Envoy reads to its end."""
    body = wire.call("message/send", metadata={"pad": ""})
    return Request(body.replace(b'""', b'"%s"' % (b"x" * (size - len(body)))), is_chunked=is_chunked)


def nested(levels):
    return Request(b'{"jsonrpc":"2.0","x":%s%s,"id":1,"method":"m"}' % (b"[" * (levels - 1), b"]" * (levels - 1)))


EXTRA = {"metadata": {"tier": "gold", "list": [1, 2.5, None, True, {"é": "😀"}]}, "tenant": "acme"}
MESSAGE = {"messageId": "m", "role": "user", "kind": "message", "parts": [{"kind": "text", "text": "hi\n"}]}
IN_TASK = {**MESSAGE, "taskId": "t", "contextId": "c", "metadata": {"a": 1}, "extensions": ["x"]}
HOOK = {"id": "h", "url": "https://hooks.example/"}
GET = wire.call("tasks/get", id="t")
GET_1 = wire.call("GetTask", id="t")
LISTING = {"contextId": "c", "status": "working", "pageSize": 5, "pageToken": "p", "includeArtifacts": True}

SAME = {
    "message/send": call("message/send", message=MESSAGE),
    "message/stream": call("message/stream", message=IN_TASK, configuration={"blocking": True}, **EXTRA),
    **{
        name: call(name, id="t", historyLength=2, **EXTRA)
        for name in ["tasks/get", "tasks/resubscribe", "tasks/cancel"]
    },
    "tasks/list": call("tasks/list", historyLength=2, lastUpdatedAfter=9, **LISTING, **EXTRA),
    "push set": call("tasks/pushNotificationConfig/set", taskId="t", pushNotificationConfig=HOOK, **EXTRA),
    **{
        f"push {verb}": call(f"tasks/pushNotificationConfig/{verb}", id="t", pushNotificationConfigId="h", **EXTRA)
        for verb in ["get", "list", "delete"]
    },
    "extended card": call("agent/getAuthenticatedExtendedCard", **EXTRA),
    "1.0 extended card": call("GetExtendedAgentCard"),
    "unknown method": call("tools/call", name="x"),
    "empty method": call(""),
    "no id": envelope(method="tasks/get", params={"id": "t"}),
    "null id": envelope(id=None, method="tasks/get"),
    "text id": envelope(id="é", method="tasks/get"),
    "id past 2^53": envelope(id=2**53 + 1, method="tasks/get"),
    "text params": envelope(id=1, method="tasks/get", params="x"),
    "number for a task": call("tasks/get", id=5),
    "params first": envelope(params={"id": "t"}, method="tasks/get", id=1),
    "escapes": Request(rb'{"jsonrpc":"2.0","id":1,"m\u0065thod":"tasks\/get","params":{"\u0069d":"\u0074"}}'),
    "result": envelope(id=1, result={"id": "t"}),
    "error": envelope(id=1, error={"code": -1, "message": "no"}),
    "any path": Request(GET, "POST /any/path?query=1"),
    **{
        f"type {name}": Request(GET, content_type=name)
        for name in [
            "application/a2a+json",
            "application/json; charset=utf-8",
            "application/json x",
            "application/jsonx",
        ]
    },
    "plain text": Request(GET, content_type="text/plain"),
    "no type": Request(GET, content_type=None),
    "no body": Request(),
    "card": Request(line=f"GET {wire.CARD_PATH}"),
    "card with a body": Request(b"{}", f"GET {wire.CARD_PATH}"),
    "card under a prefix": Request(line=f"GET /a{wire.CARD_PATH}"),
    "other GET": Request(line="GET /tasks/t"),
    "DELETE": Request(line="DELETE /tasks/t"),
    "REST send": Request(wire.encode({"message": MESSAGE}), "POST /message:send"),
    "empty array": Request(b"[]"),
    "old JSON-RPC": envelope(jsonrpc="1.0", id=1, method="tasks/get"),
    "no method": envelope(id=1),
    "number for a method": envelope(id=1, method=5),
    "syntax error": Request(b'{"jsonrpc":"2.0",]' + b" " * 20),
    "cut short": Request(GET[:-3]),
    "100 levels": nested(100),
    "101 levels": nested(101),
    "8192 bytes": padded_to(8192),
    "8193 bytes": padded_to(8193),
    "8192 bytes, chunked": padded_to(8192, is_chunked=True),
    "8193 bytes, chunked": padded_to(8193, is_chunked=True),
    "chunked and not JSON": Request(b"text", content_type="text/plain", is_chunked=True),
    "large and not JSON": Request(b"x" * 20000, content_type="text/plain"),
}

# The first cell of a row in the page: the block, the request, and the path in the metadata that the row shows.
DIFFERENT = {
    "Any call, with `storage_mode: NONE`": ("default", Request(GET), "method"),
    "With `group_metadata_key: group`": ("parser", Request(GET), "group"),
    "With `always_extract_attributes`": ("parser", call("tasks/get", tenant="acme"), "params.tenant"),
    "With `paths` that leave a default one out": (
        "parser",
        call("message/send", message=MESSAGE),
        "params.message.kind",
    ),
    "`GetTask`, or another 1.0 method": ("REJECT", Request(GET_1), "params.id"),
    "A webhook's token or credentials": (
        "REJECT",
        call("tasks/pushNotificationConfig/set", pushNotificationConfig={"token": "secret"}),
        "params.pushNotificationConfig.token",
    ),
    "A field in snake case": ("REJECT", call("message/send", message={"task_id": "t"}), "params.message.taskId"),
    'A key with a dot, `"x.id": "other"`': ("REJECT", call("tasks/get", id="t", **{"x.id": "other"}), "params.id"),
    "A 1.0 call followed by garbage": ("REJECT", Request(GET_1 + b"garbage"), None),
    "A 1.0 call that is cut short": ("REJECT", Request(GET_1[:-3]), None),
    "A 1.0 call past the size limit": ("REJECT", call("GetTask", id="t", pad="x" * 9000), None),
    "Single quotes, bare keys or a trailing comma": ("REJECT", Request(GET.replace(b'"t"', b"'t',")), None),
    "`method` twice, or another repeated key": ("REJECT", Request(GET_1[:-1] + b',"method":"CancelTask"}'), None),
    "A key such as `ID` or `Method`": ("REJECT", call("tasks/get", ID="t"), None),
    "`id` and `taskId` that name different tasks": ("REJECT", call("tasks/get", id="t", taskId="other"), None),
    "A batch, with `REJECT`": ("REJECT", Request(b"[%s]" % GET), None),
    "An object as the JSON-RPC `id`, with `REJECT`": ("REJECT", envelope(id={"a": 1}, method="tasks/get"), None),
    "`method` beside `result`, with `REJECT`": ("REJECT", envelope(id=1, method="tasks/get", result=1), None),
    "Bytes that are not UTF-8": ("REJECT", Request(GET.replace(b'"t"', b'"\xff"')), None),
    "A gzipped body": ("REJECT", Request(gzip.compress(GET, mtime=0)), None),
    "A byte order mark": ("REJECT", Request(b"\xef\xbb\xbf" + GET), None),
    "Half a surrogate pair in a text": ("REJECT", call("tasks/get", id="t", metadata={"a": "\ud83d"}), None),
    "`Application/JSON`, with `REJECT`": ("REJECT", Request(GET, content_type="Application/JSON"), None),
    "`GET /.well-known/agent.json`, with `REJECT`": ("REJECT", Request(line="GET /.well-known/agent.json"), None),
    "A `GET` of the card with a chunked body": (
        "PASS_THROUGH",
        Request(b"{}", f"GET {wire.CARD_PATH}", is_chunked=True),
        None,
    ),
    "A card with an internal address": (
        "REJECT",
        Request(line=f"GET {wire.CARD_PATH}", url_in_card="http://localhost:9001/rpc"),
        None,
    ),
}


def envoy_file(block, port):
    def typed(name, kind, **fields):
        return {"name": name, "typed_config": {"@type": TYPES + kind, **fields}}

    def address(port):
        return {"address": {"socket_address": {"address": "127.0.0.1", "port_value": port}}}

    log_format = {"json_format": {"case": "%REQ(x-case)%", "a2a": f"%DYNAMIC_METADATA({FILTER})%"}}
    routes = [{"match": {"prefix": "/"}, "route": {"cluster": "agent"}}]
    manager = typed(
        "manager",
        "filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="agents",
        access_log=[typed("log", "access_loggers.stream.v3.StdoutAccessLog", log_format=log_format)],
        route_config={"virtual_hosts": [{"name": "agents", "domains": ["*"], "routes": routes}]},
        http_filters=[
            typed(FILTER, "filters.http.a2a.v3.A2a", **block),
            typed("router", "filters.http.router.v3.Router"),
        ],
    )
    endpoints = [{"lb_endpoints": [{"endpoint": address(port)}]}]
    return {
        "static_resources": {
            "listeners": [{**address(0), "filter_chains": [{"filters": [manager]}]}],
            "clusters": [{"name": "agent", "load_assignment": {"cluster_name": "agent", "endpoints": endpoints}}],
        }
    }


def log_the_case(text):
    return replace_once(text, "json_format:\n", "json_format:\n" + " " * 26 + 'case: "%REQ(x-case)%"\n')


class Trio:
    """The three, with one block, in front of one backend."""

    def __init__(self, block, stack, new_directory):
        self.backend = backend = stack.enter_context(contextlib.closing(Backend()))
        backend.on_call = lambda exchange: exchange.reply(ANSWER)
        file = envoy_file(block, backend.port)
        self.envoy = stack.enter_context(Envoy(json.dumps(file), new_directory()))
        ours = {
            **file,
            "listen": "127.0.0.1:0",
            "public_url": PUBLIC_URL,
            "state": "memory",
            "upstreams": [backend.url],
            "admin": {"listen": "127.0.0.1:0"},
        }
        self.gateway = stack.enter_context(Gateway(ours, new_directory()))
        self.processor = stack.enter_context(GuardedEnvoy(ours, new_directory(), edit=log_the_case))

    def compare(self, http, request):
        """What Envoy's filter does, and what we do."""
        theirs, ours, served = (self.send(http, it, request) for it in (self.envoy, self.processor, self.gateway))
        served.metadata = ours.metadata
        assert served == ours
        return theirs, ours

    def send(self, http, server, request):
        self.backend.calls.clear()
        self.backend.serve_card(wire.card(wire.interface(request.url_in_card)))
        case, (method, target) = wire.new_id(), request.line.split()
        headers = {"x-case": case} | ({"content-type": request.content_type} if request.content_type else {})
        content = iter([request.body]) if request.is_chunked else request.body
        response = http.request(method, server.url + target, content=content, headers=headers)
        forwarded = [(it.method, it.target, it.body) for it in self.backend.calls]
        outcome = Outcome(response.status_code, response.headers["content-type"], response.content, forwarded)
        if isinstance(server, Envoy):
            [entry] = wait_until(lambda: [it for it in server.entries() if it["case"] == case], "Envoy logs it")
            outcome.metadata = entry.get("a2a")
        return outcome


@pytest.fixture(scope="module")
def trios(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield {name: Trio(block, stack, lambda: tmp_path_factory.mktemp("trio")) for name, block in BLOCKS.items()}


@pytest.fixture
def http(open_http):
    return open_http(headers={})


def page_rows():
    section = (ROOT / "docs/migration.md").read_text().split("### Differences from Envoy")[1].split("\n#")[0]
    rows = [line.strip("| ").split(" | ") for line in re.findall(r"^\|.*", section, re.MULTILINE)[2:]]
    return {request: cells for request, *cells in rows}


def as_cell(outcome, path):
    if outcome.content_type == "text/plain":
        return f"{outcome.status} `{outcome.body.decode()}`"
    if outcome.body != ANSWER:
        body = json.loads(outcome.body)
        if "error" in body:
            return f"JSON-RPC error {body['error']['code']}"
        return f"A card with `{body['supportedInterfaces'][0]['url']}`"
    if path is None:
        return "Forwarded"
    value = outcome.metadata
    for key in path.split("."):
        value = (value or {}).get(key)
    return f"No `{path}`" if value is None else f"`{path}` is `{value}`"


@pytest.mark.parametrize("name", SAME)
@pytest.mark.parametrize("mode", ["REJECT", "PASS_THROUGH"])
def test_status_body_and_metadata_are_envoys(trios, http, mode, name):
    theirs, ours = trios[mode].compare(http, SAME[name])
    assert ours == theirs


@pytest.mark.parametrize("name", DIFFERENT)
def test_difference_is_as_the_page_says(trios, http, name):
    block, request, path = DIFFERENT[name]
    theirs, ours = (as_cell(outcome, path) for outcome in trios[block].compare(http, request))
    *cells, reason = page_rows()[name]
    assert [theirs, ours] == cells
    assert theirs != ours
    assert reason


def test_counters_are_envoys_but_also_count_json_that_is_not_a_call(http, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        trio = Trio(BLOCKS["REJECT"], stack, lambda: tmp_path_factory.mktemp("trio"))
        answers = [trio.compare(http, request)[0].body for request in SAME.values()]
        stats = trio.envoy.ask("stats?format=json&filter=agents.a2a")["stats"]
        expected = {it["name"].removeprefix("http.agents.a2a."): it["value"] for it in stats if "name" in it}
        assert expected.keys() == {"requests_rejected", "invalid_json", "body_too_large"}
        assert all(expected.values())
        expected["invalid_json"] += answers.count(b"request must be a valid JSON-RPC 2.0 message for A2A")

        def counted(server):
            metrics = Observed(server, http).metrics()
            return {name: metrics[f"a2a_{name}_total"] for name in expected}

        wait_until(lambda: counted(trio.gateway) == counted(trio.processor.processor) == expected, "the counts agree")


def test_page_lists_these_differences_and_no_others():
    assert list(page_rows()) == list(DIFFERENT)
