"""Waits for one of a pipeline's files to be saved."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles

from harness.files import file_digest

MODULES = (".py",)
SOURCES = (*MODULES, ".cpp", ".cc", ".cxx", ".h", ".hpp")
_QUIET_MS = 15  # An editor's steps, such as a write and a rename, count as one save.
_RECHECK_MS = 250  # Also where a neighbour, such as a log, is never quiet.
_Stamp = tuple[int, int, int] | None


class Saves:
    """Events only say when to look. The files' stamps decide, so that no save is missed between
    one watcher and the next, or on a disk that sends no events.

    A pipeline may write a file each time it runs. So only the first file counts as saved when
    its content is as before.
    """

    def __init__(self, first: Path) -> None:
        self.suspects: tuple[str, ...] = ()
        """Also wake for unknown files with these endings, such as a missing one that is created."""
        self._first = first
        self._stamps = {first: _stamp(first)}
        self._digests: dict[Path, str] = {}
        self._last_save = time.time_ns()
        self._lock = threading.Lock()

    def follow(self, files: Iterable[Path]) -> None:
        """A file that was saved since the last redraw began may have been read before that."""
        with self._lock:
            for file in {*files} - self._stamps.keys():
                digest, stamp = file_digest(file), _stamp(file)
                if stamp and stamp[0] < self._last_save:
                    self._stamps[file], self._digests[file] = stamp, digest
                else:
                    self._stamps[file] = None

    def __iter__(self) -> Iterator[None]:
        while True:
            folders = self._folders()
            for names in _events(folders):
                if self._has_changed([Path(n) for n in names if n.endswith(self.suspects)]):
                    self._last_save = time.time_ns()
                    yield
                if self._folders() != folders:
                    break

    def _folders(self) -> set[Path]:
        with self._lock:
            return {file.parent for file in self._stamps if file.parent.is_dir()}

    def _has_changed(self, suspects: list[Path]) -> bool:
        with self._lock:
            before, self._stamps = self._stamps, {file: _stamp(file) for file in self._stamps}
            touched = [file for file, stamp in before.items() if stamp != self._stamps[file]]
            digests = {file: file_digest(file) for file in (*touched, *suspects)}
            changed = any(self._digests.get(file, "") != now for file, now in digests.items())
            self._digests |= digests
            return changed or self._first in touched


def _events(folders: set[Path]) -> Iterator[list[str]]:
    """The paths that changed, or none when it is time to look anyway."""
    # A checkout may take a folder away for a moment, and a system may have no watches left.
    # Where it has no inotify instance left, watchfiles raises a RuntimeError.
    with suppress(OSError, RuntimeError):
        for changes in watchfiles.watch(
            *folders,
            recursive=False,
            step=_QUIET_MS,
            debounce=_RECHECK_MS,
            rust_timeout=_RECHECK_MS,
            yield_on_timeout=True,
        ):
            yield [name for _, name in changes]
    time.sleep(_RECHECK_MS / 1000)
    yield []


def _stamp(file: Path) -> _Stamp:
    with suppress(OSError):
        status = file.stat()
        return status.st_mtime_ns, status.st_size, status.st_ino
    return None
