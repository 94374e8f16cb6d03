"""Ties each line of Halide's printed loop nest to its Func, stage and scheduled loop."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, takewhile
from operator import is_not
from typing import NamedTuple

from harness import wording
from harness.schedule import model as schedule
from harness.schedule.names import Names, last_part
from harness.trace.model import Trace, TracedFunc

_UNIQUE = re.compile(r"\$[^.]*")
_LOOP = re.compile(
    r"\s*(?!produce |consume |store )\w+ (\S+?)(?: in \[(-?\d+), (-?\d+)\])?(?:<\w+>)?:"
)
_SCOPE = re.compile(r"\s*(produce|consume|store) (.+):")
_DEFINITION = re.compile(r"\s*(.+)\(\.\.\.\) = \.\.\.")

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


class Line(NamedTuple):
    text: str
    stages: frozenset[StageId] = frozenset()
    """The line is marked while one of these is being stored."""
    loops: tuple[PrintedLoop, ...] = ()
    """Those around a definition in the loop nest, outermost first."""
    place: str = ""
    """As in `blur.py:12`, for a line of the user's."""


def shown_lines(text: str) -> list[str]:
    return [wording.printable(line.expandtabs(4)) for line in text.splitlines() if line.strip()]


def _branches(stage: schedule.Stage) -> list[schedule.Stage]:
    return [*(each for special in stage.specializations for each in _branches(special)), stage]


def _definitions(func: TracedFunc, printed: int) -> list[tuple[int, schedule.Stage]]:
    """The stage and the schedule of each definition that is printed in one Produce.

    A pure definition that is `undef` is left out, and so is a branch that can never store.
    """
    stages = [*enumerate(func.stages)][int(func.stage_stores[:1] == [0]) :]
    found: list[tuple[int, schedule.Stage]] = []
    spare = max(printed - len(stages), 0)
    for number, stage in stages:
        specials = _branches(stage)[:-1][:spare]
        spare -= len(specials)
        found += [(number, each) for each in (*specials, stage)]
    return found


def loop_lines(trace: Trace) -> list[Line]:
    """Halide prints `f(...) = ...` per definition, the pure one first. Funcs get their names."""
    by_name: dict[str, list[TracedFunc]] = {}
    for func in trace.funcs:
        if func.role != "input" and not func.inlined:
            by_name.setdefault(func.halide_name.partition("$")[0], []).append(func)
    seen = Counter[tuple[str, str]]()
    due: dict[int, list[tuple[int, schedule.Stage]]] = {}
    around: dict[int, TracedFunc | PrintedLoop | None] = {}  # By indent. None is a `store`.
    lines: list[Line] = []
    texts = shown_lines(re.sub(r"\.+(?= in \[|:$)", "", trace.code.loop_nest, flags=re.MULTILINE))
    for at, text in enumerate(texts):
        indent, line = len(text) - len(text.lstrip()), Line(text)
        around = {depth: each for depth, each in around.items() if depth < indent}
        if (match := _SCOPE.fullmatch(text)) and match[2] in by_name:
            # Funcs that differ only in their `$N` print alike, and come in the same order.
            keyword, namesakes = match[1], by_name[match[2]]
            func = namesakes[seen[keyword, match[2]] % len(namesakes)]
            seen[keyword, match[2]] += 1
            if keyword == "produce":
                body = takewhile(re.compile(" " * (indent + 1)).match, texts[at + 1 :])
                printed = sum(each.strip() == f"{match[2]}(...) = ..." for each in body)
                around[indent], due[func.index] = func, _definitions(func, printed)
            elif keyword == "store":
                around[indent] = None
            line = Line(f"{' ' * indent}{keyword} {wording.printable(func.name)}:")
        elif (match := _LOOP.fullmatch(text)) and any(around.values()):
            bounds = range(int(match[2]), int(match[3]) + 1) if match[2] else None
            sliding = None in around.values()
            around[indent] = PrintedLoop(len(lines), match[1], bounds, sliding)
        elif (match := _DEFINITION.fullmatch(text)) and match[1] in by_name:
            namesakes = by_name[match[1]]
            func = namesakes[(seen["produce", match[1]] - 1) % len(namesakes)]
            left = due.get(func.index) or [(0, schedule.Stage())]
            number, scheduled = left.pop(0) if len(left) > 1 else left[0]
            stage = func.index, number
            loops = tuple(each for each in around.values() if isinstance(each, PrintedLoop))
            # Under `compute_with`, a Func's loops lie within another's Produce too.
            inside = dropwhile(partial(is_not, func), around.values())
            own = [each for each in inside if isinstance(each, PrintedLoop) and not each.stage]
            for loop in own:
                loop.stage = stage
            _name_loops(own, scheduled, lines, trace.names)
            text = f"{' ' * indent}{wording.printable(func.name)}(...) = ..."
            line = Line(text, frozenset([stage]), loops)
        lines.append(line)
    return lines


def _name_loops(
    printed: list[PrintedLoop], stage: schedule.Stage, lines: list[Line], names: Names
) -> None:
    """Halide leaves out loops of one iteration, and what follows a `$`, even in `r$x` and `r$y`."""
    # The inner Var that `vectorize(x, 8)` makes has no name of the user's.
    inners = {last_part(split.inner) for split in stage.splits if split.kind == "split"}
    made_up, remaining = set(filter(names.is_made_up, inners)), stage.loops
    for loop in printed:
        matching = [at for at, e in enumerate(remaining) if _UNIQUE.sub("", e.var) == loop.name]
        if matching:
            loop.scheduled, remaining = remaining[matching[-1]], remaining[: matching[-1]]
            parts = loop.scheduled.var.split(".")
            loop.name = ".".join("inner" if e in made_up else names.shown_var(e) for e in parts)
            if found := _LOOP.fullmatch(text := lines[loop.line].text):
                start, end = found.span(1)
                lines[loop.line] = Line(text[:start] + wording.printable(loop.name) + text[end:])
