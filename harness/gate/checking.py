"""The regression gate: `accept` writes baselines, and `check` holds pipelines to them."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from harness.errors import BadInput, HarnessError
from harness.files import PathLike, relative_path
from harness.gate.baselines import FORMAT, Baseline, DamagedBaseline, write_baseline
from harness.gate.causes import renames, what_changed
from harness.gate.changes import objection
from harness.gate.measuring import Measurer
from harness.gate.migration import held_to_old_format
from harness.gate.options import Options, replaced_options
from harness.gate.scope import Coverage
from harness.gate.verdicts import BaselineResult, Verdicts
from harness.limits import Limits
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.tracing import OnProgress
from harness.runs.variants import PipelineLike
from harness.spec.request import Request
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from typing_extensions import Unpack


class GateOptions(TypedDict, total=False):
    """The keywords that `check` and `accept` both take."""

    baselines: PathLike | None
    schedules: Sequence[ScheduleLike] | None
    size: Sequence[int] | None
    time_size: Sequence[int] | None
    params: Mapping[str, object] | None
    sweeps: Mapping[str, Iterable[object]] | None
    inputs: Mapping[str, Any] | None
    input_sizes: Mapping[str, Sequence[int]] | None
    target: str | None
    limits: Limits | None
    on_progress: OnProgress


def check(
    *pipelines: PipelineLike,
    allow_improvements: bool = False,
    margin: float = 0.0,
    full: bool = False,
    **options: Unpack[GateOptions],
) -> Verdicts:
    """Compare each schedule with its baseline. `margin` is a share, such as 0.05.

    Unless `full`, one whose code and inputs are the same is neither traced nor run.
    """
    return _gate(pipelines, {**options}).check(allow_improvements, margin, full)


def accept(*pipelines: PipelineLike, **options: Unpack[GateOptions]) -> Verdicts:
    """Write the baselines that changed, and remove orphans. A schedule that fails keeps its own."""
    return _gate(pipelines, {**options}).accept()


def _gate(pipelines: Sequence[PipelineLike], options: dict[str, Any]) -> Gate:
    for name in options.keys() - GateOptions.__optional_keys__:
        raise TypeError(f"check() and accept() have no keyword argument {name!r}")
    baselines, shown = options.pop("baselines", None), options.pop("on_progress", lambda *_: None)
    return Gate(pipelines, baselines, build_request(**options), options.get("inputs") or {}, shown)


class Gate:
    """Traces the schedules in scope, and holds them to their baselines or writes those."""

    def __init__(
        self,
        pipelines: Sequence[PipelineLike],
        baselines: PathLike | None,
        request: Request,
        inputs: Mapping[str, Any],
        on_progress: OnProgress,
    ) -> None:
        """`inputs` are the request's as the user gave them, so that a baseline can name files."""
        self._options, self._on_progress = Options(request, inputs), on_progress
        self._request = request
        self._given = None if baselines is None else Path(baselines)
        self._arguments = [str(each) for each in pipelines if isinstance(each, str | Path)]
        self._scope = Coverage(pipelines, self._given)

    def check(self, allow_improvements: bool, margin: float, full: bool) -> Verdicts:
        results = self._measure(accepting=False, full=full)
        for result in (each for each in results if each.differs and not each.error):
            objections = [each.objection for each in result.causes if each.objection]
            reason = result.causes and objection(result.changes, allow_improvements, margin)
            reason = f"No option excuses this, as {objections[-1]}" if objections else reason
            result.status = "changed" if reason else "allowed"
            if reason and (allow_improvements or margin):
                result.remark = f"{reason} {result.remark}"
        return Verdicts([*results, *self._unclaimed(removing=False)], self._accept_command())

    def accept(self) -> Verdicts:
        results = self._measure(accepting=True, full=True)
        for result in results:
            old, new = result.old, result.new
            is_same = old and new and not result.differs and _but_results(old) == _but_results(new)
            if not new or is_same:
                continue
            _, folder = self._scope.claimed[result.path]
            if old and result.differs and len(folder.owners(old)) > 1:
                result.fail(folder.unclear_owner(result.path))
            else:
                write_baseline(result.path, new)
                result.status, result.error = "written", None
        for result in self._unclaimed(removing=True):
            results.append(result)
            if result.status == "orphaned":
                result.path.unlink()
                result.status = "removed"
                with contextlib.suppress(OSError):
                    result.path.parent.rmdir()
        return Verdicts(results, self._accept_command())

    def _measure(self, accepting: bool, full: bool) -> list[BaselineResult]:
        """Trace each schedule, and find what moved since its baseline."""
        results: list[BaselineResult] = []
        # Measuring waits for the workers' own threads, so it cannot run on one of them.
        with ThreadPoolExecutor(os.cpu_count()) as threads, Workers() as workers:
            self._scope.claim_paths(workers, self._request)
            paths = list(self._scope.claimed)
            self._on_progress("Measuring", 0, len(paths))
            for result in threads.map(lambda at: self._trace(workers, at, accepting, full), paths):
                results.append(result)
                self._on_progress("Measuring", len(results), len(paths))
        return [*results, *sorted(self._scope.unloadable.values(), key=lambda each: each.title)]

    def _trace(self, workers: Workers, path: Path, accepting: bool, full: bool) -> BaselineResult:
        variant, folder = self._scope.claimed[path]
        old, file = folder.baselines.get(path), variant.origin.path
        result = BaselineResult(variant.title, path, "same" if old else "missing", old=old)
        if error := folder.unreadable.get(path) or folder.foreign.get(path):
            result.fail(error)
            if not isinstance(error, DamagedBaseline):
                return result
        owners = folder.owners(old) if old else []
        if file and owners and file.resolve() not in owners:
            return result.fail(
                BadInput(
                    f"{path} is of the {variant.pipeline} in {relative_path(owners[0], Path())}. "
                    "Rename one pipeline, or give it other --baselines."
                )
            )
        try:
            sweeps = self._scope.sweeps.get(path, self._request.sweeps)
            request, given = self._options.for_baseline(variant, folder, sweeps)
            measurer = Measurer(workers, variant, request, old)
            if old and old.format < FORMAT:
                result.changes, result.causes = held_to_old_format(measurer, old)
                if not accepting:
                    return replace(result, diagnosis=measurer.diagnosis)
            # With other options, the baseline's sizes may not be today's.
            quick = bool(old and not full and replace(old, **given) == old)
            new = measurer.baseline(quick, accepting)
        except HarnessError as error:
            if isinstance(error, BadInput) and old and (kept := self._options.kept_by(old)):
                result.remark = f"{path} remembers {kept}. Give other values, or delete it."
            return result.fail(error)
        result.new = replace(new, source=folder.source_of(file), **given)
        replaced = replaced_options(old, result.new) if old else ""
        result.remark = " ".join(filter(None, [replaced, *measurer.remarks.values()]))
        result.diagnosis = measurer.diagnosis
        if old and old.format == FORMAT:
            result.renames = renames(old, new)
            if measurer.has_run:
                result.changes, result.causes = what_changed(old, result.new, measurer.calls_extern)
        return result

    def _unclaimed(self, removing: bool) -> list[BaselineResult]:
        """With -s, `accept` removes nothing, and `check` answers only for those schedules."""
        names = self._request.schedules
        if names and removing:
            return []
        results = list(self._scope.unclaimed(removing))
        if names and (self._scope.claimed or self._scope.unloadable):
            olds = [(each, each.old) for each in results if each.old]
            return [each for each, old in olds if {old.schedule, old.unswept_schedule} & {*names}]
        return results

    def _accept_command(self) -> str:
        words = ["halide-viz", "accept", *self._arguments]
        for name in self._request.schedules:
            words += ["-s", name]
        if self._given:
            words += ["--baselines", str(self._given)]
        return shlex.join([*words, *self._options.arguments()])


def _but_results(baseline: Baseline) -> Baseline:
    """Floats that moved only in their last bits are no reason for a diff."""
    real = baseline.real and replace(baseline.real, outputs={})
    return replace(baseline, outputs={}, real=real, version="")
