"""Gives the notes of formats 1 and 2 the table of names and the tied lines that they lack."""

from __future__ import annotations

import re
from collections.abc import Sequence

from harness.schedule.calls import EVERY_STAGE
from harness.schedule.listing import tied_by_name
from harness.schedule.model import ScheduledFunc, SourceLine
from harness.schedule.names import Name, plain_names
from harness.trace.notes import CodeNote, RunNote


class FuncNote(ScheduledFunc):
    """With the names that format 2 kept in each Func."""

    label: str = ""
    variable: str = ""


class OldRunNote(RunNote):
    from_cpp: bool = False

    def __post_init__(self) -> None:
        self.names.language = "cpp" if self.from_cpp else "python"


def upgrade(run: RunNote, code: CodeNote, funcs: Sequence[FuncNote]) -> None:
    plain = plain_names(func.name for func in funcs)
    by_word: dict[str, str] = {}
    by_text: dict[str, list[tuple[str, str]]] = {}
    for func in funcs:
        name = run.names.funcs[func.name] = Name(func.label or plain[func.name], func.variable)
        name.reached = name.shown.replace("$", "_")
        by_word[func.variable or name.reached] = func.name
        for at, (place, text, *_) in enumerate(func.lines):
            func.lines[at] = SourceLine(place, text, tuple(re.findall(r"\.(\w+)\(", text)))
            by_text.setdefault(text, []).append((func.name, place))
            if re.search(r"\.c(pp|c|xx):\d+$", place):
                run.names.language = "cpp"
    for line in tied_by_name(code.source, by_word):
        found = by_text.get(line.text.strip(), [])
        stages = line.stages or tuple((func, EVERY_STAGE) for func, _ in found)
        place = next((place for func, place in found if func == stages[0][0]), "")
        code.lines.append(SourceLine(place, line.text, stages=stages))
