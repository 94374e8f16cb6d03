"""Times variants in rounds, so that a machine that speeds up or slows down favours none."""

from __future__ import annotations

import json
import math
import os
import re
import statistics
import time
from collections.abc import Callable, Container, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from harness import wording
from harness.analysis.figures import Figures
from harness.jobs.kinds import Room, Timed, TimeJob, Turn, YardstickJob, Yardsticks
from harness.runs.run import Run
from harness.runs.tracing import OnProgress
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import StartedJob, Workers

_ROUNDS = 7
_MOST_EXTRA_ROUNDS, _MOST_EXTRA_SECONDS = 28, 10
_MOST_AT_ONCE, _MOST_BYTES_AT_ONCE = 12, 256 << 20
_LEAST_NOISE = 0.05  # Where a process's Buffers happen to lie moves all of its runs alike.
_WIDEST_TIE, _WIDEST_DOUBT = 0.1, 0.25


@dataclass(frozen=True)
class Timing:
    """Seconds for one untraced run, on all cores."""

    size: list[int]
    median: float
    spread: float
    """The interquartile range."""
    runs: int
    quartiles: tuple[float, float]
    bounds: tuple[float, float]
    """What the true median lies between, about nine times in ten. More rounds narrow them."""

    @staticmethod
    def of(size: Sequence[int], turns: Sequence[Sequence[float]]) -> Timing | None:
        if not turns:  # A schedule for another kind of machine has none.
            return None
        seconds = [each for turn in turns for each in turn]
        low, median, high = map(float, np.quantile(seconds, [0.25, 0.5, 0.75]))
        # The runs of one turn share its luck, so each turn counts once.
        medians = sorted(map(statistics.median, turns))
        doubted = max(int(len(turns) - 1.645 * math.sqrt(len(turns))) // 2, 0)
        bounds = min(medians[doubted], median), max(medians[-1 - doubted], median)
        return Timing([*size], median, high - low, len(seconds), (low, high), bounds)


def contenders(timings: Sequence[Timing]) -> list[Timing]:
    """The fastest, and the next ones up to the last that is not surely slower."""
    order = sorted(timings, key=lambda each: each.median)
    near = [
        each.median <= (1 + _LEAST_NOISE) * order[0].median or each.bounds[0] <= order[0].bounds[1]
        for each in order
    ]
    return order[: len(near) - near[::-1].index(True)] if order else []


def too_noisy(timings: Sequence[Timing], apart: float = _WIDEST_TIE) -> bool:
    """Whether the contenders are too far apart to be called a tie."""
    medians = [each.median for each in contenders(timings)]
    return bool(medians) and medians[-1] > (1 + apart) * medians[0]


def winners(timings: Sequence[Timing]) -> list[Timing]:
    """The fastest and those that tie with it, or none if a far slower one might yet be faster."""
    near = [] if too_noisy(timings, _WIDEST_DOUBT) else contenders(timings)
    return [each for each in near if each.median <= (1 + _WIDEST_TIE) * near[0].median]


@dataclass
class Stopwatch:
    """Each variant waits in a worker of its own. Where they do not all fit, they run in heats."""

    workers: Workers
    request: Request
    setup: Setup
    on_progress: OnProgress
    beside: Sequence[YardstickJob] = ()
    """They join the first heat, and give `yardsticks`."""
    find_barred: Callable[[], Container[object]] = tuple
    """Waits for any work that shares the cores with the compiles, and returns the variants that
    are timed but cannot win.
    """
    yardsticks: Yardsticks | None = None

    def run(self, variants: Sequence[VariantRef], profile: bool = True) -> list[Outcome[Timed]]:
        """The best of all heats meet in a final."""
        outcomes: list[Outcome[Timed]] = []
        widest = 0
        while len(outcomes) < len(variants):
            self.on_progress("Timing", len(outcomes), len(variants))
            heat = self._heat(variants[len(outcomes) :], profile, () if outcomes else self.beside)
            outcomes, widest = outcomes + heat, max(widest, len(heat))
        if widest < len(variants):
            barred = self.find_barred()
            times = {
                variant: timed.turns
                for variant, outcome in zip(variants, outcomes, strict=True)
                if (timed := outcome.returned) and timed.turns and variant not in barred
            }
            best = sorted(times, key=lambda each: statistics.median(chain(*times[each])))[:widest]
            for variant, final in zip(best, self._heat(best, False, ()), strict=False):
                if final.returned:
                    times[variant][:] = final.returned.turns
        return outcomes

    def _heat(
        self, variants: Sequence[VariantRef], profile: bool, beside: Sequence[YardstickJob]
    ) -> list[Outcome[Timed]]:
        with ExitStack() as stack:
            guests = [stack.enter_context(self.workers.start(job)) for job in beside]
            heat = self._start([TimeJob(v, self.request, self.setup) for v in variants], stack)
            for guest in guests:
                wait_for_turn(guest)
            profiled = heat if profile else []
            give_turn("compile for the profiler", profiled)
            entered, barred = zip(heat, variants, strict=False), self.find_barred()
            _race([*heat, *guests], [job for job, each in entered if each not in barred])
            for job in profiled:
                give_turn("profile", [job])
            give_turn("finish", [*heat, *guests])
            for guest in guests:
                self.yardsticks = guest.outcome().returned
            return [job.outcome() for job in heat]

    def _start(self, jobs: Sequence[TimeJob], stack: ExitStack) -> list[StartedJob[Timed]]:
        """As many as fit. They compile on all cores, and are idle when this returns."""
        heat: list[StartedJob[Timed]] = []
        held, most = 0, min(len(jobs), _MOST_AT_ONCE)
        while len(heat) < most:
            at_once = os.cpu_count() if heat else 2  # The first two show how much each holds.
            starting = map(self.workers.start, jobs[len(heat) : most][:at_once])
            wave = [*map(stack.enter_context, starting)]
            held += sum(wait_for_turn(each).held for each in wave)
            heat += wave
            most = min(most, _MOST_BYTES_AT_ONCE * len(heat) // max(held, 1))
        return heat


def _race(heat: Sequence[StartedJob[Any]], rivals: Sequence[StartedJob[Any]]) -> None:
    """Extra rounds follow while the times are too noisy to name the fastest of the rivals."""
    end = math.inf
    for rounds in range(1, _ROUNDS + _MOST_EXTRA_ROUNDS + 1):
        order = heat if rounds % 2 else heat[::-1]
        reports = [(job, report) for job in order for report in give_turn("time", [job])]
        turns = (report.turns for job, report in reports if job in rivals)
        timings = [timing for each in turns if (timing := Timing.of((), each))]
        if rounds >= _ROUNDS:
            end = min(end, time.monotonic() + _MOST_EXTRA_SECONDS)
            if time.monotonic() > end or not too_noisy(timings):
                return


class _Report(NamedTuple):
    held: int = 0
    """Bytes of memory."""
    turns: Sequence[Sequence[float]] = ()
    room: Room = ()


def give_turn(turn: Turn, heat: Sequence[StartedJob[Any]]) -> list[_Report]:
    """Returns when all have taken it."""
    for job in heat:
        (job.folder / turn).mkdir(exist_ok=True)
    return [*map(wait_for_turn, heat)]


def wait_for_turn(job: StartedJob[Any]) -> _Report:
    """One that has failed or finished has closed its output."""
    return _Report(*json.loads(job.stdout.readline() or "[]"))


def yardsticks_for(runs: Sequence[Run], request: Request) -> list[YardstickJob]:
    """A job that moves as many bytes as the thriftiest of those that are best known."""
    moved = {
        (_unknown(real, "input"), _bytes_of(real, "input"), _bytes_of(real, "output")): run.variant
        for run in runs
        if (real := run.real) and real.kernels is None and not _unknown(real, "output")
    }
    return [YardstickJob(moved[each], request, Setup(), *each[1:]) for each in sorted(moved)[:1]]


def _unknown(figures: Figures, role: str) -> int:
    return sum(func.points is None for func in figures.funcs.values() if func.role == role)


def _bytes_of(figures: Figures, role: str) -> int:
    """Where data decides how much of an input is read, none of it has to be."""
    return sum(
        (func.points or 0) * int(bits or 8) // 8
        for func in figures.funcs.values()
        if func.role == role
        for bits in re.findall(r"(?:int|float)(\d+)|bool", func.type or "")
    )


def add_times(
    workers: Workers,
    runs: Sequence[Run],
    request: Request,
    on_progress: OnProgress,
    setup: Setup | None = None,
    find_barred: Callable[[], Container[object]] = tuple,
) -> list[Outcome[Timed]]:
    """Time the runs at the real size, and put what the clock shows into their figures there."""
    setup = replace(setup or Setup(), purpose="real")
    beside = yardsticks_for(runs, request)
    watch = Stopwatch(workers, request, setup, on_progress, beside, find_barred)
    outcomes = watch.run([run.variant for run in runs])
    for run, outcome in zip(runs, outcomes, strict=True):
        if run.real and outcome.returned and outcome.returned.turns:
            _set_times(run.real, outcome.returned, watch.yardsticks)
    return outcomes


def _set_times(figures: Figures, timed: Timed, yardsticks: Yardsticks | None) -> None:
    from harness.analysis.diagnoses import rank_by_time

    for fused, share in timed.shares.items():
        for name in figures.funcs.keys() & fused:
            figures.funcs[name].time_share = share
            figures.funcs[name].time_shared_with = [each for each in fused if each != name]
    seconds = figures.seconds = statistics.median(chain(*timed.turns))
    if yardsticks:
        figures.floor_seconds = yardsticks.floor_seconds
        if figures.float_operations:
            rate = figures.float_operations / seconds
            figures.float_peak_share = rate / yardsticks.floats_per_second
    if figures.headroom:
        figures.findings.insert(0, f"A run takes {wording.duration(seconds)}, {figures.headroom}")
    rank_by_time(figures)
