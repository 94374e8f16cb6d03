"""Decides which Funcs get a panel, what is written around each, and which arrows join them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import NamedTuple

from harness import wording
from harness.analysis.figures import Figures
from harness.errors import BadInput, unknown_name
from harness.scene.grids import GridShape, shape_of
from harness.schedule.model import Level
from harness.trace.model import Trace, TracedFunc

LONGEST_DETAIL = 30
_ROOMY_UP_TO = 4  # Panels. With more, the labels are shorter, and give each Func's share of work.
_MEMORY = {"global": "global memory", "shared": "shared memory", "register": "registers"}


@dataclass
class FuncNode:
    func: TracedFunc
    shape: GridShape | None
    """None for an empty box: a Func that has no cells to show."""
    detail: str
    """The line under its name."""
    footnote: str
    """The line under its cells."""
    share: str
    """Its share of the work, to stand beside its name, or nothing."""
    prominence: float
    """The least that it spans, as a share of the largest node. Costly Funcs have more."""
    to_scale: bool
    """Its cells are no smaller than any other node's. Otherwise only its cost sets its size."""
    hidden: list[int]
    """The hidden Funcs that feed it. Its footnote lights up while one of them runs."""


class Arrow(NamedTuple):
    producer: int
    consumer: int
    indirect: bool
    """It leads through hidden Funcs."""


@dataclass
class Graph:
    nodes: list[FuncNode]
    """Producers come first, and arrows hold places in this list."""
    arrows: list[Arrow]
    hidden: int
    """How many Funcs had to go without a node."""


