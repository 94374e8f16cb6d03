"""An output folder that remembers whose it is and what we wrote there, so that nothing is lost."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from harness.files import file_digest, file_name, numbered, relative_path, write_file
from harness.spec.origin import SUFFIXES, VariantRef, gallery_folder, gallery_name

RECORD_FILE = ".halide-viz.json"


@dataclass
class _Record:
    source: str = ""
    """The pipeline's gallery name, or the way from the folder to its file."""
    written: dict[str, str] = field(default_factory=dict)
    """The digest of each file that was noted, by its name."""


class OutFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_new = not (path / RECORD_FILE).exists()
        self._record = _Record()
        with suppress(OSError, msgspec.DecodeError):  # Then nothing in it is known to be ours.
            self._record = msgspec.json.decode((path / RECORD_FILE).read_bytes(), type=_Record)

    def claim(self, file: Path) -> bool:
        """Make the folder this pipeline file's, unless it is that of another that still exists."""
        file, source = file.resolve(), self._record.source
        if source.endswith(SUFFIXES):
            owner = (self.path.resolve() / source).resolve()
        else:
            owner = gallery_folder() / f"{source}.py"
        if owner == file:
            return True
        if owner.is_file():
            return False
        self._record.source = gallery_name(file) or relative_path(file, self.path)
        self._save()
        return True

    def free_path(self, stem: str, ending: str) -> Path:
        """Where to write `stem.ending`: there, or at `stem-2.ending` if that is the user's file."""
        paths = (self.path / f"{name}.{ending}" for name in numbered(stem))
        return next(path for path in paths if not path.exists() or self._is_ours(path))

    def note_written(self, paths: Iterable[Path]) -> None:
        self._record.written |= {path.name: file_digest(path) for path in paths if path.is_file()}
        self._save()

    def remove_all_but(self, paths: Iterable[Path]) -> None:
        """Remove the other files that we wrote, unless someone has changed them."""
        for path in set(self.path.iterdir()) - set(paths):
            if self._is_ours(path):
                path.unlink()

    def _is_ours(self, path: Path) -> bool:
        known = self._record.written.get(path.name)
        return bool(known) and known == file_digest(path)

    def _save(self) -> None:
        write_file(self.path / RECORD_FILE, msgspec.json.encode(self._record))


def pipeline_folder(out: Path, variant: VariantRef) -> Path:
    """`out/blur`, or `out/blur-2` where another file's pipeline of that name has it."""
    file = variant.origin.path
    paths = (out / name for name in numbered(file_name(variant.pipeline)))
    return next(path for path in paths if file is None or OutFolder(path).claim(file))
