"""Chooses the sizes that the user leaves open: the picture's, and the real one."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import halide as hl

from harness import wording
from harness.compiler.expressions import number_of
from harness.errors import BadInput, TooManyPoints
from harness.limits import MOST_PART_VALUES, PICTURE_VALUES, TRACED_PART_VALUES
from harness.schedule.counts import CountsNote
from harness.schedule.names import plain_name
from harness.sources.building import Built
from harness.sources.layouts import guessed_values, layouts_of
from harness.sources.shapes import (
    LARGEST_CHANNELS,
    input_frames,
    largest_legal,
    output_estimates,
    output_extents,
    output_shares,
    unbound_inputs,
)
from harness.spec.images import InputSizes
from harness.spec.request import Request, Setup
from harness.subject.counts import count
from harness.subject.coverage import cover
from harness.subject.rewrites.shrinking import with_outputs_bounded_to, with_tiles_cut_to
from harness.subject.subject import as_exprs, output_parameters

Size = tuple[int, ...]
Build = Callable[[Size | None], Built]
"""Builds the pipeline for a size, or with None, for its own or the default one."""


_REAL_POINTS = 1 << 20
_ROOMY_POINTS = 1 << 17  # Up to here a picture shows three of each tile, and then two.
_SMALL_TILE = 64
_HEADROOM = 8
_BUDGETS_OF_A_TILE = 8  # Past this many, a picture's tiles are cut.


def build_for(request: Request, setup: Setup, make: Build, target: hl.Target) -> Built:
    real = setup.purpose == "real"

    def build(size: Size | None) -> Built:
        built = make(size)
        at = built.size if real and not setup.shrunk else request.time_size or built.time_size
        if request.input_sizes and not unbound_inputs(built.subject):
            raise BadInput("--input-size has nothing to shape: each input has its Buffer already.")
        if request.input_sizes and not at:
            at = legal_size(built, _real_size(built))
        built.supply.sizes = InputSizes(request.input_sizes, at or (), for_picture=not real)
        return built

    named = request.time_size if real else request.size
    given = named if setup.size is None else setup.size
    built = build(request.size if given is None else given)
    if real and given is None:
        own = built.time_size
        built = _resized(built, build, own) if own else _at_real_size(built, build)
    elif not built.size_is_named:
        built = _within_budget(_at_picture_size(built, build, target), build, target)
    elif given is None and not request.inputs and _outgrows_its_size(built, target):
        declared, built = built.size, _at_picture_size(built, build, target)
        built = replace(built, full_size=built.size)
        built.remarks.append(
            f"The pipeline's own {wording.shape(declared)} is smaller than this schedule's splits."
        )
    elif setup.shrunk:
        built = _loosened(built) if real else _with_small_tiles(_loosened(built))
    elif not real:
        built.remarks.extend(_one_tile(built))
    return built


def _resized(built: Built, build: Build, wanted: Size) -> Built:
    """At the legal size nearest to the wanted one."""
    if built.takes_size and wanted != built.size:
        built = build(wanted)
    size = legal_size(built, wanted) if len(wanted) == len(built.size) else wanted
    return built if size == built.size else build(size)


def _at_picture_size(built: Built, build: Build, target: hl.Target) -> Built:
    """A function may take a size and yet make an input that does not follow it along some axis."""
    before = {(plain_name(name), axis): end for (name, axis), end in _input_ends(built).items()}
    grown = _resized(built, build, _picture_size(built))
    if grown is built or not built.takes_size:
        return grown
    ends = _input_ends(grown).items()
    fixed = {(n, axis): end for (n, axis), end in ends if before.get((plain_name(n), axis)) == end}
    size = largest_legal(grown, grown.size, fixed)
    return build(size) if size != grown.size and _reads_outside(grown, target) else grown


def _input_ends(built: Built) -> dict[tuple[str, int], int]:
    """For each input that has its Buffer, and each dimension."""
    return {
        (layout.name, axis): first + extent
        for layout in layouts_of(built.subject, [])
        for axis, (first, extent) in enumerate(zip(layout.mins, layout.extents, strict=True))
    }


def _periods(built: Built, outputs_only: bool = False) -> list[int]:
    """For each dimension of the size: the largest tile, strip or vector along it."""
    funcs = [func for func in built.subject.funcs if func.role != "input" and not func.inlined]
    args = max((func.args for func in funcs if func.role == "output"), key=len)
    periods, shares = [1] * len(built.size), output_shares(built)
    for func in funcs:
        for axis, arg in enumerate(args[: len(periods)]):
            if arg in func.args and (func.role == "output" or not outputs_only):
                share = shares[func.name][func.args.index(arg)] if func.name in shares else 1
                own = func.period(arg)
                periods[axis] = max(periods[axis], math.ceil(own / share) if own > 1 else 1)
    return periods


def _outgrows_its_size(built: Built, target: hl.Target) -> bool:
    """Whether a split would reach outside an input that was made for this size. With no such
    input, Halide just enlarges the output.
    """
    sides = zip(built.size, _periods(built), strict=True)
    is_narrow = any(LARGEST_CHANNELS < extent < period for extent, period in sides)
    return built.takes_size and is_narrow and _reads_outside(built, target)


def _reads_outside(built: Built, target: hl.Target) -> bool:
    """Whether its lowered code does, for an input that has its Buffer."""
    layouts = layouts_of(built.subject, [])
    read = cover(built.subject, target, guessed_values(built), whole=True) if layouts else {}
    return any(
        low < first or high >= first + extent
        for each in layouts
        if each.name in read and (bounds := read[each.name].bounds)
        for (low, high), first, extent in zip(bounds, each.mins, each.extents, strict=True)
    )


def _demanded_extents(built: Built, offered: Sequence[int] = ()) -> list[int]:
    """For each dimension of the size: the extent that the output must have, or 0. One that is
    worked out from the output's own, as to round it to whole strips, needs an `offered` size.
    """
    demanded, subject = [0] * len(built.size), built.subject
    if built.size != built.output_size:
        return demanded
    outputs, shares = output_parameters(subject.untraced), output_shares(built)
    funcs = [func for func in subject.pipeline.funcs if func.name in shares]
    scope = {
        f"{buffer}.extent.{axis}": partial(int, extent)
        for func in funcs
        for axis, extent in enumerate(output_extents(built, offered)[func.name])
        for buffer in func.output_buffers
    }
    for func in funcs:
        bounds = {e.var: e.extent for e in func.schedule.bounds if e.extent.kind != "UndefinedExpr"}
        bounded = as_exprs([*bounds.values()], subject.parameters | outputs)
        extents = dict(zip(bounds, bounded, strict=True))
        for axis, arg in enumerate(func.args):
            constraint = outputs[func.output_buffers[0]].extent_constraint(axis)
            for extent in (constraint, extents.get(arg, hl.Expr())):
                share = shares[func.name][axis]
                if share == 1 or number_of(extent) is None:  # A small table says nothing of it.
                    own = math.ceil((number_of(extent, scope) or 0) / share)
                    demanded[axis] = min(filter(None, (own, demanded[axis])), default=0)
    return demanded


def legal_size(built: Built, wanted: Sequence[int]) -> Size:
    size = [fixed or extent for fixed, extent in zip(_demanded_extents(built), wanted, strict=True)]
    return rounded_down(built, largest_legal(built, size))


def rounded_down(built: Built, size: Sequence[int]) -> Size:
    pairs = zip(size, _demanded_extents(built, size), strict=True)
    return tuple(min(extent, demanded or extent) for extent, demanded in pairs)


def _picture_size(built: Built) -> Size:
    periods, estimates = _periods(built), output_estimates(built)
    for tiles in (3, 2):
        size = [
            extent if period == 1 or extent >= 2 * period else tiles * period
            for extent, period in zip(built.size, periods, strict=True)
        ]
        if math.prod(size) <= _ROOMY_POINTS:
            break
    # A few channels stay few, however they are split.
    for axis, own in enumerate(built.size):
        if 0 < estimates[axis] <= LARGEST_CHANNELS:
            size[axis] = estimates[axis]
        elif len(size) > 2 and periods[axis] <= own <= LARGEST_CHANNELS:
            size[axis] = own
    return tuple(size)


def _at_real_size(built: Built, build: Build) -> Built:
    """Where a Buffer would pass the limit, as a long sum's input may, the size stays far below."""
    size, least, limit = [*_real_size(built)], least_size(built), built.supply.max_points
    if tuple(size) == tuple(output_estimates(built)):
        return _resized(built, build, tuple(size))
    while True:
        try:
            resized = _resized(built, build, tuple(size))
            for name, frame in input_frames(resized).items():
                resized.supply.check_size(f"The input {name}", frame.extents)
            return resized
        except TooManyPoints as error:
            before = [*size]
            for _ in range(math.ceil(math.log2(_HEADROOM * error.points / limit))):
                longest = max(range(len(size)), key=lambda axis: size[axis] / least[axis])
                size[longest] = max(size[longest] // 2, least[longest])
            if size == before:
                raise


def _real_size(built: Built) -> Size:
    size = built.size if built.size_is_named else _picture_size(built)
    grows = [axis < 2 or extent > LARGEST_CHANNELS for axis, extent in enumerate(size)]
    side = 1 << (_REAL_POINTS.bit_length() - 1) // max(sum(grows), 1)
    # An estimate that only repeats the size that the function was given says nothing.
    estimates = output_estimates(built)
    echoed = built.takes_size and tuple(estimates) == built.size
    wanted = zip(size, grows, [0] * len(size) if echoed else estimates, strict=True)
    return tuple(estimate or (max(s, side) if grow else s) for s, grow, estimate in wanted)


def least_size(built: Built) -> Size:
    """The smallest that keeps the schedule's shape: two of each tile, strip and vector."""
    pairs = zip(built.size, _periods(built), strict=True)
    return tuple(min(extent, max(2 * period, LARGEST_CHANNELS)) for extent, period in pairs)


def traceable_part(built: Built, counts: CountsNote) -> Size | None:
    """As much of the real size as is worth tracing, if a whole tile is. Rows keep their length as
    long as they can, and so their effect on a cache.
    """
    excess = counts.values / TRACED_PART_VALUES
    part = _smaller(built, excess, longest_first=False)
    values = excess * TRACED_PART_VALUES * math.prod(part) / math.prod(built.size)
    return part if values <= MOST_PART_VALUES else None


def _within_budget(built: Built, build: Build, target: hl.Target) -> Built:
    built = replace(built, full_size=built.size)
    values = _values(built, target)
    while (excess := values / PICTURE_VALUES) > 1:
        size = _smaller(built, excess, longest_first=True)
        if size == built.size and excess > _BUDGETS_OF_A_TILE:
            sides = zip(size, _periods(built), strict=True)
            size = rounded_down(built, [min(e, _SMALL_TILE) if e <= p else e for e, p in sides])
        if size == built.size:
            break
        smaller = replace(_with_small_tiles(_loosened(build(size))), full_size=built.full_size)
        fewer = _values(smaller, target)
        # A pyramid's work is mostly in its margins, and a sliver of output saves too little.
        if fewer > max(PICTURE_VALUES, values / 2) and math.prod(size) <= math.prod(built.size) / 4:
            break
        built, values = smaller, fewer
    return built


def _smaller(built: Built, excess: float, longest_first: bool) -> Size:
    size, least, periods = [*built.size], least_size(built), _periods(built)
    for floor in (least, tuple(map(min, least, periods))):
        while excess * math.prod(size) > math.prod(built.size):
            halves = [max(e // 2 // p * p, f) for e, p, f in zip(size, periods, floor, strict=True)]
            axes = [axis for axis in reversed(range(len(size))) if halves[axis] < size[axis]]
            if not axes:
                break
            axis = max(axes, key=size.__getitem__) if longest_first else axes[0]
            size[axis] = halves[axis]
    return rounded_down(built, size)


def _values(built: Built, target: hl.Target) -> int:
    """About how many values a run loads, stores and evaluates."""
    values = count(built.subject.lowered(target), built.subject.funcs, guessed_values(built)).work
    return 2 * values if any(func.inlined for func in built.subject.funcs) else values


def _loosened(built: Built) -> Built:
    """Loosen what keeps a pipeline from a size that a budget chose."""
    fixed, subject = _demanded_extents(built), built.subject
    if any(extent < most for extent, most in zip(built.size, fixed, strict=True)):
        _shrink_measured_inputs(built, fixed)
        extents = output_extents(built)
        for output in subject.untraced.outputs():
            for buffer in output.output_buffers():
                for axis in (axis for axis in range(output.dimensions()) if fixed[axis]):
                    buffer.dim(axis).set_extent(extents[output.name()][axis])
        built = built.rewritten(with_outputs_bounded_to(subject.pipeline, extents))
        built.remarks.append(
            f"The pipeline fixes its output's size, which is too much to trace. It was bounded "
            f"to {wording.shape(built.size)} instead."
        )
    return built


def _with_small_tiles(built: Built) -> Built:
    periods = _periods(built)
    if any(e == _SMALL_TILE < period for e, period in zip(built.size, periods, strict=True)):
        built = built.rewritten(with_tiles_cut_to(built.subject.pipeline, _SMALL_TILE))
        built.remarks.append(
            f"Even one tile of {wording.shape(periods)} is too much to trace. The picture has the "
            f"same schedule with tiles of {wording.shape(_periods(built))}. "
            "`stats --real` counts its own."
        )
    return built


def _shrink_measured_inputs(built: Built, fixed: Sequence[int]) -> None:
    """An input whose extent the algorithm reads, as a scan does, must shrink with the output."""
    read = {
        part.name
        for func in built.subject.pipeline.funcs
        for update in func.updates
        for rvar in update.schedule.rvars
        for part in rvar.extent.walk()
        if part.kind == "Variable"
    }
    for name, parameter in built.subject.inputs.items():
        for axis, extent in enumerate(built.size[: parameter.dimensions()]):
            given = number_of(parameter.extent_constraint(axis)) or 0
            if f"{name}.extent.{axis}" in read and given >= fixed[axis] > extent:
                parameter.set_extent_constraint(axis, given - fixed[axis] + extent)


def _one_tile(built: Built) -> list[str]:
    periods = _periods(built, outputs_only=True)
    tiled = [
        split
        for func in built.subject.funcs
        if func.role == "output"
        for stage in func.stages
        for split in stage.splits
        if any(loop.var == split.outer and loop.kind != "serial" for loop in stage.loops)
        or not any(loop.var == split.inner and loop.kind != "serial" for loop in stage.loops)
    ]
    pairs = [pair for pair in zip(built.output_size, periods, strict=False) if pair[1] > 1]
    if not (tiled and pairs) or any(extent > period for extent, period in pairs):
        return []
    advice = _advice(_picture_size(built))
    return [f"At {wording.shape(built.size)} the output fits in one tile. {advice}"]


def too_small(built: Built) -> str:
    """What to add to a run's error, if the size is less than one tile or vector, or too large."""
    if (legal := largest_legal(built, built.size)) != built.size:
        return f"\nIts bounds allow at most --size {'x'.join(map(str, legal))}."
    if all(e >= period for e, period in zip(built.size, _periods(built), strict=True)):
        return ""
    sides = zip(built.size, _periods(built), _picture_size(built), strict=True)
    size = [extent if extent >= period else roomy for extent, period, roomy in sides]
    return f"\n{wording.shape(built.size)} is smaller than the schedule's splits. {_advice(size)}"


def _advice(size: Sequence[int]) -> str:
    return f"--size {'x'.join(map(str, size))} shows a few of each."
