"""Whether vectors, threads and the allocator are used well.

A small run proves nothing about these, so each rule waits for enough work.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from harness.analysis.costs import WORKERS
from harness.analysis.diagnoses.evidence import FuncEvidence, LoopEvidence, StageEvidence
from harness.analysis.diagnoses.rule import COSTLY_SHARE, Found, rule
from harness.analysis.figures import Costs
from harness.schedule.directives import GUARD, Option
from harness.schedule.editing import Calls, power_of_two
from harness.wording import count, plural

VECTORS_FROM, _THREADS_FROM = 1 << 12, 1 << 18
"""Values stored."""
LONG_SUM = 32
_VECTOR_BYTES = 32
_STRIP = 32
_TINY_TASK, _AMPLE_TASK, _MANY_TASKS = 512, 4096, 256
_SMALL_ALLOCATION, _MANY_ALLOCATIONS = 256, 64


def _densest_loop(stage: StageEvidence, lanes: int) -> LoopEvidence | None:
    """Of the innermost loop along each dimension, the long one with the densest accesses."""
    innermost = {loop.axis: loop for loop in reversed(stage.loops) if loop.kind != "vectorized"}
    free = (loop for axis, loop in innermost.items() if axis is not None and loop.kind == "serial")
    long = (loop for loop in free if loop.extent >= lanes)
    return min(long, key=lambda loop: (stage.scattered(loop.axis), loop.axis), default=None)


def _in_vectors(loop: LoopEvidence, lanes: int) -> Calls:
    how = GUARD if loop.stage.number else "Auto"
    return loop.stage.draft().unvectorize().vectorize(loop.var, lanes, how)


def _lacks_vectors(func: FuncEvidence) -> bool:
    stage = func.main_stage
    loops = (loop for each in stage.model.variants() for loop in each.loops)
    if not func.has_level or stage.scatters or any(loop.kind == "vectorized" for loop in loops):
        return False
    if (code := func.figures.hot_loop) and code.instructions < code.values:
        return False  # LLVM has made vectors of an unrolled loop.
    alone = _stored_alone(func.figures)
    return VECTORS_FROM <= stage.values <= 2 * alone and func.share >= COSTLY_SHARE


def _stored_alone(func: Costs) -> int:
    return round((func.stores or 0) * (1 - (func.vector_share or 0)))


def _widest(func: FuncEvidence) -> int:
    return _VECTOR_BYTES // max(each.bytes for each in func.traced.types)


def _vector_for(stage: StageEvidence) -> tuple[LoopEvidence, int] | None:
    """A loop and its lanes, unless they would mostly gather and scatter."""
    # A plain sum does little but load its terms, and along those its vectors would be dense.
    is_plain_sum = stage.terms >= LONG_SUM and not stage.is_product
    most_scattered = 0 if is_plain_sum else len(stage.accesses) // 2
    for lanes in (_widest(stage.func), _widest(stage.func) // 2, 4):
        loop = _densest_loop(stage, lanes)
        if loop and stage.scattered(loop.axis) <= most_scattered:
            return loop, lanes
    return None


@rule(lowers=lambda _, func: _stored_alone(func))
def scalar(func: FuncEvidence) -> Iterator[Found]:
    if not _lacks_vectors(func):
        return
    stage = func.main_stage
    text = f"{stage.title} stores {plural(stage.values, 'value')} one at a time, with no vectors."
    if vector := _vector_for(stage):
        loop, lanes = vector
        yield Found(text, func.share * (1 - 1 / lanes), _in_vectors(loop, lanes))
    elif stage.terms < LONG_SUM and max(func.traced.largest_box, default=0) >= _widest(func):
        if _densest_loop(stage, _widest(func)):
            text += " Along any one loop, most lanes would lie apart in memory."
        yield Found(text, func.share / 2)


def _lanes_apart(costs: Costs) -> int:
    return sum((costs.vector_accesses or {}).get(kind, 0) for kind in ("strided", "gather"))


@rule(lowers=lambda run, _: _lanes_apart(run))
def strided(func: FuncEvidence) -> Iterator[Found]:
    stage, lanes = func.main_stage, func.figures.vector_width or 1
    vector = next(iter(stage.loops_of("vectorized")), None)
    if not (func.stores and vector) or func.share_of_values < COSTLY_SHARE:
        return
    better = _densest_loop(stage, lanes)
    apart = sum(_lanes_apart(each.figures) for each in {access.func for access in stage.accesses})
    if apart and better and stage.scattered(better.axis) < stage.scattered(vector.axis):
        now, then = (func.run.names.shown_var(loop.root) for loop in (vector, better))
        text = (
            f"{func.name} is vectorized along {now}, so the lanes of {count(apart)} vector loads "
            f"and stores lie apart in memory. Along {then} they would be adjacent."
        )
        yield Found(text, func.share * (1 - 1 / lanes), _in_vectors(better, lanes))


def _in_parallel(func: FuncEvidence) -> Calls | None:
    """On its outermost long loop, unless a producer's storage would then be shared by the tasks."""
    if any(each.model.slides and not each.stored_at for each in func.inside):
        return None
    stage = func.main_stage
    for loop in reversed(stage.loops_of("serial")):
        if loop.axis is not None and loop.extent >= 2 * WORKERS:
            # A row may be a task, but a single vector or a small tile may not.
            stores = sum(each.stores for each in (func, *func.inside, *func.guests))
            least = 1 << int(_AMPLE_TASK * loop.extent / stores).bit_length()
            in_strips = loop.model.var in func.args and not stage.number
            most = power_of_two(loop.extent // (2 * WORKERS))
            steps = min(max(_STRIP if in_strips else 1, least), most)
            how = "Auto" if in_strips else GUARD
            return stage.draft().parallel(loop.var, steps if steps > 1 else None, how)
    return None


def _lacks_threads(func: FuncEvidence) -> Found | None:
    if not (func.has_level and func.stores) or func.computed_at or func.model.parallel:
        return None
    alone = sum(each.figures.serial_stores or 0 for each in (func, *func.inside, *func.guests))
    if alone < _THREADS_FROM or func.whole_share < COSTLY_SHARE:
        return None
    text = f"{func.name} has no parallel loop, so one core does {plural(alone, 'store')} for it."
    return Found(text, func.whole_share * (1 - 1 / WORKERS), _in_parallel(func))


@rule(lowers=lambda run, _: run.serial_share)
def serial(func: FuncEvidence) -> Iterator[Found]:
    if (found := _lacks_threads(func)) and (found.fix or func.main_stage.terms < LONG_SUM):
        yield found


@rule()
def serial_reduction(func: FuncEvidence) -> Iterator[Found]:
    """Only its RVars could have vectors or threads."""
    stage = func.main_stage
    if stage.terms < LONG_SUM:
        return
    if _lacks_vectors(func) and not _vector_for(stage):
        text = f"{func.name} takes in {plural(stage.values, 'term')} one at a time."
        share = func.share * (1 - 1 / _widest(func))
        yield Found(f"{text} With partial results, it could use vectors.", share)
    elif (found := _lacks_threads(func)) and not found.fix:
        text = "Threads could each take a part of its terms, and keep partial results."
        yield Found(f"{found.text} {text}", found.share)


@rule(lowers=lambda run, _: -(run.parallel_tasks or 0))
def few_tasks(func: FuncEvidence) -> Iterator[Found]:
    tasks, run = func.figures.tasks_per_loop or 0, func.run.figures
    loops = [loop for stage in func.stages for loop in stage.loops_of("parallel")]
    is_heavy = (func.figures.work_per_task or 0) * tasks >= _THREADS_FROM
    # A picture's size is chosen to hold only a few tiles, so it tells nothing of their number.
    is_real = run.full_size or math.prod(run.size or []) >= _THREADS_FROM
    if is_heavy and tasks < WORKERS and len(loops) == 1 and (is_real or loops[0].model.extent):
        split = loops[0].split
        if split and (most := int(split.factor * tasks / (2 * WORKERS))):
            fix: Calls | None = loops[0].stage.draft().resplit(split.inner, power_of_two(most))
        else:
            fix = _in_parallel(func)
        text = f"{func.name} has only {plural(round(tasks), 'task')} at a time, so cores idle."
        yield Found(text, func.whole_share * (1 - tasks / WORKERS), fix)


@rule(lowers=lambda run, _: run.parallel_tasks)
def tiny_tasks(func: FuncEvidence) -> Iterator[Found]:
    tasks, loops = func.figures.parallel_tasks or 0, func.main_stage.loops_of("parallel")
    if tasks < _MANY_TASKS or not loops:
        return
    work = (func.figures.work_per_task or 0) / len(loops)  # Nested loops each count the same work.
    if 0 < work < _TINY_TASK:
        merged = 1 << int(4 * _TINY_TASK / work).bit_length()
        inner, fix = loops[0].var, func.main_stage.draft()
        fix = fix.mark("serial", inner) if loops[1:] else fix.parallel(inner, merged, GUARD)
        text = (
            f"{func.name} makes {plural(tasks, 'task')} of about {count(round(work))} loads and "
            f"stores, which is too little to pay for starting one."
        )
        yield Found(text, func.whole_share * (1 - work / _TINY_TASK), fix)


@rule(lowers=lambda run, _: run.allocations)
def allocation_in_loop(func: FuncEvidence) -> Iterator[Found]:
    allocations = func.figures.allocations or 0
    if allocations < _MANY_ALLOCATIONS or func.model.memoized:
        return
    each = func.stores / allocations
    if each < _SMALL_ALLOCATION and func.share_of_values >= COSTLY_SHARE:
        text = (
            f"{func.name} is allocated on the heap {plural(allocations, 'time')}, for about "
            f"{plural(round(each), 'value')} each time."
        )
        fix = func.draft().remove("store_in").call("store_in", Option("MemoryType", "Stack"))
        yield Found(text, func.own_share * (1 - each / _SMALL_ALLOCATION), fix)
