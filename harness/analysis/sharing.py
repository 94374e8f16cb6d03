"""Counts the stores that cores would fight over, as neighbouring tasks write to one cache line."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.cache import NO_LINE
from harness.native import Array, kernel
from harness.trace.events import BEGIN_REALIZATION, BEGIN_TASK, END_TASK
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

_REMEMBERED = 16_381  # Lines. A prime, so that no stride fills only a few of the places.
_NOW = np.dtype([(name, "i8") for name in ("depth", "task", "first_task", "remaining")])
_LINE = np.dtype([(name, "i8") for name in ("address", "writer", "earlier_writer")])


class Sharing(NamedTuple):
    """Only the tasks of an outermost parallel loop are told apart. They count from 1."""

    now: Array
    lines: Array
    private: Array
    """By Func: each task has storage of its own for it."""
    stores: Array
    """By Func."""

    @staticmethod
    def of(trace: Trace) -> Sharing:
        funcs = len(trace.funcs)
        now, lines = np.zeros(1, _NOW), np.zeros(_REMEMBERED, _LINE)
        return Sharing(now, lines, np.zeros(funcs, bool), np.zeros(funcs, np.int64))

    def add(self, chunk: Chunk, addresses: Array) -> None:
        """`addresses` are from `Caches`."""
        if self.now[0]["task"] or BEGIN_TASK in chunk.rows["kind"]:  # Spares a serial run.
            _follow(chunk.rows, addresses, self)


@kernel
def _follow(rows: Array, addresses: Array, state: Sharing) -> None:
    now = state.now[0]
    for at in range(len(rows)):
        kind, func, address = rows[at]["kind"], rows[at]["func"], addresses[at]
        if kind == BEGIN_TASK:
            if not now["depth"]:
                now["task"] += 1
                if now["remaining"] <= 0:
                    now["first_task"], now["remaining"] = now["task"], rows[at]["value"]
                now["remaining"] -= 1
            now["depth"] += 1
        elif kind == END_TASK:
            now["depth"] = max(now["depth"] - 1, 0)
        elif kind == BEGIN_REALIZATION:
            state.private[func] = now["depth"] > 0
        elif now["depth"] and is_store(kind) and address != NO_LINE and not state.private[func]:
            line = state.lines[address % _REMEMBERED]
            if line["address"] != address:
                line["address"], line["writer"], line["earlier_writer"] = address, now["task"], 0
            elif line["writer"] != now["task"]:
                line["writer"], line["earlier_writer"] = now["task"], line["writer"]
            if line["earlier_writer"] >= now["first_task"] and rows[at]["lanes"]:
                state.stores[func] += 1
