"""Gives the notes of formats 1 and 2 the table of names, the directives and the tied lines
that they lack.
"""

from __future__ import annotations

import re

from harness.schedule.calls import EVERY_STAGE
from harness.schedule.directives import LOOP_VERBS, Directive, Var
from harness.schedule.editing import Calls
from harness.schedule.listing import tied_by_name
from harness.schedule.model import ScheduledFunc, SourceLine
from harness.schedule.names import Name, is_numbered, last_part, plain_names, written_var
from harness.trace.model import Trace
from harness.trace.notes import RunNote


class NamedFuncNote(ScheduledFunc):
    """With the names that format 2 kept in each Func."""

    label: str = ""
    variable: str = ""


class OldRunNote(RunNote):
    from_cpp: bool = False

    def __post_init__(self) -> None:
        self.names.language = "cpp" if self.from_cpp else "python"


def upgrade(trace: Trace) -> None:
    run, code = trace.note, trace.code
    funcs = [func.note for func in trace.funcs if isinstance(func.note, NamedFuncNote)]
    plain = plain_names(func.name for func in funcs)
    by_word: dict[str, str] = {}
    by_text: dict[str, list[tuple[str, str]]] = {}
    for func in funcs:
        name = run.names.funcs[func.name] = Name(func.label or plain[func.name], func.variable)
        name.reached = name.shown.replace("$", "_")
        _add_directives(func, run.directives)
        loops = (
            var for stage in func.stages for loop in stage.loops for var in loop.var.split(".")
        )
        for var in (each for each in loops if each in func.args or not is_numbered(each)):
            run.names.vars[var] = Name(written_var(var), written_var(var))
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


def _add_directives(func: NamedFuncNote, schedule: list[Directive]) -> None:
    """Those that a diagnosis may replace: levels, splits and the kinds of loops."""
    for what, level in (("store", func.store_at), ("compute", func.compute_at)):
        if level:
            Calls(schedule, func.name).level(
                what, level.func, Var(level.var) if level.func else None
            )
    for number, stage in enumerate(func.stages):
        calls = Calls(schedule, func.name, number)
        waiting = {loop.var: loop for loop in stage.loops if loop.kind in LOOP_VERBS}
        for split in (each for each in stage.splits if each.kind == "split"):
            old, outer, inner = (Var(last_part(e)) for e in (split.old, split.outer, split.inner))
            calls.split(old, outer, inner, split.factor, split.tail or "Auto")
            for loop in (waiting.pop(e) for e in (split.inner, split.outer) if e in waiting):
                if loop.kind != "serial":
                    calls.mark(LOOP_VERBS[loop.kind], Var(loop.name))
