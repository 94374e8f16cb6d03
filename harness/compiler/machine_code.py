"""Compiles a pipeline to assembly, and works out what one run of it executes, without running it.

The skeleton says how often each block of the IR runs, and the assembly says which instructions
each block became.
"""

from __future__ import annotations

import contextlib
import io
import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from harness.compiler.assembly import Block, Kind, kinds_of, read_blocks
from harness.compiler.expressions import Scope
from harness.compiler.lowered import Lowered
from harness.compiler.schema import Node
from harness.compiler.skeleton import ENTRY
from harness.compiler.tree import For, Store, func_and_element
from harness.compiler.visits import Visits, carry_over, run_skeleton
from harness.compiler.walker import Place
from harness.schedule.machine_code import FuncCode, HotLoop, MachineCode

# What a call executes outside the pipeline's own code, by callgrind on glibc 2.36 for x86-64.
# fmt: off
_CALLS = {
    "halide_do_par_for": 300, "halide_do_parallel_tasks": 300,
    "halide_malloc": 100, "halide_free": 60, "chkstk": 10,
    "halide_semaphore_init": 5, "halide_semaphore_release": 100,
    **{f"halide_memoization_cache_{each}": 300 for each in ("lookup", "store", "release")},
    "memset": 15, "bzero": 15, "memcpy": 15, "memmove": 15,
    "sinf": 32, "cosf": 31, "sincosf": 45, "tanf": 95, "expf": 29, "logf": 34, "powf": 64,
    "sin": 86, "cos": 89, "sincos": 132, "tan": 92, "exp": 51, "log": 50, "pow": 124,
    "asinf": 42, "acosf": 50, "atanf": 58, "atan2f": 128, "sinhf": 121, "coshf": 61, "tanhf": 111,
    "asin": 62, "acos": 67, "atan": 64, "atan2": 143, "sinh": 118, "cosh": 66, "tanh": 110,
}
# fmt: on
_OF_AN_ANGLE = re.compile("(sin|cos|sincos|tan)f?")  # A large angle takes twice as long.
_TASK, _BYTES_PER_INSTRUCTION = 128, 16
_MOST_DOUBT = 0.1
"""How far from its figure the data may take a count, before that is unknown."""


@dataclass(eq=False)
class _Loop:
    """A loop of the machine code, or the body of a function, less the loops inside it."""

    name: str | None
    """That of the loop of Halide's that it came from."""
    iterations: float
    blocks: list[tuple[Block, Visits]] = field(default_factory=list)

    def executed(self, kind: Kind | None = None) -> float:
        return sum(
            visits.mean * sum(not kind or kind in kinds_of(line) for line in block.lines)
            for block, visits in self.blocks
        )


def machine_code(
    pipeline: hl.Pipeline,
    target: hl.Target,
    lowered: Lowered,
    values: Scope,
    embedded: Iterable[Node],
) -> MachineCode | None:
    """None for a target other than x86-64 and 64-bit Arm, or whose loops cannot be counted.

    `values` has the scalar inputs, and the mins, extents and strides of all Buffers. The
    `embedded` ones are passed in like any other, as under the JIT, since a skeleton has no globals.
    """
    if target.bits != 64 or target.arch not in (hl.TargetArch.X86, hl.TargetArch.ARM):
        return None
    arguments = [*pipeline.infer_arguments(), *map(_as_input, embedded)]
    ir, assembly = _compile(pipeline, arguments, target)
    buffers = [each for output in pipeline.outputs() for each in output.output_buffers()]
    passed = [_argument(each, values) for each in (*arguments, *map(hl.Argument, buffers))]
    if not (counted := run_skeleton(ir, [bits for bits, _ in passed])):
        return None
    names = {each.name for each in lowered.root.walk() if isinstance(each, For)}
    loops = _loops(carry_over(counted, read_blocks(assembly)), names)
    funcs = {}
    for func, (loop, stored) in _busiest(loops, lowered, values).items():
        own = [each for each in loops if (each.name or "").partition(".")[0] == func]
        funcs[func] = FuncCode(_instructions(own) if loop in own else None, _hot_loop(loop, stored))
    return MachineCode(target.to_string(), _instructions(loops), funcs)


def _as_input(buffer: Node) -> hl.Argument:
    element = hl.Type(hl.TypeCode(buffer.type.code), buffer.type.bits, 1)
    return hl.Argument(hl.ImageParam(element, buffer.dimensions, buffer.name))


def _compile(pipeline: hl.Pipeline, arguments: list[hl.Argument], target: hl.Target) -> list[str]:
    """The optimized IR, and the assembly that was made from it."""
    # Halide's warnings are printed when the pipeline is compiled to run.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        kinds = hl.OutputFileType.llvm_assembly, hl.OutputFileType.assembly
        paths = {kind: str(Path(folder, kind.name)) for kind in kinds}
        pipeline.compile_to(
            paths, arguments, ENTRY, target.with_feature(hl.TargetFeature.NoRuntime)
        )
        return [Path(path).read_text(encoding="utf-8", errors="replace") for path in paths.values()]


