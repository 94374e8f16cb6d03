"""The folder in which all the threads and processes of a recorded script leave their runs."""

from __future__ import annotations

import hashlib
import pickle
import uuid
from pathlib import Path
from typing import NamedTuple

from harness.subject.portable import PortablePipeline

_LINE = 33


class RecordedRun(NamedTuple):
    name: str
    size: list[int]
    packed: PortablePipeline


class Journal:
    """A line for each run names the file that holds it. Files are named after their content."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lines = folder, folder / "runs"

    def begin(self, blank_pipeline: bytes, most_runs: int) -> None:
        (self._folder / "blank").write_bytes(blank_pipeline)
        (self._folder / "most").write_text(str(most_runs))
        self._lines.touch()

    def blank_pipeline(self) -> bytes:
        return (self._folder / "blank").read_bytes()

    def has_room(self) -> bool:
        return self._lines.stat().st_size // _LINE < int((self._folder / "most").read_text())

    def add(self, run: RecordedRun | None) -> None:
        """None only counts a run."""
        name = "-" * (_LINE - 1)
        if run:
            # Many runs may read one large input, which is then kept once.
            inputs = run.packed.inputs
            for key, each in inputs.items():
                inputs[key] = each._replace(values=self._keep(each.values).encode())
            name = self._keep(_dumps(run))
        with self._lines.open("ab", buffering=0) as lines:  # One write, so it lands whole.
            lines.write(f"{name}\n".encode())

    def _keep(self, content: bytes) -> str:
        name = hashlib.sha256(content).hexdigest()[: _LINE - 1]
        if not (self._folder / name).exists():
            draft = self._folder / uuid.uuid4().hex
            draft.write_bytes(content)
            draft.replace(self._folder / name)
        return name

    def names(self) -> list[str]:
        return self._lines.read_text().split()

    def read(self, name: str) -> RecordedRun:
        import msgspec

        run = msgspec.convert(pickle.loads((self._folder / name).read_bytes()), RecordedRun)
        inputs = run.packed.inputs
        for key, each in inputs.items():
            inputs[key] = each._replace(values=(self._folder / each.values.decode()).read_bytes())
        return run


def _dumps(run: RecordedRun) -> bytes:
    """`pickle` looks our classes up by name, and in a script the name `harness` may be its own."""
    packed = vars(run.packed) | {
        "facts": [*map(tuple, run.packed.facts)],
        "inputs": {name: tuple(each) for name, each in run.packed.inputs.items()},
        "outputs": [*map(tuple, run.packed.outputs)],
    }
    return pickle.dumps((run.name, run.size, packed), 4)
