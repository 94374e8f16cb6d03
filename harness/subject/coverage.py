"""Works out which points each Func computes, and how often, without compiling or running.

Lowering forgets coordinates and inlined Funcs, so this walks a copy that has a mark in each
definition, and Halide's own events for each realization and Produce.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import halide as hl
import numpy as np

from harness.compiler import marks
from harness.compiler.expressions import Scope, Undecidable
from harness.compiler.tree import Call, Expr, Store
from harness.compiler.walker import Place, varies
from harness.schedule.counts import Boxes, Coverage
from harness.subject.rewrites.threads import without_async, without_atomics
from harness.subject.subject import Subject

_Grid = list[Any]
"""For each dimension, its distinct coordinates in order."""


def cover(subject: Subject, target: hl.Target, given: Scope, whole: bool) -> dict[str, Coverage]:
    """Unless `whole`, only the evaluations of inlined Funcs are counted."""
    funcs = [f for f in subject.funcs if not f.extern and (whole or f.inlined)]
    if not funcs:
        return {}
    found = {func.name: Coverage([0] * (len(func.stages) or 1)) for func in funcs}
    boxed = {func.name for func in funcs if func.stages and not func.inlined}
    marked = marks.with_marks(without_async(without_atomics(subject.pipeline)), [*found], boxed)
    lowered = subject.lower(subject.runnable(marked), target)
    grids: dict[str, tuple[list[Any], list[Any]]] = {name: ([], []) for name in found}
    for statement, place in Place.start(given).walk(lowered.root):
        for part, at in place.evaluates(statement):
            if not isinstance(part, Call) or not at.times:
                continue
            if mark := marks.read_mark(part):
                name = funcs[mark.func].name
                if isinstance(statement, Store) and name in boxed:
                    at = at.where(statement.predicate)
                found[name].stage_values[mark.stage] += at.total(at.live(part.type.lanes))
                found[name].known &= at.certain
                if whole:
                    grids[name][mark.stage > 0].append(_grid(part, at))
            elif box := marks.read_box(part):
                own = found[box.func]
                _add_box(own.produced if box.produced else own.realized, box.numbers, at)
    for name, (pure, updates) in grids.items() if whole else ():
        if (own := found[name]).known and None not in pure:
            own.points, own.bounds = _union(pure)
            own.pure_points = own.points
            # An update whose points the data picks stays within the others.
            if known := [grid for grid in updates if grid is not None]:
                own.points, own.bounds = _union(pure + known)
    return found


def _grid(mark: Call, place: Place) -> _Grid | None:
    """None where the points depend on data, or are too few to fill a grid, as on a diagonal."""
    grid = []
    try:
        for argument in mark.args:
            coordinates = place.values.of(argument)
            depths = [depth for depth in range(len(place.axes)) if varies(coordinates, depth)]
            grid.append(_distinct(coordinates, place, depths))
    except Undecidable:
        return None
    evaluations = place.total(place.live(mark.type.lanes))
    return grid if math.prod(map(len, grid)) <= evaluations else None


def _distinct(coordinates: Any, place: Place, depths: list[int]) -> Any:
    same_lanes = np.shape(place.mask)[-1:] == np.shape(coordinates)[-1:]
    reached = place.reduced(place.mask if same_lanes else 1, np.maximum, depths)
    coordinates, reached = np.broadcast_arrays(coordinates, reached)
    return np.unique(coordinates[reached > 0])


def _union(grids: Sequence[_Grid]) -> tuple[int, list[tuple[int, int]] | None]:
    """Its points and bounds. Coordinates that the same grids have are counted as one class."""
    classes, bounds = [], []
    for column in zip(*grids, strict=True):
        every = reduce(np.union1d, column)
        holders = np.zeros(len(every), object)
        for number, own in enumerate(column):
            holders[np.searchsorted(every, own)] += 1 << number
        classes.append(Counter(holders.tolist()))
        bounds += [(int(every[0]), int(every[-1]))] if len(every) else []

    @cache
    def points(dimension: int, among: int) -> int:
        if dimension == len(classes) or not among:
            return int(among > 0)
        return sum(n * points(dimension + 1, among & by) for by, n in classes[dimension].items())

    return points(0, (1 << len(grids)) - 1), bounds or None


def _add_box(boxes: Boxes, numbers: Sequence[Expr], place: Place) -> None:
    """The boxes of a vector's lanes are merged."""
    try:
        extents = []
        for first, extent in zip(numbers[::2], numbers[1::2], strict=True):
            low = np.atleast_1d(place.values.of(first) if first.type.lanes > 1 else 0)
            high = (low + place.values.of(extent)).max(-1, keepdims=True)
            extents.append(np.maximum(high - low.min(-1, keepdims=True), 0))
        largest = [*map(place.most, extents)]
        boxes.points += place.total(math.prod(extents))
    except Undecidable:
        return
    boxes.largest = [*map(max, largest, boxes.largest or largest)]
