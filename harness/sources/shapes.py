"""Works out the shape of each input that nothing is bound to. It is the same for every schedule."""

from __future__ import annotations

import bisect
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import zip_longest
from typing import Literal, NamedTuple

import halide as hl

from harness import wording
from harness.compiler.expressions import number_of
from harness.errors import BadInput, unknown_name
from harness.schedule.names import plain_name
from harness.sources.building import Built
from harness.sources.parameters import extent_estimates, scalar_value
from harness.spec.images import FIRST_INPUT, Frame
from harness.subject.regions import ANY, Region, Span
from harness.subject.subject import Subject

LARGEST_CHANNELS = 4
_CHANNELS = 3
# For an output this many times larger, a stencil's or a pyramid's margin is next to nothing.
_MAGNIFIED = 1 << 16
# An input this long never reaches its boundary condition, and shows what depends on its own size.
_ENDLESS = 1 << 128
_FROM_ENDLESS = 1 << 64  # No output is this long, and no int32 divides an endless length to less.
_OPEN = ("free", "guessed")
_SHOWN_POINTS, _SHOWN_SIDE = 1 << 17, 64


class _Need(NamedTuple):
    """What the algorithm wants of one dimension of an input."""

    extent: int
    kind: Literal["follows", "fixed", "free", "guessed"]
    """It follows the output's size as a picture does, is fixed as a filter is, or is free to be
    anything. It is guessed if it is free, and no estimate, constraint or output stands in for it.
    """
    read: Span


def output_estimates(built: Built) -> list[int]:
    """For each dimension of the size: the output's estimate, or 0. For an output of a single
    value, the largest input's stands in.
    """
    estimates, buffers = [0] * len(built.size), []
    if built.size == built.output_size:
        outputs = built.subject.untraced.outputs()
        buffers = [output.output_buffers()[0].parameter() for output in outputs]
    elif not (built.output_size or built.takes_size):
        buffers = [*built.subject.inputs.values()]
    for parameter in buffers:
        for axis, own in enumerate(extent_estimates(parameter)[: len(estimates)]):
            estimates[axis] = max(estimates[axis], own)
    return estimates


def output_shares(built: Built) -> dict[str, list[Fraction]]:
    """For each output and dimension: its part of the size, as its estimate is of the largest."""
    shares, estimates = {}, built.frames.outputs
    largest = [*map(max, zip_longest(*estimates, fillvalue=0))]
    for at, output in enumerate(built.subject.untraced.outputs()):
        own = estimates[at] if at < len(estimates) else []
        shares[output.name()] = [Fraction(1)] * output.dimensions()
        for axis, estimate in enumerate(own[: output.dimensions()]):
            if estimate:
                shares[output.name()][axis] = Fraction(estimate, largest[axis])
    return shares


def output_extents(built: Built, size: Sequence[int] | None = None) -> dict[str, list[int]]:
    """Those of each output, by default at the size that it was built for."""

    def part(share: Fraction, extent: int) -> int:
        rounded = math.ceil if extent <= LARGEST_CHANNELS else math.floor  # No channel is lost.
        return max(rounded(share * extent), 1)

    size = built.output_size if size is None else size
    return {name: [*map(part, shares, size)] for name, shares in output_shares(built).items()}


def unbound_inputs(subject: Subject) -> dict[str, hl.Parameter]:
    inputs = subject.inputs.items()
    return {name: each for name, each in inputs if each.is_buffer() and not each.buffer().defined()}


