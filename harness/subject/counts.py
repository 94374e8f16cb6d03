"""Counts what the untraced code does at a size, without compiling or running it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.compiler import tree
from harness.compiler.expressions import Scope, Undecidable
from harness.compiler.lowered import Lowered, only_produces
from harness.compiler.shuffles import used_lanes
from harness.compiler.tree import Call, Expr, For, Load, Statement, Store
from harness.compiler.walker import Place
from harness.schedule.counts import CountsNote, FuncCounts
from harness.schedule.model import ScheduledFunc

_FEW_TIMES = 4  # As a loop over channels repeats those inside it.


def count(lowered: Lowered, funcs: Sequence[ScheduledFunc], given: Scope) -> CountsNote:
    """`given` has the scalar inputs, and the mins, extents and strides of all Buffers."""
    note = CountsNote({func.name: FuncCounts() for func in funcs if not func.inlined})
    counter = _Counter(note, used_lanes(lowered.root))
    counter.loop(lowered.root, Place.start(given))
    note.task_balance = counter.shared / counter.room if counter.room else None
    return note


class _Read(NamedTuple):
    """A load that waits to learn which Func it is for."""

    func: str
    values: int
    is_scalar: bool
    certain: bool


class _Counter:
    def __init__(self, note: CountsNote, used: dict[Load, set[int]]) -> None:
        self._note, self._used = note, used
        self._busiest: defaultdict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
        self._task_work: dict[int, Any] = {}
        """For each open parallel loop, by its depth: the work of each of its tasks."""
        self._rates: dict[str, dict[str, float]] = {}
        """For each Func: the loads for one of its stores that data decides."""
        self.shared = self.room = 0

    def loop(self, loop: Statement, place: Place) -> None:
        for func, copies in self._block(loop, place).items():
            self._busiest[func] = max(self._busiest[func], (place.times * copies, copies))
            self._note.funcs[func].unrolled = self._busiest[func][1]

    def _block(self, block: Statement, place: Place) -> Counter[str]:
        """Returns the stores that are written out for each Func, outside any inner loop."""
        copies, reads = Counter[str](), list[_Read]()
        for statement in block.body:
            for part, at in place.evaluates(statement):
                if isinstance(part, Load) and (func := self._func(part.name)):
                    reads.append(self._load(part, func, at))
                elif _is_float_arithmetic(part) and at.certain:
                    width = part.type.lanes * max(part.type.bits // 32, 1)
                    self._note.float_operations += at.times * width
            if isinstance(statement, Store) and (func := self._func(statement.name)):
                copies[func] += statement.name in (func, f"{func}.0")
                stored = self._store(statement, func, place.where(statement.predicate))
                self._settle(reads, func, stored, in_vector=statement.value.type.lanes > 1)
            branches = Counter[str]()
            for inner, inside in place.enter(statement):
                if isinstance(inner, For):
                    self._loop(inner, place, inside)
                    continue
                branches |= self._block(inner, inside)
                if not inside.certain and place.certain and (name := only_produces(inner)):
                    self._note.funcs[name].skipped_by_data = True
            copies += branches
        self._settle(reads, place.producing, 0, in_vector=False)
        return copies

    def _func(self, buffer: str) -> str | None:
        func, _ = tree.func_and_element(buffer) or ("", 0)
        return next((each for each in (buffer, func) if each in self._note.funcs), None)

    def _load(self, load: Load, func: str, place: Place) -> _Read:
        lanes, used = load.type.lanes, len(self._used.get(load, ())) or load.type.lanes
        live = -(-place.live(lanes) * used // lanes)
        kind = "strided" if used < lanes else _pattern(load.index, place)
        values = self._access(func, kind, live, place)
        return _Read(func, values, lanes == 1, place.certain)

    def _store(self, store: Store, func: str, place: Place) -> int:
        """Returns how many values it stores, if data decides that, and otherwise 0."""
        own, live = self._note.funcs[func], place.live(store.value.type.lanes)
        values = self._access(func, _pattern(store.index, place), live, place)
        width = live * _lanes_reduced(store.value)
        first = store.name in (func, f"{func}.0")
        own.stores += values
        own.sure_stores += values if place.certain else 0
        own.statements += place.total(live > 0) if first else 0
        own.vector_stores += place.total(live * (width > 1))
        own.vector_width = max(own.vector_width, place.most(width))
        own.serial_stores += 0 if self._task_work else values
        return 0 if place.certain else values

    def _access(self, func: str, kind: str, live: Any, place: Place) -> int:
        """Returns how many values are loaded or stored."""
        note, values = self._note, place.total(live)
        _add(note.funcs[func].vector_accesses, kind, place.total(live > 1))
        if place.certain and self._task_work:
            note.parallel_accesses += place.times
        elif place.certain:
            note.serial_accesses += place.times
        note.serial_work += 0 if self._task_work else values
        for depth in self._task_work:
            self._task_work[depth] = self._task_work[depth] + place.total_within(depth, live)
        return values

    def _settle(
        self, reads: list[_Read], consumer: str, unsure_stores: int, in_vector: bool
    ) -> None:
        """A load belongs to the Func that is stored next."""
        per_store = Counter[str]()
        while reads:
            func, values, is_scalar, certain = reads.pop()
            own = self._note.funcs[func]
            _add(own.loads, consumer, values)
            _add(own.vector_accesses, "broadcast", values if in_vector and is_scalar else 0)
            if not certain:
                _add(own.unsure_loads, consumer, values)
                per_store[func] += values
        if (per_store or unsure_stores) and consumer in self._note.funcs:
            rates = {func: values / (unsure_stores or 1) for func, values in per_store.items()}
            first = self._rates.setdefault(consumer, rates)
            self._note.funcs[consumer].even &= unsure_stores > 0 and rates == first

    def _loop(self, loop: For, outside: Place, inside: Place) -> None:
        own, depth = self._note.funcs.get(inside.producing, FuncCounts()), len(outside.axes)
        length = inside.axes[-1].length
        own.loop_lengths.add(length)
        own.inner_loop_lengths |= {length} if outside.times > _FEW_TIMES else set()
        if loop.kind != "parallel":
            self.loop(loop, inside)
            return
        self._task_work[depth] = 0
        self.loop(loop, inside)
        work = self._task_work.pop(depth)
        own.parallel_loops += outside.total(inside.axes[-1].extents > 0)
        own.tasks += inside.times
        own.task_work += inside.total(work)
        self._note.tasks_known &= inside.certain
        self.shared += inside.total(work)
        self.room += inside.total(inside.reduced(work, np.maximum, kept=range(depth)))


def _add(counts: dict[str, int], key: str, more: int) -> None:
    if more:
        counts[key] = counts.get(key, 0) + more


def _is_float_arithmetic(part: Expr) -> bool:
    return (
        isinstance(part, Call) and part.name in ("+", "-", "*", "/") and "float" in part.type.code
    )


def _pattern(index: Expr, place: Place) -> str:
    """How a vector's lanes lie in memory."""
    index = tree.resolved(index)
    if not isinstance(index, Call) or index.args[0].type.lanes > 1:
        return "gather"
    if index.name != "ramp":
        return "broadcast" if index.name == "broadcast" else "gather"
    try:
        return "dense" if np.all(place.values.of(index.args[1]) == 1) else "strided"
    except Undecidable:
        return "strided"


def _lanes_reduced(value: Expr) -> int:
    """How many lanes a vector reduction folds into each one that is stored."""
    parts = (part for each in value.walk() for part in (each, tree.resolved(each)))
    folds = (p for p in parts if isinstance(p, Call) and p.name.startswith("vector_reduce"))
    return max((each.args[0].type.lanes // value.type.lanes for each in folds), default=1) or 1
