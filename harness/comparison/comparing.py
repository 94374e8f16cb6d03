"""Runs a pipeline's schedules against each other: results first, then the clock."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from harness import wording
from harness.comparison.outputs import Mismatch, first_divergence, first_mismatch
from harness.comparison.result import ComparedRun, Comparison
from harness.comparison.rounding import adds_the_same_terms, regrouping_tolerance
from harness.comparison.table import Timing
from harness.errors import HarnessError, InternalError
from harness.limits import Limits
from harness.runs.choosing import PipelineLike, find_variants, require_one_pipeline
from harness.runs.jobs import run_job
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.run import Run
from harness.runs.tracing import OnProgress, trace_variants
from harness.spec.request import Request
from harness.workers.jobs import Job, Outcome
from harness.workers.pool import Workers

_Refusals = list[tuple[ComparedRun, HarnessError]]
_MOST_BYTES_FOR_A_CAUSE = 1 << 30  # A trace at the timed size could take many minutes.


def compare(
    pipeline: PipelineLike,
    schedules: Sequence[ScheduleLike] | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    target: str | None = None,
    time_size: Sequence[int] | None = None,
    timed: bool = True,
    tolerance: float | None = None,
    cache: int | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Comparison:
    """Trace the schedules, check that each gives the first one's result, and time them."""
    request = build_request(
        schedules,
        size,
        params,
        inputs,
        limits,
        target=target,
        cache=cache,
        timed=timed,
        time_size=time_size,
        tolerance=tolerance,
    )
    return compare_schedules(pipeline, request, on_progress)


def compare_schedules(
    pipeline: PipelineLike, request: Request, on_progress: OnProgress
) -> Comparison:
    with Workers() as workers:
        variants = find_variants(workers, pipeline, request)
        require_one_pipeline(variants)
        traced = trace_variants(workers, variants, request, on_progress)
        comparison = Comparison([ComparedRun(**vars(run)) for run in traced])
        untraced = _UntracedRuns(workers, comparison, request, on_progress)
        if untraced.running:
            untraced.check_results()
        if untraced.running and request.timed:
            untraced.time()
    return comparison


def awkward_sizes(size: Sequence[int]) -> list[tuple[int, ...]]:
    """The nearest size of distinct primes above this one, then below, as no tile divides them."""
    channels = [
        e <= 4 and (axis > 1 or (axis == 0 and len(size) > 2 and size[-1] > 4))
        for axis, e in enumerate(size)
    ]
    found = []
    for step in (1, -1):
        taken: list[int] = []
        for extent, fixed in zip(size, channels, strict=True):
            candidates = count(extent + 1) if step > 0 else range(extent - 1, 2, -1)
            primes = (n for n in candidates if n > 2 and n not in taken and _is_prime(n))
            taken.append(extent if fixed else next(primes, extent))
        found.append(tuple(taken))
    return [each for each in found if each != tuple(size)]


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, int(number**0.5) + 1))


