"""The text of a lesson: written for the gallery, in `texts/`, or made from a file's docstrings."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harness.spec.origin import PipelineInfo
from harness.tutorial.prose import tamed

_TAKEAWAY = re.compile(r"^#+ +(?:what to take from it|takeaways?) *$", re.I | re.M)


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
