"""How much was computed, how much of it again, and how much in vectors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.native import Array, kernel, with_room
from harness.trace.events import EVALUATE, LOAD, RE_EVALUATE, RECOMPUTE, STORE, UPDATE
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_evaluation, is_store

_STORED, _LOADED = 1, 2

COUNTS = np.dtype(
    [
        ("first", "i8"),  # Stores by the pure definition, or evaluations, at a new cell.
        ("recomputed", "i8"),
        ("updates", "i8"),
        ("vector_stores", "i8"),
        ("width", "i8"),
        ("statements", "i8"),
        ("stored_cells", "i8"),
        ("loaded_cells", "i8"),
    ]
)


class Work(NamedTuple):
    counts: Array
    touched: Array
    """For each cell: whether it was stored, and whether it was loaded."""
    reduced_lanes: Array
    """By Func and stage."""

    @staticmethod
    def of(trace: Trace) -> Work:
        lanes = np.zeros((len(trace.funcs), 256), np.uint16)
        for func in trace.funcs:
            for number, stage in enumerate(func.stages[:256]):
                lanes[func.index, number] = min(max(stage.reduced_lanes, 0), 65_535)
        return Work(np.zeros(len(trace.funcs), COUNTS), np.zeros(trace.cells.size, np.uint8), lanes)

    def with_room(self, cells: int) -> Work:
        return self._replace(touched=with_room(self.touched, cells))

    def add(self, chunk: Chunk) -> None:
        _count(chunk.rows, self.counts, self.touched, self.reduced_lanes)

    def points(self, trace: Trace) -> list[int]:
        """For each Func: the distinct coordinates stored, or for an input, loaded."""
        points = [
            int(counts["loaded_cells" if func.role == "input" else "stored_cells"])
            for func, counts in zip(trace.funcs, self.counts, strict=True)
        ]
        if tuples := [func for func in trace.funcs if len(func.types) > 1]:
            owners = trace.cells.funcs()
            for func in tuples:
                flag = _LOADED if func.role == "input" else _STORED
                cells = np.flatnonzero(
                    (owners == func.index) & (self.touched[: len(owners)] & flag > 0)
                )
                points[func.index] = trace.cells.count_points(cells)
        return points


@kernel
def _count(rows: Array, funcs: Array, touched: Array, reduced_lanes: Array) -> None:
    for row in rows:
        kind, cell = row["kind"], row["cell"]
        if kind == LOAD:
            if cell >= 0 and not touched[cell] & _LOADED:
                touched[cell] |= _LOADED
                funcs[row["func"]]["loaded_cells"] += 1
        elif is_store(kind) or is_evaluation(kind):
            func = funcs[row["func"]]
            func["first"] += kind in (STORE, EVALUATE)
            func["recomputed"] += kind in (RECOMPUTE, RE_EVALUATE)
            func["updates"] += kind == UPDATE
            width = row["lanes"] and max(row["lanes"], reduced_lanes[row["func"], row["stage"]])
            if width and is_store(kind):
                func["statements"] += row["element"] == 0
                func["width"] = max(func["width"], width)
                func["vector_stores"] += row["lanes"] if width > 1 else 0
            if cell >= 0 and not touched[cell] & _STORED:
                touched[cell] |= _STORED
                func["stored_cells"] += 1
