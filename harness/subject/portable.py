"""Packs a pipeline that is already built, with its inputs, so that a worker can run it.

A recorded program imports this, so it needs no library but Halide and numpy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import halide as hl
import numpy as np

from harness.spec.buffers import numbers_of

SCALAR_FACTS = ("min_value", "max_value", "estimate")
DIMENSION_FACTS = (
    *("min_constraint", "extent_constraint", "stride_constraint"),
    *("min_constraint_estimate", "extent_constraint_estimate"),
)
VALUE = "value"


class Fact(NamedTuple):
    """What one Expr is of a parameter: its VALUE, or one of the facts above."""

    parameter: str
    what: str
    dimension: int | None = None


class PackedBuffer(NamedTuple):
    type: tuple[int, int]
    """Halide's code and bits."""
    mins: list[int]
    extents: list[int]
    strides: list[int]
    values: bytes
    """In numpy's order."""


@dataclass
class PortablePipeline:
    """All that serializing a pipeline keeps, and all that it loses."""

    pipeline: bytes
    expressions: bytes = b""
    """A blank pipeline with a requirement `e == e` for the Expr of each fact."""
    facts: list[Fact] = field(default_factory=list)
    alignments: dict[str, int] = field(default_factory=dict)
    inputs: dict[str, PackedBuffer] = field(default_factory=dict)
    outputs: list[PackedBuffer] = field(default_factory=list)
    """Those that the caller supplied, as they were before the run."""
    caption: str = ""
    source: str = ""
    script: tuple[str, str, int] | None = None
    """The code that led up to the run, its file and its first line."""
    remarks: list[str] = field(default_factory=list)


def pack(
    pipeline: hl.Pipeline, blank: bytes, arguments: Mapping[str, Any] | None = None
) -> PortablePipeline:
    """`blank` is `nodes.blank_pipeline`. `arguments` stand in for what the inputs are bound to."""
    data, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    packed, carrier = PortablePipeline(data), hl.deserialize_pipeline(blank)
    packed.expressions, waiting = blank, [*parameters.values()]
    while waiting:
        for parameter in waiting:
            for fact, expression in _facts(parameter, packed, arguments or {}):
                if expression.defined():
                    packed.facts.append(fact)
                    carrier.add_requirement(expression == expression)
        # A constraint may name a parameter that nothing else does.
        packed.expressions, named = hl.serialize_pipeline(carrier, get_params=True)
        waiting = [named[name] for name in named.keys() - parameters.keys()]
        parameters |= named
    return packed


def _facts(
    parameter: hl.Parameter, packed: PortablePipeline, arguments: Mapping[str, Any]
) -> list[tuple[Fact, hl.Expr]]:
    name = parameter.name()
    if parameter.is_buffer():
        packed.alignments[name] = parameter.host_alignment()
        buffer = hl.Buffer(arguments[name]) if name in arguments else parameter.buffer()
        if buffer.defined():
            packed.inputs[name] = pack_buffer(buffer)
        return [
            (Fact(name, what, axis), getattr(parameter, what)(axis))
            for what in DIMENSION_FACTS
            for axis in range(parameter.dimensions())
        ]
    given = hl.Param(parameter.type(), name, arguments[name]) if name in arguments else None
    facts = [(Fact(name, what), getattr(parameter, what)()) for what in SCALAR_FACTS]
    try:
        return [
            (Fact(name, VALUE), (given.parameter() if given else parameter).scalar_expr()),
            *facts,
        ]
    except hl.HalideError:  # It has no value yet.
        return facts


def pack_buffer(buffer: hl.Buffer) -> PackedBuffer:
    """Raises BufferError for a bounds query, which has no values."""
    dimensions = [buffer.dim(axis) for axis in range(buffer.dimensions())]
    if not buffer.type().is_bfloat():
        memoryview(buffer)
    with numbers_of(buffer) as numbers:
        return PackedBuffer(
            (int(buffer.type().code()), buffer.type().bits()),
            [each.min() for each in dimensions],
            [each.extent() for each in dimensions],
            [each.stride() for each in dimensions],
            numbers.tobytes(),
        )


def unpack_buffer(packed: PackedBuffer, alignment: int = 1) -> hl.Buffer:
    value_type = hl.Type(hl.TypeCode(packed.type[0]), packed.type[1], 1)
    buffer = laid_out(value_type, packed.mins, packed.extents, packed.strides, alignment)
    with numbers_of(buffer) as numbers:
        numbers[...] = np.frombuffer(packed.values, numbers.dtype).reshape(numbers.shape)
    return buffer


def laid_out(
    value_type: hl.Type, mins: list[int], extents: list[int], strides: list[int], alignment: int = 1
) -> hl.Buffer:
    if value_type.is_bfloat():  # numpy cannot lay these out.
        order = sorted(range(len(extents)), key=lambda axis: abs(strides[axis]))
        buffer = hl.Buffer(value_type, extents, order)
    else:
        buffer = _strided(value_type, extents[::-1], strides[::-1], alignment)
    buffer.set_min(mins)
    return buffer


def _strided(
    value_type: hl.Type, shape: Sequence[int], strides: Sequence[int], alignment: int
) -> hl.Buffer:
    reaches = [stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True)]
    memory = np.asarray(hl.Buffer(value_type, [sum(map(abs, reaches)) + alignment]))
    origin = memory[-sum(reach for reach in reaches if reach < 0) :]
    aligned = origin[-origin.ctypes.data % alignment // memory.itemsize :]
    steps = [stride * memory.itemsize for stride in strides]
    # numpy makes up the stride of an axis of length 1, so such a one is cropped from a longer one.
    longer = [2 if extent == 1 else extent for extent in shape]
    buffer = hl.Buffer(np.lib.stride_tricks.as_strided(aligned, longer, steps))
    for axis, extent in enumerate(reversed(shape)):
        buffer.crop(axis, 0, extent)
    return buffer
