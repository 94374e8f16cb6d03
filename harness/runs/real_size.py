"""Counts a variant's figures at the whole real size, and traces as much of it as is worth it."""

from __future__ import annotations

import ctypes
import math
import os
import platform
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

from harness.errors import HarnessError, TooHeavy
from harness.jobs.kinds import Counted, CountJob, DesignJob, MachineCodeJob, TraceJob
from harness.limits import MOST_PART_VALUES, TRACED_PART_VALUES, Limits
from harness.runs.run import Run
from harness.runs.tracing import OnProgress, Size, largest, trace_variant, with_one_size
from harness.schedule.counts import CountsNote
from harness.schedule.directives import Directive, Plan
from harness.schedule.editing import Edit
from harness.schedule.machine_code import MachineCode
from harness.spec.origin import AUTO_PREFIX, VariantRef
from harness.spec.request import Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.diagnoses.fixes import Designs
    from harness.analysis.figures import Figures
    from harness.analysis.warps import Warps
    from harness.trace.model import Trace

    _Measuring = Future[Figures | HarnessError]

MOST_FIXES_SHOWN = 3
_MOST_ACCESSES_PER_SECOND = 4e9  # Of one core, with a vector as one.
_Outcomes = dict[VariantRef, Outcome[Counted]]
_Case = tuple[VariantRef, Size | None, Size | None]
"""A variant, its real size, and the part of that which is traced."""


def add_real_figures(workers: Workers, run: Run, request: Request, on_progress: OnProgress) -> None:
    """Set the run's `real`, or its `error` if it fails at that size."""
    untraced = isinstance(run.error, TooHeavy)
    if run.error and not untraced:
        return
    real = RealCounts(workers, [run.variant], request)
    (result,) = real.measure(on_progress, advice=MOST_FIXES_SHOWN)
    if isinstance(result, HarnessError):
        run.error = type(result)(f"At the real size: {result}")
        return
    run.real = result
    if untraced:
        result.remarks += [f"There is no picture. {gap}" for gap in run.figures.incomplete_because]
        run.error = None


class RealCounts:
    """Variants of one pipeline, all at one size. Making this counts their lowered code."""

    def __init__(
        self,
        workers: Workers,
        variants: Sequence[VariantRef],
        request: Request,
        setup: Setup | None = None,
        earlier: Figures | None = None,
        begun: RealCounts | None = None,
    ) -> None:
        """Where they can, the variants are traced at the same part as `earlier` figures were.

        `begun` has some of the variants. Its work serves here too, if its size and part do.
        """
        setup = replace(setup or Setup(), purpose="real")
        jobs = [CountJob(variant, request, setup) for variant in variants]
        counted = _count(workers, jobs, begun._outcomes if begun else {})
        own = {variant: each.result.size for variant, each in counted.items() if not each.error}
        setup = with_one_size(workers, own, request, setup)
        self._jobs = [replace(job, setup=setup) for job in jobs]
        if any(size != (setup.size or ()) for size in own.values()):
            counted = _count(workers, self._jobs, counted)
        self._workers, self.variants = workers, variants
        self._outcomes: _Outcomes = counted
        counts = {variant: each.result for variant, each in counted.items() if not each.error}
        self.size: Size | None = next((each.size for each in counts.values()), request.time_size)
        self.too_slow = {v for v in counts if _why_too_slow(counts[v].counts, request.limits)}
        self._measuring: dict[_Case, _Measuring] = begun._measuring if begun else {}
        wanted = begun._part if begun and begun.size == self.size else None
        if earlier and earlier.size and tuple(earlier.full_size or ()) == self.size:
            wanted = tuple(earlier.size)
        self._part: Size | None = _common_part([*counts.values()], wanted)

    def start(
        self, advice: int = 0, on_counted: Callable[[Figures], None] = lambda _: None
    ) -> list[_Measuring]:
        """Begin what `measure` waits for."""
        cases = [(variant, self.size, self._part) for variant in self.variants]
        for case, job in zip(cases, self._jobs, strict=True):
            if case not in self._measuring:
                measure = partial(self._measure, job, advice, on_counted)
                self._measuring[case] = self._workers.submit(measure)
        return [self._measuring[case] for case in cases]

    def measure(
        self,
        on_progress: OnProgress = lambda *_: None,
        advice: int = 0,
        on_counted: Callable[[Figures], None] = lambda _: None,
    ) -> list[Figures | HarnessError]:
        """For each variant, its figures or why it failed.

        Up to `advice` of each one's diagnoses have a fix, which has been tried. That takes a
        compile for each, so `on_counted` gets the figures sooner, with no diagnoses.
        """
        results: list[Figures | HarnessError] = []
        on_progress("Counting at the real size", 0, len(self._jobs))
        for future in self.start(advice, on_counted):
            results.append(future.result())
            _return_freed_memory()
            on_progress("Counting at the real size", len(results), len(self._jobs))
        wait(self._measuring.values())  # Work that was begun in vain must not disturb the clock.
        return results

    def _measure(
        self, job: CountJob, advice: int, on_counted: Callable[[Figures], None]
    ) -> Figures | HarnessError:
        from harness.analysis.diagnoses.fixes import verify

        workers, part = self._workers, self._part
        try:
            figures, trace = _figures(workers, job, self._outcomes[job.variant].result, part)
        except HarnessError as error:
            return error
        on_counted(replace(figures, diagnoses=[]))
        # A GPU's figures need a trace. A CPU's that are judged come from the code alone.
        of_a_copy = part if trace.note.gpu else None
        on_copy = partial(_of_a_copy, workers, job, trace, of_a_copy, not figures.too_slow)
        designs = designs_for(workers, DesignJob(job.variant, job.request, job.setup), trace)
        verify(figures, trace, designs, on_copy, advice)
        return figures


