"""Reading a saved trace, for the commands that take one."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from harness import wording
from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import Status
from harness.errors import BadInput
from harness.runs.run import Run
from harness.runs.saved import read_file


def add_run_choice(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--run",
        type=shared.count,
        metavar="N",
        help="only this run of a saved trace, counting from 1",
    )


def read_saved(
    path: str, options: argparse.Namespace, status: Status
) -> list[tuple[Run, int | None]]:
    """Each run, with its number if the trace has several."""
    if path == "-" and sys.stdin.isatty():
        raise BadInput("'-' reads a trace from standard input, and nothing is piped in.")
    size = Path(path).stat().st_size if Path(path).is_file() else 0

    def on_read(done: int) -> None:
        status(
            f"Reading the trace, at {wording.byte_size(done)}", done, size if done <= size else None
        )

    runs = read_file(path, shared.limits_of(options), options.run, on_read)
    reports.mention_unread(runs, options.run)
    return [
        (Run(trace, options.cache), trace.number if runs.count > 1 else None)
        for trace in runs.traces
    ]
