"""Whether vectors, threads and the allocator are used well.

A small run proves nothing about these, so each rule waits for enough work.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from harness.analysis.costs import WORKERS
from harness.analysis.diagnoses.evidence import (
    GUARD,
    Cause,
    Evidence,
    has_level,
    main_stage,
    model,
    root_of,
    var_of,
)
from harness.schedule.directives import Option
from harness.schedule.editing import Calls
from harness.schedule.model import Index, Loop, Stage
from harness.schedule.names import last_part
from harness.trace.model import TracedFunc
from harness.wording import count, plural

COSTLY_SHARE = 0.1
VECTORS_FROM, _THREADS_FROM = 1 << 12, 1 << 18
"""Values stored."""
_VECTOR_BYTES = 32
_STRIP = 32
_LONG_SUM = 32
_TINY_TASK, _AMPLE_TASK, _MANY_TASKS = 512, 4096, 256
_SMALL_ALLOCATION, _MANY_ALLOCATIONS = 256, 64


def axis_of(func: TracedFunc, loop: Loop) -> int | None:
    """The dimension that a loop goes along, unless it reduces or is fused."""
    root, args = root_of(loop.var), model(func).args
    return args.index(root) if root in args and not loop.reduces else None


def extent_of(func: TracedFunc, stage: Stage, loop: Loop) -> int:
    axis = axis_of(func, loop)
    if loop.extent or axis is None or axis >= len(func.largest_box):
        return loop.extent
    return -(-func.largest_box[axis] // stage.period(model(func).args[axis]))


def innermost_of(func: TracedFunc) -> int:
    """The dimension whose neighbours are adjacent in memory."""
    if strides := [abs(stride) for stride in func.buffer.strides] if func.buffer else []:
        return strides.index(min(strides))
    return next(iter(model(func).storage_order), 0)


def scattered(func: TracedFunc, stage: Stage, axis: int, evidence: Evidence) -> int:
    """How many of a statement's accesses would be neither dense nor broadcast, along an axis."""
    own: list[Index | None] = [Index(at, 1, 0) for at in range(len(model(func).args))]
    accesses = [(func, own), *evidence.reads(stage)]
    return sum(
        any(
            each and each.axis == axis and (at, each.scale) != (innermost_of(callee), 1)
            for at, each in enumerate(index)
        )
        for callee, index in accesses
    )


def _best_vector_loop(
    func: TracedFunc, stage: Stage, lanes: int, evidence: Evidence
) -> Loop | None:
    """Of the innermost loop along each dimension, the long one with the densest accesses."""
    innermost = {
        axis_of(func, loop): loop for loop in reversed(stage.loops) if loop.kind != "vectorized"
    }
    ranked = [
        (scattered(func, stage, axis, evidence), axis, loop)
        for axis, loop in innermost.items()
        if axis is not None and loop.kind == "serial" and extent_of(func, stage, loop) >= lanes
    ]
    return min(ranked, key=lambda each: each[:2])[2] if ranked else None


def _vectorize(calls: Calls, loop: Loop, lanes: int) -> Calls:
    return calls.vectorize(var_of(loop), lanes, GUARD if calls.stage else "Auto")


def scatters(func: TracedFunc, stage: Stage) -> bool:
    """Whether the data picks the point that an update changes, as in a histogram.

    The load that picks it is then listed twice, once for each side. A scan has no such load.
    """
    others = [call for call in stage.calls if call.func != func.halide_name]
    return any(others.count(call) > 1 for call in others) and any(
        call.func == func.halide_name and None in call.index for call in stage.calls
    )


