"""Lists all the code and values that a kernel's machine code is made from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import EnumMeta
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_spell_dtype = cache(str)  # numpy takes long over a record's.


class Marked:
    """A function that is marked `@kernel` or `@inline`. It is pickled by its name."""

    def __init__(self, function: Callable[..., Any], inlined: bool) -> None:
        self.function, self.inlined, self.__module__ = function, inlined, function.__module__

    def __reduce__(self) -> str:
        return self.function.__name__


def ingredients(value: Any, seen: set[int] | None = None) -> Iterator[object]:
    """All about a value that shapes the machine code of a kernel that uses it."""
    seen = set() if seen is None else seen
    if isinstance(value, Marked):
        yield value.inlined
        value = value.function
    if isinstance(value, FunctionType):
        if id(value) not in seen:
            seen.add(id(value))
            yield from ingredients(value.__code__, seen)
            for used in _values_used(value):
                yield from ingredients(used, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from ingredients(value.co_consts, seen)
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for part in value:
            yield from ingredients(part, seen)
    elif isinstance(value, np.ndarray):
        yield str(value.dtype), value.shape, value.tobytes()
    elif isinstance(value, np.dtype):
        yield _spell_dtype(value)
    elif isinstance(value, EnumMeta):
        yield [*value]
    elif isinstance(value, ModuleType | type):
        yield value.__name__, getattr(value, "_fields", None)
    else:
        yield str(value)


def _values_used(function: FunctionType) -> Iterator[Any]:
    """A function's defaults, closure and globals, and what it takes from a module of ours."""
    yield function.__defaults__
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    names = list(_names(function.__code__))
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        yield value
        if isinstance(value, ModuleType) and value.__name__.startswith("harness."):
            yield from (getattr(value, name) for name in names if hasattr(value, name))


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code names, also in its inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
