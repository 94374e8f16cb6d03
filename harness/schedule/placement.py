"""The moves on where a Func is computed: at the root, in a loop of its readers, or in a window.

Each place gets a price, from how much is computed again there and how much is held. Prices only
put the places in the order in which to try them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from harness.schedule.anatomy import Anatomy, Part
from harness.schedule.loop_nests import NestLoop

_LOOP_START = 20
"""This and the next are in operations."""
_TRAFFIC = ((24 << 20, 1.5), (2 << 20, 0.5), (512 << 10, 0.15), (128 << 10, 0.08), (32 << 10, 0.03))
"""The cost of each byte of a Func that holds more than so many at once."""


@dataclass(frozen=True, eq=False)
class Site:
    """A loop that a Func can be computed at."""

    func: str
    stage: int
    loop: NestLoop
    spans: Mapping[str, int]
    """How much of each of the stage's variables one iteration covers."""
    runs: float


class Placing(NamedTuple):
    path: tuple[Site, ...]
    """The loops around a Func, outermost first."""
    extents: dict[str, int]
    """What one iteration of the innermost computes."""
    cost: float = 0
    slides: bool = False
    in_registers: bool = False


class Placer:
    """Takes the Funcs consumers first, and keeps the loops that each is given."""

    def __init__(self, anatomy: Anatomy, memory_price: float) -> None:
        self._anatomy, self._memory_price = anatomy, memory_price
        self.placed: dict[str, Placing] = {}
        self._paths: dict[tuple[str, int], tuple[Site, ...]] = {}
        self._needs: dict[tuple[str, Site], dict[str, int]] = {}

    def note_loops(self, part: Part, number: int, nest: list[NestLoop]) -> None:
        path, extents, *_ = self.placed[part.name]
        spans, runs = {**part.stages[number].domain, **extents}, path[-1].runs if path else 1
        for loop in nest:
            runs *= math.ceil(spans[loop.axis] / loop.span)
            spans = spans | {loop.axis: loop.span}
            path += (Site(part.name, number, loop, spans, runs),)
        self._paths[part.name, number] = path

    def options(self, part: Part, can_fuse: bool) -> dict[str, Placing]:
        """The root and each loop that all its readers are in, by role, the cheapest first."""
        outer = self._priced(part, (), dict(part.extents))
        found = {"root": outer}
        paths = [self._paths[reader.name, at] for reader, at, _ in self._anatomy.readers(part.name)]
        shared = [sites[0] for sites in zip(*paths, strict=False) if len(set(sites)) == 1]
        for depth, site in enumerate(shared if can_fuse else (), 1):
            place = self._priced(part, tuple(shared[:depth]), self._needed(part, site))
            role = site.loop.role
            found[role if role not in found else f"{role} {depth}"] = place
            if role == "row" and not (site.loop.parallel or site.stage):
                found |= self._window(part, outer, place)
            outer = place
        return dict(sorted(found.items(), key=lambda item: item[1].cost))

    def _window(self, part: Part, outer: Placing, row: Placing) -> dict[str, Placing]:
        """Stored one loop further out, it computes only the rows that are new."""
        site = row.path[-1]
        steps = site.runs / (outer.path[-1].runs if outer.path else 1)
        moving = [axis for axis, extent in row.extents.items() if extent < outer.extents[axis]]
        if len(moving) != 1 or row.extents[moving[0]] * steps < 1.4 * outer.extents[moving[0]]:
            return {}
        new = round((outer.extents[moving[0]] - row.extents[moving[0]]) / (steps - 1))
        whole = self._priced(part, outer.path, outer.extents, math.prod(row.extents.values()))
        cost = whole.cost + site.runs * _LOOP_START
        return {"window": Placing(row.path, row.extents | {moving[0]: max(new, 1)}, cost, True)}

    def _needed(self, part: Part, site: Site) -> dict[str, int]:
        """The extents of what one iteration of a loop reads of a Func."""
        reaches: list[list[tuple[float, float]]] = [[] for _ in part.extents]
        for reader, at, read in self._anatomy.readers(part.name):
            stage, place, spans = reader.stages[at], self.placed[reader.name], site.spans
            if site.func != reader.name:
                spans = place.extents if place.path[-1] is site else self._needs[reader.name, site]
            for own, subscript, whole in zip(reaches, read.at, part.extents.values(), strict=True):
                low, high = subscript.reach({**stage.domain, **spans})
                if subscript.rough is not None:  # It spreads over all that the rest leaves open.
                    first, last = subscript.reach({**stage.domain, **reader.extents})
                    high += max(whole - (last - first + 1), 0)
                own.append((low, high))
        needed = dict(part.extents)
        for axis, own in zip(part.args, reaches, strict=True):
            # An update goes over all of an axis that it does not treat point by point.
            if all(axis in stage.pure for stage in part.stages[1:]):
                span = max(high for _, high in own) - min(low for low, _ in own)
                needed[axis] = min(math.ceil(span) + 1, needed[axis])
        self._needs[part.name, site] = needed
        return needed

    def _priced(
        self, part: Part, path: tuple[Site, ...], extents: dict[str, int], held: int = 0
    ) -> Placing:
        runs, points = path[-1].runs if path else 1, math.prod(extents.values())
        lanes, longest = self._anatomy.lanes(part), max(extents.values(), default=1)
        vectors = math.ceil(longest / lanes) / longest
        work = vectors * sum(
            stage.work * stage.terms * math.prod(extents[axis] for axis in stage.pure)
            for stage in part.stages
        )
        in_registers = (
            bool(path and (path[-1].loop.role in ("vector", "term") or part.across))
            and points * vectors <= self._anatomy.registers
            and longest % min(lanes, 4) == 0
            and (part.is_reduction or len(part.stages) == 1)
        )
        held = (held or points) * part.value_bytes
        traffic = next((cost for most, cost in _TRAFFIC if held > most), 0) * self._memory_price
        cost = work + points * part.value_bytes * traffic + _LOOP_START
        if in_registers:  # Its sums need no stores, and no loads of their own.
            cost = work * (0.6 if part.is_reduction else 1)
        # What it computes again, its producers may have to compute again too.
        if any(self._anatomy.parts[name].stages for name in part.callees):
            cost *= math.sqrt(max(runs * points / part.points, 1))
        return Placing(path, extents, runs * cost, in_registers=in_registers)
