"""Runs a pipeline's schedules against each other: results first, then the clock."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness import wording
from harness.analysis.figures import Figures
from harness.comparison.outputs import Mismatch, first_divergence
from harness.comparison.referee import Referee, awkward_sizes
from harness.comparison.result import Comparison
from harness.comparison.verdict import ComparedRun
from harness.errors import BadInput, HarnessError
from harness.files import relative_path
from harness.jobs.kinds import CountJob
from harness.limits import Limits
from harness.runs.real_size import RealCounts
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.run import Run, prepare_to_draw
from harness.runs.timing import Timing, add_times
from harness.runs.tracing import OnProgress, Size, common_size, trace_variants
from harness.runs.variants import PipelineLike, list_pipelines, locate, require_one_pipeline, select
from harness.spec.origin import AUTO_PREFIX, Origin, VariantRef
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
    # The workers stop first, so that an interrupt leaves the threads nothing to wait for.
    with ThreadPoolExecutor() as aside, Workers() as workers:
        variants = _variants_of(workers, pipelines, request)
        schedules = [variant for variant in variants if not variant.reference]
        sized = None
        if len(pipelines) == 1 and any(each.name.startswith(AUTO_PREFIX) for each in schedules):
            begun = _while_autoscheduling(workers, schedules, request)
            sized = aside.submit(_counts_under_way, workers, schedules, request, begun)
        pictured = common_size(workers, schedules, request)
        traced = [*trace_variants(workers, schedules, request, on_progress, pictured)]
        if running := [run for run in traced if not run.error]:
            traced += [Run(None, variant=variant) for variant in variants if variant.reference]
        named = zip(traced, _names_of(variants), strict=False)
        comparison = Comparison([ComparedRun(**vars(run), name=name) for run, name in named])
        on_traced(comparison)
        if not running:
            return comparison
        size = tuple(running[0].trace.note.size or ())
        setup = Setup(samples="by_name" if _share_input_names(running) else "in_order")
        contest = _Contest(workers, comparison, request, setup, on_progress)
        # All but the timed runs can share the cores.
        sized = sized or aside.submit(contest.real_counts)
        examined = aside.submit(contest.examine, size, pictured.shrunk, sized)
        measured = aside.submit(lambda: [run.figures for run in comparison.runs])
        contest.count(size, sized.result())

        @cache
        def settle() -> set[VariantRef]:
            examined.result()
            measured.result()
            return contest.note_results(size)

        if request.timed:
            contest.time(settle)
        settle()
    return comparison


def _while_autoscheduling(
    workers: Workers, schedules: Sequence[VariantRef], request: Request
) -> RealCounts:
    """An autoscheduler leaves cores idle, so the other schedules are measured meanwhile."""
    written = [each for each in schedules if not each.name.startswith(AUTO_PREFIX)]
    searches = [
        workers.submit(partial(workers.plan_for, CountJob(each, request)))
        for each in schedules
        if each not in written
    ]
    begun = RealCounts(workers, written, request)
    prepare_to_draw(["gif", "html"])
    if not all(each.done() for each in searches):
        begun.start(advice=1)
    return begun


def _counts_under_way(
    workers: Workers, schedules: Sequence[VariantRef], request: Request, begun: RealCounts
) -> RealCounts:
    real = RealCounts(workers, schedules, request, begun=begun)
    real.start(advice=1)
    return real


class _Contest:
    """Runs the schedules with no tracing, and puts their results and times into a comparison."""

    def __init__(
        self,
        workers: Workers,
        comparison: Comparison,
        request: Request,
        setup: Setup,
        on_progress: OnProgress,
    ) -> None:
        self._workers, self._request, self._on_progress = workers, request, on_progress
        self._runs, self._remarks = {r.variant: r for r in comparison.runs}, comparison.remarks
        self._referee = Referee(workers, request, setup)
        self._real = replace(setup, purpose="real")

    @property
    def _running(self) -> list[ComparedRun]:
        return [run for run in self._runs.values() if run.error is None]

    def real_counts(self) -> RealCounts:
        schedules = [run.variant for run in self._running if run.is_schedule]
        return RealCounts(self._workers, schedules, self._request, self._real)

    def examine(self, size: Size, shrunk: bool, sized: Future[RealCounts]) -> None:
        variants, real = [run.variant for run in self._running], sized.result()
        able = [each for each in variants if self._request.timed and each not in real.too_slow]
        self._referee.examine(variants, size, shrunk, dict.fromkeys(able, real.size or size))

    def count(self, pictured: Size, real: RealCounts) -> None:
        """One that cannot be counted may still run, so only timing it can make it fail."""
        self._on_progress("Counting at the real size", 0, 1)
        results = self._figures_of(real)
        errors = [each for each in results.values() if isinstance(each, HarnessError)]
        if 0 < len(errors) == len(results) and self._request.time_size is None:
            what = "counted and timed" if self._request.timed else "counted"
            self._remark(
                f"Schedules were {what} at the traced size, as a real one fails", errors[0]
            )
            self._real = replace(self._real, size=pictured)
            results = self._figures_of(self.real_counts())
        for run, result in results.items():
            if isinstance(result, HarnessError):
                self._remark(f"{run.name} cannot be counted at the real size", result)
            else:
                run.real, result.schedule = result, run.name
                self._real = replace(self._real, size=tuple(result.full_size or ()))

    def _figures_of(self, real: RealCounts) -> dict[ComparedRun, Figures | HarnessError]:
        results = real.measure(self._on_progress, advice=1)
        pairs = zip(map(self._runs.__getitem__, real.variants), results, strict=True)
        return {run: each for run, each in pairs if not run.error}

    def note_results(self, size: Size) -> set[VariantRef]:
        """Tell each run where it ran, which others agree with it, and how it differs from the
        largest group. Returns those that cannot win.
        """
        referee, runs = self._referee, self._runs
        for variant, error in referee.errors.items():
            runs[variant].error, runs[variant].real = error, None
        for variant, (awkward, error) in referee.refusals.items():
            runs[variant].refused_size = [*awkward]
            self._remark(f"{runs[variant].name} cannot run at {wording.shape(awkward)}", error)
        ran, sizes = {s for each in runs for s in referee.sizes(each)}, awkward_sizes(size)
        if ran and sizes and ran.isdisjoint(sizes):
            self._remarks.append(
                f"Results were compared at {wording.listing([*map(wording.shape, sorted(ran))])} "
                f"only: no schedule can run at {' or '.join(map(wording.shape, sizes))}."
            )
        if self._request.timed and (real := self._real.size or self._request.time_size):
            referee.remark_on_room(real)
        groups = referee.groups([variant for variant in runs if referee.sizes(variant)])
        for group in groups:
            for variant in group:
                run = runs[variant]
                run.sizes = [[*size] for size in referee.sizes(variant)]
                run.ran_on_noise = referee.has_noise(variant)
                run.blank_output = referee.blank_output(variant) if len(group) > 1 else None
                if not run.blank_output:
                    run.peers = [runs[each] for each in group if each != variant]
                if group is not groups[0]:
                    self._note_mismatch(run, group, groups[0])
        for remark, variants in referee.remarks.items():
            if names := [runs[each].name for each in variants if not runs[each].mismatch]:
                self._remarks.append(f"{wording.listing(names)}: {remark}")
        return {each for each, run in runs.items() if not (run.matches and run.is_schedule)}

    def _note_mismatch(
        self, run: ComparedRun, group: list[VariantRef], largest: list[VariantRef]
    ) -> None:
        """If it missed the size at which its group differs, it has that group's mismatch."""
        differences = (self._referee.difference(largest, each) for each in [run.variant, *group])
        if found := next(filter(None, differences), None):
            reference, run.mismatch = self._runs[found[0]], found[1]
            run.mismatch.reference = reference.name
            if run.mismatch.arrays and reference.is_schedule and run.is_schedule:
                self._find_cause(run.mismatch, [reference.variant, run.variant])

    def _find_cause(self, mismatch: Mismatch, pair: Sequence[VariantRef]) -> None:
        """Trace both schedules at the size of a mismatch, for the first Func that diverges."""
        limits = self._request.limits
        limits = replace(limits, trace_bytes=min(limits.trace_bytes, _MOST_BYTES_FOR_A_CAUSE))
        request = replace(self._request, limits=limits)
        setup = replace(self._referee.setup_at(tuple(mismatch.size)), filling=mismatch.filling)
        expected, actual = trace_variants(self._workers, pair, request, self._on_progress, setup)
        if expected.error or actual.error:
            cause = "They could not be traced at this size to find the first Func that diverges."
        elif func := first_divergence(expected.trace, actual.trace, request.tolerance):
            mismatch.first_func, cause = func, f"The first Func whose values diverge is {func}."
        else:
            cause = "Traced on one thread no Func's values diverge, which points to a race."
        mismatch.cause = cause

    def time(self, settle: Callable[[], set[VariantRef]]) -> None:
        """They compile while the results are still being checked."""
        runs = [run for run in self._running if not run.counts.too_slow]
        outcomes = add_times(
            self._workers, runs, self._request, self._on_progress, self._real, settle
        )
        for outcome, run in zip(outcomes, runs, strict=True):
            if run.error:
                continue
            if error := outcome.error:
                run.error = type(error)(f"At the timed size: {error}")
                continue
            run.timing = Timing.of(outcome.result.size, outcome.result.turns)
            if outcome.result.memoizes:
                self._remarks.append(
                    f"{run.name} memoizes, and is timed on calls that start with an empty cache."
                )

    def _remark(self, what: str, error: HarnessError) -> None:
        reason = str(error).splitlines()[0].rstrip(".")
        self._remarks.append(f"{what}: {reason}.")


