"""Ties each Func to the user's code: its variable, and the lines that define and schedule it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import halide as hl

from harness.compiler.nodes import definitions
from harness.compiler.schema import decode
from harness.schedule.model import ScheduledFunc, SourceLine
from harness.schedule.names import plain_name
from harness.sources.names import held_funcs
from harness.spec.declare import Code

_START = re.compile(r"\s*\(?(?:self\.|g\.)?(\w+)\s*(?=[.\[(]|$)")


def note_places(
    funcs: Sequence[ScheduledFunc], variables: Mapping[str, Any], codes: Sequence[Code]
) -> None:
    """`codes` are the algorithm's and then the schedule's."""
    held = [*held_funcs(variables)]
    names = {name: f"{variable}[{key!r}]" for name, variable, key in held if key is not None}
    names |= {name: plain_name(variable) for name, variable, key in held if key is None}
    statements = [pair for code in codes for pair in _statements(code)]
    for func in funcs:
        plain = plain_name(func.name)
        func.lines = [line for name, line in statements if name in (plain, names.get(func.name))]
        func.variable = names.get(func.name) or (plain if func.lines else "")


def _statements(code: Code) -> Iterator[tuple[str, SourceLine]]:
    """Each line with the name that its statement starts with, or those that it loops over."""
    shown = Path(code.file)
    shown = shown.relative_to(Path.cwd()) if shown.is_relative_to(Path.cwd()) else Path(shown.name)
    aliases: dict[str, list[str]] = {}
    subjects: list[str] = []
    for number, text in enumerate(code.source.splitlines(), code.line):
        if loop := re.match(r"\s*for (\w+) in (.*):", text):
            aliases[loop[1]] = re.findall(r"\w+", loop[2])
        if start := _START.match(text):
            subjects = aliases.get(start[1], [start[1]])
        elif not text.lstrip().startswith("."):
            subjects = []
        yield from (
            (name, SourceLine(f"{shown}:{number}", text.strip()[:200])) for name in subjects
        )


def strays(
    pipeline_funcs: Sequence[str], variables: Mapping[str, Any], codes: Sequence[Code]
) -> list[ScheduledFunc]:
    """The Funcs that are scheduled, and that no output calls. One may feed a run of its own."""
    if any(re.search(r"\.(realize|compile_\w+)\(", code.source) for code in codes):
        return []
    found = {}
    for func in (
        each for each in variables.values() if isinstance(each, hl.Func) and each.defined()
    ):
        if func.name() not in pipeline_funcs and _is_scheduled(func):
            found[func.name()] = ScheduledFunc(func.name())
    note_places([*found.values()], variables, codes)
    for each in found.values():
        each.name = each.variable
    return [*found.values()]


def _is_scheduled(func: hl.Func) -> bool:
    funcs = decode(hl.serialize_pipeline(hl.Pipeline(func))).funcs
    own = next(each for each in funcs if each.name == func.name())
    return bool(own.schedule.compute_level.var or any(d.schedule.splits for d in definitions(own)))
