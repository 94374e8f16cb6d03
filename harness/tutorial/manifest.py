"""Remembers what a build wrote and from what, so that the next redoes only what changed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from harness import wording
from harness.errors import BadInput
from harness.files import digest, file_digest, relative_path, write_file
from harness.runs.out_folder import OutFolder
from harness.runs.tracing import OnProgress
from harness.spec.origin import Origin

_FILE = ".halide-viz-tutorial.json"
_LOCK_FILE = ".halide-viz-tutorial.lock"
_Value = TypeVar("_Value")


def _tool_digest() -> str:
    """Of all that shapes a trace or a picture. The pages are made afresh by every build."""
    package = Path(__file__).parents[1]
    apart = [package / "_gallery", package / "tutorial/texts", package / "tutorial/templates"]
    files = (path for path in sorted(package.rglob("*.*")) if path.parent not in apart)
    code = (file_digest(path) for path in files if path.parent.name != "__pycache__")
    settings = (os.environ.get(name, "") for name in ("HL_JIT_TARGET", "CXX", "CXXFLAGS"))
    return digest(version("halide"), *settings, *code)


@contextmanager
def open_manifest(
    folders: Iterable[Path], origins: Sequence[Origin], on_progress: OnProgress
) -> Iterator[Manifest]:
    """That of the first folder which holds no other tutorial, for one build at a time."""
    for path in folders:
        if path.exists() and not path.is_dir():
            raise BadInput(f"{path} is a file. The tutorial needs a folder.")
        with _locked(path, on_progress), OutFolder(path, _FILE) as folder:
            if not folder.record.written:
                _read_entries_alone(folder)
            if folder.is_free_for(origins):
                yield Manifest(folder)
                return
    raise BadInput(
        f"{path} holds a tutorial on other pipelines, whose lessons this one would remove. "
        "Name those too, give another --out, or delete the folder."
    )


def _locked(folder: Path, on_progress: OnProgress) -> AbstractContextManager[object]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK_FILE)
    while True:
        try:
            return lock.acquire(timeout=1)
        except filelock.Timeout:
            on_progress(f"Waiting for another build in {folder}", 0, 0)


def _read_entries_alone(folder: OutFolder) -> None:
    """Release 0.2.0 saved only the entries, which listed their files with digests."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        entries = msgspec.json.decode(folder.record_file.read_bytes())
        folder.record.written = {n: d for e in entries.values() for n, d in e["written"].items()}
        read = {place for each in entries.values() for place in each["read"]}
        lists = (each["value"] for key, each in entries.items() if key.startswith("pipelines "))
        names = {"", *(pipeline["name"] for each in lists for pipeline in each)}
        folder.claim(
            Origin(folder.path / place, name or None)
            for place, name in product(sorted(read), sorted(names))
            if f"pipelines {digest(place, name, '')}" in entries
        )


class Manifest:
    def __init__(self, folder: OutFolder) -> None:
        self.folder = folder
        self._tool = _tool_digest()
        self._entries = folder.record.results
        self._used: set[str] = set()

    def recall(self, name: str, key: str, kind: type[_Value]) -> _Value | None:
        """What was remembered under this name, if all that it rests on is as it was."""
        entry = self._entries.get(name)
        if entry is None or entry["key"] != digest(self._tool, key):
            return None
        if any(file_digest(self.folder.path / at) != known for at, known in entry["read"].items()):
            return None
        if not all(map(self.folder.is_ours, entry["written"])):
            return None
        self._used.add(name)
        return msgspec.convert(entry["value"], kind)

    def remember(
        self, name: str, key: str, value: object, read: Iterable[Path], written: Collection[str]
    ) -> None:
        """The value came from the user's files in `read`, and goes with those in `written`."""
        self._used.add(name)
        self.folder.note_written(written)
        self._entries[name] = {
            "key": digest(self._tool, key),
            "value": msgspec.to_builtins(value),
            "read": {relative_path(path, self.folder.path): file_digest(path) for path in read},
            "written": [*written],
        }

    def require_ours(self, pages: Iterable[str]) -> None:
        """Refuse to draw over a page that exists, if no build has written it."""
        unknown = (name for name in pages if name not in self.folder.record.written)
        self._refuse([name for name in unknown if (self.folder.path / name).exists()])

    def write(self, pages: dict[str, str]) -> None:
        """Write those that differ, or none if one would replace somebody's own words."""
        contents = {name: text.encode(errors="replace") for name, text in pages.items()}
        found = {name: file_digest(self.folder.path / name) for name in pages}
        stale = [name for name in pages if found[name] != digest(contents[name])]
        self._refuse([name for name in stale if found[name] and not self.folder.is_ours(name)])
        for name in pages:
            if name in stale:
                write_file(self.folder.path / name, contents[name])
            self.remember(f"page {name}", "", None, [], [name])

    def sweep(self) -> None:
        """Remove what earlier builds wrote and this one did not, unless someone has changed it."""
        used = {name: self._entries[name] for name in sorted(self._used)}
        self.folder.record.results = used
        self.folder.remove_all_but(name for entry in used.values() for name in entry["written"])

    def _refuse(self, pages: Sequence[str]) -> None:
        if pages:
            raise BadInput(
                f"The tutorial would replace {wording.listing(pages)} in {self.folder.path}, which "
                "it did not write, or someone has edited. Move them away, or give another --out."
            )
