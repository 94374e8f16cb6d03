"""Adds the user's line to an error or a timeout, and its cause where the pipeline shows that."""

from __future__ import annotations

import linecache
import os
import re
import site
import sysconfig
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from harness.schedule.calls import DEFINE
from harness.schedule.model import FuncCall, ScheduledFunc, SourceLine
from harness.schedule.names import Names, plain_names
from harness.spec.declare import Code

_PACKAGE = Path(__file__).parents[1]
LIBRARIES: list[str] = [
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
]
_OUT_OF_BOUNDS = re.compile(
    r"Input buffer (.+) is accessed at -?\d+, which is (before|beyond) .* in dimension (\d+)"
)
_OPEN_INPUT = re.compile(r"(?:specify|setting) '(\w+)\.(type|dim|size)'")
_OPEN_OUTPUT = re.compile(r'Func "(\w+)" because it is undefined or has no (type|dim)')
_MOST_LOADS = 50  # In one statement, once all that is inlined has been pasted into it.
_NO_REASON = (
    "Halide failed, and gave no reason. It does so if a Func is scheduled before it is defined."
)
_Step = tuple[ScheduledFunc, FuncCall]


def is_users(file: str) -> bool:
    path = Path(file)
    if path.is_relative_to(_PACKAGE / "_gallery"):
        return True
    ours = any(path.is_relative_to(folder) for folder in (str(_PACKAGE), *LIBRARIES))
    return not ours and not file.startswith(("<frozen", "<string>"))


def quote_line(file: str, line: int, text: str | None = None) -> str:
    text = linecache.getline(file, line) if text is None else text
    shown = file.removeprefix(f"{Path.cwd()}{os.sep}")
    return _quoted(SourceLine(f"{shown}:{line}", text.strip()))


def quote_innermost(frames: Iterable[tuple[str, int]]) -> str:
    """The first of these files and lines that is the user's."""
    return next((quote_line(file, line) for file, line in frames if is_users(file)), "")


def quote_header(code: Code) -> str:
    """The `def` or `class` line, where nothing says more."""
    lines = code.source.splitlines()
    at = next((at for at, line in enumerate(lines) if line.startswith(("def ", "class "))), None)
    return "" if at is None else quote_line(code.file, code.line + at, lines[at])


def reason(error: BaseException) -> str:
    text = str(error).removeprefix("Error: ").strip()
    return text or (_NO_REASON if str(error) else "It gave no reason.")


def reach(message: str, funcs: Sequence[ScheduledFunc], names: Names) -> str:
    """For an access outside an input: the chain of calls that goes furthest that way."""
    if not (found := _OUT_OF_BOUNDS.search(message)):
        return ""
    sign = -1 if found[2] == "before" else 1

    @cache
    def furthest(name: str, dimension: int) -> tuple[float, tuple[_Step, ...]]:
        options: list[tuple[float, tuple[_Step, ...]]] = []
        for caller in (each for each in funcs if each.name != name):
            for call in (c for stage in caller.stages for c in stage.calls if c.func == name):
                index = call.index[dimension] if dimension < len(call.index) else None
                if index is None:  # It may be a clamp, so any offset that explains it goes first.
                    options.append((0.5, ((caller, call),)))
                    continue
                distance, steps = furthest(caller.name, index.axis) if index.axis >= 0 else (0, ())
                stretch = abs(index.scale) > 1
                options.append((distance + sign * index.offset + stretch, (*steps, (caller, call))))
        return max(options, key=lambda option: option[0], default=(0, ()))

    _, steps = furthest(found[1], int(found[3]))
    if not steps:
        return ""
    called = {name: each.variable or each.shown for name, each in names.funcs.items()}
    chain = ", which reads ".join(
        f"{called[call.func]}[{_spell(call, caller, names)}]" for caller, call in steps
    )
    line = steps[-1][0].line(DEFINE)
    text = f"\n{called[steps[0][0].name]} reads {chain}.{_quoted(line)}"
    if any(call.picks for _, call in steps):
        text += (
            "\nA select picks that index, and Halide's bounds take in both of its sides. Use "
            "clamp(index, lowest, highest), or hl.BoundaryConditions."
        )
    elif any(call.in_select for _, call in steps):
        text += (
            "\nA select guards nothing: Halide reads both of its sides. Clamp the index, or use "
            "hl.BoundaryConditions."
        )
    return text


def _spell(call: FuncCall, caller: ScheduledFunc, names: Names) -> str:
    parts = []
    for index in call.index:
        if index is None or index.axis < 0:
            parts.append("..." if index is None else str(index.offset))
            continue
        scale = "" if index.scale == 1 else f"{index.scale} * "
        offset = f" {'-' if index.offset < 0 else '+'} {abs(index.offset)}" if index.offset else ""
        parts.append(scale + names.shown_var(caller.args[index.axis]) + offset)
    return ", ".join(parts)


def illegal_directive(message: str, funcs: Sequence[ScheduledFunc]) -> str:
    """Halide checks most of a schedule only when it compiles, long after the line has run.

    Take the first Func that its message names, and that Func's directive that it names first.
    """
    named = [
        (found.start(), func)
        for func in funcs
        if func.lines
        and (found := re.search(rf"(?<![\w$]){re.escape(func.name)}(?![\w$])", message))
    ]
    if not named:
        return ""
    func = min(named, key=lambda pair: pair[0])[1]
    stems = re.findall(
        r"comput|stor|vectoriz|unroll|fold|hoist|parallel|split|bound|memoiz|async|gpu|fuse",
        message.lower(),
    )
    lines = (func.line(stem, required=True) for stem in stems)
    return _quoted(next(filter(None, lines), func.line()))


def open_parameter(message: str) -> str:
    """For a Generator that needs a type, a number of dimensions or an array's size."""
    if not (found := _OPEN_INPUT.search(message) or _OPEN_OUTPUT.search(message)):
        return ""
    name, part = found.groups()
    example = "uint8" if part == "type" else "2"
    return f"\nIf the Generator leaves that open, set it, as in: --param {name}.{part}={example}"


def what_to_store(funcs: Sequence[ScheduledFunc], names: Names) -> str:
    """Sentences for a timeout's message, from the definitions alone. Producers come first."""
    uses = Counter(call.func for func in funcs for stage in func.stages for call in stage.calls)
    loads: dict[str, int] = {}
    stored = []
    for func in funcs:
        own = sum(loads.get(call.func, 1) for stage in func.stages for call in stage.calls)
        if func.role == "func" and not func.compute_at:
            if own * uses[func.name] > _MOST_LOADS and uses[func.name] > 1 and not func.only_loads:
                stored.append(names.func(func.name, at_top=True))
            else:
                loads[func.name] = max(own, 1)
    end = ";" if names.language == "cpp" else ""
    statements = "".join(f"\n  {each}.compute_root(){end}" for each in stored)
    opening = "\nEach use of an inlined Func is a copy of all that it calls. Try storing these:"
    return opening + statements if stored else ""


def with_plain_names(message: str, funcs: Sequence[ScheduledFunc]) -> str:
    """Without the `$1` that Halide adds to a name which the process has used before."""
    names = plain_names(func.name for func in funcs)
    return re.sub(r"\w+\$\d+", lambda word: names.get(word[0], word[0]), message)


def _quoted(line: SourceLine | None) -> str:
    return f"\n  at {line.place}\n    {line.text}".rstrip() if line else ""
