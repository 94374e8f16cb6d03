"""Fills the templates: each lesson and the table of contents, as HTML and as Markdown."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from harness import wording
from harness.comparison.animation import MOST_ANIMATED
from harness.errors import PipelineFailed
from harness.render.pages import templates
from harness.reports.table import Table
from harness.scene.theme import THEMES
from harness.spec.origin import AUTO_PREFIX
from harness.tutorial import figures, prose
from harness.tutorial.lessons import glossary
from harness.tutorial.manifest import Manifest
from harness.tutorial.media import Example, ExampleFacts, LessonPlan, MediaBuilder


@dataclass
class Section:
    """One schedule in a lesson."""

    example: Example
    heading: str
    prose: str
    source: str
    language: str
    command: str
    facts: ExampleFacts | None
    error: str

    @property
    def anchor(self) -> str:
        return f"schedule-{Path(self.example.files['player']).stem}"


@dataclass
class Page:
    plan: LessonPlan
    number: int
    summary: str
    introduction: str
    algorithm: str
    sections: list[Section]
    table: Table
    conditions: str
    takeaway: str

    @property
    def compares(self) -> bool:
        return len(self.table.names) > 1

    @property
    def quotes_algorithm(self) -> bool:
        """The lesson quotes the lines that matter, so the whole listing is folded away."""
        return self.plan.lesson.written and "```python" in self.algorithm

    def hot_loop(self, facts: ExampleFacts) -> str:
        """The machine code of the run's busiest loop, if the lesson is about that."""
        loops = [func.hot_loop for func in facts.figures.funcs.values() if func.hot_loop]
        if not loops or ".hot_loop." not in "".join(self.plan.lesson.texts):
            return ""
        return max(loops, key=lambda loop: loop.iterations * loop.instructions).assembly

    def introduces(self, term: str) -> bool:
        lesson = self.plan.lesson
        return lesson.written and prose.introduces("\n".join(lesson.texts), term)


def write_pages(
    manifest: Manifest,
    plans: Sequence[LessonPlan],
    media: MediaBuilder,
    title: str | None,
    whole_course: bool,
) -> None:
    pages = [_page(plan, number, media) for number, plan in enumerate(plans, 1)]
    terms = [
        (term, meaning, next((page for page in pages if page.introduces(term)), None))
        for term, meaning in glossary().items()
    ]
    site = {
        "title": title or ("Scheduling in Halide" if whole_course else "Halide schedules"),
        "pages": pages,
        "welcome": _fragment("welcome.md") if whole_course else "",
        "guide": _fragment("guide.md"),
        "terms": terms if any(plan.lesson.written for plan in plans) else [],
        "most_animated": MOST_ANIMATED,
    }
    texts = {"tutorial.css": _environment("css").get_template("site.css").render(themes=THEMES)}
    for ending in ("html", "md"):
        template = _environment(ending).get_template
        for page in pages:
            text = template(f"lesson.{ending}").render(site, page=page)
            texts[f"{page.plan.slug}.{ending}"] = text
        for name in ("index", "glossary") if site["terms"] else ("index",):
            texts[f"{name}.{ending}"] = template(f"{name}.{ending}").render(site)
    manifest.write(texts)


def _fragment(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8").strip()


@cache
def _environment(ending: str) -> jinja2.Environment:
    """Only HTML escapes by itself. In Markdown, names go through the `text` filter."""
    environment = templates("harness.tutorial").overlay(
        autoescape=ending == "html", keep_trailing_newline=True
    )
    environment.filters = environment.filters | {
        "markdown": prose.as_html,
        "highlighted": prose.highlighted,
        "fenced": prose.fenced,
        "text": wording.markdown_text,
        "totals": figures.totals,
        "per_func": figures.per_func,
        "winners": figures.winners,
    }
    return environment


def _page(plan: LessonPlan, number: int, media: MediaBuilder) -> Page:
    lesson = plan.lesson
    runs = {each.name: media.facts[each].figures for each in plan.examples if each in media.facts}
    whole = len(runs) == len(plan.examples) and all(each.complete for each in runs.values())

    def fill_in(text: str) -> str:
        try:
            return figures.filled(text, runs) if lesson.written else text
        except PipelineFailed:
            if whole:
                raise
            return ""  # These words rest on a schedule that failed, and the page says that it did.

    sections = []
    for step, example in zip(lesson.steps, plan.examples, strict=True):
        facts = media.facts.get(example)
        declared = plan.pipeline.schedules.get(step.schedule)
        with_source = facts or declared
        command = ["halide-viz", "run", plan.argument, "-s", step.schedule]
        sections.append(
            Section(
                example,
                step.heading,
                fill_in(step.prose),
                with_source.source if with_source else "",
                "cpp" if step.schedule.startswith(AUTO_PREFIX) else plan.pipeline.language,
                shlex.join(command) if plan.argument else "",
                facts,
                wording.printable(str(media.failures.get(example, ""))),
            )
        )
    introduction, algorithm = fill_in(lesson.introduction), fill_in(lesson.algorithm)
    return Page(
        plan,
        number,
        prose.summary(introduction if lesson.written else algorithm) or prose.summary(introduction),
        introduction,
        algorithm,
        sections,
        figures.comparison_of([*runs.values()], "".join(lesson.texts), lesson.written and whole),
        next(map(figures.conditions, runs.values()), ""),
        fill_in(lesson.takeaway),
    )
