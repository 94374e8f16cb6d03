"""How evenly parallel loops share out the work, and how much lies outside them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_NESTING
from harness.native import Array, Record, inline, kernel
from harness.trace.events import BEGIN_TASK, END_PRODUCE, END_TASK, LOAD, PRODUCE
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

_LOOP = np.dtype(
    [(name, "i8") for name in ("remaining", "tasks", "work", "largest", "began_at", "func")]
)
_TOTALS = np.dtype([(name, "i8") for name in ("depth", "produces", "work", "serial", "room")])
_FUNC = np.dtype([(name, "i8") for name in ("loops", "tasks", "work", "serial_stores")])
"""Of a Func's own parallel loops, but for its stores outside any."""


def tasks_are_known(trace: Trace) -> bool:
    if trace.note.gpu:  # Its tasks stand for blocks and threads.
        return False
    notes = [func.note for func in trace.funcs if func.note and not func.inlined]
    if not notes:
        return trace.tasks > 0
    if not any(note.parallel for note in notes):
        return True
    # Format 1 was traced with `async_()` on, and no hook sees the parallel loops that meet it.
    unseen = trace.version == 1 and any(note.asynchronous for note in notes)
    return trace.note.hooked and not unseen


class Parallelism(NamedTuple):
    """Work is values loaded or stored."""

    loops: Array
    totals: Array
    funcs: Array
    producing: Array

    @staticmethod
    def of(trace: Trace) -> Parallelism:
        funcs = np.zeros(len(trace.funcs) or 1, _FUNC)
        producing = np.zeros(MAX_NESTING + 1, np.int64)
        return Parallelism(np.zeros(MAX_NESTING, _LOOP), np.zeros(1, _TOTALS), funcs, producing)

    def add(self, chunk: Chunk) -> None:
        _share_out(chunk.rows, self)

    @property
    def work_per_task(self) -> float | None:
        totals, tasks = self.totals[0], int(self.funcs["tasks"].sum())
        return int(totals["work"] - totals["serial"]) / tasks if tasks else None

    @property
    def balance(self) -> float | None:
        """The tasks' work, over what it would be if each were as large as its loop's largest."""
        room = int(self.totals[0]["room"])
        return int(self.funcs["work"].sum()) / room if room else None

    @property
    def serial_share(self) -> float | None:
        totals = self.totals[0]
        return int(totals["serial"]) / int(totals["work"]) if totals["work"] else None


@kernel
def _share_out(rows: Array, state: Parallelism) -> None:
    totals, loops = state.totals[0], state.loops
    for row in rows:
        if row["kind"] == LOAD or is_store(row["kind"]):
            totals["work"] += 1
            if not totals["depth"]:
                totals["serial"] += 1
                state.funcs[row["func"]]["serial_stores"] += row["kind"] != LOAD
        elif row["kind"] == PRODUCE and totals["produces"] < MAX_NESTING:
            totals["produces"] += 1
            state.producing[totals["produces"]] = row["func"]
        elif row["kind"] == END_PRODUCE and totals["produces"]:
            totals["produces"] -= 1
        elif row["kind"] == BEGIN_TASK and totals["depth"] < len(loops):
            loop = loops[totals["depth"]]
            totals["depth"] += 1
            loop["remaining"] = loop["remaining"] or row["value"]
            loop["began_at"], loop["func"] = totals["work"], state.producing[totals["produces"]]
        elif row["kind"] == END_TASK and totals["depth"]:
            totals["depth"] -= 1
            _end_task(loops[totals["depth"]], totals, state.funcs)


@inline
def _end_task(loop: Record, totals: Record, funcs: Array) -> None:
    work = totals["work"] - loop["began_at"]
    loop["tasks"] += 1
    loop["work"] += work
    loop["largest"] = max(loop["largest"], work)
    loop["remaining"] -= 1
    if loop["remaining"] <= 0:
        func = funcs[loop["func"]]
        func["loops"] += 1
        func["tasks"] += loop["tasks"]
        func["work"] += loop["work"]
        totals["room"] += loop["tasks"] * loop["largest"]
        loop["remaining"] = loop["tasks"] = loop["work"] = loop["largest"] = 0
