"""Runs a pipeline's schedules against each other: results first, then the clock."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from harness import wording
from harness.api.choosing import PipelineLike, list_pipelines, only_pipeline, select
from harness.api.inputs import settings_of
from harness.api.tracing import OnProgress, trace_variant, trace_variants
from harness.capture.jobs import Job, Outcome, Settings
from harness.capture.runner import Workers
from harness.comparison.outputs import Mismatch, first_divergence, first_mismatch
from harness.comparison.result import Comparison, Contender
from harness.comparison.table import Timing
from harness.limits import Limits


def compare(
    pipeline: PipelineLike,
    schedules: Sequence[str] | None = None,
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
    settings = settings_of(size, params, inputs, limits=limits)
    with Workers() as workers:
        variants = select(list_pipelines(workers, pipeline, settings.limits), schedules)
        only_pipeline(variants)
        contenders: list[Contender] = []
        on_progress("Tracing", 0, len(variants))
        for attempt in trace_variants(workers, variants, settings, cache):
            contenders.append(Contender(attempt, attempt.error))
            on_progress("Tracing", len(contenders), len(variants))
        trial = _Trial(workers, Comparison(contenders), settings, tolerance, on_progress)
        if trial.running:
            trial.check_results()
        if trial.running and timed:
            trial.time(None if time_size is None else tuple(time_size))
    return trial.comparison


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


class _Trial:
    def __init__(
        self,
        workers: Workers,
        comparison: Comparison,
        settings: Settings,
        tolerance: float | None,
        on_progress: OnProgress,
    ) -> None:
        self.comparison = comparison
        self._workers, self._settings = workers, settings
        self._tolerance, self._on_progress = tolerance, on_progress

    @property
    def running(self) -> list[Contender]:
        return [each for each in self.comparison.contenders if each.error is None]

    def _do(self, task: Any, contender: Contender, size: tuple[int, ...] | None) -> Outcome:
        attempt = contender.attempt
        settings = replace(self._settings, size=size)
        return self._workers.run(Job(task, attempt.listing.origin, attempt.variant.name, settings))

    def check_results(self) -> None:
        traced = self.running[0].attempt.outcome.size or ()
        self._check_at(traced, required=True)
        # Fixed inputs may be too small for a larger output, so a smaller one is the second try.
        sizes = awkward_sizes(traced)
        if (
            sizes
            and self.running
            and not any(self._check_at(size, required=False) for size in sizes)
        ):
            self.comparison.remarks.append(
                f"Results were compared at {wording.shape(traced)} only: {self.running[0].name} "
                f"cannot run at {' or '.join(map(wording.shape, sizes))}."
            )

    def _check_at(self, size: tuple[int, ...], required: bool) -> bool:
        """Returns False, having judged nothing, if the first schedule refuses an optional size."""
        contenders, task = self.running, f"Comparing results at {wording.shape(size)}"
        self._on_progress(task, 0, len(contenders))
        outcomes = self._workers.each(lambda each: self._do("realize", each, size), contenders)
        reference: tuple[Contender, Outcome] | None = None
        for done, (contender, outcome) in enumerate(zip(contenders, outcomes, strict=True), 1):
            self._on_progress(task, done, len(contenders))
            if outcome.error and (required or outcome.died):
                contender.error = type(outcome.error)(f"At {wording.shape(size)}: {outcome.error}")
            elif outcome.error and reference is None:
                list(outcomes)  # Nothing may still run once timing starts.
                return False
            elif outcome.error:  # Halide refused, which is no wrong result.
                self._remark(contender, f"cannot run at {wording.shape(size)}", outcome)
            else:
                reference = reference or (contender, outcome)
                found = first_mismatch(
                    list(size), reference[1].outputs, outcome.outputs, self._tolerance
                )
                if found and not contender.mismatch:
                    contender.mismatch = self._traced_back(found, reference[0], contender, required)
        self.comparison.sizes.append(list(size))
        return True

    def _traced_back(
        self, mismatch: Mismatch, reference: Contender, contender: Contender, traced: bool
    ) -> Mismatch:
        attempts = [reference.attempt, contender.attempt]
        if not traced:
            settings = replace(self._settings, size=tuple(mismatch.size))
            attempts = [
                trace_variant(self._workers, each.listing, each.variant, settings)
                for each in attempts
            ]
        expected, actual = (each.run for each in attempts)
        if expected and actual and mismatch.first_func is None:
            mismatch.first_func = first_divergence(expected.trace, actual.trace, self._tolerance)
        return mismatch

    def _remark(self, contender: Contender, what: str, outcome: Outcome) -> None:
        reason = str(outcome.error).splitlines()[0].rstrip(".")
        self.comparison.remarks.append(f"{contender.name} {what}: {reason}.")

    def time(self, size: tuple[int, ...] | None) -> None:
        """One at a time, so that each has the machine to itself."""
        contenders = self.running
        for done, contender in enumerate(contenders):
            self._on_progress("Timing", done, len(contenders))
            outcome = self._do("time", contender, size)
            if outcome.error and size is None:
                self._remark(
                    contender, "was timed at the traced size, as a realistic one fails", outcome
                )
                size = contender.attempt.outcome.size
                outcome = self._do("time", contender, size)
            if outcome.error:
                self._remark(contender, "could not be timed", outcome)
                continue
            size = outcome.size
            low, median, high = statistics.quantiles(outcome.seconds, n=4)
            contender.timing = Timing(list(size or ()), median, high - low, len(outcome.seconds))
