"""Two pipelines that show what this machine can do at best: with memory, and with floats."""

from __future__ import annotations

import os
import timeit
from collections.abc import Callable
from functools import partial

import halide as hl

_ROW_BYTES, _STREAMS, _LANES = 4096, 4, 16
_VECTOR_BYTES = 4 * _LANES
_SUMS, _STEPS = 12, 100_000  # Enough sums to hide a multiply-add's latency, and few to fit.
_TASKS = 4 * (os.cpu_count() or 1)

Run = Callable[[], object]


def floor(read: int, written: int, target: hl.Target) -> Run:
    """Reads and writes so many bytes and does nothing else, on one core or all, as is faster."""
    rows = max(max(read, written) // _ROW_BYTES, 1)
    loads = round(read / rows / _STREAMS / _VECTOR_BYTES)
    stores = max(round(written / rows / _VECTOR_BYTES), 1)
    source, result = (
        hl.Buffer(hl.UInt(32), shape)
        for shape in ([_LANES, max(loads, 1), rows, _STREAMS], [_LANES, stores, rows])
    )
    source.fill(1)  # Pages that were never written are all one page.

    given, in_parallel = hl.ImageParam(hl.UInt(32), 4), hl.Param(hl.Bool())
    lane, column, row, task = hl.vars("lane column row task")
    total, out, along = hl.Func("total"), hl.Func("out"), hl.RDom([(0, loads)])
    total[lane, row] = hl.u32(0)
    total[lane, row] += sum(given[lane, along.x, row, stream] for stream in range(_STREAMS))
    out[lane, column, row] = total[lane, row]
    out.bound(lane, 0, _LANES).vectorize(lane)
    out.split(row, task, row, -(-rows // _TASKS), hl.TailStrategy.GuardWithIf)
    out.specialize(in_parallel).parallel(task)
    total.compute_at(out, row).vectorize(lane).update().vectorize(lane)
    compiled = out.compile_to_callable([given, in_parallel], target)
    runs = (partial(compiled, source, each, result) for each in (False, True))
    return min(runs, key=lambda run: min(timeit.repeat(run, number=1, repeat=10)))


def peak(target: hl.Target) -> tuple[Run, int]:
    """Multiplies and adds float32 in registers on all cores. Also returns how many it does."""
    lanes, tasks = target.natural_vector_size(hl.Float(32)), os.cpu_count() or 1
    lane, which, task = hl.vars("lane which task")
    sums, out, step = hl.Func("sums"), hl.Func("out"), hl.RDom([(0, _STEPS)])
    sums[lane, which, task] = hl.f32(lane + which + task)
    sums[lane, which, task] = sums[lane, which, task] * 0.5 + hl.f32(step.x & 1)
    out[lane, which, task] = sums[lane, which, task]
    out.bound(lane, 0, lanes).bound(which, 0, _SUMS).vectorize(lane).unroll(which).parallel(task)
    sums.compute_at(out, task).vectorize(lane).unroll(which)
    sums.update().reorder(lane, which, step.x).vectorize(lane).unroll(which)
    result = hl.Buffer(hl.Float(32), [lanes, _SUMS, tasks])
    run = partial(out.compile_to_callable([], target), result)
    return run, 2 * lanes * _SUMS * _STEPS * tasks
