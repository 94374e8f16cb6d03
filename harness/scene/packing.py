"""Fits a graph's columns into an area, with cells as large as can be.

Columns that are too many for one row wind down the page, each row running back under the last.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import product

from harness.scene.boxes import Metrics, box_of
from harness.scene.geometry import Rect
from harness.scene.graph import Graph
from harness.scene.layers import Layers, Slot, layers_of

_PRECISION = 0.015


class Packing:
    """The boxes at a scale, and the columns of each row. `diagram.py` finds the positions."""

    def __init__(
        self, graph: Graph, layers: Layers, area: Rect, metrics: Metrics, scale: float, wind: bool
    ) -> None:
        self.graph, self.layers, self.area, self.metrics = graph, layers, area, metrics
        self.scale = scale
        """Pixels per point. Where some Funcs are hidden, only its cost sets a panel's size."""
        least, longest = 0 if graph.hidden else scale, scale * _longest_span(graph)
        self.boxes = {
            func: box_of(node, metrics, least, longest, area.width)
            for func, node in graph.nodes.items()
        }
        self.widths = [
            max((self.boxes[slot.func].rect.width for slot in each if not slot.passing), default=0)
            for each in layers.columns
        ]
        self._lines = [sum(bool(layers.after[slot]) for slot in each) for each in layers.columns]
        self.rows = [range(len(layers.columns))]
        if wind:
            self._wind(area.width)
            self._wind(area.width - self.margin(0) - self.margin(1))
        self.width = max(map(self.row_width, self.rows)) + self.margin(0) + self.margin(1)
        self.height = sum(map(self.row_height, self.rows)) + metrics.gap * (len(self.rows) - 2) - 4

    def _wind(self, room: int) -> None:
        starts, x = [0], 0
        for column, width in enumerate(self.widths):
            if x and x + width > room:
                starts, x = [*starts, column], 0
            x += width + self.gutter(column)
        self.rows = [*map(range, starts, [*starts[1:], len(self.widths)])]

    @property
    def merit(self) -> float:
        """Few crossings are worth smaller cells, and so is a single row in a wide area."""
        tangle = self.layers.tangle / max(len(self.boxes), 6)
        winding = len(self.rows) > 1 and self.area.width > self.area.height * 1.2
        return self.scale * (0.7 if winding else 1) / (1 + 2 * tangle)

    def gutter(self, column: int) -> int:
        """The gap after a column. Many lines need room to slant."""
        return self.metrics.gutter + self.metrics.gap * min(max(self._lines[column] - 1, 0), 8)

    def margin(self, side: int) -> int:
        """The room for the lines that turn from one row into the next: side 0 is the right."""
        lines = max((self._lines[row[-1]] for row in self.rows[side:-1:2]), default=0)
        return self.metrics.name + self.metrics.gap * lines if lines else 0

    def slot_height(self, slot: Slot) -> int:
        """With the gap under it."""
        return (0 if slot.passing else self.boxes[slot.func].rect.height) + self.metrics.gap + 4

    def row_height(self, row: range) -> int:
        return max(sum(map(self.slot_height, self.layers.columns[at])) for at in row)

    def row_width(self, row: range) -> int:
        return sum(self.widths[at] for at in row) + sum(map(self.gutter, row[:-1]))


def _longest_span(graph: Graph) -> float:
    return max((node.shape.span for node in graph.nodes.values() if node.shape), default=1)


def pack(graph: Graph, area: Rect, unit: float, least_text: int = 8) -> Packing | None:
    """The best fit, or None if there is none with legible labels and panels."""
    count, longest = len(graph.nodes), _longest_span(graph)
    first = 18 if count <= 6 else 15 if count <= 14 else 13
    sizes = dict.fromkeys(max(round(s * unit), least_text) for s in (18, 15, 13) if s <= first)
    tallest = layers_of(graph, 8)
    height = max(sum(not slot.passing for slot in column) for column in tallest.columns)
    choices = [tallest, *(layers_of(graph, lower) for lower in (4, 3, 2, 1) if lower < height)]
    largest = min(100 * unit, 2 * max(area.width, area.height) / longest)
    best, best_score = None, 0.0
    for metrics, layers, wind in product(map(Metrics, sizes), choices, (False, True)):
        # Smaller labels must buy cells that are much larger.
        worth = metrics.name**2
        # Where size goes by cost, the costliest must stand out.
        least = metrics.least_span * (2 if graph.hidden and count > 3 else 1) / longest
        scales = min(max(least, best_score / worth), largest), largest
        found = _largest(partial(Packing, graph, layers, area, metrics, wind=wind), *scales)
        if found and found.merit * worth > best_score:
            best, best_score = found, found.merit * worth
    return best


def _largest(at_scale: Callable[[float], Packing], low: float, high: float) -> Packing | None:
    """With the largest cells that fit, between these pixels per point."""

    @cache
    def fitting(scale: float) -> Packing | None:
        packing = at_scale(scale)
        fits = packing.width <= packing.area.width and packing.height <= packing.area.height
        return packing if fits else None

    def rounded(scale: float) -> float:
        return math.floor(scale + 0.05) if scale >= 4 else scale

    while fitting(rounded(low)) and math.log(high / low) > _PRECISION:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if fitting(rounded(middle)) else (low, middle)
    return fitting(rounded(low))
