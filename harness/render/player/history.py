"""Every value that a run stored or was given, and the values that each was computed from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.analysis.provenance import Lineage, sources_of
from harness.analysis.threads import IN_THREAD, Threads
from harness.native import Array, kernel
from harness.scene.clock import Clock
from harness.scene.look import EMPTY_SHADE, UNKNOWN_SHADE
from harness.scene.panels import NOT_DRAWN
from harness.scene.scene import Scene
from harness.trace.events import BEGIN_REALIZATION, LOAD, UNKNOWN_VALUE
from harness.trace.model import EVALUATION_KINDS, STORE_KINDS
from harness.trace.rows import is_evaluation, is_store

ENTRY = np.dtype([("value", "i8"), ("spot", "i4"), ("step", "i4"), ("sources", "i4")], align=True)
"""A value that was loaded without having been stored, as an input's is, has step 0."""

_NONE = -1
_PASSED_ON = -2
"""The spot of a value that an inlined wrapper hands on. No panel is missing for it."""


@dataclass
class History:
    entries: Array
    sources: Array | None
    """The entries that each entry was computed from, end to end. All come before it."""
    exact: bool
    """Values are as the rows hold them. Otherwise they are floats, rounded to 32 bits."""
    places: Array | None = None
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
    trace = scene.trace
    passed_on = np.array([not func.computes for func in trace.funcs])[trace.cells.funcs()]
    state = _State(
        np.zeros(trace.rows.length, ENTRY),
        np.empty(most_sources, np.int32),
        np.zeros(2, np.int64),
        np.full(trace.cells.size, _NONE, np.int32),
        np.zeros(len(trace.funcs), np.int64),
        np.array([bool(func.note and func.note.memoized) for func in trace.funcs], bool),
        Lineage.of(trace),
        np.where(passed_on & (scene.spot_of_cell < 0), _PASSED_ON, scene.spot_of_cell),
    )
    clock = Clock.of(trace, scene.timing)
    threads = Threads.at_the_start()
    places = np.full((trace.rows.length if scene.blocks else 0, IN_THREAD), _NONE, np.int32)
    for chunk in trace.rows:
        (steps, _), (entry_of_row, found) = (
            clock.add(chunk),
            np.empty((2, len(chunk.rows)), np.int64),
        )
        _record(chunk.rows, steps, state, entry_of_row, found)
        if scene.blocks:
            at = threads.add(chunk)
            made = np.isin(chunk.rows["kind"], STORE_KINDS + EVALUATION_KINDS) & (at["depth"] > 0)
            places[entry_of_row[made]] = at["index"][made][:, [2, 1, 0, 5, 4, 3]]
    entries, sources = state.counts.tolist()
    listed = state.sources[:sources] if sources < most_sources else None
    return History(
        state.entries[:entries], listed, True, places[:entries] if scene.blocks else None
    )


def brief_history(scene: Scene) -> History:
    """An entry for each step in which a spot was stored to, with the last value."""
    given = np.flatnonzero(scene.spots["shade"] != EMPTY_SHADE)
    parts = scene.spots[given], scene.changes[scene.changes["stores"] > 0]
    entries = np.zeros(sum(map(len, parts)), ENTRY)
    entries["spot"] = np.concatenate([given, parts[1]["spot"]])
    entries["step"][len(given) :] = parts[1]["step"]
    values, shades = (np.concatenate([each[name] for each in parts]) for name in ("value", "shade"))
    bits = values.astype(np.float64).view(np.int64)
    entries["value"] = np.where(shades == UNKNOWN_SHADE, UNKNOWN_VALUE, bits)
    return History(entries, None, exact=False)


@kernel
def _record(rows: Array, steps: Array, state: _State, entry_of_row: Array, found: Array) -> None:
    for at in range(len(rows)):
        row = rows[at]
        kind, cell, func = row["kind"], row["cell"], row["func"]
        if kind == BEGIN_REALIZATION and not state.memoized[func]:
            state.realized_at[func] = state.counts[0]
        if kind != LOAD and not is_store(kind) and not is_evaluation(kind):
            continue
        if kind == LOAD and cell >= 0 and state.latest[cell] >= state.realized_at[func]:
            entry_of_row[at] = state.latest[cell]
            continue
        entry = state.entries[state.counts[0]]
        entry_of_row[at] = state.counts[0]
        state.counts[0] += 1
        entry["value"], entry["spot"] = row["value"], NOT_DRAWN
        if cell >= 0:
            entry["spot"], state.latest[cell] = state.spot_of_cell[cell], entry_of_row[at]
        if kind == LOAD:
            continue
        entry["step"] = steps[at]
        room = len(state.sources) - state.counts[1]
        if room:
            entry["sources"] = min(sources_of(rows, at, state.lineage, found), room)
            for index in range(entry["sources"]):
                state.sources[state.counts[1] + index] = entry_of_row[found[index]]
            state.counts[1] += entry["sources"]