class FuncGraph:
    """All of a run's Funcs, from which the graph of any few of them is cut."""

    def __init__(self, trace: Trace, figures: Figures, axes: Sequence[str] = ()) -> None:
        if not any(func.cells for func in trace.funcs):
            reason = " ".join(trace.gaps) or "It has no loads and no stores."
            raise BadInput(f"There is nothing to draw of {trace.name}. {reason}")
        self._trace, self._figures = trace, figures
        self.shapes = _shapes(trace, axes)
        self.shares = work_shares(trace, figures)
        numbers = {func.name: func.index for func in trace.funcs}
        self._producers: list[list[int]] = [[] for _ in trace.funcs]
        for edge in figures.dataflow or []:
            self._producers[numbers[edge.consumer]].append(numbers[edge.producer])
        self.ranked = self._rank()
        """The Funcs that deserve a panel, the most deserving first."""
        self.ranked_names = [trace.funcs[func].name for func in self.ranked]

    def _rank(self) -> list[int]:
        """What goes in and out, what went wrong and what costs most come before all others."""
        funcs = [func for func in self._trace.funcs if func.computes]
        inputs = [func for func in funcs if func.role == "input"]
        nonfinite = self._figures.first_nonfinite
        leading = [
            *sorted(funcs, key=lambda func: -self.shares[func.index])[:1],
            *[func for func in funcs if func.role == "output"][:2],
            *sorted(inputs, key=lambda func: -func.cells)[:1],
            *(func for func in funcs if nonfinite and func.name == nonfinite.func),
        ]
        # A stored Func shows more of the schedule than an inlined one that costs as much.
        claims = self._claims()
        funcs.sort(key=lambda f: (not f.cells, -claims[f.index] * (1 if f.inlined else 5)))
        return list(dict.fromkeys(func.index for func in leading + funcs))

    def _claims(self) -> list[float]:
        """Each Func's share of the work or of the film's steps, whichever is more.

        One at the root also stands for all that is computed inside it. So whatever is running,
        some panel is filling.
        """
        steps, total = self._figures.funcs, self._figures.statements or 1
        own = [
            max(share, (steps[func.name].statements or 0) / total)
            for func, share in zip(self._trace.funcs, self.shares, strict=True)
        ]
        claims, roots = [*own], dict[int, int]()
        for func in reversed(self._trace.funcs):
            level = func.note.compute_at if func.note else Level()
            root = func.index if level and not level.func else roots.get(func.index, func.index)
            claims[root] += own[func.index] * (root != func.index)
            roots = dict.fromkeys(self._producers[func.index], root) | roots
        return claims

    def chosen(self, names: Sequence[str]) -> list[int]:
        """The Funcs of these names, or with no names all that deserve a panel."""
        return list(dict.fromkeys(self._trace.func(name).index for name in names)) or self.ranked

    def neighbours(self, funcs: Sequence[int]) -> dict[int, list[int]]:
        """The nearest producers and consumers of each Func, among these and in their order."""
        producers = {func: self._upstream(func, set(funcs))[0] for func in funcs}
        return {
            func: [each for each in funcs if each in producers[func] or func in producers[each]]
            for func in funcs
        }

    def _upstream(self, func: int, shown: set[int]) -> tuple[dict[int, bool], list[int]]:
        """Its nearest shown producers, with whether each is indirect, and the Funcs in between."""
        found: dict[int, bool] = {}
        seen, between, waiting = {func}, [], [(func, False)]
        while waiting:
            consumer, indirect = waiting.pop()
            for producer in (each for each in self._producers[consumer] if each not in seen):
                seen.add(producer)
                if producer in shown:
                    found[producer] = indirect
                elif not self._trace.funcs[producer].computes:
                    waiting.append((producer, indirect))
                else:
                    between.append(producer)
                    waiting.insert(0, (producer, True))
        return found, between

    def cut(self, funcs: Sequence[int], hidden: int = 0) -> Graph:
        """The graph of some Funcs. Each of `hidden` more counts towards its first consumer."""
        upstream = {func: self._upstream(func, set(funcs)) for func in funcs}
        ancestors: dict[int, set[int]] = {}
        places: dict[int, int] = {}
        arrows: list[Arrow] = []

        def visit(func: int) -> None:
            ancestors[func] = set()
            for producer in upstream[func][0]:
                if producer not in ancestors:
                    visit(producer)
            # A producer that has no place yet closes a cycle, which only a damaged trace has.
            producers = {each: far for each, far in upstream[func][0].items() if each in places}
            implied = set[int]().union(*(ancestors[each] for each in producers))
            ancestors[func], places[func] = implied | producers.keys(), len(places)
            arrows.extend(
                Arrow(places[each], places[func], indirect)
                for each, indirect in producers.items()
                if not (indirect and each in implied)
            )

        for func in sorted(funcs):
            if func not in ancestors:
                visit(func)
        hosts = {each: func for func in reversed(places) for each in upstream[func][1]}
        guests = {
            func: [each for each in hosts if hosts[each] == func and hidden] for func in places
        }
        nodes = [self._node(func, len(funcs), guests[func], bool(hidden)) for func in places]
        return Graph(nodes, arrows, hidden)

    def _node(self, number: int, nodes: int, guests: list[int], sized_by_cost: bool) -> FuncNode:
        func, share, roomy = self._trace.funcs[number], self.shares[number], nodes <= _ROOMY_UP_TO
        calls = self._figures.funcs[func.name].calls
        if func.cells:
            detail = " ".join(filter(None, [func.type_name, wording.shape(func.extents)]))
            lows = [low for low, _ in func.bounds or []]
            placed = f"{detail} at {','.join(map(str, lows))}"
            if roomy and not sized_by_cost and any(lows) and len(placed) <= LONGEST_DETAIL:
                detail = placed
        elif func.inlined:
            detail = "not traced" if calls is None else wording.plural(calls, "call")
        else:
            detail = "coordinates lost" if func.unplaced else "never touched"
        notes = [self._held(func), f"+{wording.plural(len(guests), 'Func')}" if guests else ""]
        cost = math.sqrt(share / (max(self.shares) or 1))
        prominence = max(0.35, 0 if roomy else 0.8 * cost)
        if sized_by_cost:
            prominence = max(cost, 0.5 if func.role == "func" else 0.63)
        return FuncNode(
            func,
            self.shapes.get(number),
            detail,
            ", ".join(filter(None, notes)),
            wording.percent(share) if share and len(self.ranked) > _ROOMY_UP_TO else "",
            prominence,
            not sized_by_cost,
            guests,
        )

    def _held(self, func: TracedFunc) -> str:
        extents = held_extents(func, self._figures)
        gpu = self._figures.funcs[func.name].gpu
        memory = _MEMORY.get(gpu.memory, "") if gpu else ""
        if extents is None:
            return "inlined" if func.inlined else memory
        held = "all" if extents == func.extents else wording.shape(extents)
        if gpu and memory:
            ways = (
                f", {gpu.bank_conflict_ways} bank ways" if (gpu.bank_conflict_ways or 0) > 1 else ""
            )
            return (memory if held == "all" else f"{held} in {memory.split()[0]}") + ways
        return f"holds {held}"


