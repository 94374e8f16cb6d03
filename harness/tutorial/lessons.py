"""The text of a lesson: written for the gallery, in `texts/`, or made from a file's docstrings.

A written one is held to the traced figures. `{tiled.stores}` is a figure of a schedule, and
`{tiled.blur_x.stores}` one of a Func in it. A line such as `::: tiled.stores > sliding.stores` is
not shown: it states what the words around it rest on, and stops the build if that is no longer so.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from harness import wording
from harness.analysis.figure_table import FIGURES, Figure
from harness.analysis.figures import Figures
from harness.analysis.warps import BANKS, SECTOR_BYTES, WARP, WORD_BYTES
from harness.errors import PipelineFailed
from harness.spec.origin import PipelineInfo
from harness.tutorial.prose import tamed

_TAKEAWAY = re.compile(r"^#+ +(?:what to take from it|takeaways?) *$", re.I | re.M)
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_CLAIM = re.compile(r"^::: (.*)\n?", re.M)
_CONSTANTS = {"warp": WARP, "sector": SECTOR_BYTES, "banks": BANKS, "word": WORD_BYTES}
_RELATIONS = {"<": operator.lt, "==": operator.eq, ">": operator.gt}


class LessonStep(NamedTuple):
    schedule: str
    heading: str
    prose: str


@dataclass(frozen=True)
class Lesson:
    """All prose is Markdown. Titles and headings are plain text."""

    name: str
    title: str
    pipeline: str
    introduction: str
    algorithm: str
    steps: list[LessonStep]
    takeaway: str
    written: bool
    """One of the course's own, whose prose has placeholders for figures."""
    real: bool = False
    """Its figures and diagnoses are those of the real size, and only its animations are small."""

    @property
    def texts(self) -> list[str]:
        steps = (step.prose for step in self.steps)
        return [self.introduction, self.algorithm, *steps, self.takeaway]

    @property
    def quoted(self) -> set[str]:
        """The keys of the figures that its prose quotes, each after its Func if it has one."""
        paths = _PLACEHOLDER.findall("".join(self.texts)) if self.written else []
        return {path.partition(".")[2] for path in paths}


def fragment(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8").strip()


@cache
def glossary() -> dict[str, str]:
    """The course's terms and their meanings, from lines such as `lane: One of ...`."""
    return dict(re.findall(r"^(.+?): (.+)", fragment("terms.md"), re.M))


@cache
def course() -> list[Lesson]:
    return [_read(path) for path in sorted(Path(__file__).with_name("texts").glob("*.md"))]


def _read(path: Path) -> Lesson:
    """Its headings: `# pipeline: Title`, the algorithm, each `## schedule: Heading`, the end."""
    _, *parts = re.split(r"^##? (.+)\n", path.read_text(encoding="utf-8"), flags=re.M)
    (title, introduction), (_, algorithm), *steps, (_, takeaway) = zip(
        parts[::2], map(str.strip, parts[1::2]), strict=True
    )
    pipeline, _, title = title.partition(": ")
    return Lesson(
        path.stem.partition("-")[2],
        title,
        pipeline.removesuffix(" --real"),
        introduction,
        algorithm,
        [_step(heading, prose) for heading, prose in steps],
        takeaway,
        written=True,
        real=pipeline.endswith(" --real"),
    )


def _step(heading: str, prose: str) -> LessonStep:
    schedule, _, title = heading.partition(": ")
    return LessonStep(schedule, title, prose)


def from_docstrings(pipeline: PipelineInfo, first_in_file: bool) -> Lesson:
    algorithm, *takeaway = _TAKEAWAY.split(pipeline.code.doc, maxsplit=1)
    introduction = pipeline.module_doc if first_in_file else ""
    return Lesson(
        pipeline.name,
        pipeline.name,
        pipeline.name,
        tamed(introduction),
        tamed(algorithm),
        [LessonStep(each.name, each.name, tamed(each.code.doc)) for each in pipeline.variants],
        tamed("".join(takeaway)),
        written=False,
    )


def filled(text: str, runs: Mapping[str, Figures]) -> str:
    for claim in _CLAIM.findall(text):
        terms = claim.split()
        values = [int(term) if term.isdigit() else _look_up(term, runs)[1] for term in terms[::2]]
        for left, relation, right in zip(values, terms[1::2], values[1:], strict=False):
            if not _RELATIONS[relation](left, right):
                raise PipelineFailed(f"The lesson says that {claim}, but the trace has {values}.")

    def spell(placeholder: re.Match[str]) -> str:
        if placeholder[1] in _CONSTANTS:
            return str(_CONSTANTS[placeholder[1]])
        figure, value = _look_up(placeholder[1], runs)
        return figure.spell(value).replace(" ", "\N{NO-BREAK SPACE}")

    return _PLACEHOLDER.sub(spell, _CLAIM.sub("", text).strip())


def _look_up(path: str, runs: Mapping[str, Figures]) -> tuple[Figure, Any]:
    """The figure that `schedule.key` or `schedule.func.key` names, and its value."""
    schedule, _, key = path.partition(".")
    func, _, func_key = key.partition(".")
    figures: object = runs.get(schedule)
    if func_key and schedule in runs and func in runs[schedule].funcs:
        figures, key = runs[schedule].funcs[func], func_key
    figure = Figure(key, key, wording.count) if key.startswith("hot_loop.") else FIGURES.get(key)
    if figure is None or (value := figure.value(figures)) is None:
        raise PipelineFailed(f"The lesson asks for {path}, which the trace does not give.")
    return figure, value
