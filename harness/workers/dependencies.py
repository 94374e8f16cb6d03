"""Notes the user's files that a worker reads: its result holds until one of them changes."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any

from harness.cpp import compiling
from harness.files import cache_folder
from harness.sources.causes import LIBRARIES


class FilesRead:
    """Modules and data alike, from the moment that this is made."""

    def __init__(self, scratch: Path) -> None:
        self._opened: set[str] = set()
        self._written: set[str] = set()
        self._not_users = [
            *LIBRARIES,
            str(Path(__file__).parents[1]),
            str(scratch),
            str(cache_folder("") or scratch),
            *("/proc", "/sys", "/usr/include", "/usr/lib"),
        ]
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int):
            path, _, flags = arguments
            writes = flags & (os.O_WRONLY | os.O_RDWR)
            (self._written if writes else self._opened).add(os.fsdecode(path))
        elif event == "os.rename":
            self._written.add(os.fsdecode(arguments[1]))

    def paths(self, missing: bool) -> list[Path]:
        """`missing` adds those that it looked for in vain."""
        # A module with fresh bytecode is imported without opening its source.
        modules = [
            getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()]
        ]
        others = tuple(f"{os.path.realpath(folder)}{os.sep}" for folder in self._not_users)
        read = {
            *map(os.path.realpath, [*self._opened, *compiling.files_read, *filter(None, modules)])
        }
        read -= {*map(os.path.realpath, self._written)}  # What it writes first is no input.
        own = (Path(name) for name in read if not name.startswith(others))
        wanted = (path for path in own if path.is_file() or (missing and not path.exists()))
        return sorted(path for path in wanted if path.suffix != ".pyc")
