"""What to try next: a design with one choice changed, or a schedule with one number changed."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice, product, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from harness.schedule.anatomy import Anatomy
from harness.schedule.design import ALL, MOVES, Design
from harness.schedule.directives import Directive

Alteration = tuple[str, str, Hashable]
"""A Func, a topic and an option."""

_LIKELY: dict[str, float] = {"place": 3, "block": 2, "pieces": 3, "planes": 2, "inline": 2}
_LIKELY |= {"across": 0.2, "threads": 0.2, "partial": 0.5}
"""How much more often than others these choices pay, by their first word."""
_GUESSING_SECONDS, _AT_ONCE = 2, 16
_MOST_COST = 4
"""Times the leader's. A design that is guessed to cost more is not worth a compile."""


class Candidate(NamedTuple):
    schedule: tuple[Directive, ...]
    design: Design | None = None
    change: Alteration | None = None
    """What sets it apart from the one that it was made from."""


def has_threads(schedule: Iterable[Directive]) -> bool:
    return any(each.verb == "parallel" for each in schedule)


class Proposer:
    """Learns which kinds of change have paid, and offers no schedule twice."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy = anatomy
        self._seen: set[tuple[Directive, ...]] = set()
        self._tries = Counter[Alteration]()
        self.shares: dict[str, float] = {}
        """Of the time, by Func, as the profiler last found them."""
        self._luck: defaultdict[tuple[str, Hashable], float] = defaultdict(lambda: 1)

    def firsts(self) -> Iterator[Candidate]:
        """The best guess, and plainer ones in case that fails."""
        best, end = Design(self._anatomy), time.monotonic() + _GUESSING_SECONDS
        for change in takewhile(lambda _: time.monotonic() < end, self._promises(best)):
            if change[0] != ALL and change[1] in ("pieces", "planes", "inline"):
                other = self._changed(best, change, MOVES)
                best = other if other.cost < 0.9 * best.cost else best
        yield from self._new(best, None)
        yield from islice(self.near(Candidate((), best)), 1)
        # An aligned Func may read more of an input than the start does.
        yield from self._new(self._changed(best, (ALL, "aligned", False), MOVES), None)
        for count in range(len(MOVES), 0, -1):
            yield from self._new(Design(self._anatomy, allowed=MOVES[:count]), None)

    def note(self, candidate: Candidate, paid: bool) -> None:
        if candidate.change:
            self._luck[candidate.change[1:]] *= 2 if paid else 0.7
            self._tries[candidate.change] = max(self._tries[candidate.change], 0) + (not paid)

    def forget(self, candidate: Candidate) -> None:
        """It paid, but another paid more, so its change is worth a try on top of that one."""
        self._tries[candidate.change or (ALL, "", None)] = -1

    def near(self, leader: Candidate, only_simpler: bool = False) -> Iterator[Candidate]:
        """The likeliest first."""
        design = leader.design
        if design is None:
            yield from self._renumbered(leader.schedule)
            return
        promises = iter(self._promises(design).items())
        while batch := [*islice(promises, _AT_ONCE)]:
            ranked = []
            for (change, promise), allowed in product(batch, {tuple(design.allowed), MOVES}):
                new = self._changed(design, change, allowed)
                is_wanted = not only_simpler or len(new.schedule) < len(design.schedule)
                if is_wanted and new.cost <= _MOST_COST * design.cost:
                    ranked.append((promise * min(design.cost / new.cost, 1.5) ** 3, change, new))
            for _, change, new in sorted(ranked, key=lambda each: -each[0]):
                yield from self._new(new, change)

    def _changed(self, design: Design, change: Alteration, allowed: tuple[str, ...]) -> Design:
        """A choice for all takes the place of those for single Funcs."""
        func, topic, option = change
        kept = {key: each for key, each in design.choices.items() if func or key[1] != topic}
        return Design(self._anatomy, kept | {(func, topic): option}, allowed)

    def _promises(self, design: Design) -> dict[Alteration, float]:
        """The likeliest first."""
        promise = defaultdict[Alteration, float](float)
        offered = Counter[Alteration]()
        for func, topic, taken, options in design.decisions.values():
            share = design.share(func, self.shares) * _LIKELY.get(topic.split()[0], 1)
            for rank, option in enumerate(each for each in options if each != taken):
                promise[func, topic, option] += share / 2**rank
                if func != ALL:
                    promise[ALL, topic, option] += share / 2**rank / 2
                offered[ALL, topic, option] += 1 if func != ALL else 2
        changes = [each for each in promise if each[0] != ALL or offered[each] > 1]
        odds = {c: promise[c] * self._luck[c[1:]] / 20 ** self._tries[c] for c in changes}
        return dict(sorted(odds.items(), key=lambda item: -item[1]))

    def _renumbered(self, schedule: tuple[Directive, ...]) -> Iterator[Candidate]:
        for at, each in enumerate(schedule):
            if each.verb == "split" and isinstance(old := each.args[3], int):
                for factor in (2 * old, old // 2) if old > 3 else (2 * old,):
                    split = replace(each, args=(*each.args[:3], factor, *each.args[4:]))
                    new = (*schedule[:at], split, *schedule[at + 1 :])
                    if new not in self._seen:
                        self._seen.add(new)
                        yield Candidate(new)

    def _new(self, design: Design, change: Alteration | None) -> Iterator[Candidate]:
        if (schedule := tuple(design.schedule)) not in self._seen:
            self._seen.add(schedule)
            yield Candidate(schedule, design, change)
