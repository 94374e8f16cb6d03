"""The moves that shape a GPU's blocks and threads. Each adds to the draft that it is given."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest

from harness.analysis.diagnoses.evidence import GUARD, Evidence, model, root_of
from harness.analysis.figures import Kernel
from harness.analysis.warps import WARP
from harness.schedule.directives import LEVEL_VERBS, Var
from harness.schedule.editing import Calls
from harness.schedule.model import Loop, Stage
from harness.schedule.names import AXES, is_implicit
from harness.trace.model import TracedFunc

MOST_THREADS = 1024
GOOD_THREADS = 256


def thread_loops(stage: Stage) -> list[Loop]:
    return [loop for loop in stage.loops if loop.kind in ("gpu_thread", "gpu_lane")]


def in_shared_memory(func: TracedFunc, evidence: Evidence) -> list[TracedFunc]:
    inside = evidence.inside(func)
    return [each for each in inside if (gpu := evidence.of(each).gpu) and gpu.memory == "shared"]


def free_axes(func: TracedFunc, stage: Stage) -> list[str]:
    """The arguments that it loops over, those of its threads first."""
    roots = (root_of(loop.var) for loop in (*thread_loops(stage), *stage.loops))
    fused = (root_of(each.outer) for each in stage.splits if each.kind == "fuse")
    return [var for var in dict.fromkeys([*roots, *fused]) if var in model(func).args]


def inner_var(calls: Calls, loop: Var, evidence: Evidence) -> Var:
    name = AXES[int(loop.name[1:]) % 4] if is_implicit(loop.name) else loop.name
    return calls.new_var(f"{evidence.names.shown_var(name).replace('.', '')}i", loop.reduces)


def good_tile(axes: int, margin: int = 0) -> list[int]:
    """With room for the `margin` that a producer adds along x."""
    sizes = [GOOD_THREADS] if axes == 1 else [WARP, GOOD_THREADS // WARP, 1][:axes]
    return [size - (margin + WARP // 2) % WARP + WARP // 2 for size in sizes[:1]] + sizes[1:]


def gpu_tile(
    calls: Calls,
    evidence: Evidence,
    axes: Sequence[str] | None = None,
    sizes: Sequence[int] | None = None,
    margin: int = 0,
    like: TracedFunc | None = None,
) -> Calls:
    """A thread for each point, in place of a stage's own loops. Its producers move along.

    A stage that the draft has made, or has taken the loops from, names the Func that it is `like`.
    """
    func = like or evidence.named[calls.func]
    stage = func.stages[calls.stage]
    threads, splits = thread_loops(stage), {split.inner: split for split in stage.splits}
    tiled = [splits[loop.var].old for loop in threads if loop.var in splits]
    is_plain = bool(tiled) and not like and len(tiled) == len(threads) == len(stage.splits)
    every = free_axes(func, stage)
    axes = axes or (tiled if is_plain else every[:2])
    sizes = sizes or good_tile(len(axes), margin)
    if is_plain and tiled == axes:
        for loop, size in zip(threads, sizes, strict=True):
            calls.resplit(loop.name, size)
        return calls

    if not any(each.verb == "rfactor" for each in calls.own):
        calls.without_loops()
    if not axes:
        return calls.gpu_single_thread()
    outer = [*map(Var, axes)]
    inner = [inner_var(calls, each, evidence) for each in outer]
    extents = dict(zip(model(func).args, func.extents, strict=False))
    fit = all(extents.get(axis, 0) >= size for axis, size in zip(axes, sizes, strict=True))
    calls.tile(outer, outer, inner, sizes, "Auto" if fit and not calls.stage else GUARD)
    calls.mark("gpu_threads", *inner).mark("gpu_blocks", *outer)
    calls.mark("gpu_blocks", *[Var(each) for each in every if each not in axes][: 3 - len(axes)])
    for producer in evidence.inside(func):
        loops = evidence.loops_around(model(producer).compute_at)
        if loops[0][:2] == (func, stage):
            moved = Calls(calls.schedule, producer.halide_name).remove(*LEVEL_VERBS["store"])
            per_block = loops[0][2].kind == "gpu_block"
            moved.level("compute", calls.func, (outer if per_block else inner)[0])
    return calls


def in_steps(calls: Calls, loops: Sequence[Var], block: Sequence[int], evidence: Evidence) -> Calls:
    """Has a block's threads go over a region that is larger than the block."""
    for loop in loops:
        calls.serial(loop)
    inner = [inner_var(calls, each, evidence) for each in loops]
    return calls.tile(loops, loops, inner, block[: len(loops)], GUARD).mark("gpu_threads", *inner)


def fits(extents: Sequence[int], block: Sequence[int]) -> bool:
    """Whether a thread for each point would leave the block about as large as it is."""
    grown = math.prod(map(max, zip_longest(extents, block, fillvalue=1)))
    return all(extents) and grown <= min(1.5 * math.prod(block), MOST_THREADS)


def margin_of(kernel: Kernel, stage: Stage) -> int:
    own = next((loop.extent for loop in thread_loops(stage)), 0)
    return kernel.threads[0] - own if kernel.threads and own else 0
