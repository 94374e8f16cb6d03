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

_MARKERS = {
    "task": kinds.BEGIN_TASK,
    "end-task": kinds.END_TASK,
    "stage": kinds.STAGE,
    "kept": kinds.KEPT,
    "where": kinds.WHERE,
    "allocate": kinds.ALLOCATE,
    "free": kinds.FREE,
}
_MARKER = re.compile(rf"{notes.PREFIX}\d+ ({'|'.join(_MARKERS)})(?: (\d{{1,9}}))?")
_FEWEST_COORDINATES = {kinds.BEGIN_TASK: 2, kinds.END_TASK: 0, kinds.ALLOCATE: 3, kinds.FREE: 3}
_LAST_STAGE = 255


class Observer(Protocol):
    def add(self, chunk: Chunk, cells: CellTable) -> None: ...


Observe = Callable[[Trace], Observer]
"""Gets a run's notes, before any of its rows."""


class TraceBuilder:
    def __init__(self, trace: Trace, limits: Limits, observe: Observe | None = None) -> None:
        self.trace, self._limits, self._observe = trace, limits, observe
        self._observer: Observer | None = None
        self._catalog = Catalog(trace)
        self._state = indexer.State.empty()
        self._described = self._kept_values = self._cut_values = 0

    @staticmethod
    def of_notes(known: Iterable[Model]) -> Trace:
        """A run that was only described."""
        builder = TraceBuilder(Trace("", version=notes.VERSION), Limits())
        for note in known:
            builder._catalog.add(note)
        builder._describe_funcs()
        return builder.finish()

    def add(self, events: Events) -> None:
        """Take events that all belong to this run."""
        tags = events.places_of(_is_note)
        for at in tags:
            self._catalog.read_tag(events.labels[events.table[at]["label"]])

        labels = np.zeros(len(events.labels), indexer.RESOLVED_LABEL)
        labels["kind"] = kinds.IGNORED
        for number in np.flatnonzero(events.lanes_by_label).tolist():
            self._resolve(events.labels[number], labels[number])
        self._describe_funcs(with_new_notes=bool(tags))
        events = self._within_budget(events, labels)
        if len(events.table):
            self._repair(events, labels)
            self._index(events, labels)

    def _resolve(self, label: Label, resolved: np.void) -> None:
        marker = _MARKER.fullmatch(label.tag) if label.kind == kinds.TAG else None
        kind = _MARKERS[marker[1]] if marker else label.kind
        if kind <= kinds.END_CONSUME:
            func = self._catalog.func_of(label)
            resolved["func"] = func.index
            if kind <= kinds.STORE:
                value_type = func.types[label.element]
                resolved["element"], resolved["kept_as"] = label.element, value_type.kept_as
                resolved["read_as"] = value_type.kept_as if label.bits else label.code
                resolved["is_bool"] = value_type.bits == 1
                resolved["evaluates"] = kind == kinds.STORE and label.tag in notes.EVALUATION_TAGS
                resolved["blind"] = label.tag == notes.BLIND_TAG
                resolved["embedded"] = self._catalog.is_never_masked(func)
        elif kind in _FEWEST_COORDINATES:
            if label.dimensions < _FEWEST_COORDINATES[kind]:
                raise BadInput("The trace is damaged: a task or allocation lacks its numbers.")
        elif marker:
            resolved["func"] = self._catalog.func(label.name).index
            resolved["stage"] = min(int(marker[2] or 0), _LAST_STAGE)
        else:
            return
        resolved["kind"], resolved["dimensions"] = kind, label.dimensions

    def _describe_funcs(self, with_new_notes: bool = True) -> None:
        """Tell the kernels what is known of each Func."""
        funcs, states = self.trace.funcs, with_room(self._state.funcs, len(self.trace.funcs))
        self._state = self._state._replace(funcs=states)
        fresh = states[self._described : len(funcs)]
        fresh["least"], fresh["most"] = np.inf, -np.inf
        self._described = len(funcs)
        states["elements"][: len(funcs)] = [max(len(func.types), 1) for func in funcs]
        for func in funcs if with_new_notes else ():
            state = states[func.index]
            state["per_lane"] = bool(func.storage and func.storage.lanes > 1)
            if note := func.note:
                for axis, arg in enumerate(note.args[:MAX_DIMENSIONS]):
                    state["periods"][axis] = min(max(note.period(arg), 0), 1 << 30)
                state["infinities"] = sum(indexer.SIGNS.get(e, 0) for e in set(note.infinities))
                state["intermediate"] = note.role == "func" and not (note.extern or note.memoized)
                state["updates"] = guesses.TOLD
            if isinstance(note, format1.FuncNote):
                note.guide(state)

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

    def _repair(self, events: Events, labels: Array) -> None:
        columns = events.table, labels, events.coordinates, events.values
        count = int(events.lanes_by_label.sum())
        if count > len(events.table) or labels["is_bool"].any():
            lanes.unpack(*columns, not self.trace.note.hooked)
        if self.trace.version < 2:
            guesses.guess_masks(*columns, self._state.funcs, np.empty(count, np.int32))
        elif labels["dimensions"][labels["kind"] == kinds.STAGE].any():
            lanes.apply_masks(*columns)

    def _index(self, events: Events, labels: Array) -> None:
        trace, table, count = self.trace, events.table, int(events.lanes_by_label.sum())
        widest = max((func.dimensions or 0 for func in trace.funcs), default=0)
        cells = trace.cells = trace.cells.with_room(count, widest)
        self._state = self._state.with_room(cells.size, count)
        # An event may also close a Produce that Halide skipped.
        rows, boxes = np.empty(count + len(table), ROW), np.empty(4 * widest * len(table), np.int32)
        row_count, box_count = indexer.index_events(
            table, labels, events.coordinates, events.values, cells, self._state, rows, boxes
        )
        if row_count < 0:
            raise LimitPassed(
                f"More than the limit of {MAX_NESTING:,} Produce events are open at once. "
                "The trace may have lost its 'End produce' events."
            )
        # Scattered points cost more each, so count the room that they take as well.
        if max(cells.size, cells.capacity // 4) > self._limits.points:
            raise LimitPassed(
                f"The run touches more than the limit of {self._limits.points:,} points. "
                "Trace a smaller size, or raise the limit with --max-points."
            )
        if row_count:
            self._keep(Chunk(rows[:row_count], boxes[:box_count], trace.rows.length))

    def _keep(self, chunk: Chunk) -> None:
        if self._observe:
            self._observer = self._observer or self._observe(self._summarized())
            self._observer.add(chunk, self.trace.cells)
        # The first NaN's chunk is always kept, to say where that came from.
        if self._observe and self._state.run[0]["first_nonfinite"] < chunk.start:
            self.trace.rows.length += len(chunk.rows)
        else:
            self.trace.rows.append(chunk)

    def _summarized(self) -> Trace:
        """The trace, with what the kernels have found so far."""
        trace, run = self.trace, self._state.run[0]
        states = self._state.funcs[: len(trace.funcs)]
        names = plain_names(func.halide_name for func in trace.funcs)
        names |= {name: each.shown for name, each in trace.names.funcs.items()}
        for func, state in zip(trace.funcs, states, strict=True):
            func.name = names[func.halide_name]
            _summarize(func, state)
        _decide_what_was_traced(trace.funcs, states, trace.name)
        trace.tasks, trace.stage_statements = int(run["tasks"]), states["stage_statements"].copy()
        asynchronous = any(func.note and func.note.asynchronous for func in trace.funcs)
        trace.interleaved = asynchronous or bool(run["interleaved"])
        # Without notes, only its updates show that a Func started from an infinity on purpose.
        starts = states["first_infinite_start"][states["stage_stores"][:, 1] == 0] - 1
        nonfinite = (row for row in [int(run["first_nonfinite"]), *starts.tolist()] if row >= 0)
        trace.first_nonfinite = min(nonfinite, default=None)
        return trace

    def finish(self) -> Trace:
        self.trace.rows.wait()
        if self.trace.version in (1, 2):
            format2.upgrade(self.trace)
        trace = self._summarized()
        trace.cells = trace.cells.closed()
        outputs = [func.name for func in trace.funcs if func.role == "output"]
        trace.name = trace.note.pipeline or next(iter(outputs), trace.name)
        if trace.version == 1:
            format1.complete(trace)
        self._say_what_is_missing(trace)
        return trace

    def _say_what_is_missing(self, trace: Trace) -> None:
        if trace.failure:
            trace.gaps.append(f"The pipeline failed: {trace.failure}")
        if self._cut_values:
            trace.gaps.append(
                f"The run was cut after {self._kept_values:,} of its "
                f"{self._kept_values + self._cut_values:,} loads and stores. "
                "--max-values raises this budget."
            )
        if lost := [func.name for func in trace.funcs if func.unplaced]:
            trace.gaps.append(
                f"Cannot place {sum(func.unplaced for func in trace.funcs):,} loads and stores of "
                f"{wording.listing(lost)}: Halide loses coordinates where a vector's width is no "
                "power of two, or where it cuts a long line of text. `halide-viz run` and "
                "`halide-viz record` capture them exactly from Python."
            )
        values = self._state.funcs["unknown_values"]
        if unknown := [func.name for func in trace.funcs if values[func.index]]:
            trace.remarks.append(
                f"The text lacks {wording.plural(int(values.sum()), 'value')} of "
                f"{wording.listing(unknown)}: Halide prints no bfloat16, and cuts a line at "
                "4,094 bytes. The binary encoding has them."
            )
        if unknown := [func.name for func in trace.funcs if func.lanes_unknown]:
            trace.remarks.append(
                f"Halide computed {wording.listing(unknown)} for one vector lane at a time, and "
                "does not say which. So waits, unused values and cache misses are unknown there."
            )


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
    func.value_ranges = [_value_range(*ranges[2 * e : 2 * e + 2]) for e in range(len(func.types))]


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
