"""Whether a GPU schedule's sums have enough threads, and no more kernels than they need."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat

from harness.analysis.diagnoses.evidence import (
    Cause,
    Evidence,
    main_stage,
    model,
    root_of,
    var_of,
)
from harness.analysis.diagnoses.gpu_moves import GOOD_THREADS, free_axes, gpu_tile, inner_var
from harness.analysis.diagnoses.machine import scatters
from harness.analysis.warps import WARP
from harness.schedule.directives import Var
from harness.schedule.editing import Calls
from harness.schedule.model import Index
from harness.trace.model import TracedFunc
from harness.wording import count, plural

_LONG_SUM = 128
_ENOUGH_THREADS = 4096
"""Sums that are so many keep a GPU busy with one thread each."""


def is_partial(producer: TracedFunc, func: TracedFunc) -> bool:
    """Whether it holds partial results, as an `rfactor` makes them, for a Func to combine."""
    return len(producer.stages) > 1 and len(model(producer).args) > len(model(func).args)


def serial_reduction(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    number, stage = main_stage(func, evidence)
    rvars = [loop for loop in stage.loops if loop.reduces]
    if not (stage.accumulates and rvars) or any(loop.kind != "serial" for loop in rvars):
        return
    around = {loop.kind for loop in (*stage.loops, *(e for *_, e in evidence.loops_outside(func)))}
    sums = func.stage_stores[0] if free_axes(func, stage) else 1
    terms = func.stage_stores[number] // max(sums, 1)
    if terms <= GOOD_THREADS and any(is_partial(each, func) for each, _ in evidence.reads(stage)):
        return
    if (
        "gpu_block" in around
        and terms >= _LONG_SUM
        and (sums < _ENOUGH_THREADS or "gpu_thread" not in around)
    ):
        text = (
            f"{func.name} has {plural(sums, 'result')}, and one thread goes through the "
            f"{count(terms)} terms of each. A block's threads could share that work."
        )
        share = evidence.share_with_guests(func) * (1 - 1 / WARP)
        yield Cause(func, "serial_reduction", text, _shared(func, number, terms, evidence), share)


def _shared(func: TracedFunc, number: int, terms: int, evidence: Evidence) -> Calls:
    """A partial result for each thread. Neighbours take neighbouring terms, and so coalesce."""
    stage, calls = func.stages[number], evidence.draft(func, number).without_loops()
    first, *others = map(
        Var, dict.fromkeys(root_of(e.var) for e in stage.loops if e.reduces), repeat(True)
    )
    inner, lane, block = inner_var(calls, first, evidence), Var("lane"), Var("block")
    if scatters(func, stage):  # It would need a copy of its bins for each thread.
        calls.call("atomic").split(first, first, inner, GOOD_THREADS)
        return calls.mark("gpu_threads", inner).mark("gpu_blocks", first, *others[:2])

    nest = evidence.loops_outside(func)
    blocks = [(host, loop) for host, _, loop in nest if loop.kind == "gpu_block"]
    axes = [*map(Var, model(func).args)]
    # With few results and a kernel of its own, each result can have many blocks.
    most = 2 * WARP if blocks else _ENOUGH_THREADS // func.stage_stores[0]
    width = 1 << max(min(most, terms // 16, stage.loops[0].extent or terms), WARP).bit_length() - 1
    partial = calls.split(first, first, inner, width).rfactor((inner, lane))
    if blocks:
        partial.level("compute", blocks[0][0].halide_name, var_of(blocks[0][1]))
    else:
        partial.level("compute")
        gpu_tile(calls, evidence, like=func)
    for each in (partial, partial.update()):
        order = [*([first, *others] if each.stage else []), lane, *([] if blocks else axes)]
        if order[1:]:
            each.reorder(*order)
        if not blocks:
            each.split(lane, block, lane, min(width, GOOD_THREADS))
        each.mark("gpu_threads", lane).mark("gpu_blocks", *([] if blocks else [block, *axes[:2]]))
    for host, host_stage, loop in nest:  # What was a thread's result is now a block's.
        if loop.kind == "gpu_thread" and any(each.inner == loop.var for each in host_stage.splits):
            on_host = Calls(calls.schedule, host.halide_name, host.stages.index(host_stage))
            on_host.resplit(loop.name, 1)
    return calls


def extra_kernel(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    kernels = evidence.figures.kernels or []
    own, hosts = [k for k in kernels if k.func == func.name], evidence.hosts(func.halide_name)
    launched = {kernel.func for kernel in kernels}
    if not own or evidence.inside(func):
        return
    point = [Index(axis, 1, 0) for axis in range(len(model(func).args))]
    reads = [at for h in hosts for s in h.stages for f, at in evidence.reads(s) if f is func]
    # Its one reader takes each point once, so a thread of that reader can compute it.
    is_passed_on = (
        func.role == "func"
        and reads == [point]
        and len(model(hosts[0]).args) == len(point)
        and hosts[0].name in launched
        and len(hosts[0].stages) == 1
    )
    fix, (first, *updates) = evidence.draft(func), func.stages
    share = evidence.share_with_guests(func) / 2
    if not updates and is_passed_on:
        text = (
            f"{func.name} has a kernel of its own, which only passes values to {hosts[0].name} "
            f"through global memory. They could stay in registers."
        )
        yield Cause(func, "extra_kernel", text, fix.inline(), share)
    elif len(own) == 2 == len(func.stages) and not first.calls and updates[0].accumulates:
        rvars = [loop for loop in updates[0].loops if loop.reduces]
        is_sum = all(
            call.index == point for call in updates[0].calls if call.func == func.halide_name
        )
        if not (is_sum and rvars) or any(loop.kind != "serial" for loop in rvars):
            return
        text = (
            f"One kernel only fills {func.name}, and another adds each term to it in global "
            f"memory. A thread could keep its sum in a register."
        )
        if is_passed_on:
            fix.inline()
        elif func.role == "func":
            gpu_tile(fix.inline().wrapper().level("compute"), evidence, like=func)
        else:
            text += " The first kernel goes too if the output is another Func that reads this one."
            fix.update().without_loops().rfactor()
            gpu_tile(fix.update(), evidence, like=func)
        yield Cause(func, "extra_kernel", text, fix, share)
