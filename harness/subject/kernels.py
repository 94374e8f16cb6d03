"""Reads a GPU schedule's kernels off the code that Halide lowers for the real target."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from harness.compiler import tree
from harness.compiler.expressions import Scope, Undecidable
from harness.compiler.lowered import Lowered
from harness.compiler.tree import Allocate, Call, Expr, For, Load, Produce, Statement, Store, Type
from harness.compiler.walker import Place
from harness.schedule.model import ScheduledFunc
from harness.trace.notes import GpuNote, Grid, KernelNote

_AXIS = re.compile(r"((?:block|thread)_id_[xyz])[$\d]*$")
# Where blocks differ in the shared memory that they need, the host first finds the most.
_SIZE_CELL = ".shared_size"
_NATIVE_BYTES = 8
_Launch = dict[str, int | None]
"""Its bytes of `shared` memory, and the extent of each axis such as `block_id_x`."""


def read_kernels(
    lowered: Lowered,
    funcs: Sequence[ScheduledFunc],
    given: Scope,
    api: str,
    alignments: Mapping[str, int],
) -> GpuNote:
    """`alignments` has the bytes that each input and output is promised to be aligned to."""
    known: dict[str, Any] = dict(given)
    launches: dict[tuple[str, int], list[_Launch]] = {}
    inside: dict[Statement, None] = {}
    for statement, place in Place.start(known).walk(lowered.root):
        if isinstance(statement, Store) and statement.name.endswith(_SIZE_CELL):
            size = _most(place, statement.value)
            known[statement.name] = partial(lambda size: size, size)
        elif isinstance(statement, For) and statement.kind == "gpu_block":
            if statement in inside:
                continue
            inside |= dict.fromkeys(statement.walk())
            func, stage, _ = statement.name.split(".", 2)
            launches.setdefault((func, int(stage[1:])), []).append(_launch(statement, place))
    kernels = [_kernel(*key, own) for key, own in launches.items()]
    allocated = [each for each in inside if isinstance(each, Allocate)]
    produced = {each.name for each in inside if isinstance(each, Produce)}
    memory = {func.name: _memory(func.name, allocated) for func in funcs if func.name in produced}
    parts = (part for each in inside for root in each.expressions for part in root.walk())
    accesses: list[tuple[Load | Store, Type]] = [(p, p.type) for p in parts if isinstance(p, Load)]
    accesses += [(each, each.value.type) for each in inside if isinstance(each, Store)]
    apart = {
        (access.name, isinstance(access, Store))
        for access, of in accesses
        if of.lanes > 1
        and not _is_one_access(access, of, alignments.get(access.name, _NATIVE_BYTES))
    }
    by_lane = {(f.name, stores) for f in funcs for name, stores in apart if _holds(name, f.name)}
    return GpuNote(api, kernels, memory, sorted(by_lane))


def _is_one_access(access: Load | Store, of: Type, buffer_alignment: int) -> bool:
    """As CodeGen_PTX_Dev.cpp has it: four words or at most 8 bytes, whose alignment is proved."""
    match tree.resolved(access.index):
        case Call(name="ramp", args=[_, tree.Constant(value=1), *_]) if not access.predicate:
            modulus, remainder = map(int, re.findall(r"\d+", access.alignment) or (1, 0))
            size = of.lanes * of.bytes
            aligned = math.gcd(_NATIVE_BYTES, buffer_alignment)
            fits = (of.lanes, size) == (4, 16) or aligned % size == 0
            return fits and modulus % of.lanes == remainder % of.lanes == 0
    return False


def _holds(buffer: str, func: str) -> bool:
    """Halide numbers a kernel's allocations, and joins the names of those that it merges."""
    return bool(re.search(rf"(^|__|\.\d+_){re.escape(func)}(\.\d|$)", buffer))


def _memory(func: str, allocated: list[Allocate]) -> str:
    name = re.escape(func)
    if any(a.memory != "GPUShared" and re.fullmatch(rf"{name}[.\d]*", a.name) for a in allocated):
        return "register"
    shared = (each.name for each in allocated if each.memory == "GPUShared")
    return "shared" if any(_holds(each, func) for each in shared) else "global"


def _most(place: Place, size: Expr) -> int | None:
    try:
        return place.most(place.values.of(size))
    except Undecidable:
        return None


def _launch(kernel: For, place: Place) -> _Launch:
    extents: _Launch = {}
    shared: list[int | None] = []
    for statement in kernel.walk():
        if isinstance(statement, For) and (axis := _AXIS.search(statement.name)):
            extents.setdefault(axis[1], _most(place, statement.extent))
        elif isinstance(statement, Allocate) and statement.memory == "GPUShared":
            sizes = [_most(place, each) for each in statement.extents]
            elements = None if None in sizes else math.prod(each or 0 for each in sizes)
            shared.append(elements and (elements + statement.padding) * statement.type.bytes)
    return extents | {"shared": None if None in shared else sum(filter(None, shared))}


def _kernel(func: str, stage: int, launches: list[_Launch]) -> KernelNote:
    def largest(of: str) -> int | None:
        sizes = [each.get(of, 1) for each in launches]
        return None if None in sizes else max(each or 0 for each in sizes)

    def shape(of: str) -> Grid | None:
        x, y, z = (largest(f"{of}_id_{axis}") for axis in "xyz")
        return None if x is None or y is None or z is None else (x, y, z)

    return KernelNote(func, stage, shape("block"), shape("thread"), largest("shared"))
