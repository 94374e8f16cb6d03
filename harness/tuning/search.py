"""Climbs from a first guess to faster schedules, one change at a time, until the time is up."""

from __future__ import annotations

import logging
import math
import os
import time
from collections.abc import Iterator
from itertools import islice

from harness import wording
from harness.runs.tracing import OnProgress
from harness.tuning.candidates import Candidate, Proposer, has_threads
from harness.tuning.race import LEAST_GAIN, Entrant, gains
from harness.tuning.trials import Trials

_SIMPLIFYING, _ON_THE_START = 0.12, 0.3
"""The last parts of the budget: for dropping directives, and for a start that is still ahead."""
_AS_FAST, _ALIKE, _FEW_FUNCS = 0.985, 0.75, 4
_FOR_A_SCHEDULE, _FOR_A_GUESS = 120, 20
"""The seconds to compile and run the start or the first guess, however small the budget."""
_RISKY = ("rfactor", "align_bounds")
"""They can round a sum differently, or read more of an input."""
_log = logging.getLogger(__name__)


class Search:
    def __init__(self, trials: Trials, budget: float, on_progress: OnProgress) -> None:
        self._trials, self._budget, self._on_progress = trials, budget, on_progress
        self._proposer = Proposer(trials.anatomy)
        self._began = time.monotonic()
        self._leader: Entrant | None = None
        self._patience = self._profiled = math.inf
        self.tried = 0
        self.leaders: list[Candidate] = []
        """Each beat the one before it. The outputs of the last may not have been checked yet."""

    def run(self) -> None:
        firsts = self._proposer.firsts()
        patience = _FOR_A_SCHEDULE if self._trials.start.schedule else _FOR_A_GUESS
        start = self._trials.enter_start(self._began + max(self._budget / 2, patience))
        end = max(self._began + self._budget, time.monotonic() + _FOR_A_GUESS)
        try:
            while not self.leaders and self._try(firsts, end):
                pass
            self._climb(1 - _ON_THE_START)
            if start and self._trials.start.schedule and self._is_ahead(start):
                self._lead(self._trials.start, start)
            self._climb(1 - _SIMPLIFYING)
            self._climb(1, only_simpler=True)
            self._climb(1)
        finally:
            for each in filter(None, [start, self._leader]):
                each.leave.close()

    def _is_ahead(self, start: Entrant) -> bool:
        return not self._leader or gains(start, [self._leader])[0] < LEAST_GAIN

    def _climb(self, until: float, only_simpler: bool = False) -> None:
        """`until` is a part of the budget."""
        leader, near = None, iter(list[Candidate]())
        while self.leaders and time.monotonic() < self._began + until * self._budget:
            if leader is not self.leaders[-1]:
                leader = self.leaders[-1]
                near = self._proposer.near(leader, only_simpler)
            if not self._try(near, self._began + self._budget):
                return

    def _try(self, candidates: Iterator[Candidate], end: float) -> bool:
        """Race as many as there are cores. Returns whether there were any, and time for them."""
        wave, now = [*islice(candidates, os.cpu_count())], time.monotonic()
        if not wave or now >= end:
            return False
        times = self._leader.seconds if self._leader else []
        best = f": {wording.duration(min(times))}" if times else ""
        self._on_progress(f"Tuning{best}", int(now - self._began), int(self._budget))
        entrants = self._trials.enter(wave, min(now + self._patience, end))
        waited, self.tried = time.monotonic() - now, self.tried + len(wave)
        try:
            leader = self._leader or next((each for each in entrants if each.running), None)
            if leader and not self._leader:
                self._patience = 2.5 * waited + 2
            ratios = gains(leader, entrants) if leader else [0.0] * len(wave)
            ranked = sorted(zip(ratios, wave, entrants, strict=True), key=lambda each: -each[0])
            won = False
            for gain, candidate, entrant in ranked:
                _log.debug("%.2f times as fast: %s", gain, candidate.change or "a first guess")
                paid = self._pays(candidate, gain)
                self._proposer.note(candidate, paid)
                if paid and won:
                    self._proposer.forget(candidate)
                elif paid and self._is_safe(candidate):
                    won = True
                    self._lead(candidate, entrant)
            near = (e for gain, _, e in ranked if e is not self._leader and gain > _ALIKE)
            if self.leaders and not won and (spare := next(near, None)):
                self._profile(spare)
        finally:
            for each in entrants:
                if each is not self._leader:
                    each.leave.close()
        return True

    def _profile(self, spare: Entrant) -> None:
        """Learn where the time goes from a near copy of the leader, if that has changed much."""
        design, seconds = self.leaders[-1].design, min(spare.seconds)
        parts = design.anatomy.parts if design else {}
        if len(parts) > _FEW_FUNCS and seconds < _ALIKE * self._profiled:
            self._profiled, shares = seconds, spare.profile()
            shown = {name: self._trials.survey.names.shown(name) for name in parts}
            self._proposer.shares = {n: shares[own] for n, own in shown.items() if own in shares}

    def _is_safe(self, candidate: Candidate) -> bool:
        """Most directives cannot change a result, so for those the check at the end is enough."""
        old = self.leaders[-1].schedule if self.leaders else ()
        is_risky = any(each.verb in _RISKY and each not in old for each in candidate.schedule)
        return not is_risky or self._trials.smallest_size(candidate) is not None

    def _pays(self, candidate: Candidate, gain: float) -> bool:
        """A schedule that says less need only be as fast, unless it gives up its threads. Those
        may pay on a machine with more cores.
        """
        if not self.leaders:
            return gain > 0
        own, old = candidate.schedule, self.leaders[-1].schedule
        is_simpler = len(own) < len(old) and has_threads(own) >= has_threads(old)
        return gain >= (_AS_FAST if is_simpler else LEAST_GAIN)

    def _lead(self, candidate: Candidate, entrant: Entrant) -> None:
        if self._leader:
            self._leader.leave.close()
        self._leader = entrant
        self.leaders.append(candidate)
