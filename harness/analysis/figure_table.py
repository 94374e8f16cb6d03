"""How each figure is labelled, spelled, ranked and gated. Every table and the gate read this.

To add a figure, give `Figures` or `FuncFigures` a field, and give it a row here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, Literal

from harness.reports.table import Column, Table
from harness.wording import UNKNOWN, byte_size, count, percent, ratio, shape


class Use(Flag):
    """Where a figure appears."""

    NOWHERE = 0
    SUMMARY = auto()
    """The line that `run`, `render` and `record` print for a run."""
    WORK = auto()
    """The first table of `stats`."""
    MEMORY = auto()
    """The second table of `stats`."""
    CODE = auto()
    """The third."""
    GPU = auto()
    """The table that takes the place of the second for a GPU schedule."""
    KERNEL = auto()
    """Of a `Kernel`, in `stats` and in baselines."""
    COMPARISON = auto()
    REAL = auto()
    """A comparison adds it at the real size."""
    LESSON = auto()
    REAL_LESSON = auto()
    """A lesson adds it at the real size."""
    LESSON_FUNCS = auto()
    GATE = auto()
    """Baselines hold it, in total and for each Func that has it."""


@dataclass(frozen=True)
class Figure:
    key: str
    """Its attribute of `Figures` or `FuncFigures`, with a dot for an attribute of that."""
    label: str
    format: Callable[[Any], str]
    better: Literal["lower", "higher"] | None = None
    uses: Use = Use.NOWHERE
    best: str = ""
    """What a lesson calls the schedule that wins on it."""
    hidden_if_zero: bool = False
    """A table leaves it out where no row has any."""
    can_overshoot: bool = False
    """Going its better way may also slow a pipeline, as a task for each vector does."""

    @property
    def surely_better(self) -> Literal["lower", "higher"] | None:
        return None if self.can_overshoot else self.better

    def value(self, figures: object) -> Any:
        """The value in a run's or a Func's figures, or None where it is unknown."""
        for name in self.key.split("."):
            figures = (
                figures.get(name) if isinstance(figures, dict) else getattr(figures, name, None)
            )
        return figures

    def spell(self, value: Any) -> str:
        return UNKNOWN if value is None else self.format(value)

    def text(self, figures: object) -> str:
        """The value for a table: a dash if it is unknown, and blank if these have no such field."""
        applies = hasattr(figures, self.key.partition(".")[0])
        return self.spell(self.value(figures)) if applies else ""

    def column(self, rows: Sequence[object]) -> Column:
        """Its column in a table of these runs', Funcs' or kernels' figures."""
        return Column(self.label, [*map(self.text, rows)], [*map(self.value, rows)], self.key)

    def best_of(self, values: Sequence[Any], barred: Set[int] = frozenset()) -> list[int]:
        """The places of the best value, among those not barred. None wins where all are equal."""
        known = {row: value for row, value in enumerate(values) if value is not None}
        eligible = {row: value for row, value in known.items() if row not in barred}
        rivals = eligible if len(eligible) > 1 else known
        if self.better is None or len(set(rivals.values())) < 2 or not eligible:
            return []
        best = (min if self.better == "lower" else max)(eligible.values())
        return [row for row, value in eligible.items() if value == best]


def _ranges(bounds: list[tuple[int, int]]) -> str:
    return ", ".join(f"{low}..{high}" for low, high in bounds)


SUMMARY, WORK, MEMORY, COMPARISON = Use.SUMMARY, Use.WORK, Use.MEMORY, Use.COMPARISON
LESSON, LESSON_FUNCS, GATE = Use.LESSON, Use.LESSON_FUNCS, Use.GATE
CODE, REAL, GPU, KERNEL = Use.CODE, Use.REAL, Use.GPU, Use.KERNEL
_TOTALS = SUMMARY | COMPARISON | LESSON
_OF_GPU_FUNCS = GPU | LESSON_FUNCS | GATE
_ACCESSES: dict[str, Literal["lower"] | None] = {
    "dense": None,
    "strided": "lower",
    "broadcast": None,
    "gather": "lower",
}

