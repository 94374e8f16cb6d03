"""Traces and draws what the lessons show, unless an earlier build already has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from harness.analysis.figures import Figures
from harness.comparison.animation import write_side_by_side
from harness.comparison.table import tradeoff_table
from harness.errors import HarnessError, PipelineFailed
from harness.files import digest, file_digest, file_name, relative_path
from harness.jobs.kinds import ListJob, TraceJob
from harness.runs.advice import MOST_SHOWN
from harness.runs.real_size import measure_real
from harness.runs.run import Run
from harness.runs.sizes import common_size
from harness.runs.tracing import OnProgress, trace_variant
from harness.scene.code import code_blocks
from harness.scene.style import Style
from harness.scene.theme import THEMES
from harness.spec.origin import Origin, VariantRef
from harness.spec.request import Request, Setup
from harness.tutorial.lessons import Lesson
from harness.tutorial.manifest import Manifest
from harness.tutorial.sources import PipelineSource, source_of
from harness.workers.pool import Workers

_BLOG, _PRINT = Style(frame_size=(960, 540)), Style(theme="light")


@dataclass(frozen=True)
class Example(VariantRef):
    """One schedule of one pipeline. Several lessons may show it."""

    folder: str
    fingerprint: str
    real: bool

    @property
    def files(self) -> dict[str, str]:
        stem = f"runs/{self.folder}/{file_name(self.name)}"
        return {"player": f"{stem}.html", "gif": f"{stem}.gif", "filmstrip": f"{stem}.strip.png"}


@dataclass
class ExampleFacts:
    """What the pages need of an example's trace."""

    figures: Figures
    """At the real size, if the example asks for that."""
    source: str
    loop_nest: str
    files_read: str
    """A digest of the other files that the pipeline read."""
    setup: Setup
    """How it was built, to have the size of its pipeline's other examples."""


@dataclass
class LessonPlan:
    """A lesson, and where its parts are."""

    slug: str
    lesson: Lesson
    pipeline: PipelineSource
    argument: str
    """The pipeline as a reader would give it to `halide-viz run`, or empty."""
    examples: list[Example]
    files: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.lesson.title


_Work = TypeVar("_Work", Example, LessonPlan)


def examples_of(plans: Sequence[LessonPlan]) -> list[Example]:
    return list(dict.fromkeys(example for plan in plans for example in plan.examples))


