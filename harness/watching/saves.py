"""Waits for one of a pipeline's files to be saved."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness.files import file_digest

MODULES = (".py",)
SOURCES = (*MODULES, ".cpp", ".cc", ".cxx", ".h", ".hpp")
_PAUSE = 0.015  # An editor's steps, such as a write and a rename, count as one save.
_MOST_OF_A_CORE = 0.03  # With very many files, the pause is longer.
_Stamp = tuple[int, int, int] | None


class Saves:
    """Polls the files' stamps. They are few, and that works alike on every system and disk.

    A pipeline may write a file each time it runs. So only the first file counts as saved when
    its content is as before.
    """

    def __init__(self, first: Path) -> None:
        self.suspects: tuple[str, ...] = ()
        """Also wake for unknown files with these endings, such as a missing one that is created."""
        self._first = first
        self._followed = {first}
        self._stamps = {first: _stamp(first)}
        self._digests: dict[Path, str] = {}
        self._last_save = time.time_ns()
        self._lock = threading.Lock()

    def follow(self, files: Iterable[Path]) -> None:
        """A file that was saved since the last redraw began may have been read before that."""
        with self._lock:
            for file in {*files} - self._followed:
                self._followed.add(file)
                digest, stamp = file_digest(file), _stamp(file)
                if not self._is_fresh(stamp):
                    self._stamps[file], self._digests[file] = stamp, digest

    def __iter__(self) -> Iterator[None]:
        while True:
            start = time.thread_time()
            touched = self._touched()
            time.sleep(max(_PAUSE, (time.thread_time() - start) / _MOST_OF_A_CORE))
            if touched and self._any_changed(touched | self._touched()):
                self._last_save = time.time_ns()
                yield

    def _is_fresh(self, stamp: _Stamp) -> bool:
        return stamp is not None and stamp[0] >= self._last_save

    def _touched(self) -> set[Path]:
        """The files whose stamps have changed since the last look."""
        with self._lock:
            stamps = {file: _stamp(file) for file in self._followed}
            for folder in {file.parent for file in self._followed if self.suspects}:
                with suppress(OSError):  # A checkout may take a folder away for a moment.
                    near = {f: _stamp(f) for f in folder.iterdir() if f.suffix in self.suspects}
                    stamps |= {file: stamp for file, stamp in near.items() if self._is_fresh(stamp)}
            touched = {file for file, stamp in stamps.items() if stamp != self._stamps.get(file)}
            self._stamps |= stamps
            return touched

    def _any_changed(self, touched: set[Path]) -> bool:
        digests = {file: file_digest(file) for file in touched}
        with self._lock:
            changed = any(self._digests.get(file, "") != now for file, now in digests.items())
            self._digests |= digests
        return changed or self._first in touched


def _stamp(file: Path) -> _Stamp:
    with suppress(OSError):
        status = file.stat()
        # A file that is moved or copied here may keep an old time of modification.
        return max(status.st_mtime_ns, status.st_ctime_ns), status.st_size, status.st_ino
    return None
