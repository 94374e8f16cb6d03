"""Traces and draws what the lessons show, unless an earlier build already has."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from harness.analysis.figures import Figures
from harness.comparison.racing import write_race
from harness.comparison.table import tradeoff_table
from harness.errors import HarnessError, PipelineFailed
from harness.files import file_name
from harness.limits import Limits
from harness.runs.run import Run
from harness.runs.tracing import OnProgress, trace_variant
from harness.scene.code import code_blocks
from harness.scene.style import Style
from harness.scene.theme import THEMES
from harness.spec.declare import Code, Variant
from harness.spec.origin import Listing, Origin
from harness.spec.request import Request
from harness.tutorial.lessons import Lesson
from harness.tutorial.manifest import Manifest
from harness.tutorial.subjects import Subject, digest, subject_of
from harness.workers.jobs import Job
from harness.workers.pool import Workers

_BLOG, _PRINT = Style(frame_size=(960, 540)), Style(theme="light")


@dataclass(frozen=True)
class Shot:
    """One schedule of one pipeline. Several lessons may show it."""

    origin: Origin
    folder: str
    schedule: str
    fingerprint: str

    @property
    def title(self) -> str:
        return f"{self.origin.name} / {self.schedule}"

    @property
    def files(self) -> dict[str, str]:
        stem = f"runs/{self.folder}/{file_name(self.schedule)}"
        return {"player": f"{stem}.html", "gif": f"{stem}.gif", "filmstrip": f"{stem}.strip.png"}


@dataclass
class Take:
    """What the pages need of a shot's trace."""

    figures: Figures
    source: str
    loop_nest: str
    files_read: str
    """A digest of the other files that the pipeline read."""


@dataclass
class Unit:
    """A lesson, and where its parts are."""

    slug: str
    lesson: Lesson
    subject: Subject
    argument: str
    """The pipeline as a reader would give it to `halide-viz run`, or empty."""
    shots: list[Shot]
    files: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.lesson.title


_Work = TypeVar("_Work", Shot, Unit)


def shots_of(units: Sequence[Unit]) -> list[Shot]:
    return list(dict.fromkeys(shot for unit in units for shot in unit.shots))


class Studio:
    def __init__(self, workers: Workers, manifest: Manifest, limits: Limits) -> None:
        self._workers, self._manifest = workers, manifest
        self._request = Request(limits=limits, note_files=True)
        self._runs: dict[Shot, Run] = {}
        self.takes: dict[Shot, Take] = {}
        self.failures: dict[Shot, HarnessError] = {}
        self.drawn: set[Shot] = set()

    def subjects(self, origin: Origin) -> list[Subject]:
        name = f"pipelines {digest(self._place(origin), origin.name or '', origin.pickled or b'')}"
        subjects = self._manifest.recall(name, "", list[Subject])
        if subjects is None:
            outcome = self._workers.run(Job("list", origin, request=self._request))
            if outcome.error:
                raise outcome.error
            subjects = [subject_of(listing) for listing in outcome.listings]
            read = [*outcome.files_read, *filter(None, [origin.path and origin.path.resolve()])]
            self._manifest.remember(name, "", subjects, read)
        return subjects

    def produce(self, units: Sequence[Unit], on_progress: OnProgress) -> None:
        def do(verb: str, work: Callable[[_Work], None], items: Sequence[_Work]) -> None:
            results = self._workers.each(work, items)
            for done, item in enumerate(items):
                on_progress(f"{verb} {item.title}", done, len(items))
                next(results)

        shots = shots_of(units)
        for shot in shots:
            if take := self._manifest.recall(shot.files["player"], self._key(shot), Take):
                self.takes[shot] = take
        do("Drawing", self._draw, [shot for shot in shots if shot not in self.takes])

        shown = [unit for unit in units if self._working(unit)]
        for unit in shown:
            endings = {theme: f"{theme}.png" for theme in THEMES}
            if len(self._working(unit)) > 1:
                endings |= {"player": "html", "gif": "gif"}
            unit.files = {kind: f"lessons/{unit.slug}.{each}" for kind, each in endings.items()}
        stale = [u for u in shown if not self._manifest.recall(u.slug, self._joint_key(u), bool)]
        kept = [shot for shot in shots_of(stale) if shot in self.takes and shot not in self.drawn]
        do("Tracing", self._retrace, kept)
        do("Comparing in", self._compare, stale)

    def _working(self, unit: Unit) -> list[Shot]:
        return [shot for shot in unit.shots if shot in self.takes]

    def _place(self, origin: Origin) -> str:
        return os.path.relpath(origin.path, self._manifest.folder) if origin.path else ""

    def _key(self, shot: Shot) -> str:
        cut_at = str(self._request.limits.values)
        return digest(self._place(shot.origin), shot.title, shot.fingerprint, cut_at)

    def _joint_key(self, unit: Unit) -> str:
        return digest(*(self._key(s) + self.takes[s].files_read for s in self._working(unit)))

    def _trace(self, shot: Shot) -> tuple[Run, list[Path]]:
        listing = Listing(shot.origin.name or "", shot.origin, Code(), "", [], {})
        variant = Variant(shot.schedule, shot.schedule)
        attempt = trace_variant(self._workers, listing, variant, self._request)
        if attempt.error or attempt.run is None:
            raise attempt.error or AssertionError()
        if not attempt.run.drawable:
            raise PipelineFailed("It loads and stores nothing, so there is nothing to show.")
        own = shot.origin.path and shot.origin.path.resolve()
        return attempt.run, [path for path in attempt.outcome.files_read if path != own]

    def _draw(self, shot: Shot) -> None:
        from harness.render.filmstrip import write_filmstrip

        try:
            run, read = self._trace(shot)
        except HarnessError as error:
            self.failures[shot] = error
            return
        paths = {kind: self._manifest.folder / path for kind, path in shot.files.items()}
        run.save(paths["player"], paths["gif"], style=_BLOG)
        write_filmstrip(paths["filmstrip"], run.trace, run.figures, _PRINT)
        loops = [each for each in code_blocks(run.trace) if each.title == "loop nest"]
        take = Take(
            replace(run.figures, first_nonfinite=None),  # JSON has no NaN. A finding tells of it.
            run.trace.code.source,
            "\n".join(line.text for each in loops for line in each.lines),
            digest(*map(Path.read_bytes, read)),
        )
        self._runs[shot], self.takes[shot] = run, take
        self.drawn.add(shot)
        files = shot.files
        self._manifest.remember(files["player"], self._key(shot), take, read, [*files.values()])

    def _retrace(self, shot: Shot) -> None:
        self._runs[shot], _ = self._trace(shot)

    def _compare(self, unit: Unit) -> None:
        paths = {kind: self._manifest.folder / path for kind, path in unit.files.items()}
        _draw_together([self._runs[shot] for shot in self._working(unit)], paths)
        self._manifest.remember(unit.slug, self._joint_key(unit), True, (), [*unit.files.values()])


def _draw_together(runs: Sequence[Run], paths: dict[str, Path]) -> None:
    """A lesson's schedules side by side, and its picture for the table of contents."""
    from harness.render.filmstrip import write_poster

    for theme in THEMES:
        write_poster(paths[theme], runs[-1].trace, runs[-1].figures, Style(theme=theme))
    if "player" in paths:
        table = tradeoff_table([run.figures for run in runs])
        write_race([paths["player"], paths["gif"]], runs, table, Style())
