"""Makes a whole schedule from the moves, as an expert would from reading the algorithm.

Wherever there is a choice, it takes the one that it was given, or else its own best guess, and
notes the others. A search can then try them.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from string import ascii_lowercase
from typing import NamedTuple, TypeVar

import msgspec

from harness.schedule import moves
from harness.schedule.anatomy import MOST_CHANNELS, Anatomy, Definition, Part
from harness.schedule.directives import GUARD, Argument, Directive, Lanes, Option, Var
from harness.schedule.editing import Calls, power_of_two
from harness.schedule.loop_nests import ENOUGH_TASKS, Shape, in_registers, in_tiles
from harness.schedule.placement import Placer, Placing

MOVES = ("store", "vectors", "threads", "fuse", "unroll")
"""The kinds of move, in the order in which one would try them."""
ALL = ""
"""In place of a Func: a choice for each that has none of its own."""

Choices = Mapping[tuple[str, str], Hashable]
"""By Func and topic."""
_Option = TypeVar("_Option", bound=Hashable)

_WORK_FOR_VECTORS, _WORK_FOR_THREADS = 5_000, 300_000
_MOST_READS = 400
"""In one statement. Past this, Halide takes very long to compile it."""
_MANY_ALLOCATIONS, _STACK_BYTES = 4000, 16 << 10
_SHORT_SUM, _LONG_SUM = 8, 100
_PIECES = ((0, 32), (0, 8), (0, 64), (256, 32), (0, 16), (64, 32), (256, 128), (0, 128), (32, 8))
_COLUMNS = ((256, 0), (64, 0), (16, 0))
"""These two are a tile's width and a strip's height, or 0 for all of it."""
_SUM_TILES = {16: ((2, 4), (3, 4), (2, 6), (4, 2), (2, 5)), 32: ((4, 4), (4, 6), (2, 8), (4, 5))}
"""Vectors and rows, by how many registers the target has."""


class Decision(NamedTuple):
    func: str
    topic: str
    taken: Hashable
    options: tuple[Hashable, ...]
    """The likeliest first."""


class Design:
    def __init__(
        self, anatomy: Anatomy, choices: Choices | None = None, allowed: Collection[str] = MOVES
    ) -> None:
        self.choices, self.allowed = dict(choices or {}), allowed
        self.schedule: list[Directive] = []
        self.decisions: dict[tuple[str, str], Decision] = {}
        self._pasted_into: dict[str, set[str]] = {}
        self.anatomy = replace(anatomy, parts=dict(anatomy.parts))
        """What is left of it: no inlined Funcs, and those that moves have made."""
        self._placer = Placer(self.anatomy, self._choose(ALL, "price of memory", [1, 4, 0.25]))
        self._across: dict[tuple[str, int], str] = {}

        for name in reversed(anatomy.parts):
            self._store_or_inline(self.anatomy.parts[name])
        for part in [*self.anatomy.parts.values()]:
            for number in range(1, len(part.stages)):
                self._factor(self.anatomy.parts[part.name], number)
        for part in [*self.anatomy.parts.values()]:
            if part.role == "input" and not part.pinned and "unroll" in allowed:
                self._stage(part)
        for part in reversed([*self.anatomy.parts.values()]):
            if part.stages:
                self._schedule(part)

    @property
    def cost(self) -> float:
        return sum(place.cost for place in self._placer.placed.values()) or 1

    def share(self, func: str, measured: Mapping[str, float] | None = None) -> float:
        """About how much of the time hangs on a Func: its own, its producers' and its guests'.
        Any `measured` shares count for more than the guesses do.
        """
        placed, parts = self._placer.placed, self.anatomy.parts
        shares = {name: place.cost / self.cost for name, place in placed.items()}
        if measured:
            shares = {n: 0.8 * measured.get(n, own) + 0.2 * own for n, own in shares.items()}
        if func not in placed:
            return sum(shares.get(each, 0) for each in self._hosts(func)) / 2 if func else 1
        near = parts[func].callees | {func}
        guests = {name for name, each in placed.items() if any(s.func == func for s in each.path)}
        return (shares[func] + sum(shares.get(each, 0) for each in near | guests)) / 2

    def _hosts(self, func: str) -> set[str]:
        """The stored Funcs that compute an inlined one, or that read an input."""
        return self._pasted_into.get(func) or {by.name for by, *_ in self.anatomy.readers(func)}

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
        is_scan = len(part.stages) > 1 and not part.is_reduction
        if part.role != "func" or part.pinned == "root" or is_scan:
            return
        readers = [*self.anatomy.readers(part.name)]
        uses = sum(by.values(by.stages[at]) * read.times for by, at, read in readers)
        work = sum((stage.work - 1) * stage.terms for stage in part.stages)
        self._pasted_into[part.name] = {reader.name for reader, *_ in readers}
        # Stored, each point would take a store, and each use a load.
        price = self._choose(ALL, "price of storing", [8, 2, 32])
        wasteful = (uses - part.points) * work > uses + price * part.points
        long_sum = any(stage.terms > _SHORT_SUM for stage in part.stages)
        transposes = any(self.anatomy.crossing(part, part.stages[0], var) for var in part.args[:1])
        gathered = any(each.rough for _, _, read in readers for each in read.at[:1])
        loads = sum(2 if self.anatomy.parts[r.func].stages else 1 for r in part.stages[-1].reads)
        likely = not (wasteful or long_sum or transposes or (gathered and loads > 1))
        reads = len(readers) * sum(len(stage.reads) for stage in part.stages)
        if part.pinned or (reads < _MOST_READS and self._either(part.name, "inline", likely)):
            moves.inline(self.anatomy, part.name)

    def _factor(self, part: Part, number: int) -> None:
        stage, anatomy, name = part.stages[number], self.anatomy, part.name
        if not (part.accumulates(stage) and stage.is_associative):
            return
        lanes, first, last = anatomy.lanes(part), stage.rvars[0].name, stage.rvars[-1].name
        reads = [read for read in stage.reads if read.func != name]
        along = [var for var in stage.pure if part.extents[var] >= lanes]
        apart = {var: sum(anatomy.is_scattered(r, var) for r in reads) for var in (*along, first)}
        vectors, chunk = 0, 0
        if "vectors" in self.allowed and part.is_reduction and stage.domain[first] >= 4 * lanes:
            needed = all(apart[first] < apart[var] for var in along) and not part.is_product
            vectors = self._choose(name, "partial lanes", [4, 2, 1, 0] if needed else [0, 2])
        heavy = part.values(stage) * stage.work >= _WORK_FOR_THREADS
        tasks = math.prod(part.extents[var] for var in stage.pure) // (1 if vectors else 4 * lanes)
        if (
            "threads" in self.allowed
            and heavy
            and stage.domain[last] >= 2 * ENOUGH_TASKS > 2 * tasks
        ):
            most = power_of_two(stage.domain[last] // ENOUGH_TASKS)
            chunk = self._choose(name, "chunk", [most, 0, 2 * most])
        # An output's sums go through its Buffer, unless another Func holds them.
        held = "unroll" in self.allowed and part.role == "output" and part.is_reduction and along
        if vectors or chunk or (held and self._either(name, "held sums", part.is_product)):
            split = (Lanes(part.type, vectors), lanes * vectors) if vectors else None
            moves.rfactor(self.schedule, anatomy, name, number, split, chunk)

    def _stage(self, source: Part) -> None:
        """Copy an input whose rows the vectors of a reader would cut across."""
        crossed = any(
            source.name in self.anatomy.crossing(reader, reader.stages[at], self._axes(reader)[0])
            for reader, at, _ in self.anatomy.readers(source.name)
        )
        if crossed and self._either(source.name, "staged", True):
            moves.stage_copy(self.schedule, self.anatomy, source.name)

    def _axes(self, part: Part, extents: Mapping[str, int] | None = None) -> list[str]:
        """Those that are long enough for vectors, the one with the densest accesses first."""
        extents, anatomy = extents or part.extents, self.anatomy
        if part.across:
            return [part.across]

        def scattered(axis: str) -> float:
            turned = axis != part.args[part.dense]
            total = 0.5 * turned
            for stage in (each for each in part.stages if not each.scatters):
                reads = (read for read in stage.reads if read.func != part.name)
                apart = sum(read.times for read in reads if anatomy.is_scattered(read, axis))
                stores = (turned and part.role == "output") + (axis not in stage.pure) * stage.work
                total += part.values(stage) * (apart + stores)
            for reader, at, read in anatomy.readers(part.name):
                across = self._across.get((reader.name, at), "")
                if read.uses(across) and not read.at[part.args.index(axis)].factor(across):
                    total += reader.values(reader.stages[at]) * read.times
            return total

        long = [axis for axis in part.args if extents[axis] > MOST_CHANNELS]
        return sorted((axis for axis in long if axis != part.tasks), key=scattered)[:2] or [""]

    def _schedule(self, part: Part) -> None:
        calls, name = Calls(self.schedule, part.name), part.name
        can_fuse = "fuse" in self.allowed and part.role != "output" and not part.pinned
        options = self._placer.options(part, can_fuse)
        place = self._placer.placed[name] = options[self._choose(name, "place", [*options])]
        levels = {"store": place.path[:-1]} if place.slides else {}
        for what, path in (levels | {"compute": place.path}).items() if part.role == "func" else ():
            calls.level(what, *((path[-1].func, path[-1].loop.var) if path else ()))

        held = math.prod(place.extents.values()) * part.value_bytes
        varies = any(1 < extent == part.extents[axis] for axis, extent in place.extents.items())
        is_brief = place.path and not place.slides and place.path[-1].runs > _MANY_ALLOCATIONS
        if (
            is_brief
            and varies
            and not part.across
            and held < _STACK_BYTES
            and self._either(name, "stack", True)
        ):
            calls.call("store_in", Option("MemoryType", "Stack"))

        unrolled = place.in_registers and "unroll" in self.allowed
        axes = self._axes(part, place.extents)
        if unrolled:  # Its readers can shuffle what they need.
            axes.sort(key=lambda axis: axis != part.args[part.dense])
        pays = sum(part.values(stage) * stage.work for stage in part.stages) >= _WORK_FOR_VECTORS
        across = self._choose(name, "across", axes) if "vectors" in self.allowed and pays else ""
        before = part.args[: part.args.index(across)] if across else []
        if part.role == "func" and any(place.extents[axis] > 1 for axis in before):
            calls.call("reorder_storage", *map(Var, [across, *before]))
        for number, stage in enumerate(part.stages):
            shape = self._vectors(part, number, place, across)
            if not unrolled and part.pinned != "root":
                shape = self._tiles(part, number, place, shape)
            own, move = Calls(self.schedule, name, number), in_registers if unrolled else in_tiles
            nest = move(own, stage, place.extents, shape, self.anatomy) if stage.loops else []
            self._across[name, number] = shape.across
            self._placer.note_loops(part, number, nest)

    def _vectors(self, part: Part, number: int, place: Placing, across: str) -> Shape:
        stage, natural, name = part.stages[number], self.anatomy.lanes(part), part.name
        shape = Shape(tail=GUARD if number else "Auto")
        if "unroll" in self.allowed and stage.rvars:
            shape = replace(shape, unroll_terms=self._either(name, "unroll terms", True))
        if across not in stage.pure or stage.scatters or stage.merges_lanes:
            return shape
        extent, times = place.extents[across], self._choose(name, "vectors", [1, 2, 0.5, 4, 0])
        if (width := min(int(natural * times), power_of_two(extent))) < 2:
            return shape
        lanes = Lanes(part.type, width // natural) if width >= natural else width
        exact = place.in_registers and extent % width == 0 and not place.path[-1].stage
        return replace(
            shape, across=across, lanes=lanes, width=width, tail="Auto" if exact else shape.tail
        )

    def _tiles(self, part: Part, number: int, place: Placing, shape: Shape) -> Shape:
        stage, extents, name = part.stages[number], place.extents, part.name
        others = [axis for axis in stage.pure if axis != shape.across and extents[axis] > 1]
        short = [axis for axis in others if extents[axis] <= MOST_CHANNELS]
        # The outer of two axes that are about as long makes the better strips.
        long = [axis for axis in others if axis not in short]
        down = max(long, key=lambda a: min(extents[a], 256) * 1.3 ** long.index(a), default="")
        planes = ["outside", "inside"] if set(others) - {down} else ["outside"]
        if short and "unroll" in self.allowed:
            shared = self.anatomy.shares_channels(stage, shape.across, short)
            planes.insert(0 if shared else 2, "unrolled")
        shape = replace(shape, down=down, planes=self._choose(name, "planes", planes))
        if "unroll" in self.allowed and shape.across:
            copies = math.prod(extents[axis] for axis in short if shape.planes == "unrolled")
            shape = self._block(part, stage, extents, shape, long, copies)
        if stage.rvars:
            # A long sum down the columns reads memory in order only with the terms outside.
            streams = stage.terms > _LONG_SUM and shape.across and not part.is_product
            likely = not shape.across or (part.accumulates(stage) and not streams)
            inside = self._either(name, f"terms inside {number}", likely)
            shape = replace(shape, terms_inside=inside)
        if part.tasks:
            return replace(shape, down=part.tasks, strip=1, parallel=bool(number))
        return shape if place.path else self._pieces(part, number, shape, others)

    def _pieces(self, part: Part, number: int, shape: Shape, others: list[str]) -> Shape:
        """The strips and tiles of a Func at the root."""
        stage, extents = part.stages[number], part.extents
        behind = self.anatomy.work_behind(part, stage) if "fuse" in self.allowed else 0
        work = part.values(stage) * stage.work + behind
        parallel = "threads" in self.allowed and work >= _WORK_FOR_THREADS / 8
        parallel = parallel and self._either(
            part.name, f"threads {number}", work >= _WORK_FOR_THREADS
        )
        if not (parallel or behind >= _WORK_FOR_THREADS):
            return shape
        rows = shape.block[1] if shape.rows == shape.down else 1
        unit = shape.width * shape.block[0] * (1 + shape.pairs)
        height, width = extents.get(shape.down, 1), extents.get(shape.across, 1)

        def fitted(tile: int, strip: int) -> tuple[int, int]:
            tile = tile and max(tile // unit, 1) * unit
            most = power_of_two(max(2 * height // ENOUGH_TASKS, 1))
            strip = strip and max(min(strip, most) // rows, 1) * rows
            return tile if 2 * tile <= width else 0, strip if shape.down else 0

        # Where strips give too few tasks, as in a scan down the columns, tiles must.
        few = math.prod(extents[axis] for axis in others) < ENOUGH_TASKS
        pieces = [
            fitted(*each) for each in ((*_COLUMNS, *_PIECES) if few else (*_PIECES, *_COLUMNS))
        ]
        tile, strip = self._choose(
            part.name, "pieces", [each for each in pieces if any(each)] or pieces
        )
        return replace(shape, tile=tile, strip=strip, parallel=parallel)

    def _block(
        self,
        part: Part,
        stage: Definition,
        extents: Mapping[str, int],
        shape: Shape,
        long: list[str],
        copies: int,
    ) -> Shape:
        """How much one iteration computes: enough sums to fill the registers, or a square to
        transpose, or the even and the odd points.
        """
        anatomy, across, rows = self.anatomy, shape.across, next(iter(long), "")
        read = (anatomy.parts[each.func] for each in stage.reads)
        sums = [e for e in read if e.is_reduction and not e.pinned and 2 * e.points >= part.points]
        blocks = [(4, 1), (2, 1), (2, 2), (1, 1)] if sums else [(1, 1), (1, 2), (2, 1)]
        if any(each.is_product for each in sums):  # Each value that is loaded serves many sums.
            blocks = [*_SUM_TILES[anatomy.registers], *blocks]
        for crossed in anatomy.crossing(part, stage, across).values():
            if crossed in long:
                rows, blocks = crossed, [(1, min(shape.width, 16)), *blocks]
        fitting = [
            (vectors, down)
            for vectors, down in blocks
            if vectors * shape.width <= extents[across] and down <= extents.get(rows, 1)
            if copies == 1 or vectors * down * copies <= anatomy.registers * 0.75
        ]
        # Only a Func of our own can start at an even point, so that `x % 2` is a constant.
        alternating = [
            axis
            for axis in (across, rows)
            if any(r.times < 1 and s.factor(axis) == 0.5 for r in stage.reads for s in r.at)
        ]
        if alternating and part.role == "func" and self._either(part.name, "aligned", True):
            for axis in alternating:
                Calls(self.schedule, part.name).call("align_bounds", Var(axis), 2, 0)
            fitting.insert(0, (1, 1 + (rows in alternating)))
        block = self._choose(part.name, "block", fitting or [(1, 1)])
        halves = any(s.factor(across) == 0.5 for each in stage.reads for s in each.at)
        pairs = halves and block[0] == 1 and 2 * shape.width <= extents[across]
        pairs = pairs and self._either(part.name, "pairs", True)
        return replace(shape, block=block, rows=rows if block[1] > 1 else "", pairs=pairs)


def for_advice(anatomy: Anatomy) -> Iterator[tuple[Directive, ...]]:
    """The first guess in plain numbers, and the one for vectors of half the width. Those take fewer
    shuffles and registers.
    """
    for vector_bytes in (anatomy.vector_bytes, anatomy.vector_bytes // 2):
        # An aligned Func may read past the end of an input, which only a run would show.
        design = Design(replace(anatomy, vector_bytes=vector_bytes), {(ALL, "aligned"): False})
        yield tuple(_in_numbers(each, vector_bytes) for each in design.schedule)


def _in_numbers(directive: Directive, vector_bytes: int) -> Directive:
    def plain(argument: Argument) -> Argument:
        if not isinstance(argument, Lanes):
            return argument
        bits = int(argument.type.lstrip(ascii_lowercase))
        return 8 * vector_bytes // bits * argument.times

    return msgspec.structs.replace(directive, args=tuple(map(plain, directive.args)))
