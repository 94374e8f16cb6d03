"""Redraw a pipeline in the browser at each save.

The page shows what each edit did to the figures and the time. Ctrl-C stops it.
"""

from __future__ import annotations

import argparse
import os
import sys
import threading
from contextlib import closing, suppress

from harness.cli import options as shared
from harness.cli.terminal import say, tell
from harness.runs.run import prepare_to_draw
from harness.runs.variants import locate

EXAMPLE = "mine.py -s tiled"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add(parser, "pipeline", "--time-size", "--cache")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: a free one)")
    parser.add_argument("--no-open", action="store_true", help="only print the page's address")
    shared.add_building(parser)
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    from harness.watching.server import Server
    from harness.watching.session import Session

    request, style = shared.request_of(options), shared.style_of(options)
    session = Session(locate(options.pipeline), request, style, tell)
    with (
        closing(session),
        Server(session, options.port) as server,
        server.serving(),
        suppress(KeyboardInterrupt),
    ):
        session.redraw()
        say(f"Watching {session.board.title} at {server.url} (Ctrl-C stops)")
        sys.stdout.flush()
        if not options.no_open:
            threading.Thread(target=_open, args=[server.url], daemon=True).start()
        prepare_to_draw(["html"])
        for _ in session.saves:
            session.redraw()
    return 0


def _open(url: str) -> None:
    """With no desktop, Python would start a text browser over the terminal."""
    import webbrowser

    if sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        webbrowser.open(url)
