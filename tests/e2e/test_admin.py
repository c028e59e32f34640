"""The admin API: who may use it, what it takes, and what it answers."""

import json
import os
import re
import subprocess

import httpx
import jsonschema
import pytest

from harness import mcp, wire
from harness.admin import SKILL, Control, agent, faults, key_of, settings, signed, tools
from harness.gateway import check
from harness.process import PATIENCE_SECONDS, ROOT
from harness.tokens import Issuer, bearer

# It is saved and never called.
URL = "http://127.0.0.1:1/"


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    with (
        httpx.Client(timeout=PATIENCE_SECONDS, trust_env=False) as http,
        Control(settings(), tmp_path_factory.mktemp("control"), http) as running,
    ):
        yield running


@pytest.mark.parametrize("prefix", ["/admin", "/api/v1/admin"])
def test_a_resource_is_created_listed_changed_and_deleted(control, prefix):
    at = {"prefix": prefix, "gateway": "spare"}
    made = control.create(tools(URL, labels={"team": "care"}, max_concurrency=3), **at)
    assert made["url"] == f"{control.url}/mcp/{made['id']}"
    assert control.ask("GET", **at).json() == [made]
    assert control.ask("GET", made, **at).json() == made

    changed = control.ask("PATCH", made, json={"description": "new", "max_concurrency": None}, **at).json()
    assert changed == {**made, "description": "new", "max_concurrency": 16, "updated_at": changed["updated_at"]}

    assert control.ask("DELETE", made, **at).status_code == 204
    assert [control.ask(method, made, json={}, **at).status_code for method in ("GET", "PATCH", "DELETE")] == [404] * 3
    assert control.ask("GET", **at).json() == []


def test_the_defaults_are_kangals(control):
    defaults = {"enabled": True, "max_request_bytes": 262_144, "max_response_bytes": 1_048_576, "timeout_seconds": 30}
    defaults |= {"quota_requests_per_minute": 120, "max_concurrency": 16, "agent_version": "1.0.0"}
    assert control.create(agent(URL)).items() >= defaults.items()


@pytest.mark.parametrize("make", [agent, tools])
def test_a_resource_can_be_sent_back_whole(control, make):
    made = control.create(make(URL, upstream_bearer_token="secret"))
    changed = control.patch(made, **made)
    assert changed == {**made, "updated_at": changed["updated_at"]}


def test_either_way_of_naming_upstreams_replaces_the_other(control):
    upstreams = [URL + "a", {"name": "b", "url": URL + "b"}]
    made = control.patch(control.create(tools(URL)), upstreams=upstreams)
    assert (made["upstream_url"], made["upstreams"]) == (None, upstreams)
    assert control.patch(made, upstream_url=URL)["upstreams"] == []


def text(count):
    return "é" * count


def items(pattern):
    return lambda count: [pattern.format(index) for index in range(count)]


# The kind, the field, a value of some size, and the least and the most that it may be.
RANGES = [
    (tools, "name", text, 1, 120),
    (tools, "description", text, 0, 1000),
    (tools, "upstream_url", lambda count: URL.ljust(count, "x"), None, 2048),
    (tools, "upstream_bearer_token", lambda count: "t" * count, 0, 8192),
    (tools, "required_scopes", items("scope:{}"), 0, 50),
    (tools, "allowed_origins", items("https://app{}.example"), 0, 50),
    (tools, "tool_allowlist", items("tool{}.*"), 0, 500),
    (tools, "resource_allowlist", items("kb://{}/*"), 0, 500),
    (tools, "prompt_allowlist", items("prompt{}-*"), 0, 500),
    (tools, "max_request_bytes", int, 1024, 4_194_304),
    (tools, "max_response_bytes", int, 1024, 16_777_216),
    (tools, "timeout_seconds", lambda thousandths: thousandths / 1000, 100, 300_000),
    (tools, "quota_requests_per_minute", int, 1, 100_000),
    (tools, "max_concurrency", int, 1, 1000),
    (tools, "labels", lambda count: {str(index): "x" for index in range(count)}, 0, 50),
    (agent, "agent_version", text, 0, 80),
    (agent, "skills", lambda count: [{**SKILL, "id": str(index)} for index in range(count)], 1, 100),
    (agent, "skills[0].id", text, 1, 120),
    (agent, "skills[0].name", text, 1, 120),
    (agent, "skills[0].description", text, 1, 1000),
    (agent, "skills[0].tags", items("tag{}"), 0, 50),
    (agent, "skills[0].examples", items("example {}"), 0, 20),
    (agent, "skills[0].input_modes", items("text/x-{}"), 0, 20),
    (agent, "skills[0].output_modes", items("text/x-{}"), 0, 20),
]


