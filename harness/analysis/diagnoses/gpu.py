"""Whether a GPU schedule has blocks that can be launched, and that keep their threads busy."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from harness.analysis.diagnoses import gpu_moves as moves
from harness.analysis.diagnoses.evidence import FuncEvidence, StageEvidence, reachable
from harness.analysis.diagnoses.gpu_sums import is_partial
from harness.analysis.diagnoses.rule import Found, rule
from harness.analysis.figures import Kernel
from harness.analysis.warps import WARP
from harness.schedule.editing import Calls, power_of_two
from harness.wording import byte_size, count, percent, plural, shape

_MANY_IDLE = 0.25
_SMALLEST_KERNEL = 0.05
"""Of the cost of the run. Threads that a smaller one wastes do not matter."""
_MUCH_ON_THE_CPU = 0.25
_ANY = 2**31 - 1


class _Limits(NamedTuple):
    api: str
    threads: int
    sides: tuple[int, int, int]
    grid: tuple[int, int, int]
    shared_bytes: int


# OpenCL and Vulkan leave them to the device, and have those that common devices reach.
_LIMITS = {
    "cuda": _Limits("CUDA", 1024, (1024, 1024, 64), (_ANY, 65535, 65535), 48 << 10),
    "metal": _Limits("Metal", 1024, (1024, 1024, 1024), (_ANY, _ANY, _ANY), 32 << 10),
    "d3d12compute": _Limits("Direct3D", 1024, (1024, 1024, 64), (65535,) * 3, 32 << 10),
    "opencl": _Limits("OpenCL", 1024, (1024, 1024, 64), (_ANY, _ANY, _ANY), 32 << 10),
    "vulkan": _Limits("Vulkan", 1024, (1024, 1024, 64), (65535,) * 3, 32 << 10),
    "webgpu": _Limits("WebGPU", 256, (256, 256, 64), (65535,) * 3, 16 << 10),
}


def _limits(func: FuncEvidence) -> _Limits:
    gpu = func.run.trace.note.gpu
    return _LIMITS.get(gpu.api if gpu else "", _LIMITS["cuda"])


@rule(is_fatal=True)
def too_many_threads(func: FuncEvidence) -> Iterator[Found]:
    limits = _limits(func)
    for kernel, stage in func.kernels:
        if (threads := math.prod(kernel.threads or ())) > limits.threads:
            text = f"A block of {stage.title} has {plural(threads, 'thread')}."
            text += f" {limits.api} allows {count(limits.threads)}."
            yield Found(text, 1, _smaller_blocks(kernel, stage))


@rule(is_fatal=True)
def past_limit(func: FuncEvidence) -> Iterator[Found]:
    limits = _limits(func)
    for kernel, stage in func.kernels:
        block, loops = kernel.threads or [], [loop.var for loop in stage.loops_of("gpu_block")]
        for axis, side, most in zip("xyz", block, limits.sides, strict=False):
            if side > most and math.prod(block) <= limits.threads:
                text = f"A block of {stage.title} has {count(side)} threads along {axis}."
                text += f" {limits.api} allows {count(most)}."
                yield Found(text, 1, _smaller_blocks(kernel, stage))
        for at, (side, most) in enumerate(zip(kernel.blocks or (), limits.grid, strict=False)):
            if side > most:
                text = f"{stage.title} has {count(side)} blocks along {'xyz'[at]}."
                fix = stage.draft()
                if 0 < at < len(loops) and limits.grid[0] == _ANY:
                    fix.serial(loops[at]).call("fuse", loops[0], loops[at], loops[0])
                yield Found(f"{text} {limits.api} allows {count(most)}.", 1, fix)


def _smaller_blocks(kernel: Kernel, stage: StageEvidence) -> Calls:
    """Where a stage's own tile is modest, the producer with the most threads is to blame."""
    tile = [loop.model.extent for loop in moves.thread_loops(stage)]
    producing = (each for func in moves.in_shared_memory(stage.func) for each in func.stages)
    threads = filter(None, (moves.thread_loops(each)[: min(len(tile), 2)] for each in producing))
    most = max(threads, key=lambda loops: math.prod(loop.extent for loop in loops), default=None)
    if most and 0 < math.prod(tile) <= moves.GOOD_THREADS:
        loops = [loop.var for loop in most]
        return moves.in_steps(most[0].stage.draft(), loops, tile, stage.func.run.names)
    return moves.with_good_blocks(stage, kernel)


@rule(is_fatal=True)
def too_much_shared(func: FuncEvidence) -> Iterator[Found]:
    limits, shared = _limits(func), moves.in_shared_memory(func)
    for kernel, stage in func.kernels if shared else ():
        if (needed := kernel.shared_bytes or 0) > limits.shared_bytes:
            largest = max(shared, key=lambda each: math.prod(each.figures.storage or [0]))
            text = (
                f"A block of {stage.title} needs {byte_size(needed)} of shared memory, most of it "
                f"for {largest.name}. {limits.api} allows {byte_size(limits.shared_bytes)}."
            )
            apart = moves.gpu_tile(largest.placed(compute=None), largest.stages[0])
            fix = _lower_tiles(stage, limits.shared_bytes / needed) or apart
            yield Found(text, 1, fix, blames=largest)


