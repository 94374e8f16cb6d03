"""Evaluates expressions, on numbers or on numpy arrays of them. A vector's lanes are the last axis
of its array, which may have length 1 where they are all the same.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import halide as hl
import numpy as np

from harness.compiler.parsing import Parser
from harness.compiler.shuffles import picked_lanes
from harness.compiler.tree import Call, Constant, Expr, LetIn, Load, Type, Variable
from harness.limits import MAX_ITERATIONS_AT_ONCE

Scope = Mapping[str, Callable[[], Any]]
"""The parameters by name. Each is worked out only if it is asked for."""


class Undecidable(Exception):
    """The value depends on data, or differs among too many iterations to hold."""


def fits(*shapes: tuple[int, ...]) -> bool:
    """Whether arrays of these shapes may be combined."""
    return math.prod(np.broadcast_shapes(*shapes)) <= MAX_ITERATIONS_AT_ONCE


def _divide(a: Any, b: Any) -> Any:
    if np.result_type(a, b).kind == "f":
        return np.divide(a, b)
    return np.sign(b) * np.floor_divide(a, np.abs(b))  # Euclidean, and 0 for a divisor of 0.


def _shift_left(a: Any, b: Any) -> Any:
    """A negative amount shifts the other way."""
    return np.right_shift(np.left_shift(a, np.maximum(b, 0)), np.maximum(-b, 0))


def _rounding_shift_right(a: Any, b: Any) -> Any:
    return _shift_left(a + _shift_left(1, b - 1), -b)


# Integers are held in 64 bits, so these variants of an operation differ only in their results.
_VARIANT = re.compile(r"^(?:widening|widen_right|saturating|strict)_")
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": _divide},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "&&": np.logical_and, "||": np.logical_or},
    **{"min": np.minimum, "max": np.maximum, "abs": np.abs, "!": np.logical_not},
    **{"select": np.where, "if_then_else": np.where, "round": np.rint},
    **{"floor_f32": np.floor, "ceil_f32": np.ceil, "floor_f64": np.floor, "ceil_f64": np.ceil},
    **{"shift_left": _shift_left, "shift_right": lambda a, b: _shift_left(a, -b)},
    **{"bitwise_and": np.bitwise_and, "bitwise_or": np.bitwise_or, "bitwise_xor": np.bitwise_xor},
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": _divide},
    **{"lt": operator.lt, "le": operator.le, "eq": operator.eq, "cast": lambda a: a},
    "absd": lambda a, b: np.abs(a - b),
    "halving_add": lambda a, b: (a + b) >> 1,
    "halving_sub": lambda a, b: (a - b) >> 1,
    "rounding_halving_add": lambda a, b: (a + b + 1) >> 1,
    "rounding_shift_right": _rounding_shift_right,
    "%": lambda a, b: np.mod(a, np.abs(b)),
}
_REDUCTIONS: dict[str, np.ufunc] = {
    **{"vector_reduce_max": np.maximum, "vector_reduce_min": np.minimum},
    **{"vector_reduce_or": np.logical_or, "vector_reduce_and": np.logical_and},
}


class Values:
    """What is known of the variables at some point of the code."""

    def __init__(self, given: Scope) -> None:
        self.given = given
        self.loops: dict[Expr, tuple[Expr, tuple[int, ...]]] = {}
        """For each entered loop's variable: its first value, and the shape of its axis."""
        self.known: dict[Expr, Any] = {}
        """The variables that were asked for. None stands for a value that is undecidable."""

    def of(self, expression: Expr) -> Any:
        """With a stack of its own, since a chain of lets is as long as the pipeline."""
        waiting, results = [(expression, False)], list[Any]()
        with np.errstate(all="ignore"):
            while waiting:
                part, ready = waiting.pop()
                if part in self.known:
                    results.append(self.known[part])
                elif (operands := self._operands(part)) and not ready:
                    waiting += [(part, True), *((each, False) for each in reversed(operands))]
                else:
                    start = len(results) - len(operands)
                    results[start:] = [self._apply(part, results[start:])]
        if results[0] is None:
            raise Undecidable
        return results[0]

    def _apply(self, part: Expr, operands: list[Any]) -> Any:
        match part:
            case Constant(value=value):
                return np.float32(value) if part.type == Type("float", 32) else value
            case Call():
                return _call(part, operands)
            case Variable(name=name) | Load(name=name) if not operands:
                return self.given[name]() if name in self.given else None
            case Variable() if part in self.loops and operands[0] is not None:
                shape = self.loops[part][1]
                room = fits(shape, np.shape(operands[0]))
                self.known[part] = operands[0] + steps(shape) if room else None
                return self.known[part]
            case Variable():
                self.known[part] = operands[0]
        return operands[0]

    def _operands(self, part: Expr) -> Sequence[Expr]:
        match part:
            case Call():
                return part.args
            case Variable(value=Expr() as value) | LetIn(args=[_, value]):
                return [value]
        return self.loops[part][:1] if part in self.loops else []


