"""Turns Halide's names into what a schedule can say, in Python or C++."""

from __future__ import annotations

import re
from dataclasses import replace

import msgspec

from harness.trace.model import Trace, TracedFunc


def with_variables(trace: Trace) -> list[TracedFunc]:
    def named(func: TracedFunc) -> TracedFunc:
        name = trace.names.funcs.get(func.halide_name)
        if not (func.note and name and (name.variable or func.note.lines)):
            return func
        variable = trace.names.func(func.halide_name)
        return replace(func, note=msgspec.structs.replace(func.note, variable=variable))

    return [*map(named, trace.funcs)]


def in_the_users_language(suggestion: str, trace: Trace) -> str:
    """The rules write Python, with Halide's own names for Vars and RVars."""
    suggestion = re.sub(
        r"[\w$]+\$[xyzw]\b|\b[_v]\d+\b", lambda var: trace.names.var(var[0]), suggestion
    )
    if trace.names.language == "python":
        return suggestion
    return re.sub(r"\bhl\.(\w+)\.", r"\1::", suggestion).replace(".in_(", ".in(")
