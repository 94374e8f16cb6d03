"""Plans the lessons, has them traced and drawn, and writes the pages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness.errors import HarnessError, InternalError, PipelineFailed
from harness.files import PathLike, digest, file_name, numbered
from harness.limits import Limits
from harness.runs.tracing import OnProgress
from harness.runs.variants import PipelineLike, list_pipelines, locate
from harness.spec.origin import Origin, VariantRef, gallery_names
from harness.spec.request import Request
from harness.tutorial.lessons import course, from_docstrings
from harness.tutorial.manifest import Manifest, open_manifest
from harness.tutorial.media import Example, LessonPlan, MediaBuilder, examples_of
from harness.tutorial.pages import page_texts
from harness.tutorial.sources import PipelineSource, source_of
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
            on_progress("Reading the pipelines", 0, 0)
            sources = workers.each(partial(_read, workers, manifest, request), origins)
            plans = _plan(zip(origins, origins.values(), sources, strict=True), manifest, request)
            if not pipelines:
                order = {lesson.name: at for at, lesson in enumerate(course())}
                plans.sort(key=lambda plan: order.get(plan.lesson.name, len(order)))
            MediaBuilder(workers, manifest, request, on_progress).produce(plans)
        manifest.write(page_texts(plans, title, whole_course=not pipelines))
        manifest.folder.claim(origins)
        examples = examples_of(plans)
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


def _read(
    workers: Workers, manifest: Manifest, request: Request, file: Origin
) -> list[PipelineSource]:
    name = f"pipelines {digest(manifest.place(file.path), file.name or '', file.pickled or b'')}"
    pipelines = manifest.recall(name, "", list[PipelineSource])
    if pipelines is None:
        read = [file.path] if file.path else []
        pipelines = [*map(source_of, list_pipelines(workers, file, request, read.extend))]
        manifest.remember(name, "", pipelines, read, [])
    return pipelines


def _plan(
    files: Iterable[tuple[Origin, bool, list[PipelineSource]]], manifest: Manifest, request: Request
) -> list[LessonPlan]:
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
            ground = f"{manifest.place(file.path)} {pipeline.fingerprint} {request.limits.values}"
            examples: dict[str, Example] = {}
            for lesson in written or [from_docstrings(pipeline, first_in_file)]:
                names = [step.schedule for step in lesson.steps]
                for name in {*names} - examples.keys():
                    variant = VariantRef(origin, name)
                    key = digest(ground, variant.title, pipeline.source(name), str(lesson.real))
                    examples[name] = Example(variant, f"runs/{folder}/{file_name(name)}", key)
                slug = _unused(file_name(lesson.name), slugs)
                shown = [examples[name] for name in names]
                plans.append(LessonPlan(slug, lesson, pipeline, argument, shown))
    return plans


def _unused(name: str, taken: set[str]) -> str:
    """Also on a file system that ignores case."""
    chosen = next(each for each in numbered(name) if each.casefold() not in taken)
    taken.add(chosen.casefold())
    return chosen