def input_frames(built: Built) -> dict[str, Frame]:
    """An array has its own shape, and any other input that of `_sample_shapes`."""
    frames = {}
    needs, given = _needs(built, built.size), _given_sizes(built)
    for position, (name, sample) in enumerate(_sample_shapes(built, needs, given).items()):
        array = built.supply.array_shape(plain_name(name), position, sample)
        is_users = array is not None or sample == given.get(name)
        shape, mins, least = array or sample, [], []
        for extent, usual, need in zip(shape, sample, needs[name], strict=True):
            mins.append(_start(extent, need) if is_users or need.kind == "fixed" else 0)
            least.append(1 if need.kind in _OPEN else min(usual, need.extent))
        if array and not built.supply.sizes.for_picture and any(map(operator.lt, array, least)):
            raise BadInput(  # Behind a boundary condition it would run, and be too little work.
                f"{plain_name(name)} is given as {wording.shape(array)}, and the size "
                f"{wording.shape(built.size)} needs {wording.shape(sample)}. "
                "An array is never scaled."
            )
        guessed = any(n.kind == "guessed" for n in needs[name]) and not (is_users or name in given)
        frames[name] = Frame(mins, shape, least if is_users else None, guessed)
    shared = built.frames.inputs if len(built.frames.inputs) == len(frames) else ()
    for name, (start, extents) in zip(frames, shared, strict=False):
        if len(extents) == len(frames[name].extents):
            frames[name] = frames[name]._replace(mins=start, extents=extents)
    return frames


def _sample_shapes(
    built: Built, needs: dict[str, list[_Need]], given: dict[str, list[int]]
) -> dict[str, list[int]]:
    """`--input-size` comes first, then an estimate, and then what the algorithm reads."""
    sizes, estimates, shapes = built.supply.sizes, output_estimates(built), {}
    at_estimates = _needs(built, estimates) if all(estimates) else None
    at_real_size = _needs(built, sizes.real_size) if given else {}
    for name, own in needs.items():
        parameter = built.subject.inputs[name]
        stated = extent_estimates(parameter)
        if name in given:
            shape = _in_proportion(given[name], own, at_real_size[name])
            if sizes.for_picture and math.prod(shape) > _SHOWN_POINTS:
                pairs = zip(shape, own, strict=True)
                shape = [min(e, _SHOWN_SIDE) if need.kind in _OPEN else e for e, need in pairs]
        elif at_estimates:
            shape = _in_proportion(stated, own, at_estimates[name])
        else:  # With none for the output, an estimate can only be of what does not follow that.
            shape = [need.extent for need in own]
            for axis, need in enumerate(own):
                if stated[axis] and (need.kind == "fixed" or axis >= len(built.size)):
                    shape[axis] = stated[axis]
        for axis in (axis for axis, need in enumerate(own) if need.kind in _OPEN):
            fixed = None if name in given else number_of(parameter.extent_constraint(axis))
            shape[axis] = fixed or shape[axis]
        shapes[name] = shape
    return shapes


def _given_sizes(built: Built) -> dict[str, list[int]]:
    unbound, sizes = unbound_inputs(built.subject), {}
    names = {plain_name(name): name for name in unbound}
    for key, shape in built.supply.sizes.shapes.items() if unbound else ():
        if key != FIRST_INPUT and key not in names:
            raise unknown_name("input without a Buffer named", key, names)
        name = names.get(key) or next(iter(unbound))
        if len(shape) != (dimensions := unbound[name].dimensions()):
            raise BadInput(
                f"The input {plain_name(name)} has {wording.plural(dimensions, 'dimension')}, and "
                f"its --input-size {wording.shape(shape)} has {len(shape)}."
            )
        sizes[name] = [*shape]
    return sizes


def _in_proportion(stated: Sequence[int], now: list[_Need], then: list[_Need]) -> list[int]:
    """A shape that was stated for another size. A side that was far shorter than the output's
    there is no picture's, and stays as it is.
    """
    shape = []
    for own, here, there in zip(stated, now, then, strict=True):
        scales = 2 * own >= there.extent and own > LARGEST_CHANNELS
        extent = max(round(own * here.extent / there.extent), 1) if scales else own
        shape.append(extent if own else here.extent)
    return shape


def _start(extent: int, need: _Need) -> int:
    """At 0, unless only starting where the reads do holds them all."""
    low, high = need.read
    holds_all = extent >= high - low + 1 and abs(low) < _MAGNIFIED
    return int(low) if holds_all and (low < 0 or high >= extent) else 0


