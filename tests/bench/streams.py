#!/usr/bin/env python3
"""Measures what a streamed event costs the gateway and Envoy in CPU time, and a quiet stream in resident memory.

The proxy has one core. On another, this program plays both the clients and the agent, and checks that every event
arrives. Needs what proxy.py needs.
"""

import contextlib
import os
import re
import resource
import socket
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bodies import event, generate, replies
from latency import http_request
from proxy import LOOPBACK, agentwicket, cpu_microseconds, envoy, free_ports, pinned, running

ROUNDS = 3
BUSY_STREAMS = 100
QUIET_STREAMS = 10_000
STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
NO_CARD = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

Stream = tuple[socket.socket, socket.socket]


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def read_until(connection: socket.socket, mark: bytes, count: int = 1) -> None:
    received = b""
    while received.count(mark) < count:
        more = connection.recv(1 << 17)
        assert more, f"the stream ended after {received[-300:]}"
        received += more


@contextlib.contextmanager
def streams(agent: socket.socket, port: int, count: int, first: bytes) -> Iterator[list[Stream]]:
    """Opens streams through the proxy and sends one event on each. A stream is its agent's end and its client's."""
    request = http_request(generate()["send-small"].replace(b"SendMessage", b"SendStreamingMessage"), port)
    with contextlib.ExitStack() as stack:
        opened = []
        for _ in range(count):
            client = stack.enter_context(socket.create_connection((LOOPBACK, port)))
            client.sendall(request)
            while (source := stack.enter_context(agent.accept()[0])).recv(3, socket.MSG_PEEK) == b"GET":
                read_until(source, b"\r\n\r\n")
                source.sendall(NO_CARD)
            read_until(source, b"}}}")
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            source.sendall(STREAM_HEAD + chunk(first))
            read_until(client, b"}\n\n")
            opened.append((source, client))
        yield opened


def cost_of_event(opened: list[Stream], pid: int, events: list[bytes], together: int, passes: int) -> float:
    writes = [chunk(b"".join(events[at : at + together])) for at in range(0, len(events), together)] * passes
    before = cpu_microseconds(pid)
    for write in writes:
        for source, _ in opened:
            source.sendall(write)
        for _, client in opened:
            read_until(client, b"data: ", together)
    return (cpu_microseconds(pid) - before) / (len(opened) * len(writes) * together)


def resident_kib(pid: int) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def main() -> None:
    proxy_core, *_, load_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {load_core})
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # A stream takes two files in the proxy, and two here.
    quiet = min(QUIET_STREAMS, most_files // 2 - 50)
    socket.setdefaulttimeout(30)
    events = [event(response) for response in replies()["tokens"]]
    [port] = free_ports(1)
    with tempfile.TemporaryDirectory() as directory, socket.create_server((LOOPBACK, 0)) as agent:
        ours, theirs = (
            pinned(proxy_core, proxy(Path(directory), port, agent.getsockname()[1])) for proxy in (agentwicket, envoy)
        )

        def cost(command: list[str], together: int, passes: int) -> float:
            with running(command, port) as pid, streams(agent, port, BUSY_STREAMS, events[0]) as opened:
                return cost_of_event(opened, pid, events, together, passes)

        print(
            "| Events in each write | agentwicket, µs an event | envoy, µs | agentwicket / envoy |\n|--:|--:|--:|--:|"
        )
        for together, passes in [(1, 1), (10, 8)]:
            rounds = [[cost(command, together, passes) for command in (ours, theirs)] for _ in range(ROUNDS)]
            our_cost, their_cost = map(median, zip(*rounds, strict=True))
            print(f"| {together} | {our_cost:.2f} | {their_cost:.2f} | {our_cost / their_cost:.2f} |")

        large = events[0].replace(b'"text":"', b'"text":"' + b"x" * (64 << 10))
        with running(ours, port) as pid:
            before = resident_kib(pid)
            with streams(agent, port, quiet, large):
                each = (resident_kib(pid) - before) / quiet
        print(f"\n{quiet:,} quiet streams, each after one 64 KiB event: {each:.1f} KiB each")


if __name__ == "__main__":
    main()
