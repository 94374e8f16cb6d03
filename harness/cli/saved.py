"""Reading a saved trace, for the commands that take one."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from harness import wording
from harness.cli import reports
from harness.cli.terminal import ProgressDisplay
from harness.errors import BadInput
from harness.runs.run import Run, read_file
from harness.spec.request import Request

_UNDER_WAY_BYTES = 8 << 20


def read_saved(
    path: str,
    only: int | None,
    request: Request,
    progress: ProgressDisplay,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[Run]:
    """The trace's runs, or only the one of this number. They are numbered if it has several.

    `meanwhile` is called once or more, but not while Python is busy setting a long read going.
    """
    if path == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise BadInput("'-' reads a trace from standard input, and nothing is piped in.")
    size = Path(path).stat().st_size if Path(path).is_file() else 0
    if size <= _UNDER_WAY_BYTES:
        meanwhile()

    def on_read(done: int) -> None:
        if done > _UNDER_WAY_BYTES:
            meanwhile()
        progress(
            f"Reading the trace, at {wording.byte_size(done)}", done, size if done <= size else None
        )

    found = read_file(path, request.limits, only, on_read)
    if not only:
        reports.mention_unread(found)
    return [
        Run(trace, request.cache, number=trace.number if found.count > 1 else None)
        for trace in found.traces
    ]
