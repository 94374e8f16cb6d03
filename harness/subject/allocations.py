"""Works out memory from the untraced code's allocations.

Tracing changes what Halide allocates, and the stack leaves no event, so no trace can give this.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from harness.compiler import tree
from harness.compiler.expressions import Scope, Undecidable
from harness.compiler.lowered import Lowered, only_produces
from harness.compiler.tree import STACK_LIMIT, Allocate, Expr, Statement, integer_of
from harness.compiler.walker import Place
from harness.schedule.model import ScheduledFunc, Storage
from harness.trace.notes import MemoryNote

_HEAP, _STACK, _BOTH = "heap", "stack", "both"
_Peaks = Counter[Any]
"""The most bytes held, by kind of memory, and by Func and kind."""


class _Block(NamedTuple):
    """What one `allocate` takes, in each iteration of the loops around it."""

    func: str
    heap: Any
    stack: Any


def plan_memory(lowered: Lowered, funcs: Sequence[ScheduledFunc], given: Scope) -> MemoryNote:
    stored = {func.name: func for func in funcs if func.role == "func" and not func.inlined}
    run = _Allocations(stored)
    peaks = run.block(lowered.root, Place.start(given), {})
    note = MemoryNote()
    if not run.undecided:
        note = MemoryNote({}, *(peaks[key] for key in (_HEAP, _STACK, _BOTH)))
    last_users = defaultdict(set)
    for freed, user in _frees(lowered.root):
        last_users[tree.func_and_element(freed)].add(user)
    for name, func in stored.items():
        storage = Storage(None, None, None)
        if name not in run.undecided:
            storage = Storage(peaks[name, _HEAP], peaks[name, _STACK], run.mallocs[name])
        storage.extents, storage.lanes = _constant_extents(func, run.extents[name])
        storage.padded = name in run.padded
        users = [last_users[name, element] for element in range(len(func.types))]
        if all(len(each) == 1 for each in users):
            if len({*(ends := [min(each) for each in users])}) > 1:
                storage.elements_freed_after = ends
            else:
                storage.freed_after = ends[0]
        note.funcs[name] = storage
    return note


class _Allocations:
    def __init__(self, stored: dict[str, ScheduledFunc]) -> None:
        self._stored = stored
        self.undecided: set[str] = set()
        self.padded: set[str] = set()
        self.mallocs = Counter[str]()
        self.extents: defaultdict[str, list[list[Expr]]] = defaultdict(list)

    def block(self, block: Statement, place: Place, live: dict[str, _Block]) -> _Peaks:
        peaks = _Peaks()
        for statement in block.body:
            if isinstance(statement, Allocate):
                peaks |= self._allocate(statement, place, live)
            elif isinstance(statement, tree.Free):
                live.pop(statement.name, None)
            elif isinstance(statement, tree.Fork):
                # The tasks run at once, so at worst each is at its peak.
                before = _held(live, place)
                added = (self.block(task, place, dict(live)) - before for task in statement.body)
                peaks |= sum(added, before)
            else:
                # What only one branch or iteration frees is still held by the others.
                always = not isinstance(statement, tree.If | tree.For)
                for inner, inside in place.enter(statement):
                    peaks |= self.block(inner, inside, live if always else dict(live))
        return peaks

    def _allocate(self, allocate: Allocate, place: Place, live: dict[str, _Block]) -> _Peaks:
        func, _ = tree.func_and_element(allocate.name) or ("", 0)
        if func not in self._stored:
            return _Peaks()
        if allocate.padding:
            self.padded.add(func)
        try:
            if not place.bounded:
                raise Undecidable
            size = math.prod(np.maximum(place.values.of(each), 0) for each in allocate.extents)
        except Undecidable:
            self.undecided.add(func)
            return _Peaks()
        size, memory = (size + allocate.padding) * allocate.type.bytes, allocate.memory
        constant = None not in map(integer_of, allocate.extents) and not allocate.custom_new
        # A stack allocation of a constant size is there whether or not the Func is needed.
        fits = (memory == "Stack" or (constant and not memory)) and size <= STACK_LIMIT
        on_stack = np.logical_or(fits, memory == "Register")
        needed = place.where(allocate.condition).conditions[len(place.conditions) :]
        heap = np.where(on_stack, 0, size) * math.prod(needed)
        live[allocate.name] = _Block(func, heap, np.where(on_stack, size, 0))
        self.mallocs[func] += place.total(heap > 0)
        self.extents[func].append(allocate.extents)
        return _held(live, place)


def _held(live: dict[str, _Block], place: Place) -> _Peaks:
    sums: defaultdict[Any, Any] = defaultdict(int)
    for block in live.values():
        for kind, size in ((_HEAP, block.heap), (_STACK, block.stack)):
            for key in ((block.func, kind), kind, _BOTH):
                sums[key] = sums[key] + size
    return _Peaks({key: place.most(size) for key, size in sums.items()})


def _constant_extents(func: ScheduledFunc, sites: list[list[Expr]]) -> tuple[list[int], int]:
    """A vector's lanes come before the Func's own dimensions, and a ring buffer's copies after."""
    dimensions, rows, lanes = len(func.args), [], 1
    for site in sites:
        numbers = [integer_of(each) or 0 for each in site[: len(site) - (func.copies > 1)]]
        if len(numbers) < dimensions:
            return [], 1
        rows.append(numbers[len(numbers) - dimensions :])
        lanes = max(lanes, math.prod(numbers[: len(numbers) - dimensions]))
    return [max(column) if all(column) else 0 for column in zip(*rows, strict=True)], lanes


def _frees(block: Statement, producing: str = "") -> Iterator[tuple[str, str]]:
    """For each `free`: its buffer, and the Func whose Produce it follows. If there is
    none, or several of one name, that is the Func in whose Produce it stands.
    """
    held = (part for each in block.body for part in each.walk())
    has_frees = any(isinstance(each, tree.Free) for each in block.body)
    produces = Counter(p.name for p in held if isinstance(p, tree.Produce)) if has_frees else {}
    ended = ""
    for statement in block.body:
        if isinstance(statement, tree.Free):
            yield statement.name, ended if produces.get(ended) == 1 else producing
        elif isinstance(statement, tree.Produce):
            ended = statement.name
            yield from _frees(statement, ended)
        else:
            is_skippable = isinstance(statement, tree.If) and len(statement.body) == 1
            ended = (is_skippable and only_produces(statement.body[0])) or ""
            yield from _frees(statement, producing)
