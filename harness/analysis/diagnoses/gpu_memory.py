"""Whether the threads of a warp use memory well."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from harness.analysis.diagnoses.evidence import (
    Cause,
    Evidence,
    main_stage,
    model,
    var_of,
)
from harness.analysis.diagnoses.gpu_moves import (
    fits,
    free_axes,
    gpu_tile,
    in_steps,
    margin_of,
    thread_loops,
)
from harness.analysis.diagnoses.machine import (
    axis_of,
    innermost_of,
    scattered,
    scatters,
)
from harness.analysis.figures import Kernel
from harness.analysis.warps import BANKS, WORD_BYTES, Route, Traffic, Warps, ways
from harness.schedule.directives import Var
from harness.schedule.editing import Calls
from harness.schedule.model import Index, Stage
from harness.trace.model import TracedFunc

_WASTEFUL_GATHER = 3
"""Where an index is not plain, a copy may hold far more than is read, so it must save more."""
_UNALIGNED = (
    " A vector is one access only if it is aligned, which takes constraints on the Buffer's mins, "
    "extents and strides."
)


def _vars(func: TracedFunc) -> list[str]:
    """An input and its wrappers have only Halide's implicit ones."""
    return model(func).args or [f"_{at}" for at in range(func.dimensions or 1)]


def uncoalesced(route: Route, traffic: Traffic, evidence: Evidence) -> Iterator[Cause]:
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
    nest = [(func, stage, loop) for loop in stage.loops] + evidence.loops_outside(func)
    owner, owned = next(((f, s) for f, s, loop in nest if loop in thread_loops(s)), (func, stage))
    loops, calls = thread_loops(owned), evidence.draft(owner, owner.stages.index(owned))
    fix, side = None, evidence.names.shown_var(args[along]) if args else ""
    axis = axis_of(func, loops[0]) if loops else None
    if along == axis and (touched is func or all(i and i.scale == 1 for i in indices)):
        within = owned.loops[: owned.loops.index(loops[0])]
        own = next((loop for loop in within if axis_of(func, loop) == axis), None)
        if own:
            text += f" Each thread takes several neighbours along {side}, one at a time."
            text += _UNALIGNED if own.kind == "vectorized" else ""
        else:
            text += f" Too few of its threads are neighbours along {side}."
        fix = gpu_tile(
            calls, evidence, margin=margin_of(kernel, owned) * (owner.name == kernel.func)
        )
    elif (
        axis is not None
        and along not in (-1, axis)
        and scattered(func, stage, along, evidence) < scattered(func, stage, axis, evidence)
    ):
        text += f" With its threads along {side} they would coalesce."
        better = next((loop for loop in loops if axis_of(func, loop) == along), None)
        if better:
            fix = calls.reorder(var_of(better), var_of(loops[0]))
        elif args[along] in (axes := free_axes(owner, owned)):
            fix = gpu_tile(calls, evidence, sorted(axes, key=lambda each: each != args[along])[:2])
    elif traffic.cost < _WASTEFUL_GATHER * traffic.least and any(None in i for i in reads):
        return
    else:
        block = next(((f, loop) for f, _, loop in nest if loop.kind == "gpu_block"), None)
        wrapper = _wrapper(touched, func, evidence)
        if block and wrapper and touched is not func:
            text += " A copy into shared memory could read them in order."
            copy = wrapper[0].level("compute", block[0].halide_name, var_of(block[1]))
            fix = _threads_of_a_copy(copy, touched, wrapper[1], func, stage, kernel, evidence)
        else:
            text += f" They would coalesce along dimension {inner} of {touched.name}."
    yield Cause(func, "uncoalesced", text, fix, share)


def _wrapper(
    touched: TracedFunc, func: TracedFunc, evidence: Evidence
) -> tuple[Calls, list[str]] | None:
    """A wrapper that copies what one Func reads of another, and the wrapper's Vars.

    Halide wraps a Func only in those that call it directly, or else in all of them.
    """
    if not model(touched).embedded:
        if touched.halide_name in func.callees and evidence.is_named(func):
            return evidence.draft(touched).wrapper(func.halide_name), _vars(touched)
        if len(evidence.hosts(touched.halide_name)) == 1:
            return evidence.draft(touched).wrapper(), _vars(touched)
    for each in evidence.callers(touched):  # A boundary condition stands for what it clamps.
        if each.computes or each.halide_name not in func.callees or not evidence.is_named(each):
            continue
        index = each.stages[0].calls[0].index
        in_order = all(not i or i.axis == at for at, i in enumerate(index))
        if in_order and len(each.callees) == 1 and len(index) == len(_vars(each)):
            return evidence.draft(each).wrapper(func.halide_name), _vars(each)
    return None


def _threads_of_a_copy(
    copy: Calls,
    touched: TracedFunc,
    own: list[str],
    func: TracedFunc,
    stage: Stage,
    kernel: Kernel,
    evidence: Evidence,
) -> Calls:
    inner, args, block = innermost_of(touched), model(func).args, kernel.threads or []
    order = sorted(range(len(own)), key=lambda at: at != inner)[:2]
    names = [Var(own[at]) for at in order]

    # How much of it a block reads is known only where each index follows a tile.
    def extent(index: Index | None) -> int:
        if index and index.axis < 0:
            return 1
        return abs(index.scale) * stage.period(args[index.axis]) if index else 0

    reads = [index for callee, index in evidence.reads(stage) if callee is touched and index]
    extents = [[extent(index[at]) for at in order] for index in reads]
    if kernel.func == func.name and all(fits(each, block) for each in extents):
        return copy.mark("gpu_threads", *names)
    return in_steps(copy, names, block, evidence)


def bank_conflicts(func: TracedFunc, warps: Warps, evidence: Evidence) -> Iterator[Cause]:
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
        fix = (
            evidence.draft(func)
            .remove("align_storage")
            .call("align_storage", Var(var), row + padding)
        )
    else:
        fix, text = (
            None,
            f"{text} No padding helps, until neighbouring threads use neighbours in it.",
        )
    every = sum(each.cost for each in warps.traffic.values())
    yield Cause(func, "bank_conflicts", text, fix, (cost - least) / every)
