"""Reads comments and statements off C++ source."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path

_LITERAL = r""""(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'"""
_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_LABEL = r"\b(?:case\b(?:[^:;]|::)*|default\s*):(?!:)"
_DIRECTIVE = r"^[ \t]*#(?:\\\n|[^\n])*"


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


def statements_that_ran(text: str, lines: Collection[int]) -> Iterator[str]:
    """A compiler marks only some lines as run, so each speaks for the statements around it."""
    for stretch in _stretches(without_comments(text)):
        if any(line in lines for span, _ in stretch for line in span):
            yield from (statement for _, statement in stretch)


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
