"""Follows each Func's realizations: the shape of the largest, and when each takes its memory.

How much a Func holds is in the trace's memory note. This only spreads that over the run.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.figures import Figures, total
from harness.analysis.storage import layouts, realize
from harness.limits import MAX_DIMENSIONS
from harness.native import Array, Record, inline, kernel
from harness.trace.events import BEGIN_REALIZATION, END_PRODUCE, END_REALIZATION
from harness.trace.model import Trace
from harness.trace.rows import Chunk

NO_FUNC = -1

_HOLDER = np.dtype(
    [
        ("most_bytes", "i8"),
        ("point_bytes", "i8"),  # Or 0 if every realization takes the most.
        ("kept", "?"),  # Its storage outlives its realizations.
        ("freed_after", "i8"),
        ("frees_others", "?"),
        ("held", "i8"),
        ("folded", "?"),
        ("largest", "i8"),
        ("extents", "i8", MAX_DIMENSIONS),
    ],
    align=True,
)
ENTRY = np.dtype([("row", "i8"), ("func", "i8"), ("bytes", "i8")])
"""Bytes taken, or given back if negative, at a row of a chunk."""


class Memory(NamedTuple):
    funcs: Array
    layouts: Array

    @staticmethod
    def of(trace: Trace) -> Memory:
        holders = np.zeros(len(trace.funcs), _HOLDER)
        holders["freed_after"] = NO_FUNC
        numbers = {func.halide_name: func.index for func in trace.funcs}
        for func, holder in zip(trace.funcs, holders, strict=True):
            if (note := func.note) and (storage := func.storage):
                most = max(storage.heap_bytes or 0, storage.stack_bytes or 0)
                holder["most_bytes"] = min(most, 2**40)
                holder["kept"] = note.memoized or bool(note.hoist_at)
                if storage.heap_bytes and not note.hoist_at:
                    copies = min(max(note.copies * storage.lanes, 1), 2**16)
                    holder["point_bytes"] = copies * sum(each.bytes for each in func.types)
                holder["freed_after"] = numbers.get(storage.freed_after, NO_FUNC)
        holders["frees_others"] = np.isin(np.arange(len(holders)), holders["freed_after"])
        return Memory(holders, layouts(trace))

    def add(self, chunk: Chunk) -> Array:
        """Take a chunk, and return its ENTRY rows."""
        entries = np.empty(2 * len(chunk.rows) + len(self.funcs), ENTRY)
        return entries[: _follow_realizations(chunk.rows, chunk.boxes, self, entries)].copy()


def add_memory(figures: Figures, trace: Trace, memory: Memory) -> None:
    """The note takes a branch that depends on data to be run. The trace shows if it never was,
    except for hoisted storage, which is taken before any realization.
    """
    skipped, allocations = False, []
    for func in trace.funcs:
        own, storage, holder = figures.funcs[func.name], func.storage, memory.funcs[func.index]
        if storage is None:
            continue
        own.peak_heap_bytes, own.peak_stack_bytes = storage.heap_bytes, storage.stack_bytes
        own.allocations = storage.heap_allocations
        if holder["largest"] and own.peak_bytes != 0:
            own.storage = holder["extents"][: func.dimensions].tolist()
            own.lanes, own.folded = storage.lanes, bool(holder["folded"])
        hoisted = func.note and func.note.hoist_at
        if own.peak_bytes and not (func.realized or trace.gaps or hoisted):
            own.peak_heap_bytes = own.peak_stack_bytes = own.allocations = 0
            skipped = True
        allocations.append(own.allocations)
    figures.allocations = total(allocations)
    if (note := trace.memory) and not skipped:
        figures.peak_heap_bytes, figures.peak_stack_bytes = note.heap_bytes, note.stack_bytes
        figures.peak_bytes = note.total_bytes


@kernel
def _follow_realizations(rows: Array, boxes: Array, memory: Memory, entries: Array) -> int:
    count = 0
    for at in range(len(rows)):
        kind, func, box = rows[at]["kind"], rows[at]["func"], rows[at]["cell"]
        if kind == BEGIN_REALIZATION and box >= 0:
            holder, layout = memory.funcs[func], memory.layouts[func]
            realize(layout, boxes[box:])
            for dimension in range(layout["dimensions"]):
                holder["folded"] |= layout["folds"][dimension] > 0 and layout["lanes"] == 1
                if layout["points"] > holder["largest"]:
                    holder["extents"][dimension] = layout["extents"][dimension]
            holder["largest"] = max(holder["largest"], layout["points"])
            wanted = layout["points"] * holder["point_bytes"] or holder["most_bytes"]
            wanted += holder["held"] * holder["kept"]
            count = _hold(min(wanted, holder["most_bytes"]), holder, func, at, entries, count)
        elif kind == END_REALIZATION and not memory.funcs[func]["kept"]:
            count = _hold(0, memory.funcs[func], func, at, entries, count)
        elif kind == END_PRODUCE and memory.funcs[func]["frees_others"]:
            for other in range(len(memory.funcs)):
                if memory.funcs[other]["freed_after"] == func and not memory.funcs[other]["kept"]:
                    count = _hold(0, memory.funcs[other], other, at, entries, count)
    return count


@inline
def _hold(size: int, holder: Record, func: int, row: int, entries: Array, count: int) -> int:
    """Have a Func hold so many bytes from now on. Returns the new number of entries."""
    if size == holder["held"]:
        return count
    entry = entries[count]
    entry["row"], entry["func"], entry["bytes"] = row, func, size - holder["held"]
    holder["held"] = size
    return count + 1
