"""Makes a Buffer that meets what a pipeline demands of an input or output."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import partial

import halide as hl
import numpy as np

from harness.compiler.expressions import Scope, Undecidable, evaluate, text_of
from harness.subject.portable import laid_out

_MOST_ROUNDING = 4096


def follows(parameter: hl.Parameter, others: Collection[str]) -> bool:
    """Whether its constraints name one of these Buffers."""
    axes = range(parameter.dimensions())
    texts = (
        _constraint(parameter, part, at) for part in ("min", "extent", "stride") for at in axes
    )
    named = re.findall(r"([\w$]+)\.(?:min|extent|stride)\.", " ".join(texts))
    return any(name in others for name in named)


def constrained(
    parameter: hl.Parameter,
    value_type: hl.Type,
    mins: Sequence[int],
    extents: Sequence[int],
    values: Scope,
) -> hl.Buffer:
    legal = legal_layout(parameter, mins, extents, values)
    return laid_out(value_type, *legal, parameter.host_alignment())


def legal_layout(
    parameter: hl.Parameter, mins: Sequence[int], extents: Sequence[int], values: Scope
) -> tuple[list[int], list[int], list[int]]:
    """The mins, extents and strides of a dense region, but for what the constraints change."""
    known = dict(values)

    def settle(part: str, axis: int, wanted: int) -> int:
        name = f"{parameter.name()}.{part}.{axis}"
        value = _legal(_constraint(parameter, part, axis), name, wanted, known)
        known[name] = partial(int, value)
        return value

    def is_free(axis: int) -> bool:
        stride = _constraint(parameter, "stride", axis)
        return not stride or f"{parameter.name()}.stride." in stride

    axes = range(len(extents))
    legal_mins = [settle("min", axis, mins[axis]) for axis in axes]
    legal_extents = [settle("extent", axis, extents[axis]) for axis in axes]
    strides, dense = [0] * len(axes), 1
    for axis in sorted(axes, key=is_free):  # Free dimensions go outside the others.
        strides[axis] = settle("stride", axis, dense)
        dense = max(dense, strides[axis] * legal_extents[axis])
    return legal_mins, legal_extents, strides


def _constraint(parameter: hl.Parameter, part: str, axis: int) -> str:
    """Empty if there is none."""
    expression = getattr(parameter, f"{part}_constraint")(axis)
    return text_of(expression) if expression.defined() else ""


def _legal(constraint: str, name: str, wanted: int, known: Scope) -> int:
    """A constraint such as `stride / 64 * 64` allows many values. Take the next of those."""
    tried = np.arange(wanted, wanted + _MOST_ROUNDING)
    try:
        demanded = evaluate(constraint or name, {**known, name: lambda: tried})
    except Undecidable:
        return wanted
    return int(tried[np.argmax(demanded == tried)] if np.ndim(demanded) else demanded)
