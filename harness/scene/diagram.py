"""Moves packed nodes to their places, and leads the arrows between them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from harness.scene.boxes import Box, Metrics
from harness.scene.geometry import Pixel, Rect
from harness.scene.graph import Arrow, FuncGraph
from harness.scene.layers import Slot
from harness.scene.packing import Packing, pack

MOST_PANELS = 24
MOST_TANGLE = 14
_FEWER_PANELS = (12, 10, 8, 6, 5, 4, 3, 2, 1)
_ENOUGH_PANELS = 8
_SWEEPS = 5
_CLEARANCE = 6  # Between a panel and the end of an arrow.


class Diagram(NamedTuple):
    boxes: list[Box]
    arrows: list[Arrow]
    metrics: Metrics
    scale: float
    """Pixels per point."""
    hidden: int
    """How many Funcs had to go without a box."""

    @property
    def bounds(self) -> Rect:
        points = [corner for arrow in self.arrows for corner in arrow.corners]
        for box in self.boxes:
            points += [(box.rect.x, box.rect.y), (box.rect.right, box.rect.bottom)]
        return Rect.around(points)

    @property
    def panel_area(self) -> int:
        return sum(box.body.width * box.body.height for box in self.boxes)


def place(packing: Packing) -> Diagram:
    placer, graph, boxes = _Placer(packing), packing.graph, [*packing.boxes.values()]
    paths = zip(graph.arrows, packing.layers.paths, strict=True)
    arrows = [arrow._replace(corners=placer.corners(path)) for arrow, path in paths]
    return Diagram(boxes, arrows, packing.metrics, packing.scale, graph.hidden)


def place_costliest(
    graph: FuncGraph, funcs: Sequence[int], area: Rect, unit: float, least_text: int = 8
) -> Diagram | None:
    """As many of the first Funcs as have legible panels and arrows that can be followed.

    Where some are hidden anyway, a few more go if that makes much better use of the area.
    """
    counts = (len(funcs), *(each for each in _FEWER_PANELS if each < len(funcs)))
    cuts = (graph.cut(funcs, count) for count in counts if count <= MOST_PANELS)
    packings = (pack(cut, area, unit, least_text) for cut in cuts)
    legible = (place(each) for each in packings if each and each.layers.tangle <= MOST_TANGLE)
    most = next(legible, None)
    if most and most.hidden and len(most.boxes) > _ENOUGH_PANELS:
        fewer = next(legible, most)
        return fewer if fewer.panel_area > 1.25 * most.panel_area else most
    return most


def _spread(
    wanted: Sequence[float], sizes: Sequence[int], low: int, high: int, weights: Sequence[float]
) -> list[int]:
    """Where things that keep their order, and do not overlap, start nearest to where they want."""
    starts = [0, *accumulate(sizes)]
    groups: list[tuple[float, float, int]] = []  # Things that touch: their shift, weight and count.
    for wish, start, weight in zip(wanted, starts, weights, strict=False):
        shift, count = wish - start, 1
        while groups and groups[-1][0] > shift:
            other, its_weight, its_count = groups.pop()
            shift = (shift * weight + other * its_weight) / (weight + its_weight)
            weight, count = weight + its_weight, count + its_count
        groups.append((shift, weight, count))
    shifts = [shift for shift, _, count in groups for _ in range(count)]
    last = high - starts[-1]
    return [min(max(round(s), low), last) + start for s, start in zip(shifts, starts, strict=False)]


class _Placer:
    """Lines stay level within a column, clear of its labels, and slant only in the gutters."""

    def __init__(self, packing: Packing) -> None:
        self._packing, self._layers, self._boxes = packing, packing.layers, packing.boxes
        self._row_of = {column: at for at, row in enumerate(packing.rows) for column in row}
        self._lefts: dict[int, int] = {}
        self._levels: dict[Slot, int] = {}
        """The height at which lines leave each slot."""
        area, metrics, height = packing.area, packing.metrics, packing.height
        gutters = len(max(packing.rows, key=len)) - 1 if self._layers.paths else 0
        width = min(packing.width + gutters * metrics.gutter, area.width)
        self._left = area.x + (area.width - width) // 2 + packing.margin(1)
        self._right = self._left + width - packing.margin(0) - packing.margin(1)
        between = min((area.height - height) // len(packing.rows), metrics.gutter // 2)
        y = area.y + (area.height - height - between * (len(packing.rows) - 1)) // 2
        for row in packing.rows:
            self._place_across(row)
            self._place_down(row, y, y + packing.row_height(row))
            y += packing.row_height(row) + metrics.gap + between

    def _direction(self, column: int) -> int:
        """1 in a row that runs to the right, and -1 in one that runs back."""
        return -1 if self._row_of[column] % 2 and self._layers.paths else 1

    def _place_across(self, row: range) -> None:
        packing, forwards = self._packing, self._direction(row[0]) > 0
        spare = (self._right - self._left - packing.row_width(row)) // max(len(row) - 1, 1)
        spare, x = min(spare, 2 * packing.metrics.gutter) * bool(self._layers.paths), 0
        for column in row:
            width = packing.widths[column]
            self._lefts[column] = self._left + x if forwards else self._right - x - width
            x += width + packing.gutter(column) + spare

    def _place_down(self, row: range, top: int, bottom: int) -> None:
        """Pull each slot level with its neighbours, back and forth, so that lines run straight."""
        layers, levels = self._layers, self._levels
        # A row that runs back is also upside down, so that no lines cross in the turn.
        columns = [layers.columns[at][:: self._direction(at)] for at in row]
        drops = self._drops([slot for column in columns for slot in column])
        tallest = max(columns, key=lambda column: sum(map(self._packing.slot_height, column)))
        anchors = [slot for slot in tallest if not slot.passing] or tallest
        heights = accumulate(map(self._packing.slot_height, tallest), initial=top)
        levels |= {slot: y + drops[slot] for slot, y in zip(tallest, heights, strict=False)}
        levels |= dict.fromkeys(drops, round(fmean([levels[slot] for slot in anchors])))

        def wanted(slot: Slot, neighbours: list[Slot]) -> float:
            """Panels line up with panels, and passing lines give way to them."""
            near = [each for each in neighbours if each in drops and slot.passing >= each.passing]
            return fmean([levels[each] for each in near or [slot]]) - drops[slot]

        for sweep in range(_SWEEPS):
            neighbours = layers.after if sweep % 2 else layers.before
            for column in reversed(columns) if sweep % 2 else columns:
                wishes = [wanted(slot, neighbours[slot]) for slot in column]
                sizes = [*map(self._packing.slot_height, column)]
                weights = [1e-4 if slot.passing else 1 for slot in column]
                tops = _spread(wishes, sizes, top, bottom, weights)
                levels |= {slot: y + drops[slot] for slot, y in zip(column, tops, strict=True)}
        for slot in (slot for slot in drops if not slot.passing):
            self._boxes[slot.func].move(self._lefts[slot.column], levels[slot] - drops[slot])

    def _drops(self, slots: list[Slot]) -> dict[Slot, int]:
        """How far under its top each slot's line is.

        It is the same for panels of about one size, so that their rows of cells line up.
        """
        bodies = {slot: self._boxes[slot.func].body for slot in slots if not slot.passing}
        heights = [body.height for body in bodies.values()]
        alike = min((each for each in heights if each > 0.7 * max(heights)), default=0)
        drops = {slot: body.y + min(body.height, alike) // 2 for slot, body in bodies.items()}
        return dict.fromkeys(slots, 1) | drops

    def _entry(self, start: Slot, end: Slot) -> int:
        """The height at which a line arrives. Each has a point of its own on a panel's side."""
        if end.passing:
            return self._levels[end]
        turning = self._row_of[start.column] != self._row_of[end.column]
        sources = sorted(self._layers.before[end], key=self._levels.__getitem__, reverse=turning)
        body = self._boxes[end.func].body
        pitch = min(self._packing.metrics.name, body.height // len(sources))
        wanted = [self._levels[end if turning else each] - pitch // 2 for each in sources]
        tops = _spread(wanted, [pitch] * len(sources), body.y, body.bottom, [1] * len(sources))
        return tops[sources.index(start)] + pitch // 2

    def _edge(self, column: int, side: int) -> int:
        """Where a line leaves a column (side 1) or enters it (side -1)."""
        on_right = side * self._direction(column) > 0
        return self._lefts[column] + self._packing.widths[column] * on_right

    def _tip(self, slot: Slot, side: int) -> int:
        body, on_right = self._boxes[slot.func].body, side * self._direction(slot.column) > 0
        return body.right + _CLEARANCE if on_right else body.x - _CLEARANCE

    def corners(self, path: list[Slot]) -> list[Pixel]:
        metrics = self._packing.metrics
        corners = [(self._tip(path[0], 1), self._levels[path[0]])]
        for start, end in pairwise(path):
            direction, leaves = self._direction(start.column), self._levels[start]
            first = self._edge(start.column, 1) + direction * (_CLEARANCE + 2)
            second = self._edge(end.column, -1) - direction * (metrics.name + 2)
            if self._row_of[start.column] != self._row_of[end.column]:
                column = self._layers.columns[start.column]
                inner = sum(self._levels[s] > leaves for s in column if self._layers.after[s])
                lane = metrics.name + metrics.gap * (inner + 1) - 1
                first = second = self._right + lane if direction > 0 else self._left - lane
            arrives = self._entry(start, end)
            corners += [(first, leaves), (second, arrives)] if arrives != leaves else []
        return [*corners, (self._tip(path[-1], -1), arrives)]
