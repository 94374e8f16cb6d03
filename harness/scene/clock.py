"""Gives each row a step, with parallel tasks played at once on simulated workers."""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from harness.analysis.threads import IN_BLOCK
from harness.limits import MAX_NESTING
from harness.native import Array, Record, inline, kernel
from harness.scene.theme import WORKERS
from harness.trace.events import BEGIN_TASK, END_TASK, SHARED
from harness.trace.model import Trace
from harness.trace.rows import Chunk, is_evaluation, is_read, is_store

NO_WORKER = -1
_STAGES = 16  # Later updates of a Func are timed together.
_SHARED_EVENLY = 0.5  # The part of a film that every stage has an equal claim to.

_NOW = np.dtype(
    [(name, "i8") for name in ("time", "store_step", "worker", "depth", "end", "echoes")]
)
"""`echoes` counts the loops over threads that are past their first, which takes all the time."""
_LOOP = np.dtype([(name, "i8") for name in ("remaining", "began", "ended", "last_worker", "echo")])


class StepTimes(NamedTuple):
    """How the ticks of a run are counted, and spread over the steps of an animation."""

    store_ticks: Array
    """For a store statement, by Func and stage."""
    read_ticks: int
    """For a load, or an evaluation of an inlined Func."""
    ticks: int
    steps: int

    def over(self, steps: int, ticks: int | None = None) -> StepTimes:
        """`ticks` are those of a longer run that shares the clock."""
        return self._replace(steps=steps, ticks=ticks or self.ticks)


def work_timing(trace: Trace) -> StepTimes:
    """A tick for each load, store and inlined call, so that schedules can be compared."""
    return _measured(trace, np.ones((len(trace.funcs), _STAGES), np.int64), 1)[0]


def store_timing(trace: Trace, most_steps: int = sys.maxsize) -> StepTimes:
    """A tick for each store, unless steps must hold many. Then the stages are `paced`."""
    ones = np.ones((len(trace.funcs), _STAGES), np.int64)
    # All of a block's threads take one tick, which leaves time to see each load of a warp.
    reads = int(not trace.statements or trace.note.gpu is not None)
    timing, spent = _measured(trace, ones, reads)
    weights = paced(spent, _store_widths(trace), timing.ticks, most_steps)
    if (weights > 1).any():
        timing = _measured(trace, weights, reads)[0]
    return timing.over(min(timing.ticks, most_steps))


def _store_widths(trace: Trace) -> Array:
    """By Func and stage: the values that a statement stores."""
    widths = np.zeros((len(trace.funcs), _STAGES))
    for func in trace.funcs:
        stores = func.stage_stores[:_STAGES]
        statements = trace.stage_statements[func.index, : len(stores)]
        widths[func.index, : len(stores)] = stores / np.maximum(statements, 1)
    return widths