def _argument(argument: hl.Argument, values: Scope) -> tuple[int, Any]:
    """The bits to pass, and the memory that they point to."""
    name, kind = argument.name, argument.type
    if argument.kind == hl.ArgumentKind.InputScalar:
        number = (values[name]() if name in values else None) or 0
        if kind.is_float():
            number = np.array(number, f"f{kind.bytes()}").view(f"u{kind.bytes()}")
        return int(number) % 2**64, None
    parts = ("min", "extent", "stride")
    shape = [
        [values[f"{name}.{part}.{axis}"]() for part in parts] + [0]
        for axis in range(argument.dimensions)
    ]
    dimensions = np.array(shape, "i4")
    # A halide_buffer_t. Its host is never read, but a null one would make it a bounds query.
    buffer = np.array([0, 0, 4096, 0, len(shape) << 32, dimensions.ctypes.data, 0], "u8")
    return buffer.ctypes.data, (buffer, dimensions)


def _loops(visits: dict[Block, Visits], names: set[str]) -> list[_Loop]:
    """Those that run. One that Halide did not write, as to retry an atomic, joins its outer."""
    written = {
        block.header: name for block in reversed(visits) if (name := _loop_name(block, names))
    }
    written |= {b: name for b in visits if b.header is b and (name := _loop_name(b, names))}
    loops: dict[Block | str, _Loop] = {}
    for block, count in visits.items():
        if not count.most:
            continue
        header = block.header
        while header and header not in written:
            header = header.outer
        name = written[header] if header else _task_name(block.function, names)
        new = _Loop(name, visits[header or block].mean)
        loops.setdefault(header or block.function, new).blocks.append((block, count))
    return [*loops.values()]


def _loop_name(block: Block, names: set[str]) -> str | None:
    """Halide numbers a loop's first block, as in `3_for_f.s0.x`, and LLVM adds to the end."""
    spelled = (block.origin or "").strip('"').encode()
    label = re.sub(rb"\\(\w\w)", lambda code: bytes.fromhex(code[1].decode()), spelled).decode()
    found = re.fullmatch(r"\d+_for_(.*)", label)
    if not found or "preheader" in label:
        return None
    return max(filter(found[1].startswith, names), key=len, default=None)


def _task_name(function: str, names: set[str]) -> str | None:
    """The parallel loop whose body a function is. Halide puts its name in, spelled as C allows."""

    def in_c(name: str) -> str:
        dotless = name.replace(".", "_").replace("$", "__").encode()
        return re.sub(rb"\W", b"___", dotless).decode()

    _, found, ending = function.rpartition("_par_for_")
    return max((n for n in names if found and ending.startswith(in_c(n))), key=len, default=None)


def _instructions(loops: Iterable[_Loop]) -> int | None:
    least = most = 0.0
    for block, visits in (each for loop in loops for each in loop.blocks):
        length = len(block.lines) + sum(_CALLS.get(each, math.inf) for each in block.callees)
        length += _TASK * (block.origin == "entry" and block.function != ENTRY)
        copied = visits.copied_bytes / _BYTES_PER_INSTRUCTION * bool(block.callees)
        least += length * visits.least + copied
        length += sum(_CALLS[each] for each in filter(_OF_AN_ANGLE.fullmatch, block.callees))
        most += length * visits.most + copied
    return round((least + most) / 2) if most - least <= _MOST_DOUBT * (least + most) else None


def _busiest(loops: list[_Loop], lowered: Lowered, given: Scope) -> dict[str, tuple[_Loop, int]]:
    """For each Func: the busiest loop that stores it, and the values stored in one iteration."""
    kept = {loop.name for loop in loops}  # LLVM replaces some, as by a call to memset.
    iterations: dict[For, int] = {}
    stores: dict[For, Counter[str]] = defaultdict(Counter)
    for statement, place in Place.start(given).walk(lowered.root):
        if isinstance(statement, For) and statement.name in kept:
            iterations[statement] = sum(inside.times for _, inside in place.enter(statement))
        elif isinstance(statement, Store) and (stored := func_and_element(statement.name)):
            for around in [each for each in place.loops if each.name in kept][-1:]:
                stores[around][stored[0]] += place.times * statement.value.type.lanes
    busiest = {}
    for loop in sorted(loops, key=_Loop.executed):
        # Halide may copy a loop, for a border or a specialization, and all copies have one name.
        if copies := [
            each for each, count in iterations.items() if each.name == loop.name and count
        ]:
            origin = min(copies, key=lambda each: abs(iterations[each] - loop.iterations))
            for func, count in stores[origin].items():
                busiest[func] = loop, round(count / iterations[origin])
    return busiest


def _hot_loop(loop: _Loop, values: int) -> HotLoop:
    def each_time(kind: Kind | None = None) -> int:
        return round(loop.executed(kind) / loop.iterations)

    lines = []
    for block, _ in loop.blocks:
        lines += [f".L{block.label}:"] if block.label else []
        lines += [f"    {line.expandtabs(12)}" for line in block.lines]
    return HotLoop(
        loop=loop.name or "",
        iterations=round(loop.iterations),
        instructions=each_time(),
        values=values,
        spills=each_time("spill"),
        lane_moves=each_time("lane move"),
        multiply_adds=each_time("multiply-add"),
        atomics=each_time("atomic"),
        loads=each_time("load"),
        stores=each_time("store"),
        calls=sorted({callee for block, _ in loop.blocks for callee in block.callees}),
        assembly="\n".join(lines),
    )
