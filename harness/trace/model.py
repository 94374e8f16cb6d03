"""One run of one pipeline, as every analysis and picture sees it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.errors import unknown_name
from harness.native import Array
from harness.schedule.counts import CountsNote
from harness.schedule.model import ScheduledFunc, Stage, Storage
from harness.schedule.names import Names
from harness.trace import events as kinds
from harness.trace.cells import CellTable
from harness.trace.notes import BufferNote, CodeNote, MemoryNote, RunNote
from harness.trace.spool import RowSpool

STORE_KINDS = (kinds.STORE, kinds.RECOMPUTE, kinds.UPDATE)
EVALUATION_KINDS = (kinds.EVALUATE, kinds.RE_EVALUATE)


class ValueType(NamedTuple):
    code: int
    bits: int
    """0 where a text trace does not say."""

    @property
    def kept_as(self) -> int:
        """Whether rows hold such a value as INT, UINT or FLOAT."""
        if self.code in (kinds.FLOAT, kinds.BFLOAT) or not self.bits:
            return kinds.FLOAT
        return kinds.INT if self.code == kinds.INT else kinds.UINT

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    @property
    def name(self) -> str | None:
        if not self.bits or self.code not in range(len(kinds.TYPE_NAMES)):
            return None
        return "bool" if self.bits == 1 else f"{kinds.TYPE_NAMES[self.code]}{self.bits}"


UNTYPED = ValueType(kinds.FLOAT, 0)


class Repeats(NamedTuple):
    """A Func's recomputed stores, by where the point lay and when it was stored before."""

    in_tail: int = 0
    """In the same Produce, or outside the box of this one or of the earlier one."""
    too_wide: int = 0
    """Outside a box that is narrower than the Func's own split."""
    in_realization: int = 0
    """By an earlier Produce into the same storage."""
    elsewhere: int = 0


@dataclass
class TracedFunc:
    """A Func or an input of a run."""

    index: int
    halide_name: str
    name: str = ""
    """Halide's name without the suffix that makes it unique in a process."""
    role: str = "func"
    """input, func or output."""
    dimensions: int | None = None
    types: list[ValueType] = field(default_factory=list)
    bounds: list[tuple[int, int]] | None = None
    """The lowest and highest coordinate that could be placed, in each dimension."""
    value_ranges: list[tuple[float, float]] = field(default_factory=list)
    cells: int = 0
    loads: int | None = None
    """None where the trace does not hold them, as for stores."""
    stores: int | None = None
    calls: int | None = None
    """The evaluations of an inlined Func."""
    repeats: Repeats = Repeats()  # noqa: RUF009 - immutable
    stage_stores: list[int] = field(default_factory=list)
    largest_box: list[int] = field(default_factory=list)
    """For each dimension: the most that one Produce covered."""
    kept: int | None = None
    """If only one side of a select reads it: how many times that side was taken."""
    unplaced: int = 0
    """Loads and stores whose coordinates were lost."""
    lanes_unknown: bool = False
    """It has storage for each lane, and Halide ran a statement for one lane at a time."""
    staged: bool = False
    """Produce events tell recomputation from updates."""
    realized: bool = False
    note: ScheduledFunc | None = None
    storage: Storage | None = None
    buffer: BufferNote | None = None

    @property
    def inlined(self) -> bool:
        return self.note is not None and self.note.inlined

    @property
    def computes(self) -> bool:
        """Whether it does more than pass a value on, as an inlined `repeat_edge` does."""
        return not (self.note and self.note.inlined and self.note.only_loads)

    @property
    def stages(self) -> list[Stage]:
        return self.note.stages if self.note else []

    @property
    def callees(self) -> list[str]:
        return self.note.callees if self.note else []

    @property
    def extents(self) -> list[int]:
        return [high - low + 1 for low, high in self.bounds or []]

    @property
    def type_name(self) -> str | None:
        names = [value_type.name for value_type in self.types]
        if not names or None in names:
            return None
        return names[0] if len(names) == 1 else f"({', '.join(map(str, names))})"

    def number(self, row: np.void) -> int | float | None:
        """The value in one of this Func's rows."""
        kept_as, value = self.types[row["element"]].kept_as, int(row["value"])
        if value == kinds.UNKNOWN_VALUE:
            return None
        if kept_as == kinds.FLOAT:
            return float(row["real"])
        return value % 2**64 if kept_as == kinds.UINT else value


