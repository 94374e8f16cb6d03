"""The moves that shape a GPU's blocks and threads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import zip_longest

from harness.analysis.diagnoses.evidence import FuncEvidence, LoopEvidence, StageEvidence, root_of
from harness.analysis.figures import Kernel
from harness.analysis.warps import WARP
from harness.schedule.directives import GUARD, LEVEL_VERBS, Var
from harness.schedule.editing import Calls
from harness.schedule.names import AXES, Names, is_implicit

GOOD_THREADS, _MOST_THREADS = 256, 1024


def thread_loops(stage: StageEvidence) -> list[LoopEvidence]:
    return stage.loops_of("gpu_thread", "gpu_lane")


def in_shared_memory(func: FuncEvidence) -> list[FuncEvidence]:
    return [each for each in func.inside if (gpu := each.figures.gpu) and gpu.memory == "shared"]


def free_axes(stage: StageEvidence) -> list[str]:
    """The arguments that it loops over, those of its threads first."""
    roots = (loop.root for loop in (*thread_loops(stage), *stage.loops))
    fused = (root_of(each.outer) for each in stage.model.splits if each.kind == "fuse")
    return [var for var in dict.fromkeys([*roots, *fused]) if var in stage.func.args]


def inner_var(calls: Calls, loop: Var, names: Names) -> Var:
    name = AXES[int(loop.name[1:]) % 4] if is_implicit(loop.name) else loop.name
    return calls.new_var(f"{names.shown_var(name).replace('.', '')}i", loop.reduces)


def good_tile(stage: StageEvidence, axes: Sequence[str] = (), margin: int = 0) -> dict[str, int]:
    """Its size along each axis, with room for the `margin` that a producer adds along the first."""
    axes = axes or free_axes(stage)[:2]
    width, *others = [GOOD_THREADS] if len(axes) == 1 else [WARP, GOOD_THREADS // WARP, 1]
    width += WARP // 2 - (margin + WARP // 2) % WARP
    return dict(zip(axes, [width, *others], strict=False))


def _tiled_axes(stage: StageEvidence) -> list[str]:
    """Those of its threads, if all that it has is one `gpu_tile`."""
    threads, splits = thread_loops(stage), {each.inner: each for each in stage.model.splits}
    tiled = [splits[loop.model.var].old for loop in threads if loop.model.var in splits]
    return tiled if len(tiled) == len(threads) == len(splits) else []


def retiled(stage: StageEvidence, tile: dict[str, int]) -> Calls:
    """A draft with a thread for each point of a tile."""
    calls = stage.draft()
    if not tile or _tiled_axes(stage) != [*tile]:
        return gpu_tile(calls, stage, tile)
    for loop, size in zip(thread_loops(stage), tile.values(), strict=True):
        calls.resplit(loop.var.name, size)
    return calls


def with_good_blocks(stage: StageEvidence, kernel: Kernel) -> Calls:
    """A draft in which a block has whole warps, once its producers have widened it."""
    own = next((loop.model.extent for loop in thread_loops(stage)), 0)
    is_its_kernel = kernel.func == stage.func.name
    margin = kernel.threads[0] - own if is_its_kernel and kernel.threads and own else 0
    return retiled(stage, good_tile(stage, _tiled_axes(stage), margin))


def gpu_tile(calls: Calls, like: StageEvidence, tile: dict[str, int] | None = None) -> Calls:
    """In place of the loops that `calls` gives a stage, or a copy of it. Producers move along."""
    func, tile = like.func, tile or good_tile(like)
    if not any(each.verb == "rfactor" for each in calls.own):
        calls.without_loops()
    if not tile:
        return calls.gpu_single_thread()
    outer = [*map(Var, tile)]
    inner = [inner_var(calls, each, func.run.names) for each in outer]
    extents = dict(zip(func.args, func.traced.extents, strict=False))
    fit = all(extents.get(axis, 0) >= size for axis, size in tile.items())
    calls.tile(outer, outer, inner, [*tile.values()], "Auto" if fit and not calls.stage else GUARD)
    others = [Var(each) for each in free_axes(like) if each not in tile]
    calls.mark("gpu_threads", *inner).mark("gpu_blocks", *[*outer, *others][:3])
    for producer in func.inside:
        if (loop := producer.computed_at) and loop.stage is like:
            moved = Calls(calls.schedule, producer.halide_name).remove(*LEVEL_VERBS["store"])
            moved.level("compute", calls.func, (outer if loop.kind == "gpu_block" else inner)[0])
    return calls


def in_steps(calls: Calls, loops: Sequence[Var], block: Sequence[int], names: Names) -> Calls:
    """Has a block's threads go over a region that is larger than the block."""
    for loop in loops:
        calls.serial(loop)
    inner = [inner_var(calls, each, names) for each in loops]
    return calls.tile(loops, loops, inner, block[: len(loops)], GUARD).mark("gpu_threads", *inner)


def fits(extents: Sequence[int], block: Sequence[int]) -> bool:
    """Whether a thread for each point would leave the block about as large as it is."""
    grown = math.prod(map(max, zip_longest(extents, block, fillvalue=1)))
    return all(extents) and grown <= min(1.5 * math.prod(block), _MOST_THREADS)