def paced(lengths: Array, widths: Array, ticks: int, frames: int) -> Array:
    """How many times to stretch each stage, given its ticks and the values stored in each.

    It lasts in proportion to its values, or longer if it would pass too quickly to be seen.
    No tick is stretched to more than a frame.
    """
    narrowest = widths.min(where=widths > 0, initial=np.inf)
    weights = np.clip(widths / narrowest, 1, max(ticks // frames, 1))
    total = (lengths * weights).sum()
    least = _SHARED_EVENLY * total / max(np.count_nonzero(lengths), 1)
    weights = np.where(lengths > 0, np.maximum(weights, least / np.maximum(lengths, 1)), 1)
    stretches: Array = np.rint(weights.clip(1, max(max(ticks, total) // frames, 1)))
    return stretches.astype(np.int64)


def _measured(trace: Trace, store_ticks: Array, read_ticks: int) -> tuple[StepTimes, Array]:
    if not (trace.tasks or read_ticks):  # The counts tell, which spares a pass over the rows.
        spent = np.add.reduceat(trace.stage_statements, np.arange(_STAGES), axis=1)
        ticks = max(int((spent * store_ticks).sum()), 1)
        return StepTimes(store_ticks, 0, ticks, ticks), spent
    clock = Clock.of(trace, StepTimes(store_ticks, read_ticks, 1, 1))
    for chunk in trace.rows:
        clock.add(chunk)
    ticks = max(int(clock.now[0]["end"]), 1)
    return clock.timing.over(ticks, ticks), clock.spent


class Clock(NamedTuple):
    """A task goes to the worker that is free first, so every run of it plays the same."""

    timing: StepTimes
    now: Array
    loops: Array
    free_at: Array
    spent: Array
    """The time that each stage has taken, if its tasks keep all the workers busy."""
    read_ticks: Array
    """By Func. One that only passes values on costs nothing."""
    parallel: bool
    gpu: bool
    """Blocks go to the workers, and the threads of each go at once."""

    @staticmethod
    def of(trace: Trace, timing: StepTimes) -> Clock:
        now, loops = np.zeros(1, _NOW), np.zeros(MAX_NESTING, _LOOP)
        free_at, spent = np.zeros(WORKERS, np.int64), np.zeros(timing.store_ticks.shape)
        reads = np.array([timing.read_ticks * func.computes for func in trace.funcs], np.int64)
        gpu = trace.note.gpu is not None
        return Clock(timing, now, loops, free_at, spent, reads, not trace.interleaved, gpu)

    def add(self, chunk: Chunk) -> tuple[Array, Array]:
        """The step of each row, and its worker or NO_WORKER.

        Steps count from 1. What happens after the last tick falls in the step after the last.
        """
        steps, workers = np.empty(len(chunk.rows), np.int32), np.empty(len(chunk.rows), np.int8)
        _tick(chunk.rows, self, steps, workers)
        return steps, workers


@kernel
def _tick(rows: Array, clock: Clock, steps: Array, workers: Array) -> None:
    now, timing = clock.now[0], clock.timing
    step = step_start = step_end = after_store = 0
    for at in range(len(rows)):
        row = rows[at]
        if not step_start <= now["time"] < step_end:
            step = 1 + min(now["time"], timing.ticks) * timing.steps // timing.ticks
            step_start = now["time"]
            step_end = (step * timing.ticks + timing.steps - 1) // timing.steps
            step_end += (1 << 60) * (step > timing.steps)
        steps[at] = step
        if is_read(row["kind"]) or is_evaluation(row["kind"]):
            if row["lanes"] and row["kind"] != SHARED:
                now["time"] += clock.read_ticks[row["func"]]
            elif at:
                steps[at] = steps[at - 1]
        elif is_store(row["kind"]):
            if row["lanes"] and not row["element"]:
                stage = min(row["stage"], _STAGES - 1)
                now["time"] += timing.store_ticks[row["func"], stage]
                if not now["echoes"]:
                    clock.spent[row["func"], stage] += 1 / WORKERS if now["depth"] else 1
                now["store_step"] = step
            else:
                # Later lanes and Tuple elements are the same statement, as is what they load.
                for same in range(after_store, at + 1):
                    steps[same] = max(now["store_step"], 1)
            after_store = at + 1
        else:
            after_store = at + 1
            if row["kind"] == BEGIN_TASK and clock.parallel and now["depth"] < len(clock.loops):
                _begin_task(now, clock, row["value"])
            elif row["kind"] == END_TASK and now["depth"]:
                _end_task(now, clock.loops[now["depth"] - 1], clock.free_at)
        now["end"] = max(now["end"], now["time"])
        workers[at] = now["worker"] if now["depth"] else NO_WORKER


@inline
def _begin_task(now: Record, clock: Clock, extent: int) -> None:
    loop, free_at = clock.loops[now["depth"]], clock.free_at
    first = loop["remaining"] <= 0
    if first:
        loop["remaining"], loop["began"], loop["ended"] = extent, now["time"], now["time"]
        loop["last_worker"] = now["worker"]
        free_at[now["worker"]] = now["time"]  # Whoever reaches a loop works on it too.
    now["depth"] += 1
    if clock.gpu and now["depth"] > IN_BLOCK:
        now["time"], loop["echo"] = loop["began"], not first
        now["echoes"] += loop["echo"]
        return
    # A kernel's loops over blocks are one grid, with no barrier between its rows.
    began, worker = clock.loops[0]["began"] if clock.gpu else loop["began"], 0
    for other in range(len(free_at)):
        if max(free_at[other], began) < max(free_at[worker], began):
            worker = other
    now["worker"], now["time"] = worker, max(free_at[worker], began)


@inline
def _end_task(now: Record, loop: Record, free_at: Array) -> None:
    free_at[now["worker"]] = now["time"]
    if now["time"] >= loop["ended"]:
        loop["ended"], loop["last_worker"] = now["time"], now["worker"]
    loop["remaining"] -= 1
    now["depth"] -= 1
    now["echoes"] -= loop["echo"]
    if loop["remaining"] <= 0:
        now["time"], now["worker"] = loop["ended"], loop["last_worker"]
