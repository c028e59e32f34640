"""Real Envoy, alone or with `agentwicket ext-proc` and the config in examples/envoy."""

import json
import subprocess
from urllib.request import ProxyHandler, build_opener

from harness.gateway import BINARY, write_config
from harness.process import ROOT, Server, wait_until

ENVOY = ROOT / "target/tools/envoy/bin/envoy"
EXAMPLE = ROOT / "examples/envoy"
ADMIN = {"admin": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": 0}}}}


def replace_once(text, old, new):
    assert text.count(old) == 1, old
    return text.replace(old, new)


class Envoy:
    """Runs a config that has one listener, on port 0, and writes its access log to stdout as JSON."""

    def __init__(self, config, directory):
        self._access_log, self._log, admin = directory / "access.log", directory / "envoy.log", directory / "admin"
        (directory / "envoy.yaml").write_text(config)
        options = "--config-path envoy.yaml --concurrency 1 --disable-hot-restart --file-flush-interval-msec 5 -l warn"
        command = [ENVOY, *options.split(), "--config-yaml", json.dumps(ADMIN), "--admin-address-path", admin]
        with self._access_log.open("ab") as out, self._log.open("ab") as log:
            self.process = subprocess.Popen(command, cwd=directory, stdout=out, stderr=log)
        try:
            self._admin = wait_until(
                lambda: self._is_running() and admin.exists() and admin.read_text(), "Envoy starts"
            )
            [listener] = wait_until(lambda: self.ask("listeners?format=json").get("listener_statuses"), "Envoy listens")
        except BaseException:
            self.kill()
            raise
        self.port = listener["local_address"]["socket_address"]["port_value"]
        self.url = f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def ask(self, path):
        with build_opener(ProxyHandler({})).open(f"http://{self._admin}/{path}") as response:
            return json.load(response)

    def entries(self):
        return [json.loads(line) for line in self._access_log.read_text().split("\n")[:-1]]

    def entry(self, index):
        """Waits for a line of the access log."""
        return wait_until(lambda: self.entries()[index:], "Envoy logs the request")[0]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _is_running(self):
        assert self.process.poll() is None, self.log
        return True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class GuardedEnvoy(Envoy):
    """The example's envoy.yaml with free ports. `config` is the processor's, and `edit` changes Envoy's."""

    def __init__(self, config, directory, *flags, edit=lambda text: text):
        file = write_config(config, directory) if isinstance(config, dict) else config
        self.processor = Server([BINARY, "ext-proc", "--config", file, "--listen", "127.0.0.1:0", *flags], directory)
        try:
            text = replace_once((EXAMPLE / "envoy.yaml").read_text(), "port_value: 10000", "port_value: 0")
            text = replace_once(text, "port_value: 50051", f"port_value: {self.processor.port}")
            super().__init__(edit(text), directory)
        except BaseException:
            self.processor.kill()
            raise

    @property
    def log(self):
        return self.processor.log + super().log

    def kill(self):
        super().kill()
        self.processor.kill()
