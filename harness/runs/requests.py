"""Builds the Request of a command or a function, and reads its input files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.errors import BadInput
from harness.limits import Limits
from harness.spec.params import Picture
from harness.spec.request import Encoding, Request

ScheduleLike = str | Callable[..., object]
"""A schedule's name, or its function."""


def build_request(
    schedules: Sequence[ScheduleLike] | None = None,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    limits: Limits | None = None,
    *,
    sweeps: Mapping[str, Iterable[object]] | None = None,
    target: str | None = None,
    encoding: Encoding = "binary",
    cache: int | None = None,
    timed: bool = True,
    time_size: Sequence[int] | None = None,
    tolerance: float | None = None,
) -> Request:
    """The public functions' arguments as one object. An input is an array or a file's path."""
    names = [each if isinstance(each, str) else each.__name__ for each in schedules or ()]
    return Request(
        schedules=tuple(names),
        size=None if size is None else tuple(size),
        params=dict(params or {}),
        inputs={name: _read_input(each) for name, each in (inputs or {}).items()},
        limits=limits or Limits(),
        sweeps={name: [*map(str, values)] for name, values in (sweeps or {}).items()},
        target=target,
        encoding=encoding,
        cache=cache,
        timed=timed,
        time_size=None if time_size is None else tuple(time_size),
        tolerance=tolerance,
    )


def _read_input(given: Any) -> Any:
    import numpy as np

    if not isinstance(given, str | os.PathLike):
        return np.asarray(given)
    path = Path(given).expanduser()
    try:
        if path.suffix.lower() != ".npy":
            from harness.runs.pictures import read_picture

            return Picture(read_picture(path))
        array = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if getattr(array, "dtype", np.dtype(object)).kind not in "buif":
        raise BadInput(f"{path} does not hold an array of plain numbers.")
    return array
