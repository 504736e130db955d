"""The loopback HTTP server under every fake of an outside service."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class HttpRequest:
    method: str
    path: str
    query: dict
    headers: object
    content: bytes


@dataclass
class HttpResponse:
    """`body` is bytes, a value to send as JSON, or a generator of chunks to stream."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


class HangUp(Exception):
    """Raised by a fake to drop the connection where it stands."""


class FakeServer:
    """Subclasses implement `handle(HttpRequest) -> HttpResponse`, which runs on the request's own thread."""

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(HangUp, ConnectionError):
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.fake.handle(
            HttpRequest(self.command, url.path, dict(parse_qsl(url.query)), self.headers, content)
        )
        self.send_response(response.status)
        for name, value in ({"Content-Type": "application/json"} | response.headers).items():
            self.send_header(name, value)
        if hasattr(response.body, "__next__"):
            self._stream(response.body)
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_GET

    def _stream(self, chunks):
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        try:
            for chunk in chunks:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        finally:
            chunks.close()
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
