"""Fits the panels into an area, in rows like words, with cells as large as can be."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from harness.scene.geometry import Rect, advance
from harness.scene.graph import FuncNode, Graph
from harness.scene.grids import Shape

_LONGEST_LABEL = 24
_SPARSE_CELLS = 40


class Metrics(NamedTuple):
    """Sizes in pixels that follow from the size of a panel's name."""

    name: int

    @property
    def detail(self) -> int:
        return max(round(self.name * 0.8), min(self.name, 10))

    @property
    def label_height(self) -> int:
        return round(1.25 * self.name + 1.25 * self.detail + 4)

    @property
    def gutter(self) -> int:
        return round(self.name * (2.6 if self.name > 13 else 2))

    @property
    def channel(self) -> int:
        """The gap between rows, which arrows run along."""
        return round(self.name * 1.5)

    @property
    def plane_gap(self) -> int:
        return max(self.name // 2, 4)


@dataclass
class Placed:
    """A node's place. Its rectangles start out relative to its own corner."""

    node: FuncNode
    box: Rect
    body: Rect
    """The cells, or the dashed box."""
    planes: list[Rect]
    labelled_planes: bool = False
    column: Rect = Rect(0, 0, 0, 0)  # noqa: RUF009 - immutable
    """The column that it stands in, as tall as its row."""

    def move(self, across: int, down: int) -> None:
        self.box, self.body = self.box.moved(across, down), self.body.moved(across, down)
        self.planes = [plane.moved(across, down) for plane in self.planes]


class Packing(NamedTuple):
    placed: list[Placed]
    """In the order of the nodes."""
    metrics: Metrics
    scale: float
    """Pixels per point."""
    merit: float


def pack(graph: Graph, area: Rect, unit: float) -> Packing | None:
    """The best fit, or None if even the smallest does not fit."""
    nodes = graph.nodes
    first = 18 if len(nodes) <= 6 else 15 if len(nodes) <= 14 else 13 if len(nodes) <= 30 else 11
    sizes = dict.fromkeys(
        max(round(size * unit), 8) for size in (18, 15, 13, 11, 10) if size <= first
    )
    legible: list[Packing] = []
    for size in sizes:
        options = [
            packing._replace(merit=packing.merit * _directness(packing.placed, graph.arrows))
            for stack in (1, 2, 3, 4)
            for wrap in (False, True)
            if (packing := _largest(nodes, area, Metrics(size), stack, wrap, 100 * unit))
        ]
        best = max(options, key=lambda packing: packing.merit, default=None)
        side = max((max(p.body[2:]) for p in best.placed if p.planes), default=99) if best else 0
        if best and (side >= 5 * size or (size == min(sizes) and not legible)):
            legible.append(best)
            # Smaller labels are worth a try only to straighten the arrows.
            if len(legible) == 2 or _directness(best.placed, graph.arrows) > 0.75:
                break
    return max(legible, key=lambda packing: packing.merit * packing.metrics.name, default=None)


def are_neighbours(source: Placed, target: Placed, placed: list[Placed]) -> bool:
    """Whether an arrow can go straight across one gutter."""
    if source.column.y != target.column.y or source.column.x >= target.column.x:
        return False
    row = [each.column.x for each in placed if each.column.y == source.column.y]
    return not any(source.column.x < x < target.column.x for x in row)


def _directness(placed: list[Placed], arrows: list[tuple[int, int]]) -> float:
    """One arrow that goes the long way round is easy to follow. More are worth smaller cells."""
    detours = sum(not are_neighbours(placed[p], placed[c], placed) for p, c in arrows)
    return 1 - 0.8 * max(detours - 1, 0) / max(len(arrows), 6)


def _largest(
    nodes: list[FuncNode], area: Rect, metrics: Metrics, stack: int, wrap: bool, largest_cell: float
) -> Packing | None:
    longest = max((max(drawn_extents(node.shape)) for node in nodes if node.shape), default=1)
    low, high = math.log(8 / longest), math.log(largest_cell)
    best = None
    for attempt in range(14):
        middle = low if attempt == 0 else (low + high) / 2
        scale = math.exp(middle)
        scale = math.floor(scale + 0.05) if scale >= 4 else scale
        placed = [_size(node, metrics, scale, scale * longest, area) for node in nodes]
        rows = _arrange(placed, area, metrics, stack, wrap)
        if rows:
            # Arrows read best along one row, and siblings best one above the other.
            merit = scale * (1 if rows == 1 else 0.72) * (1 if stack == 1 else 1.3)
            best, low = Packing(placed, metrics, scale, merit), middle
        elif attempt == 0:
            return None
        else:
            high = middle
    return best


def drawn_extents(shape: Shape) -> tuple[int, int]:
    if shape.sparse:
        return min(shape.columns, _SPARSE_CELLS), min(shape.rows, _SPARSE_CELLS)
    return shape.columns, shape.rows


def _size(
    node: FuncNode, metrics: Metrics, scale: float, longest_side: float, area: Rect
) -> Placed:
    text_width = max(
        min(len(node.name), _LONGEST_LABEL) * advance(metrics.name),
        *(min(len(line), _LONGEST_LABEL + 6) * advance(metrics.detail) for line in node.details),
    )
    if node.shape is None:
        height = round(metrics.name * 2.2 + 1.25 * metrics.detail * len(node.details))
        body = Rect(0, metrics.label_height, text_width + round(1.4 * metrics.name), height)
        return Placed(node, Rect(0, 0, body.width, body.bottom), body, [])

    count = len(node.plane_labels)
    columns, rows = drawn_extents(node.shape)
    # Beside a large image a small Func would vanish, so it may fill the room under its label.
    side = min(max(0.35 * longest_side, text_width / min(count + 0.5, 4.5)), longest_side)
    cell = max(scale, min(side / max(columns, rows), 0.8 * metrics.name))
    cell = math.floor(cell) if cell >= 4 else cell
    least = min(metrics.name // 2, round(longest_side)) if cell < 4 else 1
    width, height = (max(round(extent * cell), least) for extent in (columns, rows))

    label_width = max(map(len, node.plane_labels)) * advance(metrics.detail)
    labelled = count > 1 and label_width <= width + metrics.plane_gap // 2
    step_x = width + metrics.plane_gap
    step_y = height + metrics.plane_gap + (round(1.2 * metrics.detail) if labelled else 0)
    across = _planes_across(node.shape, step_x, step_y, text_width + metrics.plane_gap, area.width)
    planes = [
        Rect(at % across * step_x, metrics.label_height + at // across * step_y, width, height)
        for at in range(count)
    ]
    body_width = across * step_x - metrics.plane_gap
    body = Rect(0, metrics.label_height, body_width, planes[-1].bottom - metrics.label_height)
    bottom = body.bottom + (round(1.3 * metrics.detail) if labelled else 0)
    return Placed(node, Rect(0, 0, max(body_width, text_width), bottom), body, planes, labelled)


def _planes_across(shape: Shape, step_x: int, step_y: int, free: int, room: int) -> int:
    """Rows of planes follow the first sliced dimension if they can, and else make a wide block."""
    count = shape.planes
    across = max(round(math.sqrt(count * 1.3 * step_y / step_x)), free // step_x, 1)
    if len(shape.sliced) > 1 and 1 < shape.slice_counts[0] <= 8:
        across = shape.slice_counts[0]
    elif count <= 3 and step_x < 3 * step_y:
        across = count
    rows = -(-count // max(min(across, room // step_x), 1))
    return -(-count // rows)


def _arrange(placed: list[Placed], area: Rect, metrics: Metrics, stack: int, wrap: bool) -> int:
    """Move each node to its place. Returns the number of rows, or 0 if they do not fit."""
    columns: list[list[Placed]] = []
    for each in sorted(placed, key=lambda each: each.node.level):
        if columns and len(columns[-1]) < stack and columns[-1][0].node.level == each.node.level:
            columns[-1].append(each)
        else:
            columns.append([each])

    def width(column: list[Placed]) -> int:
        return max(each.box.width for each in column)

    def height(column: list[Placed]) -> int:
        return (
            sum(each.box.height + metrics.plane_gap * 2 for each in column) - metrics.plane_gap * 2
        )

    def length(row: list[list[Placed]]) -> int:
        return sum(width(column) + metrics.gutter for column in row) - metrics.gutter

    # Arrows that change rows need a margin at each side, and those that skip a column one above.
    room = area.width - (metrics.gutter if wrap else 0)
    rows: list[list[list[Placed]]] = [[]]
    for column in columns:
        if wrap and rows[-1] and length([*rows[-1], column]) > room:
            rows.append([])
        rows[-1].append(column)
    heights = [max(map(height, row), default=0) for row in rows]
    spare = area.height - sum(heights) - metrics.channel * (len(rows) - 1)
    widest = max(map(length, rows))
    if spare < 0 or widest > room:
        return 0

    y = area.y + spare // 2
    for row, row_height in zip(rows, heights, strict=True):
        extra = min((room - widest) // max(len(row), 1), metrics.gutter) if len(rows) == 1 else 0
        x = area.x + (area.width - widest - extra * (len(row) - 1)) // 2
        for column in row:
            # Panels of about one size share a top edge, so that equal rows of cells line up.
            alike = len(column) == 1 and column[0].planes and height(column) > 0.7 * row_height
            top = y if alike else y + (row_height - height(column)) // 2
            for each in column:
                each.move(x, top)
                each.column = Rect(x, y, width(column), row_height)
                top = each.box.bottom + metrics.plane_gap * 2
            x += width(column) + metrics.gutter + extra
        y += row_height + metrics.channel
    return len(rows)
