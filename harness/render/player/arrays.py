"""Packs a page's arrays and JSON into one stream. `scripts/arrays.js` unpacks it."""

from __future__ import annotations

import base64
import json
import zlib

import msgspec
import numpy as np

from harness.native import Array

_THOROUGH_UP_TO = 1 << 20


class Packed(msgspec.Struct):
    """What stands for an array in the JSON."""

    packed: str
    offset: int
    count: int
    delta: bool


class ArrayPacker:
    """An array's bytes go by significance, since the high ones repeat."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self.size = 0

    def add(self, values: Array, dtype: str = "", *, delta: bool = False) -> Packed:
        """`delta` suits values that move steadily."""
        dtype = dtype or values.dtype.str[1:].replace("b", "u").replace("i8", "i4")
        array = np.ascontiguousarray(values, f"<{dtype}").ravel()
        if delta:
            array = np.diff(array, prepend=np.zeros(1, array.dtype))
        self._parts.append(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        self.size += array.nbytes
        return Packed(dtype, self.size - array.nbytes, len(array), delta)

    def add_fields(
        self, table: Array, *names: str, steady: tuple[str, ...] = ()
    ) -> dict[str, Packed]:
        return {name: self.add(table[name], delta=name in steady) for name in (*steady, *names)}

    def encode(self, data: object) -> str:
        """The arrays, and from `size` on the JSON of data in which any others are packed too."""
        document = msgspec.to_builtins(data, enc_hook=self.add)
        # Unlike msgspec, `json` takes the lone surrogates that a damaged name may hold.
        stream = b"".join([*self._parts, json.dumps(document, separators=(",", ":")).encode()])
        level = 6 if self.size <= _THOROUGH_UP_TO else 2
        return base64.b64encode(zlib.compress(stream, level)).decode()
