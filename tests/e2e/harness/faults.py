"""Linux's view of a gateway's process, and clients that misbehave."""

import contextlib
import re
import resource
import socket
from pathlib import Path

from harness import wire
from harness.process import PATIENCE_SECONDS

MIB = 1 << 20


def memory(gateway, field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{gateway.process.pid}/status").read_text())[1]) << 10


@contextlib.contextmanager
def memory_cap(gateway, mebibytes):
    """Fails if resident memory was ever this much higher within the block than at its start."""
    # This resets the peak.
    Path(f"/proc/{gateway.process.pid}/clear_refs").write_text("5")
    before = memory(gateway, "VmRSS")
    yield
    assert (memory(gateway, "VmHWM") - before) / MIB < mebibytes


@contextlib.contextmanager
def limited(gateway, kind, amount):
    """Lowers one of the process's resource limits while the block runs."""
    usual = resource.prlimit(gateway.process.pid, kind)
    resource.prlimit(gateway.process.pid, kind, (amount, usual[1]))
    yield
    resource.prlimit(gateway.process.pid, kind, usual)


def raw_request(body):
    headers = {"Host": "127.0.0.1", "Content-Length": len(body), **wire.HEADERS}
    return "".join(["POST / HTTP/1.1\r\n", *(f"{n}: {v}\r\n" for n, v in headers.items()), "\r\n"]).encode() + body


def connect(gateway, sending=b""):
    """A connection with a small receive buffer, so that the kernel takes little on the client's behalf."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    connection.settimeout(PATIENCE_SECONDS)
    connection.connect(("127.0.0.1", gateway.port))
    connection.sendall(sending)
    return connection


def read_until_closed(connection):
    chunks = []
    with connection, contextlib.suppress(ConnectionResetError):
        while chunk := connection.recv(MIB):
            chunks.append(chunk)
    return b"".join(chunks)
