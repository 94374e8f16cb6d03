"""Gives a pipeline's scalar inputs their values."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import halide as hl
import numpy as np

from harness.compiler.expressions import number_of
from harness.compiler.schema import decode
from harness.errors import BadInput
from harness.spec.params import read_param
from harness.subject.portable import signs_in
from harness.subject.subject import carrier


def set_scalar(name: str, scalar: hl.Param, value: object) -> None:
    try:
        scalar.set(read_param(name, value, None))
    except (TypeError, ValueError, hl.HalideError) as error:
        value_type = scalar.parameter().type()
        raise BadInput(f"The input {name} takes {value_type} values, not {value!r}.") from error


def set_stand_ins(scalars: Mapping[str, hl.Param]) -> list[str]:
    """Set the scalars that the user did not. Returns a remark if any has no default."""
    chosen = []
    for name, scalar in sorted(scalars.items()):
        parameter = scalar.parameter()
        if parameter.type().is_handle():
            value = 0
        elif (value := exact_value(parameter.default_value())) is None:
            value = _stand_in(parameter)
            chosen.append(f"{name}={value}")
        set_scalar(name, scalar, value)
    return [f"It runs with {', '.join(chosen)}. Set others with --param."] if chosen else []


def _stand_in(parameter: hl.Parameter) -> Any:
    """Its estimate, or else the value in its range that is nearest to 1."""
    estimate, low, high = (
        exact_value(each())
        for each in (parameter.estimate, parameter.min_value, parameter.max_value)
    )
    value = estimate if estimate is not None else 1
    value = min(max(value, -math.inf if low is None else low), math.inf if high is None else high)
    if not parameter.type().is_float():
        return int(value)
    return float(value if parameter.type().bits() == 64 else str(np.float32(value)))


def exact_value(expression: hl.Expr) -> Any:
    """Halide prints a float to six decimals, and serializes all of it."""
    if not expression.defined():
        return None
    if signs_in([expression]) == "-" and number_of(expression) == 0:
        return -0.0
    pipeline = carrier()
    pipeline.add_requirement(expression == expression)
    stored = decode(hl.serialize_pipeline(pipeline)).requirements[0].condition.a
    return stored.value if stored.kind.endswith("Imm") else number_of(expression)