def _needs(built: Built, size: Sequence[int]) -> dict[str, list[_Need]]:
    needs: dict[str, list[_Need]] = {}
    if not (unbound := unbound_inputs(built.subject)):
        return needs
    output = size if built.size == built.output_size else built.output_size
    near, far = (_regions(built, [scale * e for e in output]) for scale in (1, _MAGNIFIED))
    for name, parameter in unbound.items():
        needs[name] = []
        for axis, estimate in enumerate(extent_estimates(parameter)):
            spans = (regions[name][axis] if name in regions else ANY for regions in (near, far))
            fixed = number_of(parameter.extent_constraint(axis))
            need = _need(*spans, usual=size[axis] if axis < len(size) else _CHANNELS)
            if need.kind == "free" and not (fixed or estimate or axis < len(size) or axis == 2):
                need = need._replace(kind="guessed")
            needs[name].append(need)
    return needs


def _need(read: Span, magnified: Span, *, usual: int) -> _Need:
    low, high = read
    width = magnified[1] - magnified[0] + 1
    if not 0 < width < _FROM_ENDLESS:  # The reads follow the input's own size, or its values.
        return _Need(usual, "free", read)
    from_the_end = low > _FROM_ENDLESS
    if width > high - low + 1:
        extent = max(math.ceil(width / _MAGNIFIED - 0.1), 1)
        is_crop = low >= extent and not from_the_end
        return _Need(int(high) + 1 if is_crop else extent, "follows", read)
    if from_the_end:
        return _Need(max(usual, int(width)), "free", read)
    return _Need(int(high - min(low, 0)) + 1, "fixed", read)


def largest_legal(
    built: Built, wanted: Sequence[int], ends: Mapping[tuple[str, int], int] | None = None
) -> tuple[int, ...]:
    """Up to `wanted`, the largest size at which the reads stay within each Func that is bounded and
    each input whose size is fixed, or is in `ends` by its name and dimension.
    """
    limits = {**(ends or {}), **dict(_limits(built.subject))}
    if not limits or built.size != built.output_size:
        return tuple(wanted)

    def passed(size: Sequence[int]) -> set[tuple[str, int]]:
        regions = _regions(built, size, endless=False)
        reached = {
            (name, axis): end for name in regions for axis, (_, end) in enumerate(regions[name])
        }
        return {key for key, end in limits.items() if reached.get(key, -math.inf) >= end}

    if not passed(wanted):
        return tuple(wanted)
    size = [1] * len(wanted)
    whatever_the_size = passed(size)
    for axis, extent in enumerate(wanted):

        def is_too_large(tried: int, axis: int = axis) -> bool:
            return bool(passed([*size[:axis], tried, *size[axis + 1 :]]) - whatever_the_size)

        size[axis] = bisect.bisect(range(1, extent + 1), False, key=is_too_large)
    return tuple(size)


def _limits(subject: Subject) -> Iterator[tuple[tuple[str, int], int]]:
    """For each such Func or input and dimension: where it ends."""
    for func in subject.pipeline.funcs:
        for bound in func.schedule.bounds:
            first, extent = bound.min.constant, bound.extent.constant
            if first is not None and extent and func.name not in subject.pipeline.output_names:
                yield (func.name, func.args.index(bound.var)), first + extent
    for name, parameter in subject.inputs.items():
        for axis in range(parameter.dimensions()):
            if extent := number_of(parameter.extent_constraint(axis)):
                yield (name, axis), (number_of(parameter.min_constraint(axis)) or 0) + extent


def _regions(built: Built, output: Sequence[int], endless: bool = True) -> dict[str, Region]:
    """Unless `endless`, an input has the extents that its constraints fix."""
    known = {}
    for name, parameter in built.subject.inputs.items():
        if not parameter.is_buffer():
            known[name] = scalar_value(parameter)
        for axis in range(parameter.dimensions()):
            buffer = parameter.buffer()
            fixed = None if endless else number_of(parameter.extent_constraint(axis))
            first, extent = 0, fixed or _ENDLESS
            if buffer.defined():
                first, extent = buffer.dim(axis).min(), buffer.dim(axis).extent()
            known |= {f"{name}.min.{axis}": first, f"{name}.extent.{axis}": extent}
    return built.subject.regions.needed(output_extents(built, output), known)
