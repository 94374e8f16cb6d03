"""Times variants in rounds, so that a machine that speeds up or slows down favours none."""

from __future__ import annotations

import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from harness.files import write_file
from harness.jobs.kinds import TURN_FILE, Timed, TimeJob, Turn
from harness.runs.run import Run
from harness.runs.tracing import OnProgress
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import StartedJob, Workers

_ROUNDS = 7
_MOST_AT_ONCE, _MOST_BYTES_AT_ONCE = 12, 256 << 20
_LEAST_NOISE = 0.05  # Where a process's Buffers happen to lie moves all of its runs alike.


@dataclass(frozen=True)
class Timing:
    """Seconds for one untraced run, on all cores."""

    size: list[int]
    median: float
    spread: float
    """The interquartile range."""
    runs: int
    quartiles: tuple[float, float]

    @staticmethod
    def of(timed: Timed) -> Timing | None:
        if not timed.seconds:  # A schedule for another kind of machine has none.
            return None
        low, median, high = statistics.quantiles(timed.seconds, n=4)
        return Timing(list(timed.size), median, high - low, len(timed.seconds), (low, high))

    def ties_with(self, other: Timing) -> bool:
        """Whether the middle halves of their runs overlap. A busy machine only makes runs longer,
        so a slow one's wide spread does not reach down to a fast one.
        """
        fast, slow = sorted((self, other), key=lambda each: each.median)
        close = slow.median <= (1 + _LEAST_NOISE) * fast.median
        return close or slow.quartiles[0] <= fast.quartiles[1]


class Stopwatch:
    """Each variant waits in a worker of its own. Where they do not all fit, they run in heats."""

    def __init__(
        self, workers: Workers, request: Request, setup: Setup, on_progress: OnProgress
    ) -> None:
        self._setup = setup
        self._workers, self._request, self._on_progress = workers, request, on_progress
        self.heats: list[int] = []
        """How many variants each has had."""

    def run(
        self, variants: Sequence[VariantRef], rounds: int = _ROUNDS, profile: bool = True
    ) -> Iterator[Outcome[Timed]]:
        done = 0
        while done < len(variants):
            self._on_progress("Timing", done, len(variants))
            with ExitStack() as stack:
                heat = self._start(variants[done:], stack)
                for number in range(rounds):
                    for job in reversed(heat) if number % 2 else heat:
                        _give("time", [job])
                if profile:
                    _give("compile for the profiler", heat)
                    for job in heat:
                        _give("profile", [job])
                self.heats.append(len(heat))
                done += len(heat)
                for job in heat:
                    _give("finish", [job])
                    yield job.outcome()

    def _start(self, variants: Sequence[VariantRef], stack: ExitStack) -> list[StartedJob[Timed]]:
        """As many as fit. They compile on all cores, and are idle when this returns."""
        heat: list[StartedJob[Timed]] = []
        held, most = 0, min(len(variants), _MOST_AT_ONCE)
        while len(heat) < most:
            at_once = os.cpu_count() if heat else 2  # The first two show how much each holds.
            wave = []
            for variant in variants[len(heat) : most][:at_once]:
                job = TimeJob(variant, self._request, self._setup)
                wave.append(stack.enter_context(self._workers.start(job)))
            held += sum(int(each.stdout.readline() or 0) for each in wave)
            heat += wave
            most = min(most, _MOST_BYTES_AT_ONCE * len(heat) // max(held, 1))
        return heat


def _give(turn: Turn, heat: Sequence[StartedJob[Timed]]) -> None:
    """Returns when all have taken it. One that has failed has closed its output."""
    for job in heat:
        write_file(job.folder / TURN_FILE, turn)
    for job in heat:
        job.stdout.readline()


def set_time_shares(run: Run, shares: Mapping[str, float]) -> None:
    from harness.analysis.diagnoses import rank_by_time

    if run.real:
        for name, func in run.real.funcs.items():
            func.time_share = shares.get(name)
        rank_by_time(run.real)


def add_time_shares(workers: Workers, run: Run, request: Request, on_progress: OnProgress) -> None:
    """For a run that has figures at the real size, and needs no time of its own."""
    if run.real:
        setup = Setup("real", tuple(run.real.full_size or ()))
        for outcome in Stopwatch(workers, request, setup, on_progress).run([run.variant], rounds=0):
            set_time_shares(run, outcome.returned.shares if outcome.returned else {})
