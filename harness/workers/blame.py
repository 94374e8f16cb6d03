"""Says where in the user's file something went wrong."""

from __future__ import annotations

import linecache
import re
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from harness.spec.declare import Code

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def _is_users(file: str) -> bool:
    path = Path(file)
    if path.is_relative_to(_PACKAGE / "_gallery"):
        return True
    ours = any(map(path.is_relative_to, [_PACKAGE, *_LIBRARIES]))
    return not ours and not file.startswith(("<frozen", "<string>"))


def quote_line(file: str, line: int, text: str | None = None) -> str:
    text = linecache.getline(file, line) if text is None else text
    shown = Path(file)
    if shown.is_relative_to(Path.cwd()):
        shown = shown.relative_to(Path.cwd())
    return f"\n  at {shown}:{line}" + (f"\n    {text.strip()}" if text.strip() else "")


def quote_innermost(frames: Iterable[tuple[str, int]]) -> str:
    """The first of these files and lines that is the user's."""
    return next((quote_line(file, line) for file, line in frames if _is_users(file)), "")


def quote_likeliest(code: Code, message: str) -> str:
    """Halide checks most of a schedule only when it compiles, long after the line has run.
    Take the first statement about a Func or Var that its message names, or else the `def`.
    """
    lines = code.source.splitlines()
    if not lines:
        return ""
    words = re.findall(r"\w+", message)
    calls = {at: set(re.findall(r"(\w+)\.\w+\(", line)) for at, line in enumerate(lines)}
    about = [
        at for word in words for at, names in calls.items() if word in names and lines[at][0] != "@"
    ]
    # A line that also holds a directive from the message, such as compute_at, is likelier still.
    directive = [
        at
        for at in about
        if calls[at] == calls[about[0]] and "_at(" in lines[at] and "_at(" in message
    ]
    headers = (at for at, line in enumerate(lines) if re.match(r"def |class ", line))
    at = next(iter([*directive, *about, *headers]), 0)
    return quote_line(code.file, code.line + at, lines[at])
