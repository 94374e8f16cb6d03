"""Reads and writes a Buffer of any type through numpy."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import halide as hl
import numpy as np
import numpy.typing as npt


@contextmanager
def numbers_of(buffer: hl.Buffer) -> Iterator[npt.NDArray[Any]]:
    """A Buffer's values, to read or change. numpy has no bfloat16, so those come as float32."""
    if not buffer.type().is_bfloat():
        yield np.asarray(buffer)
        return
    dimensions = [buffer.dim(axis) for axis in range(buffer.dimensions())]
    wide = hl.Buffer(hl.Float(32), [dimension.extent() for dimension in dimensions])
    wide.set_min([dimension.min() for dimension in dimensions])
    _convert(buffer, wide)
    yield np.asarray(wide)
    _convert(wide, buffer)


def _convert(source: hl.Buffer, target: hl.Buffer) -> None:
    point = tuple(hl.Var() for _ in range(source.dimensions()))
    given, converted = hl.ImageParam(source.type(), len(point)), hl.Func()
    converted[point] = hl.cast(target.type(), given[point])
    for parameter in (given, converted.output_buffer()) if point else ():
        parameter.dim(0).set_stride(hl.Expr())
    given.set(source)
    converted.realize(target, hl.get_host_target())
