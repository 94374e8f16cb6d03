"""The worker's side of timing: it runs its pipeline only when the parent gives it a turn."""

from __future__ import annotations

import contextlib
import io
import json
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

import halide as hl
import psutil

from harness.compiler import nodes, profiler
from harness.jobs.kinds import Room, Timed, TimeJob, Turn, YardstickJob, Yardsticks
from harness.jobs.realize import Runner, runner_for
from harness.jobs.workbench import Workbench
from harness.subject.subject import Subject

_TURN_SECONDS, _MOST_RUNS_IN_A_TURN = 0.02, 28
_ENOUGH_SAMPLES, _FEWEST_SAMPLES, _MOST_PROFILE_SECONDS = 200, 30, 2.0
_PAUSE = 0.005
_ROW_BYTES, _STREAMS, _LANES = 4096, 4, 16
_VECTOR_BYTES = 4 * _LANES
_SUMS, _STEPS = 12, 100_000  # Enough sums to hide a multiply-add's latency, and few to fit.
_TASKS = 4 * (os.cpu_count() or 1)

_Run = Callable[[], object]


def time_in_turns(job: TimeJob, bench: Workbench) -> Timed:
    built = bench.build()
    runner, subject = runner_for(job.variant, built, bench), built.subject
    bench.enter("running")
    runner.run()
    names, billed = built.names.funcs, _billed_together(subject)
    turns: list[list[float]] = []
    shares: dict[tuple[str, ...], float] = {}
    elsewhere = (bench.targets.foreign or subject.for_gpu) and not job.variant.reference
    for turn in () if elsewhere else _turns(bench, runner.room, turns):
        if turn == "time":
            turns.append(_time(runner.run, runner.forget))
        elif job.variant.reference:
            continue
        elif len(billed) == 1:  # There is nothing to share out.
            shares = {billed[0]: 1.0}
        elif turn == "compile for the profiler":
            profiled = runner.twin()
            profiled.compile(hl.TargetFeature.Profile)
        else:
            shares = _profile(profiled, billed)
    shares = {tuple(names[name].shown for name in funcs): share for funcs, share in shares.items()}
    return Timed(built.size, turns, shares, runner.memoizes)


def time_yardsticks(job: YardstickJob, bench: Workbench) -> Yardsticks:
    bench.enter("compiling")
    copying = _copying(job.read, job.written, bench.targets.compiled_for)
    peak, operations = _peak(bench.targets.compiled_for)
    seconds = {run: list[float]() for run in (*copying, peak)}
    for turn in _turns(bench, [], []):
        for run in seconds if turn == "time" else ():
            seconds[run] += _time(run)
    floor = min(statistics.median(seconds[run]) for run in copying)
    return Yardsticks(floor, operations / min(seconds[peak]))


def _turns(bench: Workbench, room: Room, timed: list[list[float]]) -> Iterator[Turn]:
    """Before each turn, say that this worker is idle, what memory it holds, and its times."""
    if sys.platform == "win32":  # A spawned worker shares no pages, and Wine gives no `uss`.
        held = psutil.Process().memory_info().private
    else:
        held = psutil.Process().memory_full_info().uss
    while True:
        bench.enter(None)  # No clock runs while others have their turns.
        os.write(bench.output, f"{json.dumps([held, timed, room])}\n".encode())
        while not (turn := next((t for t in get_args(Turn) if (bench.folder / t).exists()), None)):
            time.sleep(_PAUSE)
        (bench.folder / turn).rmdir()
        if turn == "finish":
            return
        bench.enter("running")
        yield turn


def _time(run: _Run, prepare: Callable[[], None] = lambda: None) -> list[float]:
    seconds: list[float] = []
    while sum(seconds) < _TURN_SECONDS and len(seconds) <= _MOST_RUNS_IN_A_TURN:
        prepare()
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return seconds[1:] or seconds  # The first finds the caches full of another's data.


def _billed_together(subject: Subject) -> list[tuple[str, ...]]:
    """The stored Funcs. Halide's profiler bills a loop of `compute_with` to any one of its own."""
    stored = [func.name for func in subject.funcs if func.role != "input" and not func.inlined]
    groups = {name: {name} for name in stored}
    for func in subject.pipeline.funcs:
        for schedule in nodes.stage_schedules(func):
            if (host := schedule.fuse_level.level.func) in groups:
                fused = groups[func.name] | groups[host]
                groups |= dict.fromkeys(fused, fused)
    return [*dict.fromkeys(tuple(sorted(each, key=stored.index)) for each in groups.values())]


def _profile(runner: Runner, billed: list[tuple[str, ...]]) -> dict[tuple[str, ...], float]:
    """Each one's share of the time, or none if the profiler took too few samples."""
    samples, end = Counter[str](), time.monotonic() + _MOST_PROFILE_SECONDS
    while samples.total() < _ENOUGH_SAMPLES and time.monotonic() < end:
        runner.forget()
        with contextlib.redirect_stdout(io.StringIO()) as report:
            runner.run()
        samples.update(profiler.samples_in(report.getvalue()))
    taken = {funcs: sum(samples[name] for name in funcs) for funcs in billed}
    total = sum(taken.values()) + sum(samples[name] for name in profiler.ALLOCATOR)
    return {funcs: own / total for funcs, own in taken.items() if total >= _FEWEST_SAMPLES}


def _copying(read: int, written: int, target: hl.Target) -> list[_Run]:
    """Two runs that read and write so many bytes and do nothing else: on one core, and on all."""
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
    return [partial(compiled, source, each, result) for each in (False, True)]


def _peak(target: hl.Target) -> tuple[_Run, int]:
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
