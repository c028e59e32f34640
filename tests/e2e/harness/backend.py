"""A backend that does exactly what a test scripts, down to the bytes."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler

from harness import wire
from harness.process import PATIENCE_SECONDS


def answer_with_task(exchange):
    call = json.loads(exchange.request.body)
    if call["method"] == "GetTask":
        exchange.reply(wire.reply(wire.task(call["params"]["id"])))
    else:
        exchange.reply(wire.reply({"task": wire.task(wire.new_id())}))


def answer_not_found(exchange):
    exchange.reply(b"not found", status=404, headers={"Content-Type": "text/plain"})


class Backend:
    """Set `on_call` and `on_card` to functions of an `Exchange`. `calls` holds the requests apart from card fetches."""

    def __init__(self, tls=None):
        self.on_call, self.on_card = answer_with_task, answer_not_found
        self.calls = []
        self.connections = []
        self._tls = tls
        self._listener = bound_socket(0)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.start()

    def serve_card(self, card):
        self.on_card = lambda exchange: exchange.reply(wire.encode(card))

    def start(self):
        self._listener.listen()
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()

    def stop(self):
        """Drops every connection and refuses new ones. The port stays bound, so that nothing else can take it."""
        hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        self._listener = bound_socket(self.port)
        for connection in self.connections:
            hang_up(connection)

    def close(self):
        self.stop()
        self._listener.close()

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection, address = listener.accept()
                if self._tls:
                    connection = self._tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
                self.connections.append(connection)
                threading.Thread(target=self._serve, args=[connection, address], daemon=True).start()

    def _serve(self, connection, address):
        # Peers that hang up or refuse the certificate are part of the tests.
        with connection, contextlib.suppress(OSError):
            Exchange(connection, address, self)


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def reply(self, body, status=200, headers=None):
        self._send_head(status, {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def start_stream(self, headers=None):
        self._send_head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **(headers or {})})

    def write(self, chunk):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def end_stream(self):
        self.write(b"")

    def hang_up(self):
        self.close_connection = True
        hang_up(self.connection)

    def wait_for_hang_up(self):
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            self.rfile.read()

    def do_POST(self):
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        self.request = wire.Request(self.command, self.path, headers, self._read_body())
        if self.request.is_for_card:
            self.server.on_card(self)
        else:
            self.server.calls.append(self.request)
            self.server.on_call(self)

    do_GET = do_DELETE = do_POST

    def _read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _send_head(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class Gate(threading.Event):
    """Holds a backend's script until the test sets it, or the other way round."""

    def reach(self):
        assert self.wait(PATIENCE_SECONDS), "the other side never got this far"


def bound_socket(port):
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", port))
    return bound


def hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
