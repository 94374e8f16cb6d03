"""Makes a whole schedule from the moves, as an expert would from reading the algorithm.

Wherever there is a choice, it takes the one that it was given, or else its own best guess, and
notes the others. A search can then try them.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from harness.schedule import moves
from harness.schedule.anatomy import MOST_CHANNELS, Anatomy, Definition, Part
from harness.schedule.directives import Directive, Factor, Lanes, Var
from harness.schedule.editing import Calls
from harness.schedule.loop_nests import ENOUGH_TASKS, NestLoop, Shape, in_registers, in_tiles

MOVES = ("store", "vectors", "threads", "fuse", "unroll")
"""The kinds of move, in the order in which one would try them."""
ALL = ""
"""In place of a Func: a choice for each that has none of its own."""

Choices = Mapping[tuple[str, str], Hashable]
"""By Func and topic."""
_Option = TypeVar("_Option", bound=Hashable)

_WORK_FOR_THREADS = 200_000
_MOST_READS = 400
"""In one statement. Past this, Halide takes very long to compile it."""
_LOOP_START = 30
"""This and the next are in operations."""
_TRAFFIC = ((1 << 20, 0.5), (32 << 10, 0.06))
"""The cost of each byte of a Func that holds more than so many at once."""


class Decision(NamedTuple):
    func: str
    topic: str
    taken: Hashable
    options: tuple[Hashable, ...]
    """The likeliest first."""


@dataclass(frozen=True, eq=False)
class _Site:
    """A loop that a Func can be computed at."""

    func: str
    stage: int
    loop: NestLoop
    spans: Mapping[str, int]
    """How much of each of the stage's variables one iteration covers."""
    runs: float


class _Place(NamedTuple):
    path: tuple[_Site, ...]
    """The loops around a Func, outermost first."""
    extents: dict[str, int]
    """What one iteration computes."""
    cost: float
    slides: bool = False