def ranked_alike(graphs: Sequence[FuncGraph]) -> list[list[str]]:
    """Each run's ranking in one order, so that runs side by side show the same Funcs first."""
    by_place = zip_longest(*(graph.ranked_names for graph in graphs))
    order = dict.fromkeys(chain.from_iterable(by_place))
    return [[name for name in order if name in graph.ranked_names] for graph in graphs]


def held_extents(func: TracedFunc, figures: Figures) -> list[int] | None:
    """How much of an intermediate Func its largest allocation has room for, if that is known."""
    storage = figures.funcs[func.name].storage
    if storage is None or func.role != "func" or not func.cells or len(storage) != func.dimensions:
        return None
    return [min(room, extent) for room, extent in zip(storage, func.extents, strict=True)]


def work_shares(trace: Trace, figures: Figures) -> list[float]:
    """A Func's work is the values that it computes, and those that it reads for them."""
    work = dict.fromkeys(figures.funcs, 0.0)
    for func in (func for func in trace.funcs if func.computes):
        reads = [len(stage.calls) / max(len(func.types), 1) for stage in func.stages]
        counts = func.stage_stores or [func.calls or 0]
        work[func.name] = func.stores or func.calls or 0
        work[func.name] += sum(count * each for count, each in zip(counts, reads, strict=False))
    # A trace from Halide alone has no definitions, and no inlined Funcs to share its loads.
    for edge in figures.dataflow or []:
        if work[edge.consumer] and not trace.func(edge.consumer).stages:
            work[edge.consumer] += edge.loads or 0
    total = sum(work.values()) or 1
    return [work[func.name] / total for func in trace.funcs]


def _shapes(trace: Trace, axes: Sequence[str]) -> dict[int, GridShape]:
    variables = {func.index: _variables(trace, func) for func in trace.funcs if func.cells}
    known = [name for names in variables.values() for name in names]
    known += map(str, range(max(map(len, variables.values()))))
    for axis in axes:
        if axis not in known:
            raise unknown_name("dimension", axis, dict.fromkeys(known))
    return {at: shape_of(trace.funcs[at], names, axes) for at, names in variables.items()}


def _variables(trace: Trace, func: TracedFunc) -> list[str]:
    """An input names no variables, and nor does `_`. They borrow from the nearest like Func."""
    nearest = sorted(trace.funcs, key=lambda each: abs(each.index - func.index))
    shown = {f.index: [*map(trace.names.shown_var, f.note.args)] for f in nearest if f.note}
    fitting = (args for args in shown.values() if len(args) == len(func.extents) and all(args))
    own = shown[func.index] if func.note and len(func.note.args) == len(func.extents) else []
    own = [arg if arg[:1] not in "_" else "" for arg in own] or [""] * len(func.extents)
    for args in fitting:
        if all(mine in ("", arg) and arg[0] != "_" for mine, arg in zip(own, args, strict=True)):
            return args
    return [arg or f"d{at}" for at, arg in enumerate(own)]
