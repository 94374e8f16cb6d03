"""The figures of a run. `docs/figures.md` defines each. None is a figure the trace cannot give."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from markupsafe import Markup

from harness import wording
from harness.analysis.dataflow import Edge
from harness.analysis.figure_table import FIGURES
from harness.analysis.provenance import Nonfinite
from harness.analysis.reuse import Distance
from harness.reports.table import Column, Table
from harness.schedule.editing import Edit
from harness.schedule.machine_code import HotLoop

_IN_A_NOTEBOOK = (
    *("stores", "calls", "loads", "points", "recomputed", "storage", "peak_bytes"),
    *("cache_misses", "vector_share", "parallel_tasks"),
)


@dataclass(frozen=True)
class CacheLevel:
    bytes: int
    misses: int


@dataclass
class Diagnosis:
    func: str
    cause: str
    text: str
    suggestion: str
    """The `suggestions`, one to a line."""
    line: str | None
    """Where the user's code schedules the Func, as in `blur.py:12`."""
    share: float
    """About how much of the run's cost is at stake."""
    suggestions: list[str] = field(default_factory=list)
    """The statements of its fix, in the user's own names and language. There may be none."""
    replaces: list[str] = field(default_factory=list)
    """The calls in the user's schedule that those take the place of."""
    edit: Edit = field(default_factory=Edit)
    """The same fix, as directives."""

    @property
    def with_deletions(self) -> str:
        """The text, for a page that shows the `suggestion` beside it."""
        deletions = f" Delete {_in_one_line(self.replaces)} first." if self.replaces else ""
        return self.text + deletions

    def __str__(self) -> str:
        place = f" ({self.line})" if self.line else ""
        new, old = _in_one_line(self.suggestions), _in_one_line(self.replaces)
        advice = (f" Try: {new}" if new else "") + (f", in place of {old}" if old else "")
        return f"{self.text.removesuffix('.')}{place}.{advice}"


def _in_one_line(statements: list[str]) -> str:
    """Those of C++ have their semicolons already."""
    return "; ".join(each.removesuffix(";") for each in statements)


@dataclass
class Kernel:
    func: str
    stage: int
    blocks: list[int] | None
    threads: list[int] | None
    shared_bytes: int | None
    idle_share: float | None
    launches: int | None

    @property
    def title(self) -> str:
        return self.func + (f".update({self.stage - 1})" if self.stage else "")


@dataclass
class GpuFigures:
    memory: str
    """global, shared or register."""
    sectors_per_load: float | None = None
    sectors_per_store: float | None = None
    bank_conflict_ways: int | None = None
    worst_access: list[int] | None = None
    """The bytes that its costliest access by a warp starts at, from the start of its storage."""


@dataclass(kw_only=True)
class Costs:
    """The figures that both a Func and a whole run have."""

    stores: int | None = None
    loads: int | None = None
    points: int | None = None
    recomputed: int | None = None
    updates: int | None = None
    recompute_ratio: float | None = None
    unused: int | None = None
    statements: int | None = None
    """Stores, with a vector's lanes and a Tuple's elements taken as one."""
    instructions: int | None = None
    vector_share: float | None = None
    vector_width: int | None = None
    vector_accesses: dict[str, int] | None = None
    """How many vector loads and stores are dense, strided, broadcast or gather."""
    unrolled: int | None = None
    """The copies of the store in the busiest loop."""
    peak_heap_bytes: int | None = None
    peak_stack_bytes: int | None = None
    allocations: int | None = None
    distance: Distance | None = None
    cache_misses: int | None = None
    conflict_misses: int | None = None
    page_misses: int | None = None
    contended_stores: int | None = None
    cache_levels: list[CacheLevel] | None = None
    parallel_tasks: int | None = None
    work_per_task: float | None = None

    @property
    def second_level_misses(self) -> int | None:
        return self.cache_levels[1].misses if self.cache_levels else None


@dataclass
class FuncFigures(Costs):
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
    stored_again: int | None = None
    """Stores to a cell that had one before, whichever definition made them."""
    bounds: list[tuple[int, int]] | None = None
    storage: list[int] | None = None
    """The extents of its largest allocation."""
    lanes: int | None = None
    """The copies of that storage: inside a vectorized loop, each lane has its own."""
    folded: bool | None = None
    tasks_per_loop: float | None = None
    serial_stores: int | None = None
    """Those outside any parallel loop."""
    recomputed_by: dict[str, int] | None = None
    hot_loop: HotLoop | None = None
    cost_share: float | None = None
    """Its share of the run's operations, with those of what is inlined into it."""
    time_share: float | None = None
    time_shared_with: list[str] | None = None
    """The Funcs that `compute_with` fuses with it. `time_share` is that of them all together."""
    gpu: GpuFigures | None = None

    @property
    def peak_bytes(self) -> int | None:
        if self.peak_heap_bytes is None or self.peak_stack_bytes is None:
            return None
        return max(self.peak_heap_bytes, self.peak_stack_bytes)


