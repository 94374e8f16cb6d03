"""Waits for one of a pipeline's files to be saved."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

_SOURCES = (".py", ".cpp", ".cc", ".cxx", ".h", ".hpp")
_QUIET_MS = 15  # An editor's steps, such as a write and a rename, count as one save.
_RECHECK_MS = 250  # Also where a neighbour, such as a log, is never quiet.
_Stamp = tuple[int, int, int] | None


class Saves:
    """Events only say when to look. The files' stamps decide, so that no save is missed between
    one watcher and the next, or on a disk that sends no events.
    """

    def __init__(self, first: Path) -> None:
        self.any_source = False
        """Also wake for a source file that is not known, such as a missing one that is created."""
        self._stamps = {first: _stamp(first)}
        self._last_save = time.time_ns()
        self._lock = threading.Lock()

    def follow(self, files: Iterable[Path]) -> None:
        """A file that was saved since the last redraw began may have been read before that."""
        with self._lock:
            for file in files:
                stamp = _stamp(file)
                self._stamps.setdefault(
                    file, stamp if stamp and stamp[0] < self._last_save else None
                )

    def __iter__(self) -> Iterator[None]:
        while True:
            folders = self._folders()
            with suppress(FileNotFoundError):  # A checkout may take a folder away for a moment.
                for changes in watchfiles.watch(
                    *folders,
                    recursive=False,
                    step=_QUIET_MS,
                    debounce=_RECHECK_MS,
                    rust_timeout=_RECHECK_MS,
                    yield_on_timeout=True,
                ):
                    sources = any(name.endswith(_SOURCES) for _, name in changes)
                    if self._restamp() or (sources and self.any_source):
                        self._last_save = time.time_ns()
                        yield
                    if self._folders() != folders:
                        break

    def _folders(self) -> set[Path]:
        with self._lock:
            return {file.parent for file in self._stamps if file.parent.is_dir()}

    def _restamp(self) -> bool:
        """Returns whether any file has changed."""
        with self._lock:
            before, self._stamps = self._stamps, {file: _stamp(file) for file in self._stamps}
            return before != self._stamps


def _stamp(file: Path) -> _Stamp:
    with suppress(OSError):
        status = file.stat()
        return status.st_mtime_ns, status.st_size, status.st_ino
    return None
