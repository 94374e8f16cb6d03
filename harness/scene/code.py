"""The schedule's source and the loop nest, with the lines that belong to each Func."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from dataclasses import dataclass
from functools import partial
from itertools import dropwhile, takewhile
from operator import is_not

from harness import wording
from harness.trace import schedule
from harness.trace.model import Trace, TracedFunc

_UNIQUE = re.compile(r"\$[^.]*")
_REDUCTION_AXIS = re.compile(r"(?:(r)\d+|([^.$]+))[$\d]*\$([xyzw])$")  # An unnamed RDom is `r`.
_UNNAMED_VAR = re.compile(r"v\d+")
_LOOP = re.compile(
    r"\s*(?!produce |consume |store )\w+ (\S+?)(?: in \[(-?\d+), (-?\d+)\])?(?:<\w+>)?:"
)
_SCOPE = re.compile(r"\s*(produce|consume|store) (.+):")
_DEFINITION = re.compile(r"\s*(.+)\(\.\.\.\) = \.\.\.")
_STATEMENT = re.compile(
    r"\s*(?:(?:\w+ )?(\w+) ?= ?(?=\(?\w+\.))?"  # The variable that it sets, if any.
    r"\(?(?:self\.|g\.)?(\w+)(?=[.\[]|$)"
)
_EACH = re.compile(r"\s*for \(?(?:\w+ &?)?(\w+)(?: in | ?: )(.+)")
_MAKES_FUNC = re.compile(r"\.(in|clone_in|rfactor)_?\([\[{]?([\w.]*)")
_WRAPPER_AS_ARGUMENT = re.compile(r"[(,] ?[\w.]+\.in_?\([^()]*\)")
_LONG_SOURCE = 30  # Lines. A longer source is shown without its comments.
_LEAST_SCROLLING = 3  # Lines that are never given up to pinned loops.

Stage = tuple[int, int]
"""A Func's number, and 0 for its pure definition or n for its nth update."""
_Chains = dict[int, str]
"""What a name in the source stands for: Funcs by number, each with the calls made on it."""


@dataclass(eq=False)
class NestLoop:
    """A loop as the loop nest prints it."""

    line: int
    name: str
    bounds: range | None
    sliding: bool
    """A window may slide along it, and then Halide starts it early to fill the window."""
    stage: Stage | None = None
    scheduled: schedule.Loop | None = None


@dataclass(frozen=True)
class Line:
    text: str
    stages: frozenset[Stage]
    """The line is marked while one of these is being stored."""
    loops: tuple[NestLoop, ...] = ()
    """Those around a definition in the loop nest, outermost first."""


@dataclass(frozen=True)
class CodeBlock:
    title: str
    lines: list[Line]
    wraps: bool
    """Long lines are broken. In a loop nest that would spoil the indents."""

    def wrapped(self, columns: int) -> list[Line]:
        return (
            [part for line in self.lines for part in _wrap(line, columns)]
            if self.wraps
            else self.lines
        )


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


