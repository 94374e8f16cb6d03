"""Keeps a run's rows, so that a run of any length can be read many times."""

from __future__ import annotations

import tempfile
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import IO, NamedTuple

import numpy as np

from harness.errors import BadInput
from harness.native import Array, kernel
from harness.trace.rows import ROW, Chunk

_ROWS_IN_MEMORY = 400_000
_WORDS = ROW.itemsize // 4
_CELL = 2
"""Which of a row's 32-bit words is its cell."""


class _Packed(NamedTuple):
    """A chunk in the file: its boxes, the words of its rows that changed, and which those are."""

    boxes: int
    words: int
    rows: int
    start: int


class RowSpool:
    """The first chunks stay in memory. Another core packs the rest into a temporary file."""

    def __init__(self) -> None:
        self._held: list[Chunk] = []
        self._packed: list[_Packed] = []
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self.length = 0
        """In rows, with those that a reader saw and did not keep."""

    def append(self, chunk: Chunk) -> None:
        self.wait()
        if self.length < _ROWS_IN_MEMORY:
            self._held.append(
                Chunk(chunk.rows.view(np.int32).copy().view(ROW), chunk.boxes.copy(), chunk.start)
            )
        else:
            self._writing = self._writer.submit(self._write, chunk)
        self.length += len(chunk.rows)

    def wait(self) -> None:
        """Until all is written. Raises BadInput if it cannot be."""
        if self._writing:
            self._writing.result()

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _write(self, chunk: Chunk) -> None:
        rows, boxes, start = chunk
        words, changed = np.empty(rows.nbytes // 4, np.int32), np.empty(len(rows), np.uint8)
        count = _pack(rows.view(np.int32), words, changed)
        try:
            self._file.writelines(each.data for each in (boxes, words[:count], changed))
            self._file.flush()
        except OSError as error:
            raise BadInput(
                f"Cannot keep the events in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        self._packed.append(_Packed(len(boxes), count, len(rows), start))

    def __iter__(self) -> Iterator[Chunk]:
        yield from self._held
        offset = 0
        for packed in self._packed:
            with self._lock:
                self._file.seek(offset)
                data = self._file.read(4 * (packed.boxes + packed.words) + packed.rows)
            offset += len(data)
            numbers = np.frombuffer(data, np.int32, packed.boxes + packed.words)
            changed = np.frombuffer(data, np.uint8, packed.rows, numbers.nbytes)
            rows = np.empty(packed.rows, ROW)
            _unpack(numbers[packed.boxes :], changed, rows.view(np.int32))
            yield Chunk(rows, numbers[: packed.boxes], packed.start)


@kernel
def _pack(rows: Array, words: Array, changed: Array) -> int:
    """Most of a row is as in the row before, with the next cell. Returns the words that are not."""
    count = 0
    for row in range(len(changed)):
        flags = 0
        for column in range(_WORDS):
            word = words[count] = rows[_WORDS * row + column]
            differs = not row or word != rows[_WORDS * (row - 1) + column] + (column == _CELL)
            count, flags = count + differs, flags | differs << column
        changed[row] = flags
    return count


@kernel
def _unpack(words: Array, changed: Array, rows: Array) -> None:
    count = 0
    for row, flags in enumerate(changed):
        for column in range(_WORDS):
            at = _WORDS * row + column
            if flags >> column & 1:
                rows[at], count = words[count], count + 1
            else:
                rows[at] = rows[at - _WORDS] + (column == _CELL)
