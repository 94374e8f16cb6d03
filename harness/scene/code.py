"""The code that is shown with a run: its schedule, its loop nest and its lowered statement."""

from __future__ import annotations

import re
import textwrap
from typing import NamedTuple

from harness.scene.nest import Line, loop_lines, shown_lines
from harness.schedule.calls import EVERY_STAGE
from harness.schedule.names import plain_name
from harness.trace.model import Trace

_LONG_SOURCE = 30  # Lines. A longer source is shown without its comments.


class CodeBlock(NamedTuple):
    title: str
    lines: list[Line]
    wraps: bool
    """Long lines are broken. In a loop nest that would spoil the indents."""

    def wrapped(self, columns: int) -> list[Line]:
        if not self.wraps:
            return self.lines
        return [part for line in self.lines for part in _wrap(line, columns)]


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


def _source_lines(trace: Trace) -> list[Line]:
    funcs = {func.halide_name: func for func in trace.funcs}
    lines = []
    for line in trace.code.lines:
        stages = frozenset(
            (funcs[name].index, number)
            for name, stage in line.stages
            if name in funcs
            for number in range(max(len(funcs[name].stages), 1))
            if stage in (number, EVERY_STAGE)
        )
        lines += [Line(text, stages, place=line.place) for text in shown_lines(line.text)]
    if len(lines) > _LONG_SOURCE:
        return [line for line in lines if not line.text.lstrip().startswith(("#", "//"))]
    return lines


def code_blocks(trace: Trace) -> list[CodeBlock]:
    source = CodeBlock("schedule", _source_lines(trace), wraps=True)
    nest = CodeBlock("loop nest", loop_lines(trace), wraps=False)
    return [block for block in (source, nest) if block.lines]


def lowered_text(trace: Trace) -> str:
    """Halide's statement, with the names that its unnamed Funcs are shown under."""
    names = {f.halide_name: f.name for f in trace.funcs if f.name != plain_name(f.halide_name)}
    return re.sub(r"[\w$]+", lambda word: names.get(word[0], word[0]), trace.code.lowered)
