"""Traces and draws what the lessons show, unless an earlier build already has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from harness.analysis.figures import Figures
from harness.comparison.result import tradeoff_table, write_side_by_side
from harness.errors import HarnessError, PipelineFailed
from harness.files import digest, relative_path
from harness.jobs.kinds import TraceJob
from harness.runs.real_size import MOST_FIXES_SHOWN, RealCounts
from harness.runs.run import Run
from harness.runs.tracing import OnProgress, common_size, trace_variant
from harness.scene.code import code_blocks
from harness.scene.style import Style
from harness.scene.theme import THEMES
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.tutorial.lessons import Lesson
from harness.tutorial.manifest import Manifest
from harness.tutorial.sources import PipelineSource
from harness.workers.pool import Workers

_BLOG, _PRINT = Style(frame_size=(960, 540)), Style(theme="light")


@dataclass
class Facts:
    """What the pages need of an example's trace, and the next build can recall."""

    figures: Figures
    """At the real size, if the lesson asks for that."""
    source: str
    loop_nest: str
    setup: Setup


@dataclass(eq=False)
class Example:
    """One schedule in one lesson, and what this build has of it."""

    variant: VariantRef
    stem: str
    """Of its files."""
    key: str = ""
    """Changes with all that it rests on, except the other files that the pipeline reads."""
    setup: Setup = field(default_factory=Setup)
    real: Figures | HarnessError | None = None
    run: Run | None = None
    facts: Facts | None = None
    drawn: bool = False
    error: HarnessError | None = None

    @property
    def title(self) -> str:
        return self.variant.title

    @property
    def files(self) -> dict[str, str]:
        endings = {"player": "html", "gif": "gif", "filmstrip": "strip.png"}
        return {kind: f"{self.stem}.{ending}" for kind, ending in endings.items()}


@dataclass
class LessonPlan:
    """A lesson, and where its parts are."""

    slug: str
    lesson: Lesson
    pipeline: PipelineSource
    examples: list[Example]

    @property
    def title(self) -> str:
        return self.lesson.title

    @property
    def figures(self) -> dict[str, Figures]:
        """Of each schedule that works."""
        return {each.variant.name: each.facts.figures for each in self.examples if each.facts}

    @property
    def key(self) -> str:
        return digest(*(f"{each.key} {each.setup}" for each in self.examples if each.facts))

    @property
    def files(self) -> dict[str, str]:
        """Its pictures for the table of contents, and its schedules side by side."""
        endings = {theme: f"{theme}.png" for theme in THEMES if self.figures}
        if len(self.figures) > 1:
            endings |= {"player": "html", "gif": "gif"}
        return {kind: f"lessons/{self.slug}.{ending}" for kind, ending in endings.items()}


_Work = TypeVar("_Work", Example, LessonPlan)


@dataclass
class MediaBuilder:
    workers: Workers
    manifest: Manifest
    request: Request
    on_progress: OnProgress

    def produce(self, plans: Sequence[LessonPlan]) -> None:
        """Leave each example with its facts or its error, and each lesson with its files."""
        stale = []
        for plan in plans:
            self._recall(plan)
            self._choose_size(plan.examples)
            all_drawn = all(each.facts for each in plan.examples)
            if plan.lesson.real and not all_drawn:
                self._count(plan.examples)
            if not (all_drawn and self.manifest.recall(plan.slug, plan.key, bool)):
                stale.append(plan)
        self._do_each("Drawing", self._trace, [each for plan in stale for each in plan.examples])
        self.manifest.require_ours(p.files["player"] for p in stale if "player" in p.files)
        self._do_each("Comparing in", self._compare, [plan for plan in stale if plan.files])

    def _do_each(self, verb: str, work: Callable[[_Work], None], items: Sequence[_Work]) -> None:
        results = self.workers.each(work, items)
        for done, item in enumerate(items):
            self.on_progress(f"{verb} {item.title}", done, len(items))
            next(results)

    def _recall(self, plan: LessonPlan) -> None:
        source, path = plan.pipeline, plan.pipeline.info.origin.path
        place = relative_path(path, self.manifest.folder.path) if path else ""
        ground = f"{place} {source.fingerprint} {self.request.limits.values} {plan.lesson.real}"
        for example in plan.examples:
            example.key = digest(ground, example.title, source.schedule(example.variant.name))
            example.facts = self.manifest.recall(example.stem, example.key, Facts)

    def _choose_size(self, examples: Sequence[Example]) -> None:
        """One for all of a lesson's examples. Any that was drawn at another is drawn again."""
        earlier = [each.facts.setup for each in examples if each.facts]
        if earlier and earlier.count(earlier[0]) == len(examples):
            setup = earlier[0]
        else:
            setup = common_size(self.workers, [each.variant for each in examples], self.request)
        for example in examples:
            example.setup = setup
            if example.facts and example.facts.setup != setup:
                example.facts = None

    def _count(self, examples: Sequence[Example]) -> None:
        """All together, so that they have one real size."""
        together = RealCounts(self.workers, [each.variant for each in examples], self.request)
        counted = together.measure(self.on_progress, advice=MOST_FIXES_SHOWN)
        for example, real in zip(examples, counted, strict=True):
            example.real = real

    def _trace(self, example: Example) -> None:
        """One that an earlier build has drawn is traced only to play beside the others."""
        run = trace_variant(self.workers, TraceJob(example.variant, self.request, example.setup))
        if not run.drawable and not run.error:
            run.error = PipelineFailed("It loads and stores nothing, so there is nothing to show.")
        figures = run.error or example.real or run.figures
        if isinstance(figures, HarnessError):
            example.facts, example.error = None, figures
            return
        example.run = run
        if not example.facts:
            self._draw(example, run, figures)

    def _draw(self, example: Example, run: Run, figures: Figures) -> None:
        from harness.render.filmstrip import write_filmstrip

        paths = self._paths(example)
        run.save(paths["player"], paths["gif"], style=_BLOG)
        write_filmstrip(paths["filmstrip"], run.trace, run.figures, _PRINT)
        loops = [each for each in code_blocks(run.trace) if each.title == "loop nest"]
        example.drawn = True
        example.facts = Facts(
            replace(figures, first_nonfinite=None),  # JSON has no NaN. A finding tells of it.
            run.trace.code.source,
            "\n".join(line.text for each in loops for line in each.lines),
            example.setup,
        )
        read, written = _other_files(run), example.files.values()
        self.manifest.remember(example.stem, example.key, example.facts, read, written)

    def _compare(self, plan: LessonPlan) -> None:
        from harness.render.filmstrip import write_poster

        runs, paths = [each.run for each in plan.examples if each.run], self._paths(plan)
        for theme in THEMES:
            write_poster(paths[theme], runs[-1].trace, runs[-1].figures, Style(theme=theme))
        if "player" in paths:
            table = tradeoff_table([run.figures for run in runs])
            write_side_by_side([paths["player"], paths["gif"]], runs, table, Style())
        read = [path for run in runs for path in _other_files(run)]
        self.manifest.remember(plan.slug, plan.key, True, read, plan.files.values())

    def _paths(self, work: Example | LessonPlan) -> dict[str, Path]:
        return {kind: self.manifest.folder.path / name for kind, name in work.files.items()}


def _other_files(run: Run) -> list[Path]:
    """Of the pipeline's own file, an example's key has just the parts that matter to it."""
    own = run.variant.origin.path
    return [path for path in run.files_read if not own or path != own.resolve()]
