"""Whether a GPU schedule uses its memory and its threads well."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from harness.analysis.diagnoses.evidence import Evidence, diagnosis, model, stage_name, variable
from harness.analysis.diagnoses.machine import axis_of, innermost_of, main_stage, scattered
from harness.analysis.figures import Diagnosis, Kernel
from harness.analysis.warps import BANKS, WARP, WORD_BYTES, Route, Traffic, Warps, ways
from harness.trace.model import Trace, TracedFunc
from harness.trace.schedule import Loop, Stage
from harness.wording import byte_size, count, percent, plural, shape

_MOST_THREADS, _MOST_SHARED_BYTES = 1024, 48 << 10
_GOOD_THREADS = 256
_MANY_IDLE = 0.25
_WASTEFUL = 2
"""Times the least sectors, or times two. A row that starts in the middle of one costs less."""


def diagnose(evidence: Evidence, trace: Trace, warps: Warps | None) -> Iterator[Diagnosis]:
    funcs = {func.name: func for func in evidence.computed}
    for kernel in evidence.figures.kernels or ():
        func = funcs.get(kernel.func)
        if func and kernel.threads and 0 <= kernel.stage < len(func.stages):
            yield from _block(kernel, math.prod(kernel.threads), func, evidence)
    if not warps or not all(func.note for func in trace.funcs):
        return
    for route, traffic in warps.traffic.items():
        own = evidence.of(trace.funcs[route.func]).gpu
        wasteful = traffic.cost >= _WASTEFUL * max(traffic.least, 2 * traffic.accesses)
        if own and own.memory == "global" and wasteful:
            yield from _uncoalesced(route, traffic, trace, evidence)
    for func in evidence.computed:
        if (own := evidence.of(func).gpu) and own.memory == "shared":
            yield from _bank_conflicts(func, warps, evidence)
    yield from _left_on_the_cpu(warps.order, trace, evidence)


def _thread_loops(stage: Stage) -> list[Loop]:
    return [loop for loop in stage.loops if loop.kind in ("gpu_thread", "gpu_lane")]


def _vars(func: TracedFunc) -> list[str]:
    """As a schedule names them. An input and its wrappers have only Halide's implicit ones."""
    args = model(func).args or [f"_{at}" for at in range(func.dimensions or 1)]
    return [f"hl.{arg}" if arg[1:].isdecimal() and arg[0] == "_" else arg for arg in args]


