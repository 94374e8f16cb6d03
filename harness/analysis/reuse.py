"""How long a value waits between its store and its loads, and which values nothing loads."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.analysis.storage import lanes_with_storage
from harness.native import Array, Record, inline, kernel, widen, with_room
from harness.trace.events import BEGIN_REALIZATION, LOAD
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

# Distances keep this many binary digits, so that their counts fit in a table of fixed size.
_DIGITS = 12
_PER_OCTAVE = 1 << (_DIGITS - 1)


@dataclass(frozen=True)
class Distance:
    """From a value's store to a load of it, in values loaded or stored."""

    median: int
    p95: int
    histogram: list[int]
    """Loads at a distance of 1, of 2 to 3, of 4 to 7, and so on."""


class LastStores(NamedTuple):
    """When each cell was stored last, on a clock that counts values loaded or stored."""

    clock: Array
    stored_at: Array
    """By cell and copy. Negative once the value has been loaded."""
    copies: int
    realized_at: Array
    """For each Func: values older than this belong to storage that is gone."""
    memoized: Array

    @staticmethod
    def of(trace: Trace) -> LastStores:
        copies = max(map(lanes_with_storage, trace.funcs), default=1)
        return LastStores(
            np.zeros(1, np.int64),
            np.zeros(trace.cells.size * copies, np.int64),
            copies,
            np.zeros(len(trace.funcs), np.int64),
            np.array([bool(func.note and func.note.memoized) for func in trace.funcs], bool),
        )


@inline
def _slot(last: LastStores, row: Record) -> int:
    return widen(row["cell"]) * last.copies + min(widen(row["copy"]), last.copies - 1)


@inline
def follow(last: LastStores, row: Record) -> int:
    """Take one row. Returns 0, or for a load of a stored value its distance, negative if the
    value has been loaded before.
    """
    kind, func, cell = row["kind"], row["func"], _slot(last, row)
    if kind == BEGIN_REALIZATION and not last.memoized[func]:
        last.realized_at[func] = last.clock[0]
    if kind != LOAD and not is_store(kind):
        return 0
    last.clock[0] += 1
    if row["cell"] < 0:
        return 0
    if kind != LOAD:
        last.stored_at[cell] = last.clock[0]
        return 0
    stored_at = last.stored_at[cell]
    if abs(stored_at) <= last.realized_at[func]:
        return 0
    last.stored_at[cell] = -abs(stored_at)
    distance: int = last.clock[0] - abs(stored_at)
    return distance if stored_at > 0 else -distance


class Reuse(NamedTuple):
    last: LastStores
    distances: Array
    """For each Func: how many loads fell in each bucket."""
    used: Array
    """For each Func: the stores whose value was loaded."""
    standing: Array
    """For each Func: the cells whose latest value has not been loaded."""

    @staticmethod
    def of(trace: Trace) -> Reuse:
        buckets = _PER_OCTAVE * max((trace.rows.length or 1 << 40).bit_length() - _DIGITS + 2, 2)
        distances = np.zeros((len(trace.funcs), buckets), np.int64)
        return Reuse(LastStores.of(trace), distances, *np.zeros((2, len(trace.funcs)), np.int64))

    def with_room(self, cells: int) -> Reuse:
        stored_at = with_room(self.last.stored_at, cells * self.last.copies)
        return self._replace(last=self.last._replace(stored_at=stored_at))

    def add(self, chunk: Chunk) -> None:
        _measure(chunk.rows, self.last, self.distances, self.used, self.standing)


@kernel
def _measure(rows: Array, last: LastStores, distances: Array, used: Array, standing: Array) -> None:
    for row in rows:
        func = row["func"]
        if is_store(row["kind"]) and row["cell"] >= 0:
            standing[func] += last.stored_at[_slot(last, row)] <= 0
        distance = follow(last, row)
        if distance:
            used[func] += distance > 0
            standing[func] -= distance > 0
            distance, octaves = abs(distance), 0
            while distance >> octaves >= 1 << _DIGITS:
                octaves += 1
            distances[func, octaves * _PER_OCTAVE + (distance >> octaves)] += 1


def summarize(buckets: Array) -> Distance | None:
    filled = np.flatnonzero(buckets)
    if not len(filled):
        return None
    octaves = np.maximum(filled // _PER_OCTAVE - 1, 0)
    distances = (filled - octaves * _PER_OCTAVE) << octaves
    running = np.cumsum(buckets[filled])
    ranks = [math.ceil(int(running[-1]) * percent / 100) for percent in (50, 95)]
    median, p95 = distances[np.searchsorted(running, ranks)].tolist()
    histogram = np.bincount(np.frexp(distances)[1] - 1, buckets[filled])
    return Distance(median, p95, histogram.astype(int).tolist())
