"""Ties each line of a schedule's source to the stages that it schedules."""

from __future__ import annotations

import re

from harness.scene.lines import Line, shown_lines
from harness.trace.model import Trace, TracedFunc

_STATEMENT = re.compile(
    r"\s*(?:(?:\w+ )?(\w+) ?= ?(?=\(?\w+\.))?"  # The variable that it sets, if any.
    r"\(?(?:self\.|g\.)?(\w+)(?=[.\[]|$)"
)
_EACH = re.compile(r"\s*for \(?(?:\w+ &?)?(\w+)(?: in | ?: )(.+)")
_MAKES_FUNC = re.compile(r"\.(in|clone_in|rfactor)_?\([\[{]?([\w.]*)")
_WRAPPER_AS_ARGUMENT = re.compile(r"[(,] ?[\w.]+\.in_?\([^()]*\)")
_LONG_SOURCE = 30  # Lines. A longer source is shown without its comments.
_Chains = dict[int, str]
"""What a name in the source stands for: Funcs by number, each with the calls made on it."""


def source_lines(trace: Trace) -> list[Line]:
    """A statement belongs to the Funcs that it starts with, under whichever name."""
    names: dict[str, _Chains] = {}
    for func in trace.funcs:
        if func.note and func.note.variable:
            names.setdefault(func.note.variable, {})[func.index] = ""
    names = {func.name.replace("$", "_"): {func.index: ""} for func in trace.funcs} | names
    lines: list[Line] = []
    chains: _Chains = {}
    texts = shown_lines(trace.code.source)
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
