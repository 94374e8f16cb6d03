"""Works out memory by running the untraced code's loops and allocations, with no loads or stores.

Tracing changes what Halide allocates, and the stack leaves no event, so no trace can give this.
A loop variable is a numpy axis, and all its iterations go at once. Only the axes that a size or a
condition depends on take any room.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from harness.compiler.expressions import Scope, Undecidable, evaluate
from harness.compiler.lowered import (
    Allocate,
    For,
    Lowered,
    Statement,
    Variables,
    split_outside_brackets,
)
from harness.schedule.model import STACK_LIMIT, ScheduledFunc, Storage
from harness.trace.notes import MemoryNote

_HEAP, _STACK, _BOTH = "the heap", "the stack", "both"  # No Func in the tree has such a name.


@dataclass(frozen=True)
class _Block:
    """What one `allocate` takes, in each iteration of the loops around it."""

    func: str
    heap: Any
    stack: Any


@dataclass(frozen=True)
class _Place:
    """A point in the code, with all the iterations that reach it."""

    scope: Variables
    reached: Any = True
    trips: tuple[int, ...] = ()
    """The length of each loop's axis, innermost first."""

    def where(self, condition: Any) -> _Place:
        return replace(self, reached=np.logical_and(self.reached, condition))

    def count(self, condition: Any) -> int:
        taken = self.where(condition).reached
        return int(taken.sum()) * math.prod(self.trips) // int(taken.size)


def plan_memory(lowered: Lowered, funcs: Sequence[ScheduledFunc], given: Scope) -> MemoryNote:
    stored = {lowered.plain(f.name): f for f in funcs if f.role == "func" and not f.inlined}
    run = _DryRun(stored)
    peaks = run.block(lowered.root.body, _Place(lowered.scope(given)), {})
    note = MemoryNote()
    if not run.undecided:
        note = MemoryNote({}, *(_most(peaks[key]) for key in (_HEAP, _STACK, _BOTH)))
    frees = set(_frees(lowered.root))
    names = {lowered.plain(func.name): func.name for func in funcs}
    for name, func in stored.items():
        storage = Storage(None, None, None)
        if name not in run.undecided:
            storage = Storage(
                _most(peaks[name, _HEAP]), _most(peaks[name, _STACK]), run.mallocs[name]
            )
        storage.extents, storage.lanes = _constant_extents(func, run.extents[name])
        storage.padded = name in run.padded
        if len(last_users := [user for freed, user in frees if freed == name]) == 1:
            storage.freed_after = names.get(last_users[0], "")
        note.funcs[func.name] = storage
    return note


def _most(values: Any) -> int:
    return int(np.max(values, initial=0))


_Peaks = defaultdict[Any, Any]


