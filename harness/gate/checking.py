"""The regression gate: `accept` writes baselines, and `check` holds pipelines to them."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.errors import BadInput, HarnessError
from harness.files import PathLike, file_name
from harness.gate.baselines import (
    Baseline,
    DamagedBaseline,
    baseline_of,
    read_baseline,
    write_baseline,
)
from harness.gate.changes import acceptable, changes_between
from harness.gate.verdicts import Finding, Verdicts
from harness.limits import Limits
from harness.runs.choosing import PipelineLike, ScheduleLike, list_all, name_of, select
from harness.runs.inputs import request_of
from harness.runs.tracing import OnProgress, trace_variant
from harness.spec.declare import Algorithm, Variant
from harness.spec.origin import (
    AUTOSCHEDULERS,
    Listing,
    automatic_variant,
    gallery_folder,
    gallery_names,
)
from harness.spec.request import Request
from harness.workers.pool import Workers


@dataclass
class _Case:
    listing: Listing
    variant: Variant
    path: Path
    old: Baseline | None = None
    new: Baseline | None = None
    error: HarnessError | None = None

    @property
    def title(self) -> str:
        return f"{self.listing.name} / {self.variant.name}"


@dataclass
class _Scope:
    """Which pipelines to trace, and how."""

    pipelines: Sequence[PipelineLike]
    baselines: PathLike | None
    schedules: Sequence[ScheduleLike] | None
    size: Sequence[int] | None
    params: Mapping[str, object] | None
    limits: Limits | None
    on_progress: OnProgress
    orphans: dict[Path, Baseline] = field(default_factory=dict)

    def folder(self, listing: Listing) -> Path:
        if self.baselines is not None:
            return Path(self.baselines)
        beside = listing.origin.path.parent if listing.origin.path else Path.cwd()
        return (
            beside.relative_to(Path.cwd()) if beside.is_relative_to(Path.cwd()) else beside
        ) / "baselines"

    def path(self, listing: Listing, variant: Variant) -> Path:
        return self.folder(listing) / file_name(listing.name) / f"{file_name(variant.name)}.json"

    @property
    def accept_command(self) -> str:
        words = [str(each) for each in self.pipelines if not isinstance(each, Algorithm)]
        words += [word for each in self.schedules or () for word in ("-s", name_of(each))]
        words += [] if self.baselines is None else ["--baselines", str(self.baselines)]
        words += [] if self.size is None else ["--size", "x".join(map(str, self.size))]
        words += [word for k, v in (self.params or {}).items() for word in ("--param", f"{k}={v}")]
        return shlex.join(["halide-viz", "accept", *words])

    def trace(self) -> list[_Case]:
        with Workers() as workers:
            listings = list_all(workers, self.pipelines or gallery_names(), self.limits or Limits())
            cases = self._cases(listings)
            if not self.schedules:
                self._find_orphans(listings, {case.path for case in cases})
            self.on_progress("Tracing", 0, len(cases))
            for done, _ in enumerate(
                workers.each(lambda case: self._trace(workers, case), cases), 1
            ):
                self.on_progress("Tracing", done, len(cases))
        return cases

    def _cases(self, listings: list[Listing]) -> list[_Case]:
        chosen = select(listings, self.schedules)
        for listing in () if self.schedules else listings:
            # An autoscheduler is checked once it has been accepted.
            automatic = map(automatic_variant, AUTOSCHEDULERS)
            chosen += [(listing, each) for each in automatic if self.path(listing, each).exists()]
        cases: dict[Path, _Case] = {}
        for listing, variant in chosen:
            case = cases.setdefault(
                self.path(listing, variant), _Case(listing, variant, self.path(listing, variant))
            )
            if (case.listing.origin, case.variant.name) != (listing.origin, variant.name):
                raise BadInput(
                    f"Two pipelines named {listing.name} would share {case.path}. Rename one."
                )
        return list(cases.values())

    def _is_anothers(self, baseline: Baseline, listing: Listing) -> bool:
        """Whether a neighbouring file, such as a copy, wrote it into the folder that they share."""
        path = listing.origin.path
        if self.baselines is not None or path is None or baseline.file in ("", path.name):
            return False
        return (path.parent / baseline.file).is_file()

    def _find_orphans(self, listings: list[Listing], claimed: set[Path]) -> None:
        """Baselines of these pipelines, or of a file that was named whole, that nothing claims."""
        named = [str(each) for each in self.pipelines]
        whole = {Path(each).expanduser().absolute() for each in named if each.endswith(".py")}
        for listing in listings:
            file = listing.origin.path
            for path in sorted(set(self.folder(listing).glob("*/*.json")) - claimed):
                with contextlib.suppress(DamagedBaseline):  # Not ours: neither blamed nor removed.
                    baseline = read_baseline(path)
                    own = baseline.pipeline == listing.name or (not named and not self.baselines)
                    own |= file is not None and file in whole and baseline.file == file.name
                    if own and not self._is_anothers(baseline, listing):
                        self.orphans[path] = baseline

    def _trace(self, workers: Workers, case: _Case) -> None:
        try:
            case.old = read_baseline(case.path) if case.path.exists() else None
        except BadInput as error:
            case.error = error
            if not isinstance(error, DamagedBaseline):
                return
        if case.old and self._is_anothers(case.old, case.listing):
            case.error = BadInput(
                f"{case.path} is of the {case.listing.name} in {case.old.file}. Rename one "
                "pipeline, or give --baselines."
            )
            return
        size = list(self.size) if self.size else case.old.given_size if case.old else None
        params = {name: str(value) for name, value in (self.params or {}).items()}
        params = params or (case.old.given_params if case.old else {})
        request: Request = replace(request_of(size, params, limits=self.limits), portable=True)
        attempt = trace_variant(workers, case.listing, case.variant, request, keep_outputs=True)
        if attempt.error or attempt.run is None:
            case.error = attempt.error
        else:
            case.new = baseline_of(attempt, attempt.run, size, params)


def guarded_files(baselines: PathLike | None) -> list[str]:
    """What to take where no pipeline is named: the files here that have baselines.

    With none, or in halide-viz's own checkout, it is the gallery.
    """
    beside = [*Path().glob("baselines"), *Path().glob("*/baselines")]
    files = set()
    for folder in beside if baselines is None else [Path(baselines)]:
        home = folder.parent if baselines is None else Path()
        for path in folder.glob("*/*.json") if home.resolve() != gallery_folder() else ():
            with contextlib.suppress(DamagedBaseline):
                files.add(home / Path(read_baseline(path).file).name)
    return sorted(str(file) for file in files if file.is_file())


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
    scope = _Scope(
        pipelines or guarded_files(baselines),
        baselines,
        schedules,
        size,
        params,
        limits,
        on_progress,
    )
    findings = []
    for case in scope.trace():
        if case.error or case.new is None:
            findings.append(Finding(case.title, case.path, "failed", error=case.error))
        elif case.old is None:
            findings.append(Finding(case.title, case.path, "missing"))
        else:
            changes = changes_between(case.old, case.new)
            allowed = acceptable(changes, allow_improvements, margin)
            finding = Finding(
                case.title,
                case.path,
                "changed" if not allowed else "allowed" if changes else "same",
                changes,
            )
            if changes and case.old.halide != case.new.halide:
                finding.remark = (
                    f"The baseline is from Halide {case.old.halide}, and this is {case.new.halide}."
                )
            findings.append(finding)
    findings += [
        Finding(f"{old.pipeline} / {old.schedule}", path, "orphaned")
        for path, old in scope.orphans.items()
    ]
    return Verdicts(findings, scope.accept_command)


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
    scope = _Scope(
        pipelines or guarded_files(baselines),
        baselines,
        schedules,
        size,
        params,
        limits,
        on_progress,
    )
    findings = []
    for case in scope.trace():
        if case.new is None:
            findings.append(Finding(case.title, case.path, "failed", error=case.error))
            continue
        changes = changes_between(case.old, case.new) if case.old else []
        # Floats that moved only in their last bits are no reason for a diff.
        unchanged = (
            case.old and not changes and replace(case.old, outputs=case.new.outputs) == case.new
        )
        if not unchanged:
            write_baseline(case.path, case.new)
        findings.append(Finding(case.title, case.path, "same" if unchanged else "written", changes))
    for path, old in scope.orphans.items():
        path.unlink()
        with contextlib.suppress(OSError):
            path.parent.rmdir()
        findings.append(Finding(f"{old.pipeline} / {old.schedule}", path, "removed"))
    return Verdicts(findings, scope.accept_command)
