"""Says where in the user's file something went wrong."""

from __future__ import annotations

import linecache
import site
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from harness.spec.declare import Code

_PACKAGE = Path(__file__).parents[1]
LIBRARIES: list[str] = [
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
]


def is_users(file: str) -> bool:
    path = Path(file)
    if path.is_relative_to(_PACKAGE / "_gallery"):
        return True
    ours = any(path.is_relative_to(folder) for folder in (str(_PACKAGE), *LIBRARIES))
    return not ours and not file.startswith(("<frozen", "<string>"))


def quote_line(file: str, line: int, text: str | None = None) -> str:
    text = linecache.getline(file, line) if text is None else text
    shown = Path(file)
    if shown.is_relative_to(Path.cwd()):
        shown = shown.relative_to(Path.cwd())
    return f"\n  at {shown}:{line}" + (f"\n    {text.strip()}" if text.strip() else "")


def quote_innermost(frames: Iterable[tuple[str, int]]) -> str:
    """The first of these files and lines that is the user's."""
    return next((quote_line(file, line) for file, line in frames if is_users(file)), "")


def quote_header(code: Code) -> str:
    """The `def` or `class` line, where nothing says more."""
    lines = code.source.splitlines()
    at = next((at for at, line in enumerate(lines) if line.startswith(("def ", "class "))), None)
    return "" if at is None else quote_line(code.file, code.line + at, lines[at])
