"""Arranges a run's panels for screens of several shapes, all showing the same spots."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from harness.analysis.figures import Figures
from harness.errors import BadInput
from harness.scene.geometry import Pixel, Rect
from harness.scene.graph import Graph, graph_of
from harness.scene.grids import Grid, Shape, grid_of
from harness.scene.layout import Layout, Panel
from harness.scene.packing import Packing, drawn_extents, pack
from harness.scene.routing import route
from harness.trace.model import Trace

_MOST_NODES = 120
_LONGEST_SIDE = 4096  # Well within what a browser allows a canvas.

# Width, height and the scale of the text. The page takes whichever suits its window best.
_SCREENS = [(860, 490, 0.9), (420, 200, 0.65), (340, 380, 0.65)]


class Arrangement(NamedTuple):
    packing: Packing
    arrows: list[list[Pixel]]

    @property
    def bounds(self) -> Rect:
        """The smallest rectangle around all that is drawn."""
        points = [corner for arrow in self.arrows for corner in arrow]
        for placed in self.packing.placed:
            box = placed.box if placed.planes else placed.body
            points += [(box.x, box.y), (box.right, box.bottom)]
        xs, ys = zip(*points, strict=True)
        return Rect(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def arrange(
    trace: Trace, figures: Figures, funcs: Sequence[str], most_spots: int
) -> tuple[Layout, list[Arrangement]]:
    """The layout is that of the first arrangement."""
    if not any(func.cells for func in trace.funcs):
        reason = " ".join(trace.gaps) or "It has no loads and no stores."
        raise BadInput(f"There is nothing to draw of {trace.name}. {reason}")
    graph = graph_of(trace, figures, funcs, _MOST_NODES, boxes=12)
    arrangements = [_fit(graph, *screen) for screen in _SCREENS]
    (packing, arrows), (width, height, unit) = arrangements[0], _SCREENS[0]
    shapes = [(placed, placed.node.shape) for placed in packing.placed if placed.node.shape]
    grids = _grids([shape for _, shape in shapes], most_spots)
    panels, spots = [], 0
    for (placed, _), grid in zip(shapes, grids, strict=True):
        panels.append(Panel(placed, grid, spots))
        spots += grid.spots
    layout = Layout(
        size=(width, height),
        chrome="bare",
        unit=unit,
        metrics=packing.metrics,
        nodes=packing.placed,
        panels=panels,
        arrows=arrows,
        cards=[],
        left_out=graph.left_out,
    )
    return layout, arrangements


def _fit(graph: Graph, width: int, height: int, unit: float) -> Arrangement:
    """What does not fit gets more room, and the reader zooms in."""
    while not (packing := pack(graph, Rect(0, 0, width, height), unit)):
        width, height = width * 3 // 2, height * 3 // 2
    return Arrangement(packing, route(packing, graph.arrows))


def _grids(shapes: list[Shape], most_spots: int) -> list[Grid]:
    """A spot for every cell if they are few enough. Otherwise the largest Funcs merge theirs."""
    extents = [drawn_extents(shape) for shape in shapes]
    longest = max(map(max, extents), default=1)
    merged = -(-longest // _LONGEST_SIDE)
    while True:
        side = -(-longest // merged)
        grids = [
            grid_of(shape, min(columns, side), min(rows, side))
            for shape, (columns, rows) in zip(shapes, extents, strict=True)
        ]
        if side == 1 or sum(grid.spots for grid in grids) <= most_spots:
            return grids
        merged += 1 + merged // 8
