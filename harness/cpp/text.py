"""Reads comments and statements off C++ source."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import dropwhile
from pathlib import Path
from typing import NamedTuple

_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_LABEL = r"\b(?:case\b(?:[^:;]|::)*|default\s*):(?!:)"
_DIRECTIVE = r"^[ \t]*#(?:\\\n|[^\n])*"
_DECLARATION = re.compile(r"\s*(?:(?:static|const)\s+)*(?:Halide::)?(Func|R?Var)\s([^;]*)")
_NAMED = re.compile(
    r"(?m)(?:^|(?<=[;{]))[ \t]*(?:(?:static|const)\s+|Halide::)*(?:Generator)?"
    r"(Func|Input|Output|ImageParam|Param|R?Var)\b((?:(?!\{\s*\n)[^;])*);"
)
_NAME_GIVEN = re.compile(r'(\w+)\s*(?:=\s*[\w:]+\s*)?[({][^;"()]*"([^"]+)"\s*[,)}]')
_RECEIVER = re.compile(
    r"\s*(?:[\w:]+[&\s]+\w+\s*=\s*)?\(?((?:this->)?\w+(?:\[\d+\])*)\s*(?:[.(=]|$)"
)
_LOOPS = ("for", "while")
_BRANCHES = ("if", "elif", "else", "switch", "case")


def read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def read_code(path: Path) -> str:
    """Without its comments. Each line keeps its number."""
    pattern = f"({_LITERAL})|{_COMMENT}"
    return re.sub(pattern, lambda found: found[1] or "\n" * found[0].count("\n"), read_source(path))


def comment_above(text: str, pattern: str) -> str:
    comment = r"(?:^[ \t]*//.*\n)+|^[ \t]*/\*(?:(?!\*/)[\s\S])*\*/[ \t]*\n"
    found = re.search(rf"(?m)({comment})[ \t]*{pattern}", text)
    marks = r"(?m)\s*\*/\s*$|^[ \t]*(//+|/\*+|\*) ?"
    return textwrap.dedent(re.sub(marks, "", found[1])).strip() if found else ""


def declarators(lines: Sequence[str], types: Collection[str]) -> list[tuple[str, bool]]:
    """What the first line declares of some types with no initializer, and whether each is an
    array. A compiler puts the making of a class's members at its first line.
    """
    if not (lines and re.match(r"\s*(class|struct)\s", lines[0])):
        return _declared("".join(lines[:1]), types)
    members, depth = [], 0
    for line in lines:
        if depth == 1 and _DECLARATION.match(line):
            members += _declared(line, types)
        depth += line.count("{") - line.count("}")
        if depth <= 0 and "}" in line:
            break
    return members


def _declared(line: str, types: Collection[str]) -> list[tuple[str, bool]]:
    found = _DECLARATION.match(line)
    continues_one = not found and line.count("(") == line.count(")")
    if not (continues_one or (found and found[1] in types)):
        return []
    text = found[2] if found else line.partition(";")[0]
    plain = (re.fullmatch(r"\s*(\w+)\s*(\[.*\])?\s*", each) for each in _between_commas(text))
    return [(each[1], bool(each[2])) for each in plain if each]


def _between_commas(text: str) -> list[str]:
    """With `=` for whatever stands in brackets."""
    while (flat := re.sub(r"[({][^(){}]*[)}]", "=", text)) != text:
        text = flat
    return text.split(",")


def domains_declared(statement: str) -> list[str]:
    """The variables of `RDom r(0, 3), s(0, 5);` or of `r = RDom(0, 3);`."""
    if not re.match(r"\s*((const\s+)?(Halide::)?RDom\s|[\w\s]+=\s*(Halide::)?RDom\b)", statement):
        return []
    return [found[1] for e in _between_commas(statement) if (found := re.search(r"(\w+)\s*=", e))]


def names_given(code: str) -> Iterator[tuple[str, str, str, int]]:
    """The type, variable, name and line of each declaration such as `Func blur_x("blur_x")`."""
    for statement in _NAMED.finditer(code):
        line = code.count("\n", 0, statement.start(1)) + 1
        for variable, name in _NAME_GIVEN.findall(statement[2]):
            yield statement[1], variable, name, line


def receiver(statement: str) -> str:
    """The variable that a statement defines or calls a method of, if it starts with one."""
    found = _RECEIVER.match(statement)
    return found[1] if found and found[1] not in (*_LOOPS, *_BRANCHES, "return") else ""


def function_returning(variable: str, lines: Sequence[str], line: int) -> str:
    """The function around a line, if it goes on to return this Func. Otherwise nothing."""
    heads = re.findall(r"\bFunc\s+(\w+)\([^;{}]*\)\s*(?:const\s*)?\{", "\n".join(lines[:line]))
    returned = re.search(r"\breturn\b\s*([^;]*);", "\n".join(lines[line - 1 :]))
    return str(heads[-1]) if heads and returned and returned[1] == variable else ""


class Listing(NamedTuple):
    """A source file's lines, and the numbers of those of each statement, counted from 1."""

    lines: list[str]
    statements: list[range]

    def statement(self, line: int) -> range:
        return next((each for each in self.statements if line in each), range(line, line + 1))


@cache
def listing(file: str) -> Listing:
    code = read_code(Path(file))
    return Listing(code.split("\n"), [*_statements(code)])


def _statements(code: str) -> Iterator[range]:
    start = depth = 0
    for token in re.finditer(rf"(?m){_LITERAL}|({_LABEL}|{_DIRECTIVE})|[(){{}};]", code):
        mark = token[0]
        depth = max(depth + (mark == "(") - (mark == ")"), 0)
        if mark == ";" and not depth:
            last = code.count("\n", 0, token.end()) + 1
            yield range(last - code[start : token.end()].strip().count("\n"), last + 1)
        if not depth and (mark in ("{", "}", ";") or token[1]):
            start = token.end()


def _heads(lines: Sequence[str], at: int) -> list[tuple[int, str]]:
    """The lines that open the blocks around one, with their first words, outermost first. They go
    by indentation, so this reads Python too.
    """
    heads, indent = [], math.inf
    for number in range(min(at, len(lines) - 1), -1, -1):
        line = lines[number].expandtabs()
        words = re.match(r" *(?:\} *)?(?!public:|private:|protected:)(\w+)", line)
        if (words or number == at) and (own := len(line) - len(line.lstrip())) < indent:
            heads.append((number, words[1] if words else ""))
            indent = own
    return heads[:0:-1]


def loops_around(lines: Sequence[str], at: int) -> list[int]:
    """The heads of the loops around a line, and of the branches inside those."""
    heads = dropwhile(lambda head: head[1] not in _LOOPS, _heads(lines, at))
    return [number for number, word in heads if word in (*_LOOPS, *_BRANCHES)]


def scopes_around(lines: Sequence[str], at: int) -> set[int]:
    """The heads of the classes and functions that a line is in."""
    return {number for number, word in _heads(lines, at) if word not in (*_LOOPS, *_BRANCHES)}
