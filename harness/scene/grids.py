"""Flattens a Func of any shape into planes of rows and columns, coarsened where it must be."""

from __future__ import annotations

import math
from dataclasses import dataclass

from harness.trace.model import TracedFunc

_LONGEST_ROW = 32
_MOST_SLICES = 64
_CHANNEL_NAMES = ("c", "ch", "chan", "channel", "color", "colour", "rgb")


@dataclass(frozen=True)
class Shape:
    """What each of a Func's dimensions is drawn as."""

    func: TracedFunc
    across: int | None
    down: int | None
    channel: int | None
    sliced: list[int]
    columns: int
    rows: int
    sparse: bool
    """So few of its points are touched that they must be drawn larger than life."""

    @property
    def slice_steps(self) -> list[int]:
        """How many coordinates share a slice, in each sliced dimension."""
        extents = [self.func.extents[dimension] for dimension in self.sliced]
        steps = [1] * len(extents)
        room = max(_MOST_SLICES // len(self.func.types), 1)
        while math.prod(counts := [-(-e // s) for e, s in zip(extents, steps, strict=True)]) > room:
            steps[counts.index(max(counts))] *= 2
        return steps

    @property
    def slice_counts(self) -> list[int]:
        steps = zip(self.sliced, self.slice_steps, strict=True)
        return [-(-self.func.extents[dimension] // step) for dimension, step in steps]

    @property
    def planes(self) -> int:
        return math.prod(self.slice_counts) * len(self.func.types)


def shape_of(func: TracedFunc, names: list[str]) -> Shape:
    """`names` are the Func's variables, or empty if nothing says."""
    extents = func.extents
    channel = None
    if len(extents) == 3:
        three = [dimension for dimension in (2, 0) if extents[dimension] == 3]
        named = [each for each in three if names and names[each].lower() in _CHANNEL_NAMES]
        channel = next(iter(named if names and names[0][0] != "_" else three), None)
    spatial = [dimension for dimension in range(len(extents)) if dimension != channel]
    across, down = (spatial[at] if at < len(spatial) else None for at in (0, 1))
    columns, rows = (1 if dimension is None else extents[dimension] for dimension in (across, down))
    if down is None and columns > _LONGEST_ROW:
        # A long vector wraps like text, at a power of two so that vectors and splits line up.
        length, columns = columns, max(_LONGEST_ROW, 1 << (columns.bit_length() // 2))
        rows = -(-length // columns)
    sparse = math.prod(extents) > max(400 * func.cells, 10_000)
    return Shape(func, across, down, channel, spatial[2:], columns, rows, sparse)


@dataclass(frozen=True)
class Grid:
    """A shape at a resolution. A spot is one channel of one drawn cell."""

    shape: Shape
    columns: int
    rows: int
    steps: list[int]
    """For each dimension: how many coordinates share a spot."""
    strides: list[int]
    """For each dimension: how far apart its neighbouring spots are."""
    element_stride: int

    @property
    def channels(self) -> int:
        return 1 if self.shape.channel is None else 3

    @property
    def spots(self) -> int:
        return self.element_stride * len(self.shape.func.types)

    @property
    def exact(self) -> bool:
        return all(step == 1 for step in self.steps)


def grid_of(shape: Shape, most_columns: int, most_rows: int) -> Grid:
    across, down = -(-shape.columns // most_columns), -(-shape.rows // most_rows)
    columns, rows = -(-shape.columns // across), -(-shape.rows // down)
    dimensions, channels = len(shape.func.extents), 1 if shape.channel is None else 3
    steps, strides = [1] * dimensions, [1] * dimensions
    if shape.across is not None:
        strides[shape.across] = channels
        steps[shape.across] = across if shape.down is not None else across * down
    if shape.down is not None:
        steps[shape.down], strides[shape.down] = down, columns * channels
    stride = rows * columns * channels
    for dimension, step, count in zip(
        shape.sliced, shape.slice_steps, shape.slice_counts, strict=True
    ):
        steps[dimension], strides[dimension] = step, stride
        stride *= count
    return Grid(shape, columns, rows, steps, strides, stride)


def plane_labels(shape: Shape, names: list[str]) -> list[str]:
    """As in `z=2`, `[1]` for a Tuple element, or both."""
    labels = [""]
    for dimension, step, count in zip(
        shape.sliced, shape.slice_steps, shape.slice_counts, strict=True
    ):
        low = (shape.func.bounds or [])[dimension][0]
        name = names[dimension] if names and names[dimension][0] != "_" else f"d{dimension}"
        values = [f"{name}={low + at * step}{'+' if step > 1 else ''}" for at in range(count)]
        labels = [f"{inner} {value}".strip() for value in values for inner in labels]
    if len(shape.func.types) > 1:
        return [f"[{e}] {label}".strip() for e in range(len(shape.func.types)) for label in labels]
    return labels
