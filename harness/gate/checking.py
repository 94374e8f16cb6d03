"""The regression gate: `accept` writes baselines, and `check` holds pipelines to them."""

from __future__ import annotations

import contextlib
import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness import wording
from harness.errors import BadInput
from harness.files import PathLike, relative_path
from harness.gate.baselines import Baseline, DamagedBaseline, baseline_of, write_baseline
from harness.gate.changes import acceptable, changes_between
from harness.gate.folders import BaselineFolder, find_folders, folder_beside
from harness.gate.verdicts import BaselineResult, Verdicts
from harness.limits import Limits
from harness.runs.choosing import PipelineLike, list_pipelines, locate, select
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.tracing import OnProgress, trace_variant
from harness.spec.origin import (
    AUTO_PREFIX,
    AUTOSCHEDULERS,
    Origin,
    VariantRef,
    find_origin,
    names_pipeline,
)
from harness.spec.request import Request
from harness.workers.pool import Workers

_log = logging.getLogger(__name__)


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
    """The pipelines that one `check` or `accept` takes, each with its folder of baselines."""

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
        roots = [
            each for each in self._arguments if Path(each).is_dir() and not names_pipeline(each)
        ]
        named = [locate(each) for each in pipelines if str(each) not in roots]
        self._named_files = [origin.path for origin in named if origin.path]
        self._folders: dict[Path, BaselineFolder] = {}
        self._origins = [
            (origin, self._folder(self._given or folder_beside(origin.path))) for origin in named
        ]
        self._searched: list[BaselineFolder] = []
        for root in roots if pipelines else ["."]:
            self._search(Path(root))
        self._claimed: dict[Path, tuple[VariantRef, BaselineFolder]] = {}

    def check(self, allow_improvements: bool, margin: float) -> Verdicts:
        results = self._measure()
        for result in results:
            if result.old and result.new and result.changes:
                allowed = acceptable(result.changes, allow_improvements, margin)
                result.status = "allowed" if allowed else "changed"
                if result.old.halide != result.new.halide:
                    result.remark = (
                        f"The baseline is from Halide {result.old.halide}, "
                        f"and this is {result.new.halide}."
                    )
        return Verdicts([*results, *self._unclaimed()], self._accept_command())

    def accept(self) -> Verdicts:
        results = self._measure()
        for result in results:
            old, new = result.old, result.new
            # Floats that moved only in their last bits are no reason for a diff.
            if not new or (old and not result.changes and replace(old, outputs=new.outputs) == new):
                continue
            _, folder = self._claimed[result.path]
            if old and result.changes and len(folder.owners(old)) > 1:
                result.fail(_unclear_owner(result.path, folder.owners(old)))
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

    def _folder(self, path: Path) -> BaselineFolder:
        if path.resolve() not in self._folders:
            folder = BaselineFolder(path, self._given is not None, self._named_files)
            self._folders[path.resolve()] = folder
        return self._folders[path.resolve()]

    def _search(self, root: Path) -> None:
        """Take every file that has baselines under this folder, or in the given one."""
        if self._given and self._arguments:
            raise BadInput(f"Give either a folder to search, {root}, or --baselines.")
        folders = [
            self._folder(path) for path in ([self._given] if self._given else find_folders(root))
        ]
        found = [each for folder in folders for each in folder.baselines.values() if each.file]
        if not found and not any(folder.unreadable for folder in folders):
            raise BadInput(
                f"There are no baselines of a pipeline file in {(self._given or root).absolute()}. "
                "Write some, as in: halide-viz accept my.py"
            )
        for folder in folders:
            _log.debug(
                "Found %s in %s", wording.plural(len(folder.baselines), "baseline"), folder.path
            )
            owners = [folder.owners(baseline) for baseline in folder.baselines.values()]
            files = sorted({each[0] for each in owners if len(each) == 1})
            self._origins += [(find_origin(str(file)), folder) for file in files]
        self._searched += folders

    def _measure(self) -> list[BaselineResult]:
        """Trace each schedule, and find what moved since its baseline."""
        results: list[BaselineResult] = []
        with Workers() as workers:
            self._claim_paths(workers)
            self._on_progress("Tracing", 0, len(self._claimed))
            for result in workers.each(lambda path: self._trace(workers, path), self._claimed):
                results.append(result)
                self._on_progress("Tracing", len(results), len(self._claimed))
        return results

    def _claim_paths(self, workers: Workers) -> None:
        """Give each variant that is to be traced the path of its baseline."""
        pairs = {(_resolved(origin), folder): origin for origin, folder in self._origins}
        listed = workers.each(
            lambda each: list_pipelines(workers, each, self._request), pairs.values()
        )
        pipelines = [
            (pipeline, folder)
            for (_, folder), in_file in zip(pairs, listed, strict=True)
            for pipeline in in_file
        ]
        names = self._request.schedules
        chosen = select([pipeline for pipeline, _ in pipelines], names)
        for pipeline, folder in pipelines:
            variants = [variant for variant in chosen if variant.origin == pipeline.origin]
            if not names:  # An autoscheduler is checked once it has been accepted.
                automatic = [VariantRef(pipeline.origin, AUTO_PREFIX + n) for n in AUTOSCHEDULERS]
                variants += [each for each in automatic if folder.path_of(each).exists()]
            for variant in variants:
                path = folder.path_of(variant)
                first, _ = self._claimed.setdefault(path, (variant, folder))
                if (_resolved(first.origin), first.name) != (
                    _resolved(variant.origin),
                    variant.name,
                ):
                    raise BadInput(
                        f"Two pipelines named {pipeline.name} would share {path}. Rename one."
                    )

    def _trace(self, workers: Workers, path: Path) -> BaselineResult:
        variant, folder = self._claimed[path]
        old, file = folder.baselines.get(path), _resolved(variant.origin).path
        result = BaselineResult(variant.title, path, "same" if old else "missing", old=old)
        if error := folder.unreadable.get(path):
            result.fail(error)
            if not isinstance(error, DamagedBaseline):
                return result
        owners = folder.owners(old) if old else []
        if file and owners and file not in owners:
            return result.fail(
                BadInput(
                    f"{path} is of the {variant.pipeline} in {relative_path(owners[0], Path())}. "
                    "Rename one pipeline, or give it other --baselines."
                )
            )
        request = self._request_for(old)
        run = trace_variant(workers, variant, request, keep_outputs=True)
        if run.error:
            return result.fail(run.error)
        result.new = baseline_of(run, request, folder.source_of(variant.origin.path))
        result.changes = changes_between(old, result.new) if old else []
        return result

    def _request_for(self, old: Baseline | None) -> Request:
        """A baseline keeps the size and the parameters that it was accepted with."""
        size = self._request.size
        params = {name: str(value) for name, value in self._request.params.items()}
        if old:
            size = size or tuple(old.given_size or ()) or None
            params = params or old.given_params
        return replace(self._request, size=size, params=params, portable=True)

    def _unclaimed(self, removing: bool = False) -> Iterator[BaselineResult]:
        """The baselines that this command answers for, and that no schedule was held to."""
        if self._request.schedules and self._claimed:
            return
        for folder in self._folders.values():
            searched = folder in self._searched
            for path, error in folder.unreadable.items():
                if searched and path not in self._claimed:
                    yield BaselineResult(str(path), path, "failed", error=error)
            for path, old in folder.baselines.items():
                if path in self._claimed:
                    continue
                result = BaselineResult(f"{old.pipeline} / {old.schedule}", path, "orphaned")
                owners = folder.owners(old)
                if searched and old.file:
                    unsure = removing and not owners and not folder.is_surely_gone(old)
                    if len(owners) > 1 or unsure:
                        result.fail(_unclear_owner(path, owners))
                    elif not owners:
                        result.remark = f"Its file, {old.file}, is gone."
                    yield result
                elif self._is_of_named_pipeline(old, owners, folder):
                    yield result

    def _is_of_named_pipeline(
        self, old: Baseline, owners: list[Path], folder: BaselineFolder
    ) -> bool:
        """Whether it is of a pipeline that was traced, or of a file that was named whole."""
        for origin, home in self._origins:
            if (
                home is folder
                and origin.path
                and not origin.name
                and owners == [origin.path.resolve()]
            ):
                return True
        for variant, home in self._claimed.values():
            if home is folder and variant.pipeline == old.pipeline:
                renamed = not owners and (not old.file or folder.is_surely_gone(old))
                if renamed or owners == [_resolved(variant.origin).path]:
                    return True
        return False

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


def _resolved(origin: Origin) -> Origin:
    return replace(origin, path=origin.path.resolve()) if origin.path else origin


def _unclear_owner(path: Path, owners: list[Path]) -> BadInput:
    files = wording.listing([relative_path(owner, Path()) for owner in owners])
    return BadInput(
        f"{path} does not say which folder its file is in"
        + (f", and it fits {files}. " if owners else ". ")
        + "Accept the unchanged file by name, which records that, or delete the baseline."
    )
