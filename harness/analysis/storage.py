"""Where a Func's points lie in its allocation, after folding and reordering."""

from __future__ import annotations

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, Record, inline
from harness.trace.model import Trace, TracedFunc

LAYOUT = np.dtype(
    [
        ("dimensions", "i8"),
        ("external", "?"),  # An input or output: its layout is given, not allocated.
        ("points", "i8"),
        ("lanes", "i8"),  # Each has a copy, and they are innermost in memory.
        ("ring", "i8"),  # The copies of a ring buffer, which realizations take in turn.
        ("realizations", "i8"),
        ("start", "i8"),  # Of the current realization's copy.
        ("order", "i8", MAX_DIMENSIONS),
        ("alignments", "i8", MAX_DIMENSIONS),
        ("constants", "i8", MAX_DIMENSIONS),
        ("mins", "i8", MAX_DIMENSIONS),
        ("strides", "i8", MAX_DIMENSIONS),
        ("folds", "i8", MAX_DIMENSIONS),
        ("extents", "i8", MAX_DIMENSIONS),
    ],
    align=True,
)


def allocated_extents(func: TracedFunc) -> list[int]:
    """For each dimension, its constant extent in memory, or 0. With a copy for each lane, one's."""
    extents, dimensions = func.storage.extents if func.storage else [], func.dimensions or 0
    known = len(extents) == dimensions and all(0 <= extent < 2**31 for extent in extents)
    return extents if known else [0] * dimensions


def lanes_with_storage(func: TracedFunc) -> int:
    return min(max(func.storage.lanes, 1), 256) if func.storage else 1


def layouts(trace: Trace) -> Array:
    found = np.zeros(len(trace.funcs), LAYOUT)
    for func, layout in zip(trace.funcs, found, strict=True):
        dimensions, note, buffer = func.dimensions or 0, func.note, func.buffer
        layout["dimensions"], layout["lanes"] = dimensions, lanes_with_storage(func)
        layout["order"], layout["alignments"] = range(MAX_DIMENSIONS), 1
        layout["ring"] = min(max(note.copies, 1), 2**16) if note else 1
        layout["constants"][:dimensions] = allocated_extents(func)
        if buffer and len(buffer.mins) == len(buffer.strides) == dimensions:
            layout["external"] = True
            layout["mins"][:dimensions] = buffer.mins
            layout["strides"][:dimensions] = buffer.strides
        elif note and sorted(note.storage_order) == list(range(dimensions)):
            layout["order"][:dimensions] = note.storage_order
            if len(note.alignments) == dimensions:
                layout["alignments"][:dimensions] = np.clip(note.alignments, 1, 2**31)
    return found


@inline
def realize(layout: Record, box: Array) -> None:
    """Lay out the storage of a realization. A constant extent below the box's is a fold."""
    if layout["external"]:
        return
    points = 1
    for at in range(layout["dimensions"]):
        dimension = layout["order"][at]
        needed, constant = box[2 * dimension + 1], layout["constants"][dimension]
        alignment = layout["alignments"][dimension]
        extent = constant or (needed + alignment - 1) // alignment * alignment
        layout["folds"][dimension] = constant if constant < needed else 0
        layout["mins"][dimension] = box[2 * dimension]
        layout["strides"][dimension], layout["extents"][dimension] = points, extent
        points *= extent
    layout["points"] = points
    layout["start"] = points * (layout["realizations"] % layout["ring"])
    layout["realizations"] += 1
