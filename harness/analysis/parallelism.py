"""How evenly parallel loops share out the work, and how much lies outside them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_NESTING
from harness.native import Array, Record, inline, kernel
from harness.trace.events import BEGIN_TASK, END_TASK, LOAD
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

_LOOP = np.dtype([(name, "i8") for name in ("remaining", "tasks", "work", "largest", "began_at")])
_TOTALS = np.dtype([(name, "i8") for name in ("depth", "work", "serial", "shared", "room")])


def tasks_are_known(trace: Trace) -> bool:
    """Halide runs a parallel loop that meets `async_()` through a path that has no hook."""
    notes = [func.note for func in trace.funcs if func.note and not func.inlined]
    if not notes:
        return trace.tasks > 0
    if not any(note.parallel for note in notes):
        return True
    return trace.note.hooked and not any(note.asynchronous for note in notes)


class Parallelism(NamedTuple):
    """Work is values loaded or stored."""

    loops: Array
    totals: Array

    @staticmethod
    def of() -> Parallelism:
        return Parallelism(np.zeros(MAX_NESTING, _LOOP), np.zeros(1, _TOTALS))

    def add(self, chunk: Chunk) -> None:
        _share_out(chunk.rows, self.loops, self.totals)

    @property
    def balance(self) -> float | None:
        """The tasks' work, over what it would be if each were as large as its loop's largest."""
        totals = self.totals[0]
        return int(totals["shared"]) / int(totals["room"]) if totals["room"] else None

    @property
    def serial_share(self) -> float | None:
        totals = self.totals[0]
        return int(totals["serial"]) / int(totals["work"]) if totals["work"] else None


@kernel
def _share_out(rows: Array, loops: Array, all_totals: Array) -> None:
    totals = all_totals[0]
    for row in rows:
        if row["kind"] == LOAD or is_store(row["kind"]):
            totals["work"] += 1
            totals["serial"] += totals["depth"] == 0
        elif row["kind"] == BEGIN_TASK and totals["depth"] < len(loops):
            loop = loops[totals["depth"]]
            totals["depth"] += 1
            loop["remaining"] = loop["remaining"] or row["value"]
            loop["began_at"] = totals["work"]
        elif row["kind"] == END_TASK and totals["depth"]:
            totals["depth"] -= 1
            _end_task(loops[totals["depth"]], totals)


@inline
def _end_task(loop: Record, totals: Record) -> None:
    work = totals["work"] - loop["began_at"]
    loop["tasks"] += 1
    loop["work"] += work
    loop["largest"] = max(loop["largest"], work)
    loop["remaining"] -= 1
    if loop["remaining"] <= 0:
        totals["shared"] += loop["work"]
        totals["room"] += loop["tasks"] * loop["largest"]
        loop["remaining"] = loop["tasks"] = loop["work"] = loop["largest"] = 0
