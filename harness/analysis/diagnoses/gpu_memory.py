"""Whether the threads of a warp use memory well."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from harness.analysis.diagnoses import gpu_moves as moves
from harness.analysis.diagnoses.evidence import FuncEvidence, StageEvidence
from harness.analysis.diagnoses.gpu_sums import serial_terms
from harness.analysis.diagnoses.rule import Found, rule
from harness.analysis.figures import Kernel
from harness.analysis.warps import BANKS, WORD_BYTES, Traffic, ways
from harness.schedule.directives import Var
from harness.schedule.editing import Calls
from harness.schedule.model import Index

_WASTEFUL = 2
"""Times the least sectors, or times two. A row that starts in the middle of one costs less."""
_WASTEFUL_GATHER = 3
"""Where an index is not plain, a copy may hold far more than is read, so it must save more."""
_UNALIGNED = (
    " A vector is one access only if it is aligned, which takes constraints on the Buffer's mins, "
    "extents and strides."
)


def _vars(func: FuncEvidence) -> list[str]:
    """An input and its wrappers have only Halide's implicit ones."""
    return func.args or [f"_{at}" for at in range(func.traced.dimensions or 1)]


@rule(lowers=lambda run, _: run.sectors)
def uncoalesced(func: FuncEvidence) -> Iterator[Found]:
    run = func.run
    if not (run.warps and func.stores) or serial_terms(func):  # A sum's own fix coalesces too.
        return
    for route, traffic in run.warps.traffic.items():
        touched = run.funcs[route.func]
        is_global = touched.figures.gpu and touched.figures.gpu.memory == "global"
        is_wasteful = traffic.cost >= _WASTEFUL * max(traffic.least, 2 * traffic.accesses)
        if route.producing != func.traced.index or not (is_global and is_wasteful):
            continue
        kernel = (run.figures.kernels or [])[route.kernel]
        stage = func.stages[kernel.stage] if kernel.func == func.name else func.main_stage
        if remedy := _coalescing(stage, touched, kernel, traffic):
            reason, fix = remedy
            text = (
                f"A warp of {func.name} touches {traffic.cost / traffic.accesses:.3g} sectors in "
                f"each {'store' if route.stores else 'load'} of {touched.name}, where "
                f"{traffic.least / traffic.accesses:.3g} would hold the values. {reason}"
            )
            share = (traffic.cost - traffic.least) / (run.figures.sectors or traffic.cost)
            yield Found(text, share, fix)


def _coalescing(
    stage: StageEvidence, touched: FuncEvidence, kernel: Kernel, traffic: Traffic
) -> tuple[str, Calls | None] | None:
    """What would make a stage's accesses to a Func coalesce, if that is worth saying."""
    func, reads = stage.func, stage.reads_of(touched)
    if touched is func and stage.scatters:
        return None  # No order of threads changes where the data sends a value.
    indices = [index[touched.innermost] for index in reads if index[touched.innermost :]]
    along = func.innermost if touched is func else next((i.axis for i in indices if i), -1)
    side = func.run.names.shown_var(func.args[along]) if func.args else ""
    # A Func that each thread computes for itself has the threads of the Func that it is in.
    nest = stage.loops + func.loops_outside
    owner = next((loop.stage for loop in nest if loop in moves.thread_loops(loop.stage)), stage)
    threads = moves.thread_loops(owner)
    block = next((loop for loop in nest if loop.kind == "gpu_block"), None)
    tiled = block.stage if block else owner  # A producer in shared memory has no tiles of its own.
    roots = [loop.root for loop in threads]
    axis = func.args.index(roots[0]) if roots and roots[0] in func.args else None
    if along == axis and (touched is func or all(i and i.scale == 1 for i in indices)):
        reason = f"Too few of its threads are neighbours along {side}."
        if (first := next(e for e in owner.loops if e.root == roots[0])) is not threads[0]:
            reason = f"Each thread takes several neighbours along {side}, one at a time."
            reason += _UNALIGNED if first.kind == "vectorized" else ""
        return reason, moves.with_good_blocks(tiled, kernel)
    if axis is not None and along != -1 and stage.scattered(along) < stage.scattered(axis):
        reason, better = f"With its threads along {side} they would coalesce.", func.args[along]
        if better in roots:
            return reason, owner.draft().reorder(threads[roots.index(better)].var, threads[0].var)
        axes = sorted(moves.free_axes(owner), key=lambda each: each != better)[:2]
        tile = moves.good_tile(owner, axes)
        return reason, moves.retiled(owner, tile) if better in tile and tiled is owner else None
    if traffic.cost < _WASTEFUL_GATHER * traffic.least and any(None in index for index in reads):
        return None
    if not (block and touched is not func and (wrapper := _wrapper(touched, func))):
        return f"They would coalesce along dimension {touched.innermost} of {touched.name}.", None
    copy, args = wrapper
    copy.level("compute", block.func.halide_name, block.var)
    fix = _threads_of_a_copy(copy, args, touched, stage, kernel)
    return "A copy into shared memory could read them in order.", fix


