"""Divides a frame among the header, the panels, the code and the legend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness import wording
from harness.analysis.figures import Figures
from harness.errors import BadInput
from harness.scene.code import CodeBlock, code_blocks
from harness.scene.geometry import Pixel, Rect, advance
from harness.scene.graph import Graph, graph_of
from harness.scene.grids import Grid, grid_of
from harness.scene.packing import Metrics, Packing, Placed, drawn_extents, pack
from harness.scene.routing import route
from harness.trace.model import Trace

Chrome = Literal["full", "compact", "bare"]
"""With code and a legend; with only a title and counts; or nothing but the panels."""


@dataclass
class Panel:
    placed: Placed
    grid: Grid
    first_spot: int

    @property
    def func(self) -> int:
        return self.grid.shape.func.index

    @property
    def cell_size(self) -> float:
        plane = self.placed.planes[0]
        return min(plane.width / self.grid.columns, plane.height / self.grid.rows)

    def cells(self, plane: int, column: int, row: int, columns: int = 1, rows: int = 1) -> Rect:
        """The pixels of a block of cells."""
        area, grid = self.placed.planes[plane], self.grid
        left, right = (area.width * at // grid.columns for at in (column, column + columns))
        top, bottom = (area.height * at // grid.rows for at in (row, row + rows))
        return Rect(area.x + left, area.y + top, right - left, bottom - top)

    def cell_of(self, spot: int) -> Rect:
        rest, column = divmod((spot - self.first_spot) // self.grid.channels, self.grid.columns)
        plane, row = divmod(rest, self.grid.rows)
        return self.cells(plane, column, row)

    def region(self, box: Sequence[int]) -> list[Rect]:
        """The pixels of a box of mins and extents, in each plane that it reaches."""
        grid, shape = self.grid, self.grid.shape
        spans = []
        for at, (low, high) in enumerate(shape.func.bounds or []):
            first, last = max(box[2 * at], low), min(box[2 * at] + box[2 * at + 1] - 1, high)
            if first > last:
                return []
            spans.append(range((first - low) // grid.steps[at], (last - low) // grid.steps[at] + 1))
        across, down = (range(1) if at is None else spans[at] for at in (shape.across, shape.down))
        if shape.down is None:  # A vector, which may wrap.
            down = range(across[0] // grid.columns, across[-1] // grid.columns + 1)
            whole_rows = len(down) > 1
            across = (
                range(grid.columns)
                if whole_rows
                else range(across[0] % grid.columns, across[-1] % grid.columns + 1)
            )
        plane_size = grid.rows * grid.columns * grid.channels
        planes = [
            element * grid.element_stride // plane_size for element in range(len(shape.func.types))
        ]
        for at in shape.sliced:
            planes = [
                plane + index * grid.strides[at] // plane_size
                for plane in planes
                for index in spans[at]
            ]
        return [self.cells(plane, across[0], down[0], len(across), len(down)) for plane in planes]


class CodeCard(NamedTuple):
    block: CodeBlock
    box: Rect
    font_size: int

    @property
    def line_height(self) -> int:
        return round(self.font_size * 1.3)

    @property
    def columns(self) -> int:
        return _columns(self.box.width, self.font_size)

    @property
    def rows(self) -> int:
        return max(self.box.height // self.line_height - 2, 1)


@dataclass
class Layout:
    size: tuple[int, int]
    chrome: Chrome
    unit: float
    """Pixels per pixel of a 1280 by 720 frame."""
    metrics: Metrics
    nodes: list[Placed]
    panels: list[Panel]
    arrows: list[list[Pixel]]
    cards: list[CodeCard]
    left_out: str

    @property
    def spots(self) -> int:
        return sum(panel.grid.spots for panel in self.panels)


def lay_out(
    trace: Trace,
    figures: Figures,
    size: tuple[int, int],
    chrome: Chrome = "full",
    funcs: Sequence[str] = (),
    zoom: int = 1,
) -> Layout:
    """`zoom` is how many cells may share a pixel's width, for a viewer that can zoom in."""
    if not any(func.cells for func in trace.funcs):
        reason = " ".join(trace.gaps) or "It has no loads and no stores."
        raise BadInput(f"There is nothing to draw of {trace.name}. {reason}")
    width, height = size
    unit = (
        min(width / 1280, height / 720) if chrome == "full" else min(width / 500, height / 270, 1)
    )
    side, top, bottom = (
        round(each * unit)
        for each in {"full": (28, 112, 66), "compact": (16, 66, 24), "bare": (16, 12, 20)}[chrome]
    )
    body = Rect(side, top, width - 2 * side, height - top - bottom)
    blocks = code_blocks(trace) if chrome == "full" else []

    most = 120
    while most:
        graph = graph_of(trace, figures, funcs, most, boxes=2 if chrome == "compact" else 6)
        if best := _best_arrangement(
            graph, blocks, body, unit if chrome != "compact" else 0.8 * unit
        ):
            packing, cards = best
            arrows = route(packing, graph.arrows)
            panels = _panels(packing, zoom)
            return Layout(
                size,
                chrome,
                unit,
                packing.metrics,
                packing.placed,
                panels,
                arrows,
                cards,
                graph.left_out,
            )
        most = min(most, len(graph.nodes)) * 4 // 5
    raise BadInput(f"A frame of {wording.shape(size)} is too small for any panel.")


