"""Reads comments and statements off C++ source."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_LABEL = r"\b(?:case\b(?:[^:;]|::)*|default\s*):(?!:)"
_DIRECTIVE = r"^[ \t]*#(?:\\\n|[^\n])*"
_DECLARATION = re.compile(r"\s*(?:(?:static|const)\s+)*(?:Halide::)?(?:Func|Var)\s([^;]*)")


def read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def without_comments(text: str) -> str:
    """Each line keeps its number."""
    return re.sub(
        f"({_LITERAL})|{_COMMENT}", lambda found: found[1] or "\n" * found[0].count("\n"), text
    )


def comment_above(text: str, pattern: str) -> str:
    comment = r"(?:^[ \t]*//.*\n)+|^[ \t]*/\*(?:(?!\*/)[\s\S])*\*/[ \t]*\n"
    found = re.search(rf"(?m)({comment})[ \t]*{pattern}", text)
    marks = r"(?m)\s*\*/\s*$|^[ \t]*(//+|/\*+|\*) ?"
    return textwrap.dedent(re.sub(marks, "", found[1])).strip() if found else ""


def declarators(lines: Sequence[str]) -> list[tuple[str, bool]]:
    """What the first line declares with no initializer, and whether each is an array. A compiler
    puts the making of a class's members at its first line.
    """
    if not (lines and re.match(r"\s*(class|struct)\s", lines[0])):
        return _declared("".join(lines[:1]))
    members, depth = [], 0
    for line in lines:
        if depth == 1 and _DECLARATION.match(line):
            members += _declared(line)
        depth += line.count("{") - line.count("}")
        if depth <= 0 and "}" in line:
            break
    return members


def _declared(line: str) -> list[tuple[str, bool]]:
    found = _DECLARATION.match(line)
    text = found[1] if found else line.partition(";")[0]  # Else it continues a declaration.
    while (flat := re.sub(r"[({][^(){}]*[)}]", "=", text)) != text:
        text = flat
    plain = (re.fullmatch(r"\s*(\w+)\s*(\[.*\])?\s*", each) for each in text.split(","))
    return [(each[1], bool(each[2])) for each in plain if each]


def function_returning(variable: str, lines: Sequence[str], line: int) -> str:
    """The function around a line, if it goes on to return this Func. Otherwise nothing."""
    heads = re.findall(r"\bFunc\s+(\w+)\([^;{}]*\)\s*(?:const\s*)?\{", "\n".join(lines[:line]))
    returned = re.search(r"\breturn\b\s*([^;]*);", "\n".join(lines[line - 1 :]))
    return str(heads[-1]) if heads and returned and returned[1] == variable else ""


def statements_that_ran(text: str, lines: Collection[int]) -> Iterator[tuple[int, str]]:
    """A compiler marks only some lines as run, so each speaks for the statements around it."""
    for stretch in _stretches(without_comments(text)):
        if any(line in lines for span, _ in stretch for line in span):
            yield from ((span.start, statement) for span, statement in stretch)


def _stretches(code: str) -> Iterator[list[tuple[range, str]]]:
    """The statements from one brace, label or directive to the next, with their lines."""
    stretch: list[tuple[range, str]] = []
    start = 0
    depth = 0
    for token in re.finditer(rf"(?m){_LITERAL}|({_LABEL}|{_DIRECTIVE})|[(){{}};]", code):
        mark = token[0]
        if mark == "(":
            depth += 1
        elif mark == ")":
            depth = max(depth - 1, 0)
        elif depth:
            continue
        elif mark == ";":
            statement = code[start : token.end()].strip()
            last = code.count("\n", 0, token.end()) + 1
            stretch.append((range(last - statement.count("\n"), last + 1), statement))
            start = token.end()
        elif mark in ("{", "}") or token[1]:
            yield stretch
            stretch, start = [], token.end()
