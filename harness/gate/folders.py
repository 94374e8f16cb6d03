"""Finds folders of baselines, and works out which pipeline file each baseline belongs to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from harness import wording
from harness.errors import BadInput
from harness.files import file_name, relative_path
from harness.gate.baselines import Baseline, OtherJson, read_baseline
from harness.spec.origin import VariantRef, gallery_folder, gallery_name, gallery_names

DEFAULT_NAME = "baselines"
_MARKS_TO_PASS = ("pyvenv.cfg", "conda-meta", ".halide-viz-ignore")
_INSTALLED = ("site-packages", "dist-packages", "node_modules")


def _walk(root: Path) -> Iterator[Path]:
    """A project's files and folders, passing over environments, and hidden and marked folders."""
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if _is_searched(Path(parent, name)))
        yield from (Path(parent, name) for name in [*folders, *sorted(files)])


def _is_searched(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _INSTALLED:
        return False
    return not any(os.path.lexists(folder / mark) for mark in _MARKS_TO_PASS)


def find_folders(root: Path) -> list[Path]:
    """The folders named `baselines`, at any depth."""
    return [path for path in (root, *_walk(root)) if path.name == DEFAULT_NAME and path.is_dir()]


def folder_beside(file: Path | None) -> Path:
    """The default folder of a file's baselines, or of a pipeline that has no file."""
    home = file.parent if file else Path.cwd()
    if home.is_relative_to(Path.cwd()):
        home = home.relative_to(Path.cwd())
    return home / DEFAULT_NAME


class BaselineFolder:
    """The baselines in one folder, which several files may share."""

    def __init__(self, path: Path, was_given: bool, named_files: Sequence[Path]) -> None:
        self.path = path
        self._was_given, self._named_files = was_given, named_files
        self.baselines: dict[Path, Baseline] = {}
        self.unreadable: dict[Path, BadInput] = {}
        self.foreign: dict[Path, OtherJson] = {}
        """These matter only where a baseline needs the same path."""
        for file in sorted(path.glob("*/*.json")):
            try:
                self.baselines[file] = read_baseline(file)
            except OtherJson as error:
                self.foreign[file] = error
            except BadInput as error:
                self.unreadable[file] = error

    def path_of(self, variant: VariantRef) -> Path:
        return self.path / file_name(variant.pipeline) / f"{file_name(variant.name)}.json"

    def source_of(self, file: Path | None) -> str | None:
        """What a baseline must record for `owners` to find this file again, on any machine."""
        if file is None or folder_beside(file).resolve() == self.path.resolve():
            return None
        return gallery_name(file) or relative_path(file, self.path)

    def owners(self, baseline: Baseline) -> list[Path]:
        """The file that a baseline belongs to, or none if that is gone.

        One that records only its file's name may fit several, in a folder given as --baselines.
        """
        if baseline.source in gallery_names():
            file = gallery_folder() / f"{baseline.source}.py"
        elif baseline.source:
            file = self.path.resolve() / baseline.source
        else:
            file = self.path.parent / Path(baseline.file).name
            if self._was_given and not (self.path.name == DEFAULT_NAME and file.is_file()):
                return self._namesakes(baseline)
        return [file.resolve()] if file.is_file() else []

    def is_surely_gone(self, baseline: Baseline) -> bool:
        """Whether an ownerless baseline's file was looked for where it really was."""
        if baseline.source or not baseline.file:
            return True
        return not self._was_given and not self._namesakes(baseline)

    def unclear_owner(self, path: Path) -> BadInput:
        files = [relative_path(owner, Path()) for owner in self.owners(self.baselines[path])]
        fits = f", and it fits {wording.listing(files)}" if files else ""
        return BadInput(
            f"{path} does not say which folder its file is in{fits}. Accept the unchanged file "
            "by name, which records that, or delete the baseline."
        )

    def _namesakes(self, baseline: Baseline) -> list[Path]:
        """The files of the recorded name that define the pipeline. None of them is run."""
        name = re.escape(baseline.pipeline)
        definition = re.compile(rf"""(def|class)\s+{name}\b|name\s*=\s*["']{name}["']""".encode())
        files = [file for file in self._project_files if file.name == baseline.file]
        return [file for file in files if definition.search(file.read_bytes())]

    @cached_property
    def _project_files(self) -> list[Path]:
        files = [path for path in _walk(Path()) if path.suffix == ".py" and path.is_file()]
        return sorted({path.resolve() for path in [*files, *self._named_files]})
