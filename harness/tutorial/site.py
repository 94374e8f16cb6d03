"""Plans the lessons, has them traced and drawn, and writes the pages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.errors import HarnessError, InternalError, PipelineFailed
from harness.files import PathLike, file_name, numbered
from harness.limits import Limits
from harness.runs.tracing import OnProgress
from harness.runs.variants import PipelineLike, list_pipelines, locate
from harness.spec.origin import PipelineInfo, VariantRef, gallery_names
from harness.spec.request import Request
from harness.tutorial.lessons import course, from_docstrings
from harness.tutorial.manifest import open_manifest
from harness.tutorial.media import Example, LessonPlan, MediaBuilder
from harness.tutorial.pages import page_texts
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
    named = pipelines or gallery_names()
    origins = [*dict.fromkeys(map(locate, named))]
    gallery = {locate(each).path for each in named if each in gallery_names()}
    with open_manifest(folders, origins, on_progress) as manifest:
        with Workers() as workers:
            on_progress("Reading the pipelines", 0, 0)
            listings = workers.each(lambda each: list_pipelines(workers, each, request), origins)
            found = {info.origin: info for listing in listings for info in listing}
            plans = _plan(found.values(), gallery)
            if not pipelines:
                order = {lesson.name: at for at, lesson in enumerate(course())}
                plans.sort(key=lambda plan: order.get(plan.lesson.name, len(order)))
            MediaBuilder(workers, manifest, request, on_progress).produce(plans)
        manifest.write(page_texts(plans, title, whole_course=not pipelines))
        manifest.folder.claim(origins)
        examples = [example for plan in plans for example in plan.examples]
        failures = {each.title: _as_failure(each.error) for each in examples if each.error}
        if not failures:  # A schedule that fails keeps its earlier pictures.
            manifest.sweep()
    return Tutorial(
        manifest.folder.path / "index.html",
        [manifest.folder.path / f"{plan.slug}.html" for plan in plans],
        [each.title for each in examples if each.drawn],
        [each.title for each in examples if each.facts and not each.drawn],
        failures,
    )


def _as_failure(error: HarnessError) -> HarnessError:
    """A schedule that cannot be shown is exit code 3, unless the fault is ours."""
    return error if isinstance(error, InternalError) else PipelineFailed(str(error))


def _plan(pipelines: Iterable[PipelineInfo], gallery: set[Path | None]) -> list[LessonPlan]:
    """A gallery name gets the course's lessons on it, and a file a lesson from its docstrings."""
    plans: list[LessonPlan] = []
    slugs = {"index", "glossary"}
    folders: set[str] = set()
    for info in pipelines:
        path, source = info.origin.path, PipelineSource(info)
        first_in_file = all(plan.pipeline.info.origin.path != path for plan in plans)
        written = [each for each in course() if path in gallery and each.pipeline == info.name]
        folder = _unused(file_name(info.name), folders)
        stems: set[str] = set()
        for lesson in written or [from_docstrings(info, first_in_file)]:
            examples = []
            for step in lesson.steps:
                stem = f"runs/{folder}/{_unused(file_name(step.schedule), stems)}"
                examples.append(Example(VariantRef(info.origin, step.schedule), stem))
            slug = _unused(file_name(lesson.name), slugs)
            plans.append(LessonPlan(slug, lesson, source, examples))
    return plans


def _unused(name: str, taken: set[str]) -> str:
    """Also on a file system that ignores case."""
    chosen = next(each for each in numbered(name) if each.casefold() not in taken)
    taken.add(chosen.casefold())
    return chosen
