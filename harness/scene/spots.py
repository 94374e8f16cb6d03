"""Finds the spot on which each cell of a trace is drawn."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, kernel
from harness.scene.panels import Panel
from harness.trace.cells import CellTable, coordinate_of, func_and_element
from harness.trace.model import Trace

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
