"""Says in plain sentences what a run's figures show. Every number is a measured one."""

from __future__ import annotations

import math
from collections.abc import Iterator

from harness import wording
from harness.analysis.figures import Figures, FuncFigures
from harness.trace.model import Trace

_FUNCS_PER_TOPIC = 2
_CAUSES = {
    "overlap": "come from regions that overlap",
    "tail": "come from a split's tail",
    "wide_vector": "come from a split that is larger than the region",
    "no_slide": "come from a window that did not slide",
    "unscheduled_update": "come from having updates and no compute level",
    "inlined": "come from being inlined",
}


def describe(figures: Figures, trace: Trace) -> list[str]:
    topics = (
        _nonfinite,
        _recomputation,
        _inlining,
        _waste,
        _memory,
        _vectors,
        _tasks,
        _kernels,
        _script,
        _unseen,
    )
    return [sentence for topic in topics for sentence in topic(figures, trace)]


def left_idle(trace: Trace) -> list[str]:
    """A remark, if a stage was left unrun or an input unread."""
    if trace.gaps or not trace.note.sampled:
        return []
    idle, in_tests = [], set[str]()
    for func in trace.funcs:
        if func.role == "input":
            idle += [f"{func.name} was never read"] if func.loads == 0 else []
        elif func.stores == 0 and func.note and not (func.inlined or func.note.extern):
            idle.append(f"{func.name} never ran")
        elif func.stores:
            updates = zip(func.stages[1:], func.stage_stores[1:], strict=False)
            for number, (stage, stores) in enumerate(updates):
                if not stores:
                    idle.append(f"{func.name}.update({number}) never ran")
                    in_tests.update(call.func for call in stage.calls)
    if idle and trace.counts and trace.counts.known:  # No loaded value decides what runs.
        return [f"At this size and with these parameters, {wording.listing(idle)}."]
    read = [func for func in trace.funcs if func.loads and func.name in trace.note.sampled]
    deciding = [func for func in read if func.halide_name in in_tests] or read
    options = " ".join(f"--input {func.name}=FILE" for func in deciding) or "--param"
    remark = f"With the sample values, {wording.listing(idle)}. To give your own, add {options}."
    return [remark] if idle else []


def _largest(figures: Figures, field: str) -> list[tuple[str, FuncFigures]]:
    having = [(name, own) for name, own in figures.funcs.items() if getattr(own, field)]
    having = [(name, own) for name, own in having if own.computes is not False]
    return sorted(having, key=lambda pair: -getattr(pair[1], field))[:_FUNCS_PER_TOPIC]


def _nonfinite(figures: Figures, _: Trace) -> Iterator[str]:
    if first := figures.first_nonfinite:
        loads = [
            f"{wording.point(load.func, load.coordinates)} = "
            + (f"{load.value:.6g}" if isinstance(load.value, float) else str(load.value))
            for load in first.loads or []
        ]
        source = f", computed from {wording.listing(loads)}" if loads else ""
        where = wording.point(first.func, first.coordinates)
        yield f"The first value that is not finite is {where} = {first.value}{source}."


def _recomputation(figures: Figures, trace: Trace) -> Iterator[str]:
    for name, own in _largest(figures, "recomputed"):
        if trace.is_constant(trace.func(name)):
            yield f"{name} is called only at constant coordinates, so its repeats cost nothing."
            continue
        parts = sorted((own.recomputed_by or {}).items(), key=lambda part: -part[1])
        causes = wording.listing([f"{part:,} {_CAUSES[cause]}" for cause, part in parts])
        if ratio := own.recompute_ratio:
            times = format(ratio, ".3g" if ratio < 100 else ",.0f")
            yield f"{name} is computed {times} times per point. Of the repeats, {causes}."
    if figures.recomputed == 0 and figures.recompute_ratio is not None and figures.complete:
        yield "No value is computed twice."
    for name, own in _largest(figures, "stored_again"):
        if own.recomputed is None:
            yield (
                f"{name} stores {wording.plural(own.stored_again or 0, 'value')} again. Without "
                "Produce events, recomputation cannot be told from updates."
            )


