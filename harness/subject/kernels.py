"""Reads a GPU schedule's kernels off the code that Halide lowers for the real target."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from harness.compiler.expressions import Scope, value_of
from harness.compiler.lowered import Allocate, For, Lowered, Statement, Variables
from harness.schedule.model import ScheduledFunc
from harness.trace.notes import GpuNote, Grid, KernelNote

_AXIS = re.compile(r"(block|thread)_id_([xyz])[$\d]*$")
_STAGE = re.compile(r"\(([^.]+)\.s(\d+)\.")
# Where blocks differ in the shared memory that they need, the host first finds the most.
_SIZE_CELL = ".shared_size[0]"


def read_kernels(
    lowered: Lowered, funcs: Sequence[ScheduledFunc], given: Scope, api: str
) -> GpuNote:
    host = _Host({lowered.plain(func.name): func.name for func in funcs})
    host.run(lowered.root, lowered.scope(given))
    inside = [each for kernel in host.launched.values() for each in kernel.walk()]
    allocated = [each.allocate for each in inside if each.allocate]
    texts = {each.text for each in inside}
    memory = {
        func.name: _memory(lowered.plain(func.name), allocated)
        for func in funcs
        if f"produce {lowered.plain(func.name)}" in texts
    }
    return GpuNote(api, [*host.kernels.values()], memory)


def _memory(func: str, allocated: list[Allocate]) -> str:
    """Halide numbers a kernel's allocations, and joins the names of those that it merges."""
    name = re.escape(func)
    if any(a.memory != "GPUShared" and re.fullmatch(rf"{name}[.\d]*", a.name) for a in allocated):
        return "register"
    shared = (each.name for each in allocated if each.memory == "GPUShared")
    return "shared" if any(re.search(rf"(^|__|\.\d+_){name}\.\d", s) for s in shared) else "global"


class _Host:
    """Runs the host's side of the code, as far as it decides what is launched."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        self._sizes: dict[str, Any] = {}
        self._matters: dict[int, bool] = {}
        self.kernels: dict[tuple[str, int], KernelNote] = {}
        self.launched: dict[int, Statement] = {}

    def run(self, block: Statement, scope: Variables) -> None:
        taken = False
        for statement in block.body:
            text = statement.text
            if _SIZE_CELL in text and not statement.body:
                scope = self._assign(text.replace(_SIZE_CELL, ".shared_size"), scope)
            elif text.startswith("gpu_block"):
                self._launch(statement, scope)
            elif statement.condition:
                taken &= statement.is_else
                # A condition that depends on data may go either way.
                holds = 0 if taken else value_of(statement.condition, scope)
                if holds != 0:
                    self.run(statement, scope)
                taken |= bool(holds)
            elif statement.loop:
                self._loop(statement, statement.loop, scope)
            else:
                self.run(statement, scope)
                scope = statement.scope_after(scope)

    def _assign(self, text: str, scope: Variables) -> Variables:
        """A store to such a cell, or a `let` that reads one."""
        name, _, value = text.removeprefix("let ").partition(" = ")
        size = value_of(value, scope.new_child(self._sizes))
        self._sizes.pop(name, None)
        known: dict[str, Any] = {} if size is None else {name: partial(int, size)}
        if text.startswith("let "):
            return scope.new_child(known)
        self._sizes |= known
        return scope

    def _loop(self, block: Statement, loop: For, scope: Variables) -> None:
        if id(block) not in self._matters:
            texts = (each.text for each in block.walk())
            self._matters[id(block)] = any(t.startswith("gpu_") or _SIZE_CELL in t for t in texts)
        if not self._matters[id(block)]:
            return
        first, extent = value_of(loop.first, scope), value_of(loop.extent, scope)
        if first is None or extent is None:
            self.run(block, scope)
            return
        for index in range(first, first + extent):
            self.run(block, scope.new_child({loop.name: partial(int, index)}))

    def _launch(self, kernel: Statement, scope: Variables) -> None:
        extents: dict[tuple[str, str], int | None] = {}
        shared: list[int | None] = []

        def read(statement: Statement, scope: Variables) -> None:
            if (loop := statement.loop) and (axis := _AXIS.search(loop.name)):
                extents.setdefault((axis[1], axis[2]), value_of(loop.extent, scope))
            elif (allocate := statement.allocate) and allocate.memory == "GPUShared":
                elements = value_of(allocate.product or "1", scope)
                shared.append(elements and elements * allocate.value_bytes)
            for inner in statement.body:
                read(inner, scope)
                scope = inner.scope_after(scope)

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
        if old.shared_bytes is not None:
            old.shared_bytes = None if shared_bytes is None else max(old.shared_bytes, shared_bytes)


def _wider(one: Grid | None, other: Grid | None) -> Grid | None:
    return one and other and (max(one[0], other[0]), max(one[1], other[1]), max(one[2], other[2]))
