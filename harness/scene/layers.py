"""Sorts a graph into columns, producers first, in an order that makes few arrows cross."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations, pairwise
from statistics import fmean
from typing import NamedTuple

from harness.scene.graph import Graph

_SWEEPS = 4


class Slot(NamedTuple):
    """A place in a column: for a node, or for the line on which its arrows pass through."""

    column: int
    func: int
    passing: bool


@dataclass
class Layers:
    columns: list[list[Slot]]
    """Each from top to bottom."""
    paths: list[list[Slot]]
    """For each arrow: its slot in every column from its producer's to its consumer's."""
    before: dict[Slot, list[Slot]]
    """The slots from which lines lead to a slot, as `after` has those to which they lead."""
    after: dict[Slot, list[Slot]]
    crossings: int = 0

    @property
    def tangle(self) -> float:
        """How hard the arrows are to follow: 0 where each goes straight to the next column."""
        return self.crossings + sum(slot.passing for each in self.columns for slot in each) / 2


def layers_of(graph: Graph, tallest: int) -> Layers:
    """Put each producer as near to its first consumer as columns of `tallest` nodes allow."""
    depths, heights = dict[int, int](), Counter[int]()
    for func in reversed(graph.nodes):
        consumers = (arrow.consumer for arrow in graph.arrows if arrow.producer == func)
        depths[func] = max((depths[each] + 1 for each in consumers), default=0)
        while heights[depths[func]] >= (tallest if graph.arrows else 1):
            depths[func] += 1
        heights[depths[func]] += 1
    slots = {func: Slot(max(heights) - depths[func], func, False) for func in graph.nodes}

    layers = Layers([[] for _ in heights], [], defaultdict(list), defaultdict(list))
    for arrow in graph.arrows:
        start, end = slots[arrow.producer], slots[arrow.consumer]
        between = [Slot(at, start.func, True) for at in range(start.column + 1, end.column)]
        layers.paths.append([start, *between, end])
    for start, end in dict.fromkeys(pair for path in layers.paths for pair in pairwise(path)):
        layers.after[start].append(end)
        layers.before[end].append(start)
    for slot in dict.fromkeys([*slots.values(), *layers.before]):
        layers.columns[slot.column].append(slot)
    _untangle(layers)
    return layers


def _untangle(layers: Layers) -> None:
    """Sort each column by the mean height of its neighbours, back and forth, and keep the best."""
    columns, tries = layers.columns, []
    height = {slot: (at + 0.5) / len(each) for each in columns for at, slot in enumerate(each)}
    for sweep in range(_SWEEPS):
        neighbours = layers.after if sweep % 2 else layers.before
        for column in reversed(columns) if sweep % 2 else columns:
            column.sort(key=lambda slot: fmean([height[s] for s in neighbours[slot] or [slot]]))
            height |= {slot: (at + 0.5) / len(column) for at, slot in enumerate(column)}
        crossings = sum(
            height[upper_end] > height[lower_end]
            for column in columns
            for upper, lower in combinations(column, 2)
            for upper_end in layers.after[upper]
            for lower_end in layers.after[lower]
        )
        tries.append((crossings, [column.copy() for column in columns]))
        if not crossings:
            break
    layers.crossings, layers.columns = min(tries)
