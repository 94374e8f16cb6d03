"""Makes the Buffers that a built pipeline runs on."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import halide as hl
import numpy as np

from harness import wording
from harness.compiler.expressions import Scope, number_of
from harness.errors import BadInput, PipelineFailed
from harness.schedule.names import plain_name
from harness.sources.building import Built
from harness.sources.constraints import constrained, follows
from harness.sources.shapes import input_frames, unbound_inputs
from harness.spec.buffers import numbers_of
from harness.spec.images import Frame
from harness.subject.portable import unpack_buffer
from harness.subject.subject import Subject
from harness.trace.notes import BufferNote

Outputs = list[tuple[hl.Func, hl.Buffer]]
"""A Buffer for each element of each output."""
_BUFFER_ALIGNMENT = 128  # Of those that Halide allocates.


def output_shape(built: Built, output: hl.Func) -> list[int]:
    return list(built.output_size[: output.dimensions()])


def _extents(buffer: hl.Buffer) -> list[int]:
    return [buffer.dim(axis).extent() for axis in range(buffer.dimensions())]


def _mins(buffer: hl.Buffer) -> list[int]:
    return [buffer.dim(axis).min() for axis in range(buffer.dimensions())]


def bind_buffers(built: Built, pipeline: hl.Pipeline, target: hl.Target) -> Outputs:
    """Fill the unbound inputs, and make the outputs' Buffers.

    Halide's bounds query says what the schedule needs: it may enlarge an output, and it knows
    the strides that the pipeline demands.
    """
    if built.given_outputs:
        owners = [output for output in pipeline.outputs() for _ in output.types()]
        pipeline.compile_jit(target)
        return [*zip(owners, map(unpack_buffer, built.given_outputs), strict=False)]
    unbound, frames = unbound_inputs(built.subject), input_frames(built)
    queries = _query(built, pipeline, target, frames)

    waiting = dict(unbound)
    while waiting:
        # An input may be constrained to the size of another, which must then be made first.
        name = min(waiting, key=lambda name: follows(waiting[name], waiting.keys() - {name}))
        made = [each for each in layouts_of(built.subject, queries) if each.name not in waiting]
        parameter = waiting.pop(name)
        parameter.set_buffer(_input(built, parameter, frames[name], values_of(built.subject, made)))
    for name, parameter in unbound.items():
        _check_given(built, parameter, frames[name])
        built.supply.fill(plain_name(name), parameter.buffer(), frames[name])
    built.supply.check_all_used()
    values = values_of(built.subject, layouts_of(built.subject, []))
    return [(output, _allocate(built, output, query, values)) for output, query in queries]


def _query(
    built: Built, pipeline: hl.Pipeline, target: hl.Target, frames: dict[str, Frame]
) -> Outputs:
    """Halide's answers for the outputs. Each input that has a frame is bound to its own."""
    for name, frame in frames.items():
        parameter = built.subject.inputs[name]
        parameter.set_buffer(hl.Buffer.make_bounds_query(parameter.type(), frame.extents))
    queries = [
        (output, hl.Buffer.make_bounds_query(value_type, output_shape(built, output)))
        for output in pipeline.outputs()
        for value_type in output.types()
    ]
    pipeline.realize([query for _, query in queries], target)
    return queries


def _input(built: Built, parameter: Any, frame: Frame, values: Scope) -> hl.Buffer:
    """What takes the place of the bounds query that an input is bound to."""
    query, guess = parameter.buffer(), frame.extents
    regions = zip(_mins(query), _extents(query), guess, strict=True)
    # Under a boundary condition, an input's size is part of the result: keep it as offered.
    if all(0 <= low <= most - extent for low, extent, most in regions):
        built.supply.check_size(f"The input {parameter.name()}", guess)
        return constrained(parameter, query.type(), [0] * len(guess), guess, values)
    built.supply.check_size(f"The region needed of {parameter.name()}", _extents(query))
    return _allocated(query, parameter, values)


def _check_given(built: Built, parameter: hl.Parameter, frame: Frame) -> None:
    """A shape that the user chose may lack a stencil's margin, and no more."""
    name, given, needed = plain_name(parameter.name()), frame.extents, _extents(parameter.buffer())
    if frame.guessed:
        built.remarks.append(
            f"Nothing says how large {name} is, so it is {wording.shape(needed)}. "
            f"Set that with --input-size {name}=SIZE."
        )
    if frame.least is None:
        return
    facts = (
        f"{name} is given as {wording.shape(given)}, and the size "
        f"{wording.shape(built.size)} needs {wording.shape(needed)}."
    )
    for axis, extent in enumerate(given):
        is_cut = extent > needed[axis] and parameter.extent_constraint(axis).defined()
        if is_cut or extent < min(needed[axis], frame.least[axis]):
            raise BadInput(f"{facts} An array is never scaled: change it, or give another size.")
    if any(map(operator.lt, given, needed)):
        built.remarks.append(f"{facts} Its edges are repeated to fill the rest.")


