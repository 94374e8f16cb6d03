"""Says which launch, block and thread of a GPU schedule each row belongs to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_NESTING
from harness.native import Array, kernel
from harness.trace.events import BEGIN_TASK, END_PRODUCE, END_TASK, PRODUCE
from harness.trace.model import Trace
from harness.trace.notes import GRID_DIMENSIONS
from harness.trace.rows import Chunk

IN_BLOCK, IN_THREAD = GRID_DIMENSIONS, 2 * GRID_DIMENSIONS
"""The depths of tasks."""

PLACE = np.dtype(
    [
        ("depth", "i4"),  # 0 on the host.
        ("launch", "i4"),  # This and the next two count from 1 through the run.
        ("block", "i4"),
        ("phase", "i4"),  # What a block does between two barriers.
        ("producing", "i4"),
        ("index", "i4", IN_THREAD),  # The block's z, y and x, and then the thread's.
    ]
)


def threads_are_known(trace: Trace) -> bool:
    return trace.note.gpu is not None and trace.note.hooked and not trace.interleaved


class Threads(NamedTuple):
    now: Array
    remaining: Array
    """For each depth: the tasks that its loop has yet to begin."""
    producing: Array
    """How many Produces are open, and then the Func of each."""

    @staticmethod
    def at_the_start() -> Threads:
        remaining, producing = np.zeros(IN_THREAD, np.int64), np.zeros(MAX_NESTING + 1, np.int32)
        return Threads(np.zeros(1, PLACE), remaining, producing)

    def add(self, chunk: Chunk) -> Array:
        """A PLACE for each row. A task's first row lies inside it, and its last outside."""
        places = np.empty(len(chunk.rows), PLACE)
        _follow(chunk.rows, self, places)
        return places


@kernel
def _follow(rows: Array, state: Threads, places: Array) -> None:
    now, producing = state.now[0], state.producing
    for at in range(len(rows)):
        kind, depth = rows[at]["kind"], now["depth"]
        if kind == BEGIN_TASK:
            now["depth"] += 1
            if depth < IN_THREAD:
                if state.remaining[depth] <= 0:
                    state.remaining[depth] = rows[at]["value"]
                    now["launch"] += depth == 0
                    now["phase"] += depth == IN_BLOCK
                now["index"][depth] = rows[at]["value"] - state.remaining[depth]
                state.remaining[depth] -= 1
                now["block"] += depth == IN_BLOCK - 1
        elif kind == END_TASK and depth:
            now["depth"] -= 1
            if depth <= IN_THREAD:
                now["index"][depth - 1] = 0
        elif kind == PRODUCE and producing[0] < MAX_NESTING:
            producing[0] += 1
            now["producing"] = producing[producing[0]] = rows[at]["func"]
        elif kind == END_PRODUCE and producing[0]:
            producing[0] -= 1
            now["producing"] = producing[producing[0]]
        # What a block does outside any loop over threads, its first thread does alone.
        if now["depth"] == IN_BLOCK and kind in (BEGIN_TASK, END_TASK, PRODUCE, END_PRODUCE):
            now["phase"] += kind != END_TASK or state.remaining[IN_BLOCK] <= 0
        places[at] = now
