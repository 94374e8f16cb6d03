"""Evaluates expressions as Halide prints them, on numbers or on numpy arrays of them."""

from __future__ import annotations

import operator
import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import Any

import halide as hl
import numpy as np

Scope = Mapping[str, Callable[[], Any]]
"""Each value is worked out only if it is asked for."""
_Expression = Callable[[Scope], Any]


class Undecidable(Exception):
    """The value depends on more than the sizes and parameters: on data, say."""


_TOKEN = re.compile(
    r"\((?:struct [\w:]+ \*|void \*|u?int\d+|b?float\d+)\)(?=[\w$-])"  # The type of what follows.
    r"|(-?\d+\.\d+(?:e[-+]\d+)?[fh]?(?![\w$.])|-?\d+(?![\w$.])|[\w$.]+|[<>=!]=|&&|\|\||\S)"
)


def _divide(a: Any, b: Any) -> Any:
    if np.result_type(a, b).kind == "f":
        return np.divide(a, b)
    return np.sign(b) * np.floor_divide(a, np.abs(b))  # Euclidean, and 0 for a divisor of 0.


_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": _divide},
    **{"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "&&": np.logical_and, "||": np.logical_or},
    **{"min": np.minimum, "max": np.maximum, "abs": np.abs, "!": np.logical_not},
    **{"select": np.where, "if_then_else": np.where, "round": np.rint},
    **{"floor_f32": np.floor, "ceil_f32": np.ceil, "floor_f64": np.floor, "ceil_f64": np.ceil},
    **{"shift_left": np.left_shift, "shift_right": np.right_shift},
    **{"bitwise_and": np.bitwise_and, "bitwise_or": np.bitwise_or, "bitwise_xor": np.bitwise_xor},
    **{"strict_add": operator.add, "strict_sub": operator.sub, "strict_mul": operator.mul},
    **{"strict_div": _divide, "strict_min": np.minimum, "strict_max": np.maximum},
    **{"strict_lt": operator.lt, "strict_le": operator.le, "strict_eq": operator.eq},
    "%": lambda a, b: np.mod(a, np.abs(b)),
    # A vector is a list of its lanes, or one value where all are the same.
    "ramp": lambda base, stride, lanes: [base + lane * stride for lane in range(lanes)],
    **{f"x{lanes}": lambda a: a for lanes in range(2, 257)},
    "vector_reduce_max": lambda a: a,
    "uint1": lambda a: np.not_equal(a, 0),
    "float32": np.float32,
    "float64": np.float64,
    **{
        f"{sign}int{bits}": lambda a, name=f"{sign}int{bits}": (
            np.asarray(a).astype(name).astype("i8")
        )
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}


def evaluate(text: str, scope: Scope) -> Any:
    with np.errstate(all="ignore"):
        return _parse(text)(scope)


def value_of(text: str, scope: Scope) -> Any:
    """As a plain number, or None if the scope does not decide it."""
    try:
        return np.asarray(evaluate(text, scope)).item()
    except Undecidable:
        return None


def text_of(expression: hl.Expr) -> str:
    return repr(expression).partition(": ")[2][:-1]


def number_of(expression: hl.Expr, scope: Scope | None = None) -> Any:
    """The value of an Expr, or None if it has none, or none that the scope decides."""
    return value_of(text_of(expression), scope or {}) if expression.defined() else None


@lru_cache(4096)
def _parse(text: str) -> _Expression:
    tokens = ["", *filter(None, reversed(_TOKEN.findall(text)))]
    expression = _binary(tokens)
    if tokens != [""]:
        raise Undecidable(text)
    return expression


def _binary(tokens: list[str]) -> _Expression:
    """Halide brackets every operand, so there is no precedence to mind."""
    if tokens[-1] == "let":
        _, name, _ = tokens.pop(), tokens.pop(), tokens.pop()
        value, _, body = _binary(tokens), tokens.pop(), _binary(tokens)
        return lambda scope: body(ChainMap({name: lambda: value(scope)}, scope))  # type: ignore[arg-type]
    left = _operand(tokens)
    if tokens[-1] in _OPERATIONS and not tokens[-1][0].isalpha():
        return _applied(tokens.pop(), [left, _operand(tokens)])
    return left


def _operand(tokens: list[str]) -> _Expression:
    token = tokens.pop()
    if token == "(":
        inner, _ = _binary(tokens), tokens.pop()
        return inner
    if token == "!":
        return _applied(token, [_operand(tokens)])
    if tokens and tokens[-1] in ("(", "[") and token in _OPERATIONS:
        arguments = []
        while tokens.pop() != ")":
            arguments.append(_binary(tokens))
        return _applied(token, arguments)
    if not tokens or tokens[-1] in ("(", "[") or token == "reinterpret":
        raise Undecidable(token)
    if re.fullmatch(r"-?\d+(\.\d+(e[-+]\d+)?[fh]?)?", token):
        number = float(token.rstrip("fh")) if "." in token else int(token)
        return lambda _: np.float32(number) if token.endswith("f") else number
    return lambda scope: scope[token]() if token in scope else _unknown(token)


def _applied(name: str, arguments: list[_Expression]) -> _Expression:
    def apply(scope: Scope) -> Any:
        values = [argument(scope) for argument in arguments]
        vectors = [value for value in values if isinstance(value, list)]
        if not vectors:
            return _OPERATIONS[name](*values)
        if name == "vector_reduce_max":  # Of the sizes that the lanes of a realization need.
            return reduce(np.maximum, vectors[0])
        if name == "ramp" or name.startswith("x"):
            raise Undecidable(name)
        lanes = (each if isinstance(each, list) else [each] * len(vectors[0]) for each in values)
        return [*map(_OPERATIONS[name], *lanes)]

    return apply


def _unknown(name: str) -> Any:
    raise Undecidable(name)
