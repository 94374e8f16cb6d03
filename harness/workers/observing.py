"""Follows a user's Python code as it builds a pipeline."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from harness.spec.declare import Code
from harness.spec.excerpts import scheduling_statements


@dataclass
class Observed:
    code: Code
    variables: dict[str, Any] = field(default_factory=dict)
    """As the function left them. Halide has no way to look up an RDom or a Var."""
    lines: set[int] = field(default_factory=set)
    """Those that ran, counted from 0 at the start of the code."""

    @property
    def ran(self) -> str:
        """The code, with blanks for the statements that did not run."""
        texts = self.code.source.splitlines()
        with suppress(SyntaxError):  # The lines of a lambda are seldom a whole statement.
            for node in ast.walk(ast.parse(self.code.source)):
                if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Return):
                    span = range(node.lineno - 1, node.end_lineno or node.lineno)
                    if self.lines.isdisjoint(span):
                        texts[span.start : span.stop] = [""] * len(span)
        return "\n".join(texts)

    @property
    def schedule(self) -> str:
        return scheduling_statements(self.ran.splitlines())


@contextmanager
def observing(code: Code, function: Callable[..., Any]) -> Iterator[Observed]:
    """`code` is that of the function, or of its class."""
    seen, own = Observed(code), inspect.unwrap(function).__code__

    def follow(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            seen.lines.add(frame.f_lineno - code.line)
        elif event == "return" and frame.f_code is own:
            seen.variables.update(frame.f_locals)
        return follow if frame.f_code.co_filename == own.co_filename else None

    before = sys.gettrace()
    sys.settrace(follow)
    try:
        yield seen
    finally:
        sys.settrace(before)
