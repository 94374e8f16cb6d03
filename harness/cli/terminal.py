"""Results go to standard output, and messages and progress to standard error, all as plain text."""

from __future__ import annotations

import logging
import shutil
import sys
import textwrap
import time
from typing import TYPE_CHECKING

from harness import wording
from harness.files import json_text

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

    from harness.reports.table import Table

_QUIET_SECONDS = 4


def _console(stderr: bool = False) -> Console:
    from rich.console import Console

    # Wide, because a table that the terminal wraps is better than figures cut short.
    return Console(
        stderr=stderr, markup=False, emoji=False, highlight=False, width=None if stderr else 10_000
    )


def say(text: str = "", style: str | None = None) -> None:
    if style and sys.stdout.isatty():
        _console().print(wording.printable(text), style=style)
    else:
        print(wording.printable(text))


def sentence(text: str) -> None:
    """Wrapped in a terminal, and one line in a pipe."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    say(
        textwrap.fill(
            text, width, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False
        )
    )


def tell(text: str) -> None:
    """A message that is not a result."""
    if text:
        print(wording.printable(text.removesuffix("\n")), file=sys.stderr)


def complain(text: str) -> None:
    tell(f"halide-viz: {text}")


class MessageHandler(logging.Handler):
    """Shows log records as messages."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(self.format(record))


def print_table(table: Table, indent: str = "", width: int = sys.maxsize) -> None:
    """In parts, if it is wider than `width`."""
    for number, (header, *rows) in enumerate(table.text(width)):
        if number:
            say()
        if header:
            say(indent + header, "dim")
        for row in rows:
            say(indent + row)


def print_json(document: object) -> None:
    print(json_text(document), end="")


class ProgressDisplay:
    """What is being worked on: a bar in a terminal, and in a log a line every few seconds."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._told_at = time.monotonic()

    def __enter__(self) -> ProgressDisplay:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, text: str, done: int = 0, total: int | None = None) -> None:
        text = wording.printable(text)
        if sys.stderr.isatty():
            bar = self._bar = self._bar or _start_bar()
            bar.tasks[0].total = total
            bar.update(bar.task_ids[0], description=text, completed=done)
        elif time.monotonic() - self._told_at > _QUIET_SECONDS:
            self._told_at = time.monotonic()
            tell(f"{text}: {done / total:.0%}" if total else f"{text}...")


def _start_bar() -> Progress:
    from rich import progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        console=_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.add_task("")
    bar.start()
    return bar
