"""Ties the lines of the user's code to the stages that they were seen to define and schedule."""

from __future__ import annotations

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import halide as hl

from harness.cpp.declaring import SUFFIXES
from harness.cpp.text import Listing, listing, loops_around
from harness.schedule.calls import DEFINE, MAKERS, UPDATE, FileLine, Observed, SeenCall
from harness.schedule.model import ScheduledFunc, SourceLine
from harness.spec.declare import Code, Variant

_CPP_SUFFIXES = (*SUFFIXES, ".h", ".hh", ".hpp", ".inc")
_LONGEST_QUOTE = 200


def remember_source(code: Code) -> None:
    """A function from a notebook has no file here, and brings its own lines."""
    if code.source and not Path(code.file).is_file():
        own = code.source.splitlines(keepends=True)
        lines = linecache.getlines(code.file) + ["\n"] * (code.line + len(own))
        lines[code.line - 1 : code.line - 1 + len(own)] = own
        linecache.cache[code.file] = 0, None, lines, code.file


@cache
def _read(file: str) -> Listing:
    if file.endswith(_CPP_SUFFIXES):
        return listing(file)
    lines, statements = linecache.getlines(file), []
    with suppress(SyntaxError):  # The lines of a lambda are seldom a whole statement.
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return):
                statements.append(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return Listing(lines, statements)


def _text(file: str, line: int) -> str:
    return "".join(_read(file).lines[line - 1 : line]).strip()


def _spell_place(file: str, line: int) -> str:
    path = Path(file)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path.name
    return f"{shown}:{line}"


def note_lines(funcs: Iterable[ScheduledFunc], calls: Iterable[SeenCall]) -> None:
    methods: dict[str, dict[FileLine, set[str]]] = defaultdict(lambda: defaultdict(set))
    for call in calls:
        methods[call.func][call.frames[0]].add(call.method)
    for func in funcs:
        func.lines = [
            SourceLine(_spell_place(*place), text[:_LONGEST_QUOTE], tuple(sorted(called)))
            for place, called in methods[func.name].items()
            if (text := _text(*place))
        ]


def strays(
    in_pipeline: Sequence[str], variables: Mapping[str, Any], observed: Observed
) -> list[ScheduledFunc]:
    """The Funcs that are scheduled and that no output calls, each under its variable."""
    if observed.runs_funcs:  # One of them may feed a run of its own.
        return []
    scheduled = {call.func for call in observed.calls if call.method != DEFINE}
    held = [each.name() for each in variables.values() if isinstance(each, hl.Func)]
    names = [name for name in dict.fromkeys(held) if name in scheduled and name not in in_pipeline]
    found = [ScheduledFunc(name) for name in names if name in observed.funcs]
    note_lines(found, observed.calls)
    for each in found:
        each.name = observed.funcs[each.name].code
    return found


def schedule_listing(
    calls: Iterable[SeenCall], funcs: Sequence[str], variant: Variant
) -> list[SourceLine]:
    """The values of the variant's parameters, the statements that scheduled the pipeline as it was
    made, and the body of the schedule function.
    """
    body = dict(_function_body(variant.code))
    calls_at: dict[FileLine, list[SeenCall]] = defaultdict(list)
    for call in calls:
        if call.method != DEFINE and call.func in funcs:
            in_body = (place for place in call.frames if place in body)
            calls_at[next(in_body, call.frames[0])].append(call)
    texts = _statements([place for place in calls_at if place not in body]) | body
    lines = []
    for (file, line), text in texts.items():
        statement = [call for each in _read(file).statement(line) for call in calls_at[file, each]]
        stages = _stages(calls_at[file, line] or statement)
        lines.append(SourceLine(_spell_place(file, line), text, stages=stages))
    mark = "" if lines else "# "
    return [SourceLine("", f"{mark}{n} = {value!r}") for n, value in variant.params.items()] + lines


def _stages(calls: Sequence[SeenCall]) -> tuple[tuple[str, int], ...]:
    """`f.compute_at(g.in_(), x)` schedules `f` alone, and `g.in_()` by itself the wrapper."""
    directives = [call for call in calls if call.method not in (*MAKERS, UPDATE)]
    return tuple(dict.fromkeys((call.func, call.stage) for call in directives or calls))


def _statements(places: Sequence[FileLine]) -> dict[FileLine, str]:
    """The statements at these places, each under the loops that it is in, in the file's order."""
    texts: dict[FileLine, str] = {}
    for file, line in places:
        statement = _read(file).statement(line)
        heads = [at + 1 for at in loops_around(_read(file).lines, statement.start - 1)]
        for depth, head in enumerate(heads):
            texts[file, head] = "    " * depth + _text(file, head).strip("{} ")
        for each in statement:
            if text := _text(file, each):
                texts[file, each] = "    " * (len(heads) + (each > statement.start)) + text
    files = [*dict.fromkeys(file for file, _ in places)]
    return dict(sorted(texts.items(), key=lambda item: (files.index(item[0][0]), item[0][1])))


def _function_body(code: Code) -> Iterator[tuple[FileLine, str]]:
    """A function's lines without its signature and docstring."""
    lines = code.source.split("\n")
    first, last, indent = 0, len(lines) - 1, 0
    with suppress(SyntaxError, StopIteration):  # A lambda is shown whole.
        nodes = ast.walk(ast.parse(code.source))
        function = next(node for node in nodes if isinstance(node, ast.FunctionDef))
        body = function.body[1:] if ast.get_docstring(function) else function.body
        if not body or isinstance(body[0], ast.Pass):
            return
        first, last, indent = body[0].lineno - 1, function.end_lineno or 0, body[0].col_offset
        while lines[first - 1].lstrip().startswith("#"):
            first -= 1
    for number, text in enumerate(lines[first:last], code.line + first):
        yield (code.file, number), text if text[:indent].strip() else text[indent:]
