"""Numbers the points that a run touches, so that all later work can index flat arrays.

A cell is one Tuple element of one point of one Func. Cells are found through a hash table of
pages of neighbouring points, so memory follows the points touched, however far apart they lie.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_TUPLE_ELEMENTS
from harness.native import Array, Record, inline, kernel, widen, with_room

_PAGE_BITS = 4
_PAGE = 1 << _PAGE_BITS
_PROBE_STEP = 17  # Past the rest of a patch, and odd so that it reaches every slot.
_MIXER = 0x2545_F491_4F6C_DD1D


class CellTable(NamedTuple):
    keys: Array
    """For each page: its Func and element, then its coordinates, the first divided by 16."""
    slots: Array
    """The hash table: a page number plus one, or 0."""
    numbers: Array
    """For each place in each page: a cell number plus one, or 0."""
    places: Array
    """For each cell: its index in `numbers`."""
    counts: Array
    """Pages and cells in use."""

    @staticmethod
    def empty() -> CellTable:
        nothing = np.zeros(0, np.int32)
        return CellTable(
            np.zeros((0, 2), np.int32), nothing, nothing, np.zeros(0, np.uint32), np.zeros(2, "i8")
        )

    @property
    def size(self) -> int:
        return int(self.counts[1])

    @property
    def capacity(self) -> int:
        """The points that the pages in use could hold."""
        return int(self.counts[0]) * _PAGE

    def with_room(self, more: int, dimensions: int) -> CellTable:
        """A table that can take `more` new cells of up to so many dimensions."""
        used = int(self.counts[0])
        pages = used + more
        keys, slots = with_room(self.keys, pages, used), self.slots
        if keys.shape[1] < 1 + dimensions:
            keys = np.pad(keys, [(0, 0), (0, 1 + dimensions - keys.shape[1])])
        if len(slots) < 2 * pages:
            slots = np.zeros(1 << (3 * pages).bit_length(), np.int32)
            _rehash(keys[:used], slots)
        numbers = with_room(self.numbers, pages * _PAGE, used * _PAGE)
        places = with_room(self.places, self.size + more, self.size)
        return CellTable(keys, slots, numbers, places, self.counts)

    def closed(self) -> CellTable:
        """Without the parts that only adding a cell needs."""
        nothing = np.zeros(0, np.int32)
        return self._replace(slots=nothing, numbers=nothing)

    def coordinates(self, cells: Array, dimensions: int) -> Array:
        """The coordinates of some cells of one Func, a row for each."""
        places = self.places[cells]
        found = self.keys[places >> _PAGE_BITS, 1 : 1 + dimensions].astype(np.int64)
        found[:, :1] = (found[:, :1] << _PAGE_BITS) + (places & (_PAGE - 1))[:, None]
        return found

    def count_points(self, cells: Array) -> int:
        """The distinct points among cells of one Func, whichever Tuple elements they are."""
        places = self.places[cells]
        pages, page_of_cell = np.unique(places >> _PAGE_BITS, return_inverse=True)
        _, group = np.unique(self.keys[pages, 1:], axis=0, return_inverse=True)
        return len(np.unique(group.ravel()[page_of_cell] * _PAGE + (places & (_PAGE - 1))))

    def funcs(self) -> Array:
        """The Func of every cell."""
        pages = self.places[: self.size] >> _PAGE_BITS
        owners: Array = self.keys[:, 0][pages] // MAX_TUPLE_ELEMENTS
        return owners


class Point(NamedTuple):
    """One lane's coordinates, where they lie among a vector's."""

    coordinates: Array
    start: int
    stride: int
    dimensions: int


@inline
def along(point: Point, dimension: int) -> int:
    return widen(point.coordinates[point.start + dimension * point.stride])


@inline
def _home(owner: int, first: int, point: Point, slots: Array) -> int:
    """Where the search for a page begins. `first` stands for the point's first coordinate.

    Pages of one patch, 2 across and 8 down, get slots side by side, which spares cache misses.
    """
    second = along(point, 1) if point.dimensions > 1 else 0
    digest = owner ^ _term(first >> 1, 0) ^ _term(second >> 3, 1)
    for dimension in range(2, point.dimensions):
        digest ^= _term(along(point, dimension), dimension)
    return (((digest * _MIXER) >> 32) + (first & 1) + 2 * (second & 7)) & (len(slots) - 1)


@inline
def _term(coordinate: int, dimension: int) -> int:
    """A coordinate's share of a page's digest. Unused dimensions are 0 and add nothing."""
    return coordinate * ((_MIXER >> (2 * dimension + 1)) | 1)


@kernel
def _rehash(keys: Array, slots: Array) -> None:
    for page in range(len(keys)):
        key = keys[page]
        slot = _home(widen(key[0]), widen(key[1]), Point(key, 1, 1, len(key) - 1), slots)
        while slots[slot]:
            slot = (slot + _PROBE_STEP) & (len(slots) - 1)
        slots[slot] = page + 1


@inline
def holds(produce: Record, point: Point) -> bool:
    """Whether a point lies in the box of an open Produce."""
    box = produce["box"]
    for dimension in range(point.dimensions if produce["boxed"] else 0):
        if not 0 <= along(point, dimension) - box[2 * dimension] < box[2 * dimension + 1]:
            return False
    return True


@inline
def _is_on(table: CellTable, page: int, first: int, point: Point) -> bool:
    found = table.keys[page, 1] == first
    for dimension in range(1, point.dimensions):
        found &= table.keys[page, 1 + dimension] == along(point, dimension)
    return bool(found)


@inline
def find_page(table: CellTable, owner: int, point: Point, likely: int) -> int:
    """The page of a point, made if it is new. `likely` is a page of the owner's, or -1."""
    first = along(point, 0) >> _PAGE_BITS if point.dimensions else 0
    if likely >= 0 and _is_on(table, likely, first, point):
        return likely
    slot = _home(owner, first, point, table.slots)
    while table.slots[slot]:
        page = widen(table.slots[slot] - 1)
        if table.keys[page, 0] == owner and _is_on(table, page, first, point):
            return page
        slot = (slot + _PROBE_STEP) & (len(table.slots) - 1)
    page = widen(table.counts[0])
    table.counts[0] = table.slots[slot] = page + 1
    table.keys[page, 0], table.keys[page, 1] = owner, first
    for dimension in range(1, point.dimensions):
        table.keys[page, 1 + dimension] = along(point, dimension)
    return page


@inline
def find_cell(table: CellTable, page: int, point: Point) -> int:
    """The cell of a point on its page, made if it is new."""
    place = (page << _PAGE_BITS) + (along(point, 0) & (_PAGE - 1) if point.dimensions else 0)
    if not table.numbers[place]:
        table.places[table.counts[1]] = place
        table.counts[1] += 1
        table.numbers[place] = table.counts[1]
    return widen(table.numbers[place] - 1)


@inline
def owner_of(func: int, element: int) -> int:
    return func * MAX_TUPLE_ELEMENTS + element


@inline
def func_and_element(table: CellTable, cell: int) -> tuple[int, int]:
    owner = table.keys[table.places[cell] >> _PAGE_BITS, 0]
    return owner // MAX_TUPLE_ELEMENTS, owner % MAX_TUPLE_ELEMENTS


@inline
def coordinate_of(table: CellTable, cell: int, dimension: int) -> int:
    place = widen(table.places[cell])
    key: int = table.keys[place >> _PAGE_BITS, 1 + dimension]
    return key if dimension else (key << _PAGE_BITS) + (place & (_PAGE - 1))
