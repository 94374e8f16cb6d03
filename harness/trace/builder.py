"""Collects the events of one run into a Trace."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

from harness import wording
from harness.errors import BadInput, LimitPassed
from harness.limits import MAX_DIMENSIONS, MAX_NESTING, Limits
from harness.native import Array, with_room
from harness.schedule.model import Model
from harness.schedule.names import plain_names
from harness.trace import events as kinds
from harness.trace import indexer, lanes, notes
from harness.trace.adapter import format1, format2, guesses
from harness.trace.catalog import Catalog
from harness.trace.cells import CellTable
from harness.trace.events import Events, Label
from harness.trace.model import Repeats, Trace, TracedFunc
from harness.trace.rows import ROW, Chunk
from harness.trace.spool import RowSpool

_MARKER = re.compile(
    rf"{notes.PREFIX}\d+ (task|end-task|where|kept|stage|allocate|free)(?: (\d{{1,9}}))?"
)
# The kind of each marker, and the fewest coordinates that it has.
_MARKERS = {
    "task": (kinds.BEGIN_TASK, 2),
    "end-task": (kinds.END_TASK, 0),
    "stage": (kinds.STAGE, 0),
    "kept": (kinds.KEPT, 0),
    "where": (kinds.WHERE, 0),
    "allocate": (kinds.ALLOCATE, 3),
    "free": (kinds.FREE, 3),
}
_TASKS = {kinds.BEGIN_TASK: 2, kinds.END_TASK: 0}
_LAST_STAGE = 255


class Observer(Protocol):
    def add(self, chunk: Chunk, cells: CellTable) -> None: ...


Observe = Callable[[Trace], Observer]
"""Gets a run's notes, before any of its rows."""


