"""Makes the Buffers that a built pipeline runs on."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import halide as hl
import numpy as np

from harness import wording
from harness.errors import PipelineFailed
from harness.spec.buffers import numbers_of
from harness.trace.names import plain_names
from harness.workers.building import Built
from harness.workers.describing import enlargement


def output_shape(built: Built, output: hl.Func) -> list[int]:
    return list(built.output_size[: output.dimensions()])


def input_shape(built: Built, parameter: Any) -> list[int]:
    """A first guess for an input that nothing is bound to: like the output, and in colour."""
    return [*built.size, *[3] * parameter.dimensions()][: parameter.dimensions()]


def _extents(buffer: hl.Buffer) -> list[int]:
    return [buffer.dim(axis).extent() for axis in range(buffer.dimensions())]


def _mins(buffer: hl.Buffer) -> list[int]:
    return [buffer.dim(axis).min() for axis in range(buffer.dimensions())]


def bind_buffers(
    built: Built, parameters: dict[str, Any], target: hl.Target
) -> list[tuple[hl.Func, hl.Buffer]]:
    """Fill the unbound inputs, and return a Buffer for each element of each output.

    Halide's bounds query says what the schedule needs: it may enlarge an output, and it knows
    the strides that the pipeline demands.
    """
    unbound = {
        name: parameter
        for name, parameter in parameters.items()
        if parameter.is_buffer() and not parameter.buffer().defined()
        if name
        not in {each.name() for out in built.pipeline.outputs() for each in out.output_buffers()}
    }
    for parameter in unbound.values():
        shape = input_shape(built, parameter)
        parameter.set_buffer(hl.Buffer.make_bounds_query(parameter.type(), shape))
    queries = [
        (output, hl.Buffer.make_bounds_query(value_type, output_shape(built, output)))
        for output in built.pipeline.outputs()
        for value_type in output.types()
    ]
    built.pipeline.realize([query for _, query in queries], target)

    for name, parameter in unbound.items():
        buffer, guess = parameter.buffer(), input_shape(built, parameter)
        regions = zip(_mins(buffer), _extents(buffer), guess, strict=True)
        # Under a boundary condition, an input's size is part of the result: keep it as offered.
        if all(0 <= low <= most - extent for low, extent, most in regions):
            order = sorted(range(len(guess)), key=lambda axis: buffer.dim(axis).stride())
            buffer = hl.Buffer(parameter.type(), guess, order)
        else:
            built.supply.check_size(f"The region needed of {name}", _extents(buffer))
            buffer = _allocated(buffer, parameter)
        built.supply.fill(plain_names([name])[name], buffer, guess)
        parameter.set_buffer(buffer)
    built.supply.check_all_used()
    return [(output, _allocate(built, output, query)) for output, query in queries]


def _allocate(built: Built, output: hl.Func, query: hl.Buffer) -> hl.Buffer:
    name = plain_names([output.name()])[output.name()]
    built.supply.check_size(f"The output {name}", _extents(query))
    asked = output_shape(built, output)
    if any(extent < wanted for extent, wanted in zip(_extents(query), asked, strict=True)):
        raise PipelineFailed(
            f"The schedule bounds {name} to {wording.shape(_extents(query))}, so it cannot give "
            f"{wording.shape(asked)}. --size sets the size."
        )
    buffer = _allocated(query, output.output_buffers()[0].parameter())
    with numbers_of(buffer) as numbers:
        numbers[...] = 0  # A pure definition of `undef` starts from what is there.
    remark = enlargement(name, asked, buffer)
    if remark and remark not in built.remarks:
        built.remarks.append(remark)
    return buffer


def _allocated(query: hl.Buffer, parameter: Any) -> hl.Buffer:
    """A query leaves free strides as if planar, so with interleaved channels its rows overlap."""
    extents = _extents(query)
    strides = [query.dim(axis).stride() for axis in range(len(extents))]
    spans = sorted(pair for pair in zip(strides, extents, strict=True) if pair[1] > 1)
    if all(stride * extent <= outer for (stride, extent), (outer, _) in pairwise(spans)):
        query.allocate()
        return query
    order = sorted(
        range(len(extents)),
        key=lambda axis: (not parameter.stride_constraint(axis).defined(), strides[axis]),
    )
    buffer = hl.Buffer(query.type(), extents, order)
    buffer.set_min(_mins(query))
    return buffer


def output_arrays(built: Built, buffers: list[tuple[hl.Func, hl.Buffer]]) -> dict[str, Any]:
    """The outputs at the size that was asked for, in numpy's order of axes."""
    names = plain_names(output.name() for output in built.pipeline.outputs())
    arrays = {}
    for output in built.pipeline.outputs():
        elements = [buffer for owner, buffer in buffers if owner.name() == output.name()]
        for element, buffer in enumerate(elements):
            window = [
                slice(max(-low, 0), max(-low, 0) + extent)
                for low, extent in zip(_mins(buffer), output_shape(built, output), strict=True)
            ]
            name = names[output.name()] + (f".{element}" if len(elements) > 1 else "")
            with numbers_of(buffer) as numbers:
                arrays[name] = np.array(numbers[tuple(window[::-1])], order="C")
    return arrays
