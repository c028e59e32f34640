"""A real Valkey or Redis server, callers with keys, and the `ledger` command."""

import json
import shutil
import socket
import subprocess

from harness.gateway import BINARY
from harness.process import PATIENCE_SECONDS, wait_until

PASSWORD = "hunter-two"
CALLERS = ["alice", "bob", "carol"]


def key_of(name):
    return f"the-key-of-{name}-0123456789abcdef"


AUTH = {"api_keys": [{"key": key_of(name), "tenant": "acme", "principal": name} for name in CALLERS]}


def as_caller(name):
    return {"x-api-key": key_of(name)}


def ledger(*arguments, given=b"", cwd=None):
    command = [BINARY, "ledger", *arguments]
    done = subprocess.run(command, input=given, cwd=cwd, capture_output=True, timeout=PATIENCE_SECONDS)
    done.stderr = done.stderr.decode()
    return done


def exported(state):
    done = ledger("export", "--state", state)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


class Valkey:
    """Keeps its data across `kill` and `start`. With `tls`, a certificate's file, `url` is a TLS port."""

    def __init__(self, directory, tls=None):
        program = shutil.which("valkey-server") or shutil.which("redis-server")
        assert program, "install valkey-server or redis-server"
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self.port, tls_port = first.getsockname()[1], second.getsockname()[1]
        options = {"bind": "127.0.0.1", "port": self.port, "dir": directory, "requirepass": PASSWORD}
        options |= {"appendonly": "yes", "save": ""}
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}"
        if tls:
            options |= {"tls-port": tls_port, "tls-cert-file": tls, "tls-key-file": tls, "tls-auth-clients": "no"}
            self.url = f"rediss://:{PASSWORD}@127.0.0.1:{tls_port}"
        self._command = [program, *(word for name, value in options.items() for word in (f"--{name}", str(value)))]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        wait_until(lambda: "PONG" in self.ask("PING"), "Valkey answers")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, command):
        """The raw replies to signing in and to `command`."""
        try:
            with socket.create_connection(("127.0.0.1", self.port)) as connection, connection.makefile() as replies:
                connection.sendall(f"AUTH {PASSWORD}\r\n{command}\r\nQUIT\r\n".encode())
                return replies.read()
        except ConnectionError:
            return ""

    def statistic(self, name):
        return int(self.ask("INFO").partition(f"\n{name}:")[2].split()[0])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
