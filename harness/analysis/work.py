"""How much was computed, how much of it again, and how much in vectors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.native import Array, kernel
from harness.trace.events import LOAD, RECOMPUTE, STORE, UPDATE
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

_STORED, _LOADED = 1, 2

COUNTS = np.dtype(
    [
        ("first", "i8"),  # Stores by the pure definition to a new cell.
        ("recomputed", "i8"),
        ("updates", "i8"),
        ("vector_stores", "i8"),
        ("width", "i8"),
        ("stored_cells", "i8"),
        ("loaded_cells", "i8"),
    ]
)


class Work(NamedTuple):
    counts: Array
    touched: Array
    """For each cell: whether it was stored, and whether it was loaded."""

    @staticmethod
    def of(trace: Trace) -> Work:
        return Work(np.zeros(len(trace.funcs), COUNTS), np.zeros(trace.cells.size, np.uint8))

    def add(self, chunk: Chunk) -> None:
        _count(chunk.rows, self.counts, self.touched)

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
                cells = np.flatnonzero((owners == func.index) & (self.touched & flag > 0))
                points[func.index] = trace.cells.count_points(cells)
        return points


@kernel
def _count(rows: Array, funcs: Array, touched: Array) -> None:
    for row in rows:
        kind, cell = row["kind"], row["cell"]
        if kind == LOAD:
            if cell >= 0 and not touched[cell] & _LOADED:
                touched[cell] |= _LOADED
                funcs[row["func"]]["loaded_cells"] += 1
        elif is_store(kind):
            func = funcs[row["func"]]
            func["first"] += kind == STORE
            func["recomputed"] += kind == RECOMPUTE
            func["updates"] += kind == UPDATE
            func["width"] = max(func["width"], row["lanes"])
            if row["lanes"] > 1:
                func["vector_stores"] += row["lanes"]
            if cell >= 0 and not touched[cell] & _STORED:
                touched[cell] |= _STORED
                func["stored_cells"] += 1
