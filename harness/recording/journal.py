"""The folder in which all the threads and processes of a recorded program leave their runs.

`runs` has a line of JSON for each call. The line names a file of JSON with its `PortablePipeline`,
in which any bytes are `{"$file": name}`. Files are named after their content, so an input that
many runs read is kept once.
"""

from __future__ import annotations

import hashlib
import json
import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from harness.schedule.calls import FileLine
from harness.subject.portable import PortablePipeline

_RUNS_PER_KEPT_RUN = 10
"""A program may repeat a run many times, so more are packed than are kept."""


class Entry(NamedTuple):
    frames: Sequence[FileLine]
    """The program's, innermost first. A line of 0 is unknown."""
    file: str = ""
    """Empty for a run that is only counted."""
    size: Sequence[int] = ()
    gpu_target: str | None = None
    compile_seconds: float = 0
    """0 if it was compiled already."""
    build: str = ""
    """Shared by runs that are known to have used the same compiled code."""
    run_seconds: float | None = None
    """None if the call never returned."""
    error: str = ""
    """What the call raised. With no file, it is why the run could not be packed."""

    def place(self, separator: str = ", line ") -> str:
        file, line = self.frames[0]
        return Path(file).name + (f"{separator}{line}" if line else "")


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.blank_pipeline = (folder / "blank").read_bytes()
        self._most_runs, self._most_kept = map(int, (folder / "room").read_text().split())
        self._kept: set[str] = set()
        self._count = 0

    @staticmethod
    def begin(folder: Path, blank_pipeline: bytes, most_runs: int) -> Journal:
        (folder / "blank").write_bytes(blank_pipeline)
        (folder / "room").write_text(f"{_RUNS_PER_KEPT_RUN * most_runs} {most_runs}")
        (folder / "runs").touch()
        return Journal(folder)

    def has_room(self) -> bool:
        """By what this process has added."""
        return self._count < self._most_runs and len(self._kept) <= self._most_kept

    def keep(self, packed: PortablePipeline) -> str:
        text = json.dumps(vars(packed), default=lambda content: {"$file": self._keep(content)})
        self._kept.add(name := self._keep(text.encode()))
        return name

    def add(self, entry: Entry, replacing: str = "") -> str:
        """Returns a key by which to replace the entry."""
        key = replacing or uuid.uuid4().hex
        self._count += not replacing
        # One write, so it lands whole. A process that outlives the recording finds no folder.
        with suppress(FileNotFoundError), (self.folder / "runs").open("ab", buffering=0) as lines:
            lines.write(f"{json.dumps([key, entry])}\n".encode())
        return key

    def _keep(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()[:32]
        if not (self.folder / name).exists():
            draft = self.folder / uuid.uuid4().hex
            draft.write_bytes(content)
            draft.replace(self.folder / name)
        return name

    def lines(self, file: str) -> list[Any]:
        return [json.loads(os.fsdecode(e)) for e in (self.folder / file).read_bytes().splitlines()]

    def entries(self) -> list[Entry]:
        return [Entry(*each) for each in dict(self.lines("runs")).values()]

    def read(self, file: str) -> PortablePipeline:
        import msgspec

        def with_bytes(found: dict[str, Any]) -> Any:
            return (self.folder / found["$file"]).read_bytes() if "$file" in found else found

        fields = json.loads((self.folder / file).read_bytes(), object_hook=with_bytes)
        return msgspec.convert(fields, PortablePipeline)