def _block(
    kernel: Kernel, threads: int, func: TracedFunc, evidence: Evidence
) -> Iterator[Diagnosis]:
    stage, share = func.stages[kernel.stage], evidence.whole_share(func)
    tile = [loop.extent for loop in _thread_loops(stage)] or [1]
    opening = f"A block of {kernel.title} has {plural(threads, 'thread')}"

    def found(cause: str, text: str, extents: Sequence[int], share: float) -> Diagnosis:
        name = stage_name(func, kernel.stage)
        advice = f"Give {name} tiles of {shape(extents)} threads."
        return diagnosis(func, cause, text, advice, share, "gpu_")

    margins = [have - own for have, own in zip(kernel.threads or (), tile, strict=False)]
    margins = margins if all(tile) else [0] * len(tile)
    good = [_GOOD_THREADS] if len(tile) == 1 else [WARP, _GOOD_THREADS // WARP, 1][: len(tile)]
    # Leave room for the margin that a producer adds to the block.
    good[0] -= margins[0] if margins[0] < good[0] // 2 else 0
    if threads > _MOST_THREADS:
        text = f"{opening}. A GPU refuses to launch more than {count(_MOST_THREADS)}."
        yield found("too_many_threads", text, good, 1)
    elif threads % WARP and threads * math.prod(kernel.blocks or ()) > WARP:
        spare = -threads % WARP
        text = f"{opening}, which is no multiple of {WARP}, so its last warp wastes {spare}."
        yield found("partial_warp", text, good, share * spare / (threads + spare))

    inside = [(each, evidence.of(each)) for each in evidence.inside(func)]
    shared = [(each, own) for each, own in inside if own.gpu and own.gpu.memory == "shared"]
    if (kernel.shared_bytes or 0) > _MOST_SHARED_BYTES and shared:
        largest = max(shared, key=lambda pair: math.prod(pair[1].storage or [0]))[0]
        text = (
            f"A block of {kernel.title} needs {byte_size(kernel.shared_bytes)} of shared memory, "
            f"most of it for {largest.name}. CUDA allows {byte_size(_MOST_SHARED_BYTES)}."
        )
        advice = f"Give {variable(func)} smaller tiles, or {variable(largest)} its own kernel."
        yield diagnosis(largest, "too_much_shared", text, advice, 1, "compute_")
    if (idle := kernel.idle_share or 0) >= _MANY_IDLE:
        text = f"{percent(idle)} of the threads of {kernel.title} idle, over its stages."
        alone = [f for f, _ in shared if not _thread_loops(main_stage(f, evidence)[1])]
        if alone:
            names, (number, _) = _vars(alone[0])[: len(tile)], main_stage(alone[0], evidence)
            advice = f"{stage_name(alone[0], number)}.gpu_threads({', '.join(names)})"
            text += f" One thread computes all of {alone[0].name} while the others wait."
        elif any(margins) or len(shared) > 1:
            text += " All stages share one block, which is as large as the largest needs."
            advice = f"Split the largest stage of {variable(func)} over {shape(tile)} threads."
        else:
            advice = f"Choose tiles that fit the {shape(func.extents)} points of {variable(func)}."
        yield diagnosis(func, "idle_threads", text, advice, share * idle, "gpu_")


def _uncoalesced(
    route: Route, traffic: Traffic, trace: Trace, evidence: Evidence
) -> Iterator[Diagnosis]:
    func, touched = trace.funcs[route.producing], trace.funcs[route.func]
    if not func.stores:
        return
    number, stage = main_stage(func, evidence)
    text = (
        f"A warp of {func.name} touches {traffic.cost / traffic.accesses:.3g} sectors in each "
        f"{'store' if route.stores else 'load'} of {touched.name}, where "
        f"{traffic.least / traffic.accesses:.3g} would hold the values."
    )
    share = (traffic.cost - traffic.least) / (evidence.figures.sectors or traffic.cost)
    loops, inner, args = _thread_loops(stage), innermost_of(touched), model(func).args
    indices = [index[inner] for f, index in evidence.reads(stage) if f is touched and index[inner:]]
    along = inner if touched is func else next((i.axis for i in indices if i), -1)
    axis = axis_of(func, loops[0]) if loops else None
    name = stage_name(func, number)
    if along == axis and (touched is func or all(i and i.scale == 1 for i in indices)):
        within = stage.loops[: stage.loops.index(loops[0])]
        own = next((loop for loop in within if axis_of(func, loop) == axis), None)
        if own and own.kind != "vectorized":
            text += f" Each thread takes several neighbours along {args[along]}, one at a time."
            advice = f"Split {name} so that the points of one thread lie a block's width apart."
            advice = f"{name}.vectorize({own.name})" if own.extent in (2, 4) else advice
        else:
            text += f" Too few of its threads are neighbours along {args[along]}."
            advice = f"Give {name} {WARP} threads along {args[along]}."
    elif (
        axis is not None
        and along not in (-1, axis)
        and scattered(func, stage, along, evidence) < scattered(func, stage, axis, evidence)
    ):
        text += f" With its threads along {args[along]} they would coalesce."
        better = next((loop for loop in loops if axis_of(func, loop) == along), None)
        advice = (
            f"{name}.reorder({better.name}, {loops[0].name})"
            if better
            else f"Make {args[along]} the first of {name}'s gpu_threads."
        )
    else:
        names = _vars(touched)
        text += f" They would coalesce along dimension {inner} of {touched.name}."
        blocks = [
            (host, loop)
            for host, _, loop in [
                *((func, stage, loop) for loop in stage.loops),
                *evidence.loops_around(model(func).compute_at),
            ]
            if loop.kind == "gpu_block"
        ]
        if route.stores or not blocks:
            advice = f"Put the threads that use {variable(touched)} along its dimension {inner}."
        else:
            threads = ", ".join([names[inner], *(n for n in names if n != names[inner])][:2])
            advice = (
                f"{variable(touched)}.in_({variable(func)})"
                f".compute_at({variable(blocks[0][0])}, {blocks[0][1].name}).gpu_threads({threads})"
            )
    yield diagnosis(func, "uncoalesced", text, advice, share, "gpu_")


def _bank_conflicts(func: TracedFunc, warps: Warps, evidence: Evidence) -> Iterator[Diagnosis]:
    """Try each padding of its rows on the worst access of each kind."""
    traffic = [each for route, each in warps.traffic.items() if route.func == func.index]
    cost, least = sum(t.cost for t in traffic), sum(t.least for t in traffic)
    storage, inner = evidence.of(func).storage, innermost_of(func)
    if cost < 1.25 * least or not traffic or not storage or not storage[inner]:
        return
    row, size, var = storage[inner], func.types[0].bytes, _vars(func)[inner]

    def worst_with(padding: int) -> int:
        moved = (np.array(t.worst_offsets) for t in traffic)
        return max(int(ways(0 * at, (at + at // row * padding) * size)[0]) for at in moved)

    padding = min(range(BANKS * WORD_BYTES // size), key=worst_with)
    text = f"A warp asks one bank for up to {max(t.worst for t in traffic)} words of {func.name}."
    if padding:
        left = worst_with(padding)
        outcome = "removes the conflict" if left == 1 else f"leaves {left}"
        text += f" Padding its rows from {row} to {row + padding} {outcome}."
        advice = f"{variable(func)}.align_storage({var}, {row + padding})"
    else:
        text += " No padding of its rows helps."
        advice = f"Have neighbouring threads use neighbouring {var} of {variable(func)}."
    every = sum(each.cost for each in warps.traffic.values())
    yield diagnosis(func, "bank_conflicts", text, advice, (cost - least) / every, "compute_")


def _left_on_the_cpu(
    order: Sequence[tuple[int, bool]], trace: Trace, evidence: Evidence
) -> Iterator[Diagnosis]:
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

    for func in (trace.funcs[number] for number, on_gpu in order if not on_gpu):
        level = model(func).compute_at
        if (level and level.func) or not (level or func.role == "output"):
            continue  # It goes where the Func that it is computed in goes.
        stages = [at for at, s in enumerate(func.stages) if not _on_the_gpu(s)]
        mixed = func.index in launched
        if stages and (mixed or (beside_a_kernel(func, True) and beside_a_kernel(func, False))):
            name = stage_name(func, stages[0])
            where = "and another of its stages on the GPU" if mixed else "between two kernels"
            text = f"{name} runs on the CPU {where}, so its values are copied across."
            pure = [loop.name for loop in func.stages[stages[0]].loops if not loop.reduces][:2]
            sizes = [WARP, _GOOD_THREADS // WARP] if len(pure) == 2 else [_GOOD_THREADS]
            arguments = ", ".join(map(str, [*pure, *(f"{var}i" for var in pure), *sizes]))
            advice = f"{name}.gpu_tile({arguments})" if pure else f"{name}.gpu_single_thread()"
            yield diagnosis(func, "left_on_cpu", text, advice, max(evidence.whole_share(func), 0.5))


def _on_the_gpu(stage: Stage) -> bool:
    return any(loop.kind.startswith("gpu") for each in stage.variants() for loop in each.loops)
