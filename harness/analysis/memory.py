"""Follows each Func's realizations: the shape of the largest, and when each takes its memory.

How much a Func holds is in the trace's memory note. This only spreads that over the run.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.figures import Figures, total
from harness.analysis.storage import layouts, realize
from harness.limits import MAX_DIMENSIONS, MAX_TUPLE_ELEMENTS
from harness.native import Array, inline, kernel
from harness.trace.events import (
    BEGIN_REALIZATION,
    BEGIN_TASK,
    END_PRODUCE,
    END_REALIZATION,
    END_TASK,
)
from harness.trace.model import Trace
from harness.trace.rows import Chunk

NO_FUNC = -1

_HOLDER = np.dtype(
    [
        ("most_bytes", "i8"),
        ("point_bytes", "i8"),  # Or 0 if every realization takes the most.
        ("kept", "?"),  # Its storage outlives its realizations.
        ("hoisted", "?"),
        ("depth", "i8"),  # The tasks that were open as it took its storage.
        ("frees_others", "?"),
        ("elements", "i8"),
        ("starts", "i8", MAX_TUPLE_ELEMENTS + 1),  # Of each element's bytes among a point's.
        ("freed_after", "i8", MAX_TUPLE_ELEMENTS),
        ("held", "i8", MAX_TUPLE_ELEMENTS),
        ("folded", "?"),
        ("largest", "i8"),
        ("extents", "i8", MAX_DIMENSIONS),
    ],
    align=True,
)
ENTRY = np.dtype([(name, "i8") for name in ("row", "func", "element", "bytes")])
"""Bytes taken, or given back if negative, at a row of a chunk."""


class Memory(NamedTuple):
    funcs: Array
    layouts: Array
    open_tasks: Array

    @staticmethod
    def of(trace: Trace) -> Memory:
        holders = np.zeros(len(trace.funcs), _HOLDER)
        holders["freed_after"] = NO_FUNC
        numbers = {func.halide_name: func.index for func in trace.funcs}
        for func, holder in zip(trace.funcs, holders, strict=True):
            if (note := func.note) and (storage := func.storage):
                most = max(storage.heap_bytes or 0, storage.stack_bytes or 0)
                holder["most_bytes"] = min(most, 2**40)
                holder["hoisted"] = bool(note.hoist_at) and not note.memoized
                holder["kept"] = note.memoized or holder["hoisted"]
                if storage.heap_bytes and not note.hoist_at:
                    copies = min(max(note.copies * storage.lanes, 1), 2**16)
                    holder["point_bytes"] = copies * sum(each.bytes for each in func.types)
                holder["elements"] = elements = len(func.types)
                holder["starts"][1 : elements + 1] = np.cumsum([each.bytes for each in func.types])
                ends = storage.elements_freed_after or [storage.freed_after] * elements
                for element, end in enumerate(() if note.memoized else ends[:elements]):
                    holder["freed_after"][element] = numbers.get(end, NO_FUNC)
        holders["frees_others"] = np.isin(np.arange(len(holders)), holders["freed_after"])
        return Memory(holders, layouts(trace), np.zeros(1, np.int64))

    def add(self, chunk: Chunk) -> Array:
        """Take a chunk, and return its ENTRY rows."""
        elements = self.funcs["elements"]
        entries = np.empty(2 * elements.max(initial=0) * len(chunk.rows) + elements.sum(), ENTRY)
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
            for element in range(holder["elements"] * holder["kept"]):
                wanted += holder["held"][element]
            count = _hold_all(min(wanted, holder["most_bytes"]), memory, func, at, entries, count)
            holder["depth"] = memory.open_tasks[0]
        elif kind == END_REALIZATION and not memory.funcs[func]["kept"]:
            count = _hold_all(0, memory, func, at, entries, count)
        elif kind == END_PRODUCE and memory.funcs[func]["frees_others"]:
            for other in range(len(memory.funcs)):
                for element in range(memory.funcs[other]["elements"]):
                    if memory.funcs[other]["freed_after"][element] == func:
                        count = _hold(0, memory, other, element, at, entries, count)
        elif kind == BEGIN_TASK:
            memory.open_tasks[0] += 1
        elif kind == END_TASK:  # No storage is hoisted out of a task.
            for other in range(len(memory.funcs)):
                holder = memory.funcs[other]
                if holder["hoisted"] and holder["depth"] == memory.open_tasks[0]:
                    count = _hold_all(0, memory, other, at, entries, count)
            memory.open_tasks[0] -= 1
    return count


@inline
def _hold_all(size: int, memory: Memory, func: int, row: int, entries: Array, count: int) -> int:
    """A Tuple's elements share the bytes by their widths."""
    starts, elements = memory.funcs[func]["starts"], memory.funcs[func]["elements"]
    whole = max(starts[elements], 1)
    for element in range(elements):
        own = size * starts[element + 1] // whole - size * starts[element] // whole
        count = _hold(own, memory, func, element, row, entries, count)
    return count


@inline
def _hold(
    size: int, memory: Memory, func: int, element: int, row: int, entries: Array, count: int
) -> int:
    """Have an element hold so many bytes from now on. Returns the new number of entries."""
    held = memory.funcs[func]["held"]
    if size == held[element]:
        return count
    entry = entries[count]
    entry["row"], entry["func"], entry["element"] = row, func, element
    entry["bytes"], held[element] = size - held[element], size
    return count + 1
