"""An algorithm with no schedule, at one size: how large each Func is, and what it reads where.

This is what a move knows. It only has to be about right, since a move's result is measured.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from harness.schedule.directives import Var

MOST_CHANNELS = 4


class Subscript(NamedTuple):
    """A sum of variables with their factors, a constant, and perhaps a part that is neither."""

    terms: frozenset[tuple[str, float]] = frozenset()
    offset: float = 0
    rough: frozenset[str] | None = None
    """The variables of any such part, as `src[x, y]` is in `table[src[x, y]]`."""

    @staticmethod
    def of(var: str) -> Subscript:
        return Subscript(frozenset({(var, 1.0)}))

    @staticmethod
    def sum(parts: Iterable[tuple[Subscript, float]]) -> Subscript:
        """Of subscripts, each with its factor."""
        terms, offset, rough = defaultdict[str, float](float), 0.0, None
        for part, factor in parts:
            offset += part.offset * factor
            for var, own in part.terms:
                terms[var] += own * factor
            if part.rough is not None:
                rough = part.rough.union(rough or ())
        return Subscript(frozenset(term for term in terms.items() if term[1]), offset, rough)

    @property
    def vars(self) -> frozenset[str]:
        return frozenset(var for var, _ in self.terms).union(self.rough or ())

    def factor(self, var: str) -> float:
        return dict(self.terms).get(var, 0)

    def at(self, values: Mapping[str, Subscript]) -> Subscript:
        """With subscripts in place of some of its variables."""

        def value(var: str) -> Subscript:
            return values.get(var) or Subscript.of(var)

        rough = self.rough and frozenset().union(*(value(var).vars for var in self.rough))
        rest = Subscript(offset=self.offset, rough=rough)
        return Subscript.sum([(rest, 1), *((value(var), factor) for var, factor in self.terms)])

    def reach(self, extents: Mapping[str, float]) -> tuple[float, float]:
        """Its lowest and highest value, where each variable runs from 0."""
        ends = [factor * (extents.get(var, 1) - 1) for var, factor in self.terms]
        return (
            self.offset + sum(min(end, 0) for end in ends),
            self.offset + sum(max(end, 0) for end in ends),
        )


class Read(NamedTuple):
    func: str
    at: tuple[Subscript, ...]
    times: float = 1
    """For each value that the reader computes. It is more than 1 inside an inlined sum."""

    def uses(self, var: str) -> bool:
        return any(var in each.vars for each in self.at)


@dataclass(frozen=True)
class Definition:
    """The pure definition or an update."""

    loops: tuple[Var, ...]
    """Innermost first, as they are with no schedule."""
    writes: tuple[Subscript, ...]
    reads: tuple[Read, ...]
    operations: float
    domain: Mapping[str, int] = field(default_factory=dict)
    """The extent of each RVar, with those of any sums that are inlined into it."""
    merges_lanes: bool = False
    """It adds up the lanes of partial results."""
    is_associative: bool = False
    """Halide can prove that, as `rfactor` needs."""

    @property
    def rvars(self) -> list[Var]:
        return [loop for loop in self.loops if loop.reduces]

    @property
    def pure(self) -> list[str]:
        return [loop.name for loop in self.loops if not loop.reduces]

    @property
    def terms(self) -> int:
        return math.prod(self.domain[each.name] for each in self.rvars)

    @property
    def scatters(self) -> bool:
        """Whether data picks the point that it changes, as in a histogram."""
        return any(each.rough for each in self.writes)

    @cached_property
    def work(self) -> float:
        """The arithmetic, loads and store of one value."""
        return self.operations + sum(read.times for read in self.reads) + 1


@dataclass(frozen=True)
class Part:
    """A Func or an input."""

    name: str
    role: str
    type: str
    """That of its narrowest element, such as `uint16`."""
    value_bytes: int
    extents: Mapping[str, int]
    """By argument, in their order."""
    stages: tuple[Definition, ...] = ()
    dense: int = 0
    """Its innermost dimension in memory, not counting interleaved channels."""
    pinned: str = ""
    """`inline` or `root` where nothing else is legal, or `tasks` for partial results."""
    across: str = ""
    tasks: str = ""
    """For partial results: the axes that were made for vectors and for threads."""
    is_interleaved: bool = False
    point_bytes: int = 0
    """Of all its elements."""

    @property
    def args(self) -> list[str]:
        return [*self.extents]

    @cached_property
    def callees(self) -> set[str]:
        return {read.func for stage in self.stages for read in stage.reads} - {self.name}

    @property
    def points(self) -> int:
        return math.prod(self.extents.values())

    @property
    def is_reduction(self) -> bool:
        """Whether it has updates, and each point of it is made from other Funcs alone."""
        own = tuple(map(Subscript.of, self.extents))
        return len(self.stages) > 1 and all(each.writes == own for each in self.stages)

    @property
    def is_product(self) -> bool:
        """Whether it sums values of which some serve a whole row and others a whole column."""
        stage = self.stages[-1]
        long = [var for var in stage.pure if self.extents[var] > MOST_CHANNELS]
        used = {frozenset(filter(read.uses, long)) for read in stage.reads}
        return self.is_reduction and any(a - b and b - a for a in used for b in used)

    def values(self, stage: Definition) -> int:
        """How many a stage computes, if none twice."""
        return math.prod(self.extents[var] for var in stage.pure) * stage.terms

    def accumulates(self, stage: Definition) -> bool:
        """Whether an update reads only the point that it writes, as a sum or a histogram does."""
        own = [read.at for read in stage.reads if read.func == self.name]
        return bool(own and stage.rvars) and all(at == stage.writes for at in own)


@dataclass
class Anatomy:
    parts: dict[str, Part]
    """Producers first."""
    vector_bytes: int
    registers: int
    shown: Mapping[str, str]
    """What the user calls each Var, to name new ones after."""
    fixed: frozenset[str]
    """The RVars whose extent is a constant."""

    def readers(self, func: str) -> Iterator[tuple[Part, int, Read]]:
        """Each read of a Func by another, with the number of the stage that makes it."""
        for part in self.parts.values():
            for number, stage in enumerate(part.stages if func in part.callees else ()):
                yield from ((part, number, read) for read in stage.reads if read.func == func)

    def lanes(self, part: Part) -> int:
        return self.vector_bytes // part.value_bytes

    def is_scattered(self, read: Read, var: str) -> bool:
        """Whether a vector along a variable would take its lanes from far apart."""
        dense = self.parts[read.func].dense
        return any(
            var in (each.rough or ())
            or abs(each.factor(var)) > (MOST_CHANNELS if axis == dense else 0)
            for axis, each in enumerate(read.at)
        )

    def crossing(self, part: Part, stage: Definition, var: str) -> dict[str, str]:
        """The Funcs that a stage reads transposed, for vectors along a variable. Each comes with
        the variable along which it would be read densely.
        """
        return {
            read.func: min(dense.vars)
            for read in stage.reads
            if read.func != part.name and var in stage.pure and any(s.factor(var) for s in read.at)
            if (dense := read.at[self.parts[read.func].dense]).terms and var not in dense.vars
        }

    def shares_channels(self, stage: Definition, across: str, channels: Collection[str]) -> bool:
        """Whether its channels are made from the same values, or lie side by side in memory."""
        todo, seen = [(stage, {across}, {*channels})], set[str]()
        while todo:
            stage, along, short = todo.pop()
            for read in (each for each in stage.reads if any(map(each.uses, along))):
                part = self.parts[read.func]
                if part.is_interleaved or not any(map(read.uses, short)):
                    return True
                at = [*zip(part.args, read.at, strict=True)]
                wide, few = ({arg for arg, each in at if each.vars & own} for own in (along, short))
                todo += [(own, wide, few) for own in part.stages if part.name not in seen]
                seen.add(part.name)
        return False

    def work_behind(self, part: Part, stage: Definition) -> float:
        """That of the Funcs which a stage reads, and which could be computed in its loops."""
        producers = {read.func for read in stage.reads} - {part.name}
        free = (self.parts[name] for name in producers if not self.parts[name].pinned)
        return sum(each.values(own) * own.work for each in free for own in each.stages)
