"""Runs a pipeline's schedules against each other: results first, then the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness import wording
from harness.comparison.outputs import Mismatch, first_divergence
from harness.comparison.referee import Referee, awkward_sizes
from harness.comparison.result import Comparison
from harness.comparison.verdict import ComparedRun, ranked
from harness.comparison.versions import names_of, share_input_names, variants_of
from harness.errors import HarnessError
from harness.limits import Limits
from harness.runs.real_size import measure_real
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.run import Run
from harness.runs.sizes import common_size
from harness.runs.timing import Stopwatch, Timing, set_times, yardsticks_for
from harness.runs.tracing import OnProgress, trace_variants
from harness.runs.variants import PipelineLike
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

_MOST_BYTES_FOR_A_CAUSE = 1 << 30  # A trace at the timed size could take many minutes.


def compare(
    pipeline: PipelineLike | list[PipelineLike],
    schedules: Sequence[ScheduleLike] | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    sweeps: Mapping[str, Iterable[object]] | None = None,
    inputs: Mapping[str, Any] | None = None,
    input_sizes: Mapping[str, Sequence[int]] | None = None,
    target: str | None = None,
    time_size: Sequence[int] | None = None,
    timed: bool = True,
    tolerance: float | None = None,
    cache: int | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Comparison:
    """Trace the schedules, check that they give the same result, and time them.

    A list of pipelines, such as an old and a new version, has all their schedules compared.
    """
    request = build_request(
        schedules,
        size,
        params,
        inputs,
        limits,
        sweeps=sweeps,
        input_sizes=input_sizes,
        target=target,
        cache=cache,
        timed=timed,
        time_size=time_size,
        tolerance=tolerance,
    )
    return compare_schedules(
        pipeline if isinstance(pipeline, list) else [pipeline], request, on_progress
    )


def compare_schedules(
    pipelines: Sequence[PipelineLike],
    request: Request,
    on_progress: OnProgress,
    on_traced: Callable[[Comparison], object] = lambda _: None,
) -> Comparison:
    with Workers() as workers:
        variants = variants_of(workers, pipelines, request)
        schedules = [variant for variant in variants if not variant.reference]
        pictured = common_size(workers, schedules, request)
        traced = [*trace_variants(workers, schedules, request, on_progress, pictured)]
        traced += [Run(None, variant=variant) for variant in variants if variant.reference]
        runs = [
            ComparedRun(**vars(run), name=name)
            for run, name in zip(traced, names_of(variants), strict=True)
        ]
        for run in runs:
            run.figures.schedule = run.name
        comparison, running = (
            Comparison(runs),
            [run for run in runs if run.is_schedule and not run.error],
        )
        on_traced(comparison)
        setup = Setup(samples="by_name" if running and share_input_names(running) else "in_order")
        untraced = _UntracedRuns(workers, comparison, request, setup, on_progress)
        if untraced.running:
            untraced.check_results(pictured.shrunk)
        if untraced.running:
            untraced.count_at_the_real_size()
        if untraced.running and request.timed:
            untraced.time()
        untraced.note_results()
    return comparison


class _UntracedRuns:
    """Runs the schedules with no tracing, and puts their results and times into a comparison."""

    def __init__(
        self,
        workers: Workers,
        comparison: Comparison,
        request: Request,
        setup: Setup,
        on_progress: OnProgress,
    ) -> None:
        self._setup = setup
        self._workers, self._comparison = workers, comparison
        self._request, self._on_progress = request, on_progress
        self._referee = Referee(workers, request, setup, on_progress)
        self._runs = {run.variant: run for run in comparison.runs}

    @property
    def running(self) -> list[ComparedRun]:
        """References run only beside a schedule."""
        runs = [run for run in self._comparison.runs if run.error is None]
        return runs if any(run.is_schedule for run in runs) else []

    def check_results(self, shrunk: bool) -> None:
        referee, traced = self._referee, tuple(self.running[0].figures.size or ())
        referee.examine([run.variant for run in self.running], traced, shrunk)
        for variant, error in referee.errors.items():
            self._runs[variant].error = error
        for variant, (size, error) in referee.refusals.items():
            self._runs[variant].refused_size = [*size]
            self._remark(f"{self._runs[variant].name} cannot run at {wording.shape(size)}", error)
        most = max((len(referee.sizes(run.variant)) for run in self.running), default=0)
        if most == 1 and (sizes := awkward_sizes(traced)):
            self._comparison.remarks.append(
                f"Results were compared at {wording.shape(traced)} only: no schedule "
                f"can run at {' or '.join(map(wording.shape, sizes))}."
            )

    def count_at_the_real_size(self) -> None:
        """One that cannot be counted may still run, so only timing it can make it fail."""
        runs, request = [run for run in self.running if run.is_schedule], self._request
        variants = [run.variant for run in runs]
        results = measure_real(
            self._workers, variants, request, self._on_progress, setup=self._setup, advice=1
        )
        errors = [each for each in results if isinstance(each, HarnessError)]
        if len(errors) == len(runs) and request.time_size is None:
            what = "counted and timed" if request.timed else "counted"
            self._remark(
                f"Schedules were {what} at the traced size, as a real one fails", errors[0]
            )
            self._setup = replace(self._setup, size=tuple(runs[0].figures.size or ()))
            results = measure_real(
                self._workers, variants, request, self._on_progress, setup=self._setup, advice=1
            )
        for run, result in zip(runs, results, strict=True):
            if isinstance(result, HarnessError):
                self._remark(f"{run.name} cannot be counted at the real size", result)
            else:
                run.real, result.schedule = result, run.name

    def time(self) -> None:
        runs = [run for run in self.running if not run.counts.too_slow]
        for run in (run for run in self.running if run.counts.too_slow):
            self._comparison.remarks.append(f"{run.name} is too slow to time at the real size.")
        reals = (run.real for run in self.running if run.real)
        full = next((tuple(each.full_size or ()) for each in reals), None)
        setup = replace(self._setup, purpose="real", size=full or self._setup.size)
        stopwatch = Stopwatch(self._workers, self._request, setup, self._on_progress)
        fillings = self._referee.timed_fillings(setup.size or self._request.time_size or ())
        beside = yardsticks_for(runs, self._request)
        outcomes = stopwatch.run([run.variant for run in runs], fillings=fillings, beside=beside)
        for outcome, run in zip(outcomes, runs, strict=True):
            if error := outcome.error:
                run.error = type(error)(f"At the timed size: {error}")
                continue
            timed = outcome.result
            run.timing = Timing.of(timed.size, timed.turns)
            set_times(run, timed, stopwatch.yardsticks)
            self._referee.add_timed(run.variant, timed.size, timed.outputs)
            if timed.memoizes:
                self._comparison.remarks.append(
                    f"{run.name} memoizes, and is timed on calls that start with an empty cache."
                )
        if len(stopwatch.heats) > 1:  # The best of all heats meet in a final.
            sound = self._referee.groups([run.variant for run in self.running])[:1]
            best = [run for run, _ in ranked([self._runs[v] for group in sound for v in group])]
            best = best[: max(stopwatch.heats)]
            final = stopwatch.run([run.variant for run in best], profile=False)
            for outcome, run in zip(final, best, strict=True):
                if result := outcome.returned:
                    run.timing = Timing.of(result.size, result.turns)

    def note_results(self) -> None:
        """Tell each run which others agree with it, and how it differs from the largest group."""
        referee, runs = self._referee, self._runs
        groups = referee.groups([variant for variant in runs if referee.sizes(variant)])
        for group in groups:
            for variant in group:
                run = runs[variant]
                run.sizes = [[*size] for size in referee.sizes(variant)]
                run.ran_on_noise = referee.has_noise(variant)
                run.blank_output = referee.blank_output(variant) if len(group) > 1 else None
                peers = [runs[each] for each in group if each != variant and not run.blank_output]
                run.agrees_with = None if run.error else [p.name for p in peers if not p.error]
                if group is not groups[0]:
                    self._note_mismatch(run, group, groups[0])
        for remark, variants in referee.remarks.items():
            if names := [runs[each].name for each in variants if not runs[each].mismatch]:
                self._comparison.remarks.append(f"{wording.listing(names)}: {remark}")

    def _note_mismatch(
        self, run: ComparedRun, group: list[VariantRef], largest: list[VariantRef]
    ) -> None:
        """If it missed the size at which its group differs, it has that group's mismatch."""
        differences = (self._referee.difference(largest, each) for each in [run.variant, *group])
        if found := next(filter(None, differences), None):
            reference, run.mismatch = self._runs[found[0]], found[1]
            run.mismatch.reference = reference.name
            self._find_cause(run.mismatch, reference, run)

    def _find_cause(self, mismatch: Mismatch, reference: Run, run: Run) -> None:
        """Trace both schedules at the size of a mismatch, for the first Func that diverges."""
        if mismatch.first_func or reference.variant.reference or run.variant.reference:
            return
        limits = self._request.limits
        limits = replace(limits, trace_bytes=min(limits.trace_bytes, _MOST_BYTES_FOR_A_CAUSE))
        request = replace(self._request, limits=limits)
        size, filling = tuple(mismatch.size), mismatch.filling
        setup = replace(self._setup, size=size, filling=filling, strict=True)
        variants = [reference.variant, run.variant]
        expected, actual = trace_variants(
            self._workers, variants, request, self._on_progress, setup
        )
        mismatch.traced = not (expected.error or actual.error)
        if mismatch.traced:
            mismatch.first_func = first_divergence(expected.trace, actual.trace, request.tolerance)

    def _remark(self, what: str, error: HarnessError) -> None:
        reason = str(error).splitlines()[0].rstrip(".")
        self._comparison.remarks.append(f"{what}: {reason}.")
