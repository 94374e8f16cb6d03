"""Runs the loops that visit every event, which numpy cannot express, as machine code.

numba compiles a kernel the first time that it meets a set of argument types. From then on the
code comes from the user's cache folder, and numba, which is slow to import, is not needed.
"""

from __future__ import annotations

import ctypes
import threading
from array import array
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import numpy.typing as npt

from harness.errors import InternalError
from harness.native.ingredients import Marked

Array = npt.NDArray[Any]
Record = Any
"""One element of a structured array. In a kernel it is a reference into the array."""

widen = cast(Callable[[Any], int], np.int64)
"""For kernels, where `int` keeps a narrow type, and unsigned mixed with signed gives a float."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)
_LARGE_BYTES = 16 << 20
_ROOM_FOR_RESULTS = array("q", [0] * 8)


class Compiled(Marked):
    """Takes arrays, numbers and tuples of them, and returns an integer, several or none."""

    def __init__(self, function: Callable[..., Any], inlined: bool) -> None:
        super().__init__(function, inlined)
        self._entries: dict[tuple[object, ...], Callable[[int], int]] = {}
        self._loading = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        types: list[object] = []
        words = array("q")
        flatten(arguments, types, words)
        signature = tuple(types)
        entry = self._entries.get(signature) or self.load(signature)
        words.extend(_ROOM_FOR_RESULTS)
        count = entry(words.buffer_info()[0])
        if count < 0:
            raise InternalError(f"The kernel {self.function.__name__} raised an error.")
        return tuple(words[:count]) if count > 1 else words[0] if count else None

    def load(self, signature: tuple[object, ...]) -> Callable[[int], int]:
        from harness.native.kernel_cache import address_of

        with self._loading:
            if signature not in self._entries:
                self._entries[signature] = _ENTRY(address_of(self, signature))
        return self._entries[signature]


def flatten(values: tuple[Any, ...], types: list[object], words: array[int]) -> None:
    """A word for each number, and for each array the address of its Python object."""
    for value in values:
        if isinstance(value, np.ndarray):
            types += value.dtype, value.ndim, value.flags.c_contiguous
            words.append(id(value))
        elif isinstance(value, tuple):
            types += type(value), len(value)
            flatten(value, types, words)
        elif isinstance(value, float):
            types.append(float)
            words.frombytes(array("d", [value]).tobytes())
        else:
            types.append(bool if isinstance(value, bool | np.bool_) else int)
            words.append(value.item() if isinstance(value, np.generic) else value)


def kernel(function: _Function) -> _Function:
    """Compile a function on first use, and keep the machine code on disk.

    A negative index is out of bounds. NUMBA_BOUNDSCHECK=1 makes such an access an error.
    """
    return cast(_Function, Compiled(function, inlined=False))


def inline(function: _Function) -> _Function:
    """Compile a helper into the kernels that call it."""
    return cast(_Function, Compiled(function, inlined=True))


def with_room(array: Array, length: int, used: int | None = None) -> Array:
    """The array itself if it has `length` rows, or else a zero-padded copy with some to spare.

    Only the `used` rows are copied, since memory that is never written costs nothing.
    """
    if len(array) >= length:
        return array
    # Every copy touches fresh memory, which is slow. Only a large array spares address space.
    factor = 8 if array.nbytes < _LARGE_BYTES else 2
    grown = np.zeros((max(length, factor * len(array)), *array.shape[1:]), array.dtype)
    kept = array[:used]
    grown[: len(kept)].view(np.uint8)[...] = kept.view(np.uint8)
    return grown