class _UntracedRuns:
    """Runs the schedules with no tracing, and puts their results and times into a comparison."""

    def __init__(
        self, workers: Workers, comparison: Comparison, request: Request, on_progress: OnProgress
    ) -> None:
        self._workers, self._comparison = workers, comparison
        self._request, self._on_progress = request, on_progress
        self._expected: tuple[ComparedRun, Outcome]
        """The first schedule that ran at the latest size, and its result."""

    @property
    def running(self) -> list[ComparedRun]:
        return [run for run in self._comparison.runs if run.error is None]

    def check_results(self) -> None:
        traced = tuple(self.running[0].figures.size or ())
        for run, error in self._check_at(traced):
            _fail(run, f"At {wording.shape(traced)}", error)
        # Fixed inputs may be too small for a larger output, so a smaller one is the second try.
        sizes = awkward_sizes(traced)
        for size in sizes:
            refusals = self._check_at(size)
            if len(refusals) < len(self.running) or not self.running:
                for run, error in refusals:
                    self._remark(f"{run.name} cannot run at {wording.shape(size)}", error)
                return
        if sizes:
            self._comparison.remarks.append(
                f"Results were compared at {wording.shape(traced)} only: no schedule "
                f"can run at {' or '.join(map(wording.shape, sizes))}."
            )

    def time(self) -> None:
        size = self._request.time_size
        refusals = self._time_at(size)
        if size is None and refusals and len(refusals) == len(self.running):
            run, error = refusals[0]
            self._remark("Schedules were timed at the traced size, as a realistic one fails", error)
            refusals = self._time_at(tuple(run.figures.size or ()))
        for run, error in refusals:
            _fail(run, "At the timed size", error)

    def _check_at(self, size: tuple[int, ...]) -> _Refusals:
        runs, refusals = self.running, []
        outcomes = self._workers.each(lambda run: self._do("realize", run, size), runs)
        for done, run in enumerate(runs):
            self._on_progress(f"Comparing results at {wording.shape(size)}", done, len(runs))
            outcome = next(outcomes)
            if outcome.error is None:
                self._judge(run, outcome, strict=True)
            elif _is_refusal(outcome):
                refusals.append((run, outcome.error))
            else:
                _fail(run, f"At {wording.shape(size)}", outcome.error)
        return refusals

    def _time_at(self, size: tuple[int, ...] | None) -> _Refusals:
        """Time the schedules one at a time, so that each has the machine to itself."""
        runs, refusals, compared = self.running, [], [*self._comparison.sizes]
        for done, run in enumerate(runs):
            self._on_progress("Timing", done, len(runs))
            outcome = self._do("time", run, size)
            if outcome.error is None:
                timed_size = list(outcome.size or ())
                if outcome.seconds:  # A schedule for another kind of machine has none.
                    low, median, high = statistics.quantiles(outcome.seconds, n=4)
                    run.timing = Timing(timed_size, median, high - low, len(outcome.seconds))
                if timed_size not in compared:
                    self._judge(run, outcome, strict=False)
            elif _is_refusal(outcome):
                refusals.append((run, outcome.error))
            else:
                _fail(run, "At the timed size", outcome.error)
        return refusals

    def _do(
        self, task: Literal["realize", "time"], run: ComparedRun, size: tuple[int, ...] | None
    ) -> Outcome:
        # Otherwise each schedule fuses other multiplies and adds, and rounds in its own way.
        request = replace(self._request, size=size, strict=task == "realize")
        return run_job(self._workers, Job(task, run.variant.origin, run.name, request))

    def _judge(self, run: ComparedRun, outcome: Outcome, strict: bool) -> None:
        """Hold a result to that of the first schedule that ran at its size."""
        size = list(outcome.size or ())
        if size not in self._comparison.sizes:
            self._comparison.sizes.append(size)
            self._expected = run, outcome
        run.sizes.append(size)
        reference, expected = self._expected
        tolerance = self._request.tolerance
        if run.mismatch or not first_mismatch(size, expected.outputs, outcome.outputs, tolerance):
            return
        if not strict and outcome.float_types:  # Timed code may round as it likes, so ask again.
            expected, outcome = (
                self._do("realize", each, tuple(size)) for each in (reference, run)
            )
            if error := expected.error or outcome.error:
                _fail(run, f"At {wording.shape(size)}", error)
                return
        run.mismatch = first_mismatch(size, expected.outputs, outcome.outputs, tolerance)
        if run.mismatch and tolerance is None and adds_the_same_terms(reference, run):
            allowed = [regrouping_tolerance(expected), regrouping_tolerance(outcome)]
            tolerance = max(filter(None, allowed), default=None)
            run.mismatch = first_mismatch(size, expected.outputs, outcome.outputs, tolerance)
            if not run.mismatch:
                self._comparison.remarks.append(
                    f"At {wording.shape(size)}, {run.name} is within {tolerance:.2g} of "
                    f"{reference.name}, which adding in another order can explain."
                )
        if run.mismatch:
            run.mismatch.reference = reference.name
            self._find_cause(run.mismatch, reference, run, tolerance)

    def _find_cause(
        self, mismatch: Mismatch, reference: Run, run: Run, tolerance: float | None
    ) -> None:
        """Trace both schedules at the size of a mismatch, for the first Func that diverges."""
        if mismatch.first_func:
            return
        limits = self._request.limits
        limits = replace(limits, trace_bytes=min(limits.trace_bytes, _MOST_BYTES_FOR_A_CAUSE))
        request = replace(self._request, size=tuple(mismatch.size), strict=True, limits=limits)
        variants = [reference.variant, run.variant]
        expected, actual = trace_variants(self._workers, variants, request, self._on_progress)
        mismatch.traced = not (expected.error or actual.error)
        if mismatch.traced:
            mismatch.first_func = first_divergence(expected.trace, actual.trace, tolerance)

    def _remark(self, what: str, error: HarnessError) -> None:
        reason = str(error).splitlines()[0].rstrip(".")
        self._comparison.remarks.append(f"{what}: {reason}.")


def _is_refusal(outcome: Outcome) -> bool:
    """Whether the pipeline declined to run, as opposed to a crash, a timeout or a fault of ours."""
    return not outcome.died and not isinstance(outcome.error, InternalError)


def _fail(run: ComparedRun, where: str, error: HarnessError) -> None:
    run.error = type(error)(f"{where}: {error}")
