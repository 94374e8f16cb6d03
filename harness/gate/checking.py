"""The regression gate: `accept` writes baselines, and `check` holds pipelines to them."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import BadInput
from harness.files import PathLike, relative_path
from harness.gate.baselines import Baseline, DamagedBaseline, baseline_of, write_baseline
from harness.gate.changes import acceptable, changes_between
from harness.gate.scope import Scope
from harness.gate.verdicts import BaselineResult, Verdicts
from harness.limits import Limits
from harness.runs.choosing import PipelineLike
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.tracing import OnProgress, trace_variant
from harness.spec.request import Request
from harness.workers.pool import Workers


def check(
    *pipelines: PipelineLike,
    baselines: PathLike | None = None,
    schedules: Sequence[ScheduleLike] | None = None,
    size: Sequence[int] | None = None,
    params: Mapping[str, object] | None = None,
    allow_improvements: bool = False,
    margin: float = 0.0,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Verdicts:
    """Compare each schedule with its baseline. `margin` is a share, such as 0.05."""
    request = build_request(schedules, size, params, limits=limits)
    return Gate(pipelines, baselines, request, on_progress).check(allow_improvements, margin)


def accept(
    *pipelines: PipelineLike,
    baselines: PathLike | None = None,
    schedules: Sequence[ScheduleLike] | None = None,
    size: Sequence[int] | None = None,
    params: Mapping[str, object] | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Verdicts:
    """Write the baselines that changed, and remove orphans. A schedule that fails keeps its own."""
    request = build_request(schedules, size, params, limits=limits)
    return Gate(pipelines, baselines, request, on_progress).accept()


class Gate:
    """Traces the schedules in scope, and holds them to their baselines or writes those."""

    def __init__(
        self,
        pipelines: Sequence[PipelineLike],
        baselines: PathLike | None,
        request: Request,
        on_progress: OnProgress,
    ) -> None:
        self._request, self._on_progress = request, on_progress
        self._given = None if baselines is None else Path(baselines)
        self._arguments = [str(each) for each in pipelines if isinstance(each, str | Path)]
        self._scope = Scope(pipelines, self._given)

    def check(self, allow_improvements: bool, margin: float) -> Verdicts:
        results = self._measure(accepting=False)
        for result in results:
            if result.old and result.new and result.changes:
                allowed = acceptable(result.changes, allow_improvements, margin)
                result.status = "allowed" if allowed else "changed"
                if result.old.halide != result.new.halide:
                    result.remark = (
                        f"The baseline is from Halide {result.old.halide}, "
                        f"and this is {result.new.halide}."
                    )
        return Verdicts([*results, *self._unclaimed(removing=False)], self._accept_command())

    def accept(self) -> Verdicts:
        results = self._measure(accepting=True)
        for result in results:
            old, new = result.old, result.new
            # Floats that moved only in their last bits are no reason for a diff.
            if not new or (old and not result.changes and replace(old, outputs=new.outputs) == new):
                continue
            _, folder = self._scope.claimed[result.path]
            if old and result.changes and len(folder.owners(old)) > 1:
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

    def _measure(self, accepting: bool) -> list[BaselineResult]:
        """Trace each schedule, and find what moved since its baseline."""
        results: list[BaselineResult] = []
        with Workers() as workers:
            self._scope.claim_paths(workers, self._request)
            paths = list(self._scope.claimed)
            self._on_progress("Tracing", 0, len(paths))
            for result in workers.each(lambda path: self._trace(workers, path, accepting), paths):
                results.append(result)
                self._on_progress("Tracing", len(results), len(paths))
        return results

    def _trace(self, workers: Workers, path: Path, accepting: bool) -> BaselineResult:
        variant, folder = self._scope.claimed[path]
        old, file = folder.baselines.get(path), variant.origin.path
        result = BaselineResult(variant.title, path, "same" if old else "missing", old=old)
        if error := folder.unreadable.get(path):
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
        request = self._request_for(old)
        # Format 1 is compared as it was traced, and `accept` then traces it as today.
        is_old = old is not None and old.format == 1
        requests = [replace(request, as_format_1=True)] if is_old else []
        for each in requests if is_old and not accepting else [*requests, request]:
            run = trace_variant(workers, variant, each, keep_outputs=True)
            if run.error:
                return result.fail(run.error)
            new = baseline_of(run, request, folder.source_of(file))
            if old and not result.new:
                result.changes = changes_between(old, new)
            result.new = new
        return result

    def _request_for(self, old: Baseline | None) -> Request:
        """A baseline keeps the size and the parameters that it was accepted with."""
        size = self._request.size
        params = {name: str(value) for name, value in self._request.params.items()}
        if old:
            size = size or tuple(old.given_size or ()) or None
            params = params or old.given_params
        return replace(self._request, size=size, params=params, portable=True)

    def _unclaimed(self, removing: bool) -> list[BaselineResult]:
        """With -s, `accept` removes nothing, and `check` answers only for those schedules."""
        names, results = self._request.schedules, list(self._scope.unclaimed(removing))
        if names and removing:
            return []
        if names and self._scope.claimed:
            return [each for each in results if each.old and _is_named(each.old.schedule, names)]
        return results

    def _accept_command(self) -> str:
        words = ["halide-viz", "accept", *self._arguments]
        for name in self._request.schedules:
            words += ["-s", name]
        if self._given:
            words += ["--baselines", str(self._given)]
        if self._request.size:
            words += ["--size", "x".join(map(str, self._request.size))]
        for name, value in self._request.params.items():
            words += ["--param", f"{name}={value}"]
        return shlex.join(words)


def _is_named(variant: str, names: Sequence[str]) -> bool:
    return variant in names or variant.partition(",")[0] in names