def _call(call: Call, operands: list[Any]) -> Any:
    known = [each for each in operands if each is not None]
    if len(known) < len(operands):
        if known and call.name in ("&&", "||") and np.all(known[0] == (call.name == "||")):
            return known[0]  # The other side cannot change it.
        return None
    shapes = [each.shape for each in operands if isinstance(each, np.ndarray)]
    if picked := picked_lanes(call):
        return _shuffle(call, operands, picked)
    if shapes and not fits(*shapes):
        return None
    if operation := _OPERATIONS.get(name := _VARIANT.sub("", call.name)):
        result = operation(*operands)
        if call.name.startswith("saturating_"):
            return _saturate(result, call.type)
        may_wrap = call.type.code == "uint" or call.type.bits < 32
        return _cast(result, call.type) if may_wrap or name == "cast" else result
    if call.name in ("broadcast", "ramp"):
        return _repeat(call, operands)
    if call.name in _REDUCTIONS and call.type.lanes == 1:
        return _REDUCTIONS[call.name].reduce(np.atleast_1d(operands[0]), -1, keepdims=True)
    return None


def _shuffle(call: Call, operands: list[Any], picked: list[int]) -> Any:
    iterations = np.broadcast_shapes(*(np.shape(each)[:-1] for each in operands))
    widths = [each.type.lanes for each in call.args]
    if not fits((*iterations, max(sum(widths), len(picked)))):
        return None
    vectors = map(np.broadcast_to, operands, [(*iterations, width) for width in widths])
    return np.concatenate([*vectors], -1)[..., picked]


def _repeat(call: Call, operands: list[Any]) -> Any:
    """A broadcast or a ramp, which repeats all the lanes of its first operand at each step."""
    if call.name == "broadcast" and not has_lanes(operands[0]):
        return operands[0]
    if not fits(*((*np.shape(each)[:-1], call.type.lanes) for each in operands)):
        return None
    step, lane = np.divmod(np.arange(call.type.lanes), call.args[0].type.lanes)
    base, *stride = (each[..., lane] if has_lanes(each) else each for each in operands)
    return base + stride[0] * step if stride else base


def has_lanes(value: Any) -> bool:
    return np.ndim(value) > 0 and np.shape(value)[-1] > 1


def steps(shape: tuple[int, ...]) -> Any:
    return np.arange(shape[0]).reshape(shape)


def _cast(value: Any, to: Type) -> Any:
    if to.bits == 1:
        return np.not_equal(value, 0)
    if to.code in ("bfloat", "handle"):
        return None
    converted = np.asarray(value).astype(f"{to.code}{to.bits}")
    return converted if to.code == "float" else converted.astype("i8")


def _saturate(value: Any, to: Type) -> Any:
    if to.code not in ("int", "uint") or to.bits not in (8, 16, 32):
        return None
    limits = np.iinfo(f"{to.code}{to.bits}")
    return _cast(np.clip(np.asarray(value, "f8"), limits.min, limits.max), to)


def evaluate(text: str, scope: Scope) -> Any:
    """The value of an expression as Halide prints it."""
    return Values(scope).of(_parse(text))


def text_of(expression: hl.Expr) -> str:
    return repr(expression).partition(": ")[2][:-1]


def number_of(expression: hl.Expr, scope: Scope | None = None) -> Any:
    """The value of an Expr, or None if it has none, or none that the scope decides."""
    if not expression.defined():
        return None
    try:
        return np.asarray(evaluate(text_of(expression), scope or {})).item()
    except Undecidable:
        return None


@lru_cache(4096)
def _parse(text: str) -> Expr:
    try:
        return Parser({}).expression(text)
    except (ValueError, IndexError) as error:  # A parameter's name is no plain word.
        raise Undecidable(text) from error
