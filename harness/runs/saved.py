"""Reads a saved trace."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from harness.errors import BadInput
from harness.files import PathLike
from harness.limits import Limits
from harness.runs.run import Run

if TYPE_CHECKING:
    from harness.trace.runs import Runs


def load(
    path: PathLike,
    *,
    run: int | None = None,
    cache: int | None = None,
    limits: Limits | None = None,
) -> list[Run]:
    """The runs of a saved trace, text or binary, or only the one of this number, from 1."""
    return [Run(trace, cache) for trace in read_file(path, limits or Limits(), run).traces]


def read_file(
    path: PathLike, limits: Limits, only: int | None, on_read: Callable[[int], None] | None = None
) -> Runs:
    """`-` is standard input. Raises BadInput where there is no run to return."""
    from harness.trace.runs import read_runs

    name = "Standard input" if path == "-" else os.fspath(path)
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as stream:
            if os.fstat(stream.fileno()).st_size > limits.trace_bytes:
                raise limits.too_many_bytes()
            runs = read_runs(stream, limits, only, on_read)
    except OSError as error:
        raise BadInput(f"Cannot read {name}: {error.strerror}.") from error
    except BadInput as error:
        raise type(error)(f"{name}: {error}") from error
    if not runs.count:
        hint = "A trace has lines such as 'Store f.0(1, 2) = 3', or is what HL_TRACE_FILE holds."
        raise BadInput(f"{name} holds no trace events. {' '.join(runs.gaps) or hint}")
    if not runs.traces:
        raise BadInput(f"There is no run {only}: {name} holds {runs.count}.")
    return runs
