"""Reads a GPU schedule's kernels off the code that Halide lowers for the real target."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from harness.subject.expressions import Scope, Undecidable, evaluate
from harness.subject.statement import (
    CONDITION,
    LET,
    LOOP,
    Lowered,
    Statement,
    split_outside_brackets,
)
from harness.trace.notes import GpuNote, Grid, KernelNote
from harness.trace.schedule import ScheduledFunc

_ALLOCATE = re.compile(r"allocate (\S+?)\[\D+(\d+)(?: \* (.*?))?\](?: in (\w+))?(?: if .*)?")
_AXIS = re.compile(r"(block|thread)_id_([xyz])[$\d]*$")
_STAGE = re.compile(r"\(([^.]+)\.s(\d+)\.")
# Where blocks differ in the shared memory that they need, the host first finds the most.
_SIZE_CELL = ".shared_size[0]"
_Scope = ChainMap[str, Any]


def read_kernels(
    lowered: Lowered, funcs: Sequence[ScheduledFunc], given: Scope, api: str
) -> GpuNote:
    """`given` has the scalar inputs, and the mins, extents and strides of all Buffers."""
    host = _Host({lowered.plain(func.name): func.name for func in funcs})
    host.run(lowered.root, ChainMap({lowered.plain(name): each for name, each in given.items()}))
    inside = [s.text for kernel in host.launched.values() for s in kernel.walk()]
    allocated = [(found[1], found[4]) for found in map(_ALLOCATE.fullmatch, inside) if found]
    produced = {text.removeprefix("produce ") for text in inside if text.startswith("produce ")}
    memory = {
        func.name: _memory(lowered.plain(func.name), allocated)
        for func in funcs
        if lowered.plain(func.name) in produced
    }
    return GpuNote(api, [*host.kernels.values()], memory)


def _memory(func: str, allocated: list[tuple[str, str]]) -> str:
    """Halide numbers a kernel's allocations, and joins the names of those that it merges."""
    name = re.escape(func)
    if any(kind != "GPUShared" and re.fullmatch(rf"{name}[.\d]*", own) for own, kind in allocated):
        return "register"
    shared = (own for own, kind in allocated if kind == "GPUShared")
    return "shared" if any(re.search(rf"(^|__|\.\d+_){name}\.\d", s) for s in shared) else "global"


class _Host:
    """Runs the host's side of the code, as far as it decides what is launched."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        self._sizes: dict[str, Any] = {}
        self._matters: dict[int, bool] = {}
        self.kernels: dict[tuple[str, int], KernelNote] = {}
        self.launched: dict[int, Statement] = {}

    def run(self, block: Statement, scope: _Scope) -> None:
        taken = False
        for statement in block.body:
            text = statement.text
            if _SIZE_CELL in text and not statement.body:
                scope = self._assign(text.replace(_SIZE_CELL, ".shared_size"), scope)
            elif let := LET.match(text):
                scope = _with_let(let, scope)
            elif text.startswith("gpu_block"):
                self._launch(statement, scope)
            elif condition := CONDITION.fullmatch(text):
                taken &= text.startswith("else")
                # A condition that depends on data may go either way.
                holds = 0 if taken else _number(condition[2] or "1", scope)
                if holds != 0:
                    self.run(statement, scope)
                taken |= bool(holds)
            elif loop := LOOP.fullmatch(text):
                self._loop(statement, loop[1], scope)
            else:
                self.run(statement, scope)

    def _assign(self, text: str, scope: _Scope) -> _Scope:
        """A store to such a cell, or a `let` that reads one."""
        name, _, value = text.removeprefix("let ").partition(" = ")
        size = _number(value, scope.new_child(self._sizes))
        self._sizes.pop(name, None)
        known = {} if size is None else {name: partial(int, size)}
        if text.startswith("let "):
            return scope.new_child(known)
        self._sizes |= known
        return scope

    def _loop(self, loop: Statement, head: str, scope: _Scope) -> None:
        if id(loop) not in self._matters:
            texts = (each.text for each in loop.walk())
            self._matters[id(loop)] = any(t.startswith("gpu_") or _SIZE_CELL in t for t in texts)
        if not self._matters[id(loop)]:
            return
        name, *bounds = split_outside_brackets(head, ", ")
        first, extent = (_number(each, scope) for each in bounds)
        if first is None or extent is None:
            self.run(loop, scope)
            return
        for index in range(first, first + extent):
            self.run(loop, scope.new_child({name: partial(int, index)}))

    def _launch(self, kernel: Statement, scope: _Scope) -> None:
        extents: dict[tuple[str, str], int | None] = {}
        shared: list[int | None] = []

        def read(statement: Statement, scope: _Scope) -> None:
            if loop := LOOP.fullmatch(statement.text):
                name, _, extent = split_outside_brackets(loop[1], ", ")
                if axis := _AXIS.search(name):
                    extents.setdefault((axis[1], axis[2]), _number(extent, scope))
            elif (found := _ALLOCATE.fullmatch(statement.text)) and found[4] == "GPUShared":
                elements = _number(found[3] or "1", scope)
                shared.append(elements and elements * ((int(found[2]) + 7) // 8))
            for inner in statement.body:
                if let := LET.match(inner.text):
                    scope = _with_let(let, scope)
                read(inner, scope)

        def shape(of: str) -> Grid | None:
            x, y, z = (extents.get((of, axis), 1) for axis in "xyz")
            return (
                None if x is None or y is None or z is None else (max(x, 0), max(y, 0), max(z, 0))
            )

        read(kernel, scope)
        stage = _STAGE.search(kernel.text)
        assert stage is not None
        shared_bytes = None if None in shared else sum(filter(None, shared))
        new = KernelNote(
            self._names[stage[1]], int(stage[2]), shape("block"), shape("thread"), shared_bytes
        )
        self.launched[id(kernel)] = kernel
        old = self.kernels.setdefault((new.func, new.stage), new)
        old.blocks, old.threads = _wider(old.blocks, new.blocks), _wider(old.threads, new.threads)
        old.shared_bytes = old.shared_bytes and max(old.shared_bytes, shared_bytes or 0)


def _wider(one: Grid | None, other: Grid | None) -> Grid | None:
    return one and other and (max(one[0], other[0]), max(one[1], other[1]), max(one[2], other[2]))


def _with_let(let: re.Match[str], scope: _Scope) -> _Scope:
    return scope.new_child({let[1]: cache(partial(evaluate, let.string[let.end() :], scope))})


def _number(text: str, scope: Scope) -> int | None:
    try:
        return int(evaluate(text, scope))
    except Undecidable:
        return None
