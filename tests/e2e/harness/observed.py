"""What a gateway's admin listener says of its traffic."""

import re

from harness.process import wait_until
from harness.tokens import bearer

PEOPLE = {
    "alice": ("acme", []),
    "bob": ("acme", []),
    "olga": ("acme", ["admin"]),
    "vera": ("acme", ["viewer"]),
    "gil": ("globex", ["admin"]),
}


def key(name):
    return f"key-of-{name}-0123456789abcdef"


def signed(name):
    return bearer(key(name))


def settings(gateways=(("main", "acme"),), **admin):
    """The `auth` and `admin` settings."""
    keys = [{"key": key(name), "principal": name, "tenant": it[0], "roles": it[1]} for name, it in PEOPLE.items()]
    listed = [{"id": name, "tenant": tenant} for name, tenant in gateways]
    return {"auth": {"api_keys": keys}, "admin": {"listen": "127.0.0.1:0", "gateways": listed, **admin}}


class Observed:
    def __init__(self, server, http):
        [self.url] = re.findall(r"admin listening on (\S+)", server.log)[-1:]
        self.http = http

    def path(self, rest, gateway="main"):
        return f"{self.url}/admin/gateways/{gateway}/protocol-gateway/{rest}"

    def get(self, rest, gateway="main", who="vera", **query):
        return self.http.get(self.path(rest, gateway), params=query, headers=signed(who))

    def operations(self, count=None, **query):
        """With a `count`, waits for that many, since an exchange is recorded just after its last byte."""
        if count:
            return wait_until(lambda: len(found := self.operations(**query)) >= count and found, "they are listed")
        response = self.get("operations", **query)
        assert response.status_code == 200, response.text
        return response.json()

    def metrics(self):
        """Each sample by its name and labels, without the prefix."""
        lines = self.http.get(f"{self.url}/metrics").text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("agentwicket_"): float(value) for name, value in samples}
