"""The worker's side of timing: it runs its pipeline only when the parent gives it a turn."""

from __future__ import annotations

import contextlib
import io
import os
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import halide as hl
import psutil

from harness.jobs.kinds import TURN_FILE, Timed, TimeJob, Turn
from harness.jobs.realize import results_of, run_once
from harness.jobs.workbench import Workbench

_TURN_SECONDS, _MOST_RUNS_IN_A_TURN = 0.02, 28
_ENOUGH_SAMPLES, _FEWEST_SAMPLES, _MOST_PROFILE_SECONDS = 200, 30, 2.0
_ALLOCATOR = ("halide_malloc", "halide_free")
_PAUSE = 0.005


def time_in_turns(_: TimeJob, bench: Workbench) -> Timed:
    built = bench.build()
    outputs, subject = run_once(built, bench), built.subject
    pipeline, buffers = subject.untraced, [buffer for _, buffer in outputs]
    target = bench.targets.compiled_for
    profiled = target.with_feature(hl.TargetFeature.Profile)
    names = {name: each.shown for name, each in built.names.funcs.items()}
    stored = [f.name for f in subject.funcs if f.role != "input" and not f.inlined]
    seconds: list[float] = []
    shares: dict[str, float] = {}
    for turn in () if bench.targets.foreign or subject.for_gpu else _turns(bench):
        if turn == "time":
            seconds += _time(lambda: pipeline.realize(buffers, target))
        elif len(stored) == 1:  # There is nothing to share out.
            shares = {names[stored[0]]: 1.0}
        elif turn == "compile for the profiler":
            pipeline.compile_jit(profiled)
        else:
            samples = _profile(lambda: pipeline.realize(buffers, profiled))
            total = sum(samples[name] for name in (*stored, *_ALLOCATOR))
            if total >= _FEWEST_SAMPLES:
                shares = {names[name]: samples[name] / total for name in stored}
    return Timed(built.size, results_of(built, outputs), seconds, shares)


def _turns(bench: Workbench) -> Iterator[Turn]:
    """Say that this worker is idle, and how much memory it holds, before each turn."""
    held, file = psutil.Process().memory_full_info().uss, bench.folder / TURN_FILE
    while True:
        bench.enter(None)  # No clock runs while others have their turns.
        os.write(bench.output, b"%d\n" % held)
        while not file.exists():
            time.sleep(_PAUSE)
        turn: Turn = file.read_text()  # type: ignore[assignment]
        file.unlink()
        if turn == "finish":
            return
        bench.enter("compiling" if turn == "compile for the profiler" else "running")
        yield turn


def _time(run: Callable[[], None]) -> list[float]:
    seconds: list[float] = []
    while sum(seconds) < _TURN_SECONDS and len(seconds) <= _MOST_RUNS_IN_A_TURN:
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return seconds[1:] or seconds  # The first finds the caches full of another's data.


def _profile(run: Callable[[], None]) -> defaultdict[str, float]:
    """The samples of each Func. Halide takes one a millisecond, and reports after every run."""
    samples: defaultdict[str, float] = defaultdict(float)
    taken, end = 0, time.monotonic() + _MOST_PROFILE_SECONDS
    while taken < _ENOUGH_SAMPLES and time.monotonic() < end:
        with contextlib.redirect_stdout(io.StringIO()) as report:
            run()
        head = re.search(r"total time: .* samples: (\d+)", report.getvalue())
        if count := int(head[1]) if head else 0:
            taken += count
            for name, share in re.findall(
                r"(?m)^ +(.+): +[\d.]+ms +\( *([\d.]+)%", report.getvalue()
            ):
                samples[name] += count * float(share) / 100
    return samples
