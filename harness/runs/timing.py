"""Times variants in rounds, so that a machine that speeds up or slows down favours none."""

from __future__ import annotations

import json
import math
import os
import re
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from harness import wording
from harness.analysis.figures import Figures
from harness.files import write_file
from harness.jobs.kinds import TURN_FILE, Timed, TimeJob, Turn, YardstickJob, Yardsticks
from harness.runs.run import Run
from harness.runs.tracing import OnProgress
from harness.spec.origin import VariantRef
from harness.spec.request import Filling, Request, Setup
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


class Stopwatch:
    """Each variant waits in a worker of its own. Where they do not all fit, they run in heats."""

    def __init__(
        self, workers: Workers, request: Request, setup: Setup, on_progress: OnProgress
    ) -> None:
        self._setup = setup
        self._workers, self._request, self._on_progress = workers, request, on_progress
        self.heats: list[int] = []
        """How many variants each has had."""
        self.yardsticks: Yardsticks | None = None

    def run(
        self,
        variants: Sequence[VariantRef],
        rounds: int = _ROUNDS,
        profile: bool = True,
        fillings: tuple[Filling, ...] = (),
        beside: Sequence[YardstickJob] = (),
    ) -> Iterator[Outcome[Timed]]:
        """Each also gives its outputs for `fillings`. A job `beside` them joins the first heat."""
        waiting = [TimeJob(each, self._request, self._setup, fillings) for each in variants]
        while waiting:
            self._on_progress("Timing", len(variants) - len(waiting), len(variants))
            with ExitStack() as stack:
                guests = [stack.enter_context(self._workers.start(job)) for job in beside]
                heat, beside = self._start(waiting, stack), ()
                for guest in guests:
                    wait_for_turn(guest)
                _race([*heat, *guests], rounds)
                for guest in guests:
                    give_turn("finish", [guest])
                    self.yardsticks = guest.outcome().returned
                if profile:
                    give_turn("compile for the profiler", heat)
                    for job in heat:
                        give_turn("profile", [job])
                self.heats.append(len(heat))
                del waiting[: len(heat)]
                give_turn("finish", heat)
                yield from (job.outcome() for job in heat)

    def _start(self, jobs: Sequence[TimeJob], stack: ExitStack) -> list[StartedJob[Timed]]:
        """As many as fit. They compile on all cores, and are idle when this returns."""
        heat: list[StartedJob[Timed]] = []
        held, most = 0, min(len(jobs), _MOST_AT_ONCE)
        while len(heat) < most:
            at_once = os.cpu_count() if heat else 2  # The first two show how much each holds.
            starting = map(self._workers.start, jobs[len(heat) : most][:at_once])
            wave = [*map(stack.enter_context, starting)]
            held += sum(wait_for_turn(each).held for each in wave)
            heat += wave
            most = min(most, _MOST_BYTES_AT_ONCE * len(heat) // max(held, 1))
        return heat


def _race(heat: Sequence[StartedJob[Any]], rounds: int) -> None:
    """Extra rounds follow while the times are too noisy to name the fastest."""

    def run_round(number: int) -> list[Timing]:
        order = reversed(heat) if number % 2 else heat
        reports = [report for job in order for report in give_turn("time", [job])]
        return [timing for report in reports if (timing := Timing.of((), report.turns))]

    timings: list[Timing] = []
    for number in range(rounds):
        timings = run_round(number)
    end = time.monotonic() + _MOST_EXTRA_SECONDS
    for number in range(rounds, rounds + _MOST_EXTRA_ROUNDS):
        if too_noisy(timings) and time.monotonic() < end:
            timings = run_round(number)


class _Report(NamedTuple):
    held: int = 0
    """Bytes of memory."""
    turns: Sequence[Sequence[float]] = ()
    room: Sequence[Sequence[int]] = ()
    """The extents of its Buffers."""


def give_turn(turn: Turn, heat: Sequence[StartedJob[Any]]) -> list[_Report]:
    """Returns when all have taken it."""
    for job in heat:
        write_file(job.folder / TURN_FILE, turn)
    return [*map(wait_for_turn, heat)]


def wait_for_turn(job: StartedJob[Any]) -> _Report:
    """One that has failed or finished has closed its output."""
    return _Report(*json.loads(job.stdout.readline() or "[]"))


def yardsticks_for(runs: Sequence[Run], request: Request) -> list[YardstickJob]:
    """A job that moves as many bytes as the thriftiest of these must, if any is counted."""
    moved = {
        (_bytes_of(run.real, "input"), _bytes_of(run.real, "output")): run.variant
        for run in runs
        if run.real and run.real.kernels is None
    }
    return [YardstickJob(moved[each], request, Setup(), *each) for each in sorted(moved)[:1]]


def _bytes_of(figures: Figures, role: str) -> int:
    """Where data decides how much of an input is read, none of it has to be."""
    return sum(
        (func.points or 0) * int(bits or 8) // 8
        for func in figures.funcs.values()
        if func.role == role
        for bits in re.findall(r"(?:int|float)(\d+)|bool", func.type or "")
    )


def set_times(run: Run, timed: Timed, yardsticks: Yardsticks | None) -> None:
    """Put what the clock showed into the run's figures at the real size."""
    from harness.analysis.diagnoses import rank_by_time

    figures, timing = run.real, Timing.of(timed.size, timed.turns)
    if not (figures and timing):
        return
    for fused, share in timed.shares.items():
        for name in figures.funcs.keys() & fused:
            figures.funcs[name].time_share = share
            figures.funcs[name].time_shared_with = [each for each in fused if each != name]
    figures.seconds = timing.median
    if yardsticks:
        figures.floor_seconds = yardsticks.floor_seconds
        if figures.float_operations:
            rate = figures.float_operations / timing.median
            figures.float_peak_share = rate / yardsticks.floats_per_second
    if figures.headroom:
        figures.findings.insert(
            0, f"A run takes {wording.duration(timing.median)}, {figures.headroom}"
        )
    rank_by_time(figures)


def add_times(workers: Workers, run: Run, request: Request, on_progress: OnProgress) -> None:
    """For a run that has figures at the real size."""
    if run.real:
        setup = Setup("real", tuple(run.real.full_size or ()))
        stopwatch = Stopwatch(workers, request, setup, on_progress)
        for outcome in stopwatch.run([run.variant], beside=yardsticks_for([run], request)):
            if outcome.returned:
                set_times(run, outcome.returned, stopwatch.yardsticks)
