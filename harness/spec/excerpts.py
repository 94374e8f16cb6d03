"""Picks out the lines of a user's code that show a schedule."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable

_SCHEDULING = re.compile(
    r"(\.|->)(compute_\w+|store_\w+|split|tile|fuse|reorder\w*|vectorize|unroll|parallel|bound\w*|"
    r"rfactor|atomic|async_|prefetch|fold_storage|hoist_\w+|align_\w+|specialize|memoize|gpu\w*|"
    r"hexagon|ring_buffer|\w*partition\w*)\("
)


def is_scheduling(code: str) -> bool:
    return bool(_SCHEDULING.search(re.sub(r"([\"']).*?\1", "", code)))


def scheduling_statements(lines: Iterable[str]) -> str:
    """The statements with a scheduling directive in them, from code that also does other things."""
    statements, depth = [], 0
    for text in (each.partition("#")[0].rstrip() for each in lines):
        if text and (depth > 0 or is_scheduling(text)):
            continued = depth or text.lstrip().startswith(".")
            statements.append(f"    {text.strip()}" if continued else text.strip())
            depth = max(depth + text.count("(") - text.count(")"), 0)
    return "\n".join(statements)


def function_body(source: str) -> str:
    """A function's statements without its signature and docstring."""
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:
        return source
    if not nodes:
        return source
    function = nodes[0]
    body = function.body[1:] if ast.get_docstring(function) else function.body
    if not body or isinstance(body[0], ast.Pass):
        return ""
    lines = source.splitlines()
    first = body[0].lineno - 1
    while lines[first - 1].lstrip().startswith("#"):
        first -= 1
    indent = body[0].col_offset
    return "\n".join(
        line[indent:] if not line[:indent].strip() else line
        for line in lines[first : function.end_lineno]
    )
