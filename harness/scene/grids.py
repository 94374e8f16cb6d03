"""Flattens a Func of any shape into planes of rows and columns, coarsened where it must be."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from harness.trace.model import TracedFunc

_LONGEST_ROW = 32
_MOST_SLICES = 64
_SPARSE_CELLS = 40
_CHANNEL_NAMES = ("c", "ch", "chan", "channel", "color", "colour", "rgb")
_UNNAMED = re.compile(r"[dv]\d+")
_PLANE_NAMES = ("x", "y", "w", "h")

_Axes = tuple[int | None, int | None, int | None]


@dataclass(frozen=True)
class GridShape:
    """What each of a Func's dimensions is drawn as."""

    func: TracedFunc
    variables: list[str]
    across: int | None
    down: int | None
    channel: int | None
    sliced: list[int]
    columns: int
    rows: int
    sparse: bool
    """So few of its points are touched that they must be drawn larger than life."""

    @cached_property
    def slice_steps(self) -> list[int]:
        """How many coordinates share a slice, in each sliced dimension."""
        extents = [self.func.extents[dimension] for dimension in self.sliced]
        steps = [1] * len(extents)
        room = max(_MOST_SLICES // len(self.func.types), 1)
        while math.prod(counts := [-(-e // s) for e, s in zip(extents, steps, strict=True)]) > room:
            steps[counts.index(max(counts))] *= 2
        return steps

    @cached_property
    def slice_counts(self) -> list[int]:
        steps = zip(self.sliced, self.slice_steps, strict=True)
        return [-(-self.func.extents[dimension] // step) for dimension, step in steps]

    @cached_property
    def planes(self) -> int:
        return math.prod(self.slice_counts) * len(self.func.types)

    @cached_property
    def drawn_extents(self) -> tuple[int, int]:
        """The most columns and rows that are worth drawing."""
        if self.sparse:
            return min(self.columns, _SPARSE_CELLS), min(self.rows, _SPARSE_CELLS)
        return self.columns, self.rows

    @cached_property
    def plane_labels(self) -> list[str]:
        """As in `z=2`, `[1]` for a Tuple element, or both."""
        labels, elements = [""], len(self.func.types)
        for at, step, count in zip(self.sliced, self.slice_steps, self.slice_counts, strict=True):
            low, name = (self.func.bounds or [])[at][0], self.variables[at]
            more = "+" if step > 1 else ""
            values = [f"{name}={low + index * step}{more}" for index in range(count)]
            if count > 1:
                labels = [f"{inner} {value}".strip() for value in values for inner in labels]
        if elements > 1:
            return [f"[{e}] {label}".strip() for e in range(elements) for label in labels]
        return labels

    @cached_property
    def planes_label(self) -> str:
        """For all the planes together, where each is too small for a label of its own."""
        bounds, elements = self.func.bounds or [], len(self.func.types)
        spans = [(self.variables[at], *bounds[at]) for at in self.sliced]
        labels = [f"{name}={low}..{high}" for name, low, high in spans if high > low]
        return " ".join(labels + [f"[0..{elements - 1}]"] * (elements > 1))


def shape_of(func: TracedFunc, variables: list[str], axes: Sequence[str] = ()) -> GridShape:
    """`variables` name the dimensions. `axes` are those to draw across, down and as colour."""
    extents = func.extents
    across, down, channel = _chosen_axes(extents, variables, axes) or _usual_axes(
        extents, variables
    )
    sliced = [each for each in range(len(extents)) if each not in (across, down, channel)]
    columns, rows = (1 if dimension is None else extents[dimension] for dimension in (across, down))
    if down is None and columns > _LONGEST_ROW:
        # A long vector wraps like text, at a power of two so that vectors and splits line up.
        length, columns = columns, max(_LONGEST_ROW, 1 << (columns.bit_length() // 2))
        rows = -(-length // columns)
    sparse = math.prod(extents) > max(400 * func.cells, 10_000)
    return GridShape(func, variables, across, down, channel, sliced, columns, rows, sparse)


def _chosen_axes(extents: list[int], variables: list[str], axes: Sequence[str]) -> _Axes | None:
    """None for a Func that lacks the first two. Only three channels make a colour."""
    numbers = {str(at): at for at in range(len(extents))} | {
        v: at for at, v in enumerate(variables)
    }
    across, down, channel = (numbers.get(axis) for axis in (*axes, "", "", "")[:3])
    if across is None or down is None or across == down:
        return None
    coloured = channel not in (None, across, down) and extents[channel or 0] == 3
    return across, down, channel if coloured else None


def _usual_axes(extents: list[int], variables: list[str]) -> _Axes:
    """Names decide where there are any: x across, y down and c as colour, in whatever order."""
    names, dimensions = [name.lower() for name in variables], list(range(len(extents)))
    channels = [at for at in dimensions if names[at] in _CHANNEL_NAMES]
    channels += [at for at in (2, 0) if len(extents) > 2 and _UNNAMED.fullmatch(names[at])]
    channel = next((at for at in channels if extents[at] == 3 and len(extents) > 2), None)
    rest = [at for at in dimensions if at != channel]
    if len(rest) > 2:
        rest.sort(
            key=lambda at: (
                names[at] not in _PLANE_NAMES,
                extents[at] == 1,
                names[at] in _CHANNEL_NAMES,
            )
        )
        # A tensor's many channels would be merged into tiny planes. They make the planes instead.
        points, slices = (math.prod(extents[at] for at in part) for part in (rest[:2], rest[2:]))
        if slices > max(points, _MOST_SLICES):
            rest.sort(key=lambda at: -extents[at])
    across, down = (*sorted(rest[:2]), None, None)[:2]
    return across, down, channel


@dataclass(frozen=True)
class CellGrid:
    """A shape at a resolution. A spot is one channel of one drawn cell."""

    shape: GridShape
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
    def real_cells(self) -> int:
        """A vector that wraps may end before its last row does."""
        if len(self.steps) == 1:
            return -(-self.shape.func.extents[0] // self.steps[0])
        return self.rows * self.columns

    @property
    def exact(self) -> bool:
        return all(step == 1 for step in self.steps)


def grid_of(shape: GridShape, most_columns: int, most_rows: int) -> CellGrid:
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
    return CellGrid(shape, columns, rows, steps, strides, stride)
