"""Arranges a run's panels for screens of several shapes, and for each Func with its neighbours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph
from harness.scene.grids import Grid, Shape, grid_of
from harness.scene.packing import pack, pack_costliest
from harness.scene.panels import Panel, panels_of
from harness.scene.placing import Diagram, place

_LONGEST_SIDE = 4096  # Well within what a browser allows a canvas.
_LEAST_TEXT = 12

# An area and the scale of its text. The page takes whichever suits its window best.
_DESKTOP, _PHONE = (Rect(0, 0, 830, 480), 0.9), (Rect(0, 0, 330, 340), 0.7)
_TILE, _PHONE_TILE = (Rect(0, 0, 560, 220), 0.7), (Rect(0, 0, 340, 150), 0.7)
_LOW_TILE = (Rect(0, 0, 460, 130), 0.7)


@dataclass
class Diagrams:
    panels: list[Panel]
    """All the diagrams show these same spots."""
    whole: Diagram
    overviews: list[Diagram]
    """One for each screen, with as many Funcs as are legible on it."""
    neighbourhoods: dict[int, list[Diagram]]


def diagrams_of(graph: FuncGraph, funcs: Sequence[int], most_spots: int) -> Diagrams:
    overviews = _for_screens(graph, funcs, [_DESKTOP, _PHONE, _TILE, _LOW_TILE, _PHONE_TILE])
    whole = overviews[0]
    if whole.hidden:
        # What does not fit gets more room, and the reader zooms in.
        everything, (area, unit) = graph.cut(funcs), _DESKTOP
        while not (packing := pack(everything, area, unit, _LEAST_TEXT)):
            area = Rect(0, 0, area.width * 4 // 3, area.height * 4 // 3)
        whole = place(packing)
    neighbourhoods = {
        func: _for_screens(graph, [func, *near], [_DESKTOP, _PHONE])
        for func, near in graph.neighbours(funcs).items()
    }
    grids = _grids([box.node.shape for box in whole.boxes if box.node.shape], most_spots)
    return Diagrams(panels_of(whole, grids), whole, overviews, neighbourhoods)


def _for_screens(
    graph: FuncGraph, funcs: Sequence[int], screens: list[tuple[Rect, float]]
) -> list[Diagram]:
    packings = (pack_costliest(graph, funcs, area, unit, _LEAST_TEXT) for area, unit in screens)
    return [place(packing) for packing in packings if packing]


def _grids(shapes: list[Shape], most_spots: int) -> list[Grid]:
    """A spot for every cell if they are few enough. Otherwise the largest Funcs merge theirs."""
    longest = max((max(shape.drawn_extents) for shape in shapes), default=1)
    merged = -(-longest // _LONGEST_SIDE)
    while True:
        side = -(-longest // merged)
        grids = [grid_of(shape, *map(min, shape.drawn_extents, (side, side))) for shape in shapes]
        if side == 1 or sum(grid.spots for grid in grids) <= most_spots:
            return grids
        merged += 1 + merged // 8
