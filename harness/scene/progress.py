"""What is going on at each step: the counts so far, the workers, and the regions in production."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_DIMENSIONS, MAX_NESTING
from harness.native import Array, Record, inline, kernel, with_room
from harness.scene.changes import step_of
from harness.scene.spots import NOT_DRAWN
from harness.scene.theme import WORKERS
from harness.trace.events import END_PRODUCE, LOAD, PRODUCE, RECOMPUTE, UPDATE
from harness.trace.rows import Chunk, is_store

IDLE = -1
SERIAL = WORKERS
"""The cursor of the stores outside any parallel loop."""

STEP = np.dtype(
    [
        ("stores", "i8"),
        ("loads", "i8"),
        ("recomputed", "i8"),
        ("bytes", "i8"),
        # For each worker and SERIAL, its last store of the step:
        ("funcs", "i4", WORKERS + 1),  # Or IDLE.
        ("spots", "i4", WORKERS + 1),
        ("updating", "u1", WORKERS + 1),
    ],
    align=True,
)

OUTLINE = np.dtype(
    [
        ("func", "i4"),
        ("worker", "i4"),
        ("first", "i4"),
        ("end", "i4"),  # The first step at which it is gone.
        ("box", "i4", 2 * MAX_DIMENSIONS),
    ]
)


class _State(NamedTuple):
    steps: Array
    open: Array
    counts: Array
    """Open Produce events, and finished outlines."""
    spot_of_cell: Array
    ticks: int


class ProgressRecorder:
    def __init__(self, spot_of_cell: Array, ticks: int, steps: int) -> None:
        table = np.zeros(steps + 2, STEP)
        table["funcs"], table["spots"] = IDLE, NOT_DRAWN
        self._state = _State(
            table, np.zeros(MAX_NESTING, OUTLINE), np.zeros(2, "i8"), spot_of_cell, ticks
        )
        self._outlines = np.zeros(0, OUTLINE)

    def add(self, chunk: Chunk, times: Array, workers: Array, entries: Array) -> None:
        used = int(self._state.counts[1])
        self._outlines = with_room(self._outlines, used + len(chunk.rows), used)
        _record(chunk.rows, chunk.boxes, times, workers, entries, self._state, self._outlines)

    def finish(self) -> tuple[Array, Array]:
        """The steps, with running totals, and the outlines that last long enough to be seen."""
        steps, (still_open, used) = self._state.steps, self._state.counts
        for field in ("stores", "loads", "recomputed", "bytes"):
            steps[field] = np.cumsum(steps[field])
        self._state.open["end"] = len(steps)  # A run that failed stops inside them.
        return steps, np.concatenate([self._outlines[:used], self._state.open[:still_open]])


@kernel
def _record(
    rows: Array,
    boxes: Array,
    times: Array,
    workers: Array,
    entries: Array,
    state: _State,
    outlines: Array,
) -> None:
    count = len(state.steps) - 2
    for entry in entries:
        state.steps[step_of(times[entry["row"]], state.ticks, count)]["bytes"] += entry["bytes"]
    number = start = end = 0
    for at in range(len(rows)):
        row = rows[at]
        if not start <= times[at] < end:
            number = step_of(times[at], state.ticks, count)
            start, end = times[at], (number * state.ticks + count - 1) // count
        step = state.steps[number]
        if row["kind"] == LOAD:
            step["loads"] += 1
        elif is_store(row["kind"]):
            step["stores"] += 1
            step["recomputed"] += row["kind"] == RECOMPUTE
            cursor = workers[at] if workers[at] >= 0 else SERIAL
            step["funcs"][cursor], step["updating"][cursor] = row["func"], row["kind"] == UPDATE
            step["spots"][cursor] = (
                state.spot_of_cell[row["cell"]] if row["cell"] >= 0 else NOT_DRAWN
            )
        elif row["kind"] == PRODUCE and row["cell"] >= 0 and state.counts[0] < len(state.open):
            outline = state.open[state.counts[0]]
            state.counts[0] += 1
            outline["func"], outline["worker"], outline["first"] = row["func"], workers[at], number
            for index in range(2 * row["lanes"]):
                outline["box"][index] = boxes[row["cell"] + index]
        elif row["kind"] == END_PRODUCE and row["cell"] >= 0:
            _close(row, boxes[row["cell"] :], number, state, outlines)


@inline
def _close(row: Record, box: Array, step: int, state: _State, outlines: Array) -> None:
    found = -1
    for at in range(state.counts[0]):
        same = state.open[at]["func"] == row["func"]
        for index in range(2 * row["lanes"] if same and found >= 0 else 0):
            same &= state.open[at]["box"][index] == box[index]
        found = at if same else found
    if found < 0:
        return
    if step > state.open[found]["first"]:
        state.open[found]["end"] = step
        outlines[state.counts[1]] = state.open[found]
        state.counts[1] += 1
    state.counts[0] -= 1
    for at in range(found, state.counts[0]):
        state.open[at] = state.open[at + 1]