class TraceBuilder:
    def __init__(self, name: str, limits: Limits, observe: Observe | None = None) -> None:
        self._observe = observe
        self._observer: Observer | None = None
        self.name = name
        self.gaps: list[str] = []
        self._limits = limits
        self._catalog = Catalog()
        self._rows = RowSpool()
        self._cells = CellTable.empty()
        self._masking = np.zeros(1, guesses.MASKING)
        self._state = indexer.State(
            np.zeros(1, indexer.RUN_STATE),
            np.zeros(1, indexer.FUNC_STATE),
            np.empty(MAX_NESTING, indexer.OPEN_PRODUCE),
            np.zeros(0, np.int32),
            np.zeros(0, np.int64),
        )
        self._state.run["first_nonfinite"] = self._state.run["suspect"] = -1
        self._prepared = 0
        self._kept_values = self._cut_values = 0

    @staticmethod
    def of_notes(known: Iterable[Model]) -> Trace:
        """A run that was only described."""
        builder = TraceBuilder("", Limits())
        builder._catalog.version = notes.VERSION
        for note in known:
            builder._catalog.add(note)
        builder._prepare_funcs()
        return builder.finish()

    def add(self, events: Events) -> None:
        """Take events that all belong to this run."""
        for at in events.places_of(_is_note):
            self._catalog.read_tag(events.labels[events.table[at]["label"]])

        labels = np.zeros(len(events.labels), indexer.RESOLVED_LABEL)
        labels["kind"] = kinds.IGNORED
        for number in np.flatnonzero(events.lanes_by_label).tolist():
            self._resolve(events.labels[number], labels[number])
        self._prepare_funcs()
        events = self._within_budget(events, labels)
        if len(events.table):
            self._index(events, labels)

    def _resolve(self, label: Label, resolved: np.void) -> None:
        marker = _MARKER.fullmatch(label.tag) if label.kind == kinds.TAG else None
        kind, fewest = _MARKERS[marker[1]] if marker else (label.kind, _TASKS.get(label.kind, 0))
        if kind <= kinds.END_CONSUME:
            func = self._catalog.func_of(label)
            resolved["func"] = func.index
            if kind <= kinds.STORE:
                value_type = func.types[label.element]
                resolved["element"], resolved["kept_as"] = label.element, value_type.kept_as
                resolved["read_as"] = value_type.kept_as if label.bits else label.code
                resolved["is_bool"] = value_type.bits == 1
                resolved["evaluates"] = kind == kinds.STORE and label.tag in (
                    notes.EVALUATION_TAG,
                    notes.BLIND_TAG,
                )
                resolved["blind"] = label.tag == notes.BLIND_TAG
                resolved["embedded"] = self._catalog.is_never_masked(func)
        elif marker and kind in (kinds.STAGE, kinds.WHERE, kinds.KEPT):
            resolved["func"] = self._catalog.func(label.name).index
            resolved["stage"] = min(int(marker[2] or 0), _LAST_STAGE)
        elif not marker and kind not in _TASKS:
            return
        elif label.dimensions < fewest:
            raise BadInput("The trace is damaged: a task or allocation event lacks its numbers.")
        resolved["kind"], resolved["dimensions"] = kind, label.dimensions

    def _prepare_funcs(self) -> None:
        """Tell the kernels what is known of the Funcs that are new."""
        funcs = list(self._catalog.funcs.values())
        states = with_room(self._state.funcs, len(funcs))
        self._state = self._state._replace(funcs=states)
        self._masking = with_room(self._masking, len(funcs))
        states["elements"][: len(funcs)] = [max(len(func.types), 1) for func in funcs]
        states["per_lane"][: len(funcs)] = [bool(f.storage and f.storage.lanes > 1) for f in funcs]
        for func in funcs[self._prepared :]:
            state, masking, note = states[func.index], self._masking[func.index], func.note
            state["least"], state["most"] = np.inf, -np.inf
            if note is None:
                state["updates"] = guesses.MAY_UPDATE
                masking["loads"] = masking["stores"] = guesses.MAYBE
                continue
            for axis, arg in enumerate(note.args[:MAX_DIMENSIONS]):
                state["periods"][axis] = min(max(note.period(arg), 0), 1 << 30)
            signs = {"inf": indexer.PLUS, "-inf": indexer.MINUS}
            state["infinities"] = sum(signs.get(each, 0) for each in set(note.infinities))
            if isinstance(note, format1.FuncNote):
                updates = guesses.UPDATES if len(note.stages) > 1 else guesses.TOLD
                state["updates"] = guesses.ONLY_UPDATES if note.undefined else updates
                state["blends"], state["overshoots"] = note.blends, note.overshoots
                masking["loads"], masking["stores"] = note.masks_loads, note.masks_stores
                masking["period"] = min(max(note.lone_lane_period, 0), 1 << 30)
        self._prepared = len(funcs)

    def _within_budget(self, events: Events, labels: Array) -> Events:
        if self._limits.values is None:
            return events
        table = events.table
        totals = np.cumsum(table["lanes"] * (labels["kind"][table["label"]] <= kinds.STORE))
        room = -1 if self._cut_values else self._limits.values - self._kept_values
        kept = int(np.searchsorted(totals, room, side="right"))
        kept_values = int(totals[kept - 1]) if kept else 0
        self._kept_values += kept_values
        self._cut_values += int(totals[-1]) - kept_values
        return events.part(0, kept)

    def _index(self, events: Events, labels: Array) -> None:
        table = events.table
        columns = table, labels, events.coordinates, events.values
        count = int(events.lanes_by_label.sum())
        if count > len(table) or labels["is_bool"].any():
            lanes.unpack(*columns, not self._catalog.run.hooked)
        if self._catalog.version < 2:
            guesses.guess_masks(*columns, self._masking, np.empty(count, np.int32))
        elif labels["dimensions"][labels["kind"] == kinds.STAGE].any():
            lanes.apply_masks(*columns)

        widest = max((func.dimensions or 0 for func in self._catalog.funcs.values()), default=0)
        self._cells = self._cells.with_room(count, widest)
        state, size = self._state, self._cells.size
        remembered = size + count if guesses.UPDATES in state.funcs["updates"] else 0
        self._state = state._replace(
            stamps=with_room(state.stamps, size + count, size),
            pure_values=with_room(state.pure_values, remembered, size),
        )
        # An event may also close a Produce that Halide skipped.
        rows, boxes = np.empty(count + len(table), ROW), np.empty(4 * widest * len(table), np.int32)
        row_count, box_count = indexer.index_events(*columns, self._cells, self._state, rows, boxes)
        if row_count < 0:
            raise LimitPassed(
                f"More than the limit of {MAX_NESTING:,} Produce events are open at once. "
                "The trace may have lost its 'End produce' events."
            )
        # Scattered points cost more each, so count the room that they take as well.
        if max(self._cells.size, self._cells.capacity // 4) > self._limits.points:
            raise LimitPassed(
                f"The run touches more than the limit of {self._limits.points:,} points. "
                "Trace a smaller size, or raise the limit with --max-points."
            )
        if row_count:
            self._keep(Chunk(rows[:row_count], boxes[:box_count], self._rows.length))

    def _keep(self, chunk: Chunk) -> None:
        if self._observe:
            self._observer = self._observer or self._observe(self.finish())
            self._observer.add(chunk, self._cells)
        # The first NaN's chunk is always kept, to say where that came from.
        if self._observe and self._state.run[0]["first_nonfinite"] < chunk.start:
            self._rows.skip(len(chunk.rows))
        else:
            self._rows.append(chunk)

    def finish(self) -> Trace:
        self._rows.wait()
        catalog, run = self._catalog, self._state.run[0]
        funcs = list(catalog.funcs.values())
        states = self._state.funcs[: len(funcs)]
        if old := [func.note for func in funcs if isinstance(func.note, format2.NamedFuncNote)]:
            format2.upgrade(catalog.run, catalog.code, old)
        names = plain_names(catalog.funcs)
        names |= {name: each.shown for name, each in catalog.run.names.funcs.items()}
        for func, state in zip(funcs, states, strict=True):
            func.name = names[func.halide_name]
            self._summarize(func, state)
        _decide_what_was_traced(funcs, states, self.name)
        if catalog.version == 1:
            self._complete_format_1(funcs, states)
        # Without notes, only its updates show that a Func started from an infinity on purpose.
        starts = states["first_infinite_start"][states["stage_stores"][:, 1] == 0] - 1
        nonfinite = [row for row in [int(run["first_nonfinite"]), *starts.tolist()] if row >= 0]

        gaps = [*self.gaps]
        if catalog.failure:
            gaps.append(f"The pipeline failed: {catalog.failure}")
        if self._cut_values:
            gaps.append(
                f"The run was cut after {self._kept_values:,} of its "
                f"{self._kept_values + self._cut_values:,} loads and stores. "
                "--max-values raises this budget."
            )
        if lost := [func.name for func in funcs if func.unplaced]:
            gaps.append(
                f"Cannot place {int(states['unplaced'].sum()):,} loads and stores of "
                f"{wording.listing(lost)}: Halide loses coordinates where a vector's width is no "
                "power of two, or where it cuts a long line of text. `halide-viz run` and "
                "`halide-viz record` capture them exactly from Python."
            )
        remarks = [*catalog.remarks]
        if unknown := [f.name for f, s in zip(funcs, states, strict=True) if s["unknown_values"]]:
            remarks.append(
                f"The text lacks {wording.plural(int(states['unknown_values'].sum()), 'value')} of "
                f"{wording.listing(unknown)}: Halide prints no bfloat16, and cuts a line at "
                "4,094 bytes. The binary encoding has them."
            )
        if unknown := [func.name for func in funcs if func.lanes_unknown]:
            remarks.append(
                f"Halide computed {wording.listing(unknown)} for one vector lane at a time, and "
                "does not say which. So waits, unused values and cache misses are unknown there."
            )
        asynchronous = any(func.note and func.note.asynchronous for func in funcs)
        outputs = [func.name for func in funcs if func.role == "output"]
        return Trace(
            name=catalog.run.pipeline or next(iter(outputs), self.name),
            funcs=funcs,
            rows=self._rows,
            cells=self._cells.closed(),
            note=catalog.run,
            code=catalog.code,
            memory=catalog.memory,
            counts=catalog.counts,
            version=catalog.version,
            gaps=gaps,
            remarks=remarks,
            tasks=int(run["tasks"]),
            stage_statements=states["stage_statements"].copy(),
            interleaved=asynchronous or bool(run["interleaved"]),
            first_nonfinite=min(nonfinite, default=None),
            failure=catalog.failure,
        )

    def _complete_format_1(self, funcs: list[TracedFunc], states: Array) -> None:
        old = [each.note if isinstance(each.note, format1.FuncNote) else None for each in funcs]
        callers = [
            (note, int(state["stage_stores"][0]), int(state["stage_stores"][1]))
            for note, state in zip(old, states, strict=True)
            if note
        ]
        for func in (func for func in funcs if func.inlined):
            func.calls = format1.count_calls(func.halide_name, callers)
        if self._catalog.run.hooked:
            self._catalog.set_memory(format1.follow_memory(self._rows, old))

    @staticmethod
    def _summarize(func: TracedFunc, state: np.void) -> None:
        func.cells, func.unplaced = int(state["cells"]), int(state["unplaced"])
        func.staged = bool(state["produced"]) or func.note is not None
        func.realized, func.lanes_unknown = bool(state["realized"]), bool(state["lanes_unknown"])
        func.kept = int(state["kept"]) if state["selected"] else None
        func.largest_box = state["largest_box"][: func.dimensions or 0].tolist()
        if state["stores"]:
            func.stage_stores = state["stage_stores"][: max(len(func.stages), 2)].tolist()
        func.repeats = Repeats(*state["repeats"].tolist())
        if func.cells:
            bounds = zip(state["low"].tolist(), state["high"].tolist(), strict=True)
            func.bounds = list(bounds)[: func.dimensions]
        ranges = list(zip(state["least"].tolist(), state["most"].tolist(), strict=True))
        func.value_ranges = [
            _value_range(*ranges[2 * at : 2 * at + 2]) for at in range(len(func.types))
        ]


def _is_note(label: Label) -> bool:
    return label.kind == kinds.TAG and not _MARKER.fullmatch(label.tag)


def _value_range(pure: tuple[float, float], updated: tuple[float, float]) -> tuple[float, float]:
    """A reduction may start from its type's extreme, which must not flatten the scale."""
    least, most = updated if updated[0] <= updated[1] else pure
    if least > most:
        return 0.0, 0.0
    reach = 4 * max(most - least, abs(least), abs(most), 1)
    near = [each for each in pure if least - reach <= each <= most + reach and math.isfinite(each)]
    return min([least, *near]), max([most, *near])


def _decide_what_was_traced(funcs: list[TracedFunc], states: Array, pipeline: str) -> None:
    """Set each Func's role and counts. Without notes, no events may mean that tracing was off."""
    loads_traced = bool(states["loads"].any())
    stored = [func for func, state in zip(funcs, states, strict=True) if state["stores"]]
    # Halide names a pipeline after its output, with `_` for other punctuation.
    named = [func for func in stored if _as_identifier(func.halide_name) == pipeline]
    last_stored = named or stored[-1:]
    read_unseen = {name for f in funcs if f.note and f.note.extern for name in f.callees}
    for func, state in zip(funcs, states, strict=True):
        loads, stores = int(state["loads"]), int(state["stores"])
        if func.note:
            func.role = func.note.role
            if func.inlined:
                func.calls = int(state["calls"])
            else:
                func.loads = None if func.halide_name in read_unseen else loads
                func.stores = None if func.note.extern else stores
        elif not stores and not func.realized and not func.staged:
            func.role, func.loads, func.stores = "input", loads, 0
        else:
            func.role = "output" if func in last_stored else "func"
            func.stores = stores or None
            func.loads = loads if loads or (loads_traced and func.role == "output") else None


def _as_identifier(name: str) -> str:
    return "".join(char if char.isascii() and char.isalnum() else "_" for char in name)
