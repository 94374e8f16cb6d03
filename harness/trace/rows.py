"""A run as a sequence of rows: one per value loaded or stored, and one per other event."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from harness.errors import BadInput
from harness.native import Array, inline
from harness.trace.events import (
    EVALUATE,
    FLOAT,
    RE_EVALUATE,
    RECOMPUTE,
    STORE,
    UINT,
    UNKNOWN_VALUE,
    UPDATE,
)

ROW = np.dtype(
    {
        "names": ["value", "real", "cell", "func", "lanes", "kind", "element", "stage", "copy"],
        "formats": ["i8", "f8", "i4", "u2", "u2", "u1", "u1", "u1", "u1"],
        "offsets": [0, 0, 8, 12, 14, 16, 17, 18, 19],
    }
)
"""`real` is `value` seen as a float. The kind gives the other fields their meaning:

| kind | cell | lanes | value |
| --- | --- | --- | --- |
| a load, store or evaluation | its cell | the vector's width in its first row, then 0 | the value |
| realization, Produce, Consume | where its box starts in `boxes` | dimensions | |
| BEGIN_TASK | the loop's min | | the loop's extent |
| ALLOCATE, FREE (format 1) | the block's number | | bytes |

A store's `stage` is 0 for the pure definition, 1 for the first update, and so on. Where each
lane of a vector has storage of its own, `copy` is the lane.
"""

_IN_MEMORY_BYTES = 8 << 20


class Chunk(NamedTuple):
    rows: Array
    boxes: Array
    """A min and an extent for each dimension."""
    start: int
    """How many rows came before these."""


class RowSpool:
    """Chunks in a temporary file, so that a run of any length can be read many times."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._sizes: list[tuple[int, int, int]] = []
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self.length = 0

    def append(self, rows: Array, boxes: Array) -> None:
        """Past what memory holds, another core writes each chunk while the next is made."""
        self.wait()
        if self.length * ROW.itemsize < _IN_MEMORY_BYTES:
            self._write(rows, boxes)
        else:
            self._writing = self._writer.submit(self._write, rows, boxes)
        self._sizes.append((len(rows), len(boxes), self.length))
        self.length += len(rows)

    def wait(self) -> None:
        """Until all is written. Raises BadInput if it cannot be."""
        if self._writing:
            self._writing.result()

    def _write(self, rows: Array, boxes: Array) -> None:
        try:
            self._file.write(rows.view(np.uint8).data)
            self._file.write(boxes.data)
            self._file.flush()
        except OSError as error:
            raise BadInput(
                f"Cannot keep the events in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error

    def skip(self, rows: int) -> None:
        """Count rows that are not kept."""
        self.length += rows

    def __iter__(self) -> Iterator[Chunk]:
        offset = 0
        for rows, boxes, start in self._sizes:
            row_bytes = rows * ROW.itemsize
            with self._lock:
                self._file.seek(offset)
                data = self._file.read(row_bytes + 4 * boxes)
            yield Chunk(
                np.frombuffer(data, ROW, rows), np.frombuffer(data, "i4", boxes, row_bytes), start
            )
            offset += len(data)


@inline
def is_store(kind: int) -> bool:
    return kind in (STORE, RECOMPUTE, UPDATE)


@inline
def is_evaluation(kind: int) -> bool:
    return kind in (EVALUATE, RE_EVALUATE)


@inline
def as_float(value: int, real: float, code: int) -> float:
    """A value of any type as a float. An unknown value is NaN."""
    if code == FLOAT or value == UNKNOWN_VALUE:
        return real
    return value + 2.0**64 if code == UINT and value < 0 else float(value)
