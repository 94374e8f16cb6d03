"""Whether a GPU schedule uses its memory and its threads well."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from harness.analysis.diagnoses.evidence import (
    GUARD,
    GUARDING_TAILS,
    Evidence,
    diagnosis,
    has_level,
    is_unnamed,
    loop_name,
    model,
    stage_name,
    variable,
)
from harness.analysis.diagnoses.machine import (
    axis_of,
    extent_of,
    innermost_of,
    main_stage,
    scattered,
    scatters,
)
from harness.analysis.figures import Diagnosis, Kernel
from harness.analysis.warps import BANKS, WARP, WORD_BYTES, Route, Traffic, Warps, ways
from harness.trace.model import TracedFunc
from harness.trace.schedule import Index, Loop, Stage
from harness.wording import byte_size, count, percent, plural, shape

_MOST_THREADS, _MOST_SHARED_BYTES = 1024, 48 << 10
_GOOD_THREADS = 256
_MANY_IDLE = 0.25
_SMALLEST_KERNEL = 0.05
"""Of the cost of the run. Threads that a smaller one wastes do not matter."""
_MUCH_ON_THE_CPU = 0.25
_WASTEFUL = 2
"""Times the least sectors, or times two. A row that starts in the middle of one costs less."""
_WASTEFUL_GATHER = 3
"""Where an index is not plain, a copy may hold far more than is read, so it must save more."""


def diagnose(evidence: Evidence, warps: Warps | None) -> Iterator[Diagnosis]:
    funcs = {func.name: func for func in evidence.computed}
    for kernel in evidence.figures.kernels or ():
        func = funcs.get(kernel.func)
        if func and kernel.threads and 0 <= kernel.stage < len(func.stages):
            yield from _block(kernel, func, evidence)
            yield from _idle_threads(kernel, func, evidence)
    if not warps or not all(func.note for func in evidence.funcs):
        return
    for route, traffic in warps.traffic.items():
        own = evidence.of(evidence.funcs[route.func]).gpu
        wasteful = traffic.cost >= _WASTEFUL * max(traffic.least, 2 * traffic.accesses)
        if own and own.memory == "global" and wasteful:
            yield from _uncoalesced(route, traffic, evidence)
    for func in evidence.computed:
        if (own := evidence.of(func).gpu) and own.memory == "shared":
            yield from _bank_conflicts(func, warps, evidence)
    yield from _left_on_the_cpu(warps.order, evidence)


def _thread_loops(stage: Stage) -> list[Loop]:
    return [loop for loop in stage.loops if loop.kind in ("gpu_thread", "gpu_lane")]


def _vars(func: TracedFunc) -> list[str]:
    """An input and its wrappers have only Halide's implicit ones."""
    return model(func).args or [f"_{at}" for at in range(func.dimensions or 1)]


def _new_vars(names: Sequence[str], beside: Sequence[Loop] = ()) -> list[str]:
    """Names for the inner loops of these."""
    taken = [loop.name for loop in beside]
    plain = ("xyzw"[int(name[1]) % 4] if re.fullmatch(r"_\d", name) else name for name in names)
    return [f"{name}t" if f"{name}i" in taken else f"{name}i" for name in plain]


def _call(verb: str, *arguments: object) -> str:
    return f"{verb}({', '.join(map(str, arguments))})"


