"""The folder in which all the threads and processes of a recorded script leave their runs."""

from __future__ import annotations

import hashlib
import json
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.subject.portable import PortablePipeline

_RUNS_PER_KEPT_RUN = 10
"""A script may repeat a run many times, so more are packed than are kept."""


class RecordedRun(NamedTuple):
    name: str
    size: list[int]
    packed: PortablePipeline
    gpu_target: str | None = None


class Entry(NamedTuple):
    name: str
    """Of the file that holds the run, or empty for one that is only counted."""
    compile_seconds: float
    """0 if it was compiled already."""
    build: str = ""
    """Shared by runs that are known to have used the same compiled code."""
    run_seconds: float | None = None
    """None if the call never returned."""
    error: str = ""
    """What the call raised. With no name, it is why the run could not be packed."""


class Journal:
    """A line for each run names the file that holds it. Files are named after their content."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lines = folder, folder / "runs"
        self._kept: set[str] = set()
        self._count = 0

    def begin(self, blank_pipeline: bytes, most_runs: int) -> None:
        (self._folder / "blank").write_bytes(blank_pipeline)
        (self._folder / "most").write_text(str(most_runs))
        self._lines.touch()

    def blank_pipeline(self) -> bytes:
        return (self._folder / "blank").read_bytes()

    def has_room(self) -> bool:
        """By what this process has added."""
        most = int((self._folder / "most").read_text())
        return self._count < _RUNS_PER_KEPT_RUN * most and len(self._kept) <= most

    def keep(self, run: RecordedRun) -> str:
        # Many runs may read one large input, which is then kept once.
        inputs = run.packed.inputs
        for key, each in inputs.items():
            inputs[key] = each._replace(values=self._keep(each.values).encode())
        name = self._keep(_dumps(run))
        self._kept.add(name)
        return name

    def add(self, entry: Entry, replacing: str = "") -> str:
        """Returns a key by which to replace the entry."""
        key = replacing or uuid.uuid4().hex
        self._count += not replacing
        # One write, so it lands whole. A process that outlives the recording finds no folder.
        with suppress(FileNotFoundError), self._lines.open("ab", buffering=0) as lines:
            lines.write(f"{json.dumps([key, entry])}\n".encode())
        return key

    def _keep(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()[:32]
        if not (self._folder / name).exists():
            draft = self._folder / uuid.uuid4().hex
            draft.write_bytes(content)
            draft.replace(self._folder / name)
        return name

    def entries(self) -> list[Entry]:
        latest = dict(map(json.loads, self._lines.read_text().splitlines()))
        return [Entry(*each) for each in latest.values()]

    def read(self, name: str) -> RecordedRun:
        """Its inputs hold only the names of their values until `load_inputs`."""
        import msgspec

        return msgspec.convert(pickle.loads((self._folder / name).read_bytes()), RecordedRun)

    def load_inputs(self, run: RecordedRun) -> None:
        inputs = run.packed.inputs
        for key, each in inputs.items():
            inputs[key] = each._replace(values=(self._folder / each.values.decode()).read_bytes())


def _dumps(run: RecordedRun) -> bytes:
    """`pickle` looks our classes up by name, and in a script the name `harness` may be its own."""
    packed = vars(run.packed) | {
        "facts": [*map(tuple, run.packed.facts)],
        "inputs": {name: tuple(each) for name, each in run.packed.inputs.items()},
        "outputs": [*map(tuple, run.packed.outputs)],
    }
    return pickle.dumps((run.name, run.size, packed, run.gpu_target), 4)
