"""The moves on one stage's loops: strips, tiles, register tiles, channels, vectors and threads."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from harness.schedule.anatomy import MOST_CHANNELS, Anatomy, Definition
from harness.schedule.directives import GUARD, Factor, Lanes, Var, loops_after
from harness.schedule.editing import Calls

ENOUGH_TASKS = 32
"""For a machine with many more cores than this one may have."""
_MOST_UNROLLED_TERMS = 9


@dataclass(frozen=True)
class Shape:
    """How a stage goes over its points. An axis is named by its Var, or is empty."""

    across: str = ""
    """The axis of the vectors."""
    lanes: Factor = 1
    width: int = 1
    """What `lanes` comes to on this target."""
    down: str = ""
    """The axis that is cut into strips."""
    strip: int = 0
    tile: int = 0
    """Along `across`. With 0 for this or for `strip`, that axis is not cut."""
    block: tuple[int, int] = (1, 1)
    """The vectors and rows that one iteration computes, unrolled."""
    rows: str = ""
    """The axis of the block's rows."""
    pairs: bool = False
    """Even and odd points have vectors of their own, so that `x / 2` is a dense load."""
    planes: str = "outside"
    """Where its other axes go: `outside` the strips, `inside` them, or if short, `unrolled`."""
    terms_inside: bool = True
    """The RVars run within one block, and not around a whole tile."""
    unroll_terms: bool = False
    parallel: bool = False
    tail: str = "Auto"


class NestLoop(NamedTuple):
    var: Var
    axis: str
    span: int
    """How much of its axis one iteration covers."""
    role: str
    """plane, strip, tile, row, term or vector. Inside the last, nothing can be computed."""
    parallel: bool = False


def in_registers(
    calls: Calls, stage: Definition, extents: Mapping[str, int], shape: Shape, anatomy: Anatomy
) -> list[NestLoop]:
    """Unroll all of a small region, with any RVars around it."""
    long = [Var(var) for var in stage.pure if extents[var] > 1]
    _reorder(calls, stage, [*long, *stage.rvars])
    if shape.across:
        calls.vectorize(Var(shape.across), shape.lanes, shape.tail)
    for var in long:
        copies = math.ceil(extents[var.name] / (shape.width if var.name == shape.across else 1))
        # Only an extent that comes from a split is sure to be a constant.
        is_whole = extents[var.name] == anatomy.parts[calls.func].extents[var.name]
        if copies > 1 and is_whole and var.name != anatomy.parts[calls.func].across:
            calls.unroll(var, copies, GUARD if calls.stage else "Auto")
        elif copies > 1:
            calls.unroll(var)
    _unroll_terms(calls, stage, shape, anatomy)
    return _terms(stage)[::-1]