class MediaBuilder:
    def __init__(self, workers: Workers, manifest: Manifest, request: Request) -> None:
        self._workers, self._manifest, self._request = workers, manifest, request
        self._runs: dict[Example, Run] = {}
        self._real: dict[Example, Figures | HarnessError] = {}
        self._setups: dict[Origin, Setup] = {}
        self.facts: dict[Example, ExampleFacts] = {}
        self.failures: dict[Example, HarnessError] = {}
        self.drawn: set[Example] = set()

    def sources(self, origin: Origin) -> list[PipelineSource]:
        name = f"pipelines {digest(self._place(origin), origin.name or '', origin.pickled or b'')}"
        pipelines = self._manifest.recall(name, "", list[PipelineSource])
        if pipelines is None:
            outcome = self._workers.run(ListJob(VariantRef(origin, ""), self._request))
            pipelines = [source_of(info) for info in outcome.result]
            own = [origin.path] if origin.path else []
            self._manifest.remember(name, "", pipelines, [*outcome.files_read, *own])
        return pipelines

    def produce(self, plans: Sequence[LessonPlan], on_progress: OnProgress) -> None:
        def do(verb: str, work: Callable[[_Work], None], items: Sequence[_Work]) -> None:
            results = self._workers.each(work, items)
            for done, item in enumerate(items):
                on_progress(f"{verb} {item.title}", done, len(items))
                next(results)

        examples = examples_of(plans)
        for example in examples:
            name, key = example.files["player"], self._key(example)
            if facts := self._manifest.recall(name, key, ExampleFacts):
                self.facts[example] = facts
        for origin in dict.fromkeys(example.origin for example in examples):
            self._choose_size([example for example in examples if example.origin == origin])
        for plan in plans:
            # All of a lesson's are counted together, so that they have one size.
            if plan.lesson.real and self._working(plan) != plan.examples:
                counted = measure_real(
                    self._workers, plan.examples, self._request, on_progress, advice=MOST_SHOWN
                )
                self._real.update(zip(plan.examples, counted, strict=True))
        do("Drawing", self._draw, [example for example in examples if example not in self.facts])

        shown = [plan for plan in plans if self._working(plan)]
        for plan in shown:
            endings = {theme: f"{theme}.png" for theme in THEMES}
            if len(self._working(plan)) > 1:
                endings |= {"player": "html", "gif": "gif"}
            plan.files = {kind: f"lessons/{plan.slug}.{each}" for kind, each in endings.items()}
        self._manifest.require_ours(p.files["player"] for p in shown if "player" in p.files)
        stale = [p for p in shown if not self._manifest.recall(p.slug, self._joint_key(p), bool)]
        kept = [
            example
            for example in examples_of(stale)
            if example in self.facts and example not in self.drawn
        ]
        do("Tracing", self._retrace, kept)
        do("Comparing in", self._compare, stale)

    def _choose_size(self, examples: Sequence[Example]) -> None:
        """One for all of a pipeline's examples. Any that was drawn at another is drawn again."""
        drawn = {each: self.facts[each].setup for each in examples if each in self.facts}
        if len(drawn) == len(examples) and len({*drawn.values()}) == 1:
            setup = drawn[examples[0]]
        else:
            setup = common_size(self._workers, examples, self._request)
        self._setups[examples[0].origin] = setup
        for example in drawn:
            if drawn[example] != setup:
                del self.facts[example]

    def _working(self, plan: LessonPlan) -> list[Example]:
        return [example for example in plan.examples if example in self.facts]

    def _place(self, origin: Origin) -> str:
        return relative_path(origin.path, self._manifest.folder.path) if origin.path else ""

    def _key(self, example: Example) -> str:
        counting = f"{self._request.limits.values} {example.real}"
        return digest(self._place(example.origin), example.title, example.fingerprint, counting)

    def _joint_key(self, plan: LessonPlan) -> str:
        parts = (self._key(each) + self.facts[each].files_read for each in self._working(plan))
        return digest(repr(self._setups[plan.examples[0].origin]), *parts)

    def _trace(self, example: Example) -> Run:
        job = TraceJob(example, self._request, self._setups[example.origin])
        run = trace_variant(self._workers, job)
        if run.error:
            raise run.error
        if not run.drawable:
            raise PipelineFailed("It loads and stores nothing, so there is nothing to show.")
        return run

    def _draw(self, example: Example) -> None:
        from harness.render.filmstrip import write_filmstrip

        try:
            run = self._trace(example)
            figures = self._real.get(example, run.figures)
            if isinstance(figures, HarnessError):
                raise figures
        except HarnessError as error:
            self.failures[example] = error
            return
        paths = {kind: self._manifest.folder.path / path for kind, path in example.files.items()}
        run.save(paths["player"], paths["gif"], style=_BLOG)
        write_filmstrip(paths["filmstrip"], run.trace, run.figures, _PRINT)
        pipeline_file = example.origin.path and example.origin.path.resolve()
        read = [path for path in run.files_read if path != pipeline_file]
        loops = [each for each in code_blocks(run.trace) if each.title == "loop nest"]
        facts = ExampleFacts(
            replace(figures, first_nonfinite=None),  # JSON has no NaN. A finding tells of it.
            run.trace.code.source,
            "\n".join(line.text for each in loops for line in each.lines),
            digest(*map(file_digest, read)),
            self._setups[example.origin],
        )
        self._runs[example], self.facts[example] = run, facts
        self.drawn.add(example)
        files = example.files
        self._manifest.remember(files["player"], self._key(example), facts, read, [*files.values()])

    def _retrace(self, example: Example) -> None:
        self._runs[example] = self._trace(example)

    def _compare(self, plan: LessonPlan) -> None:
        paths = {kind: self._manifest.folder.path / path for kind, path in plan.files.items()}
        _draw_together([self._runs[example] for example in self._working(plan)], paths)
        self._manifest.remember(plan.slug, self._joint_key(plan), True, (), [*plan.files.values()])


def _draw_together(runs: Sequence[Run], paths: dict[str, Path]) -> None:
    """A lesson's schedules side by side, and its picture for the table of contents."""
    from harness.render.filmstrip import write_poster

    for theme in THEMES:
        write_poster(paths[theme], runs[-1].trace, runs[-1].figures, Style(theme=theme))
    if "player" in paths:
        table = tradeoff_table([run.figures for run in runs])
        write_side_by_side([paths["player"], paths["gif"]], runs, table, Style())