class Design:
    def __init__(
        self, anatomy: Anatomy, choices: Choices | None = None, allowed: Collection[str] = MOVES
    ) -> None:
        self.choices, self._allowed = dict(choices or {}), allowed
        self.schedule: list[Directive] = []
        self.decisions: dict[tuple[str, str], Decision] = {}
        self.costs: dict[str, float] = {}
        """Rough, by Func. An inlined one has that of its readers."""
        self.anatomy = replace(anatomy, parts=dict(anatomy.parts))
        """What is left of it: no inlined Funcs, and those that moves have made."""
        self._places: dict[str, _Place] = {}
        self._paths: dict[tuple[str, int], tuple[_Site, ...]] = {}
        self._needs: dict[tuple[str, _Site], dict[str, int]] = {}
        self._across: dict[tuple[str, int], str] = {}

        for name in reversed(anatomy.parts):
            self._store_or_inline(self.anatomy.parts[name])
        for part in [*self.anatomy.parts.values()]:
            for number in range(1, len(part.stages) if part.pinned != "root" else 0):
                self._factor(self.anatomy.parts[part.name], number)
        for part in [*self.anatomy.parts.values()]:
            if part.role == "input" and not part.pinned and "unroll" in allowed:
                self._stage(part)
        for part in reversed([*self.anatomy.parts.values()]):
            if part.stages:
                self._schedule(part)

    @property
    def cost(self) -> float:
        return sum(place.cost for place in self._places.values()) or 1

    def share(self, func: str) -> float:
        """About how much of the cost is a Func's, or that of Funcs in its loops."""
        inside = (
            place.cost
            for place in self._places.values()
            if any(site.func == func for site in place.path)
        )
        return min((self.costs.get(func, self.cost) + sum(inside)) / self.cost, 1)

    def _choose(self, func: str, topic: str, options: Sequence[_Option]) -> _Option:
        distinct = tuple(dict.fromkeys(options))
        given = (self.choices.get((each, topic)) for each in (func, ALL))
        taken = next((o for wanted in given for o in distinct if o == wanted), distinct[0])
        if len(distinct) > 1:
            self.decisions[func, topic] = Decision(func, topic, taken, distinct)
        return taken

    def _either(self, func: str, topic: str, likely: bool) -> bool:
        return self._choose(func, topic, [likely, not likely])

    def _store_or_inline(self, part: Part) -> None:
        readers = [*self.anatomy.readers(part.name)]
        if (
            part.role != "func"
            or part.pinned == "root"
            or (part.stages[1:] and not part.is_reduction)
        ):
            return
        uses = sum(by.values(by.stages[at]) * read.times for by, at, read in readers)
        work = sum((stage.work - 1) * stage.terms for stage in part.stages)
        # Stored, each point would take a store, and each use a load.
        price = self._choose(ALL, "price of storing", [4, 1, 16])
        wasteful = (uses - part.points) * work > uses + price * part.points
        long_sum = any(stage.terms > 8 for stage in part.stages)
        reads = len(readers) * sum(len(stage.reads) for stage in part.stages)
        self.costs[part.name] = uses * work / self.anatomy.lanes(part)
        # A stage that only passes values on, as a boundary condition does, is cheap in most loops.
        passes_on = work == 1 and uses < 30 * part.points
        likely = passes_on or not (wasteful or long_sum)
        if part.pinned or (reads < _MOST_READS and self._either(part.name, "inline", likely)):
            moves.inline(self.anatomy, part.name)

    def _factor(self, part: Part, number: int) -> None:
        stage, anatomy = part.stages[number], self.anatomy
        if not part.accumulates(stage):
            return
        lanes, first, last = anatomy.lanes(part), stage.rvars[0].name, stage.rvars[-1].name
        reads = [read for read in stage.reads if read.func != part.name]
        along = [var for var in stage.pure if part.extents[var] >= lanes]
        apart = {var: sum(anatomy.is_scattered(r, var) for r in reads) for var in (*along, first)}
        vectors, chunk = 0, 0
        if "vectors" in self._allowed and part.is_reduction and stage.domain[first] >= 4 * lanes:
            needed = all(apart[first] < apart[var] for var in along)
            vectors = self._choose(part.name, "partial lanes", [2, 4, 1, 0][:: 1 if needed else -1])
        heavy = part.values(stage) * stage.work >= _WORK_FOR_THREADS
        few = math.prod(part.extents[var] for var in stage.pure) < ENOUGH_TASKS * (
            1 if vectors else 4 * lanes
        )
        if "threads" in self._allowed and heavy and few and stage.domain[last] >= 2 * ENOUGH_TASKS:
            most = 1 << (stage.domain[last] // ENOUGH_TASKS).bit_length() - 1
            chunk = self._choose(part.name, "chunk", [most, 0, max(most // 4, 2)])
        # An output's sums go through its Buffer, unless another Func holds them.
        held = (
            "unroll" in self._allowed
            and part.role == "output"
            and part.is_reduction
            and not (vectors or chunk)
            and self._either(part.name, "sums in registers", bool(along) and stage.terms > 8)
        )
        if vectors or chunk or held:
            split = (Lanes(part.type, vectors), lanes * vectors) if vectors else None
            name = moves.rfactor(self.schedule, anatomy, part.name, number, split, chunk)
            if chunk:
                anatomy.parts[name] = replace(anatomy.parts[name], pinned="tasks")

    def _stage(self, source: Part) -> None:
        """Copy an input whose rows the vectors of a reader would cut across."""
        crossed = any(
            read.at[source.dense].rough is None
            and self.anatomy.is_scattered(read, across)
            and any(each.factor(across) for each in read.at)
            for reader, at, read in self.anatomy.readers(source.name)
            if (across := self._axes(reader)[0]) in reader.stages[at].pure
        )
        if crossed and self._either(source.name, "staged", True):
            moves.stage_copy(self.schedule, self.anatomy, source.name)

    def _axes(self, part: Part, extents: Mapping[str, int] | None = None) -> list[str]:
        """Those that are long enough for vectors, the one with the densest accesses first."""
        extents, anatomy = extents or part.extents, self.anatomy

        def scattered(axis: str) -> float:
            own = axis != part.args[part.dense]
            total = 0.5 * own
            for stage in part.stages:
                others = [read for read in stage.reads if read.func != part.name]
                apart = [
                    r for r in others if axis not in stage.pure or anatomy.is_scattered(r, axis)
                ]
                stores = (own and part.role == "output") or axis not in stage.pure
                total += part.values(stage) * (sum(read.times for read in apart) + stores)
            for reader, at, read in anatomy.readers(part.name):
                across = self._across.get((reader.name, at), "")
                if read.uses(across) and not read.at[part.args.index(axis)].factor(across):
                    total += reader.values(reader.stages[at]) * read.times
            return total

        long = [axis for axis in part.args if extents[axis] > MOST_CHANNELS]
        return sorted(long, key=scattered)[:2] or [""]

    def _schedule(self, part: Part) -> None:
        calls, options = Calls(self.schedule, part.name), self._options(part)
        place = options[
            self._choose(part.name, "place", sorted(options, key=lambda o: options[o].cost))
        ]
        self._places[part.name], self.costs[part.name] = place, place.cost
        if part.role != "output":
            for what, path in (("store", place.path[:-1]), ("compute", place.path))[
                not place.slides :
            ]:
                calls.level(what, *((path[-1].func, path[-1].loop.var) if path else ()))
        registers = self._in_registers(part, place)
        axes = self._axes(part, place.extents)
        if registers:  # Its readers can shuffle what they need.
            axes.sort(key=lambda axis: axis != part.args[part.dense])
        across = self._choose(part.name, "across", axes) if "vectors" in self._allowed else ""
        if across and part.role != "output":
            before = part.args[: part.args.index(across)]
            if any(place.extents[axis] > 1 for axis in before):
                calls.call("reorder_storage", *map(Var, [across, *before]))
        for number, stage in enumerate(part.stages):
            shape = self._vectors(part, number, place, across if across in stage.pure else "")
            nest = []
            if registers:
                nest = in_registers(
                    calls.update(number - 1), stage, place.extents, shape, self.anatomy
                )
            elif part.pinned != "root":
                shape = self._tiles(part, number, place, shape)
                nest = in_tiles(calls.update(number - 1), stage, place.extents, shape, self.anatomy)
            self._across[part.name, number] = shape.across
            self._paths[part.name, number] = (*place.path, *_sites(part, number, place, nest))

    def _options(self, part: Part) -> dict[str, _Place]:
        """Where it can be computed: at the root, or at a loop that all its readers are in."""
        options = {"root": self._priced(part, (), dict(part.extents))}
        readers = [*self.anatomy.readers(part.name)]
        if part.role == "output" or part.pinned or "fuse" not in self._allowed:
            return options
        paths = [self._paths[reader.name, at] for reader, at, _ in readers]
        shared = [sites[0] for sites in zip(*paths, strict=False) if len(set(sites)) == 1]
        outer = options["root"]
        for depth, site in enumerate(shared, 1):
            place = self._priced(part, tuple(shared[:depth]), self._needed(part, site))
            role = site.loop.role
            options[role if role not in options else f"{role} {depth}"] = place
            grown = [a for a, n in place.extents.items() if n < outer.extents[a]]
            if role == "row" and not (site.loop.parallel or site.stage) and len(grown) == 1:
                steps = site.runs / (shared[depth - 2].runs if depth > 1 else 1)
                fresh = max(round(outer.extents[grown[0]] / steps - 0.3), 1)
                if fresh < place.extents[grown[0]]:
                    held = math.prod(place.extents.values())
                    whole = self._priced(part, outer.path, outer.extents, held)
                    extents = place.extents | {grown[0]: min(fresh, 2 * site.loop.span)}
                    cost = whole.cost + site.runs * _LOOP_START
                    options["window"] = _Place(place.path, extents, cost, slides=True)
            outer = place
        return options

    def _needed(self, part: Part, site: _Site) -> dict[str, int]:
        """What one iteration of a loop needs of a Func."""
        reads = []
        for reader, at, read in self.anatomy.readers(part.name):
            stage, place = reader.stages[at], self._places[reader.name]
            spans = site.spans
            if site.func != reader.name:
                own = place.path[-1] is site
                spans = place.extents if own else self._needs[reader.name, site]
            everything = {**stage.domain, **reader.extents}
            reads.append((read, {**stage.domain, **spans}, everything))
        extents = dict(zip(part.args, moves.footprint(part, reads), strict=True))
        # An update goes over all of an axis that it does not treat point by point.
        whole = {axis for stage in part.stages for axis in part.args if axis not in stage.pure}
        self._needs[part.name, site] = extents | {axis: part.extents[axis] for axis in whole}
        return self._needs[part.name, site]

    def _priced(
        self, part: Part, path: tuple[_Site, ...], extents: dict[str, int], held: int = 0
    ) -> _Place:
        runs, points = path[-1].runs if path else 1, math.prod(extents.values())
        lanes = min(self.anatomy.lanes(part), max(extents.values(), default=1))
        work = sum(
            stage.work * stage.terms * math.prod(extents[axis] for axis in stage.pure)
            for stage in part.stages
        )
        held = (held or points) * part.value_bytes
        traffic = next((cost for most, cost in _TRAFFIC if held > most), 0) * part.value_bytes
        place = _Place(path, extents, 0)
        if self._in_registers(part, place):  # No store and no load of its own.
            return place._replace(cost=runs * (work / lanes) * 0.7)
        # What it computes again, its producers may have to compute again too.
        reads_funcs = any(
            self.anatomy.parts[read.func].stages for stage in part.stages for read in stage.reads
        )
        again = max(runs * points / part.points - 1, 0) * reads_funcs
        cost = runs * (work / lanes + points * traffic + _LOOP_START)
        return place._replace(cost=cost * (1 + again))

    def _in_registers(self, part: Part, place: _Place) -> bool:
        vectors = math.prod(place.extents.values()) / self.anatomy.lanes(part)
        site = place.path[-1] if place.path else None
        inner = site and (
            site.loop.role in ("vector", "term") or not self._across[site.func, site.stage]
        )
        longest = sorted(place.extents.values())[:-1]
        return (
            bool(inner)
            and "unroll" in self._allowed
            and vectors <= self.anatomy.registers
            and math.prod(longest) <= self.anatomy.registers
            and all(
                n < part.extents[a] or n <= MOST_CHANNELS or part.name.endswith("partial")
                for a, n in place.extents.items()
            )
        )

    def _vectors(self, part: Part, number: int, place: _Place, across: str) -> Shape:
        stage, natural = part.stages[number], self.anatomy.lanes(part)
        extent = place.extents.get(across, 1)
        times = self._choose(part.name, "vectors", [1, 2, 4, 0.5]) if across else 0
        width = min(int(natural * times), 1 << extent.bit_length() - 1)
        lanes: Factor = Lanes(part.type, width // natural) if width >= natural else width
        unroll = "unroll" in self._allowed and bool(stage.rvars)
        return Shape(
            across if width > 1 else "",
            lanes,
            width,
            unroll_terms=unroll and self._either(part.name, "unroll terms", True),
            tail="GuardWithIf" if number else "Auto",
        )

    def _tiles(self, part: Part, number: int, place: _Place, shape: Shape) -> Shape:
        stage, extents, name = part.stages[number], place.extents, part.name
        others = [axis for axis in stage.pure if axis != shape.across and extents[axis] > 1]
        if "unroll" in self._allowed:
            shape = self._block(part, stage, extents, others, shape)
        unrolls = "unroll" in self._allowed and any(extents[a] <= MOST_CHANNELS for a in others)
        planes = ["unrolled"] * unrolls + ["outside", "inside"]
        # The outer of two axes that are about as long makes the better strips.
        down = max(others, key=lambda a: min(extents[a], 256) * 1.3 ** others.index(a), default="")
        if len(others) > 1:
            shape = replace(shape, planes=self._choose(name, "planes", planes))
        elif unrolls and shape.across:
            shape, down = replace(shape, planes="unrolled"), ""
        if stage.rvars:
            shape = replace(
                shape, terms_inside=self._either(name, "terms inside", part.is_reduction)
            )
        shape = replace(shape, down=down)
        if place.path:
            return shape

        work = part.values(stage) * stage.work + self._work_behind(stage)
        threads = "threads" in self._allowed and work >= _WORK_FOR_THREADS / 8
        parallel = threads and self._either(name, f"threads {number}", work >= _WORK_FOR_THREADS)
        if not (parallel or (self._work_behind(stage) and "fuse" in self._allowed)):
            return shape
        rows = shape.block[1] if shape.rows == down else 1
        most = max(extents.get(down, 1) // (ENOUGH_TASKS // 2), rows)
        strips = [min(size, 1 << most.bit_length() - 1) for size in (32, 16, 64, 8, 128)]
        strips = [max(size // rows, 1) * rows for size in strips]
        unit = shape.width * shape.block[0] * (1 + shape.pairs)
        tiles = [max(size // unit, 1) * unit for size in (256, 64, 16)]
        tiles = [size for size in tiles if 2 * size <= extents.get(shape.across, 0)]
        # Where strips give too few tasks, as in a scan down the columns, tiles must.
        few = math.prod(extents[axis] for axis in others) < ENOUGH_TASKS
        tile = self._choose(name, "tile", [*tiles, 0] if few else [0, *tiles])
        strip = self._choose(name, "strip", [*strips, *[0] * bool(tile)]) if down else 0
        return replace(shape, strip=strip, tile=tile, parallel=parallel)

    def _block(
        self,
        part: Part,
        stage: Definition,
        extents: Mapping[str, int],
        others: list[str],
        shape: Shape,
    ) -> Shape:
        """How much one iteration computes: enough sums to fill the registers, or a square to
        transpose, or the even and the odd points.
        """
        if not shape.across:
            return shape
        across, parts = shape.across, self.anatomy.parts
        rows = next((axis for axis in others if extents[axis] > MOST_CHANNELS), "")
        summed = [parts[r.func] for r in stage.reads if parts[r.func].is_reduction]
        summed = [each for each in summed if each.points >= part.points / 2]
        reads = [read for each in summed for read in each.stages[-1].reads]
        blocks = [(1, 1), (1, 2), (2, 1)]
        if summed:
            blocks = [(4, 1), (2, 1), (2, 2), (1, 1), (2, 4)]
        if any(not read.uses(each.args[each.dense]) for each in summed for read in reads):
            large = self.anatomy.registers > 16  # Each value that is loaded serves many sums.
            blocks = (
                [(4, 4), (4, 6), (2, 8), (4, 5), (2, 4)]
                if large
                else [(2, 4), (3, 4), (2, 6), (4, 2)]
            )
            blocks += [(4, 1), (1, 1)]
        for read in stage.reads:
            crossing = read.at[parts[read.func].dense].vars.intersection(others)
            if crossing and read.func != part.name and self.anatomy.is_scattered(read, across):
                rows = min(crossing)
                blocks.insert(0, (1, min(shape.width, 16)))
        fitting = [
            (vectors, down if down <= extents.get(rows, 1) else 1)
            for vectors, down in blocks
            if vectors * shape.width <= extents[across]
        ]
        block = self._choose(part.name, "block", fitting or [(1, 1)])
        halves = any(s.factor(across) == 0.5 for read in stage.reads for s in read.at)
        pairs = halves and block[0] == 1 and 2 * shape.width <= extents[across]
        pairs = pairs and self._either(part.name, "pairs", True)
        return replace(shape, block=block, rows=rows if block[1] > 1 else "", pairs=pairs)

    def _work_behind(self, stage: Definition) -> float:
        """That of the Funcs which it reads, since they may be computed in its loops."""
        parts = {self.anatomy.parts[read.func].name for read in stage.reads}
        producers = (self.anatomy.parts[name] for name in parts if name not in self._places)
        return sum(each.values(own) * own.work for each in producers for own in each.stages)


def _sites(part: Part, number: int, place: _Place, nest: list[NestLoop]) -> Iterator[_Site]:
    spans = {**part.stages[number].domain, **place.extents}
    runs = place.path[-1].runs if place.path else 1
    for loop in nest:
        runs *= math.ceil(spans[loop.axis] / loop.span)
        spans = spans | {loop.axis: loop.span}
        yield _Site(part.name, number, loop, spans, runs)
