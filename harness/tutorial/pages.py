"""Fills the templates: each lesson and the table of contents, as HTML and as Markdown."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from functools import cache

import jinja2

from harness import wording
from harness.analysis.figure_table import FIGURES, Use, figures_for, table_of
from harness.analysis.figures import Figures, FuncFigures
from harness.comparison.result import MOST_ANIMATED, tradeoff_table
from harness.errors import PipelineFailed
from harness.render.pages import templates
from harness.reports.table import Table
from harness.scene.theme import THEMES
from harness.spec.origin import AUTO_PREFIX
from harness.tutorial import prose
from harness.tutorial.lessons import filled, fragment, glossary
from harness.tutorial.media import LessonPlan


class Page:
    """What the templates ask of one lesson."""

    def __init__(self, plan: LessonPlan, number: int) -> None:
        self.plan, self.lesson, self.number = plan, plan.lesson, number
        runs = [*plan.figures.values()]
        self._whole = len(runs) == len(plan.examples) and all(each.complete for each in runs)
        self.sections = [*zip(self.lesson.steps, plan.examples, strict=True)]
        self.table = self._comparison(runs)
        self.conditions = _conditions(runs[0]) if runs else ""
        self.compares = len(runs) > 1

    def _comparison(self, runs: Sequence[Figures]) -> Table:
        """The usual figures, and any others of the real size that the prose quotes."""
        real = Use.REAL_LESSON | Use.REAL if self.lesson.real else Use.NOWHERE
        table = tradeoff_table(runs, use=Use.LESSON | real)
        keys = {each.key for each in figures_for(Use.LESSON | Use.REAL_LESSON)} | self.lesson.quoted
        names, *columns = table.columns
        if self.lesson.written and self._whole:  # The course may not have come to the rest.
            columns = [each for each in columns if any(each.values or ())]
        table.columns = [names, *(each for each in columns if each.key in keys)]
        return table

    def totals(self, run: Figures) -> Table:
        """One schedule's row of the comparison, without its name."""
        return Table([FIGURES[each.key].column([run]) for each in self.table.columns[1:]])

    @property
    def winners(self) -> list[str]:
        """A sentence on the best schedule for each figure that has a word for it."""
        sentences = []
        for column in self.table.columns[1:]:
            figure = FIGURES[column.key]
            if figure.best and (rows := figure.best_of(column.values or ())):
                names = wording.listing([self.table.names[row] for row in rows])
                sentences.append(f"{figure.best}: {names} ({column.cells[rows[0]]}).")
        return sentences

    def filled(self, text: str) -> str:
        try:
            return filled(text, self.plan.figures) if self.lesson.written else text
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
        if not loops or not any("hot_loop." in key for key in self.lesson.quoted):
            return ""
        return max(loops, key=lambda loop: loop.iterations * loop.instructions).assembly

    def introduces(self, term: str) -> bool:
        """The course sets a term in bold where it explains it."""
        bold = re.compile(rf"\*\*{re.escape(term)}s?\*\*", re.I)
        return self.lesson.written and any(map(bold.search, self.lesson.texts))


def _per_func(figures: Figures) -> Table:
    funcs = [*figures.funcs.values()]
    return table_of(
        Use.LESSON_FUNCS, funcs, {"Func": [*figures.funcs], "kept": [*map(_kept, funcs)]}
    )


def _kept(func: FuncFigures) -> str:
    if func.inlined:
        return "inlined" if func.calls is None else f"inlined: {wording.count(func.calls)} calls"
    if func.role != "func":
        return func.role
    if func.storage is None:
        return wording.UNKNOWN
    return f"{wording.shape(func.storage)}, {wording.byte_size(func.peak_bytes)}"


def _conditions(figures: Figures) -> str:
    """What the figures were measured under."""
    cache = f", with a simulated cache of {wording.byte_size(figures.cache_bytes)}"
    size = wording.shape(figures.size or ())
    return f"Counted at a size of {size}{cache if figures.cache_bytes else ''}."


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
        "per_func": _per_func,
    }
    return environment
