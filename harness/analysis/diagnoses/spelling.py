"""Turns the names that Halide made up into what a schedule can say, in Python or C++."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import msgspec

from harness.cpp.declaring import SUFFIXES
from harness.schedule.names import plain_name
from harness.trace.model import Trace, TracedFunc

_WRAPPER = re.compile(r"(.+?)(?:_im)?(?:_global_wrapper|_(clone_in|in)_(.+))")


def with_wrappers_named(funcs: list[TracedFunc]) -> list[TracedFunc]:
    """A wrapper with no variable of its own is reached through the Func that it wraps."""
    notes = {plain_name(func.halide_name): func.note for func in funcs if func.note}

    def spelled(name: str) -> str:
        if name in notes and notes[name].variable:
            return notes[name].variable
        if not (found := _WRAPPER.fullmatch(name)):
            return name
        verb = "clone_in" if found[2] == "clone_in" else "in_"
        return f"{spelled(found[1])}.{verb}({spelled(found[3] or '')})"

    def named(func: TracedFunc) -> TracedFunc:
        found = _WRAPPER.fullmatch(plain_name(func.halide_name))
        if not found or not func.note or func.note.variable:
            return func
        lines = notes[found[1]].lines if found[1] in notes else []
        lines = [line for line in lines if re.search(r"\.(clone_)?in_?\(", line.text)]
        note = msgspec.structs.replace(func.note, variable=spelled(found[0]), lines=lines)
        return replace(func, note=note)

    return [*map(named, funcs)]


def in_the_users_language(suggestion: str, trace: Trace) -> str:
    """The rules write Python, with Halide's own names for implicit Vars and for RVars."""
    lines = [line for func in trace.funcs if func.note for line in func.note.lines]
    domains = {name for line in lines for name in re.findall(r"(\w+)\.[xyzw]\b(?!\()", line.text)}

    def rvar(found: re.Match[str]) -> str:
        # An RDom's variable is known only where the code uses no other.
        return f"{min(domains) if len(domains) == 1 else found[1]}.{found[2]}"

    suggestion = re.sub(r"(\w+)(?:\$\d+)?\$([xyzw])\b", rvar, suggestion)
    suffixes = {Path(line.place.rpartition(":")[0]).suffix for line in lines}
    if not trace.note.from_cpp and suffixes.isdisjoint(SUFFIXES):
        return re.sub(r"\b_\d\b", r"hl.\g<0>", suggestion)
    # A Generator sees the names of Halide's types, but not those of its variables.
    suggestion = re.sub(r"\b_\d\b", r"Halide::\g<0>", suggestion)
    return re.sub(r"\bhl\.(\w+)\.", r"\1::", suggestion).replace(".in_(", ".in(")
