"""Whether a GPU schedule uses its blocks and threads well."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from harness.analysis.diagnoses.evidence import (
    GUARDING_TAILS,
    Cause,
    Evidence,
    main_stage,
    model,
    stage_name,
    var_of,
)
from harness.analysis.diagnoses.gpu_limits import refusals
from harness.analysis.diagnoses.gpu_memory import bank_conflicts, uncoalesced
from harness.analysis.diagnoses.gpu_moves import (
    GOOD_THREADS,
    fits,
    free_axes,
    good_tile,
    gpu_tile,
    in_shared_memory,
    in_steps,
    margin_of,
    thread_loops,
)
from harness.analysis.diagnoses.gpu_sums import extra_kernel, is_partial, serial_reduction
from harness.analysis.diagnoses.machine import (
    extent_of,
)
from harness.analysis.figures import Kernel
from harness.analysis.warps import WARP, Warps
from harness.schedule.editing import Calls
from harness.schedule.model import Stage
from harness.trace.model import TracedFunc
from harness.wording import percent, plural, shape

_MANY_IDLE = 0.25
_SMALLEST_KERNEL = 0.05
"""Of the cost of the run. Threads that a smaller one wastes do not matter."""
_MUCH_ON_THE_CPU = 0.25
_WASTEFUL = 2
"""Times the least sectors, or times two. A row that starts in the middle of one costs less."""


def diagnose(evidence: Evidence, api: str, warps: Warps | None) -> Iterator[Cause]:
    funcs = {func.name: func for func in evidence.computed}
    for kernel in evidence.figures.kernels or ():
        func = funcs.get(kernel.func)
        if func and kernel.threads and 0 <= kernel.stage < len(func.stages):
            yield from refusals(kernel, func, api, evidence)
            yield from _partial_warp(kernel, func, evidence)
            yield from _idle_threads(kernel, func, evidence)
    stored = [func for func in evidence.computed if func.stores]
    sums = {c.func.index: c for func in stored for c in serial_reduction(func, evidence)}
    yield from sums.values()
    yield from (each for func in stored for each in extra_kernel(func, evidence))
    if not warps or not all(func.note for func in evidence.funcs):
        return
    for route, traffic in warps.traffic.items():
        own = evidence.of(evidence.funcs[route.func]).gpu
        wasteful = traffic.cost >= _WASTEFUL * max(traffic.least, 2 * traffic.accesses)
        if own and own.memory == "global" and wasteful and route.producing not in sums:
            yield from uncoalesced(route, traffic, evidence)
    for func in evidence.computed:
        if (own := evidence.of(func).gpu) and own.memory == "shared":
            yield from bank_conflicts(func, warps, evidence)
    yield from _left_on_the_cpu(warps.order, evidence)


def _partial_warp(kernel: Kernel, func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    threads, share = math.prod(kernel.threads or ()), evidence.whole_share(func)
    spare = -threads % WARP
    if spare and threads * math.prod(kernel.blocks or ()) > WARP and share >= _SMALLEST_KERNEL:
        text = (
            f"A block of {kernel.title} has {plural(threads, 'thread')}, which is no multiple of "
            f"{WARP}, so its last warp wastes {spare}."
        )
        margin = margin_of(kernel, func.stages[kernel.stage])
        fix = gpu_tile(evidence.draft(func, kernel.stage), evidence, margin=margin)
        yield Cause(func, "partial_warp", text, fix, share * spare / (threads + spare))


def _idle_threads(kernel: Kernel, func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    idle, block, stage = kernel.idle_share or 0, kernel.threads or [], func.stages[kernel.stage]
    if idle < _MANY_IDLE or evidence.whole_share(func) < _SMALLEST_KERNEL:
        return
    opening = f"{percent(idle)} of the threads of {kernel.title} idle, over its stages."

    def found(reason: str, fix: Calls) -> Cause:
        share = evidence.whole_share(func) * idle
        return Cause(func, "idle_threads", f"{opening} {reason}", fix, share)

    tile = [extent_of(func, stage, loop) or 1 for loop in thread_loops(stage)]
    producers = in_shared_memory(func, evidence)
    for each in producers:
        number, own = main_stage(each, evidence)
        free = [loop for loop in own.loops if loop.kind == "serial" and not loop.reduces]
        loops = (thread_loops(own) or free)[: min(len(tile), 2) or 2]
        names, extents = [*map(var_of, loops)], [extent_of(each, own, loop) for loop in loops]
        calls = evidence.draft(each, number)
        if math.prod(extents) != 1 and not thread_loops(own):
            plain = fits(extents, block) or not tile
            fix = (
                calls.mark("gpu_threads", *names)
                if plain
                else in_steps(calls, names, block, evidence)
            )
            reason = f"One thread computes all of {each.name} while the others wait."
            yield found(reason, fix)
            return
        # In steps, a large stage takes more slots itself, and leaves each other stage fewer.
        steps = math.prod(-(-a // b) for a, b in zip(extents, tile, strict=False))
        stages = 1 + sum(len(other.stages) for other in producers)
        slots = (stages - 1 + steps) * math.prod(tile)
        if steps > 1 and len(each.stages) == 1 and slots <= 0.8 * stages * math.prod(block):
            reason = f"{each.name} needs {shape(extents)}, and {func.name} only {shape(tile)}."
            yield found(reason, in_steps(calls, names, tile, evidence))
            return
    if any(is_partial(each, func) for each in producers):
        return  # One thread has to combine them.
    # What is left may be the price of stages of different sizes, which nothing mends.
    guarded = any(split.tail.startswith(GUARDING_TAILS) for split in stage.splits)
    covered = math.prod([*map(stage.period, model(func).args), *(kernel.blocks or ())])
    calls = evidence.draft(func, kernel.stage)
    if tile and math.prod(tile) < min(math.prod(block), GOOD_THREADS / 2):
        reason = f"Its producers grow a block of {shape(tile)} to {shape(block[: len(tile)])}."
        yield found(reason, gpu_tile(calls, evidence, margin=margin_of(kernel, stage)))
    elif not producers or (guarded and math.prod(func.extents) <= (1 - _MANY_IDLE) * covered):
        axes, points = (
            free_axes(func, stage)[:2],
            dict(zip(model(func).args, func.extents, strict=False)),
        )
        sizes = [
            min(size, points[axis]) for axis, size in zip(axes, good_tile(len(axes)), strict=True)
        ]
        reason = f"Its tiles do not fit its {shape(func.extents)} points."
        yield found(reason, gpu_tile(calls, evidence, axes, sizes))


def _left_on_the_cpu(order: Sequence[tuple[int, bool]], evidence: Evidence) -> Iterator[Cause]:
    """`order` has each Func that a kernel or the host stores, and whether it is a kernel."""
    launched = {number for number, on_gpu in order if on_gpu}

    def beside_a_kernel(func: TracedFunc, upstream: bool) -> bool:
        waiting, seen = [func], {func.index}
        while waiting:
            each = waiting.pop()
            callees = [evidence.named[name] for name in each.callees if name in evidence.named]
            others = callees if upstream else evidence.callers(each)
            waiting += [other for other in others if other.index not in seen]
            seen |= {other.index for other in others}
        return bool(launched & (seen - {func.index}))

    for func in (evidence.funcs[number] for number, on_gpu in order if not on_gpu):
        level = model(func).compute_at
        if (level and level.func) or not (level or func.role == "output"):
            continue  # It goes where the Func that it is computed in goes.
        stages = [at for at, s in enumerate(func.stages) if not _on_the_gpu(s)]
        share = evidence.whole_share(func)
        if func.index in launched:
            where = "and another of its stages on the GPU"
        elif beside_a_kernel(func, True) and beside_a_kernel(func, False):
            where = "between two kernels"
        elif evidence.share_of_values(func) >= _MUCH_ON_THE_CPU and _computes(func):
            where = "beside a kernel"
        else:
            continue
        if stages:
            name, fix = (
                stage_name(func, stages[0]),
                gpu_tile(evidence.draft(func, stages[0]), evidence),
            )
            text = f"{name} runs on the CPU {where}, so its values are copied across."
            yield Cause(func, "left_on_cpu", text, fix, max(share, 0.5))


def _computes(func: TracedFunc) -> bool:
    return not (model(func).only_loads or model(func).extern)


def _on_the_gpu(stage: Stage) -> bool:
    return any(loop.kind.startswith("gpu") for each in stage.variants() for loop in each.loops)
