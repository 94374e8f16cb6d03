"""Builds the Request of a command or a function, and reads its input files."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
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
    input_sizes: Mapping[str, Sequence[int]] | None = None,
    target: str | None = None,
    encoding: Encoding = "binary",
    cache: int | None = None,
    timed: bool = True,
    time_size: Sequence[int] | None = None,
    tolerance: float | None = None,
) -> Request:
    """The public functions' arguments as one object. An input is an array or a file's path."""
    return Request(
        schedules=_names(schedules or ()),
        size=_size(size),
        params=dict(params or {}),
        inputs={name: _read_input(each) for name, each in (inputs or {}).items()},
        input_sizes={name: _size(each) or () for name, each in (input_sizes or {}).items()},
        limits=limits or Limits(),
        sweeps={name: _sweep(name, values) for name, values in (sweeps or {}).items()},
        target=target,
        encoding=encoding,
        cache=cache,
        timed=timed,
        time_size=_size(time_size),
        tolerance=tolerance,
    )


def _names(schedules: Sequence[ScheduleLike]) -> tuple[str, ...]:
    if isinstance(schedules, str) or callable(schedules):
        schedules = [schedules]
    names = []
    for schedule in schedules:
        name = getattr(schedule, "__name__", schedule)
        if not isinstance(name, str):
            raise BadInput(f"{schedule!r} is not a schedule or the name of one.")
        names.append(name)
    return tuple(names)


def _size(size: Sequence[int] | None) -> tuple[int, ...] | None:
    if size is None:
        return None
    with suppress(TypeError):
        extents = tuple(map(operator.index, size))
        if all(0 < extent < 2**31 for extent in extents):
            return extents
    raise BadInput(f"{size!r} is not a size. Give positive whole numbers, as in (32, 32).")


def _sweep(name: str, values: Iterable[object]) -> list[str]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    if is_list and (texts := [str(value) for value in values]):
        return texts
    raise BadInput(f"The sweep of {name} needs a list of one or more values, as in [4, 8].")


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
