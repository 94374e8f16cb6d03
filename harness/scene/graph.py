"""Decides which Funcs get a panel, what is written around each, and which arrows join them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from harness import wording
from harness.analysis.figures import Figures
from harness.errors import BadInput
from harness.scene.geometry import Pixel
from harness.scene.grids import GridShape, shapes_of
from harness.schedule.model import Level
from harness.trace.model import Trace, TracedFunc

_LONGEST_NAME, _LONGEST_DETAIL = 24, 30
_ROOMY_UP_TO = 4  # Panels. With more, the labels are shorter, and give each Func's share of work.
_MEMORY = {"global": "global memory", "shared": "shared memory", "register": "registers"}


class FuncNode(NamedTuple):
    func: TracedFunc
    shape: GridShape | None
    """None for an empty box: a Func that has no cells to show."""
    name: str
    share: str
    """Its share of the work, to stand beside its name, or nothing."""
    detail: str
    """The line under its name."""
    planes_label: str
    footnote: str
    """The line under its cells."""
    prominence: float
    """The least that it spans, as a share of the largest node. Costly Funcs have more."""
    hidden: list[int]
    """The hidden Funcs that feed it. Its footnote lights up while one of them runs."""


class Arrow(NamedTuple):
    producer: int
    consumer: int
    indirect: bool
    """It leads through hidden Funcs."""
    corners: Sequence[Pixel] = ()
    """Once it is placed. The last stretch is level."""


class Graph(NamedTuple):
    nodes: dict[int, FuncNode]
    """By Func, with producers first."""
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
        self._shapes = shapes_of(trace, axes)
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

    def cut(self, funcs: Sequence[int], most: int | None = None) -> Graph:
        """The graph of the first few Funcs. Each of the rest counts towards its first consumer."""
        funcs, hidden = funcs[:most], len(funcs) - len(funcs[:most])
        upstream = {func: self._upstream(func, set(funcs)) for func in funcs}
        unseen, ancestors, arrows = set(funcs), dict[int, set[int]](), list[Arrow]()

        def visit(func: int) -> None:
            unseen.remove(func)
            for producer in upstream[func][0]:
                if producer in unseen:
                    visit(producer)
            # A producer that is still being visited closes a cycle, as only a damaged trace has.
            producers = {each: far for each, far in upstream[func][0].items() if each in ancestors}
            implied = set[int]().union(*(ancestors[each] for each in producers))
            ancestors[func] = implied | producers.keys()
            for producer, indirect in producers.items():
                if not (indirect and producer in implied):
                    arrows.append(Arrow(producer, func, indirect))

        while unseen:
            visit(min(unseen))
        hosts = {each: func for func in reversed(ancestors) for each in upstream[func][1]}
        nodes = {}
        for func in ancestors:
            guests = [each for each in hosts if hosts[each] == func and hidden]
            nodes[func] = self._node(func, len(funcs) <= _ROOMY_UP_TO, guests, bool(hidden))
        return Graph(nodes, arrows, hidden)

    def _node(self, number: int, roomy: bool, guests: list[int], sized_by_cost: bool) -> FuncNode:
        func, share = self._trace.funcs[number], self.shares[number]
        shape = self._shapes.get(number)
        notes = [self._held(func), f"+{wording.plural(len(guests), 'Func')}" if guests else ""]
        cost = math.sqrt(share / (max(self.shares) or 1))
        prominence = max(0.35, 0 if roomy else 0.8 * cost)
        if sized_by_cost:
            prominence = max(cost, 0.5 if func.role == "func" else 0.63)
        return FuncNode(
            func,
            shape,
            _shorten(func.name, _LONGEST_NAME),
            wording.percent(share) if share and len(self.ranked) > _ROOMY_UP_TO else "",
            _shorten(self._detail(func, roomy and not sized_by_cost)),
            _shorten(shape.planes_label if shape else ""),
            _shorten(", ".join(filter(None, notes))),
            prominence,
            guests,
        )

    def _detail(self, func: TracedFunc, with_corner: bool) -> str:
        if not func.cells and func.inlined:
            calls = self._figures.funcs[func.name].calls
            return "not traced" if calls is None else wording.plural(calls, "call")
        if not func.cells:
            return "coordinates lost" if func.unplaced else "never touched"
        detail = " ".join(filter(None, [func.type_name, wording.shape(func.extents)]))
        lows = [low for low, _ in func.bounds or []]
        placed = f"{detail} at {','.join(map(str, lows))}"
        return placed if with_corner and any(lows) and len(placed) <= _LONGEST_DETAIL else detail

    def _held(self, func: TracedFunc) -> str:
        extents = held_extents(func, self._figures)
        gpu = self._figures.funcs[func.name].gpu
        memory = _MEMORY.get(gpu.memory, "") if gpu else ""
        if extents is None:
            return "inlined" if func.inlined else memory
        held = "all" if extents == func.extents else wording.shape(extents)
        if not (gpu and memory):
            own = self._figures.funcs[func.name]
            copies = (own.lanes or 1) * (func.note.copies if func.note else 1)
            room = wording.shape(own.storage or ())
            if copies > 1:
                return f"holds {copies} copies of {room}"
            return "holds all" if held == "all" else f"holds {room}"
        place = memory if held == "all" else f"{held} in {memory.split()[0]}"
        ways = gpu.bank_conflict_ways or 1
        return f"{place}, {ways} bank ways" if ways > 1 else place


def _shorten(text: str, most: int = _LONGEST_DETAIL) -> str:
    """From the middle, since names often differ only in their last few characters."""
    return text if len(text) <= most else f"{text[: most - 7]}…{text[-6:]}"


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
