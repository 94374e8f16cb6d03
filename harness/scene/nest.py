"""Ties each line of Halide's printed loop nest to its Func, stage and scheduled loop."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from itertools import dropwhile, takewhile
from operator import is_not

from harness import wording
from harness.scene.lines import Line, PrintedLoop, StageId, shown_lines
from harness.schedule import model as schedule
from harness.schedule.names import Names, last_part
from harness.trace.model import Trace, TracedFunc

_UNIQUE = re.compile(r"\$[^.]*")
_LOOP = re.compile(
    r"\s*(?!produce |consume |store )\w+ (\S+?)(?: in \[(-?\d+), (-?\d+)\])?(?:<\w+>)?:"
)
_SCOPE = re.compile(r"\s*(produce|consume|store) (.+):")
_DEFINITION = re.compile(r"\s*(.+)\(\.\.\.\) = \.\.\.")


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
    around: dict[
        int, TracedFunc | PrintedLoop | None
    ] = {}  # By indent: a Produce, loop or `store`.
    lines: list[Line] = []
    texts = shown_lines(re.sub(r"\.+(?= in \[|:$)", "", trace.code.loop_nest, flags=re.MULTILINE))
    for at, text in enumerate(texts):
        indent, line = len(text) - len(text.lstrip()), Line(text, frozenset())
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
            line = Line(f"{' ' * indent}{keyword} {wording.printable(func.name)}:", frozenset())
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
            _claim(own, stage, scheduled, lines, trace.names)
            text = f"{' ' * indent}{wording.printable(func.name)}(...) = ..."
            line = Line(text, frozenset([stage]), loops)
        lines.append(line)
    return lines


def _claim(
    printed: list[PrintedLoop],
    stage: StageId,
    scheduled: schedule.Stage,
    lines: list[Line],
    names: Names,
) -> None:
    """Halide leaves out loops of one iteration, and what follows a `$`, even in `r$x` and `r$y`."""
    remaining = [*scheduled.loops]
    for each in printed:
        each.stage = stage
        matching = [at for at, e in enumerate(remaining) if _UNIQUE.sub("", e.var) == each.name]
        if matching:
            each.scheduled, remaining = remaining[matching[-1]], remaining[: matching[-1]]
            each.name, text = _shown_name(each.scheduled, scheduled, names), lines[each.line].text
            if found := _LOOP.fullmatch(text):
                text = text[: found.start(1)] + wording.printable(each.name) + text[found.end(1) :]
            lines[each.line] = Line(text, frozenset())


def _shown_name(loop: schedule.Loop, stage: schedule.Stage, names: Names) -> str:
    """The inner Var that `vectorize(x, 8)` makes has no name of the user's."""
    inners = {last_part(split.inner) for split in stage.splits if split.kind == "split"}
    made_up = set(filter(names.is_made_up, inners))
    return ".".join("inner" if e in made_up else names.shown_var(e) for e in loop.var.split("."))
