"""Lines of code as a picture shows them, each with the stages that it stands for."""

from __future__ import annotations

from dataclasses import dataclass

from harness import wording
from harness.schedule import model as schedule

_LEAST_SCROLLING = 3  # Lines that are never given up to pinned loops.
StageId = tuple[int, int]
"""A Func's number, and 0 for its pure definition or n for its nth update."""


@dataclass(eq=False)
class PrintedLoop:
    """A loop as the loop nest prints it."""

    line: int
    name: str
    bounds: range | None
    sliding: bool
    """A window may slide along it, and then Halide starts it early to fill the window."""
    stage: StageId | None = None
    scheduled: schedule.Loop | None = None


@dataclass(frozen=True)
class Line:
    text: str
    stages: frozenset[StageId]
    """The line is marked while one of these is being stored."""
    loops: tuple[PrintedLoop, ...] = ()
    """Those around a definition in the loop nest, outermost first."""
    place: str = ""
    """As in `blur.py:12`, for a line of the user's."""


def in_view(lines: list[Line], focus: int, rows: int) -> list[int]:
    """The numbers of the lines to show: those up to the one after `focus`, and above them any
    loops around it that would have scrolled out.
    """
    end = min(max(focus + 2, rows), len(lines))
    loops = [loop.line for loop in lines[focus].loops][: max(rows - _LEAST_SCROLLING, 0)]
    first = max(end - rows, 0)
    while len(pinned := [at for at in loops if at < first]) + end - first > rows:
        first += 1
    return [*pinned, *range(first, end)]


def shown_lines(text: str) -> list[str]:
    return [wording.printable(line.expandtabs(4)) for line in text.splitlines() if line.strip()]