def _wrap(line: Line, columns: int) -> list[Line]:
    """Break a chain of calls before a dot where that is enough, and otherwise at spaces."""
    if len(line.text) <= columns:
        return [line]
    indent = " " * min(len(line.text) - len(line.text.lstrip()) + 4, columns // 2)
    parts = [""]
    for call in re.split(r"(?<=\))(?=\.)", line.text):
        if parts[-1] and len(parts[-1] + call) > columns:
            parts.append(indent)
        parts[-1] += call
    wrapped = [textwrap.wrap(part, columns, subsequent_indent=indent) for part in parts]
    return [Line(text, line.stages) for texts in wrapped for text in texts]


def code_blocks(trace: Trace) -> list[CodeBlock]:
    both = (
        CodeBlock("schedule", _source_lines(trace), True),
        CodeBlock("loop nest", loop_lines(trace), False),
    )
    return [block for block in both if block.lines]


def lowered_text(trace: Trace) -> str:
    """Halide's statement, with the names that its unnamed Funcs are shown under."""
    names = {func.halide_name: func.name for func in trace.funcs if func.note and func.note.label}
    return re.sub(r"[\w$]+", lambda word: names.get(word[0], word[0]), trace.code.lowered)


def _split(text: str) -> list[str]:
    return [wording.printable(line.expandtabs(4)) for line in text.splitlines() if line.strip()]


def _source_lines(trace: Trace) -> list[Line]:
    """A statement belongs to the Funcs that it starts with, under whichever name."""
    names: dict[str, _Chains] = {}
    for func in trace.funcs:
        if func.note and func.note.variable:
            names.setdefault(func.note.variable, {})[func.index] = ""
    names = {func.name.replace("$", "_"): {func.index: ""} for func in trace.funcs} | names
    lines: list[Line] = []
    chains: _Chains = {}
    texts = _split(trace.code.source)
    if len(texts) > _LONG_SOURCE:
        texts = [text for text in texts if not text.lstrip().startswith(("#", "//"))]
    for text in texts:
        start = _STATEMENT.match(text)
        if not text.lstrip().startswith((".", ")")):
            chains = names.get(start[2], {}) if start else {}
        chains = _extended(chains, text[start.end() :] if start else text, names, trace.funcs)
        if start and start[1] and chains:
            names[start[1]] = chains
        elif loop := _EACH.match(text):
            words = re.findall(r"\w+", loop[2])
            names[loop[1]] = dict(each for word in words for each in names.get(word, {}).items())
        stages = (
            (func, stage)
            for func, calls in chains.items()
            for stage in _stages_meant(calls, len(trace.funcs[func].stages))
        )
        lines.append(Line(text, frozenset(stages)))
    return lines


def _extended(
    chains: _Chains, calls: str, names: dict[str, _Chains], funcs: list[TracedFunc]
) -> _Chains:
    """`in`, `clone_in` and `rfactor` give a new Func, which Halide names after the old one."""

    def plain(func: int) -> str:
        return re.sub(r"\$\d+|_im(?=_|$)", "", funcs[func].halide_name)

    calls = _WRAPPER_AS_ARGUMENT.sub("(", calls)
    while chains and (call := _MAKES_FUNC.search(calls)):
        endings = ["intm" if call[1] == "rfactor" else "global_wrapper"]
        if call[1] != "rfactor" and call[2]:
            consumers = names.get(call[2].rpartition(".")[2], {})
            endings = [f"{call[1]}_{plain(consumer)}" for consumer in consumers]
        made = {f"{plain(func)}_{ending}" for func in chains for ending in endings}
        chains = {func.index: "" for func in funcs if plain(func.index) in made}
        calls = calls[call.end() :]
    return {func: earlier + calls for func, earlier in chains.items()}


def _stages_meant(statement: str, count: int) -> range:
    if re.search(r"(compute|store)_(at|root)", statement) or "." not in statement:
        return range(max(count, 1))
    if update := re.match(r".*\.update\((\d*)(\))?", statement):
        number = int(update[1] or 0)
        return range(number + 1, number + 2) if update[2] else range(1, count)
    return range(1)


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
    around: dict[int, TracedFunc | NestLoop | None] = {}  # By indent: a Produce, loop or `store`.
    lines: list[Line] = []
    texts = _split(re.sub(r"\.+(?= in \[|:$)", "", trace.code.loop_nest, flags=re.MULTILINE))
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
            around[indent] = NestLoop(len(lines), match[1], bounds, sliding)
        elif (match := _DEFINITION.fullmatch(text)) and match[1] in by_name:
            namesakes = by_name[match[1]]
            func = namesakes[(seen["produce", match[1]] - 1) % len(namesakes)]
            left = due.get(func.index) or [(0, schedule.Stage())]
            number, scheduled = left.pop(0) if len(left) > 1 else left[0]
            stage = func.index, number
            loops = tuple(each for each in around.values() if isinstance(each, NestLoop))
            # Under `compute_with`, a Func's loops lie within another's Produce too.
            inside = dropwhile(partial(is_not, func), around.values())
            own = [each for each in inside if isinstance(each, NestLoop) and not each.stage]
            _claim(own, stage, scheduled, lines)
            text = f"{' ' * indent}{wording.printable(func.name)}(...) = ..."
            line = Line(text, frozenset([stage]), loops)
        lines.append(line)
    return lines


def _claim(
    printed: list[NestLoop], stage: Stage, scheduled: schedule.Stage, lines: list[Line]
) -> None:
    """Halide leaves out loops of one iteration, and what follows a `$`, even in `r$x` and `r$y`."""
    remaining = [*scheduled.loops]
    for each in printed:
        each.stage = stage
        matching = [at for at, e in enumerate(remaining) if _UNIQUE.sub("", e.var) == each.name]
        if matching:
            each.scheduled, remaining = remaining[matching[-1]], remaining[: matching[-1]]
            each.name, text = _shown_name(each.scheduled, scheduled), lines[each.line].text
            if found := _LOOP.fullmatch(text):
                text = text[: found.start(1)] + wording.printable(each.name) + text[found.end(1) :]
            lines[each.line] = Line(text, frozenset())


def _shown_name(loop: schedule.Loop, stage: schedule.Stage) -> str:
    """Halide numbers an unnamed RDom, and the inner Var that `vectorize(x, 8)` makes."""
    if axis := _REDUCTION_AXIS.search(loop.var):
        return f"{axis[1] or axis[2]}.{axis[3]}"
    inners = {split.inner.rpartition(".")[2] for split in stage.splits if split.kind == "split"}
    parts = _UNIQUE.sub("", loop.var).split(".")
    return ".".join("inner" if p in inners and _UNNAMED_VAR.fullmatch(p) else p for p in parts)
