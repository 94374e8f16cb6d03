"""Keeps the machine code of kernels in the user's cache folder.

numba's own cache goes by the date of a kernel's file, and so misses a change to a helper or a
constant elsewhere. This one goes by a digest of all the code that the kernel is compiled from.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumMeta
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from harness.errors import BadInput
from harness.files import cache_folder, write_file


class KernelCache(NullCache):  # type: ignore[misc]
    """One file for each kernel, signature and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's own cache readies the whole compiler here, which takes longer than loading.
        rtsys.initialize(context)
        path = self._path(signature, context.codegen())
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            return path and CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if path := self._path(signature, compiled.codegen):
            with suppress(BadInput):  # A full disk only costs the next command some time.
                write_file(path, dumps(compiled._reduce()))

    def _path(self, signature: Any, codegen: Any) -> Path | None:
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        folder = Path(chosen, "halide-viz") if chosen else cache_folder("kernels")
        compiler = sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        parts = [compiler, *_ingredients(tuple(signature)), *_ingredients(self._function)]
        digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
        return folder and folder / f"{self._function.__name__}-{digest}"


def _ingredients(value: Any, seen: set[int] | None = None) -> Iterator[object]:
    """All about a value that shapes the machine code of a kernel that uses it."""
    seen = set() if seen is None else seen
    if isinstance(value, numba.core.extending._Intrinsic):
        value = value._defn
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        yield sorted(value.targetoptions.items())
        value = value.py_func
    if isinstance(value, FunctionType):
        if id(value) not in seen:
            seen.add(id(value))
            yield from _ingredients(value.__code__, seen)
            for used in _values_used(value):
                yield from _ingredients(used, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _ingredients(value.co_consts, seen)
    elif isinstance(value, tuple | numba.types.BaseTuple):
        yield getattr(value, "fields", len(value))
        for part in value:
            yield from _ingredients(part, seen)
    elif isinstance(value, np.ndarray):
        yield str(value.dtype), value.shape, value.tobytes()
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
