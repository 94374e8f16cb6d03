"""Flattens a Func of any shape into planes of rows and columns."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.errors import unknown_name
from harness.trace.model import Trace, TracedFunc

_LONGEST_ROW = 32
_MOST_SLICES = 64
_SPARSE_CELLS = 40
_CHANNEL_NAMES = ("c", "ch", "chan", "channel", "color", "colour", "rgb")
_UNNAMED = re.compile(r"[dv]\d+")
_PLANE_NAMES = ("x", "y", "w", "h")

_Axes = tuple[int | None, int | None, int | None]


class Slices(NamedTuple):
    """A dimension that is drawn as planes side by side."""

    dimension: int
    step: int
    """How many coordinates share a plane."""
    planes: int


@dataclass(frozen=True)
class GridShape:
    """What each of a Func's dimensions is drawn as."""

    func: TracedFunc
    variables: list[str]
    across: int | None
    down: int | None
    channel: int | None
    sliced: list[Slices]
    extents: tuple[int, int]
    """The columns and rows of a plane."""
    drawn_extents: tuple[int, int]
    """The most that are worth drawing. A few scattered points must be larger than life."""

    @cached_property
    def planes(self) -> int:
        return math.prod(each.planes for each in self.sliced) * len(self.func.types)

    @cached_property
    def span(self) -> float:
        """About how many cells its planes measure together, along their longer side."""
        return max(self.drawn_extents) * math.sqrt(self.planes)

    @cached_property
    def plane_labels(self) -> list[str]:
        """As in `z=2`, `[1]` for a Tuple element, or both."""
        labels, elements = [""], len(self.func.types)
        for at, step, count in self.sliced:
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
        spans = [(self.variables[at], *bounds[at]) for at, _, _ in self.sliced]
        labels = [f"{name}={low}..{high}" for name, low, high in spans if high > low]
        return " ".join(labels + [f"[0..{elements - 1}]"] * (elements > 1))


def shapes_of(trace: Trace, axes: Sequence[str]) -> dict[int, GridShape]:
    """For each Func that has cells."""
    variables = {func.index: _variables(trace, func) for func in trace.funcs if func.cells}
    known = [name for names in variables.values() for name in names]
    known += map(str, range(max(map(len, variables.values()))))
    for axis in axes:
        if axis not in known:
            raise unknown_name("dimension", axis, dict.fromkeys(known))
    return {at: shape_of(trace.funcs[at], names, axes) for at, names in variables.items()}


def _variables(trace: Trace, func: TracedFunc) -> list[str]:
    """An input names no variables, and nor does `_`. They borrow from the nearest like Func."""
    nearest = sorted(trace.funcs, key=lambda each: abs(each.index - func.index))
    shown = {f.index: [*map(trace.names.shown_var, f.note.args)] for f in nearest if f.note}
    fitting = (args for args in shown.values() if len(args) == len(func.extents) and all(args))
    own = shown[func.index] if func.note and len(func.note.args) == len(func.extents) else []
    own = [arg if arg[:1] not in "_" else "" for arg in own] or [""] * len(func.extents)
    for args in fitting:
        if all(mine in ("", arg) and arg[0] != "_" for mine, arg in zip(own, args, strict=True)):
            return args
    return [arg or f"d{at}" for at, arg in enumerate(own)]


def shape_of(func: TracedFunc, variables: list[str], axes: Sequence[str] = ()) -> GridShape:
    """`variables` name the dimensions. `axes` are those to draw across, down and as colour."""
    extents = func.extents
    drawn = _chosen_axes(extents, variables, axes) or _usual_axes(extents, variables)
    across, down, channel = drawn
    sliced = [Slices(at, 1, extent) for at, extent in enumerate(extents) if at not in drawn]
    while math.prod(each.planes for each in sliced) > max(_MOST_SLICES // len(func.types), 1):
        at, step, planes = most = max(sliced, key=lambda each: each.planes)
        sliced[sliced.index(most)] = Slices(at, 2 * step, -(-planes // 2))
    columns, rows = (1 if dimension is None else extents[dimension] for dimension in (across, down))
    if down is None and columns > _LONGEST_ROW:
        # A long vector wraps like text, at a power of two so that vectors and splits line up.
        length, columns = columns, max(_LONGEST_ROW, 1 << (columns.bit_length() // 2))
        rows = -(-length // columns)
    sparse = math.prod(extents) > max(400 * func.cells, 10_000)
    worth = (min(columns, _SPARSE_CELLS), min(rows, _SPARSE_CELLS)) if sparse else (columns, rows)
    return GridShape(func, variables, across, down, channel, sliced, (columns, rows), worth)


def _chosen_axes(extents: list[int], variables: list[str], axes: Sequence[str]) -> _Axes | None:
    """None for a Func that lacks the first two. Only three channels make a colour."""
    numbers = {name: at for at, variable in enumerate(variables) for name in (str(at), variable)}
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
        rest.sort(key=lambda at: (extents[at] == 1, names[at] in _CHANNEL_NAMES))
        rest.sort(key=lambda at: names[at] not in _PLANE_NAMES)
        # A tensor's many channels would be merged into tiny planes. They make the planes instead.
        points, slices = (math.prod(extents[at] for at in part) for part in (rest[:2], rest[2:]))
        if slices > max(points, _MOST_SLICES):
            rest.sort(key=lambda at: -extents[at])
    across, down = (*sorted(rest[:2]), None, None)[:2]
    return across, down, channel
