"""Packs a pipeline that is already built, with its inputs, so that a worker can run it.

A recorded program imports this, so it needs no library but Halide and numpy.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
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
_ZERO = re.compile(r'"(?:\\.|[^"\\])*"|(?<![\w.])(-?)(0\.0+)[fh]?(?![\w.])')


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
    """In numpy's order, or empty for zeros."""


@dataclass
class PortablePipeline:
    """All that serializing a pipeline keeps, and all that it loses."""

    pipeline: bytes
    zero_signs: dict[str, list[str]] = field(default_factory=dict)
    negative_zeros: list[str] = field(default_factory=list)
    """The scalars whose value is -0.0."""
    expressions: bytes = b""
    """A blank pipeline with a requirement `e == e` for the Expr of each fact."""
    facts: list[Fact] = field(default_factory=list)
    alignments: dict[str, int] = field(default_factory=dict)
    inputs: dict[str, PackedBuffer] = field(default_factory=dict)
    outputs: list[PackedBuffer] = field(default_factory=list)
    """Those that the caller supplied, as they were before the run."""
    caption: str = ""
    observed: str = "[]"
    """The `Observed` of the code that made it, as JSON."""
    remarks: list[str] = field(default_factory=list)


def pack(
    pipeline: hl.Pipeline, blank: bytes, arguments: Mapping[str, Any] | None = None
) -> PortablePipeline:
    """`blank` is `nodes.blank_pipeline`. `arguments` stand in for what the inputs are bound to."""
    data, parameters = hl.serialize_pipeline(pipeline, get_params=True)
    packed = PortablePipeline(data, zero_signs=zero_signs(pipeline))
    carrier = hl.deserialize_pipeline(blank)
    packed.expressions, waiting = blank, [*parameters.values()]
    while waiting:
        for parameter in waiting:
            for fact, expression in _facts(parameter, packed, arguments or {}):
                if expression.defined():
                    packed.facts.append(fact)
                    if fact.what == VALUE and signs_in([expression]) == "-":
                        packed.negative_zeros.append(fact.parameter)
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
        buffer = _as_buffer(arguments[name]) if name in arguments else parameter.buffer()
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


def all_funcs(pipeline: hl.Pipeline) -> list[hl.Func]:
    """Inlined Funcs too, but no `in_()` wrappers."""
    funcs: list[hl.Func] = []
    while True:
        try:
            funcs.append(pipeline.get_func(len(funcs)))
        except hl.HalideError:
            return funcs


def zero_signs(pipeline: hl.Pipeline) -> dict[str, list[str]]:
    """For each Func that has a -0.0, which serializing makes 0.0: `signs_in` each definition."""
    found = {}
    for func in (each for each in all_funcs(pipeline) if not each.is_extern()):
        updates = map(func.update_values, range(func.num_update_definitions()))
        signs = [signs_in(values) for values in (func.values(), *updates)]
        if "-" in "".join(signs):
            found[func.name()] = signs
    return found


def signs_in(expressions: Iterable[hl.Expr]) -> str:
    """A + or - for each constant that is a floating-point zero, from left to right."""
    printed = " ".join(map(repr, expressions))
    return "".join(sign or "+" for sign, zero in _ZERO.findall(printed) if zero)


def _as_buffer(given: Any) -> hl.Buffer:
    """`hl.Buffer` of a Buffer would lose its mins, and it refuses an array that is read-only."""
    if isinstance(given, np.ndarray) and not given.flags.writeable:
        given = given.copy("K")
    return given if isinstance(given, hl.Buffer) else hl.Buffer(given)


def pack_buffer(given: Any) -> PackedBuffer:
    """From a Buffer or an array. Raises BufferError for a bounds query, which has no values."""
    buffer = _as_buffer(given)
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
        values = np.frombuffer(packed.values, numbers.dtype)
        numbers[...] = values.reshape(numbers.shape) if values.size else 0
    return buffer


def laid_out(
    value_type: hl.Type, mins: list[int], extents: list[int], strides: list[int], alignment: int = 1
) -> hl.Buffer:
    if value_type.is_bfloat():  # numpy cannot lay these out.
        buffer = _padded(value_type, extents, [*map(abs, strides)])
    else:
        buffer = _strided(value_type, extents[::-1], strides[::-1], alignment)
    buffer.set_min(mins)
    return buffer


def _padded(value_type: hl.Type, extents: list[int], strides: list[int]) -> hl.Buffer:
    """It is cut from a dense Buffer, so each stride is a multiple of the next smaller one."""
    order, padded = sorted(range(len(extents)), key=strides.__getitem__), [*extents]
    for inner, outer in pairwise(order):
        padded[inner] = max(extents[inner], strides[outer] // max(strides[inner], 1))
    buffer = hl.Buffer(value_type, padded, order)
    for axis, extent in enumerate(extents):
        buffer.crop(axis, 0, extent)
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