def _lower_tiles(stage: StageEvidence, part: float) -> Calls | None:
    """Of at most this part of their height, with some room left for margins."""
    for loop in reversed(stage.loops_of("gpu_block")):
        if loop.split and (most := int(loop.split.factor * part * 0.9)) >= 4:
            return stage.draft().resplit(loop.split.inner, power_of_two(most))
    return None


@rule()
def partial_warp(func: FuncEvidence) -> Iterator[Found]:
    for kernel, stage in func.kernels if func.whole_share >= _SMALLEST_KERNEL else ():
        threads = math.prod(kernel.threads or ())
        if (spare := -threads % WARP) and threads * math.prod(kernel.blocks or ()) > WARP:
            text = (
                f"A block of {stage.title} has {plural(threads, 'thread')}, which is no multiple "
                f"of {WARP}, so its last warp wastes {spare}."
            )
            share = func.whole_share * spare / (threads + spare)
            yield Found(text, share, moves.with_good_blocks(stage, kernel))


@rule(lowers=lambda run, _: sum(kernel.idle_share or 0 for kernel in run.kernels or ()))
def idle_threads(func: FuncEvidence) -> Iterator[Found]:
    for kernel, stage in func.kernels if func.whole_share >= _SMALLEST_KERNEL else ():
        idle = kernel.idle_share or 0
        if idle >= _MANY_IDLE and (first := next(_reasons_to_idle(kernel, stage), None)):
            reason, fix = first
            text = f"{percent(idle)} of the threads of {stage.title} idle, over its stages."
            yield Found(f"{text} {reason}", func.whole_share * idle, fix)


def _reasons_to_idle(kernel: Kernel, stage: StageEvidence) -> Iterator[tuple[str, Calls]]:
    """Each with its fix, the likeliest first."""
    func, block, names = stage.func, kernel.threads or [], stage.func.run.names
    tile = [loop.extent or 1 for loop in moves.thread_loops(stage)]
    producers = moves.in_shared_memory(func)
    stages = 1 + sum(len(each.stages) for each in producers)
    for each in producers:
        threads, calls = moves.thread_loops(each.main_stage), each.main_stage.draft()
        free = [loop for loop in each.main_stage.loops_of("serial") if not loop.var.reduces]
        chosen = (threads or free)[: min(len(tile), 2) or 2]
        loops, extents = [loop.var for loop in chosen], [loop.extent for loop in chosen]
        # In steps, a large stage takes more slots itself, and leaves each other stage fewer.
        steps = math.prod(-(-a // b) for a, b in zip(extents, tile, strict=False))
        slots = (stages - 1 + steps) * math.prod(tile)
        if math.prod(extents) != 1 and not threads:
            reason = f"One thread computes all of {each.name} while the others wait."
            if moves.fits(extents, block) or not tile:
                yield reason, calls.mark("gpu_threads", *loops)
            else:
                yield reason, moves.in_steps(calls, loops, block, names)
        elif steps > 1 and len(each.stages) == 1 and slots <= 0.8 * stages * math.prod(block):
            reason = f"{each.name} needs {shape(extents)}, and {func.name} only {shape(tile)}."
            yield reason, moves.in_steps(calls, loops, tile, names)
    if any(is_partial(each, func) for each in producers):
        return  # One thread has to combine them.
    if tile and math.prod(tile) < min(math.prod(block), moves.GOOD_THREADS / 2):
        reason = f"Its producers grow a block of {shape(tile)} to {shape(block[: len(tile)])}."
        yield reason, moves.with_good_blocks(stage, kernel)
    # What is left may be the price of stages of different sizes, which nothing mends.
    points = dict(zip(func.args, func.traced.extents, strict=False))
    covered = math.prod([*map(stage.model.period, func.args), *(kernel.blocks or ())])
    overhangs = math.prod(points.values()) <= (1 - _MANY_IDLE) * covered
    if not producers or (overhangs and any(split.is_guarded for split in stage.model.splits)):
        fitted = {axis: min(size, points[axis]) for axis, size in moves.good_tile(stage).items()}
        reason = f"Its tiles do not fit its {shape(func.traced.extents)} points."
        yield reason, moves.retiled(stage, fitted)


@rule()
def left_on_cpu(func: FuncEvidence) -> Iterator[Found]:
    order = func.run.warps.order if func.run.warps else []
    # Without a level at the root, it goes where the Func that it is computed in goes.
    if (func.traced.index, False) not in order or not func.has_level or func.computed_at:
        return
    launched = {func.run.funcs[number] for number, on_gpu in order if on_gpu}
    before = reachable([func], lambda each: each.callees)
    after = reachable([func], lambda each: each.callers)
    only_copies = func.model.only_loads or func.model.extern
    if func in launched:
        where = "and another of its stages on the GPU"
    elif launched & before and launched & after:
        where = "between two kernels"
    elif func.share_of_values >= _MUCH_ON_THE_CPU and not only_copies:
        where = "beside a kernel"
    else:
        return
    if stage := next((each for each in func.stages if not _is_on_the_gpu(each)), None):
        text = f"{stage.title} runs on the CPU {where}, so its values are copied across."
        yield Found(text, max(func.whole_share, 0.5), moves.gpu_tile(stage.draft(), stage))


def _is_on_the_gpu(stage: StageEvidence) -> bool:
    loops = (loop for each in stage.model.variants() for loop in each.loops)
    return any(loop.kind.startswith("gpu") for loop in loops)
