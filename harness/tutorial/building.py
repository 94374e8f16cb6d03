"""Plans the lessons, has them traced and drawn, and writes the pages."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from harness.errors import HarnessError, PipelineFailed
from harness.files import PathLike, file_name
from harness.limits import Limits
from harness.runs.choosing import PipelineLike
from harness.runs.tracing import OnProgress
from harness.spec.declare import Algorithm
from harness.spec.origin import Origin, find_origin, gallery_names
from harness.spec.pickling import origin_of
from harness.tutorial.lessons import course, from_docstrings
from harness.tutorial.manifest import Manifest
from harness.tutorial.pages import write_pages
from harness.tutorial.studio import Shot, Studio, Unit, shots_of
from harness.tutorial.subjects import Subject
from harness.workers.pool import Workers


@dataclass
class Tutorial:
    """What a build made. Schedules are named as in `blur / tiled`."""

    index: Path
    lessons: list[Path]
    drawn: list[str]
    kept: list[str]
    """The schedules whose files an earlier build made."""
    failures: dict[str, HarnessError]
    """Each has its message in place of its animation."""


def build_tutorial(
    *pipelines: PipelineLike,
    out: PathLike = "out/tutorial",
    title: str | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Tutorial:
    """Write the lessons on these pipelines, or the whole course, as a site and as Markdown."""
    origins = {_origin(each): each in gallery_names() for each in pipelines or gallery_names()}
    manifest = Manifest(Path(out))
    try:
        with Workers() as workers:
            studio = Studio(workers, manifest, limits or Limits())
            on_progress("Reading the pipelines", 0, 0)
            subjects = workers.each(studio.subjects, origins)
            units = _plan(zip(origins, origins.values(), subjects, strict=True))
            if not pipelines:
                order = {lesson.name: at for at, lesson in enumerate(course())}
                units.sort(key=lambda unit: order.get(unit.lesson.name, len(order)))
            studio.produce(units, on_progress)
        write_pages(manifest, units, studio, title, whole_course=not pipelines)
        if not studio.failures:  # A schedule that fails keeps its earlier pictures.
            manifest.sweep()
    finally:
        manifest.save()  # A build that is interrupted has not worked in vain.
    shots = shots_of(units)
    return Tutorial(
        Path(out, "index.html"),
        [Path(out, f"{unit.slug}.html") for unit in units],
        [shot.title for shot in shots if shot in studio.drawn],
        [shot.title for shot in shots if shot in studio.takes.keys() - studio.drawn],
        {s.title: PipelineFailed(str(studio.failures[s])) for s in shots if s in studio.failures},
    )


def _origin(pipeline: PipelineLike) -> Origin:
    if isinstance(pipeline, Algorithm):
        return origin_of(pipeline)
    return find_origin(os.fspath(pipeline))


def _plan(files: Iterable[tuple[Origin, bool, list[Subject]]]) -> list[Unit]:
    """A gallery name gets the course's lessons on it, and a file a lesson from its docstrings."""
    units, slugs, folders = list[Unit](), {"index"}, set[str]()
    planned: list[Origin] = []
    for file, in_gallery, subjects in files:
        for subject in subjects:
            origin = replace(file, name=subject.name)
            if origin in planned:
                continue
            first_in_file = all(each.path != file.path for each in planned)
            planned.append(origin)
            folder = _unused(file_name(subject.name), folders)
            argument = f"{file.path.name}:{subject.name}" if file.path else ""
            argument = file.path.stem if file.path and in_gallery else argument
            written = [each for each in course() if in_gallery and each.pipeline == subject.name]
            for lesson in written or [from_docstrings(subject, first_in_file)]:
                shots = [
                    Shot(origin, folder, name, subject.schedules.get(name, subject).fingerprint)
                    for name in (step.schedule for step in lesson.steps)
                ]
                slug = _unused(file_name(lesson.name), slugs)
                units.append(Unit(slug, lesson, subject, argument, shots))
    return units


def _unused(name: str, taken: set[str]) -> str:
    """Also on a file system that ignores case."""
    numbered = (f"{name}-{number}" if number > 1 else name for number in count(1))
    chosen = next(each for each in numbered if each.casefold() not in taken)
    taken.add(chosen.casefold())
    return chosen
