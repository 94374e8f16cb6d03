"""What a worker knows of a run that Halide's events do not say.

Notes travel inside the trace as ordinary Tag events, so a saved trace keeps them and other
tools can still read it. `docs/traces.md` specifies the format.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Annotated

import msgspec

from harness.schedule.counts import CountsNote
from harness.schedule.directives import Directive, Nest
from harness.schedule.model import Model, ScheduledFunc, SourceLine, Storage
from harness.schedule.names import Names

PREFIX = "halide-viz/"
VERSION = 3
CONTINUED = "more"
EVALUATION_TAG = "inlined"
"""On a Store event that stands for an evaluation of an inlined Func."""
BLIND_TAG = "inlined, no value"
EVALUATION_TAGS = EVALUATION_TAG, BLIND_TAG
NO_MASK = 2
"""In a stage's marker, in place of the 0 or 1 of a lane that a tail can mask."""
GRID_DIMENSIONS = 3
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Grid = tuple[_Count, _Count, _Count]
"""A count of blocks or threads along x, y and z."""
_PIECE_LENGTH = 3000  # Halide cuts a text line at 4094 bytes.


def tag(topic: str) -> str:
    return f"{PREFIX}{VERSION} {topic}"


class ScriptTimes(Model):
    """What a recorded script spent on one pipeline, in all its runs from one line."""

    place: str
    compiles: int
    compile_seconds: float
    run_seconds: float


class KernelNote(Model):
    """A stage that is launched on the GPU. Where its launches differ, the largest of each figure.
    None is one that depends on data.
    """

    func: str
    stage: int = 0
    blocks: Grid | None = None
    threads: Grid | None = None
    shared_bytes: int | None = None


class GpuNote(Model):
    """What Halide makes of a GPU schedule for its real target.

    In such a run, tasks nest as the loops over blocks z, y and x, and then over threads z, y and x.
    """

    api: str
    kernels: list[KernelNote] = []
    memory: dict[str, str] = {}
    """`global`, `shared` or `register`, for each Func that is stored inside a kernel."""
    by_lane: list[tuple[str, bool]] = []
    """Each Func whose vectors are loaded, or with True stored, one lane at a time."""


class RunNote(Model):
    """Opens a run."""

    pipeline: str | None = None
    schedule: str | None = None
    size: list[int] | None = None
    hooked: bool = False
    """Coordinates are exact, and tasks are marked."""
    cache_bytes: int | None = None
    strays: list[ScheduledFunc] = []
    """Funcs that are scheduled, and are no part of the pipeline."""
    sampled: list[str] = []
    """The inputs that hold sample values."""
    place: str = ""
    """The line at which a recorded program ran it, as in `line 12`."""
    identical_runs: int = 1
    times: ScriptTimes | None = None
    gpu: GpuNote | None = None
    names: Names = msgspec.field(default_factory=Names)
    directives: list[Directive] = []
    outline: list[Nest] = []

    def __post_init__(self) -> None:
        for each in (each for each in self.directives if not each.is_whole):
            raise ValueError(f"The {each.verb} of {each.func} lacks an argument")


class BufferNote(Model):
    """Where an input's or output's points lie in memory."""

    name: str
    mins: list[int]
    extents: list[int]
    strides: list[int]


class MemoryNote(Model):
    """What the untraced code allocates. The totals are the most held at once."""

    funcs: dict[str, Storage] = {}
    heap_bytes: int | None = None
    stack_bytes: int | None = None
    total_bytes: int | None = None


class CodeNote(Model):
    """The text that is shown beside the picture."""

    caption: str = ""
    source: str = ""
    loop_nest: str = ""
    lowered: str = ""
    lines: list[SourceLine] = []
    """Those of `source`, with their places and stages."""


class FailureNote(Model):
    """Halide's message for a run that stopped early."""

    message: str


class RemarkNote(Model):
    """A sentence that belongs under the run's figures."""

    text: str


TOPICS: dict[str, type[Model]] = {
    "func": ScheduledFunc,
    "run": RunNote,
    "buffer": BufferNote,
    "memory": MemoryNote,
    "counts": CountsNote,
    "code": CodeNote,
    "failure": FailureNote,
    "remark": RemarkNote,
}


def as_tags(note: Model) -> Iterator[str]:
    """The tags that carry a note: its JSON, in ASCII and in pieces."""
    topic = next(name for name, kind in TOPICS.items() if isinstance(note, kind))
    text = json.dumps(msgspec.to_builtins(note), separators=(",", ":"))
    for start in range(0, len(text), _PIECE_LENGTH):
        last = start + _PIECE_LENGTH >= len(text)
        yield f"{tag(topic if last else CONTINUED)} {text[start : start + _PIECE_LENGTH]}"
