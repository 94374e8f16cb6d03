"""Gives each row a moment, with parallel tasks played at once on simulated workers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.analysis.inlining import calls_per_store
from harness.limits import MAX_NESTING
from harness.native import Array, Record, inline, kernel, widen
from harness.scene.theme import WORKERS
from harness.trace.events import BEGIN_TASK, END_TASK, LOAD, UPDATE
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_store

NO_WORKER = -1

_NOW = np.dtype([(name, "i8") for name in ("time", "stored_at", "worker", "depth", "end")])
_LOOP = np.dtype([(name, "i8") for name in ("remaining", "began", "ended", "last_worker")])


class Clock(NamedTuple):
    """A task goes to the worker that is free first, so every run of it plays the same."""

    now: Array
    loops: Array
    free_at: Array
    store_costs: Array
    load_cost: int
    parallel: bool

    @staticmethod
    def of(trace: Trace, by_work: bool) -> Clock:
        """A tick per store. `by_work` adds one per load and inlined call, to compare schedules."""
        costs = np.ones((len(trace.funcs), 2), np.int64)
        if by_work:
            costs += np.array(calls_per_store(trace), np.int64).reshape(costs.shape)
        load_cost = int(by_work or not any(func.stores for func in trace.funcs))
        now, loops = np.zeros(1, _NOW), np.zeros(MAX_NESTING, _LOOP)
        return Clock(
            now, loops, np.zeros(WORKERS, np.int64), costs, load_cost, not trace.interleaved
        )

    def add(self, chunk: Chunk) -> tuple[Array, Array]:
        """The time of each row, and its worker or NO_WORKER."""
        times, workers = np.empty(len(chunk.rows), np.int64), np.empty(len(chunk.rows), np.int8)
        _tick(chunk.rows, self, times, workers)
        return times, workers


def duration(trace: Trace, by_work: bool) -> int:
    if trace.statements and not (by_work or trace.tasks):
        return trace.statements
    clock = Clock.of(trace, by_work)
    for chunk in trace.rows:
        clock.add(chunk)
    return max(int(clock.now[0]["end"]), 1)


@kernel
def _tick(rows: Array, clock: Clock, times: Array, workers: Array) -> None:
    now = clock.now[0]
    for at in range(len(rows)):
        row = rows[at]
        times[at] = now["time"]
        if row["kind"] == LOAD:
            now["time"] += clock.load_cost if row["lanes"] else 0
            if clock.load_cost:
                times[at] = now["time"] - 1
        elif is_store(row["kind"]):
            # A vector's lanes and a Tuple's elements are one store.
            if row["lanes"] and not row["element"]:
                now["time"] += clock.store_costs[row["func"], widen(row["kind"] == UPDATE)]
                now["stored_at"] = now["time"] - 1
            times[at] = now["stored_at"]
        elif row["kind"] == BEGIN_TASK and clock.parallel and now["depth"] < len(clock.loops):
            _begin_task(now, clock.loops[now["depth"]], clock.free_at, row["value"])
        elif row["kind"] == END_TASK and now["depth"]:
            _end_task(now, clock.loops[now["depth"] - 1], clock.free_at)
        now["end"] = max(now["end"], now["time"])
        workers[at] = now["worker"] if now["depth"] else NO_WORKER


@inline
def _begin_task(now: Record, loop: Record, free_at: Array, extent: int) -> None:
    if loop["remaining"] <= 0:
        loop["remaining"], loop["began"], loop["ended"] = extent, now["time"], now["time"]
        loop["last_worker"] = now["worker"]
        free_at[now["worker"]] = now["time"]  # Whoever reaches a loop works on it too.
    worker = 0
    for other in range(len(free_at)):
        if max(free_at[other], loop["began"]) < max(free_at[worker], loop["began"]):
            worker = other
    now["worker"], now["time"] = worker, max(free_at[worker], loop["began"])
    now["depth"] += 1


@inline
def _end_task(now: Record, loop: Record, free_at: Array) -> None:
    free_at[now["worker"]] = now["time"]
    if now["time"] >= loop["ended"]:
        loop["ended"], loop["last_worker"] = now["time"], now["worker"]
    loop["remaining"] -= 1
    now["depth"] -= 1
    if loop["remaining"] <= 0:
        now["time"], now["worker"] = loop["ended"], loop["last_worker"]
