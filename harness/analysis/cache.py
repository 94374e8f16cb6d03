"""Counts the misses of a simulated cache: fully associative, least recently used out first."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.storage import layouts, realize
from harness.limits import MAX_TUPLE_ELEMENTS
from harness.native import Array, inline, kernel
from harness.trace.cells import CellTable, coordinate_of, owner_of
from harness.trace.events import BEGIN_REALIZATION, LOAD
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

LINE_BYTES = 64
DEFAULT_CACHE_BYTES = 32 << 10
_LINE_BITS = 6
_REGION_BITS = 40  # Each Func has a range of lines of its own, which its realizations share.

# The lines form a ring from the newest to the oldest, and chains from the hash buckets.
_LINE = np.dtype([("address", "i8"), ("older", "i4"), ("newer", "i4"), ("next", "i4")], align=True)


class Cache(NamedTuple):
    lines: Array
    buckets: Array
    newest: Array
    layouts: Array
    widths: Array
    misses: Array
    cells: CellTable

    @staticmethod
    def of(trace: Trace, cache_bytes: int) -> Cache:
        count = max(min(cache_bytes // LINE_BYTES, trace.rows.length), 1)
        lines = np.zeros(count, _LINE)
        lines["address"] = -1
        lines["older"], lines["newer"] = np.roll(np.arange(count), -1), np.roll(np.arange(count), 1)
        widths = np.zeros((len(trace.funcs), MAX_TUPLE_ELEMENTS), np.int64)
        for func in trace.funcs:
            widths[func.index, : len(func.types)] = [each.bytes for each in func.types]
        buckets = np.full(4 << count.bit_length(), -1, np.int32)
        misses = np.zeros(len(trace.funcs), np.int64)
        return Cache(
            lines, buckets, np.zeros(1, np.int64), layouts(trace), widths, misses, trace.cells
        )

    def add(self, chunk: Chunk) -> None:
        _simulate(chunk.rows, chunk.boxes, self)


@kernel
def _simulate(rows: Array, boxes: Array, cache: Cache) -> None:
    for row in rows:
        kind, cell = row["kind"], row["cell"]
        if cell < 0:
            continue
        if kind == BEGIN_REALIZATION:
            realize(cache.layouts[row["func"]], boxes[cell:])
        elif kind == LOAD or is_store(kind):
            func, layout, offset = row["func"], cache.layouts[row["func"]], 0
            for dimension in range(layout["dimensions"]):
                coordinate, fold = (
                    coordinate_of(cache.cells, cell, dimension),
                    layout["folds"][dimension],
                )
                index = coordinate % fold if fold else coordinate - layout["mins"][dimension]
                offset += index * layout["strides"][dimension]
            offset = offset * layout["lanes"] + row["copy"]
            line = (offset * cache.widths[func, row["element"]]) >> _LINE_BITS
            region = owner_of(func, row["element"]) << _REGION_BITS
            cache.misses[func] += not _touch(cache, region | (line & ((1 << _REGION_BITS) - 1)))


@inline
def _bucket(cache: Cache, address: int) -> int:
    return ((address * 0x2545_F491_4F6C_DD1D) >> 36) & (len(cache.buckets) - 1)


@inline
def _touch(cache: Cache, address: int) -> bool:
    """Make a line the newest. Returns whether it was in the cache."""
    lines, newest = cache.lines, cache.newest[0]
    if lines[newest]["address"] == address:
        return True
    bucket = _bucket(cache, address)
    at = cache.buckets[bucket]
    while at >= 0 and lines[at]["address"] != address:
        at = lines[at]["next"]
    oldest = lines[newest]["newer"]
    if at < 0:
        _forget(cache, oldest)
        lines[oldest]["address"], lines[oldest]["next"] = address, cache.buckets[bucket]
        cache.newest[0] = cache.buckets[bucket] = oldest
        return False
    if at != oldest:
        line = lines[at]
        lines[line["older"]]["newer"], lines[line["newer"]]["older"] = line["newer"], line["older"]
        line["older"], line["newer"] = newest, oldest
        lines[newest]["newer"] = lines[oldest]["older"] = at
    cache.newest[0] = at
    return True


@inline
def _forget(cache: Cache, victim: int) -> None:
    if cache.lines[victim]["address"] < 0:
        return
    bucket = _bucket(cache, cache.lines[victim]["address"])
    at = cache.buckets[bucket]
    if at == victim:
        cache.buckets[bucket] = cache.lines[victim]["next"]
        return
    while cache.lines[at]["next"] != victim:
        at = cache.lines[at]["next"]
    cache.lines[at]["next"] = cache.lines[victim]["next"]
