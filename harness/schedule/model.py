"""A pipeline's schedule, as data: its Funcs, their levels and stages, and their storage.

`subject/reading.py` reads this off the serialized pipeline, and it travels in the trace's notes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import msgspec


class Model(msgspec.Struct, omit_defaults=True):
    """In JSON, a field at its default is left out."""


class Level(Model):
    """A loop of a Func, or with no Func, the root."""

    func: str = ""
    var: str = ""


class Loop(Model):
    var: str
    """As Halide has it: `x.xi` is the `xi` that was split from `x`."""
    kind: str = "serial"
    """Or parallel, vectorized, unrolled, extern, gpu_block, gpu_thread or gpu_lane."""
    extent: int = 0
    """0 unless the schedule makes it a constant."""
    reduces: bool = False

    @property
    def name(self) -> str:
        """As the user wrote it."""
        return self.var.rpartition(".")[2]


class Split(Model):
    old: str
    outer: str
    inner: str
    kind: str = "split"
    """Or rename, from `old` to `outer`, or fuse, of `inner` and `outer` into `old`."""
    factor: int = 0
    """0 unless it is a constant."""
    tail: str = ""

    @property
    def is_guarded(self) -> bool:
        return self.tail.startswith(("Guard", "Predicate"))


class Index(NamedTuple):
    """`scale * argument + offset`, where `axis` picks the caller's argument unless it is -1."""

    axis: int
    scale: int
    offset: int


class FuncCall(Model):
    func: str
    element: int = 0
    index: list[Index | None] = []
    """For each of the callee's dimensions. None for any other form, such as `x / 2` or a clamp."""
    in_select: bool = False
    narrowed: bool = False
    """A select's condition may keep Halide from asking for all the points that the call reaches."""
    wraps: bool = False
    """An index takes a remainder, as a mirrored or repeated boundary does."""
    picks: bool = False
    """A select picks an index."""


class Stage(Model):
    """The pure definition or an update, with its schedule."""

    calls: list[FuncCall] = []
    loops: list[Loop] = []
    """Innermost first."""
    splits: list[Split] = []
    specializations: list[Stage] = []
    """Only their schedules."""
    operations: int = 0
    """The arithmetic for one value, not counting that of indices. A `pow` counts as many."""
    accumulates: bool = False
    """It adds to its own last value, or takes a product, a minimum or a maximum with it."""
    races: bool = False
    atomic: bool = False
    prefetches: bool = False
    reduced_lanes: int = 0
    """The lanes that the untraced code adds up as one vector. A trace has them one by one."""

    def loop(self, var: str) -> Loop | None:
        return next((loop for loop in self.loops if loop.var == var), None)

    def period(self, var: str) -> int:
        """How much of a variable one iteration of the outermost loop made from it covers."""
        period = 1
        for split in self.splits:
            if split.kind != "fuse" and split.old == var:
                period, var = period * (split.factor or 1), split.outer
        return period

    def variants(self) -> Iterator[Stage]:
        """This stage, and its specializations at any depth."""
        yield self
        for specialization in self.specializations:
            yield from specialization.variants()


class SourceLine(NamedTuple):
    place: str
    """As in `blur.py:12`."""
    text: str
    calls: tuple[str, ...] = ()
    """In a Func's own lines: the methods that were called on it, or `define`."""
    stages: tuple[tuple[str, int], ...] = ()
    """In a schedule's listing: each Func that the line schedules, with the stage or EVERY_STAGE."""


class ScheduledFunc(Model):
    """One Func or input, as defined and scheduled."""

    name: str
    role: str = "func"
    """input, func or output."""
    lines: list[SourceLine] = []
    """Those that define it, and then those that schedule it."""
    inlined: bool = False
    types: list[tuple[int, int]] = []
    """Halide's type code and bits of each Tuple element."""
    args: list[str] = []
    stages: list[Stage] = []
    only_loads: bool = False
    """The definition is a single call, as in a wrapper or a boundary condition."""
    infinities: list[str] = []
    """`inf` or `-inf`, if a definition has it written in, as the start of a maximum does."""
    extern: bool = False
    embedded: bool = False
    """An input that is a plain Buffer, not an ImageParam."""
    compute_at: Level | None = None
    """None where the schedule does not say."""
    store_at: Level | None = None
    hoist_at: Level | None = None
    memory_type: str = "Auto"
    memoized: bool = False
    asynchronous: bool = False
    storage_order: list[int] = []
    """Dimensions from innermost to outermost in memory."""
    alignments: list[int] = []
    copies: int = 1
    """More than one in a ring buffer."""
    unrolled: int | None = None
    """The copies of its store in the untraced code's busiest loop."""

    @property
    def all_stages(self) -> list[Stage]:
        return [variant for stage in self.stages for variant in stage.variants()]

    @property
    def callees(self) -> list[str]:
        return list(dict.fromkeys(call.func for stage in self.stages for call in stage.calls))

    @property
    def slides(self) -> bool:
        """Whether it is stored outside its compute level, as a sliding window is."""
        return self.store_at is not None and self.store_at != self.compute_at

    def line(self, about: str | tuple[str, ...] = "", required: bool = False) -> SourceLine | None:
        """The last of its lines with a call that starts with `about`, or else the last of all."""
        matching = [line for line in self.lines if any(e.startswith(about) for e in line.calls)]
        return next(reversed(matching if matching or required else self.lines), None)

    def place(self, about: str | tuple[str, ...] = "") -> str | None:
        line = self.line(about)
        return line.place if line else None

    @property
    def races(self) -> bool:
        return any(stage.races for stage in self.all_stages)

    @property
    def prefetches(self) -> bool:
        return any(stage.prefetches for stage in self.all_stages)

    @property
    def parallel(self) -> bool:
        return self.has_loop("parallel")

    def period(self, var: str) -> int:
        """The largest tile, strip or vector along one of its arguments, or 1."""
        return max((stage.period(var) for stage in self.all_stages), default=1)

    def has_loop(self, kind: str) -> bool:
        """`gpu` stands for all of its kinds."""
        return any(loop.kind.startswith(kind) for each in self.all_stages for loop in each.loops)


class Storage(Model):
    """What the untraced code allocates for a Func, in the run that is described."""

    heap_bytes: int | None = 0
    """The most at once."""
    stack_bytes: int | None = 0
    heap_allocations: int | None = 0
    extents: list[int] = []
    """For each dimension, its extent in memory where that is a constant, and otherwise 0."""
    lanes: int = 1
    """Inside a vectorized loop, each lane has storage of its own."""
    padded: bool = False
    """Halide added room, for a vector load that reaches past the end."""
    freed_after: str = ""
    """The Func at the end of whose Produce the storage is freed early."""
    elements_freed_after: list[str] = []
    """The same for each element of a Tuple, where they go at different times."""
