"""Serves a session's page to this machine's browser. No request names a file or carries code."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from harness.errors import BadInput
from harness.render.pages import templates, theme_variables
from harness.render.player.tabs import listings_of
from harness.watching.session import Session

_ADDRESS = "127.0.0.1"
_POLICY = "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'self'"


class Server(ThreadingTCPServer):
    """Not an HTTPServer, which asks the network for this machine's name and may wait long."""

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # There it would share a port that is in use.

    def __init__(self, session: Session, port: int) -> None:
        try:
            super().__init__((_ADDRESS, port), _Handler)
        except (OSError, OverflowError) as error:
            raise BadInput(f"Cannot listen on port {port}: {error}.") from error
        self.session, self.began = session, time.time()
        self.url = f"http://{_ADDRESS}:{self.server_address[1]}/"

    @contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # The tab was closed.
            super().handle()

    def parse_request(self) -> bool:
        """Another site may point its own name at this address, or have the browser post here."""
        if not super().parse_request():
            return False
        host = self.headers.get("Host", "")
        local = host.partition(":")[0] in (_ADDRESS, "localhost")
        if local and self.headers.get("Origin") in (None, f"http://{host}"):
            return True
        self.send_error(HTTPStatus.FORBIDDEN)
        return False

    def do_GET(self) -> None:
        session, pages = self.server.session, templates("harness.watching")
        if self.path == "/":
            page = pages.get_template("watch.html")
            text = page.render(title=session.board.title, themes=theme_variables())
            self._send("text/html", text.encode(errors="replace"))
        elif self.path == "/player":
            self._send("text/html", session.player)
        elif self.path == "/events":
            self._send("text/event-stream", b"")
            for board in session.changes():
                html = pages.get_template("board.html").render(board=board)
                event = {
                    "html": html,
                    "began": self.server.began,
                    "picture": board.picture,
                    "old": board.picture_is_old,
                    "error": board.error,
                    "listings": listings_of(board.now.real),
                }
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        session = self.server.session
        choices = [f"/show/{number}" for number in range(len(session.board.schedules))]
        if self.path in choices:
            session.redraw(choices.index(self.path))
            self._send("text/plain", b"")
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _send(self, kind: str, body: bytes) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        pass