def _wrapper(touched: FuncEvidence, func: FuncEvidence) -> tuple[Calls, list[str]] | None:
    """A wrapper that copies what one Func reads of another, and the wrapper's Vars.

    Halide wraps a Func only in those that call it directly, or else in all of them.
    """
    if not touched.model.embedded:
        if touched in func.callees and func.is_named:
            return touched.draft().wrapper(func.halide_name), _vars(touched)
        if len(touched.hosts) == 1:
            return touched.draft().wrapper(), _vars(touched)
    for each in touched.callers:  # A boundary condition stands for what it clamps.
        if each.traced.computes or each not in func.callees or not each.is_named:
            continue
        index = each.model.stages[0].calls[0].index
        in_order = all(not i or i.axis == at for at, i in enumerate(index))
        if in_order and len(each.callees) == 1 and len(index) == len(_vars(each)):
            return each.draft().wrapper(func.halide_name), _vars(each)
    return None


def _threads_of_a_copy(
    copy: Calls, args: list[str], touched: FuncEvidence, stage: StageEvidence, kernel: Kernel
) -> Calls:
    order = sorted(range(len(args)), key=lambda at: at != touched.innermost)[:2]
    func, block, loops = stage.func, kernel.threads or [], [Var(args[at]) for at in order]

    # How much of it a block reads is known only where each index follows a tile.
    def extent(index: Index | None) -> int:
        if index and index.axis < 0:
            return 1
        return abs(index.scale) * stage.model.period(func.args[index.axis]) if index else 0

    extents = [[extent(index[at]) for at in order] for index in stage.reads_of(touched) if index]
    if kernel.func == func.name and all(moves.fits(each, block) for each in extents):
        return copy.mark("gpu_threads", *loops)
    return moves.in_steps(copy, loops, block, func.run.names)


@rule(lowers=lambda _, func: func.gpu.bank_conflict_ways if func.gpu else None)
def bank_conflicts(func: FuncEvidence) -> Iterator[Found]:
    """Try each padding of its rows on the worst access of each kind."""
    warps, gpu, storage = func.run.warps, func.figures.gpu, func.figures.storage
    if not (warps and gpu and gpu.memory == "shared" and storage):
        return
    traffic = [each for route, each in warps.traffic.items() if route.func == func.traced.index]
    cost, least = sum(t.cost for t in traffic), sum(t.least for t in traffic)
    row, size = storage[func.innermost], func.traced.types[0].bytes
    if cost < 1.25 * least or not (traffic and row):
        return

    def worst_with(padding: int) -> int:
        moved = (np.array(t.worst_offsets) for t in traffic)
        return max(int(ways(0 * at, (at + at // row * padding) * size)[0]) for at in moved)

    text = f"A warp asks one bank for up to {max(t.worst for t in traffic)} words of {func.name}."
    share = (cost - least) / sum(each.cost for each in warps.traffic.values())
    if padding := min(range(BANKS * WORD_BYTES // size), key=worst_with):
        outcome = "removes the conflict" if (left := worst_with(padding)) == 1 else f"leaves {left}"
        text += f" Padding its rows from {row} to {row + padding} {outcome}."
        fix, var = func.draft().remove("align_storage"), Var(_vars(func)[func.innermost])
        yield Found(text, share, fix.call("align_storage", var, row + padding))
    else:
        text += " No padding helps, until neighbouring threads use neighbours in it."
        yield Found(text, share)
