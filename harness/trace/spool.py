"""Keeps a run's rows, so that a run of any length can be read many times."""

from __future__ import annotations

import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import IO

import numpy as np

from harness.errors import BadInput
from harness.native import Array, kernel
from harness.trace.rows import ROW, Chunk

_ROWS_IN_MEMORY = 400_000
_WORDS = ROW.itemsize // 4
_CELL = 2
"""Which of a row's 32-bit words is its cell."""


class RowSpool:
    """The first chunks stay in memory. Another core packs the rest into a temporary file."""

    def __init__(self) -> None:
        self._held: list[Chunk] = []
        self._offsets: list[int] = []
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self.length = 0
        """In rows, with those that a reader saw and did not keep."""

    def append(self, chunk: Chunk) -> None:
        self.wait()
        if self.length < _ROWS_IN_MEMORY:
            rows = chunk.rows.view(np.int32).copy().view(ROW)  # Records are slow to copy.
            self._held.append(Chunk(rows, chunk.boxes.copy(), chunk.start))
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
            self._offsets.append(self._file.tell())
            pickle.dump((words[:count], changed, boxes, start), self._file, protocol=5)
            self._file.flush()
        except OSError as error:
            raise BadInput(
                f"Cannot keep the events in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error

    def __iter__(self) -> Iterator[Chunk]:
        yield from self._held
        for offset in self._offsets:
            with self._lock:
                self._file.seek(offset)
                words, changed, boxes, start = pickle.load(self._file)
            rows = np.empty(len(changed), ROW)
            _unpack(words, changed, rows.view(np.int32))
            yield Chunk(rows, boxes, start)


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