def _best_arrangement(
    graph: Graph, blocks: list[CodeBlock], body: Rect, unit: float
) -> tuple[Packing, list[CodeCard]] | None:
    """Code beside or below the panels, whichever leaves them larger. Many panels crowd it out."""
    options: list[tuple[float, Rect, list[CodeCard]]] = [(0.45, body, [])]
    if blocks:
        options += [(1, *_beside(blocks, body, unit)), (1.12, *_around(blocks, body, unit))]
    found = []
    for weight, area, cards in options:
        crowded_out = blocks and not cards
        if crowded_out and len(graph.nodes) <= 12:
            weight = 0
        if packing := pack(graph, area, unit):
            hidden = any(len(card.block.wrapped(card.columns)) > card.rows for card in cards)
            legible = packing.metrics.name * (0.85 if hidden else 1)
            found.append((weight * packing.merit * legible, packing, cards))
    return max(found, key=lambda option: option[0])[1:] if found else None


def _font_size(block: CodeBlock, width: int, height: int, unit: float) -> int:
    longest = 0 if block.wraps else max(len(line.text) for line in block.lines)
    sizes = [max(round(size * unit), 7) for size in (17, 16, 15, 14, 13)]
    fitting = (
        s
        for s in sizes
        if longest <= _columns(width, s) and _card_height(block, s, width) <= height
    )
    return next(fitting, sizes[-1])


def _card_height(block: CodeBlock, font_size: int, width: int) -> int:
    return round(font_size * 1.3) * (len(block.wrapped(_columns(width, font_size))) + 2)


def _columns(width: int, font_size: int) -> int:
    return max(width // advance(font_size) - 2, 8)


def _beside(blocks: list[CodeBlock], body: Rect, unit: float) -> tuple[Rect, list[CodeCard]]:
    gap = round(14 * unit)
    longest = max(len(line.text) for block in blocks for line in block.lines) + 3
    width = round(min(max(longest * advance(round(16 * unit)), 300 * unit), 520 * unit))
    # Each card gets what it needs, or else a fair share.
    needs = [_card_height(block, round(17 * unit), width) for block in blocks]
    room = body.height - gap * (len(blocks) - 1)
    shares = [max(room // len(needs), room - (sum(needs) - need)) for need in needs]
    size = min(
        _font_size(each, width, share, unit) for each, share in zip(blocks, shares, strict=True)
    )
    needs = [_card_height(block, size, width) for block in blocks]
    heights = [min(need, max(room // len(needs), room - (sum(needs) - need))) for need in needs]
    cards, y = [], body.y + (room - sum(heights)) // 2
    for block, height in zip(blocks, heights, strict=True):
        cards.append(CodeCard(block, Rect(body.right - width, y, width, height), size))
        y += height + gap
    return Rect(body.x, body.y, body.width - width - 2 * gap, body.height), cards


def _around(blocks: list[CodeBlock], body: Rect, unit: float) -> tuple[Rect, list[CodeCard]]:
    """The source, which is wide and short, goes below. The loop nest, tall and narrow, beside."""
    source, *others = blocks
    area, cards = _beside(others, body, unit) if others else (body, [])
    size = _font_size(source, area.width, round(180 * unit), unit)
    height = min(_card_height(source, size, area.width), round(190 * unit))
    width = area.width + round(14 * unit) * bool(others)
    below = CodeCard(source, Rect(area.x, area.bottom - height, width, height), size)
    tall = [card._replace(box=card.box._replace(y=body.y, height=body.height)) for card in cards]
    return area._replace(height=area.height - height - round(22 * unit)), [below, *tall]


def _panels(packing: Packing, zoom: int) -> list[Panel]:
    panels: list[Panel] = []
    spots = 0
    for placed in packing.placed:
        if shape := placed.node.shape:
            columns, rows = drawn_extents(shape)
            plane = placed.planes[0]
            grid = grid_of(shape, min(columns, plane.width * zoom), min(rows, plane.height * zoom))
            panels.append(Panel(placed, grid, spots))
            spots += grid.spots
    return panels
