"""Reads a GPU schedule's kernels off the code that Halide lowers for the real target."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

from harness.compiler.expressions import Scope, Undecidable
from harness.compiler.lowered import Lowered
from harness.compiler.tree import Allocate, Expr, For, Produce, Statement, Store
from harness.compiler.walker import Place
from harness.schedule.model import ScheduledFunc
from harness.trace.notes import GpuNote, Grid, KernelNote

_AXIS = re.compile(r"(block|thread)_id_([xyz])[$\d]*$")
# Where blocks differ in the shared memory that they need, the host first finds the most.
_SIZE_CELL = ".shared_size"


def read_kernels(
    lowered: Lowered, funcs: Sequence[ScheduledFunc], given: Scope, api: str
) -> GpuNote:
    known: dict[str, Any] = dict(given)
    kernels: dict[tuple[str, int], KernelNote] = {}
    inside: dict[Statement, None] = {}
    for statement, place in Place.start(known).walk(lowered.root):
        if isinstance(statement, Store) and statement.name.endswith(_SIZE_CELL):
            size = _most(place, statement.value)
            known[statement.name] = partial(lambda size: size, size)
        elif isinstance(statement, For) and statement.kind == "gpu_block":
            if statement in inside:
                continue
            inside |= dict.fromkeys(statement.walk())
            new = _launch(statement, place)
            _widen(kernels.setdefault((new.func, new.stage), new), new)
    allocated = [each for each in inside if isinstance(each, Allocate)]
    produced = {each.name for each in inside if isinstance(each, Produce)}
    memory = {func.name: _memory(func.name, allocated) for func in funcs if func.name in produced}
    return GpuNote(api, [*kernels.values()], memory)


def _memory(func: str, allocated: list[Allocate]) -> str:
    """Halide numbers a kernel's allocations, and joins the names of those that it merges."""
    name = re.escape(func)
    if any(a.memory != "GPUShared" and re.fullmatch(rf"{name}[.\d]*", a.name) for a in allocated):
        return "register"
    shared = (each.name for each in allocated if each.memory == "GPUShared")
    return "shared" if any(re.search(rf"(^|__|\.\d+_){name}\.\d", s) for s in shared) else "global"


def _most(place: Place, size: Expr) -> int | None:
    try:
        return place.most(place.values.of(size))
    except Undecidable:
        return None


def _launch(kernel: For, place: Place) -> KernelNote:
    extents: dict[tuple[str, str], int | None] = {}
    shared: list[int | None] = []
    for statement in kernel.walk():
        if isinstance(statement, For) and (axis := _AXIS.search(statement.name)):
            extents.setdefault((axis[1], axis[2]), _most(place, statement.extent))
        elif isinstance(statement, Allocate) and statement.memory == "GPUShared":
            sizes = [_most(place, each) for each in statement.extents]
            elements = None if None in sizes else math.prod(each or 0 for each in sizes)
            shared.append(elements and (elements + statement.padding) * statement.type.bytes)

    def shape(of: str) -> Grid | None:
        x, y, z = (extents.get((of, axis), 1) for axis in "xyz")
        return None if x is None or y is None or z is None else (x, y, z)

    func, stage, _ = kernel.name.split(".", 2)
    shared_bytes = None if None in shared else sum(filter(None, shared))
    return KernelNote(func, int(stage[1:]), shape("block"), shape("thread"), shared_bytes)


def _widen(old: KernelNote, new: KernelNote) -> None:
    old.blocks, old.threads = _wider(old.blocks, new.blocks), _wider(old.threads, new.threads)
    if old.shared_bytes is not None:
        unknown = new.shared_bytes is None
        old.shared_bytes = None if unknown else max(old.shared_bytes, new.shared_bytes or 0)


def _wider(one: Grid | None, other: Grid | None) -> Grid | None:
    return one and other and (max(one[0], other[0]), max(one[1], other[1]), max(one[2], other[2]))
