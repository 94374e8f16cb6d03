"""What to try next: a design with one choice changed, or a schedule with one number changed."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from harness.schedule.anatomy import Anatomy
from harness.schedule.design import ALL, MOVES, Decision, Design
from harness.schedule.directives import Directive

Change = tuple[str, str, Hashable]
"""A Func, a topic and an option."""

_LIKELY = {"place": 3, "block": 2, "pieces": 3, "planes": 2, "inline": 2}
"""How much more often than others these choices matter."""
_GUESSING_SECONDS = 2
_MOST_COST = 4
"""Times the leader's. A design that is guessed to cost more is not worth a compile."""


class Candidate(NamedTuple):
    schedule: tuple[Directive, ...]
    design: Design | None = None
    change: Change | None = None
    """What sets it apart from the one that it was made from."""


class Proposer:
    """Learns which kinds of change have paid, and offers no schedule twice."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy = anatomy
        self._seen: set[tuple[Directive, ...]] = set()
        self._tries = Counter[Change]()
        self.shares: dict[str, float] = {}
        """Of the time, by Func, as the profiler last found them."""
        self._luck: defaultdict[tuple[str, Hashable], float] = defaultdict(lambda: 1)

    def firsts(self) -> Iterator[Candidate]:
        """The best guess, and plainer ones in case that fails."""
        best, end = Design(self._anatomy), time.monotonic() + _GUESSING_SECONDS
        hosts = [each for each in best.decisions.values() if each.topic in ("pieces", "planes")]
        for func, topic, _, options in sorted(hosts, key=lambda each: -best.share(each.func)):
            for option in takewhile(lambda _: time.monotonic() < end, options):
                other = Design(self._anatomy, best.choices | {(func, topic): option})
                best = other if other.cost < 0.85 * best.cost else best
        yield from self._new(best, None)
        for count in range(len(MOVES), 0, -1):
            yield from self._new(Design(self._anatomy, allowed=MOVES[:count]), None)

    def note(self, candidate: Candidate, paid: bool) -> None:
        if candidate.change:
            self._luck[candidate.change[1:]] *= 2 if paid else 0.7
            self._tries[candidate.change] += 0 if paid else 1

    def forget(self, candidate: Candidate) -> None:
        """It paid, but another paid more, so its change is worth a try on top of that one."""
        self._tries[candidate.change or (ALL, "", None)] = -1

    def near(self, leader: Candidate, only_simpler: bool = False) -> Iterator[Candidate]:
        """The likeliest first."""
        design = leader.design
        if design is None:
            yield from self._renumbered(leader.schedule)
            return
        for change in self._changes(design):
            func, topic, option = change
            # A choice for all takes the place of those for single Funcs.
            kept = {key: each for key, each in design.choices.items() if func or key[1] != topic}
            new = Design(self._anatomy, kept | {(func, topic): option})
            is_wanted = not only_simpler or len(new.schedule) < len(design.schedule)
            if is_wanted and new.cost <= _MOST_COST * design.cost:
                yield from self._new(new, change)

    def _changes(self, design: Design) -> list[Change]:
        promise = Counter[Change]()
        offered = Counter[Change]()

        def add(decision: Decision) -> None:
            func, topic, taken, options = decision
            share = design.share(func, self.shares) * _LIKELY.get(topic, 1)
            for rank, option in enumerate(each for each in options if each != taken):
                promise[func, topic, option] += share / 2**rank
                if func != ALL:
                    promise[ALL, topic, option] += share / 2**rank / 2
                offered[ALL, topic, option] += 1 if func != ALL else 2

        for decision in design.decisions.values():
            add(decision)
        changes = [each for each in promise if each[0] != ALL or offered[each] > 1]
        return sorted(changes, key=lambda c: -promise[c] * self._luck[c[1:]] / 20 ** self._tries[c])

    def _renumbered(self, schedule: tuple[Directive, ...]) -> Iterator[Candidate]:
        for at, each in enumerate(schedule):
            if each.verb == "split" and isinstance(old := each.args[3], int):
                for factor in (2 * old, old // 2) if old > 3 else (2 * old,):
                    split = replace(each, args=(*each.args[:3], factor, *each.args[4:]))
                    new = (*schedule[:at], split, *schedule[at + 1 :])
                    if new not in self._seen:
                        self._seen.add(new)
                        yield Candidate(new)

    def _new(self, design: Design, change: Change | None) -> Iterator[Candidate]:
        if (schedule := tuple(design.schedule)) not in self._seen:
            self._seen.add(schedule)
            yield Candidate(schedule, design, change)
