"""What a user gives a pipeline: sizes, parameters and inputs."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from harness.errors import BadInput, unknown_name


class Picture(NamedTuple):
    """An input that came from an image file, and so is never taken for a plain array."""

    pixels: Any


def parse_size(text: str) -> tuple[int, ...]:
    """Read `32x32`, or the same with commas, spaces, `X` or `×`."""
    parts = re.split(r"\s*[xX×*,]\s*|\s+", text.strip().strip("()[]").strip(" ,"))
    if not all(re.fullmatch(r"\d{1,10}", part) and 0 < int(part) < 2**31 for part in parts):
        raise BadInput(f"'{text}' is not a size. Write positive whole numbers, as in 32x32.")
    return tuple(map(int, parts))


def read_param(name: str, value: object, default: object) -> object:
    """`--param` gives text, which is read by the type of the parameter's default."""
    if not isinstance(value, str) or isinstance(default, str):
        return value
    if isinstance(default, tuple):
        return parse_size(value)
    if members := getattr(type(default), "__members__", None):  # Such as a TailStrategy.
        if value not in members:
            raise unknown_name(f"value of {name} named", value, members)
        return members[value]
    try:
        literal = ast.literal_eval(value.capitalize())
    except (ValueError, SyntaxError):
        literal = value
    if default is None or type(literal) is type(default):
        return literal
    if isinstance(default, float) and isinstance(literal, int):
        return float(literal)
    if isinstance(default, bool) and literal in (0, 1):
        return bool(literal)
    if not isinstance(default, int | float):
        return value
    raise BadInput(f"The parameter {name} takes {type(default).__name__} values, not '{value}'.")


def call_with(function: Callable[..., Any], values: Mapping[str, object], *arguments: int) -> Any:
    """Call a function with the arguments if it takes any, and with those values that it names."""
    parameters = inspect.signature(function).parameters
    named = {name: values[name] for name in parameters if name in values}
    return function(*(arguments if len(parameters) > len(named) else ()), **named)