def _allocate(built: Built, output: hl.Func, query: hl.Buffer, values: Scope) -> hl.Buffer:
    name = plain_name(output.name())
    built.supply.check_size(f"The output {name}", _extents(query))
    asked = output_shape(built, output)
    if any(extent < wanted for extent, wanted in zip(_extents(query), asked, strict=True)):
        raise PipelineFailed(
            f"The schedule bounds {name} to {wording.shape(_extents(query))}, so it cannot give "
            f"{wording.shape(asked)}. --size sets the size."
        )
    buffer = _allocated(query, output.output_buffers()[0].parameter(), values)
    with numbers_of(buffer) as numbers:
        numbers[...] = 0  # A pure definition of `undef` starts from what is there.
    remark = _enlargement(name, asked, buffer)
    if remark and remark not in built.remarks:
        built.remarks.append(remark)
    return buffer


def _enlargement(name: str, asked: list[int], buffer: hl.Buffer) -> str | None:
    """A remark, if a bounds query has made an output larger than was asked for."""
    mins, extents = _mins(buffer), _extents(buffer)
    if extents == asked and not any(mins):
        return None
    start = f" starting at {wording.point('', mins)}" if any(mins) else ""
    verb = "enlarged" if math.prod(extents) > math.prod(asked) else "changed"
    return (
        f"Halide {verb} {name} from {wording.shape(asked)} to {wording.shape(extents)}"
        f"{start} to fit the schedule. The figures are of all that it computed."
    )


def _allocated(query: hl.Buffer, parameter: Any, values: Scope) -> hl.Buffer:
    """A query's rows may overlap: it leaves free strides as if planar, and rounds others down."""
    extents = _extents(query)
    strides = [query.dim(axis).stride() for axis in range(len(extents))]
    spans = sorted(pair for pair in zip(strides, extents, strict=True) if pair[1] > 1)
    apart = all(stride * extent <= outer for (stride, extent), (outer, _) in pairwise(spans))
    if apart and all(strides) and parameter.host_alignment() <= _BUFFER_ALIGNMENT:
        query.allocate()
        return query
    return constrained(parameter, query.type(), _mins(query), extents, values)


def output_arrays(built: Built, buffers: Outputs) -> dict[str, Any]:
    """The outputs at the size that was asked for, in numpy's order of axes."""
    arrays = {}
    for output in built.subject.untraced.outputs():
        elements = [buffer for owner, buffer in buffers if owner.name() == output.name()]
        for element, buffer in enumerate(elements):
            window = [
                slice(max(-low, 0), max(-low, 0) + extent)
                for low, extent in zip(_mins(buffer), output_shape(built, output), strict=True)
            ]
            name = built.names.shown(output.name()) + (f".{element}" if len(elements) > 1 else "")
            with numbers_of(buffer) as numbers:
                arrays[name] = np.array(numbers[tuple(window[::-1])], order="C")
    return arrays


def mostly_nan(built: Built, outputs: Outputs) -> Iterator[str]:
    """A remark on each such output of a run."""
    for name, values in output_arrays(built, outputs).items():
        if values.dtype.kind == "f" and (share := np.isnan(values).mean()) > 0.5:
            yield (
                f"{wording.percent(share)} of {name} is NaN. If the inputs are the cause, give "
                "others with --input, --input-size or --param."
            )


def layouts_of(subject: Subject, outputs: Outputs) -> list[BufferNote]:
    """Where each input and output lies in memory, under the name of its Buffer."""
    funcs = {func.name: func for func in subject.pipeline.funcs}
    names = [name for each in subject.pipeline.output_names for name in funcs[each].output_buffers]
    buffers = {name: each.buffer() for name, each in subject.inputs.items() if each.is_buffer()}
    buffers |= {name: buffer for name, (_, buffer) in zip(names, outputs, strict=False)}
    dimensions = {
        name: [(d.min(), d.extent(), d.stride()) for d in map(each.dim, range(each.dimensions()))]
        for name, each in buffers.items()
        if each.defined()
    }
    for embedded in subject.pipeline.buffers:
        dimensions[embedded.name] = [(d.min, d.extent, d.stride) for d in embedded.dims]
    return [
        BufferNote(name, *([each[part] for each in layout] for part in range(3)))
        for name, layout in dimensions.items()
    ]


def values_of(subject: Subject, layouts: list[BufferNote]) -> Scope:
    """The run's scalars and layouts, by the names that Halide's expressions have for them."""

    def scalar(parameter: hl.Parameter) -> Any:
        return number_of(parameter.scalar_expr())

    values = {name: partial(scalar, p) for name, p in subject.inputs.items() if not p.is_buffer()}
    for each in layouts:
        for part, numbers in {
            "min": each.mins,
            "extent": each.extents,
            "stride": each.strides,
        }.items():
            values |= {f"{each.name}.{part}.{at}": partial(int, n) for at, n in enumerate(numbers)}
    return values