def _inlining(figures: Figures, _: Trace) -> Iterator[str]:
    hiding = [
        (name, own.calls)
        for name, own in figures.funcs.items()
        if own.may_repeat and own.calls != 0
    ]
    for name, calls in sorted(hiding, key=lambda pair: -(pair[1] or 0))[:_FUNCS_PER_TOPIC]:
        times = "" if calls is None else f", {wording.plural(calls, 'time')} in all"
        yield f"{name} is inlined: it is computed afresh at each use{times}."


def _waste(figures: Figures, _: Trace) -> Iterator[str]:
    for name, own in _largest(figures, "unused"):
        if own.role != "output" or own.unused != own.recomputed:
            yield f"{name} stores {wording.plural(own.unused or 0, 'value')} that nothing uses."


def _memory(figures: Figures, trace: Trace) -> Iterator[str]:
    for name, own in _largest(figures, "peak_bytes"):
        where = "heap" if own.peak_heap_bytes else "stack"
        place = f"{wording.byte_size(own.peak_bytes)} on the {where}"
        held = wording.shape(own.storage) if own.storage else "one point"
        wait = ""
        if own.distance and own.distance.median > 1:
            wait = f" A value typically waits {own.distance.median:,} loads and stores to be used."
        elif own.distance:
            wait = " A value is typically used at once."
        if own.folded:
            yield f"{name} is folded into a sliding window of {held}, {place}.{wait}"
        elif own.lanes and own.lanes > 1:
            yield f"{name} is held {held} at a time for each of {own.lanes} lanes, {place}.{wait}"
        elif (note := trace.func(name).note) and note.copies > 1:
            yield f"{name} is held in a ring of {note.copies} copies of {held}, {place}.{wait}"
        elif own.storage is not None and own.points and math.prod(own.storage) >= own.points:
            yield f"{name} is held whole, {place}.{wait}"
        else:
            yield f"{name} is held {held} at a time, {place}.{wait}"


def _vectors(figures: Figures, _: Trace) -> Iterator[str]:
    if figures.vector_share:
        percent = wording.percent(figures.vector_share)
        share = "All" if figures.vector_share == 1 else f"{percent} of the"
        yield f"{share} values are stored as vectors, up to {figures.vector_width} lanes wide."


def _tasks(figures: Figures, _: Trace) -> Iterator[str]:
    if not figures.parallel_tasks or figures.task_balance is None or figures.serial_share is None:
        return
    share = wording.percent(1 - figures.serial_share) + " of" if figures.serial_share else "All"
    balance = (
        "evenly" if figures.task_balance == 1 else f"with a balance of {figures.task_balance:.2f}"
    )
    tasks = wording.plural(figures.parallel_tasks, "parallel task")
    yield f"{share} the work is in {tasks}, shared {balance}."


def _kernels(figures: Figures, trace: Trace) -> Iterator[str]:
    if trace.note.gpu and figures.kernels is not None:
        yield (
            f"Halide makes {wording.plural(len(figures.kernels), 'kernel')} of it for "
            f"{trace.note.gpu.api}. It was played on the CPU, so it has no time."
        )


def _script(figures: Figures, _: Trace) -> Iterator[str]:
    if figures.run_seconds is not None:
        again = f" It made this same run {figures.identical_runs:,} times."
        yield (
            f"At this line the script spent {wording.duration(figures.compile_seconds)} compiling "
            f"and {wording.duration(figures.run_seconds)} running."
        ) + (again if figures.identical_runs > 1 else "")


def _unseen(figures: Figures, trace: Trace) -> Iterator[str]:
    def noted(field: str) -> str:
        return wording.listing([f.name for f in trace.funcs if f.note and getattr(f.note, field)])

    if names := noted("prefetches"):
        yield f"The schedule of {names} prefetches. The trace has no prefetch event to show it."
    if names := noted("memoized"):
        yield f"{names} is memoized: the total memory includes the records of Halide's cache."
    if names := noted("extern"):
        yield f"Halide cannot trace inside the extern stage {names}."
    if names := noted("asynchronous"):
        yield f"With {names} async the order of events varies: figures that need it are unknown."
    elif trace.interleaved:
        yield "Several threads wrote this trace: figures that need the order of events are unknown."
    if not any(func.note for func in trace.funcs) and figures.peak_bytes is None:
        yield (
            "Halide's own trace does not show memory, storage layout or inlined Funcs, which "
            "may compute values again unseen. "
            "`halide-viz run`, and `record` on a Python script, add them."
        )