class _DryRun:
    def __init__(self, stored: dict[str, ScheduledFunc]) -> None:
        self._stored = stored
        self.undecided: set[str] = set()
        self.padded: set[str] = set()
        self.mallocs: defaultdict[str, int] = defaultdict(int)
        self.extents: defaultdict[str, list[list[str]]] = defaultdict(list)

    def block(self, body: list[Statement], place: _Place, live: dict[str, _Block]) -> _Peaks:
        """Run statements in turn. Returns the most that each Func, and all together, held."""
        peaks: _Peaks = defaultdict(int)
        forked: _Peaks = defaultdict(int)
        untaken = place
        for statement in body:
            text, inner = statement.text, defaultdict[Any, Any](int)
            if text.startswith("let "):
                place = replace(place, scope=statement.scope_after(place.scope))
            elif statement.allocate:
                inner = self._allocate(statement.allocate, place, live)
            elif text.startswith("free "):
                live.pop(text.removeprefix("free "), None)
            elif statement.condition:
                taken, untaken = _branch(
                    statement.condition, untaken if statement.is_else else place
                )
                inner = self._enter(statement, taken, dict(live))
            elif statement.loop:
                inner = self._loop(statement, statement.loop, place, dict(live))
            elif text == "fork":
                # The branches run at once, so at worst each is at its peak.
                forked = _beside(self.block(statement.body, place, dict(live)), forked, live)
                inner = forked
            elif statement.body:
                inner = self.block(statement.body, place, live)
            forked = forked if text == "fork" else defaultdict(int)
            for key, held in inner.items():
                peaks[key] = max(peaks[key], held)
        return peaks

    def _enter(self, statement: Statement, place: _Place, live: dict[str, _Block]) -> _Peaks:
        if not _allocations(statement) or not np.any(place.reached):
            return defaultdict(int)
        return self.block(statement.body, place, live)

    def _loop(self, block: Statement, loop: For, place: _Place, live: dict[str, _Block]) -> _Peaks:
        try:
            extents = evaluate(loop.extent, place.scope) if _allocations(block) else 0
        except Undecidable:
            self.undecided |= _allocations(block)
            extents = 0
        trips = _most(np.where(place.reached, extents, 0))

        def index() -> Any:
            return np.arange(trips).reshape(trips, *[1] * len(place.trips))

        variable = cache(lambda: evaluate(loop.first, place.scope) + index())
        inner = _Place(
            place.scope.new_child({loop.name: variable}), place.reached, (trips, *place.trips)
        )
        within = index() < extents if np.ndim(extents) else trips > 0
        return self._enter(block, inner.where(within), live)

    def _allocate(self, allocate: Allocate, place: _Place, live: dict[str, _Block]) -> _Peaks:
        name, _, value_bytes, product, memory, condition = allocate
        func, _, element = name.partition(".")
        if func not in self._stored or not (element or "0").isdecimal():
            return defaultdict(int)  # A memoization key, or a mutex.
        extents, padding = _extents(product or "1")
        if padding:
            self.padded.add(func)
        try:
            size = reduce(np.multiply, (evaluate(each, place.scope) for each in extents))
        except Undecidable:
            self.undecided.add(func)
            return defaultdict(int)
        size = (np.maximum(size, 0) + padding) * value_bytes
        constant = all(map(str.isdecimal, extents)) and not self._stored[func].memoized
        # A stack allocation of a constant size is there whether or not the Func is needed.
        fits = (memory == "Stack" or (constant and not memory)) and size <= STACK_LIMIT
        on_stack = np.logical_or(fits, memory == "Register")
        needed = _branch(condition, place)[0]
        heap = np.where(needed.where(~on_stack).reached, size, 0)
        live[name] = _Block(func, heap, np.where(on_stack, size, 0))
        self.mallocs[func] += place.count(heap > 0)
        self.extents[func].append(extents)
        return _held(live, place.reached)


def _allocations(statement: Statement) -> set[str]:
    return {each.allocate.func for each in statement.walk() if each.allocate}


def _branch(condition: str | None, place: _Place) -> tuple[_Place, _Place]:
    """Where a condition holds, and where not. One that depends on data may go either way."""
    try:
        holds = evaluate(condition or "1", place.scope)
    except Undecidable:
        return place, place
    return place.where(holds), place.where(np.logical_not(holds))


def _held(live: dict[str, _Block], reached: Any) -> _Peaks:
    sums: _Peaks = defaultdict(int)
    for block in live.values():
        for kind, size in ((_HEAP, block.heap), (_STACK, block.stack)):
            for key in ((block.func, kind), kind, _BOTH):
                sums[key] = sums[key] + size
    return defaultdict(int, {key: _most(np.where(reached, size, 0)) for key, size in sums.items()})


def _beside(peaks: _Peaks, others: _Peaks, live: dict[str, _Block]) -> _Peaks:
    """Add the peaks of a fork's branches, each of which includes what was live before the fork."""
    shared = _held(live, True)
    for key, held in others.items():
        peaks[key] = held + max(peaks[key] - shared[key], 0)
    return peaks


def _extents(product: str) -> tuple[list[str], int]:
    """Halide writes padding around the whole product, as in `(16 * 4 + 1)`."""
    extents = split_outside_brackets(product, " * ")
    padded = re.fullmatch(r"\((.* \* .*|\d+) \+ (\d+)\)", product) if len(extents) == 1 else None
    return (split_outside_brackets(padded[1], " * "), int(padded[2])) if padded else (extents, 0)


def _constant_extents(func: ScheduledFunc, sites: list[list[str]]) -> tuple[list[int], int]:
    """A vector's lanes come before the Func's own dimensions, and a ring buffer's copies after."""
    dimensions, rows, lanes = len(func.args), [], 1
    for site in sites:
        numbers = [
            int(each) if each.isdecimal() else 0 for each in site[: len(site) - (func.copies > 1)]
        ]
        if len(numbers) < dimensions:
            return [], 1
        rows.append(numbers[len(numbers) - dimensions :])
        lanes = max(lanes, math.prod(numbers[: len(numbers) - dimensions]))
    return [max(column) if all(column) else 0 for column in zip(*rows, strict=True)], lanes


def _frees(block: Statement, producing: str = "") -> Iterator[tuple[str, str]]:
    """For each `free`: the Func that it is of, and the Func in whose Produce it stands."""
    for statement in block.body:
        word, _, name = statement.text.partition(" ")
        if word == "free":
            yield name.partition(".")[0], producing
        yield from _frees(statement, name if word == "produce" else producing)
