"""Plans the lessons, has them traced and drawn, and writes the pages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from harness.errors import HarnessError, InternalError, PipelineFailed
from harness.files import PathLike, file_name, numbered
from harness.limits import Limits
from harness.runs.tracing import OnProgress
from harness.runs.variants import PipelineLike, locate
from harness.spec.origin import Origin, gallery_names
from harness.spec.request import Request
from harness.tutorial.lessons import course, from_docstrings
from harness.tutorial.manifest import open_manifest
from harness.tutorial.media import Example, LessonPlan, MediaBuilder, examples_of
from harness.tutorial.pages import write_pages
from harness.tutorial.sources import PipelineSource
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
    out: PathLike | None = None,
    title: str | None = None,
    limits: Limits | None = None,
    on_progress: OnProgress = lambda *_: None,
) -> Tutorial:
    """Write the lessons on these pipelines, or the whole course, as a site and as Markdown.

    By default they go to `out/tutorial`, or to `out/tutorial-2` if another tutorial is there.
    """
    folders = map(Path, numbered("out/tutorial") if out is None else [out])
    request = Request(limits=limits or Limits(), note_files=True)
    origins = {locate(each): each in gallery_names() for each in pipelines or gallery_names()}
    with open_manifest(folders, [*origins], on_progress) as manifest:
        with Workers() as workers:
            media = MediaBuilder(workers, manifest, request)
            on_progress("Reading the pipelines", 0, 0)
            sources = workers.each(media.sources, origins)
            plans = _plan(zip(origins, origins.values(), sources, strict=True))
            if not pipelines:
                order = {lesson.name: at for at, lesson in enumerate(course())}
                plans.sort(key=lambda plan: order.get(plan.lesson.name, len(order)))
            media.produce(plans, on_progress)
        write_pages(manifest, plans, media, title, whole_course=not pipelines)
        manifest.folder.claim(origins)
        if not media.failures:  # A schedule that fails keeps its earlier pictures.
            manifest.sweep()
    examples = examples_of(plans)
    return Tutorial(
        manifest.folder.path / "index.html",
        [manifest.folder.path / f"{plan.slug}.html" for plan in plans],
        [example.title for example in examples if example in media.drawn],
        [example.title for example in examples if example in media.facts.keys() - media.drawn],
        {
            each.title: _as_failure(media.failures[each])
            for each in examples
            if each in media.failures
        },
    )


def _as_failure(error: HarnessError) -> HarnessError:
    """A schedule that cannot be shown is exit code 3, unless the fault is ours."""
    return error if isinstance(error, InternalError) else PipelineFailed(str(error))


def _plan(files: Iterable[tuple[Origin, bool, list[PipelineSource]]]) -> list[LessonPlan]:
    """A gallery name gets the course's lessons on it, and a file a lesson from its docstrings."""
    plans = []
    slugs = {"index", "glossary"}
    folders: set[str] = set()
    planned: list[Origin] = []
    for file, in_gallery, sources in files:
        for pipeline in sources:
            origin = replace(file, name=pipeline.name)
            if origin in planned:
                continue
            first_in_file = all(each.path != file.path for each in planned)
            planned.append(origin)
            folder = _unused(file_name(pipeline.name), folders)
            argument = ""
            if file.path:
                argument = file.path.stem if in_gallery else f"{file.path.name}:{pipeline.name}"
            written = [each for each in course() if in_gallery and each.pipeline == pipeline.name]
            for lesson in written or [from_docstrings(pipeline, first_in_file)]:
                examples = []
                for step in lesson.steps:
                    fingerprint = pipeline.schedules.get(step.schedule, pipeline).fingerprint
                    examples.append(
                        Example(origin, step.schedule, folder, fingerprint, lesson.real)
                    )
                slug = _unused(file_name(lesson.name), slugs)
                plans.append(LessonPlan(slug, lesson, pipeline, argument, examples))
    return plans


def _unused(name: str, taken: set[str]) -> str:
    """Also on a file system that ignores case."""
    chosen = next(each for each in numbered(name) if each.casefold() not in taken)
    taken.add(chosen.casefold())
    return chosen
