"""Every value that a run stored or was given, and the values that each was computed from."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness import wording
from harness.analysis.provenance import Lineage, sources_of
from harness.analysis.threads import IN_THREAD, Threads
from harness.native import Array, kernel
from harness.scene.clock import Clock
from harness.scene.look import EMPTY_SHADE, UNKNOWN_SHADE
from harness.scene.panels import NOT_DRAWN
from harness.scene.scene import Scene
from harness.trace.events import BEGIN_REALIZATION, UNKNOWN_VALUE
from harness.trace.model import EVALUATION_KINDS, STORE_KINDS, Trace
from harness.trace.rows import is_evaluation, is_read, is_store

ENTRY = np.dtype([("value", "u8"), ("spot", "i4"), ("step", "i4"), ("sources", "i4")], align=True)
"""A value that was loaded without having been stored, as an input's is, has step 0."""

_NONE = -1
_TOO_LARGE = "This trace is too large for a page to keep track. Try a smaller size."
_PASSED_ON = -2
"""The spot of a value that an inlined wrapper hands on. No panel is missing for it."""


class History(NamedTuple):
    entries: Array
    exact: bool
    """Values are as the rows hold them. Otherwise they are floats, rounded to 32 bits."""
    sources: Array
    """The entries that each entry was computed from, end to end. All come before it."""
    no_sources: str
    """Why the page cannot say what a value was computed from, if it cannot."""
    caveat: str = ""
    places: list[Array] | None = None
    """In a GPU schedule: each entry's block and thread, as two x, y and z, or -1 on the host."""


class _State(NamedTuple):
    entries: Array
    sources: Array
    counts: Array
    """Entries and sources so far."""
    latest: Array
    """For each cell: its newest entry."""
    realized_at: Array
    """For each Func: entries before this one belong to storage that is gone."""
    memoized: Array
    lineage: Lineage
    spot_of_cell: Array


def full_history(scene: Scene, most_sources: int) -> History:
    """An entry for each store. With more than `most_sources` in all, it lists no sources."""
    trace, no_sources = scene.trace, _why_no_sources(scene.trace)
    passed_on = np.array([not func.computes for func in trace.funcs])[trace.cells.funcs()]
    state = _State(
        np.zeros(trace.rows.length, ENTRY),
        np.empty(0 if no_sources else most_sources, np.int32),
        np.zeros(2, np.int64),
        np.full(trace.cells.size, _NONE, np.int32),
        np.zeros(len(trace.funcs), np.int64),
        np.array([bool(func.note and func.note.memoized) for func in trace.funcs], bool),
        Lineage.of(trace),
        np.where(passed_on & (scene.spot_of_cell < 0), _PASSED_ON, scene.spot_of_cell),
    )
    clock, threads = Clock.of(trace, scene.timing), Threads.at_the_start()
    places = np.full((trace.rows.length if scene.blocks else 0, IN_THREAD), _NONE, np.int32)
    for chunk in trace.rows:
        entry_of_row, found = np.empty((2, len(chunk.rows)), np.int64)
        _record(chunk.rows, clock.add(chunk)[0], state, entry_of_row, found)
        if scene.blocks:
            at = threads.add(chunk)
            made = np.isin(chunk.rows["kind"], STORE_KINDS + EVALUATION_KINDS) & (at["depth"] > 0)
            places[entry_of_row[made]] = at["index"][made][:, [2, 1, 0, 5, 4, 3]]
    entries, sources = state.counts.tolist()
    if sources >= most_sources:
        sources, no_sources = 0, _TOO_LARGE
    funcs = [panel.func for panel in scene.panels]
    unloaded = [f.name for f in funcs if f.loads is None and f.role != "output" and not f.inlined]
    caveat = f"Loads of {wording.listing(unloaded)} are not traced." if unloaded else ""
    made_at = [*places[:entries].T] if scene.blocks else None
    listed = state.sources[:sources]
    return History(state.entries[:entries], True, listed, no_sources, caveat, made_at)


def brief_history(scene: Scene) -> History:
    """An entry for each step in which a spot was stored to, with the last value."""
    given = np.flatnonzero(scene.spots["shade"] != EMPTY_SHADE)
    parts = scene.spots[given], scene.changes[scene.changes["stores"] > 0]
    entries = np.zeros(sum(map(len, parts)), ENTRY)
    entries["spot"] = np.concatenate([given, parts[1]["spot"]])
    entries["step"][len(given) :] = parts[1]["step"]
    values, shades = (np.concatenate([each[name] for each in parts]) for name in ("value", "shade"))
    bits = values.astype(np.float64).view(np.uint64)
    entries["value"] = np.where(shades == UNKNOWN_SHADE, UNKNOWN_VALUE, bits)
    return History(entries, False, np.zeros(0, "i4"), _why_no_sources(scene.trace) or _TOO_LARGE)


def _why_no_sources(trace: Trace) -> str:
    if trace.interleaved:
        return "Several threads wrote this trace at once, so no load can be tied to its store."
    if all(func.loads is None for func in trace.funcs):
        return "This trace has no loads."
    if not any(func.stores for func in trace.funcs):
        return "This trace has no stores."
    for func in trace.funcs:
        # Its loads would pass for those of the next store that is traced.
        untraced = func.role == "func" and func.cells and func.stores is None
        if untraced and not func.staged and not func.inlined:
            return f"The stores of {func.name} are not traced."
    return ""


@kernel
def _record(rows: Array, steps: Array, state: _State, entry_of_row: Array, found: Array) -> None:
    for at in range(len(rows)):
        row = rows[at]
        kind, cell, func = row["kind"], row["cell"], row["func"]
        if kind == BEGIN_REALIZATION and not state.memoized[func]:
            state.realized_at[func] = state.counts[0]
        if not is_read(kind) and not is_store(kind) and not is_evaluation(kind):
            continue
        if is_read(kind) and cell >= 0 and state.latest[cell] >= state.realized_at[func]:
            entry_of_row[at] = state.latest[cell]
            continue
        entry = state.entries[state.counts[0]]
        entry_of_row[at] = state.counts[0]
        state.counts[0] += 1
        entry["value"], entry["spot"] = row["value"], NOT_DRAWN
        if cell >= 0:
            entry["spot"], state.latest[cell] = state.spot_of_cell[cell], entry_of_row[at]
        if is_read(kind):
            continue
        entry["step"] = steps[at]
        room = len(state.sources) - state.counts[1]
        if room:
            entry["sources"] = min(sources_of(rows, at, state.lineage, found), room)
            for index in range(entry["sources"]):
                state.sources[state.counts[1] + index] = entry_of_row[found[index]]
            state.counts[1] += entry["sources"]
