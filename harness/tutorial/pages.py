"""Fills the templates: each lesson and the table of contents, as HTML and as Markdown."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2

from harness import wording
from harness.comparison.racing import MOST_ANIMATED
from harness.comparison.table import Table, tradeoff_table
from harness.errors import PipelineFailed
from harness.render.pages import templates
from harness.scene.theme import THEMES
from harness.spec.origin import AUTO_PREFIX
from harness.tutorial import prose, tables
from harness.tutorial.manifest import Manifest
from harness.tutorial.placeholders import filled
from harness.tutorial.studio import Shot, Studio, Take, Unit


@dataclass
class Section:
    """One schedule in a lesson."""

    shot: Shot
    heading: str
    prose: str
    source: str
    language: str
    command: str
    take: Take | None
    error: str

    @property
    def anchor(self) -> str:
        return f"schedule-{Path(self.shot.files['player']).stem}"


@dataclass
class Page:
    unit: Unit
    number: int
    summary: str
    introduction: str
    algorithm: str
    sections: list[Section]
    table: Table | None
    conditions: str
    takeaway: str


def write_pages(
    manifest: Manifest, units: Sequence[Unit], studio: Studio, title: str | None, whole_course: bool
) -> None:
    pages = [_page(unit, number, studio) for number, unit in enumerate(units, 1)]
    site = {
        "title": title or ("Scheduling in Halide" if whole_course else "Halide schedules"),
        "pages": pages,
        "welcome": _fragment("welcome.md") if whole_course else "",
        "guide": _fragment("guide.md"),
        "most_animated": MOST_ANIMATED,
    }
    texts = {"tutorial.css": _environment("css").get_template("site.css").render(themes=THEMES)}
    for ending in ("html", "md"):
        template = _environment(ending).get_template
        for page in pages:
            text = template(f"lesson.{ending}").render(site, page=page)
            texts[f"{page.unit.slug}.{ending}"] = text
        texts[f"index.{ending}"] = template(f"index.{ending}").render(site)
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
        "totals": tables.totals,
        "per_func": tables.per_func,
        "winners": tables.winners,
    }
    return environment


def _page(unit: Unit, number: int, studio: Studio) -> Page:
    lesson, takes = unit.lesson, [studio.takes.get(shot) for shot in unit.shots]
    runs = {s.schedule: t.figures for s, t in zip(unit.shots, takes, strict=True) if t}
    whole = len(runs) == len(takes) and all(each.complete for each in runs.values())

    def told(text: str) -> str:
        try:
            return filled(text, runs) if lesson.written else text
        except PipelineFailed:
            if whole:
                raise
            return ""  # These words rest on a schedule that failed, and the page says that it did.

    sections = []
    for step, shot, take in zip(lesson.steps, unit.shots, takes, strict=True):
        declared = unit.subject.schedules.get(step.schedule)
        command = ["halide-viz", "run", unit.argument, "-s", step.schedule]
        sections.append(
            Section(
                shot,
                step.heading,
                told(step.prose),
                take.source if take else declared.source if declared else "",
                "cpp" if step.schedule.startswith(AUTO_PREFIX) else "python",
                shlex.join(command) if unit.argument else "",
                take,
                wording.printable(str(studio.failures.get(shot, ""))),
            )
        )
    introduction, algorithm = told(lesson.introduction), told(lesson.algorithm)
    return Page(
        unit,
        number,
        prose.summary(introduction if lesson.written else algorithm) or prose.summary(introduction),
        introduction,
        algorithm,
        sections,
        tradeoff_table([*runs.values()]) if len(runs) > 1 else None,
        next(map(tables.conditions, runs.values()), ""),
        told(lesson.takeaway),
    )
