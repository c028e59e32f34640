"""A gateway with the admin API, and resources to publish on it. Upstreams may be on loopback."""

import re

from harness import wire
from harness.gateway import Gateway
from harness.tokens import bearer

PEOPLE = {
    "olga": ("acme", ["admin"], []),
    "sam": ("acme", ["super_admin"], []),
    "vera": ("acme", ["viewer"], []),
    "alice": ("acme", [], ["mcp:use"]),
    "bob": ("acme", [], []),
    "rita": ("rival", ["super_admin"], ["mcp:use"]),
}
GATEWAYS = [{"id": "main", "tenant": "acme"}, {"id": "spare", "tenant": "acme"}, {"id": "theirs", "tenant": "rival"}]
SKILL = {"id": "triage", "name": "Triage", "description": "Sorts tickets."}


def key_of(name):
    return f"the-key-of-{name}-0123456789abcdef"


def signed(name):
    return bearer(key_of(name))


def settings(admin=None, **more):
    keys = [
        {"key": key_of(name), "principal": name, "tenant": tenant, "roles": roles, "scopes": scopes}
        for name, (tenant, roles, scopes) in PEOPLE.items()
    ]
    admin = {"listen": "127.0.0.1:0", "gateways": GATEWAYS, "allow_upstream_networks": ["127.0.0.0/8"], **(admin or {})}
    return {"listen": "127.0.0.1:0", "state": "memory", "auth": {"api_keys": keys}, "admin": admin, **more}


def agent(url, **fields):
    name = wire.new_id()
    required = {"kind": "a2a_agent", "name": name, "discovery_host": f"{name}.test", "skills": [SKILL]}
    return {**required, "upstream_url": url, **fields}


def tools(url, **fields):
    return {"kind": "mcp_upstream", "name": wire.new_id(), "upstream_url": url, **fields}


def faults(response, status=422):
    """The fields that a refusal names."""
    assert response.status_code == status, response.text
    return [fault["field"] for fault in response.json()["error"]["fields"]]


class Control(Gateway):
    """`answers` keeps the text of all that the admin API has said."""

    def __init__(self, config, directory, http):
        super().__init__(config, directory)
        self.directory, self.http, self.answers = directory, http, []
        self.admin_url = re.findall(r"admin listening on (\S+)", self.log)[-1]

    def ask(self, method, resource=None, who="olga", gateway="main", prefix="/admin", **options):
        url = f"{self.admin_url}{prefix}/gateways/{gateway}/protocol-gateway/resources"
        url += f"/{resource['id']}" if resource else ""
        response = self.http.request(method, url, headers=signed(who) if who else {}, **options)
        self.answers.append(response.text)
        return response

    def create(self, fields, **options):
        response = self.ask("POST", json=fields, **options)
        assert response.status_code == 201, response.text
        return response.json()

    def patch(self, resource, **fields):
        response = self.ask("PATCH", resource, json=fields)
        assert response.status_code == 200, response.text
        return response.json()

    def send(self, resource, who="alice", body=None):
        return self.http.post(f"{self.url}/a2a/{resource['id']}", headers=signed(who), content=body or wire.send_call())
