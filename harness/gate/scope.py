"""Decides which schedules one `check` or `accept` takes, and which baselines it answers for."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import BadInput, HarnessError
from harness.files import relative_path
from harness.gate.baselines import Baseline
from harness.gate.folders import BaselineFolder, find_folders, folder_beside
from harness.gate.options import with_cxxflags
from harness.gate.verdicts import BaselineResult
from harness.runs.variants import PipelineLike, list_pipelines, locate, select
from harness.spec.origin import (
    AUTO_PREFIX,
    AUTOSCHEDULERS,
    Origin,
    PipelineInfo,
    VariantRef,
    names_pipeline,
)
from harness.spec.request import Request, Sweeps
from harness.workers.pool import Workers

_log = logging.getLogger(__name__)


class Coverage:
    """The pipelines that are named, and those that have baselines in the folders to search."""

    def __init__(self, pipelines: Sequence[PipelineLike], given: Path | None) -> None:
        roots = [Path(str(each)) for each in pipelines if _is_folder(each)]
        if roots and given:
            raise BadInput(f"Give either a folder to search, {roots[0]}, or --baselines.")
        named = [locate(each) for each in pipelines if not _is_folder(each)]
        self._given = given
        self._named_files = [origin.path for origin in named if origin.path]
        self._folders: dict[Path, BaselineFolder] = {}
        self._searched: set[BaselineFolder] = set()
        self._origins = {
            (_resolved(origin), self._folder(given or folder_beside(origin.path))): origin
            for origin in named
        }
        self.claimed: dict[Path, tuple[VariantRef, BaselineFolder]] = {}
        """Each variant to trace and its folder, by the path of its baseline."""
        self.sweeps: dict[Path, Sweeps] = {}
        """Those that a variant has from an earlier `accept`, by the same paths."""
        self.unloadable: dict[Origin, BaselineResult] = {}
        """A failure for each file that could not be loaded."""
        for root in roots if pipelines else [Path()]:
            self._search(root)

    def _folder(self, path: Path) -> BaselineFolder:
        if path.resolve() not in self._folders:
            folder = BaselineFolder(path, self._given is not None, self._named_files)
            self._folders[path.resolve()] = folder
        return self._folders[path.resolve()]

    def _search(self, root: Path) -> None:
        """Take every file that has baselines under this folder, or in the given one."""
        paths = [self._given] if self._given else find_folders(root)
        folders = [self._folder(path) for path in paths]
        found = [each for folder in folders for each in folder.baselines.values() if each.file]
        if not found and not any(folder.unreadable for folder in folders):
            raise BadInput(
                f"There are no baselines of a pipeline file in {(self._given or root).absolute()}. "
                "Write some, as in: halide-viz accept my.py"
            )
        for folder in folders:
            _log.debug("Baselines in %s: %d", folder.path, len(folder.baselines))
            self._searched.add(folder)
            for owners in map(folder.owners, folder.baselines.values()):
                if len(owners) == 1 and not self._takes_whole(owners[0], folder):
                    self._origins.setdefault((Origin(owners[0]), folder), Origin(owners[0]))

    def _takes_whole(self, file: Path, folder: BaselineFolder) -> bool:
        """Whatever build folder it was named by."""
        return any((o.path, o.name, home) == (file, None, folder) for o, home in self._origins)

    def claim_paths(self, workers: Workers, request: Request) -> None:
        """List the pipelines, and give each variant to trace the path of its baseline."""
        homes = [(origin, folder) for (_, folder), origin in self._origins.items()]
        listed = list(workers.each(lambda home: self._list(workers, *home, request), homes))
        pipelines, names = [each for in_file in listed for each in in_file], request.schedules
        if self.unloadable:  # Any other name may be of a schedule in those files.
            known = {name for name in names for each in pipelines if each.has(name)}
            names = tuple(name for name in names if name in known or name.startswith(AUTO_PREFIX))
        chosen = select(pipelines, names) if names or not request.schedules else []
        for (_, folder), in_file in zip(self._origins, listed, strict=True):
            for origin in (pipeline.origin for pipeline in in_file):
                variants = [variant for variant in chosen if variant.origin == origin]
                if not request.schedules:  # An autoscheduler is checked once it has been accepted.
                    automatic = [VariantRef(origin, AUTO_PREFIX + name) for name in AUTOSCHEDULERS]
                    variants += [each for each in automatic if folder.path_of(each).exists()]
                for variant in variants:
                    self._claim(variant, folder)

    def _list(
        self, workers: Workers, origin: Origin, folder: BaselineFolder, request: Request
    ) -> list[PipelineInfo]:
        """A file that cannot be loaded has no pipelines, and stops no other file."""
        file = _resolved(origin).path
        olds = [old for old in folder.baselines.values() if folder.owners(old) == [file]]
        like = max(olds, key=lambda old: old.pipeline == origin.name, default=None)
        request = with_cxxflags(request, like, folder)
        try:
            pipelines = list_pipelines(workers, origin, request)
            if request.sweeps:
                return pipelines
            return [self._as_accepted(workers, each, folder, request) for each in pipelines]
        except HarnessError as error:
            if isinstance(error, BadInput) and (request.sweeps or len(self._origins) == 1):
                raise  # The command itself is wrong.
            title = relative_path(origin.path, Path()) if origin.path else origin.name or ""
            failure = BaselineResult(title, folder.path, "failed", error=error)
            self.unloadable[_resolved(origin)] = failure
            return []

    def _as_accepted(
        self, workers: Workers, pipeline: PipelineInfo, folder: BaselineFolder, request: Request
    ) -> PipelineInfo:
        """Each schedule with the sweeps of its baselines. A new one is swept as the others are."""
        olds = [old for old in folder.baselines.values() if old.pipeline == pipeline.name]
        swept = [old.given_sweeps for old in olds if old.given_sweeps]
        if not swept:
            return pipeline
        listings: list[tuple[Sweeps, PipelineInfo]] = [({}, pipeline)]
        for sweeps in (each for at, each in enumerate(swept) if each not in swept[:at]):
            asked = replace(request, sweeps=sweeps)
            listings.append((sweeps, list_pipelines(workers, pipeline.origin, asked)[0]))
        variants = {}
        for sweeps, listed in listings:
            for variant in listed.variants:
                own = [old.given_sweeps for old in olds if old.unswept_schedule == variant.schedule]
                if sweeps in (own or swept[:1]):
                    variants[variant.name] = variant
                    self.sweeps[folder.path_of(VariantRef(pipeline.origin, variant.name))] = sweeps
        return replace(pipeline, variants=[*variants.values()])

    def _claim(self, variant: VariantRef, folder: BaselineFolder) -> None:
        path = folder.path_of(variant)
        first, _ = self.claimed.setdefault(path, (variant, folder))
        if first.name != variant.name or _resolved(first.origin) != _resolved(variant.origin):
            raise BadInput(f"{first.title} and {variant.title} would share {path}. Rename one.")

    def unclaimed(self, removing: bool) -> Iterator[BaselineResult]:
        """The baselines in scope that no schedule was held to."""
        unloaded = {origin.path for origin in self.unloadable}
        for folder in self._folders.values():
            searched = folder in self._searched
            for path, error in folder.unreadable.items():
                if searched and path not in self.claimed:
                    yield BaselineResult(str(path), path, "failed", error=error)
            for path, old in folder.baselines.items():
                in_scope = (searched and old.file) or self._is_of_named_pipeline(old, folder)
                owners = folder.owners(old)
                if path in self.claimed or not in_scope or unloaded.intersection(owners):
                    continue
                title = f"{old.pipeline} / {old.schedule}"
                result = BaselineResult(title, path, "orphaned", old=old)
                if len(owners) > 1 or (removing and not owners and not folder.is_surely_gone(old)):
                    result.fail(folder.unclear_owner(path))
                elif old.file and not owners:
                    result.remark = f"Its file, {old.file}, is gone."
                    if not removing:  # A bare `accept` would leave a renamed file unguarded.
                        result.remark += " If it has moved, first accept it by its new name."
                yield result

    def _is_of_named_pipeline(self, old: Baseline, folder: BaselineFolder) -> bool:
        """Whether it is of a file that was named whole, or of a pipeline that was traced."""
        owners = folder.owners(old)
        if len(owners) == 1 and self._takes_whole(owners[0], folder):
            return True
        traced_in = [
            _resolved(variant.origin).path
            for variant, home in self.claimed.values()
            if home is folder and variant.pipeline == old.pipeline
        ]
        if owners:
            return len(owners) == 1 and owners[0] in traced_in
        return bool(traced_in) and folder.is_surely_gone(old)  # The file was renamed.


def _is_folder(pipeline: PipelineLike) -> bool:
    is_path = isinstance(pipeline, str | Path) and not names_pipeline(str(pipeline))
    return is_path and Path(str(pipeline)).is_dir()


def _resolved(origin: Origin) -> Origin:
    return replace(origin, path=origin.path.resolve()) if origin.path else origin
