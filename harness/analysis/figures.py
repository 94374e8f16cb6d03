"""The figures of a run. `docs/figures.md` defines each. None is a figure the trace cannot give."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.analysis.dataflow import Edge
from harness.analysis.provenance import Nonfinite
from harness.analysis.reuse import Distance


@dataclass
class FuncFigures:
    role: str
    """input, func or output."""
    type: str | None
    inlined: bool
    calls: int | None = None
    """For an inlined Func: the values that were computed of it."""
    computes: bool | None = None
    """For an inlined Func: it does more than pass a value on, as a wrapper does."""
    may_repeat: bool | None = None
    """For an inlined Func in a trace of format 1: it may compute a point again, unseen."""
    stores: int | None = None
    loads: int | None = None
    points: int | None = None
    recomputed: int | None = None
    updates: int | None = None
    stored_again: int | None = None
    """Stores to a cell that had one before, whichever definition made them."""
    recompute_ratio: float | None = None
    unused: int | None = None
    bounds: list[tuple[int, int]] | None = None
    vector_share: float | None = None
    vector_width: int | None = None
    peak_heap_bytes: int | None = None
    peak_stack_bytes: int | None = None
    storage: list[int] | None = None
    """The extents of its largest allocation."""
    lanes: int | None = None
    """The copies of that storage: inside a vectorized loop, each lane has its own."""
    folded: bool | None = None
    distance: Distance | None = None
    cache_misses: int | None = None

    @property
    def peak_bytes(self) -> int | None:
        if self.peak_heap_bytes is None or self.peak_stack_bytes is None:
            return None
        return max(self.peak_heap_bytes, self.peak_stack_bytes)


@dataclass
class Figures:
    pipeline: str
    schedule: str | None
    size: list[int] | None
    complete: bool
    incomplete_because: list[str]
    stores: int | None = None
    loads: int | None = None
    points: int | None = None
    recomputed: int | None = None
    updates: int | None = None
    inlined_calls: int | None = None
    recompute_ratio: float | None = None
    unused: int | None = None
    vector_share: float | None = None
    vector_width: int | None = None
    peak_heap_bytes: int | None = None
    peak_stack_bytes: int | None = None
    peak_bytes: int | None = None
    """Heap and stack together, at the moment when their sum is largest."""
    distance: Distance | None = None
    cache_bytes: int | None = None
    cache_misses: int | None = None
    parallel_tasks: int | None = None
    task_balance: float | None = None
    serial_share: float | None = None
    first_nonfinite: Nonfinite | None = None
    funcs: dict[str, FuncFigures] = field(default_factory=dict)
    dataflow: list[Edge] | None = None
    findings: list[str] = field(default_factory=list)
    """Plain sentences on what the figures show."""
    remarks: list[str] = field(default_factory=list)
    """What else to know before trusting them, such as that Halide enlarged the output."""

    @property
    def title(self) -> str:
        return f"{self.pipeline} / {self.schedule}" if self.schedule else self.pipeline
