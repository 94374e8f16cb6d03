"""Packs arrays into a page. `scripts/arrays.js` unpacks them."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np

from harness.native import Array

_THOROUGH_UP_TO = 1 << 20


class ArrayPacker:
    """One compressed stream. An array's bytes go by significance, since the high ones repeat."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._size = 0

    def add(self, values: Array, dtype: str, *, delta: bool = False) -> dict[str, Any]:
        """What stands for the array in the page's JSON. `delta` suits values that move steadily."""
        array = np.ascontiguousarray(values, f"<{dtype}").ravel()
        if delta:
            array = np.diff(array, prepend=np.zeros(1, array.dtype))
        reference = {"packed": dtype, "offset": self._size, "count": len(array), "delta": delta}
        self._parts.append(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        self._size += array.nbytes
        return reference

    def encoded(self) -> str:
        level = 6 if self._size <= _THOROUGH_UP_TO else 2
        return base64.b64encode(zlib.compress(b"".join(self._parts), level)).decode()