def scalar(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if not has_level(func) or not func.stores:
        return
    (number, stage), share = main_stage(func, evidence), evidence.share_with_guests(func)
    stores = func.stage_stores[number]
    has_vectors = any(loop.kind == "vectorized" for each in stage.variants() for loop in each.loops)
    if (
        has_vectors
        or scatters(func, stage)
        or (evidence.of(func).vector_share or 0) * func.stores > func.stores - stores / 2
        or stores < VECTORS_FROM
        or share < COSTLY_SHARE
    ):
        return
    widest = _VECTOR_BYTES // max(each.bytes for each in func.types)
    for lanes in (widest, widest // 2, 4):
        loop = _best_vector_loop(func, stage, lanes, evidence)
        axis = axis_of(func, loop) if loop else None
        # A vector that only gathers and scatters gains nothing.
        if (
            loop
            and axis is not None
            and 2 * scattered(func, stage, axis, evidence) <= 1 + len(evidence.reads(stage))
        ):
            text = f"{func.name} stores {plural(stores, 'value')} one at a time, with no vectors."
            fix = _vectorize(evidence.draft(func, number), loop, lanes)
            yield Cause(func, "scalar", text, fix, share * (1 - 1 / lanes))
            return
    if _is_long_sum(func, number):
        text = (
            f"{func.name} takes in {plural(stores, 'term')} one at a time. With partial results, "
            f"it could use vectors."
        )
        yield Cause(func, "serial_reduction", text, None, share * (1 - 1 / widest))
    elif _best_vector_loop(func, stage, widest, evidence):
        text = (
            f"{func.name} has no vectors, since along any one loop most of its lanes would lie "
            f"apart in memory."
        )
        yield Cause(func, "lane_by_lane", text, None, share / 2)


def _is_long_sum(func: TracedFunc, number: int) -> bool:
    is_long = func.stage_stores[number] >= _LONG_SUM * func.stage_stores[0]
    return func.stages[number].accumulates and is_long


def strided(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    if not func.stores or evidence.share_of_values(func) < COSTLY_SHARE:
        return
    number, stage = main_stage(func, evidence)
    vector = next((loop for loop in stage.loops if loop.kind == "vectorized"), None)
    lanes, axis = evidence.of(func).vector_width or 1, axis_of(func, vector) if vector else None
    best = _best_vector_loop(func, stage, lanes, evidence)
    better = axis_of(func, best) if best else None
    if axis is None or best is None or better is None:
        return
    touched = {each.name for each in (func, *(callee for callee, _ in evidence.reads(stage)))}
    counts = [evidence.figures.funcs[name].vector_accesses or {} for name in touched]
    apart = sum(each.get("strided", 0) + each.get("gather", 0) for each in counts)
    if apart and scattered(func, stage, better, evidence) < scattered(func, stage, axis, evidence):
        args = [*map(evidence.names.shown_var, model(func).args)]
        text = (
            f"{func.name} is vectorized along {args[axis]}, so the lanes of {count(apart)} vector "
            f"loads and stores lie apart in memory. Along {args[better]} they would be adjacent."
        )
        share = evidence.share_with_guests(func) * (1 - 1 / lanes)
        fix = _vectorize(evidence.draft(func, number).unvectorize(), best, lanes)
        yield Cause(func, "strided", text, fix, share)


def _stores_within(func: TracedFunc, evidence: Evidence) -> int:
    return sum(each.stores or 0 for each in (func, *evidence.inside(func), *evidence.guests(func)))


def _parallelize(func: TracedFunc, evidence: Evidence) -> Calls | None:
    """On its outermost long loop, unless a producer's storage would then be shared by the tasks."""
    number, stage = main_stage(func, evidence)
    inside = map(model, evidence.inside(func))
    if any(each.slides and not evidence.loops_around(each.store_at) for each in inside):
        return None
    for loop in reversed(stage.loops):
        extent = extent_of(func, stage, loop)
        if loop.kind == "serial" and axis_of(func, loop) is not None and extent >= 2 * WORKERS:
            most = 1 << (int(extent) // (2 * WORKERS)).bit_length() - 1
            # A row may be a task, but a single vector or a small tile may not.
            each = _stores_within(func, evidence) / extent
            least = 1 << int(_AMPLE_TASK / each).bit_length()
            in_strips = "." not in loop.var and not number
            steps = min(max(_STRIP if in_strips else 1, least), most)
            how = "Auto" if in_strips else GUARD
            return evidence.draft(func, number).parallel(
                var_of(loop), steps if steps > 1 else None, how
            )
    return None


def serial(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    at_root = has_level(func) and not evidence.loops_around(model(func).compute_at)
    if not at_root or not func.stores or model(func).parallel:
        return
    inside = [func, *evidence.inside(func), *evidence.guests(func)]
    alone = sum(evidence.of(each).serial_stores or 0 for each in inside)
    share = evidence.whole_share(func)
    heavy = alone >= _THREADS_FROM and share >= COSTLY_SHARE
    if not heavy:
        return
    text = f"{func.name} has no parallel loop, so one core does {plural(alone, 'store')} for it."
    fix, cause = _parallelize(func, evidence), "serial"
    if not fix and _is_long_sum(func, main_stage(func, evidence)[0]):
        text += " Threads could each take a part of its terms, and keep partial results."
        cause = "serial_reduction"
    yield Cause(func, cause, text, fix, share * (1 - 1 / WORKERS))


def _smaller_tasks(func: TracedFunc, tasks: float, evidence: Evidence) -> Calls | None:
    """Where a split has made the tasks, the same split into enough of them."""
    number, stage = main_stage(func, evidence)
    for split in stage.splits:
        loop, most = stage.loop(split.outer), int(split.factor * tasks / (2 * WORKERS))
        if loop and loop.kind == "parallel" and most:
            inner = last_part(split.inner)
            return evidence.draft(func, number).resplit(inner, 1 << most.bit_length() - 1)
    return None


def few_tasks(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    own = evidence.of(func)
    if not (own.tasks_per_loop and own.work_per_task):
        return
    loops = [loop for stage in func.stages for loop in stage.loops if loop.kind == "parallel"]
    tasks = own.tasks_per_loop
    heavy = own.work_per_task * own.tasks_per_loop >= _THREADS_FROM
    # A picture's size is chosen to hold only a few tiles, so it tells nothing of their number.
    is_real = evidence.figures.full_size or math.prod(evidence.figures.size or []) >= _THREADS_FROM
    if (
        heavy
        and (is_real or all(loop.extent for loop in loops))
        and tasks < WORKERS
        and len(loops) == 1
        and (fix := _smaller_tasks(func, tasks, evidence) or _parallelize(func, evidence))
    ):
        text = f"{func.name} has only {plural(round(tasks), 'task')} at a time, so cores idle."
        share = evidence.whole_share(func) * (1 - tasks / WORKERS)
        yield Cause(func, "few_tasks", text, fix, share)


def tiny_tasks(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    own = evidence.of(func)
    work, (number, stage) = own.work_per_task or 0, main_stage(func, evidence)
    loops = [loop for loop in stage.loops if loop.kind == "parallel"]
    if (own.parallel_tasks or 0) < _MANY_TASKS or not loops:
        return
    work /= len(loops)  # Nested loops count the same work once each.
    if 0 < work < _TINY_TASK:
        merged = 1 << int(4 * _TINY_TASK / work).bit_length()
        inner, fix = var_of(loops[0]), evidence.draft(func, number)
        fix = fix.mark("serial", inner) if loops[1:] else fix.parallel(inner, merged, GUARD)
        text = (
            f"{func.name} makes {plural(own.parallel_tasks or 0, 'task')} of about "
            f"{count(round(work))} loads and stores, which is too little to pay for starting one."
        )
        share = evidence.whole_share(func) * (1 - work / _TINY_TASK)
        yield Cause(func, "tiny_tasks", text, fix, share)


def allocation_in_loop(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    allocations = evidence.of(func).allocations or 0
    if allocations < _MANY_ALLOCATIONS or model(func).memoized:
        return
    each = (func.stores or 0) / allocations
    if each < _SMALL_ALLOCATION and evidence.share_of_values(func) >= COSTLY_SHARE:
        text = (
            f"{func.name} is allocated on the heap {plural(allocations, 'time')}, for about "
            f"{plural(round(each), 'value')} each time."
        )
        share = evidence.share(func) * (1 - each / _SMALL_ALLOCATION)
        fix = (
            evidence.draft(func).remove("store_in").call("store_in", Option("MemoryType", "Stack"))
        )
        yield Cause(func, "allocation_in_loop", text, fix, share)


RULES = (scalar, strided, serial, few_tasks, tiny_tasks, allocation_in_loop)
