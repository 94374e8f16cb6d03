"""Remembers what a build wrote and from what, so that the next redoes only what changed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec

from harness import wording
from harness.errors import BadInput
from harness.files import digest, file_digest, relative_path, write_file
from harness.runs.tracing import OnProgress

_FILE = ".halide-viz-tutorial.json"
_LOCK_FILE = ".halide-viz-tutorial.lock"
_Value = TypeVar("_Value")


@dataclass
class _Entry:
    key: str
    value: Any
    read: dict[str, str] = field(default_factory=dict)
    """The digest of each of the user's files that it came from."""
    written: dict[str, str] = field(default_factory=dict)
    """And of each that it made. Both are relative to the site, which may be published."""


def _tool_digest() -> str:
    """Of all that shapes a trace or a picture. The pages are made afresh by every build."""
    package = Path(__file__).parents[1]
    apart = [package / "_gallery", package / "tutorial/texts", package / "tutorial/templates"]
    code = (
        path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.suffix in (".py", ".ll", ".cpp", ".js", ".css", ".html")
        and path.parent not in apart
    )
    settings = (os.environ.get(name, "") for name in ("HL_JIT_TARGET", "CXX", "CXXFLAGS"))
    return digest(version("halide"), *settings, *code)


@contextmanager
def open_manifest(folder: Path, on_progress: OnProgress) -> Iterator[Manifest]:
    """The folder's manifest, for one build at a time. It is saved even if the build is cut off."""
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file. The tutorial needs a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK_FILE)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            on_progress(f"Waiting for another build in {folder}", 0, 0)
    with ExitStack() as cleanup:
        cleanup.callback(lock.release)
        manifest = Manifest(folder)
        cleanup.callback(manifest.save)
        yield manifest


class Manifest:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tool = _tool_digest()
        self._claimed: set[str] = set()
        self._entries: dict[str, _Entry] = {}
        with suppress(OSError, msgspec.DecodeError):  # Then everything is built.
            text = (folder / _FILE).read_bytes()
            self._entries = msgspec.json.decode(text, type=dict[str, _Entry])
        self._earlier = [pair for each in self._entries.values() for pair in each.written.items()]

    def recall(self, name: str, key: str, kind: type[_Value]) -> _Value | None:
        """What was remembered under this name, if all that it rests on is as it was."""
        entry = self._entries.get(name)
        if entry is None or entry.key != digest(self._tool, key):
            return None
        files = [*entry.read.items(), *entry.written.items()]
        if any(file_digest(self._place(path)) != known for path, known in files):
            return None
        self._claimed.add(name)
        return msgspec.convert(entry.value, kind)

    def remember(
        self,
        name: str,
        key: str,
        value: object,
        read: Iterable[Path] = (),
        written: Sequence[str] = (),
    ) -> None:
        self._claimed.add(name)
        self._entries[name] = _Entry(
            digest(self._tool, key),
            msgspec.to_builtins(value),
            {relative_path(path, self.folder): file_digest(path) for path in read},
            {path: file_digest(self.folder / path) for path in written},
        )

    def require_ours(self, pages: dict[str, str]) -> None:
        """Refuse to draw over a page that exists, if no build has remembered the name given."""
        unknown = [path for name, path in pages.items() if name not in self._entries]
        if theirs := [path for path in unknown if (self.folder / path).exists()]:
            raise self._refusal(theirs)

    def write(self, pages: dict[str, str]) -> None:
        """Write those that differ, or none if one would replace somebody's own words."""
        contents = {path: text.encode(errors="replace") for path, text in pages.items()}
        found = {path: file_digest(self.folder / path) for path in pages}
        stale = [path for path in pages if found[path] != digest(contents[path])]
        if theirs := [p for p in stale if found[p] and (p, found[p]) not in self._earlier]:
            raise self._refusal(theirs)
        for path in pages:
            if path in stale:
                write_file(self.folder / path, contents[path])
            self.remember(f"page {path}", "", None, written=[path])

    def sweep(self) -> None:
        """Remove what earlier builds wrote and this one did not, unless someone has changed it."""
        self._entries = {name: self._entries[name] for name in sorted(self._claimed)}
        current = {path for each in self._entries.values() for path in each.written}
        for name, known in self._earlier:
            path = self._place(name)
            ours = path.is_relative_to(self.folder.resolve()) and name not in current
            if ours and known and file_digest(path) == known:
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()

    def save(self) -> None:
        if self._entries:
            write_file(self.folder / _FILE, msgspec.json.encode(self._entries))

    def _refusal(self, pages: Sequence[str]) -> BadInput:
        return BadInput(
            f"The tutorial would replace {wording.listing(pages)} in {self.folder}, which it "
            "did not write, or someone has edited. Move them away, or give another --out."
        )

    def _place(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder.resolve() / name))
