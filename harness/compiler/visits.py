"""Works out how often each block of the assembly runs, by running the skeleton of its IR.

LLVM turns most loops of a skeleton into a multiplication, so any size takes about the same time.
"""

from __future__ import annotations

import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from harness.compiler.assembly import Block
from harness.compiler.skeleton import BRANCH, Skeleton


class Visits(NamedTuple):
    """How often a block runs. The first two differ where data decides a branch."""

    least: float
    most: float
    copied_bytes: int = 0
    """What all of its calls to memset and memcpy write."""

    @property
    def mean(self) -> float:
        return (self.least + self.most) / 2


_NEVER, _BY_MEAN = Visits(0, 0), attrgetter("mean")
_MOST_BRANCHES = 500_000_000  # About three seconds.
_SWEEPS = 3  # The text's order is nearly that of the flow, so the counts settle at once.


def run_skeleton(ir: str, arguments: Sequence[int]) -> dict[tuple[str, str], Visits] | None:
    """By function and block of the IR, or None if the skeleton gives up.

    Each argument is the bits of a scalar, or the address of a Buffer.
    """
    skeleton = Skeleton(ir)
    engine = _compile(skeleton.text)
    start = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)(engine.get_function_address("start"))
    address = engine.get_global_value_address
    counters = (ctypes.c_int64 * 2 * len(skeleton.blocks)).from_address(address("counters"))
    fuel, slots, runs = ctypes.c_int64.from_address(address("fuel")), np.array(arguments, "u8"), []
    for data in (0, 1):
        ctypes.memset(address("data"), data, 256)
        ctypes.memset(counters, 0, ctypes.sizeof(counters))
        fuel.value = _MOST_BRANCHES
        start(slots.ctypes.data)
        if fuel.value < 0:
            return None
        runs.append(np.array(counters))
    least, most = np.min(runs, 0).tolist(), np.max(runs, 0).tolist()
    return {key: Visits(least[at][0], *most[at]) for at, key in enumerate(skeleton.blocks)}


def _compile(text: str) -> llvm.ExecutionEngine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()  # Without them, float16 needs a library.
    host = llvm.Target.from_default_triple()
    machine = host.create_target_machine(features=features, opt=0, jit=True)
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(_with_fuel(str(module))), machine)
    engine.finalize_object()
    return engine


def _with_fuel(text: str) -> str:
    """Each branch that LLVM has left burns fuel, and returns once there is none."""

    def burn(branch: re.Match[str]) -> str:
        (condition, taken, other), way = branch.groups(), f"%--way.{branch.start()}"
        return (
            f"{way} = call i8 @burn(i1 {condition})\n"
            f"switch i8 {way}, label %--spent [i8 1, label {taken} i8 0, label {other}]"
        )

    def guard(function: re.Match[str]) -> str:
        result = "void" if function[1] == "void" else f"{function[1]} 0"
        return f"{BRANCH.sub(burn, function[0])[:-1]}--spent:\n  ret {result}\n}}"

    unannotated = re.sub(r"(?m)^attributes .*| #\d+", "", text)
    return re.sub(r"(?ms)^define [^@\n]*?(\w+) @.*?^\}", guard, unannotated)


def carry_over(counted: dict[tuple[str, str], Visits], blocks: list[Block]) -> dict[Block, Visits]:
    """The first block that was made from one of the IR runs as often as that does. The back end
    adds others, to set a loop up or to turn a select into a branch. Those share what flows in.
    """
    before: dict[Block, list[Block]] = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            before[successor].append(block)
    known: dict[Block, Visits] = {}
    for block in blocks:
        first = block.header is block or all(each.origin != block.origin for each in before[block])
        if any(callee.startswith("halide_error") for callee in block.callees):
            known[block] = _NEVER
        elif first and (key := (block.function, block.origin or "")) in counted:
            known[block] = counted[key]

    def nearest(start: Block, neighbours: Callable[[Block], list[Block]]) -> Iterator[Visits]:
        reached = [start]
        for block in reached:
            if block in known:
                yield known[block]
            else:
                reached += [each for each in neighbours(block) if each not in reached]

    def ceiling(block: Block) -> Visits:
        """It runs no more often than the known blocks before it, or those after it."""
        above = max(nearest(block, before.__getitem__), key=_BY_MEAN, default=_NEVER)
        below = max(nearest(block, attrgetter("successors")), key=_BY_MEAN, default=above)
        return min(above, below, key=_BY_MEAN)

    ceilings = {block: ceiling(block) for block in blocks if block not in known}
    visits = known | ceilings

    def outflow(block: Block) -> float:
        """A block that branches to itself retries an atomic, which takes another thread."""
        return sum(ceilings.get(way, _NEVER).mean for way in block.successors if way is not block)

    def share(block: Block) -> float:
        """How much of its ceiling flows in. A branch feeds targets by their ceilings."""
        return sum(visits[each].mean / outflow(each) for each in before[block] if each is not block)

    for _ in range(_SWEEPS):
        for block, most in ceilings.items():
            part = min(share(block), 1) if most.mean else 0
            visits[block] = Visits(part * most.least, part * most.most)
    return {block: visits[block] for block in blocks}
