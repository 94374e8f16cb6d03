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
from harness.comparison.table import Timing
from harness.limits import Limits
from harness.runs.choosing import PipelineLike, find_variants, require_one_pipeline
from harness.runs.jobs import run_job
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.tracing import OnProgress, trace_variant, trace_variants
from harness.spec.request import Request
from harness.workers.jobs import Job, Outcome
from harness.workers.pool import Workers


def compare(
    pipeline: PipelineLike,
    schedules: Sequence[ScheduleLike] | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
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
        self._expected: tuple[ComparedRun, dict[str, Any]]

    @property
    def running(self) -> list[ComparedRun]:
        return [run for run in self._comparison.runs if run.error is None]

    def _do(
        self, task: Literal["realize", "time"], run: ComparedRun, size: tuple[int, ...] | None
    ) -> Outcome:
        # Otherwise each schedule fuses other multiplies and adds, and rounds in its own way.
        request = replace(self._request, size=size, strict=task == "realize")
        return run_job(self._workers, Job(task, run.variant.origin, run.name, request))

    def check_results(self) -> None:
        traced = tuple(self.running[0].figures.size or ())
        self._check_at(traced, required=True)
        # Fixed inputs may be too small for a larger output, so a smaller one is the second try.
        sizes = awkward_sizes(traced)
        if (
            sizes
            and self.running
            and not any(self._check_at(size, required=False) for size in sizes)
        ):
            self._comparison.remarks.append(
                f"Results were compared at {wording.shape(traced)} only: no schedule "
                f"can run at {' or '.join(map(wording.shape, sizes))}."
            )

    def _check_at(self, size: tuple[int, ...], required: bool) -> bool:
        """Returns False, having judged nothing, if every schedule refuses an optional size."""
        runs, task = self.running, f"Comparing results at {wording.shape(size)}"
        self._on_progress(task, 0, len(runs))
        outcomes = self._workers.each(lambda each: self._do("realize", each, size), runs)
        refusals = []
        for done, (run, outcome) in enumerate(zip(runs, outcomes, strict=True), 1):
            self._on_progress(task, done, len(runs))
            if outcome.error and (required or outcome.died):
                run.error = type(outcome.error)(f"At {wording.shape(size)}: {outcome.error}")
            elif outcome.error:  # Halide refused, which is no wrong result.
                refusals.append((run, outcome))
            else:
                self._judge(run, list(size), outcome.outputs)
        if len(refusals) == len(runs):
            return False
        for run, outcome in refusals:
            self._remark(run, f"cannot run at {wording.shape(size)}", outcome)
        return True

    def _judge(self, run: ComparedRun, size: list[int], outputs: dict[str, Any]) -> None:
        """Hold a result to that of the first schedule that ran at its size."""
        if size not in self._comparison.sizes:
            self._comparison.sizes.append(size)
            self._expected = run, outputs
        run.sizes.append(size)
        reference, expected = self._expected
        found = first_mismatch(size, expected, outputs, self._request.tolerance)
        if found and not run.mismatch:
            found.reference = reference.name
            run.mismatch = self._traced_back(found, reference, run)

    def _traced_back(self, mismatch: Mismatch, *pair: ComparedRun) -> Mismatch:
        request = replace(self._request, size=tuple(mismatch.size), strict=True)
        expected, actual = (trace_variant(self._workers, each.variant, request) for each in pair)
        if expected.drawable and actual.drawable and mismatch.first_func is None:
            mismatch.first_func = first_divergence(
                expected.trace, actual.trace, self._request.tolerance
            )
        return mismatch

    def _remark(self, run: ComparedRun, what: str, outcome: Outcome) -> None:
        reason = str(outcome.error).splitlines()[0].rstrip(".")
        self._comparison.remarks.append(f"{run.name} {what}: {reason}.")

    def time(self) -> None:
        """One at a time, so that each has the machine to itself."""
        size = self._request.time_size
        runs, compared = self.running, [*self._comparison.sizes]
        for done, run in enumerate(runs):
            self._on_progress("Timing", done, len(runs))
            outcome = self._do("time", run, size)
            if outcome.error and size is None:
                self._remark(run, "was timed at the traced size, as a realistic one fails", outcome)
                size = tuple(run.figures.size or ())
                outcome = self._do("time", run, size)
            if outcome.error:
                self._remark(run, "could not be timed", outcome)
                continue
            size = outcome.size
            # Races need room to strike. Long sums of floats would differ by rounding alone.
            exact = all(array.dtype.kind != "f" for array in outcome.outputs.values())
            if exact and size and list(size) not in compared:
                self._judge(run, list(size), outcome.outputs)
            low, median, high = statistics.quantiles(outcome.seconds, n=4)
            run.timing = Timing(list(size or ()), median, high - low, len(outcome.seconds))
