"""Compiles the loops that visit every event, which numpy cannot express."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
from numba.core import event

from harness.kernel_cache import KernelCache

Array = npt.NDArray[Any]
Record = Any
"""One element of a structured array. In a kernel it is a reference into the array."""

widen = cast(Callable[[Any], int], np.int64)
"""For kernels, where `int` keeps a narrow type, and unsigned mixed with signed gives a float."""

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they can do without numba's reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


class _WhileCompiling(event.Listener):  # type: ignore[misc]
    """Explains the wait, the one time that there is no machine code on disk. It also keeps LLVM
    from vectorizing our loops: over a few dimensions or lanes, that costs more than it saves.
    """

    def __init__(self) -> None:
        self._told = False
        self._settings: list[int] = []

    def on_start(self, compiling: Any) -> None:
        self._settings.append(numba.config.LOOP_VECTORIZE)
        if compiling.data["dispatcher"].__module__.startswith("harness."):
            numba.config.LOOP_VECTORIZE = 0
            if not self._told:
                self._told = True
                print("Compiling some inner loops for their first use.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        numba.config.LOOP_VECTORIZE = self._settings.pop()


event.register("numba:compile", _WhileCompiling())


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and keep the machine code on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(_Function, dispatcher)


def inline(function: _Function) -> _Function:
    """Compile a helper into the kernels that call it."""
    return cast(
        _Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    )


def with_room(array: Array, length: int, used: int | None = None) -> Array:
    """The array itself if it has `length` rows, or else a zero-padded copy with some to spare.

    Only the `used` rows are copied, since memory that is never written costs nothing.
    """
    if len(array) >= length:
        return array
    grown = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    kept = array[:used]
    grown[: len(kept)].view(np.uint8)[...] = kept.view(np.uint8)
    return grown


@kernel
def warm_up() -> None:
    """Pay for numba's start-up now, while something else is being waited for."""