def _count(workers: Workers, jobs: Sequence[CountJob], known: _Outcomes) -> _Outcomes:
    """A variant that is `known` at its job's size is not counted again."""

    def count(job: CountJob) -> Outcome[Counted]:
        outcome = known.get(job.variant)
        if outcome and outcome.returned and job.setup.size in (None, outcome.returned.size):
            return outcome
        return workers.run(job)

    return dict(zip((job.variant for job in jobs), workers.each(count, jobs), strict=True))


def designs_for(workers: Workers, job: DesignJob, trace: Trace) -> Designs:
    """The schedules that the tuner would start with. An autoscheduler's has no file for a fix."""

    @cache
    def designs() -> list[list[Directive]]:
        plans = None if job.variant.name.startswith(AUTO_PREFIX) else workers.run(job).returned
        return [plan.carried_to(trace.note.outline) for plan in plans or []]

    return designs


def _common_part(counted: Sequence[Counted], wanted: Size | None) -> Size | None:
    """The part of their real size that these variants are all traced at, so that their cache
    misses can be compared. One that is `wanted` may take up to twice the usual budget.
    """
    parts = [each.part for each in counted if each.part is not None]
    affordable = tuple(map(min, zip(*parts, strict=False)))
    if parts and wanted:
        heaviest = max(each.counts.values for each in counted if each.part is not None)
        share = math.prod(wanted) / math.prod(counted[0].size)
        fits = heaviest * share <= 2 * TRACED_PART_VALUES
        affordable = wanted if fits else tuple(map(min, affordable, wanted))
    # One heavy variant must not shrink the size below what another's tiles need.
    needs = [tuple(map(min, each.least, each.part)) for each in counted if each.part]
    return largest([affordable, *needs]) or next(iter(parts), None)


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed, which is some 50 MiB for each variant."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _of_a_copy(
    workers: Workers, job: CountJob, trace: Trace, part: Size | None, compiles: bool, edit: Edit
) -> Figures | None:
    note = trace.note
    plan = Plan(tuple(edit.applied_to(note.directives)), tuple(note.outline), amends=True)
    job = replace(job, variant=replace(job.variant, plan=plan))
    try:
        return _figures(workers, job, workers.run(job).result, part, compiles)[0]
    except HarnessError:
        return None


def _figures(
    workers: Workers, job: CountJob, counted: Counted, part: Size | None, compiles: bool = True
) -> tuple[Figures, Trace]:
    from harness.analysis.concluding import conclude
    from harness.analysis.whole import add_part, whole_figures
    from harness.trace.builder import TraceBuilder

    too_slow, traced = _why_too_slow(counted.counts, job.request.limits), None
    reading = MachineCodeJob(job.variant, job.request, job.setup, counted.enlarged)
    # What is far too slow to run is often slow to compile too, and its counts say enough.
    with workers.start(reading) if compiles and not too_slow else nullcontext() as compiling:
        if part is not None and counted.part is not None and not too_slow:
            with suppress(TooHeavy):
                traced = _trace_part(workers, job, part, shrunk=part != counted.size)
        compiled: Outcome[MachineCode | None] = compiling.outcome() if compiling else Outcome()
    if traced and part == counted.size:
        trace, figures, warps = traced
        figures.full_size, figures.traced_share = figures.size, 1
        figures.part_stands_for_whole = True
    else:
        trace, warps = TraceBuilder.of_notes(counted.notes), traced and traced.warps
        figures = whole_figures(trace, counted.coverage)
        if traced:
            add_part(figures, trace, traced.figures, traced.trace)
        figures.too_slow = too_slow is not None
        trace.remarks += [too_slow] if too_slow else []
    if compiled.error:
        trace.remarks.append(f"The machine code could not be read: {compiled.error}")
    return conclude(figures, trace, warps, compiled.returned), trace


def _why_too_slow(counts: CountsNote, limits: Limits) -> str | None:
    """A remark, if not even the fastest cores could end a run in time."""
    in_turn = counts.serial_accesses + counts.parallel_accesses / (os.cpu_count() or 1)
    seconds = in_turn / _MOST_ACCESSES_PER_SECOND
    remark = (
        f"It was not run: its {counts.serial_accesses + counts.parallel_accesses:,} loads and "
        f"stores would take more than {seconds:,.0f} seconds, and the limit is "
        f"{limits.running_seconds:g}. The figures and the advice come from its lowered code."
    )
    return remark if seconds > limits.running_seconds else None


class _Traced(NamedTuple):
    trace: Trace
    figures: Figures
    warps: Warps | None


def _trace_part(workers: Workers, job: CountJob, part: Size, shrunk: bool) -> _Traced:
    from harness.analysis.cache import DEFAULT_CACHE_BYTES
    from harness.analysis.measuring import Measurement

    request = replace(job.request, encoding="binary")
    setup = replace(job.setup, size=part, shrunk=shrunk)
    measurements: list[Measurement] = []

    def begin(opening: Trace) -> Measurement:
        # A pipeline's own cache size is meant for its small picture.
        measurements.append(Measurement(opening, request.cache or DEFAULT_CACHE_BYTES))
        return measurements[-1]

    tracing = TraceJob(job.variant, request, setup, most_values=MOST_PART_VALUES)
    run = trace_variant(workers, tracing, begin)
    if run.error:
        raise run.error
    return _Traced(run.trace, measurements[-1].figures(run.trace), measurements[-1].warps)
