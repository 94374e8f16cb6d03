"""What is going on at each step: the counts so far, the workers, and the regions in production."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_NESTING
from harness.native import Array, Record, inline, kernel, with_room
from harness.scene.panels import BOX
from harness.scene.theme import WORKERS
from harness.trace.events import END_PRODUCE, LOAD, PRODUCE, RE_EVALUATE, RECOMPUTE, UNPLACED
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

IDLE = -1
SERIAL = WORKERS
"""The cursor of the stores outside any parallel loop."""
ALWAYS_OUTLINED = 3000
"""A Func's first Produces are all kept. Later ones must last long enough to be seen."""

STEP = np.dtype(
    [
        ("stores", "i8"),
        ("loads", "i8"),
        ("recomputed", "i8"),
        ("bytes", "i8"),
        # For each worker and SERIAL, the first lane of its last store in the step:
        ("funcs", "i4", WORKERS + 1),  # Or IDLE.
        ("cells", "i4", WORKERS + 1),
        ("stages", "u1", WORKERS + 1),
    ],
    align=True,
)


class _State(NamedTuple):
    steps: Array
    open: Array
    counts: Array
    """Open Produce events, and finished outlines."""
    computes: Array
    """By Func. One that only passes values on recomputes nothing."""
    produced: Array
    """By Func: its finished Produces."""


class ProgressRecorder:
    def __init__(self, trace: Trace, steps: int) -> None:
        table = np.zeros(steps + 2, STEP)
        table["funcs"], table["cells"] = IDLE, UNPLACED
        computes = np.array([func.computes for func in trace.funcs])
        counts, produced = np.zeros(2, "i8"), np.zeros(len(trace.funcs), "i8")
        self._state = _State(table, np.zeros(MAX_NESTING, BOX), counts, computes, produced)
        self._outlines = np.zeros(0, BOX)

    def add(self, chunk: Chunk, steps: Array, workers: Array, entries: Array) -> None:
        used = int(self._state.counts[1])
        self._outlines = with_room(self._outlines, used + len(chunk.rows), used)
        _record(chunk.rows, chunk.boxes, steps, workers, entries, self._state, self._outlines)

    def finish(self) -> tuple[Array, Array]:
        """The steps, with running totals, and a BOX for each outline."""
        steps, (still_open, used) = self._state.steps, self._state.counts
        for field in ("stores", "loads", "recomputed", "bytes"):
            steps[field] = np.cumsum(steps[field])
        self._state.open["end"] = len(steps)  # A run that failed stops inside them.
        return steps, np.concatenate([self._outlines[:used], self._state.open[:still_open]])


@kernel
def _record(
    rows: Array,
    boxes: Array,
    steps: Array,
    workers: Array,
    entries: Array,
    state: _State,
    outlines: Array,
) -> None:
    for entry in entries:
        state.steps[steps[entry["row"]]]["bytes"] += entry["bytes"]
    for at in range(len(rows)):
        row, number = rows[at], steps[at]
        step = state.steps[number]
        if row["kind"] == LOAD:
            step["loads"] += 1 + row["again"]
        elif row["kind"] == RE_EVALUATE:
            step["recomputed"] += state.computes[row["func"]]
        elif is_store(row["kind"]):
            step["stores"] += 1
            step["recomputed"] += row["kind"] == RECOMPUTE
            cursor = workers[at] if workers[at] >= 0 else SERIAL
            if (row["lanes"] and not row["element"]) or step["funcs"][cursor] == IDLE:
                step["funcs"][cursor], step["stages"][cursor] = row["func"], row["stage"]
                step["cells"][cursor] = row["cell"]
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
    state.produced[row["func"]] += 1
    if step > state.open[found]["first"] or state.produced[row["func"]] <= ALWAYS_OUTLINED:
        state.open[found]["end"] = step
        outlines[state.counts[1]] = state.open[found]
        state.counts[1] += 1
    state.counts[0] -= 1
    for at in range(found, state.counts[0]):
        state.open[at] = state.open[at + 1]
