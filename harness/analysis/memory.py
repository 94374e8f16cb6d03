"""What Halide allocates for intermediate Funcs, and when it lets go."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.storage import layouts, realize
from harness.limits import MAX_DIMENSIONS, MAX_NESTING
from harness.native import Array, Record, inline, kernel
from harness.trace.events import ALLOCATE, BEGIN_REALIZATION, END_PRODUCE, END_REALIZATION, FREE
from harness.trace.model import Trace
from harness.trace.notes import STACK_LIMIT
from harness.trace.rows import Chunk

NO_FUNC = -1

_HOLDER = np.dtype(
    [
        ("intermediate", "?"),
        ("on_stack", "?"),
        ("on_heap", "?"),
        ("hoisted", "?"),
        ("memoized", "?"),
        ("elements", "i8"),
        ("point_bytes", "i8"),
        ("constant_bytes", "i8"),
        ("freed_after", "i8"),
        ("frees_others", "?"),
        ("heap", "i8"),
        ("stack", "i8"),
        ("unmarked", "i8"),  # The part of `heap` that only the untraced pipeline allocates.
        ("peak_heap", "i8"),
        ("peak_stack", "i8"),
        ("folded", "?"),
        ("largest", "i8"),
        ("extents", "i8", MAX_DIMENSIONS),
    ],
    align=True,
)
_BLOCK = np.dtype([("number", "i8"), ("bytes", "i8"), ("func", "i8")])
_TOTALS = np.dtype(
    [
        (name, "i8")
        for name in ("blocks", "entries", "heap", "stack", "peak_heap", "peak_stack", "peak")
    ]
)
ENTRY = np.dtype([("row", "i8"), ("func", "i8"), ("bytes", "i8")])
"""Bytes taken, or given back if negative, at a row of a chunk."""


class Memory(NamedTuple):
    """Heap blocks are marked in the trace. Stack sizes come from the lowered statement."""

    funcs: Array
    layouts: Array
    blocks: Array
    totals: Array
    hoisting: bool
    """Some blocks are allocated long before their Func is realized."""

    @staticmethod
    def of(trace: Trace) -> Memory:
        holders = np.zeros(len(trace.funcs), _HOLDER)
        holders["freed_after"] = NO_FUNC
        numbers = {func.halide_name: func.index for func in trace.funcs}
        for func, holder in zip(trace.funcs, holders, strict=True):
            if func.note and func.role == "func":
                holder["intermediate"], holder["on_stack"] = True, func.note.on_stack
                holder["hoisted"], holder["memoized"] = func.note.hoisted, func.note.memoized
                holder["on_heap"] = func.note.on_heap and not func.note.hoisted
                holder["elements"] = len(func.types)
                copies = min(max(func.note.copies, 1), 2**16)
                holder["point_bytes"] = copies * sum(each.bytes for each in func.types)
                holder["constant_bytes"] = min(max(func.note.stack_bytes, 0), 2**40)
                holder["freed_after"] = numbers.get(func.note.freed_after, NO_FUNC)
        holders["frees_others"] = np.isin(np.arange(len(holders)), holders["freed_after"])
        blocks, totals = np.zeros(MAX_NESTING, _BLOCK), np.zeros(1, _TOTALS)
        return Memory(holders, layouts(trace), blocks, totals, bool(holders["hoisted"].any()))

    def add(self, chunk: Chunk) -> Array:
        """Take a chunk, and return its ENTRY rows."""
        entries = np.empty(2 * len(chunk.rows) + len(self.funcs), ENTRY)
        _keep_books(chunk.rows, chunk.boxes, self, entries)
        return entries[: self.totals[0]["entries"]]


@kernel
def _keep_books(rows: Array, boxes: Array, memory: Memory, entries: Array) -> None:
    totals = memory.totals[0]
    totals["entries"] = 0
    for at in range(len(rows)):
        row = rows[at]
        kind, func = row["kind"], row["func"]
        if kind == BEGIN_REALIZATION and memory.funcs[func]["intermediate"] and row["cell"] >= 0:
            _begin(memory, entries, at, func, boxes[row["cell"] :])
        elif kind == END_REALIZATION and not memory.funcs[func]["hoisted"]:
            _release(memory, entries, at, func)
        elif kind == END_PRODUCE and memory.funcs[func]["frees_others"]:
            for other in range(len(memory.funcs)):
                if memory.funcs[other]["freed_after"] == func:
                    _release(memory, entries, at, other)
        elif kind == ALLOCATE and totals["blocks"] < len(memory.blocks):
            if _is_only_traced(memory, rows, at):
                continue
            block = memory.blocks[totals["blocks"]]
            block["number"], block["bytes"], block["func"] = row["cell"], row["value"], NO_FUNC
            totals["blocks"] += 1
            _enter(memory, entries, at, NO_FUNC, row["value"], True)
            _claim_if_memoized(memory, rows, at)
        elif kind == FREE:
            _free(memory, entries, at, row["cell"])


@inline
def _enter(memory: Memory, entries: Array, at: int, func: int, size: int, heap: bool) -> None:
    totals = memory.totals[0]
    entry = entries[totals["entries"]]
    entry["row"], entry["func"], entry["bytes"] = at, func, size
    totals["entries"] += 1
    totals["heap"] += size if heap else 0
    totals["stack"] += 0 if heap else size
    totals["peak_heap"] = max(totals["peak_heap"], totals["heap"])
    totals["peak_stack"] = max(totals["peak_stack"], totals["stack"])
    totals["peak"] = max(totals["peak"], totals["heap"] + totals["stack"])


@inline
def _begin(memory: Memory, entries: Array, at: int, func: int, box: Array) -> None:
    holder, layout = memory.funcs[func], memory.layouts[func]
    realize(layout, box)
    for dimension in range(layout["dimensions"]):
        holder["folded"] |= layout["folds"][dimension] > 0
        if layout["points"] > holder["largest"]:
            holder["extents"][dimension] = layout["extents"][dimension]
    holder["largest"] = max(holder["largest"], layout["points"])
    if holder["stack"] or holder["heap"] or holder["memoized"]:
        return  # Hoisted or memoized storage, or the second Begin of an async producer.

    needed = layout["points"] * holder["point_bytes"]
    if holder["on_stack"] and (holder["constant_bytes"] or needed <= STACK_LIMIT):
        size = holder["constant_bytes"] or needed
    elif _claim_blocks(memory, holder, func, needed // max(holder["elements"], 1)):
        return
    elif holder["on_heap"]:  # Tracing let Halide see that the size is constant.
        holder["heap"] = holder["unmarked"] = needed
        holder["peak_heap"] = max(holder["peak_heap"], needed)
        _enter(memory, entries, at, func, needed, True)
        return
    else:
        size = holder["constant_bytes"]  # Only some of its allocations are on the stack.
    if size > 0:
        holder["stack"], holder["peak_stack"] = size, max(holder["peak_stack"], size)
        _enter(memory, entries, at, func, size, False)


@inline
def _claim_blocks(memory: Memory, holder: Record, func: int, least: int) -> bool:
    """Halide allocates just before it realizes, so a Func's blocks are the newest unclaimed.
    Hoisted blocks were allocated long before, and go by size: the smallest that is large enough.
    """
    for _ in range(holder["elements"]):
        best = -1
        for at in range(memory.totals[0]["blocks"] - 1, -1, -1):
            size = memory.blocks[at]["bytes"]
            if memory.blocks[at]["func"] != NO_FUNC:
                continue
            if best < 0 or (
                holder["hoisted"]
                and size >= least
                and not least <= memory.blocks[best]["bytes"] <= size
            ):
                best = at
        if best >= 0:
            memory.blocks[best]["func"] = func
            holder["heap"] += memory.blocks[best]["bytes"]
    holder["peak_heap"] = max(holder["peak_heap"], holder["heap"])
    return bool(holder["heap"])


@inline
def _is_only_traced(memory: Memory, rows: Array, at: int) -> bool:
    """Tracing can keep Halide from seeing that a size is constant, and so move it to the heap."""
    after = at
    while after + 1 < len(rows) and rows[after]["kind"] == ALLOCATE:
        after += 1
    if rows[after]["kind"] != BEGIN_REALIZATION:
        return False
    holder = memory.funcs[rows[after]["func"]]
    own = after - at <= holder["elements"] and rows[at]["value"] <= holder["constant_bytes"]
    return bool(own and holder["on_stack"] and not memory.hoisting)


@inline
def _claim_if_memoized(memory: Memory, rows: Array, at: int) -> None:
    """A memoized Func allocates just after its realization begins, if the cache lacks it."""
    before = at
    while before and rows[before]["kind"] == ALLOCATE:
        before -= 1
    func = rows[before]["func"]
    if rows[before]["kind"] == BEGIN_REALIZATION and memory.funcs[func]["memoized"]:
        holder, block = memory.funcs[func], memory.blocks[memory.totals[0]["blocks"] - 1]
        block["func"] = func
        holder["heap"] += block["bytes"]
        holder["peak_heap"] = max(holder["peak_heap"], holder["heap"])


@inline
def _release(memory: Memory, entries: Array, at: int, func: int) -> None:
    """Give back what no Free event will."""
    holder = memory.funcs[func]
    size = holder["stack"] + holder["unmarked"]
    if size:
        _enter(memory, entries, at, func, -size, holder["unmarked"] != 0)
        holder["heap"] -= holder["unmarked"]
        holder["stack"] = holder["unmarked"] = 0


@inline
def _free(memory: Memory, entries: Array, at: int, number: int) -> None:
    totals = memory.totals[0]
    for found in range(totals["blocks"] - 1, -1, -1):
        block = memory.blocks[found]
        if block["number"] == number:
            if block["func"] != NO_FUNC:
                memory.funcs[block["func"]]["heap"] -= block["bytes"]
            _enter(memory, entries, at, block["func"], -block["bytes"], True)
            totals["blocks"] -= 1
            for later in range(found, totals["blocks"]):
                memory.blocks[later] = memory.blocks[later + 1]
            return
