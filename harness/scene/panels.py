"""Divides each box of a diagram into spots, and says which spot shows each cell of a trace."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, kernel
from harness.scene.boxes import Box
from harness.scene.diagram import Diagram
from harness.scene.geometry import Pixel, Rect
from harness.scene.grids import GridShape
from harness.scene.look import NUMBERS_FROM, SHAPES_FROM
from harness.trace.cells import CellTable, coordinate_of, func_and_element
from harness.trace.model import Trace

_COMMON = [(name, "i4") for name in ("func", "worker", "first", "end")]
BOX = np.dtype([*_COMMON, ("box", "i4", 2 * MAX_DIMENSIONS)])
"""Mins and extents, which are shown from step `first` until just before `end`."""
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


class Panel:
    """A Func's shape at a resolution. A spot is one channel of one drawn cell."""

    def __init__(self, box: Box, shape: GridShape, most: Pixel, first_spot: int) -> None:
        self.box, self.shape, self.func = box, shape, shape.func
        columns, rows = shape.extents
        most_columns, most_rows = map(min, shape.drawn_extents, most)
        across, down = -(-columns // most_columns), -(-rows // most_rows)
        self.columns, self.rows = -(-columns // across), -(-rows // down)
        self.channels = 1 if shape.channel is None else 3
        self.plane_spots = stride = self.rows * self.columns * self.channels
        axes = {
            shape.across: (across * down if shape.down is None else across, self.channels),
            shape.down: (down, self.columns * self.channels),
            shape.channel: (1, 1),
        }
        for dimension, step, planes in shape.sliced:
            axes[dimension], stride = (step, stride), stride * planes
        self.steps = [axes[at][0] for at in range(len(self.func.extents))]
        """For each dimension: how many coordinates share a spot."""
        self.strides = [axes[at][1] for at in range(len(self.func.extents))]
        """For each dimension: how far apart its neighbouring spots are."""
        self.element_stride = stride
        self.spots = slice(first_spot, first_spot + stride * len(self.func.types))
        self.exact = all(step == 1 for step in self.steps)
        self.cell_size = min(box.plane[0] / self.columns, box.plane[1] / self.rows)
        self.gap = (self.cell_size >= SHAPES_FROM) + (self.cell_size >= NUMBERS_FROM)
        """The pixels of the grid line after each cell."""
        self.real_cells = self.rows * self.columns
        if len(self.steps) == 1:  # A vector that wraps may end before its last row does.
            self.real_cells = -(-self.func.extents[0] // self.steps[0])

    def cells(self, plane: int, column: int, row: int, columns: int = 1, rows: int = 1) -> Rect:
        """The pixels of a block of cells."""
        area = self.box.planes[plane]
        left, right = (area.width * at // self.columns for at in (column, column + columns))
        top, bottom = (area.height * at // self.rows for at in (row, row + rows))
        return Rect(area.x + left, area.y + top, right - left, bottom - top)

    def _place_of(self, spot: int) -> tuple[int, int, int]:
        rest, column = divmod((spot - self.spots.start) // self.channels, self.columns)
        plane, row = divmod(rest, self.rows)
        return plane, column, row

    def cell_of(self, spot: int) -> Rect:
        return self.cells(*self._place_of(spot))

    def corners(self, boxes: Array) -> Array:
        """The lowest and the highest spot of each box of mins and extents, or -1 if it has none."""
        lows, highs = np.array(self.func.bounds or [], np.int64).reshape(-1, 2).T
        mins, extents = (boxes[:, at : 2 * len(lows) : 2].astype(np.int64) for at in (0, 1))
        ends = np.array([np.maximum(mins, lows), np.minimum(mins + extents - 1, highs)])
        spots = self.spots.start + ((ends - lows) // self.steps * self.strides).sum(axis=2)
        return np.where((ends[0] <= ends[1]).all(axis=1), spots, -1)

    def region(self, low: int, high: int) -> list[Rect]:
        """The pixels between two corners, in each plane that they reach."""
        (first, left, top), (last, right, bottom) = self._place_of(low), self._place_of(high)
        if self.shape.down is None and bottom > top:  # A vector that wraps.
            left, right = 0, self.columns - 1
        offsets = [range(0, self.shape.planes, self.element_stride // self.plane_spots)]
        for at, _, count in self.shape.sliced:
            stride = self.strides[at] // self.plane_spots
            start, end = (plane // stride % count * stride for plane in (first, last))
            offsets.append(range(start, end + 1, stride))
        columns, rows = right - left + 1, bottom - top + 1
        return [self.cells(sum(each), left, top, columns, rows) for each in product(*offsets)]


def panels_of(diagram: Diagram, side: int = 0) -> list[Panel]:
    """With at most `side` columns and rows in a plane, or else one for each of its pixels."""
    panels: list[Panel] = []
    for box in diagram.boxes:
        if box.node.shape:
            most = (side, side) if side else box.plane
            panels.append(Panel(box, box.node.shape, most, spot_count(panels)))
    return panels


def spot_count(panels: Sequence[Panel]) -> int:
    return panels[-1].spots.stop if panels else 0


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
        mapping, count = mappings[panel.func.index], len(panel.steps)
        mapping["first"], mapping["element_stride"] = panel.spots.start, panel.element_stride
        mapping["dimensions"] = count
        mapping["lows"][:count] = [low for low, _ in panel.func.bounds or []]
        mapping["steps"][:count], mapping["strides"][:count] = panel.steps, panel.strides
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
