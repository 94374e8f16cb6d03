"""Fills the templates: each lesson and the table of contents, as HTML and as Markdown."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from functools import cache

import jinja2

from harness import wording
from harness.analysis.figures import Figures
from harness.comparison.animation import MOST_ANIMATED
from harness.errors import PipelineFailed
from harness.render.pages import templates
from harness.scene.theme import THEMES
from harness.spec.origin import AUTO_PREFIX
from harness.tutorial import figures, prose
from harness.tutorial.lessons import fragment, glossary
from harness.tutorial.media import LessonPlan


class Page:
    """What the templates ask of one lesson."""

    def __init__(self, plan: LessonPlan, number: int) -> None:
        self.plan, self.lesson, self.number = plan, plan.lesson, number
        runs = [*plan.figures.values()]
        self._whole = len(runs) == len(plan.examples) and all(each.complete for each in runs)
        self._words = "\n".join(self.lesson.texts) if self.lesson.written else ""
        self.sections = [*zip(self.lesson.steps, plan.examples, strict=True)]
        self.table = figures.comparison_of(runs, self._words, self.lesson.written and self._whole)
        self.conditions = figures.conditions(runs[0]) if runs else ""
        self.compares = len(runs) > 1

    def filled(self, text: str) -> str:
        try:
            return figures.filled(text, self.plan.figures) if self.lesson.written else text
        except PipelineFailed:
            if self._whole:
                raise
            return ""  # These words rest on a schedule that failed, and the page says that it did.

    @property
    def summary(self) -> str:
        own = "" if self.lesson.written else prose.summary(self.lesson.algorithm)
        return own or prose.summary(self.filled(self.lesson.introduction))

    @property
    def quotes_algorithm(self) -> bool:
        """The lesson quotes the lines that matter, so the whole listing is folded away."""
        return self.lesson.written and "```python" in self.lesson.algorithm

    def language(self, schedule: str) -> str:
        return "cpp" if schedule.startswith(AUTO_PREFIX) else self.plan.pipeline.language

    def command(self, schedule: str) -> str:
        """What traces it again, if its pipeline has a file."""
        origin = self.plan.pipeline.info.origin
        if not (file := origin.build or origin.path):
            return ""
        pipeline = file.stem if self.lesson.written else f"{file.name}:{origin.name}"
        return shlex.join(["halide-viz", "run", pipeline, "-s", schedule])

    def hot_loop(self, run: Figures) -> str:
        """The machine code of the run's busiest loop, if the lesson is about that."""
        loops = [func.hot_loop for func in run.funcs.values() if func.hot_loop]
        if not loops or ".hot_loop." not in self._words:
            return ""
        return max(loops, key=lambda loop: loop.iterations * loop.instructions).assembly

    def introduces(self, term: str) -> bool:
        """The course sets a term in bold where it explains it."""
        return bool(re.search(rf"\*\*{re.escape(term)}s?\*\*", self._words, re.I))


def page_texts(
    plans: Sequence[LessonPlan], title: str | None, whole_course: bool
) -> dict[str, str]:
    """By the names of their files."""
    pages = [Page(plan, number) for number, plan in enumerate(plans, 1)]
    terms = [
        (term, meaning, next((page for page in pages if page.introduces(term)), None))
        for term, meaning in glossary().items()
    ]
    site = {
        "title": title or ("Scheduling in Halide" if whole_course else "Halide schedules"),
        "pages": pages,
        "welcome": fragment("welcome.md") if whole_course else "",
        "guide": fragment("guide.md"),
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
    return texts


@cache
def _environment(ending: str) -> jinja2.Environment:
    """Only HTML escapes by itself. In Markdown, names go through the `text` filter."""
    environment = templates("harness.tutorial").overlay(
        autoescape=ending == "html", keep_trailing_newline=True
    )
    environment.filters = environment.filters | {
        "markdown": prose.as_html,
        "highlighted": prose.highlighted,
        "fenced": wording.fenced,
        "text": wording.markdown_text,
        "printable": wording.printable,
        "totals": figures.totals,
        "per_func": figures.per_func,
        "winners": figures.winners,
    }
    return environment
