"""What a gateway's admin listener says of its traffic."""

import re

from harness.admin import signed
from harness.process import wait_until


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