class Accesses(NamedTuple):
    """A Func's loads or stores, in the order that they happened."""

    coordinates: Array
    """A row for each access, in Halide's order of dimensions."""
    values: Array
    """In the Func's own type. Floats that the trace lost are NaN."""
    positions: Array
    """Each access's place in the whole run, to merge it with other Funcs'."""


@dataclass
class Trace:
    name: str
    """The pipeline's name."""
    number: int = 1
    """Its place among the runs of its file or program, from 1."""
    funcs: list[TracedFunc] = field(default_factory=list)
    """Numbered as in the rows: producers first, where the trace says."""
    rows: RowSpool = field(default_factory=RowSpool)
    cells: CellTable = field(default_factory=CellTable.empty)
    note: RunNote = field(default_factory=RunNote)
    code: CodeNote = field(default_factory=CodeNote)
    memory: MemoryNote | None = None
    counts: CountsNote | None = None
    version: int = 0
    """Of its notes, or 0 if it has none."""
    gaps: list[str] = field(default_factory=list)
    """Why the trace is incomplete. It is complete if there are none."""
    remarks: list[str] = field(default_factory=list)
    """What else a reader of its figures should know."""
    tasks: int = 0
    stage_statements: Array = field(init=False)
    """By Func and stage: stores, with a vector's lanes and a Tuple's elements taken as one."""
    interleaved: bool = False
    """Several threads wrote it at once, so the order of events is not one thread's."""
    first_nonfinite: int | None = None
    """The row of the first NaN or infinity stored."""
    failure: str | None = None

    @property
    def names(self) -> Names:
        return self.note.names

    @property
    def statements(self) -> int:
        return int(self.stage_statements.sum())

    @property
    def lanes_known(self) -> bool:
        return not any(func.lanes_unknown for func in self.funcs)

    def is_constant(self, func: TracedFunc) -> bool:
        """Whether it is inlined, and called only at constant coordinates. The compiler then works
        it out once, however often the trace has it.
        """
        stages = (stage for each in self.funcs for stage in each.stages)
        calls = [call for stage in stages for call in stage.calls if call.func == func.halide_name]
        return func.inlined and all(i and i.axis < 0 for call in calls for i in call.index)

    def func(self, name: str) -> TracedFunc:
        for func in self.funcs:
            if name == func.name:
                return func
        raise unknown_name("Func", name, [func.name for func in self.funcs])

    def stores(self, name: str, element: int = 0) -> Accesses:
        """Every store to a Func or one element of it. If it is inlined, every evaluation."""
        return self._accesses(self.func(name), element, STORE_KINDS + EVALUATION_KINDS)

    def loads(self, name: str, element: int = 0) -> Accesses:
        """Every load from a Func or input, or from one element of a Tuple."""
        return self._accesses(self.func(name), element, (kinds.LOAD,))

    def _accesses(self, func: TracedFunc, element: int, wanted: tuple[int, ...]) -> Accesses:
        parts = [np.zeros((3, 0), np.int64)]
        for rows, _, start in self.rows:
            mine = (rows["func"] == func.index) & (rows["element"] == element) & (rows["cell"] >= 0)
            at = np.flatnonzero(mine & np.isin(rows["kind"], wanted))
            at = at.repeat(1 + rows["again"][at].astype(int)) if wanted == (kinds.LOAD,) else at
            parts.append(np.array([rows["cell"][at], rows["value"][at], at + start]))
        cells, values, positions = np.hstack(parts)
        value_type = func.types[element] if element < len(func.types) else UNTYPED
        if value_type.kept_as == kinds.FLOAT:
            values = values.view(np.float64)
        if value_type.name and value_type.code <= kinds.FLOAT:
            with np.errstate(invalid="ignore"):
                values = values.astype(value_type.name)
        return Accesses(self.cells.coordinates(cells, func.dimensions or 0), values, positions)
