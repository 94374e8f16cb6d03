"""Runs a pipeline's schedules against each other: results first, then the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from harness import wording
from harness.comparison.outputs import Mismatch, first_divergence, first_mismatch
from harness.comparison.result import ComparedRun, Comparison
from harness.comparison.rounding import adds_the_same_terms, regrouping_tolerance
from harness.comparison.verdict import ranked
from harness.comparison.versions import names_of, share_input_names
from harness.errors import BadInput, HarnessError, InternalError
from harness.jobs.kinds import Realized, RealizeJob
from harness.limits import Limits
from harness.runs.real_size import measure_real
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.run import Run
from harness.runs.sizes import common_size
from harness.runs.timing import Stopwatch, Timing, set_time_shares
from harness.runs.tracing import OnProgress, trace_variants
from harness.runs.variants import PipelineLike, list_pipelines, locate, require_one_pipeline, select
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import Workers

_Refusals = list[tuple[ComparedRun, HarnessError]]
_MOST_BYTES_FOR_A_CAUSE = 1 << 30  # A trace at the timed size could take many minutes.


def compare(
    pipeline: PipelineLike | list[PipelineLike],
    schedules: Sequence[ScheduleLike] | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    sweeps: Mapping[str, Iterable[object]] | None = None,
    inputs: Mapping[str, Any] | None = None,
    target: str | None = None,
    time_size: Sequence[int] | None = None,
    timed: bool = True,
    tolerance: float | None = None,
    cache: int | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Comparison:
    """Trace the schedules, check that each gives the first one's result, and time them.

    A list of pipelines, such as an old and a new version, has all their schedules compared.
    """
    request = build_request(
        schedules,
        size,
        params,
        inputs,
        limits,
        sweeps=sweeps,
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
        variants = _variants_of(workers, pipelines, request)
        pictured = common_size(workers, variants, request)
        traced = trace_variants(workers, variants, request, on_progress, pictured)
        runs = [
            ComparedRun(**vars(run), name=name)
            for run, name in zip(traced, names_of(variants), strict=True)
        ]
        for run in runs:
            run.figures.schedule = run.name
        comparison, running = Comparison(runs), [run for run in runs if not run.error]
        on_traced(comparison)
        setup = Setup(samples="by_name" if running and share_input_names(running) else "in_order")
        untraced = _UntracedRuns(workers, comparison, request, setup, on_progress)
        if untraced.running:
            untraced.check_results(pictured.shrunk)
        if untraced.running:
            untraced.count_at_the_real_size()
        if untraced.running and request.timed:
            untraced.time()
    return comparison


def _variants_of(
    workers: Workers, pipelines: Sequence[PipelineLike], request: Request
) -> list[VariantRef]:
    if not pipelines:
        raise BadInput("Give at least one pipeline to compare.")
    listed = [list_pipelines(workers, locate(each), request) for each in pipelines]
    variants = select([pipeline for in_file in listed for pipeline in in_file], request.schedules)
    if len(listed) == 1:
        require_one_pipeline(variants)
        return variants
    for given, in_file in zip(pipelines, listed, strict=True):
        own = select(in_file, ())
        require_one_pipeline(own)
        if all(variant.origin != own[0].origin for variant in variants):
            raise BadInput(
                f"{given} has none of the schedules that you named, so it would not be compared. "
                f"Add one of its own: {', '.join(variant.name for variant in own)}."
            )
    if len(set(variants)) < len(variants):
        raise BadInput("The same pipeline is named twice. Name it once, or name two versions.")
    return variants


def awkward_sizes(size: Sequence[int]) -> list[tuple[int, ...]]:
    """The nearest size of distinct primes above this one, then below, as no tile divides them."""
    channels = [_holds_channels(size, axis) for axis in range(len(size))]
    found = []
    for step in (1, -1):
        taken: list[int] = []
        for extent, fixed in zip(size, channels, strict=True):
            candidates = count(extent + 1) if step > 0 else range(extent - 1, 2, -1)
            primes = (n for n in candidates if n > 2 and n not in taken and _is_prime(n))
            taken.append(extent if fixed else next(primes, extent))
        found.append(tuple(taken))
    return [each for each in found if each != tuple(size)]


def _holds_channels(size: Sequence[int], axis: int) -> bool:
    """A short axis after x and y does, and so does one before them."""
    interleaved = axis == 0 and len(size) > 2 and size[-1] > 4
    return size[axis] <= 4 and (axis > 1 or interleaved)


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, int(number**0.5) + 1))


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
        self._expected: tuple[ComparedRun, Realized]
        """The first sound schedule that ran at the latest size, and its result."""

    @property
    def running(self) -> list[ComparedRun]:
        return [run for run in self._comparison.runs if run.error is None]

    def check_results(self, shrunk: bool) -> None:
        traced = tuple(self.running[0].figures.size or ())
        for run, error in self._check_at(traced, shrunk):
            _fail(run, f"At {wording.shape(traced)}", error)
        # Fixed inputs may be too small for a larger output, so a smaller one is the second try.
        sizes = awkward_sizes(traced)
        for size in sizes:
            refusals = self._check_at(size)
            if len(refusals) < len(self.running) or not self.running:
                for run, error in refusals:
                    run.refused_size = list(size)
                    self._remark(f"{run.name} cannot run at {wording.shape(size)}", error)
                return
        if sizes:
            self._comparison.remarks.append(
                f"Results were compared at {wording.shape(traced)} only: no schedule "
                f"can run at {' or '.join(map(wording.shape, sizes))}."
            )

    def count_at_the_real_size(self) -> None:
        """One that cannot be counted may still run, so only timing it can make it fail."""
        runs, request = self.running, self._request
        variants = [run.variant for run in runs]
        results = measure_real(
            self._workers, variants, request, self._on_progress, setup=self._setup
        )
        errors = [each for each in results if isinstance(each, HarnessError)]
        if len(errors) == len(runs) and request.time_size is None:
            what = "counted and timed" if request.timed else "counted"
            self._remark(
                f"Schedules were {what} at the traced size, as a real one fails", errors[0]
            )
            self._setup = replace(self._setup, size=tuple(runs[0].figures.size or ()))
            results = measure_real(
                self._workers, variants, request, self._on_progress, setup=self._setup
            )
        for run, result in zip(runs, results, strict=True):
            if isinstance(result, HarnessError):
                self._remark(f"{run.name} cannot be counted at the real size", result)
            else:
                run.real, result.schedule = result, run.name

    def time(self) -> None:
        runs, compared = self.running, [*self._comparison.sizes]
        full = next((tuple(run.real.full_size or ()) for run in runs if run.real), None)
        setup = replace(self._setup, purpose="real", size=full or self._setup.size)
        stopwatch = Stopwatch(self._workers, self._request, setup, self._on_progress)
        for outcome, run in zip(stopwatch.run([run.variant for run in runs]), runs, strict=True):
            if outcome.error:
                _fail(run, "At the timed size", outcome.error)
                continue
            run.timing = Timing.of(outcome.result)
            set_time_shares(run, outcome.result.shares)
            if (size := [*outcome.result.size]) not in compared:
                self._judge(run, outcome.result.realized, size, strict=False)
        if len(stopwatch.heats) > 1:  # The best of all heats meet in a final.
            best = [run for run, _ in ranked(runs)][: max(stopwatch.heats)]
            final = stopwatch.run([run.variant for run in best], profile=False)
            for outcome, run in zip(final, best, strict=True):
                run.timing = run.timing if outcome.error else Timing.of(outcome.result)

    def _check_at(self, size: tuple[int, ...], shrunk: bool = False) -> _Refusals:
        runs, refusals = self.running, []
        outcomes = self._workers.each(lambda run: self._realize(run, size, shrunk), runs)
        for done, run in enumerate(runs):
            self._on_progress(f"Comparing results at {wording.shape(size)}", done, len(runs))
            outcome = next(outcomes)
            if outcome.error is None:
                self._judge(run, outcome.result, [*size], strict=True)
            elif _is_refusal(outcome):
                refusals.append((run, outcome.error))
            else:
                _fail(run, f"At {wording.shape(size)}", outcome.error)
        return refusals

    def _realize(
        self, run: ComparedRun, size: tuple[int, ...], shrunk: bool = False
    ) -> Outcome[Realized]:
        # Otherwise each schedule fuses other multiplies and adds, and rounds in its own way.
        setup = replace(self._setup, size=size, shrunk=shrunk, strict=True)
        return self._workers.run(RealizeJob(run.variant, self._request, setup))

    def _judge(self, run: ComparedRun, outcome: Realized, size: list[int], strict: bool) -> None:
        """Hold a result to that of the first sound schedule that was asked for this size."""
        run.sizes.append(size)
        if run.mismatch:
            return
        if size not in self._comparison.sizes:
            self._comparison.sizes.append(size)
            self._expected = run, outcome
        reference, expected = self._expected
        tolerance = self._request.tolerance
        if not first_mismatch(size, expected.outputs, outcome.outputs, tolerance):
            return
        if not strict and outcome.float_types:  # Timed code may round as it likes, so ask again.
            try:
                expected, outcome = (self._realize(r, tuple(size)).result for r in (reference, run))
            except HarnessError as error:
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
        request = replace(self._request, limits=limits)
        setup = replace(self._setup, size=tuple(mismatch.size), strict=True)
        variants = [reference.variant, run.variant]
        expected, actual = trace_variants(
            self._workers, variants, request, self._on_progress, setup
        )
        mismatch.traced = not (expected.error or actual.error)
        if mismatch.traced:
            mismatch.first_func = first_divergence(expected.trace, actual.trace, tolerance)

    def _remark(self, what: str, error: HarnessError) -> None:
        reason = str(error).splitlines()[0].rstrip(".")
        self._comparison.remarks.append(f"{what}: {reason}.")


def _is_refusal(outcome: Outcome[Realized]) -> bool:
    """Whether the pipeline declined to run, as opposed to a crash, a timeout or a fault of ours."""
    return not outcome.died and not isinstance(outcome.error, InternalError)


def _fail(run: ComparedRun, where: str, error: HarnessError) -> None:
    run.error = type(error)(f"{where}: {error}")