@dataclass
class Figures(Costs):
    pipeline: str
    schedule: str | None
    size: list[int] | None
    complete: bool
    incomplete_because: list[str]
    full_size: list[int] | None = None
    """For figures at the real size: that size, of which `size` is the part that was traced."""
    traced_share: float | None = None
    """That part's share of the loads and stores."""
    part_stands_for_whole: bool | None = None
    """The part uses the caches as the whole does."""
    too_slow: bool = False
    """The counts show that an untraced run cannot end within the time limit."""
    target: str | None = None
    """What the machine code is for."""
    spills: int | None = None
    """All that the hot loops execute, as are the next two."""
    lane_moves: int | None = None
    atomics: int | None = None
    inlined_calls: int | None = None
    peak_bytes: int | None = None
    """Heap and stack together, at the moment when their sum is largest."""
    cache_bytes: int | None = None
    task_balance: float | None = None
    serial_share: float | None = None
    kernels: list[Kernel] | None = None
    """Of a GPU schedule, in the order of their first launches."""
    sectors: int | None = None
    """Those that all the warps' accesses to global memory touch."""
    first_nonfinite: Nonfinite | None = None
    funcs: dict[str, FuncFigures] = field(default_factory=dict)
    dataflow: list[Edge] | None = None
    identical_runs: int = 1
    compile_seconds: float | None = None
    """Under `record`, as is the next: what the script itself spent at this line."""
    run_seconds: float | None = None
    float_operations: int | None = None
    seconds: float | None = None
    """At the real size, as are the next two: the median time of an untraced run."""
    floor_seconds: float | None = None
    """That of a pipeline which only reads the same inputs and writes the same outputs."""
    float_peak_share: float | None = None
    """Its float operations a second, as a share of the most that this machine was seen to do."""
    diagnoses: list[Diagnosis] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    """Plain sentences on what the figures show."""
    remarks: list[str] = field(default_factory=list)
    """What else to know before trusting them, such as that Halide enlarged the output."""

    @property
    def most_bank_conflict_ways(self) -> int | None:
        ways = (func.gpu.bank_conflict_ways for func in self.funcs.values() if func.gpu)
        return max(filter(None, ways), default=None)

    @property
    def title(self) -> str:
        return f"{self.pipeline} / {self.schedule}" if self.schedule else self.pipeline

    @property
    def time_shares(self) -> dict[str, float]:
        """Those that are known. Fused Funcs have one between them, as `a + b`."""
        return {
            " + ".join(sorted([name, *(func.time_shared_with or ())])): func.time_share
            for name, func in self.funcs.items()
            if func.time_share is not None
        }

    @property
    def headroom(self) -> str | None:
        """How its time stands to the machine's limits, as the end of a sentence."""
        if not (self.seconds and self.floor_seconds):
            return None
        text = (
            f"{wording.times(self.seconds / self.floor_seconds)} times the "
            f"{wording.duration(self.floor_seconds)} that just reading and writing its data takes"
        )
        # Floats that only fill a small table say nothing of the run.
        if self.float_peak_share and 10 * (self.float_operations or 0) >= (self.stores or 0):
            share = wording.percent(self.float_peak_share)
            text += f", and runs at {share} of this machine's peak for floats"
        return f"{text}."

    @property
    def caveats(self) -> list[str]:
        """Why the figures are incomplete, and what else to know before trusting them."""
        caveats = [*(f"Incomplete. {gap}" for gap in self.incomplete_because), *self.remarks]
        is_whole = self.full_size in (None, self.size) or self.too_slow
        return caveats if is_whole else [*caveats, self._of_the_part()]

    def _of_the_part(self) -> str:
        needy = "Cache misses, waits" if self.kernels is None else "Sectors, launches"
        if self.size is None:
            return f"Even a part is too much to trace. {needy} and unused values need a trace."
        unlike = "" if self.part_stands_for_whole else ", which uses the caches unlike the whole"
        return (
            f"{needy} and unused values are of a traced part, {wording.shape(self.size)}{unlike}."
        )

    def _repr_html_(self) -> str:
        rows = [*self.funcs.values(), self]
        columns = [FIGURES[key].column(rows) for key in _IN_A_NOTEBOOK]
        table = Table([Column("Func", [*self.funcs, "total"]), *columns])
        heading = Markup("<p><b>{}</b>, {}</p>").format(self.title, FIGURES["size"].text(self))
        sentences = [*self.caveats, *map(str, self.diagnoses)]
        paragraphs = map(Markup("<p>{}</p>").format, sentences)
        # As Markup, it would escape any HTML that is joined to it.
        return "".join([heading, table.html(), *paragraphs])


def total(figures: Iterable[int | None]) -> int | None:
    """Unknown if any part is."""
    known = list(figures)
    return None if None in known else sum(filter(None, known))