@pytest.mark.parametrize(("make", "field", "of_size", "least", "most"), RANGES, ids=[row[1] for row in RANGES])
def test_each_range_holds_at_and_past_its_edges(control, make, field, of_size, least, most):
    def fields(size):
        list_name, _, inner = field.partition("[0].")
        return {list_name: [{**SKILL, inner: of_size(size)}]} if inner else {field: of_size(size)}

    for size in {least, most} - {None}:
        made = control.create(make(URL) | fields(size))
        assert control.patch(made, **fields(size))["id"] == made["id"]
    for size in [most + 1, *([least - 1] if least else [])]:
        assert faults(control.ask("POST", json=make(URL) | fields(size))) == [field]
        assert faults(control.ask("PATCH", made, json=fields(size))) == [field]


def test_the_work_that_tool_rules_ask_for_is_bounded(control):
    def rules(conditions, values):
        arguments = {f"a{index}": {"one_of": list(range(values))} for index in range(conditions)}
        return tools(URL, tool_rules=[{"tool": "*", "arguments": arguments}] * 2)

    control.create(rules(250, 10))
    for too_much in rules(251, 1), rules(1, 2501):
        assert faults(control.ask("POST", json=too_much)) == ["tool_rules"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"kind": None}, "kind"),
        ({"kind": "llm"}, "kind"),
        ({"name": None}, "name"),
        ({"name": 7}, "name"),
        ({"enabled": "yes"}, "enabled"),
        ({"max_concurrency": -1}, "max_concurrency"),
        ({"max_concurrency": 1.5}, "max_concurrency"),
        ({"upstream_url": None}, "upstream_url"),
        ({"upstream_url": "http://"}, "upstream_url"),
        ({"upstream_url": "file:///nothing"}, "upstream_url"),
        ({"upstream_url": "http://user:password@127.0.0.1:1/"}, "upstream_url"),
        ({"upstreams": [URL]}, "upstreams"),
        ({"upstream_url": None, "upstreams": [URL, URL]}, "upstreams[1]"),
        ({"upstream_bearer_token": "two\r\nlines"}, "upstream_bearer_token"),
        ({"required_scopes": ["two scopes"]}, "required_scopes[0]"),
        ({"allowed_origins": ["*"]}, "allowed_origins[0]"),
        ({"tool_allowlist": ["*"]}, "tool_allowlist"),
        ({"skills": [{"id": "a", "name": "b"}]}, "skills[0].description"),
        ({"a2a_versions": ["2.0"]}, "a2a_versions[0]"),
        *[
            ({"discovery_host": host}, "discovery_host")
            for host in [None, "", "https://a.test", "a.test/x", "a.test:443", "me@a.test", "*.a.test", "127.0.0.1"]
        ],
        *[
            ({name: "/x"}, name)
            for name in ["id", "path", "rpc_path", "upstream_host", "forward_authorization", "upstream_ca", "nmae"]
        ],
    ],
    ids=str,
)
def test_a_refusal_names_the_field(control, fields, field):
    assert faults(control.ask("POST", json=agent(URL) | fields)) == [field]


def test_all_fields_that_are_out_of_range_are_named_at_once(control):
    fields = tools(URL, name="", max_concurrency=0, discovery_host="a.test", skills=[SKILL])
    assert faults(control.ask("POST", json=fields)) == ["name", "max_concurrency", "discovery_host", "skills"]


@pytest.mark.parametrize("field", ["kind", "id", "gateway_id"])
def test_what_a_resource_is_cannot_be_changed(control, field):
    assert faults(control.ask("PATCH", control.create(tools(URL)), json={field: "a2a_agent"})) == [field]


@pytest.mark.parametrize(
    ("body", "status"), [(b"", 400), (b"[]", 400), (b"[" * 9999, 400), (b" " * (4 << 20 | 1), 413)], ids=range(4)
)
def test_a_body_that_is_no_object_is_refused(control, body, status):
    assert faults(control.ask("POST", content=body), status) == []


def test_a_body_may_start_with_a_byte_order_mark(control):
    assert control.ask("POST", content=json.dumps(tools(URL)).encode("utf-8-sig")).status_code == 201


@pytest.mark.parametrize(
    ("who", "reads", "writes"),
    [(None, 401, 401), ("nobody", 401, 401), ("alice", 403, 403), ("vera", 200, 403), ("rita", 404, 404)],
)
def test_roles_and_tenants_bound_what_a_token_may_do(control, who, reads, writes):
    made = control.create(tools(URL))
    assert [control.ask("GET", it, who).status_code for it in (None, made)] == [reads] * 2
    attempts = [("POST", None), ("PATCH", made), ("DELETE", made)]
    assert [control.ask(*attempt, who, json=tools(URL)).status_code for attempt in attempts] == [writes] * 3
    assert control.ask("GET", made, "sam").json() == made


