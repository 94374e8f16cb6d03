"""Runs a pipeline's schedules against each other: results first, then the clock."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from harness import wording
from harness.comparison.outputs import Mismatch, first_divergence, first_mismatch
from harness.comparison.result import Comparison, Contender
from harness.comparison.table import Timing
from harness.limits import Limits
from harness.runs.choosing import PipelineLike, ScheduleLike, list_pipelines, only_pipeline, select
from harness.runs.inputs import request_of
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
    request = request_of(size, params, inputs, limits=limits)
    with Workers() as workers:
        variants = select(list_pipelines(workers, pipeline, request.limits), schedules)
        only_pipeline(variants)
        contenders: list[Contender] = []
        on_progress("Tracing", 0, len(variants))
        for attempt in trace_variants(workers, variants, request, cache):
            contenders.append(Contender(attempt, attempt.error))
            on_progress("Tracing", len(contenders), len(variants))
        trial = _Trial(workers, Comparison(contenders), request, tolerance, on_progress)
        if trial.running:
            trial.count_inlined_points()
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
        request: Request,
        tolerance: float | None,
        on_progress: OnProgress,
    ) -> None:
        self.comparison = comparison
        self._workers, self._request = workers, request
        self._tolerance, self._on_progress = tolerance, on_progress
        self._expected: tuple[Contender, dict[str, Any]]

    @property
    def running(self) -> list[Contender]:
        return [each for each in self.comparison.contenders if each.error is None]

    def _do(self, task: Any, contender: Contender, size: tuple[int, ...] | None) -> Outcome:
        attempt = contender.attempt
        # Otherwise each schedule fuses other multiplies and adds, and rounds in its own way.
        request = replace(self._request, size=size, strict=task == "realize")
        return self._workers.run(Job(task, attempt.listing.origin, attempt.variant.name, request))

    def count_inlined_points(self) -> None:
        """Only a run that stores a Func shows how many points it has, so make one if need be."""
        funcs = [pair for each in self.running for pair in each.figures.funcs.items()]
        unseen = {name for name, own in funcs if own.may_repeat}
        unseen -= {name for name, own in funcs if own.stores}
        if unseen:
            first, request = self.running[0].attempt, replace(self._request, at_root=unseen)
            census = trace_variant(self._workers, first.listing, first.variant, request)
            self.comparison.census = None if census.error else census.figures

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
                f"Results were compared at {wording.shape(traced)} only: no schedule "
                f"can run at {' or '.join(map(wording.shape, sizes))}."
            )

    def _check_at(self, size: tuple[int, ...], required: bool) -> bool:
        """Returns False, having judged nothing, if every schedule refuses an optional size."""
        contenders, task = self.running, f"Comparing results at {wording.shape(size)}"
        self._on_progress(task, 0, len(contenders))
        outcomes = self._workers.each(lambda each: self._do("realize", each, size), contenders)
        refusals = []
        for done, (contender, outcome) in enumerate(zip(contenders, outcomes, strict=True), 1):
            self._on_progress(task, done, len(contenders))
            if outcome.error and (required or outcome.died):
                contender.error = type(outcome.error)(f"At {wording.shape(size)}: {outcome.error}")
            elif outcome.error:  # Halide refused, which is no wrong result.
                refusals.append((contender, outcome))
            else:
                self._judge(contender, list(size), outcome.outputs)
        if len(refusals) == len(contenders):
            return False
        for contender, outcome in refusals:
            self._remark(contender, f"cannot run at {wording.shape(size)}", outcome)
        return True

    def _judge(self, contender: Contender, size: list[int], outputs: dict[str, Any]) -> None:
        """Hold a result to that of the first schedule that ran at its size."""
        if size not in self.comparison.sizes:
            self.comparison.sizes.append(size)
            self._expected = contender, outputs
        contender.sizes.append(size)
        reference, expected = self._expected
        found = first_mismatch(size, expected, outputs, self._tolerance)
        if found and not contender.mismatch:
            found.reference = reference.name
            contender.mismatch = self._traced_back(found, reference, contender)

    def _traced_back(self, mismatch: Mismatch, *pair: Contender) -> Mismatch:
        request = replace(self._request, size=tuple(mismatch.size), strict=True)
        expected, actual = (
            trace_variant(self._workers, each.attempt.listing, each.attempt.variant, request).run
            for each in pair
        )
        if expected and actual and mismatch.first_func is None:
            mismatch.first_func = first_divergence(expected.trace, actual.trace, self._tolerance)
        return mismatch

    def _remark(self, contender: Contender, what: str, outcome: Outcome) -> None:
        reason = str(outcome.error).splitlines()[0].rstrip(".")
        self.comparison.remarks.append(f"{contender.name} {what}: {reason}.")

    def time(self, size: tuple[int, ...] | None) -> None:
        """One at a time, so that each has the machine to itself."""
        contenders, compared = self.running, [*self.comparison.sizes]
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
            # Races need room to strike. Long sums of floats would differ by rounding alone.
            exact = all(array.dtype.kind != "f" for array in outcome.outputs.values())
            if exact and size and list(size) not in compared:
                self._judge(contender, list(size), outcome.outputs)
            low, median, high = statistics.quantiles(outcome.seconds, n=4)
            contender.timing = Timing(list(size or ()), median, high - low, len(outcome.seconds))
