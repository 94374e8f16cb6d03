"""Counts the misses of a simulated cache: fully associative, least recently used out first.

A second level sees only what the first one misses. A copy of the first with eight ways to a set,
as real caches have, shows the conflicts that strides of a power of two cause.
A processor fetches ahead only within the pages that it is already fetching from, so a third cache
holds those pages.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_CACHE_BYTES, MAX_TUPLE_ELEMENTS
from harness.native import Array, inline, kernel
from harness.trace.cells import owner_of
from harness.trace.events import LOAD
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

LINE_BYTES, NO_LINE = 64, -1
DEFAULT_CACHE_BYTES = 32 << 10
SECOND_LEVEL_BYTES = 1 << 20
_LINE_BITS, _WAYS = 6, 8
_PAGE_LINE_BITS, _OPEN_PAGES = 6, 64
_REGION_BITS = 40  # Each Func has a range of lines of its own, which its realizations share.

# The lines form a ring from the newest to the oldest.
_LINE = np.dtype([("address", "i8"), ("older", "i4"), ("newer", "i4")])


class Cache(NamedTuple):
    lines: Array
    links: Array
    """Chains of lines: the next after each line, and then the first of each hash bucket."""
    newest: Array
    misses: Array
    """By Func."""

    @staticmethod
    def of(trace: Trace, cache_bytes: int) -> Cache:
        count = max(min(cache_bytes // LINE_BYTES, trace.rows.length or cache_bytes), 1)
        lines = np.zeros(count, _LINE)
        lines["address"] = -1
        lines["older"], lines["newer"] = np.roll(np.arange(count), -1), np.roll(np.arange(count), 1)
        links = np.full(count + (4 << count.bit_length()), -1, np.int32)
        return Cache(lines, links, np.zeros(1, np.int64), np.zeros(len(trace.funcs), np.int64))


class Caches:
    def __init__(self, trace: Trace, first_bytes: int) -> None:
        self.sizes = first_bytes, min(max(SECOND_LEVEL_BYTES, 2 * first_bytes), MAX_CACHE_BYTES)
        self.levels = [Cache.of(trace, size) for size in self.sizes]
        self.pages = Cache.of(trace, _OPEN_PAGES * LINE_BYTES)
        self.conflicts = np.zeros(len(trace.funcs), np.int64)
        """By Func: the hits of the first level that miss in its copy."""
        sets = min(first_bytes, SECOND_LEVEL_BYTES) // LINE_BYTES // _WAYS
        self._sets = np.full((max(sets, 1), _WAYS), -1, np.int64)
        self._widths = np.zeros((len(trace.funcs), MAX_TUPLE_ELEMENTS), np.int64)
        for func in trace.funcs:
            self._widths[func.index, : len(func.types)] = [each.bytes for each in func.types]

    def add(self, chunk: Chunk, offsets: Array) -> None:
        """`offsets` are from `Addresses`. Each becomes the address of its line, or NO_LINE."""
        (first, second), pages = self.levels, self.pages
        _simulate(
            chunk.rows, offsets, self._widths, first, second, pages, self._sets, self.conflicts
        )


@kernel
def _simulate(
    rows: Array,
    offsets: Array,
    widths: Array,
    first: Cache,
    second: Cache,
    pages: Cache,
    sets: Array,
    conflicts: Array,
) -> None:
    for at in range(len(rows)):
        row = rows[at]
        if row["cell"] >= 0 and (row["kind"] == LOAD or is_store(row["kind"])):
            func = row["func"]
            line = (offsets[at] * widths[func, row["element"]]) >> _LINE_BITS
            region = owner_of(func, row["element"]) << _REGION_BITS
            address = region | (line & ((1 << _REGION_BITS) - 1))
            offsets[at] = address
            # Each Func starts in another set, as Buffers at arbitrary addresses do.
            in_set = _touch_set(sets, (address + 11 * func) % len(sets), address)
            if _touch(first, address):
                conflicts[func] += not in_set
            else:
                first.misses[func] += 1
                if not _touch(second, address):
                    second.misses[func] += 1
                    pages.misses[func] += not _touch(pages, address >> _PAGE_LINE_BITS)
        else:
            offsets[at] = NO_LINE


@inline
def _touch_set(sets: Array, index: int, address: int) -> bool:
    """Move a line to the front of its set. Returns whether it was there."""
    moved = address
    for way in range(_WAYS):
        sets[index, way], moved = moved, sets[index, way]
        if moved == address:
            return True
    return False


@inline
def _link_to(cache: Cache, address: int) -> int:
    """The link that leads to the line of an address, or else the last link of its chain."""
    lines, links = cache.lines, cache.links
    bucket = ((address * 0x2545_F491_4F6C_DD1D) >> 36) & (len(links) - len(lines) - 1)
    link = len(lines) + bucket
    while links[link] >= 0 and lines[links[link]]["address"] != address:
        link = links[link]
    return link


@inline
def _touch(cache: Cache, address: int) -> bool:
    """Make a line the newest. Returns whether it was in the cache."""
    lines, links, newest = cache.lines, cache.links, cache.newest[0]
    if lines[newest]["address"] == address:
        return True
    at, oldest = links[_link_to(cache, address)], lines[newest]["newer"]
    if at < 0:
        # For a line that was never used, this puts -1 where a chain already ends.
        links[_link_to(cache, lines[oldest]["address"])] = links[oldest]
        lines[oldest]["address"], links[oldest] = address, -1
        cache.newest[0] = links[_link_to(cache, address)] = oldest
        return False
    if at != oldest:
        line = lines[at]
        lines[line["older"]]["newer"], lines[line["newer"]]["older"] = line["newer"], line["older"]
        line["older"], line["newer"] = newest, oldest
        lines[newest]["newer"] = lines[oldest]["older"] = at
    cache.newest[0] = at
    return True
