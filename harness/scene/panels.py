"""Joins a Func's grid of spots to its place in a diagram, and its cells to those spots."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, kernel
from harness.scene.boxes import Box
from harness.scene.diagram import Diagram
from harness.scene.geometry import Rect
from harness.scene.grids import CellGrid
from harness.trace.cells import CellTable, coordinate_of, func_and_element
from harness.trace.model import Trace, TracedFunc

_COMMON = [
    ("func", "i4"),
    ("worker", "i4"),
    ("first", "i4"),
    ("end", "i4"),  # The first step at which it is gone.
]
BOX = np.dtype([*_COMMON, ("box", "i4", 2 * MAX_DIMENSIONS)])
REGION = np.dtype([*_COMMON, ("low", "i4"), ("high", "i4")])
"""`low` and `high` are the spots at its corners."""
NOT_DRAWN = -1

_MAPPING = np.dtype(
    [
        ("first", "i8"),
        ("element_stride", "i8"),
        ("dimensions", "i8"),
        ("lows", "i8", MAX_DIMENSIONS),
        ("steps", "i8", MAX_DIMENSIONS),
        ("strides", "i8", MAX_DIMENSIONS),
    ]
)


@dataclass
class Panel:
    box: Box
    grid: CellGrid
    first_spot: int

    @property
    def func(self) -> TracedFunc:
        return self.grid.shape.func

    @property
    def spots(self) -> slice:
        return slice(self.first_spot, self.first_spot + self.grid.spots)

    @cached_property
    def planes(self) -> list[Rect]:
        return self.box.planes

    @property
    def cell_size(self) -> float:
        return min(self.box.plane.width / self.grid.columns, self.box.plane.height / self.grid.rows)

    def cells(self, plane: int, column: int, row: int, columns: int = 1, rows: int = 1) -> Rect:
        """The pixels of a block of cells."""
        area, grid = self.planes[plane], self.grid
        left, right = (area.width * at // grid.columns for at in (column, column + columns))
        top, bottom = (area.height * at // grid.rows for at in (row, row + rows))
        return Rect(area.x + left, area.y + top, right - left, bottom - top)

    def _place_of(self, spot: int) -> tuple[int, int, int]:
        rest, column = divmod((spot - self.first_spot) // self.grid.channels, self.grid.columns)
        plane, row = divmod(rest, self.grid.rows)
        return plane, column, row

    def cell_of(self, spot: int) -> Rect:
        return self.cells(*self._place_of(spot))

    def corners(self, boxes: Array) -> Array:
        """The lowest and the highest spot of each box of mins and extents, or -1 if it has none."""
        lows, highs = np.array(self.func.bounds or [], np.int64).reshape(-1, 2).T
        mins, extents = (boxes[:, at : 2 * len(lows) : 2].astype(np.int64) for at in (0, 1))
        ends = np.array([np.maximum(mins, lows), np.minimum(mins + extents - 1, highs)])
        spots = self.first_spot + ((ends - lows) // self.grid.steps * self.grid.strides).sum(axis=2)
        return np.where((ends[0] <= ends[1]).all(axis=1), spots, -1)

    def region(self, low: int, high: int) -> list[Rect]:
        """The pixels between two corners, in each plane that they reach."""
        grid, shape = self.grid, self.grid.shape
        (first, left, top), (last, right, bottom) = self._place_of(low), self._place_of(high)
        if shape.down is None and bottom > top:  # A vector that wraps.
            left, right = 0, grid.columns - 1
        size = grid.rows * grid.columns * grid.channels
        offsets = [range(0, shape.planes, grid.element_stride // size)]
        for at, count in zip(shape.sliced, shape.slice_counts, strict=True):
            stride = grid.strides[at] // size
            start, end = (plane // stride % count * stride for plane in (first, last))
            offsets.append(range(start, end + 1, stride))
        columns, rows = right - left + 1, bottom - top + 1
        return [self.cells(sum(each), left, top, columns, rows) for each in product(*offsets)]


def panels_of(diagram: Diagram, grids: Sequence[CellGrid]) -> list[Panel]:
    """`grids` has one for each box that has a shape."""
    boxes = [box for box in diagram.boxes if box.node.shape]
    return [*map(Panel, boxes, grids, accumulate((grid.spots for grid in grids), initial=0))]


def regions_of(boxes: Array, panels: Sequence[Panel]) -> Array:
    """Boxes of coordinates as regions of spots. Those that no panel shows are left out."""
    regions = np.full(len(boxes), -1, REGION)
    for field, _ in _COMMON:
        regions[field] = boxes[field]
    for panel in panels:
        chosen = boxes["func"] == panel.func.index
        regions["low"][chosen], regions["high"][chosen] = panel.corners(boxes["box"][chosen])
    return regions[regions["low"] >= 0]


def spots_of_cells(trace: Trace, panels: Sequence[Panel]) -> Array:
    mappings = np.zeros(len(trace.funcs), _MAPPING)
    mappings["first"] = NOT_DRAWN
    for panel in panels:
        mapping, grid, count = mappings[panel.func.index], panel.grid, len(panel.grid.steps)
        mapping["first"], mapping["element_stride"] = panel.first_spot, grid.element_stride
        mapping["dimensions"] = count
        mapping["lows"][:count] = [low for low, _ in panel.func.bounds or []]
        mapping["steps"][:count], mapping["strides"][:count] = grid.steps, grid.strides
    spots = np.empty(trace.cells.size, np.int32)
    half = len(spots) // 2
    with ThreadPoolExecutor(1) as thread:
        other = thread.submit(_map, trace.cells, mappings, 0, half, spots)
        _map(trace.cells, mappings, half, len(spots), spots)
        other.result()
    return spots


@kernel
def _map(cells: CellTable, mappings: Array, start: int, stop: int, spots: Array) -> None:
    for cell in range(start, stop):
        func, element = func_and_element(cells, cell)
        mapping = mappings[func]
        spot = mapping["first"]
        if spot != NOT_DRAWN:
            spot += element * mapping["element_stride"]
            for dimension in range(mapping["dimensions"]):
                offset = coordinate_of(cells, cell, dimension) - mapping["lows"][dimension]
                spot += offset // mapping["steps"][dimension] * mapping["strides"][dimension]
        spots[cell] = spot