def _variants_of(
    workers: Workers, pipelines: Sequence[PipelineLike], request: Request
) -> list[VariantRef]:
    """The schedules, and then the references, each of which borrows the first one's inputs."""
    if not pipelines:
        raise BadInput("Give at least one pipeline to compare.")
    listed = [list_pipelines(workers, locate(each), request) for each in pipelines]
    found = [pipeline for in_file in listed for pipeline in in_file]
    named = request.schedules
    variants = select(found, [n for n in named if not any(n in each.references for each in found)])
    references = [
        replace(host, reference=name, slack=slack)
        for each in found
        for name, slack in each.references.items()
        for host in [variant for variant in variants if variant.origin == each.origin][:1]
        if name in named or not named
    ]
    if len(listed) == 1:
        require_one_pipeline(variants)
        return variants + references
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
    return variants + references


def _names_of(variants: Sequence[VariantRef]) -> list[str]:
    """The schedules' own, or with several pipelines, `old:tiled` and `new:tiled`."""
    origins = [*dict.fromkeys(variant.origin for variant in variants)]
    if len(origins) == 1:
        return [variant.reference or variant.name for variant in variants]
    candidates = [_prefixes(origin, number) for number, origin in enumerate(origins, 1)]
    distinct = next(each for each in zip(*candidates, strict=True) if len(set(each)) == len(each))
    prefixes = dict(zip(origins, distinct, strict=True))
    return [
        prefixes[each.origin] + f":{each.reference or each.name}".removesuffix(":default")
        for each in variants
    ]


def _prefixes(origin: Origin, number: int) -> list[str]:
    """The shortest first."""
    path = origin.path or Path(origin.name or "")
    return [path.stem, path.name, origin.name or "", relative_path(path, Path()), str(number)]


def _share_input_names(runs: Sequence[Run]) -> bool:
    """Whether the pipelines' inputs can be paired by name. If not, their order pairs them."""
    inputs = {
        run.variant.origin: {
            func.name: f"{func.dimensions}-dimensional {func.type_name}"
            for func in run.trace.funcs
            if func.role == "input" and not (func.note and func.note.embedded)
        }
        for run in runs
    }
    (first, expected), *others = inputs.items()
    for origin, actual in others:
        if sorted(actual.values()) != sorted(expected.values()):
            raise BadInput(
                f"The inputs do not agree: {_describe(first, expected)}, "
                f"and {_describe(origin, actual)}."
            )
    return bool(others) and all(actual == expected for _, actual in others)


def _describe(origin: Origin, inputs: dict[str, str]) -> str:
    each = wording.listing([f"a {kind} {name}" for name, kind in inputs.items()])
    return f"{origin.path.name if origin.path else origin.name} takes {each or 'none'}"
