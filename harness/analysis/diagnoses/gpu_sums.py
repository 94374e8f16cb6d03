"""Whether a GPU schedule's sums have enough threads, and no more kernels than they need."""

from __future__ import annotations

from collections.abc import Iterator

from harness.analysis.diagnoses.evidence import FuncEvidence, StageEvidence
from harness.analysis.diagnoses.gpu_moves import GOOD_THREADS, free_axes, gpu_tile, inner_var
from harness.analysis.diagnoses.rule import Found, rule
from harness.analysis.warps import WARP
from harness.schedule.directives import Var
from harness.schedule.editing import Calls, power_of_two
from harness.wording import count, plural

_TERMS_FOR_A_BLOCK = 128
_ENOUGH_THREADS = 4096
"""Sums that are so many keep a GPU busy with one thread each."""


def is_partial(producer: FuncEvidence, func: FuncEvidence) -> bool:
    """Whether it holds partial results, as an `rfactor` makes them, for a Func to combine."""
    return len(producer.stages) > 1 and len(producer.args) > len(func.args)


def _adds_in_turn(stage: StageEvidence) -> bool:
    kinds = {loop.kind for loop in stage.loops if loop.var.reduces}
    return stage.model.accumulates and kinds == {"serial"}


def _results(stage: StageEvidence) -> int:
    return max(stage.func.stages[0].values, 1) if free_axes(stage) else 1


def serial_terms(func: FuncEvidence) -> int:
    """How many one thread goes through, if a block's threads had better share them."""
    stage = func.main_stage
    around = {loop.kind for loop in stage.loops + func.loops_outside}
    terms = stage.values // _results(stage)
    merges = terms <= GOOD_THREADS and any(is_partial(read.func, func) for read in stage.reads)
    has_enough = _results(stage) >= _ENOUGH_THREADS and "gpu_thread" in around
    is_long = _adds_in_turn(stage) and terms >= _TERMS_FOR_A_BLOCK
    return terms if is_long and "gpu_block" in around and not (merges or has_enough) else 0


@rule()
def serial_reduction(func: FuncEvidence) -> Iterator[Found]:
    if terms := serial_terms(func):
        text = (
            f"{func.name} has {plural(_results(func.main_stage), 'result')}, and one thread goes "
            f"through the {count(terms)} terms of each. A block's threads could share that work."
        )
        yield Found(text, func.share * (1 - 1 / WARP), _shared(func.main_stage, terms))


def _shared(stage: StageEvidence, terms: int) -> Calls:
    """A partial result for each thread. Neighbours take neighbouring terms, and so coalesce."""
    func, calls = stage.func, stage.draft().without_loops()
    first, *others = dict.fromkeys(Var(e.root, True) for e in stage.loops if e.var.reduces)
    inner, lane, block = inner_var(calls, first, func.run.names), Var("lane"), Var("block")
    if stage.scatters:  # It would need a copy of its bins for each thread.
        calls.call("atomic").split(first, first, inner, GOOD_THREADS)
        return calls.mark("gpu_threads", inner).mark("gpu_blocks", first, *others[:2])

    host = next((loop for loop in func.loops_outside if loop.kind == "gpu_block"), None)
    # With few results and a kernel of its own, each result can have many blocks.
    most = 2 * WARP if host else _ENOUGH_THREADS // func.stages[0].values
    width = power_of_two(max(min(most, terms // 16, stage.loops[0].model.extent or terms), WARP))
    partial = calls.split(first, first, inner, width).rfactor((inner, lane))
    if host:
        partial.level("compute", host.func.halide_name, host.var).mark("gpu_threads", lane)
        partial.update().reorder(first, *others, lane).mark("gpu_threads", lane)
        for loop in func.loops_outside:  # What was a thread's result is now a block's.
            is_inner = any(each.inner == loop.model.var for each in loop.stage.model.splits)
            if loop.kind == "gpu_thread" and is_inner:
                on_host = Calls(calls.schedule, loop.func.halide_name, loop.stage.number)
                on_host.resplit(loop.var.name, 1)
        return calls

    axes = [*map(Var, func.args)]
    partial.level("compute")
    gpu_tile(calls, stage)
    for each, order in ((partial, [lane]), (partial.update(), [first, *others, lane])):
        if len(order + axes) > 1:
            each.reorder(*order, *axes)
        each.split(lane, block, lane, min(width, GOOD_THREADS))
        each.mark("gpu_threads", lane).mark("gpu_blocks", block, *axes[:2])
    return calls


def _is_passed_on(func: FuncEvidence) -> bool:
    """Whether its one reader takes each point once, so that a thread of that one can compute it."""
    if func.model.role != "func" or len(func.hosts) != 1:
        return False
    (host,) = func.hosts
    reads = [stage.reads_of(func) for stage in host.stages]
    return bool(host.kernels) and reads == [[func.point]] and host.point == func.point


@rule(lowers=lambda run, _: run.sectors)
def extra_kernel(func: FuncEvidence) -> Iterator[Found]:
    if not func.kernels or func.inside:
        return
    fix, first, last = func.draft(), func.stages[0], func.stages[-1]
    only_fills = len(func.kernels) == 2 == len(func.stages) and not first.model.calls
    if first is last and _is_passed_on(func):
        text = (
            f"{func.name} has a kernel of its own, which only passes values to "
            f"{func.hosts[0].name} through global memory. They could stay in registers."
        )
        yield Found(text, func.share / 2, fix.inline())
    elif only_fills and _adds_in_turn(last) and all(i == func.point for i in last.reads_of(func)):
        text = (
            f"One kernel only fills {func.name}, and another adds each term to it in global "
            f"memory. A thread could keep its sum in a register."
        )
        if _is_passed_on(func):
            fix.inline()
        elif func.model.role == "func":
            gpu_tile(fix.inline().wrapper().level("compute"), first)
        else:
            text += " The first kernel goes too if the output is another Func that reads this one."
            fix.update().without_loops().rfactor()
            gpu_tile(fix.update(), last)
        yield Found(text, func.share / 2, fix)
