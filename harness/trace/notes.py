"""What a worker knows of a run that Halide's events do not say.

Notes travel inside the trace as ordinary Tag events, so a saved trace keeps them and other
tools can still read it. `docs/traces.md` specifies the format. Recorded programs import this
module, so it needs nothing but the standard library.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

PREFIX = "halide-viz/"
VERSION = 1
CONTINUED = "more"
STACK_LIMIT = 16 << 10  # Halide puts a larger allocation on the heap, unless it is in Register.
_PIECE_LENGTH = 3000  # Halide cuts a text line at 4094 bytes.


def tag(topic: str) -> str:
    return f"{PREFIX}{VERSION} {topic}"


@dataclass
class FuncNote:
    """One Func or input, as defined and scheduled."""

    name: str
    role: str = "func"
    """input, func or output."""
    inlined: bool = False
    types: list[tuple[int, int]] = field(default_factory=list)
    """Halide's type code and bits of each Tuple element."""
    args: list[str] = field(default_factory=list)
    calls: list[dict[str, int]] = field(default_factory=list)
    """For the pure definition and then each update: the distinct calls to each Func or input."""
    evaluations: list[dict[str, int | None]] = field(default_factory=list)
    """For each definition: the values of each inlined Func that one point takes, if known."""
    may_repeat: bool = False
    """It is inlined, and one of its points may be computed more than once."""
    most_loads: int = 0
    """If an update's `where` calls anything: the loads of one iteration."""
    only_loads: bool = False
    """The definition is a single call, as in a wrapper or a boundary condition."""
    undefined: bool = False
    """The pure definition is `undef`, so every store is an update."""
    extern: bool = False
    memoized: bool = False
    asynchronous: bool = False
    prefetches: bool = False
    parallel: bool = False
    races: bool = False
    """The schedule has `allow_race_conditions`."""
    blends: bool = False
    """The pure definition loads its own tail, under a blending TailStrategy."""
    overshoots: bool = False
    """The pure definition may store again after it has filled its box."""
    masks_loads: bool = False
    masks_stores: bool = False
    lone_lane_period: int = 0
    """Every so many masked vector stores, one has a single live lane."""
    embedded: bool = False
    """An input that is a plain Buffer, not an ImageParam."""
    storage_order: list[int] = field(default_factory=list)
    """Dimensions from innermost to outermost in memory."""
    alignments: list[int] = field(default_factory=list)
    allocated_extents: list[int] = field(default_factory=list)
    """For each dimension, its extent in memory where that is a constant, and otherwise 0."""
    on_stack: bool = False
    on_heap: bool = False
    """Every realization takes a heap block."""
    stack_bytes: int = 0
    """The size of a stack allocation where that is a constant."""
    hoisted: bool = False
    copies: int = 1
    """More than one in a ring buffer."""
    freed_after: str = ""
    """The Func at the end of whose Produce the storage is freed early."""


@dataclass
class RunNote:
    """Opens a run."""

    pipeline: str | None = None
    schedule: str | None = None
    size: list[int] | None = None
    hooked: bool = False
    """Coordinates are exact, and tasks and heap blocks are marked."""
    cache_bytes: int | None = None


@dataclass
class BufferNote:
    """Where an input's or output's points lie in memory."""

    name: str
    mins: list[int]
    extents: list[int]
    strides: list[int]


@dataclass
class CodeNote:
    """The text that is shown beside the picture."""

    caption: str = ""
    source: str = ""
    loop_nest: str = ""
    lowered: str = ""


@dataclass
class FailureNote:
    """Halide's message for a run that stopped early."""

    message: str


@dataclass
class RemarkNote:
    """A sentence that belongs under the run's figures."""

    text: str


Note = FuncNote | RunNote | BufferNote | CodeNote | FailureNote | RemarkNote
TOPICS: dict[str, type[Note]] = {
    "func": FuncNote,
    "run": RunNote,
    "buffer": BufferNote,
    "code": CodeNote,
    "failure": FailureNote,
    "remark": RemarkNote,
}


def as_tags(note: Note) -> Iterator[str]:
    """The tags that carry a note: JSON without its default values, in pieces."""
    topic = next(name for name, kind in TOPICS.items() if isinstance(note, kind))
    fields = {
        name: value
        for name, value in vars(note).items()
        if value != getattr(type(note), name, None if isinstance(note, BufferNote) else [])
    }
    text = json.dumps(fields, separators=(",", ":"))
    for start in range(0, len(text), _PIECE_LENGTH):
        last = start + _PIECE_LENGTH >= len(text)
        yield f"{tag(topic if last else CONTINUED)} {text[start : start + _PIECE_LENGTH]}"
