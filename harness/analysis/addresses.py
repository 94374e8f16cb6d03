"""Gives each load and store its place in memory, and tells vectors apart by their lanes' places."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.storage import layouts, realize
from harness.native import Array, inline, kernel
from harness.trace.cells import CellTable, coordinate_of
from harness.trace.events import BEGIN_REALIZATION, LOAD, SHARED
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_read, is_store

PATTERNS = ("dense", "strided", "broadcast", "gather")
_DENSE, _STRIDED, _BROADCAST, _GATHER = range(len(PATTERNS))


class Addresses(NamedTuple):
    layouts: Array
    patterns: Array
    """For each Func: its vector loads and stores of each pattern."""

    @staticmethod
    def of(trace: Trace) -> Addresses:
        return Addresses(layouts(trace), np.zeros((len(trace.funcs), len(PATTERNS)), np.int64))

    def add(self, chunk: Chunk, cells: CellTable) -> Array:
        """For each row that is a load or store: how many values into its Func's storage it lies."""
        offsets = np.empty(len(chunk.rows), np.int64)
        _locate(chunk.rows, chunk.boxes, cells, self, offsets)
        return offsets


@kernel
def _locate(rows: Array, boxes: Array, cells: CellTable, state: Addresses, offsets: Array) -> None:
    start = statement = 0
    for at in range(len(rows)):
        row = rows[at]
        kind, cell = row["kind"], row["cell"]
        if kind == BEGIN_REALIZATION and cell >= 0:
            realize(state.layouts[row["func"]], boxes[cell:])
        if not is_read(kind) and not is_store(kind):
            continue
        layout = state.layouts[row["func"]]
        offset = layout["start"]
        for dimension in range(layout["dimensions"] if cell >= 0 else 0):
            coordinate, fold = coordinate_of(cells, cell, dimension), layout["folds"][dimension]
            index = coordinate % fold if fold else coordinate - layout["mins"][dimension]
            offset += index * layout["strides"][dimension]
        offsets[at] = offset * layout["lanes"] + row["copy"]

        start = at if row["lanes"] else start
        if at > start and at + 1 == start + rows[start]["lanes"] and rows[start]["kind"] != SHARED:
            # With a copy for each lane, the lanes lie side by side whatever their coordinates.
            pattern = _DENSE if layout["lanes"] > 1 else _pattern(offsets[start : at + 1])
            state.patterns[row["func"], pattern] += 1
        if is_store(kind) and row["lanes"]:
            # Halide traces a load that all lanes share as a scalar one.
            for earlier in rows[statement : at if row["lanes"] > 1 else statement]:
                if earlier["lanes"] == 1 and earlier["kind"] == LOAD:
                    state.patterns[earlier["func"], _BROADCAST] += 1
            statement = at + row["lanes"]


@inline
def _pattern(offsets: Array) -> int:
    stride = offsets[1] - offsets[0]
    for lane in range(2, len(offsets)):
        if offsets[lane] - offsets[lane - 1] != stride:
            return _GATHER
    return _DENSE if stride == 1 else _STRIDED if stride else _BROADCAST
