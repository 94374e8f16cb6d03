"""Fits a graph's columns into an area, with cells as large as can be.

Columns that are too many for one row wind down the page, each row running back under the last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from harness.scene.boxes import Box, Metrics, box_of, span_of
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph, Graph
from harness.scene.layers import Layers, Slot, layers_of

MOST_PANELS = 24
MOST_TANGLE = 14
_FEWER_PANELS = (12, 10, 8, 6, 5, 4, 3, 2, 1)
_ENOUGH_PANELS = 8
_PRECISION = 0.015


@dataclass
class Packing:
    """Sizes that fit an area, and the columns of each row. `diagram.py` finds the positions."""

    graph: Graph
    layers: Layers
    area: Rect
    metrics: Metrics
    boxes: list[Box]
    scale: float
    """Pixels per point."""
    rows: list[range]

    @property
    def merit(self) -> float:
        """Few crossings are worth smaller cells, and so is a single row in a wide area."""
        tangle = self.layers.tangle / max(len(self.boxes), 6)
        winding = len(self.rows) > 1 and self.area.width > self.area.height * 1.2
        return self.scale * (0.7 if winding else 1) / (1 + 2 * tangle)

    @property
    def panel_area(self) -> int:
        return sum(box.body.width * box.body.height for box in self.boxes)

    @cached_property
    def widths(self) -> list[int]:
        return [
            max((self.boxes[slot.node].rect.width for slot in each if not slot.passing), default=0)
            for each in self.layers.columns
        ]

    @cached_property
    def lines(self) -> list[int]:
        """For each column: how many of its slots have lines that leave it."""
        return [sum(bool(self.layers.after[slot]) for slot in each) for each in self.layers.columns]

    def gutter(self, column: int) -> int:
        """The gap after a column. Many lines need room to slant."""
        return self.metrics.gutter + self.metrics.gap * min(max(self.lines[column] - 1, 0), 8)

    def margin(self, side: int) -> int:
        """The room for the lines that turn from one row into the next: side 0 is the right."""
        lines = max((self.lines[row[-1]] for row in self.rows[side:-1:2]), default=0)
        return self.metrics.name + self.metrics.gap * lines if lines else 0

    def slot_height(self, slot: Slot) -> int:
        """With the gap under it."""
        gap = self.metrics.gap
        return gap + 4 if slot.passing else self.boxes[slot.node].rect.height + gap + 4

    def row_height(self, row: range) -> int:
        return max(sum(map(self.slot_height, self.layers.columns[at])) for at in row)

    def row_width(self, row: range) -> int:
        return sum(self.widths[at] for at in row) + sum(map(self.gutter, row[:-1]))

    @property
    def size(self) -> tuple[int, int]:
        width = max(map(self.row_width, self.rows)) + self.margin(0) + self.margin(1)
        between = self.metrics.gap * (len(self.rows) - 2) - 4
        return width, sum(map(self.row_height, self.rows)) + between

    def wrap(self, room: int) -> None:
        starts, x = [0], 0
        for column, width in enumerate(self.widths):
            if x and x + width > room:
                starts, x = [*starts, column], 0
            x += width + self.gutter(column)
        self.rows = [*map(range, starts, [*starts[1:], len(self.widths)])]

    def fits(self) -> bool:
        width, height = self.size
        return width <= self.area.width and height <= self.area.height


def pack_costliest(
    funcs: FuncGraph, wanted: Sequence[int], area: Rect, unit: float, least_text: int
) -> Packing | None:
    """As many of the first Funcs as have legible panels and arrows that can be followed.

    Where some are hidden anyway, a few more go if that makes much better use of the area.
    """
    counts = (len(wanted), *(each for each in _FEWER_PANELS if each < len(wanted)))
    cuts = (funcs.cut(wanted[:n], len(wanted) - n) for n in counts if n <= MOST_PANELS)
    packings = (pack(graph, area, unit, least_text) for graph in cuts)
    legible = (each for each in packings if each and each.layers.tangle <= MOST_TANGLE)
    most = next(legible, None)
    if most and most.graph.hidden and len(most.boxes) > _ENOUGH_PANELS:
        fewer = next(legible, most)
        return fewer if fewer.panel_area > 1.25 * most.panel_area else most
    return most


def pack(graph: Graph, area: Rect, unit: float, least_text: int) -> Packing | None:
    """The best fit, or None if there is none with legible labels and panels."""
    count = len(graph.nodes)
    first = 18 if count <= 6 else 15 if count <= 14 else 13
    sizes = dict.fromkeys(max(round(s * unit), least_text) for s in (18, 15, 13) if s <= first)
    tallest = layers_of(graph, 8)
    height = max(sum(not slot.passing for slot in column) for column in tallest.columns)
    choices = [tallest, *(layers_of(graph, lower) for lower in (4, 3, 2, 1) if lower < height)]
    best, best_score = None, 0.0
    for size, layers, wrap in product(sizes, choices, (False, True)):
        # Smaller labels must buy cells that are much larger.
        found = _largest(
            graph, layers, area, Metrics(size), wrap, (best_score / size**2, 100 * unit)
        )
        if found and found.merit * size**2 > best_score:
            best, best_score = found, found.merit * size**2
    return best


def _largest(
    graph: Graph,
    layers: Layers,
    area: Rect,
    metrics: Metrics,
    wrap: bool,
    scales: tuple[float, float],
) -> Packing | None:
    """With the largest cells that fit, between these pixels per point."""
    longest = max((span_of(node.shape) for node in graph.nodes if node.shape), default=1)
    high = math.log(min(scales[1], 2 * max(area.width, area.height) / longest))
    # Where size goes by cost, the costliest must stand out.
    least = metrics.least_span * (2 if graph.hidden and len(graph.nodes) > 3 else 1)
    low, best = min(math.log(max(least / longest, scales[0])), high), None
    while not best or high - low > _PRECISION:
        middle = (low + high) / 2 if best else low
        scale = math.exp(middle)
        scale = math.floor(scale + 0.05) if scale >= 4 else scale
        if best and scale == best.scale:
            low = middle
            continue
        boxes = [box_of(node, metrics, scale, scale * longest, area.width) for node in graph.nodes]
        packing = Packing(graph, layers, area, metrics, boxes, scale, [range(len(layers.columns))])
        if wrap:
            packing.wrap(area.width)
            packing.wrap(area.width - packing.margin(0) - packing.margin(1))
        if packing.fits():
            best, low = packing, middle
        elif not best:
            return None
        else:
            high = middle
    return best
