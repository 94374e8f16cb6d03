"""Compiles schedules on all cores, and then times them in turn while nothing else of ours runs."""

from __future__ import annotations

import statistics
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness.jobs.kinds import Room, Timed, TimeJob, needs_more_room
from harness.runs.timing import give_turn, wait_for_turn
from harness.workers.pool import StartedJob, Workers

LEAST_GAIN = 1.03
_ROUNDS, _CLEARLY = 7, 1.2


@dataclass(eq=False)
class Entrant:
    """A schedule that is compiled, and waits in its worker."""

    job: StartedJob[Timed]
    leave: ExitStack
    seconds: list[float] = field(default_factory=list)
    """The median of each turn that it has had."""
    room: Room = ()
    running: bool = True
    late: bool = False
    """It was stopped at a deadline."""

    def take_turn(self) -> None:
        (report,) = give_turn("time", [self.job])
        self.running = bool(report.turns)
        self.seconds += map(statistics.median, report.turns[-1:])

    def profile(self) -> dict[str, float]:
        """Each Func's share of the time, by its shown name. This is its last turn."""
        for turn in ("compile for the profiler", "profile", "finish"):
            give_turn(turn, [self.job])
        timed = self.job.outcome().returned
        return {funcs[0]: share for funcs, share in timed.shares.items()} if timed else {}


def enter(workers: Workers, jobs: Sequence[TimeJob], deadline: float) -> list[Entrant]:
    """One that fails, or has not run once by the deadline, is not `running`."""
    entrants = []
    with ExitStack() as on_interrupt:
        for job in jobs:
            leave = on_interrupt.enter_context(ExitStack())
            entrants.append(Entrant(leave.enter_context(workers.start(job)), leave))
        for each in entrants:
            timer = threading.Timer(deadline - time.monotonic(), each.job.kill)
            timer.start()
            try:
                report = wait_for_turn(each.job)
            finally:
                timer.cancel()
            each.running, each.room = bool(report.held), report.room
            each.late = not each.running and time.monotonic() >= deadline
        on_interrupt.pop_all()
    return entrants


def gains(leader: Entrant, rivals: Sequence[Entrant]) -> list[float]:
    """How many times as fast as the leader each rival is, in most rounds. 0 is for one that
    failed or needs larger Buffers. One that is clearly faster or slower has no more turns.
    """
    ratios: dict[Entrant, list[float]] = {each: [] for each in rivals}
    undecided = [e for e in rivals if e.running and not needs_more_room(e.room, leader.room)]
    for number in range(_ROUNDS):
        for each in [leader, *undecided][:: -1 if number % 2 else 1] if undecided else ():
            each.take_turn()
        undecided = [each for each in undecided if each.running and leader.running]
        for each in undecided:
            ratios[each].append(leader.seconds[-1] / each.seconds[-1])
        undecided = [each for each in undecided if not _is_clear(ratios[each])]
    return [
        sorted(own)[(len(own) - 1) // 3] if own and e.running else 0 for e, own in ratios.items()
    ]


def _is_clear(ratios: Sequence[float]) -> bool:
    margins = (2, _CLEARLY, 1.1, LEAST_GAIN)
    margin = margins[min(len(ratios), len(margins)) - 1]
    return max(ratios) * margin < LEAST_GAIN or (len(ratios) > 1 and min(ratios) > _CLEARLY)