def in_tiles(
    calls: Calls, stage: Definition, extents: Mapping[str, int], shape: Shape, anatomy: Anatomy
) -> list[NestLoop]:
    """Give a stage its loops. Returns those that a producer can be computed at, outermost first."""
    loops = {var: Var(var) for var in stage.pure if extents[var] > 1}
    spans = dict.fromkeys(loops, 1)

    def split(axis: str, factor: Factor, outer: str = "") -> Var:
        """Returns the outer loop, and makes the inner one the axis's own."""
        old = loops[axis]
        stem = anatomy.shown.get(old.name, old.name)
        made = _new(calls, stage, stem + outer) if outer else old
        loops[axis] = _new(calls, stage, f"{stem}i")
        calls.split(old, made, loops[axis], factor, shape.tail)
        return made

    outer = [
        NestLoop(split(axis, size, "o"), axis, size, role)
        for axis, size, role in (
            (shape.across, shape.tile, "tile"),
            (shape.down, shape.strip, "strip"),
        )
        if axis in loops and 1 < size < extents[axis]
    ]
    steps, unrolled = dict(loops), list[Var]()
    vectors, rows = shape.block
    vectors *= 1 + shape.pairs
    with_terms = bool(stage.rvars) and shape.terms_inside
    blocked = bool(shape.across) and (vectors > 1 or rows > 1 or with_terms)
    if blocked:
        split(shape.across, _times(shape.lanes, vectors))
        unrolled.append(loops[shape.across])
    if rows > 1:
        split(shape.rows, rows)
        unrolled.append(loops[shape.rows])
    spans |= {shape.across: shape.width * vectors, shape.rows: rows}
    others = [axis for axis in loops if axis not in (shape.across, shape.down)]
    channels = [axis for axis in others if extents[axis] <= MOST_CHANNELS and axis != shape.rows]
    channels = channels if shape.planes == "unrolled" else []
    others = [axis for axis in others if axis not in channels]
    first = [*loops].index(shape.down) if shape.down in loops else 0
    inside = [a for a in others if [*loops].index(a) < first or shape.planes != "outside"]

    def plain(role: str, *axes: str) -> list[NestLoop]:
        return [NestLoop(steps[axis], axis, spans[axis], role) for axis in axes if axis in loops]

    points = [*plain("vector", shape.across), *plain("plane", *inside), *plain("row", shape.down)]
    terms = _terms(stage)
    # With no strips, a row is a task, and so lies outside all else.
    cut = 0 if shape.terms_inside else len(points) - (shape.parallel and shape.strip == 1)
    nest = [*points[:cut], *terms, *points[cut:], *outer]
    nest += plain("plane", *(axis for axis in others if axis not in inside))
    order = [*(loops[axis] for axis in channels), *unrolled, *(each.var for each in nest)]
    is_tile = order[2:4] == [steps.get(shape.across), steps.get(shape.rows)]
    _reorder(calls, stage, order, 4 * is_tile)  # Then it can be printed as one `tile`.

    if shape.pairs:
        calls.unroll(loops[shape.across], 2).vectorize(loops[shape.across])
    elif shape.across:
        whole = blocked and vectors == 1
        calls.vectorize(loops[shape.across], None if whole else shape.lanes, shape.tail)
    for var in unrolled[blocked and (shape.pairs or vectors == 1) :]:
        calls.unroll(var)
    for axis in channels:
        calls.unroll(loops[axis], extents[axis], shape.tail)
    _unroll_terms(calls, stage, shape, anatomy)
    nest = [each for each in nest if each.role != "lane"]
    return _in_parallel(calls, nest[::-1], extents) if shape.parallel else nest[::-1]


def _in_parallel(calls: Calls, nest: list[NestLoop], extents: Mapping[str, int]) -> list[NestLoop]:
    """The outer loops, until there are enough tasks."""
    tasks, left = 1, dict(extents)
    for at, loop in enumerate(nest):
        if (
            tasks >= ENOUGH_TASKS
            or loop.role in ("term", "vector")
            or left[loop.axis] < extents[loop.axis]
        ):
            break
        tasks *= math.ceil(left[loop.axis] / loop.span)
        left[loop.axis] = loop.span
        nest[at] = loop._replace(parallel=True)
        calls.parallel(loop.var)
    return nest


def _terms(stage: Definition) -> list[NestLoop]:
    """The loops of the RVars, innermost first. Nothing is computed in one that adds up lanes."""
    role = "lane" if stage.merges_lanes else "term"
    return [NestLoop(var, var.name, 1, role) for var in stage.rvars]


def _unroll_terms(calls: Calls, stage: Definition, shape: Shape, anatomy: Anatomy) -> None:
    copies = 1
    for var in stage.rvars if shape.unroll_terms else ():
        copies *= stage.domain[var.name]
        if var.name not in anatomy.fixed or copies > _MOST_UNROLLED_TERMS:
            return
        calls.unroll(var)


def _reorder(calls: Calls, stage: Definition, wanted: list[Var], least: int = 0) -> None:
    """Name only the loops up to the last one that moves."""
    # Where an rfactor has been, the loops are not those that the stage started with.
    factored = any(each.makes == calls.func for each in calls.schedule if each.verb == "rfactor")
    own = calls.own[[0, *(n + 1 for n, d in enumerate(calls.own) if d.verb == "rfactor")][-1] :]
    order = [var for var in loops_after(stage.loops, own) if var in wanted]
    moved = [at for at, var in enumerate(wanted) if var != order[at] or (factored and calls.stage)]
    if len(moved) > 1:
        calls.reorder(*wanted[: max(moved[-1] + 1, least)])


def _new(calls: Calls, stage: Definition, name: str) -> Var:
    return _new(calls, stage, f"{name}_") if name in stage.pure else calls.new_var(name)


def _times(lanes: Factor, count: int) -> Factor:
    if isinstance(lanes, Lanes):
        return Lanes(lanes.type, lanes.times * count)
    assert isinstance(lanes, int)
    return lanes * count
