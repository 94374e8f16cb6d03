"""Reads the notes of format 1 into today's model, and works out what they left to their reader."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from harness.schedule.model import FuncCall, Level, Loop, Stage, Storage
from harness.trace.adapter import format2, guesses
from harness.trace.events import ALLOCATE, BEGIN_REALIZATION, END_PRODUCE, END_REALIZATION, FREE
from harness.trace.model import Trace
from harness.trace.notes import MemoryNote
from harness.trace.spool import RowSpool

_STACK_LIMIT = 16 << 10  # That of Halide 21, which wrote every trace of this format.


class FuncNote(format2.NamedFuncNote):
    """The fields that format 1 had besides those that are still in use."""

    calls: list[dict[str, int]] = []
    evaluations: list[dict[str, int | None]] = []
    """For each definition: the values of each inlined Func that one point takes, if known."""
    may_repeat: bool = False
    most_loads: int = 0
    """If an update's `where` calls anything: the loads of one iteration."""
    undefined: bool = False
    blends: bool = False
    overshoots: bool = False
    masks_loads: bool = False
    masks_stores: bool = False
    lone_lane_period: int = 0
    allocated_extents: list[int] = []
    on_stack: bool = False
    on_heap: bool = False
    stack_bytes: int = 0
    hoisted: bool = False
    freed_after: str = ""
    is_parallel: bool = msgspec.field(default=False, name="parallel")
    has_races: bool = msgspec.field(default=False, name="races")
    has_prefetches: bool = msgspec.field(default=False, name="prefetches")

    def __post_init__(self) -> None:
        loops = [Loop("", "parallel")] if self.is_parallel else []
        self.stages = [
            Stage(
                [*map(FuncCall, calls)], loops, races=self.has_races, prefetches=self.has_prefetches
            )
            for calls in self.calls
        ]
        self.infinities = ["inf", "-inf"] if len(self.calls) > 1 else []
        self.hoist_at = Level() if self.hoisted else None

    def guide(self, state: np.void) -> None:
        """Fill in the `guesses.FUNC_FIELDS` of its Func."""
        updates = guesses.UPDATES if len(self.stages) > 1 else guesses.TOLD
        state["updates"] = guesses.ONLY_UPDATES if self.undefined else updates
        state["blends"], state["overshoots"] = self.blends, self.overshoots
        state["masks_loads"] = guesses.YES if self.masks_loads else guesses.NO
        state["masks_stores"] = guesses.YES if self.masks_stores else guesses.NO
        state["period"] = min(max(self.lone_lane_period, 0), 1 << 30)


def complete(trace: Trace) -> None:
    """Add the calls of inlined Funcs, and the memory."""
    notes = {func.index: func.note for func in trace.funcs if isinstance(func.note, FuncNote)}
    if trace.note.hooked:
        trace.memory = _follow_memory(trace.rows, notes)
    for func in trace.funcs:
        func.storage = trace.memory.funcs.get(func.halide_name) if trace.memory else None
        if func.inlined:
            func.calls = _count_calls(func.halide_name, trace, notes)


def _count_calls(name: str, trace: Trace, notes: Mapping[int, FuncNote]) -> int | None:
    total = 0
    for index, note in notes.items():
        pure, updates, *_ = trace.funcs[index].stage_stores or (0, 0)
        first, *later = (stage.get(name, 0) for stage in note.evaluations or [{}])
        # The trace does not say which update made a store, so they must all call alike.
        if first is None or None in later or len(set(later)) > 1:
            return None
        total += (first * pure + sum(filter(None, later[:1])) * updates) // max(len(note.types), 1)
    return total


@dataclass
class _Block:
    size: int
    owner: str = ""
    on_stack: bool = False


def _follow_memory(rows: RowSpool, notes: Mapping[int, FuncNote]) -> MemoryNote:
    """`notes` go by the number of their Func. A block belongs to the realization beside it."""
    stored = {at: n for at, n in notes.items() if n.role == "func" and not n.inlined}
    held, peaks = Counter[object](), Counter[object]()
    blocks: dict[object, _Block] = {}
    fresh: list[_Block] = []
    memoizing = ""

    def count(block: _Block, sign: int) -> None:
        for key in ((block.owner, block.on_stack), block.on_stack, None):
            held[key] += sign * block.size
            peaks[key] = max(peaks[key], held[key])

    for kind, func, number, size, extents in _memory_events(rows):
        note = stored.get(func)
        if kind == ALLOCATE:
            fresh.append(blocks.setdefault(number, _Block(size, memoizing)))
            continue
        memoizing = note.name if note and note.memoized and kind == BEGIN_REALIZATION else ""
        begins = note and kind == BEGIN_REALIZATION and not memoizing
        if note and begins and not (held[note.name, True] or held[note.name, False]):
            for block in _claim(note, extents, blocks, fresh):
                if not any(block is each for each in fresh):
                    peaks[note.name, False] = max(peaks[note.name, False], block.size)
                    held["", False] -= block.size
                    held[note.name, False] += block.size
            fresh += [blocks[note.name]] if note.name in blocks else []
        for block in fresh:
            count(block, 1)
        fresh.clear()
        ended: list[object] = [number] if kind == FREE else []
        ended += [note.name] if note and kind == END_REALIZATION and not note.hoisted else []
        if kind == END_PRODUCE and (producer := notes.get(func)):
            ended += [each.name for each in stored.values() if each.freed_after == producer.name]
        for key in ended:
            count(blocks.pop(key, _Block(0)), -1)
    funcs = {
        note.name: Storage(
            *(peaks[note.name, False], peaks[note.name, True], None),
            extents=note.allocated_extents,
            freed_after=note.freed_after,
        )
        for note in stored.values()
    }
    return MemoryNote(funcs, peaks[False], peaks[True], peaks[None])


def _claim(
    note: FuncNote, extents: list[int], blocks: dict[object, _Block], fresh: list[_Block]
) -> list[_Block]:
    """Give a realization its heap blocks, or else a block under its name that no event marks."""
    constants = [*note.allocated_extents, *[0] * len(extents)]
    points = math.prod(
        constant or extent for constant, extent in zip(constants, extents, strict=False)
    )
    needed = points * note.copies * sum((bits + 7) // 8 for _, bits in note.types)
    unowned = [block for block in reversed(blocks.values()) if block.size and not block.owner]
    if note.hoisted:  # Allocated long before, so these go by size.
        unowned.sort(key=lambda block: (block.size * len(note.types) < needed, block.size))
    claimed = unowned[: len(note.types)]
    if note.on_stack and (note.stack_bytes or needed <= _STACK_LIMIT):
        blocks[note.name] = _Block(note.stack_bytes or needed, note.name, on_stack=True)
        for block in fresh[-len(note.types) :]:  # Only tracing moved these to the heap.
            block.size = 0 if block.size <= note.stack_bytes else block.size
        return []
    for block in claimed:
        block.owner = note.name
    if not claimed:
        blocks[note.name] = _Block(
            needed if note.on_heap else note.stack_bytes, note.name, not note.on_heap
        )
    return claimed


def _memory_events(rows: RowSpool) -> Iterator[tuple[int, int, int, int, list[int]]]:
    kinds = (ALLOCATE, FREE, BEGIN_REALIZATION, END_REALIZATION, END_PRODUCE)
    for chunk in rows:
        events = chunk.rows[np.isin(chunk.rows["kind"], kinds)]
        for kind, func, cell, size, dimensions in events[
            ["kind", "func", "cell", "value", "lanes"]
        ].tolist():
            yield kind, func, cell, size, chunk.boxes[cell + 1 : cell + 2 * dimensions : 2].tolist()