@pytest.mark.parametrize(("who", "gateway"), [("rita", "theirs"), ("sam", "spare")])
def test_a_resource_is_not_found_through_another_gateway(control, who, gateway):
    made = control.create(tools(URL), who="sam")
    assert {control.ask(method, made, who, gateway, json={}).status_code for method in ("GET", "PATCH", "DELETE")} == {
        404
    }
    assert made not in control.ask("GET", None, who, gateway).json()


def test_a_tenant_in_the_body_must_be_the_gateways(control):
    made = control.create(tools(URL, tenant_id="acme"))
    assert faults(control.ask("POST", json=tools(URL, tenant_id="rival")), 403) == ["tenant_id"]
    assert faults(control.ask("PATCH", made, json={"tenant_id": "rival"}), 403) == ["tenant_id"]


def test_a_token_is_told_its_gateways_and_roles(tmp_path, http):
    issuer = Issuer(tmp_path)
    with Control(settings(auth={"jwt": issuer.settings}), tmp_path, http) as control:
        token = issuer.token("vera", tenant_id="rival", roles=["viewer", "cook"])
        access = http.get(f"{control.admin_url}/admin/gateways", headers=bearer(token)).json()
    gateways = [{"id": "theirs", "tenant_id": "rival"}]
    assert access == {
        "principal": "vera",
        "tenant_id": "rival",
        "roles": ["viewer"],
        "can_write": False,
        "gateways": gateways,
    }


def test_the_openapi_document_describes_what_is_sent_and_answered(control):
    document = control.http.get(f"{control.admin_url}/admin/openapi.json").json()
    path = "/admin/gateways/{gateway_id}/protocol-gateway/resources"
    every, one = document["paths"][path], document["paths"][path + "/{resource_id}"]
    assert (set(every), set(one)) == ({"get", "post"}, {"get", "patch", "delete"})

    def fits(value, part):
        schema = {**part["content"]["application/json"]["schema"], "components": document["components"]}
        return jsonschema.Draft202012Validator(schema).is_valid(value)

    rules = [{"tool": "pay", "arguments": {"amount": {"max": 5}}}]
    for fields in agent(URL, tenant_id="acme"), tools(None, upstreams=[URL], tool_allowlist=["*"], tool_rules=rules):
        assert fits(fields, every["post"]["requestBody"])
        assert fits(control.create(fields), every["post"]["responses"]["201"])
    assert fits(control.ask("GET").json(), every["get"]["responses"]["200"])
    assert fits(control.ask("POST", json={}).json(), every["post"]["responses"]["default"])
    assert fits({"max_concurrency": None}, one["patch"]["requestBody"])
    assert not fits({"max_concurrency": 1001}, one["patch"]["requestBody"])
    assert not fits({"kind": "mcp_upstream"}, every["post"]["requestBody"])


@pytest.mark.parametrize(
    ("config", "field"),
    [
        (settings(auth="none"), "admin.gateways"),
        (settings({"gateways": [{"id": "a"}, {"id": "a"}]}), "admin.gateways[1].id"),
        (settings({"allow_upstream_networks": ["10.0.0.0/33"]}), "admin.allow_upstream_networks[0]"),
        (settings({"encryption_keys": "hunter2"}), "admin.encryption_keys"),
        (settings({"encryption_key_file": "missing.key"}), "admin.encryption_key_file"),
    ],
    ids=range(5),
)
def test_check_finds_what_is_wrong_with_the_admin_settings(tmp_path, config, field):
    done = check(config, tmp_path)
    assert (done.returncode, f" {field}: " in done.stderr, "hunter2" in done.stderr) == (1, True, False)


def test_the_manuals_request_publishes_a_server(control, mcp_servers):
    server = mcp_servers("python")["a"]
    command = re.search(r"```sh\n(curl .*?)```", (ROOT / "docs/admin.md").read_text(), re.DOTALL)[1]
    command = command.replace("https://mcp.example.com", server.url).replace("http://127.0.0.1:9090", control.admin_url)
    variables = {"PATH": os.environ["PATH"], "ADMIN_TOKEN": key_of("olga"), "UPSTREAM_TOKEN": "for-the-server"}
    made = json.loads(subprocess.run(command, shell=True, env=variables, capture_output=True, check=True).stdout)

    caller = mcp.Caller(control.http, "", headers={**signed("alice"), "origin": "https://app.example.com"})
    caller.url = made["url"]
    assert caller.open().result("tools/list")["tools"] == []
    assert server.take_calls()[-1].headers["authorization"] == "Bearer for-the-server"
    assert control.http.post(made["url"], headers=signed("bob"), content=wire.call("ping")).status_code == 403
