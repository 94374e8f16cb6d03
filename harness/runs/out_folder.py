"""An output folder that remembers whose it is and what we wrote there, so that nothing is lost."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from harness.files import file_digest, file_name, numbered, relative_path, write_file
from harness.spec.origin import SUFFIXES, Origin, VariantRef, gallery_folder, gallery_name

RECORD_FILE = ".halide-viz.json"
_NO_FILE = "<no file>"


@dataclass
class FolderRecord:
    """Its paths are relative to the folder, which may be moved or published."""

    source: str | list[tuple[str, str]] = field(default_factory=list)
    """The pipelines that the folder shows. Each is a gallery name or a file, and its name in that
    file, which is empty for all of them. A lone string is one whole file.
    """
    written: dict[str, str] = field(default_factory=dict)
    """The digest of each file that we wrote."""
    results: dict[str, Any] = field(default_factory=dict)
    """What the command keeps for its next run."""


class OutFolder:
    """The record is saved when its `with` block ends, even if that is cut off."""

    def __init__(self, path: Path, record_name: str = RECORD_FILE) -> None:
        self.path, self.record_file, self.record = path, path / record_name, FolderRecord()
        with suppress(OSError, msgspec.DecodeError):  # Then nothing in it is known to be ours.
            self.record = msgspec.json.decode(self.record_file.read_bytes(), type=FolderRecord)
        self._saved = msgspec.json.encode(self.record)

    def __enter__(self) -> OutFolder:
        return self

    def __exit__(self, *_: object) -> None:
        if (text := msgspec.json.encode(self.record)) != self._saved:
            write_file(self.record_file, text)

    def is_free_for(self, origins: Iterable[Origin]) -> bool:
        """Whether each pipeline that it shows is among these, or no longer has a file."""
        new = {(each.path and each.path.resolve(), each.name or "") for each in origins}
        source = self.record.source
        for place, name in [(source, "")] if isinstance(source, str) else source:
            file = self._source_file(place)
            if (file is None or file.is_file()) and not new & {(file, name), (file, "")}:
                return False
        return True

    def claim(self, origins: Iterable[Origin]) -> None:
        self.record.source = [(self._place(each.path), each.name or "") for each in origins]

    def _place(self, file: Path | None) -> str:
        return (gallery_name(file) or relative_path(file, self.path)) if file else _NO_FILE

    def _source_file(self, place: str) -> Path | None:
        if place.endswith(SUFFIXES):
            return (self.path.resolve() / place).resolve()
        return None if place == _NO_FILE else gallery_folder() / f"{place}.py"

    def is_ours(self, name: str) -> bool:
        """Whether we wrote this file, and nobody has changed it since."""
        known = self.record.written.get(name)
        return bool(known) and known == file_digest(self.path / name)

    def free_path(self, stem: str, ending: str) -> Path:
        """Where to write `stem.ending`: there, or at `stem-2.ending` if that is the user's file."""
        names = (f"{name}.{ending}" for name in numbered(stem))
        return self.path / next(n for n in names if self.is_ours(n) or not (self.path / n).exists())

    def note_written(self, names: Iterable[str]) -> None:
        for name in names:
            self.record.written[name] = file_digest(self.path / name)

    def remove_all_but(self, names: Iterable[str]) -> None:
        """Remove the other files that are ours, and the folders that this leaves empty."""
        folder = self.path.resolve()
        for name in self.record.written.keys() - names:
            path = Path(os.path.normpath(folder / name))
            if path.is_relative_to(folder) and self.is_ours(name) and not path.is_symlink():
                path.unlink()
                with suppress(OSError):
                    path.parent.rmdir()
            del self.record.written[name]


def pipeline_folder(out: Path, variant: VariantRef) -> Path:
    """`out/blur`, or `out/blur-2` where another file's pipeline of that name has it."""
    owners = [Origin(variant.origin.path)]
    folders = (OutFolder(out / name) for name in numbered(file_name(variant.pipeline)))
    if not variant.origin.path:
        return next(folders).path
    with next(each for each in folders if each.is_free_for(owners)) as folder:
        folder.claim(owners)
    return folder.path