# Tables have their columns in this order.
# fmt: off
_ROWS = (
    Figure("stores", "stores", count, "lower", _TOTALS | WORK | LESSON_FUNCS | GATE),
    Figure("inlined_calls", "inlined calls", count, "lower", _TOTALS | GATE, hidden_if_zero=True),
    Figure("calls", "calls", count, "lower", GATE),
    Figure("loads", "loads", count, "lower", _TOTALS | WORK | LESSON_FUNCS | GATE),
    Figure("points", "points", count, None, WORK | GATE),
    Figure("recomputed", "recomputed", count, "lower",
           SUMMARY | WORK | LESSON | LESSON_FUNCS | GATE, best="Least repeated work"),
    Figure("recompute_ratio", "recompute", ratio, "lower", WORK | COMPARISON),
    Figure("updates", "updates", count, None, WORK | LESSON_FUNCS | GATE),
    Figure("unused", "unused", count, "lower", WORK | GATE),
    Figure("type", "type", str, None, GATE),
    Figure("inlined", "inlined", str, None, GATE),
    Figure("size", "size", shape),
    Figure("storage", "storage", shape),
    Figure("bounds", "bounds", _ranges, None, MEMORY | GATE),
    Figure("peak_heap_bytes", "heap", byte_size, "lower", MEMORY | GATE),
    Figure("peak_stack_bytes", "stack", byte_size, "lower", MEMORY | GATE),
    Figure("peak_bytes", "peak memory", byte_size, "lower", _TOTALS, best="Least memory"),
    Figure("distance.median", "wait p50", count, None, MEMORY),
    Figure("distance.p95", "wait p95", count, None, MEMORY),
    Figure("cache_bytes", "cache", byte_size, None, GATE),
    Figure("cache_misses", "cache misses", count, "lower",
           MEMORY | COMPARISON | LESSON | LESSON_FUNCS | GATE, best="Fewest cache misses"),
    Figure("conflict_misses", "conflict misses", count, "lower", MEMORY | REAL,
           hidden_if_zero=True),
    Figure("second_level_misses", "L2 misses", count, "lower", MEMORY | REAL | GATE),
    Figure("page_misses", "page misses", count, "lower", MEMORY | REAL),
    Figure("contended_stores", "contended stores", count, "lower", MEMORY | REAL,
           hidden_if_zero=True),
    Figure("allocations", "allocations", count, "lower", MEMORY | REAL | GATE),
    Figure("instructions", "instructions", count, "lower", CODE | REAL, hidden_if_zero=True),
    Figure("spills", "spills", count, "lower", REAL),
    Figure("lane_moves", "lane moves", count, "lower", REAL, hidden_if_zero=True),
    Figure("atomics", "atomics", count, "lower", REAL, hidden_if_zero=True),
    Figure("statements", "statements", count, "lower", CODE | REAL | Use.REAL_LESSON | GATE),
    Figure("vector_share", "in vectors", percent, "higher", CODE | LESSON | REAL | GATE,
           can_overshoot=True),
    Figure("vector_width", "lanes", count, "higher", CODE | GATE, can_overshoot=True),
    *(Figure(f"vector_accesses.{each}", each, count, better, CODE | GATE, hidden_if_zero=True)
      for each, better in _ACCESSES.items()),
    Figure("unrolled", "unrolled", count, None, CODE),
    Figure("parallel_tasks", "tasks", count, "higher", _TOTALS | CODE | GATE,
           best="Most parallel tasks", can_overshoot=True),
    Figure("work_per_task", "work per task", lambda work: count(round(work)), None, CODE | REAL,
           hidden_if_zero=True),
    Figure("time_share", "time", percent, None, CODE, hidden_if_zero=True),
    Figure("time_shared_with", "together with", ", ".join, None, CODE, hidden_if_zero=True),
    Figure("task_balance", "balance", ratio, "higher", GATE),
    Figure("serial_share", "serial share", percent, "lower", GATE),
    Figure("sectors", "sectors", count, "lower", _TOTALS | GATE, best="Fewest sectors",
           hidden_if_zero=True),
    Figure("gpu.memory", "memory", str, None, _OF_GPU_FUNCS, hidden_if_zero=True),
    *(Figure(f"gpu.sectors_per_{each}", f"sectors per {each}", "{:.3g}".format, "lower",
             _OF_GPU_FUNCS, hidden_if_zero=True) for each in ("load", "store")),
    Figure("gpu.bank_conflict_ways", "bank ways", count, "lower", _OF_GPU_FUNCS,
           hidden_if_zero=True),
    Figure("most_bank_conflict_ways", "bank ways", count, "lower", COMPARISON | LESSON,
           hidden_if_zero=True),
    Figure("launches", "launches", count, "lower", KERNEL),
    Figure("blocks", "blocks", shape, None, KERNEL),
    Figure("threads", "threads", shape, None, KERNEL),
    Figure("shared_bytes", "shared", byte_size, "lower", KERNEL),
    Figure("idle_share", "idle", percent, "lower", KERNEL),
)
# fmt: on
FIGURES = {figure.key: figure for figure in _ROWS}
OF_THE_TRACED_PART = {
    *("unused", "sectors", "contended_stores"),
    *("cache_misses", "conflict_misses", "second_level_misses", "page_misses"),
}
"""The counts that need a trace, and so may be of only a part of the real size."""


def figures_for(use: Use) -> list[Figure]:
    return [figure for figure in _ROWS if use & figure.uses]


def columns_for(use: Use, rows: Iterable[object]) -> list[Figure]:
    """The figures worth a column in a table of these runs' or Funcs' figures."""
    rows = list(rows)
    return [
        figure
        for figure in figures_for(use)
        if not figure.hidden_if_zero or any(map(figure.value, rows))
    ]


def table_of(use: Use, rows: Sequence[object], words: Mapping[str, Sequence[str]]) -> Table:
    """A row for each of these figures, which starts with the columns of words, by label."""
    leading = [Column(label, cells) for label, cells in words.items()]
    return Table([*leading, *(figure.column(rows) for figure in columns_for(use, rows))])