def _gpu_tile(func: TracedFunc, number: int, margin: int = 0) -> str:
    """Blocks of a good shape, with room for the `margin` that a producer adds along x."""
    stage, name = func.stages[number], stage_name(func, number)
    threads, splits = _thread_loops(stage), {split.inner: split for split in stage.splits}
    free = [loop for loop in stage.loops if loop.kind in ("serial", "gpu_block")]
    old = [loop_name(loop) for loop in threads or free if threads or not loop.reduces]
    old = old if threads else [*dict.fromkeys(old)][:2]
    if not old:
        return f"{name}.gpu_single_thread()"
    sizes = [_GOOD_THREADS] if len(old) == 1 else [WARP, _GOOD_THREADS // WARP, 1][: len(old)]
    sizes[0] -= (margin + WARP // 2) % WARP - WARP // 2
    if not threads:
        inner = _new_vars(old, stage.loops)
        return f"{name}.{_call('gpu_tile', *old, *inner, *sizes)}"
    tiles = [splits[loop.var] for loop in threads if loop.var in splits]
    blocks = [loop for each in tiles if (loop := stage.loop(each.outer))]
    if [loop.kind for loop in blocks] != ["gpu_block"] * len(threads):
        return f"Give {name} tiles of {shape(sizes)} threads."
    whole, outer = [each.old.rpartition(".")[2] for each in tiles], [loop.name for loop in blocks]
    return f"{name}.{_call('gpu_tile', *whole, *(outer if outer != whole else ()), *old, *sizes)}"


def _in_steps(names: Sequence[str], block: Sequence[int], beside: Sequence[Loop] = ()) -> str:
    """Has a block's threads go over a region that is larger than the block."""
    inner, sizes = _new_vars(names, beside), block[: len(names)]
    cut = ("tile", *names, *inner) if names[1:] else ("split", *names, *names, *inner)
    return f"{_call(*cut, *sizes, GUARD)}.{_call('gpu_threads', *inner)}"


def _fits(extents: Sequence[int], block: Sequence[int]) -> bool:
    """Whether a thread for each point would leave the block about as large as it is."""
    grown = math.prod(map(max, zip_longest(extents, block, fillvalue=1)))
    return all(extents) and grown <= min(1.5 * math.prod(block), _MOST_THREADS)


def _margin(kernel: Kernel, stage: Stage) -> int:
    own = next((loop.extent for loop in _thread_loops(stage)), 0)
    return kernel.threads[0] - own if kernel.threads and own else 0


def _block(kernel: Kernel, func: TracedFunc, evidence: Evidence) -> Iterator[Diagnosis]:
    threads = math.prod(kernel.threads or ())
    opening = f"A block of {kernel.title} has {plural(threads, 'thread')}"
    advice = _gpu_tile(func, kernel.stage, _margin(kernel, func.stages[kernel.stage]))
    if threads > _MOST_THREADS:
        text = f"{opening}. A GPU refuses to launch more than {count(_MOST_THREADS)}."
        tile = [loop.extent for loop in _thread_loops(func.stages[kernel.stage])]
        if tile and 0 < math.prod(tile) <= _GOOD_THREADS:  # Then a producer is to blame.
            advice = _producer_in_steps(func, tile, evidence) or advice
        yield diagnosis(func, "too_many_threads", text, advice, 1, "gpu_")
    elif (
        threads % WARP
        and threads * math.prod(kernel.blocks or ()) > WARP
        and evidence.whole_share(func) >= _SMALLEST_KERNEL
    ):
        spare = -threads % WARP
        text = f"{opening}, which is no multiple of {WARP}, so its last warp wastes {spare}."
        share = evidence.whole_share(func) * spare / (threads + spare)
        yield diagnosis(func, "partial_warp", text, advice, share, "gpu_")

    shared = _in_shared_memory(func, evidence)
    if (kernel.shared_bytes or 0) > _MOST_SHARED_BYTES and shared:
        largest = max(shared, key=lambda each: math.prod(evidence.of(each).storage or [0]))
        text = (
            f"A block of {kernel.title} needs {byte_size(kernel.shared_bytes)} of shared memory, "
            f"most of it for {largest.name}. CUDA allows {byte_size(_MOST_SHARED_BYTES)}."
        )
        advice = f"Give {variable(func)} smaller tiles, or {variable(largest)} its own kernel."
        yield diagnosis(largest, "too_much_shared", text, advice, 1, "compute_")


def _in_shared_memory(func: TracedFunc, evidence: Evidence) -> list[TracedFunc]:
    inside = evidence.inside(func)
    return [each for each in inside if (gpu := evidence.of(each).gpu) and gpu.memory == "shared"]


def _producer_in_steps(func: TracedFunc, tile: Sequence[int], evidence: Evidence) -> str | None:
    """For the stage that asks for the most threads."""
    choices = []
    for each in _in_shared_memory(func, evidence):
        for number, stage in enumerate(each.stages):
            if loops := _thread_loops(stage)[: min(len(tile), 2)]:
                steps = _in_steps([*map(loop_name, loops)], tile, stage.loops)
                threads = math.prod(extent_of(each, stage, loop) for loop in loops)
                choices.append((threads, f"{stage_name(each, number)}.{steps}"))
    return max(choices)[1] if choices else None


def _idle_threads(kernel: Kernel, func: TracedFunc, evidence: Evidence) -> Iterator[Diagnosis]:
    idle, block, stage = kernel.idle_share or 0, kernel.threads or [], func.stages[kernel.stage]
    if idle < _MANY_IDLE or evidence.whole_share(func) < _SMALLEST_KERNEL:
        return
    opening = f"{percent(idle)} of the threads of {kernel.title} idle, over its stages."

    def found(reason: str, advice: str, blamed: TracedFunc = func) -> Diagnosis:
        share = evidence.whole_share(func) * idle
        made = diagnosis(blamed, "idle_threads", f"{opening} {reason}", advice, share, "gpu_")
        return replace(made, func=func.name)

    tile = [extent_of(func, stage, loop) or 1 for loop in _thread_loops(stage)]
    producers = _in_shared_memory(func, evidence)
    for each in producers:
        number, own = main_stage(each, evidence)
        free = [loop for loop in own.loops if loop.kind == "serial" and not loop.reduces]
        loops = (_thread_loops(own) or free)[: min(len(tile), 2) or 2]
        names, extents = [*map(loop_name, loops)], [extent_of(each, own, loop) for loop in loops]
        name = stage_name(each, number)
        if loops and not _thread_loops(own):
            plain = _fits(extents, block) or not tile
            advice = _call("gpu_threads", *names) if plain else _in_steps(names, block, own.loops)
            reason = f"One thread computes all of {each.name} while the others wait."
            yield found(reason, f"{name}.{advice}", each)
            return
        # In steps, a large stage takes more slots itself, and leaves each other stage fewer.
        steps = math.prod(-(-a // b) for a, b in zip(extents, tile, strict=False))
        stages = 1 + sum(len(other.stages) for other in producers)
        slots = (stages - 1 + steps) * math.prod(tile)
        if steps > 1 and len(each.stages) == 1 and slots <= 0.8 * stages * math.prod(block):
            reason = f"{each.name} needs {shape(extents)}, and {func.name} only {shape(tile)}."
            yield found(reason, f"{name}.{_in_steps(names, tile, own.loops)}", each)
            return
    # What is left may be the price of stages of different sizes, which nothing mends.
    guarded = any(split.tail.startswith(GUARDING_TAILS) for split in stage.splits)
    covered = math.prod([*map(stage.period, model(func).args), *(kernel.blocks or ())])
    if tile and math.prod(tile) < min(math.prod(block), _GOOD_THREADS / 2):
        reason = f"Its producers grow a block of {shape(tile)} to {shape(block[: len(tile)])}."
        yield found(reason, _gpu_tile(func, kernel.stage, _margin(kernel, stage)))
    elif not producers or (guarded and math.prod(func.extents) <= (1 - _MANY_IDLE) * covered):
        advice = f"Choose tiles that fit the {shape(func.extents)} points of {variable(func)}."
        yield found("Some threads have no point to compute.", advice)


def _uncoalesced(route: Route, traffic: Traffic, evidence: Evidence) -> Iterator[Diagnosis]:
    func, touched = evidence.funcs[route.producing], evidence.funcs[route.func]
    if not func.stores:
        return
    kernel = (evidence.figures.kernels or [])[route.kernel]
    number = kernel.stage if kernel.func == func.name else main_stage(func, evidence)[0]
    stage = func.stages[number]
    if touched is func and scatters(func, stage):
        return  # No order of threads changes where the data sends a value.
    text = (
        f"A warp of {func.name} touches {traffic.cost / traffic.accesses:.3g} sectors in each "
        f"{'store' if route.stores else 'load'} of {touched.name}, where "
        f"{traffic.least / traffic.accesses:.3g} would hold the values."
    )
    share = (traffic.cost - traffic.least) / (evidence.figures.sectors or traffic.cost)
    inner, args = innermost_of(touched), model(func).args
    reads = [index for callee, index in evidence.reads(stage) if callee is touched]
    indices = [index[inner] for index in reads if index[inner:]]
    along = inner if touched is func else next((i.axis for i in indices if i), -1)
    # A Func that each thread computes for itself has the threads of the Func that it is in.
    nest = [(func, stage, loop) for loop in stage.loops] + _outside(func, evidence)
    owner, owned = next(((f, s) for f, s, loop in nest if loop in _thread_loops(s)), (func, stage))
    loops, name = _thread_loops(owned), stage_name(owner, owner.stages.index(owned))
    axis = axis_of(func, loops[0]) if loops else None
    if along == axis and (touched is func or all(i and i.scale == 1 for i in indices)):
        within = owned.loops[: owned.loops.index(loops[0])]
        own = next((loop for loop in within if axis_of(func, loop) == axis), None)
        if own and own.kind != "vectorized":
            text += f" Each thread takes several neighbours along {args[along]}, one at a time."
            advice = f"Split {name} so that the points of one thread lie a block's width apart."
            if own.extent in (2, 4):
                lanes = [own.extent] if is_unnamed(own.var) else []
                advice = f"{name}.{_call('vectorize', loop_name(own), *lanes)}"
        else:
            text += f" Too few of its threads are neighbours along {args[along]}."
            advice = f"Give {name} {WARP} threads along {args[along]}."
            if owner.name == kernel.func and loops[0].extent < WARP:
                advice = _gpu_tile(owner, kernel.stage, _margin(kernel, owned))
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
    elif traffic.cost < _WASTEFUL_GATHER * traffic.least and any(None in i for i in reads):
        return
    else:
        block = next(((f, loop) for f, _, loop in nest if loop.kind == "gpu_block"), None)
        wrapper = _wrapper(touched, func, evidence)
        if block and wrapper and touched is not func:
            text += " A copy into shared memory could read them in order."
            threads = _threads_of_a_copy(touched, wrapper[1], func, stage, kernel, evidence)
            advice = f"{wrapper[0]}.compute_at({variable(block[0])}, {block[1].name}).{threads}"
        else:
            text += f" They would coalesce along dimension {inner} of {touched.name}."
            advice = f"Put the threads that use {variable(touched)} along its dimension {inner}."
    yield diagnosis(func, "uncoalesced", text, advice, share, "gpu_")


def _outside(func: TracedFunc, evidence: Evidence) -> list[tuple[TracedFunc, Stage, Loop]]:
    """Every loop that a Func is computed in, from the inside out."""
    loops = evidence.loops_around(model(func).compute_at)
    if loops:
        return loops + _outside(loops[0][0], evidence)
    hosts = [] if has_level(func) else evidence.hosts(func.halide_name)[:1]
    stages = [(host, main_stage(host, evidence)[1]) for host in hosts]
    own = [(host, stage, loop) for host, stage in stages for loop in stage.loops]
    return own + (_outside(hosts[0], evidence) if hosts else [])


def _wrapper(
    touched: TracedFunc, func: TracedFunc, evidence: Evidence
) -> tuple[str, list[str]] | None:
    """A wrapper that copies what one Func reads of another, and the wrapper's Vars.

    Halide wraps a Func only in those that call it directly, or else in all of them.
    """
    if not model(touched).embedded:
        if touched.halide_name in func.callees and model(func).variable:
            return f"{variable(touched)}.in_({variable(func)})", _vars(touched)
        if len(evidence.hosts(touched.halide_name)) == 1:
            return f"{variable(touched)}.in_()", _vars(touched)
    for each in evidence.callers(touched):  # A boundary condition stands for what it clamps.
        if each.computes or each.halide_name not in func.callees or not model(each).variable:
            continue
        index = each.stages[0].calls[0].index
        in_order = all(not i or i.axis == at for at, i in enumerate(index))
        if in_order and len(each.callees) == 1 and len(index) == len(_vars(each)):
            return f"{variable(each)}.in_({variable(func)})", _vars(each)
    return None


def _threads_of_a_copy(
    touched: TracedFunc,
    own: list[str],
    func: TracedFunc,
    stage: Stage,
    kernel: Kernel,
    evidence: Evidence,
) -> str:
    inner, args, block = innermost_of(touched), model(func).args, kernel.threads or []
    order = sorted(range(len(own)), key=lambda at: at != inner)[:2]
    names = [own[at] for at in order]

    # How much of it a block reads is known only where each index follows a tile.
    def extent(index: Index | None) -> int:
        if index and index.axis < 0:
            return 1
        return abs(index.scale) * stage.period(args[index.axis]) if index else 0

    reads = [index for callee, index in evidence.reads(stage) if callee is touched and index]
    extents = [[extent(index[at]) for at in order] for index in reads]
    if kernel.func == func.name and all(_fits(each, block) for each in extents):
        return _call("gpu_threads", *names)
    return _in_steps(names, block)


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


def _left_on_the_cpu(order: Sequence[tuple[int, bool]], evidence: Evidence) -> Iterator[Diagnosis]:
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
            name, advice = stage_name(func, stages[0]), _gpu_tile(func, stages[0])
            text = f"{name} runs on the CPU {where}, so its values are copied across."
            yield diagnosis(func, "left_on_cpu", text, advice, max(share, 0.5))


def _computes(func: TracedFunc) -> bool:
    return not (model(func).only_loads or model(func).extern)


def _on_the_gpu(stage: Stage) -> bool:
    return any(loop.kind.startswith("gpu") for each in stage.variants() for loop in each.loops)
