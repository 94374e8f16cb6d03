"""Divides a frame among the header, the panels, the code and the legend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from harness import wording
from harness.analysis.figures import Figures
from harness.analysis.threads import threads_are_known
from harness.errors import BadInput
from harness.scene.code import CodeBlock, code_blocks
from harness.scene.diagram import Diagram, place
from harness.scene.geometry import Rect, advance
from harness.scene.graph import FuncGraph, Graph
from harness.scene.grids import grid_of
from harness.scene.packing import MOST_PANELS, MOST_TANGLE, Packing, pack, pack_costliest
from harness.scene.panels import Panel, panels_of
from harness.trace.model import Trace, TracedFunc

Chrome = Literal["full", "compact", "bare"]
"""With code and a legend; with only a title and counts; or nothing but the panels."""

_MOST_RANKED = 8
_MOST_ASKED = 120
_TALLEST_BELOW = 190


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

    @property
    def scrolls(self) -> bool:
        return len(self.block.wrapped(self.columns)) > self.rows


class Ranking(NamedTuple):
    """A chart of the costliest Funcs, for a pipeline that has too many to draw."""

    shares: list[tuple[TracedFunc, float]]
    others: int
    """How many more Funcs do any work."""
    box: Rect
    line_height: int


@dataclass
class Layout:
    size: tuple[int, int]
    chrome: Chrome
    unit: float
    """Pixels per pixel of a 1280 by 720 frame."""
    diagram: Diagram
    panels: list[Panel]
    cards: list[CodeCard]
    ranking: Ranking | None
    threads: Rect | None
    """For the threads of a GPU schedule's running blocks."""


def lay_out(
    trace: Trace,
    figures: Figures,
    size: tuple[int, int],
    chrome: Chrome = "full",
    funcs: Sequence[str] = (),
    axes: Sequence[str] = (),
) -> Layout:
    graph, (width, height) = FuncGraph(trace, figures, axes), size
    full, wanted = chrome == "full", graph.chosen(funcs)
    unit = min(width / 1280, height / 720) if full else min(width / 500, height / 270, 1)
    margins = {"full": (28, 112, 66), "compact": (16, 66, 24), "bare": (16, 12, 20)}[chrome]
    side, top, bottom = (round(each * unit) for each in margins)
    body = Rect(side, top, width - 2 * side, height - top - bottom)
    threads = None
    if full and threads_are_known(trace):
        body = body._replace(height=body.height - round(124 * unit))
        threads = Rect(side, body.bottom + round(14 * unit), body.width, round(110 * unit))
    least_text = 8 if full else min(max(height // 14, 8), 12)
    blocks, ranking = code_blocks(trace), None

    packing, cards = None, list[CodeCard]()
    if full and (funcs or len(wanted) <= MOST_PANELS):
        whole = graph.cut(wanted[:_MOST_ASKED], max(len(wanted) - _MOST_ASKED, 0))
        packing, cards = _all_drawn(whole, blocks, body, unit, insist=bool(funcs))
    if full and not packing:
        area, ranking, cards = _ranked(trace, graph, blocks, body, unit)
        packing = pack_costliest(graph, wanted, area, unit, least_text)
    elif not packing:
        text_unit = 0.8 * unit if chrome == "compact" else unit
        packing = pack_costliest(graph, wanted, body, text_unit, least_text)
    if not packing:
        raise BadInput(f"A frame of {wording.shape(size)} is too small for any panel.")

    diagram = place(packing)
    grids = [
        grid_of(shape, *map(min, shape.drawn_extents, box.plane[2:]))
        for box in diagram.boxes
        if (shape := box.node.shape)
    ]
    return Layout(size, chrome, unit, diagram, panels_of(diagram, grids), cards, ranking, threads)


def _all_drawn(
    graph: Graph, blocks: list[CodeBlock], body: Rect, unit: float, insist: bool
) -> tuple[Packing | None, list[CodeCard]]:
    """Code beside or below the panels, whichever leaves them larger."""
    options: list[tuple[float, Rect, list[CodeCard]]] = []
    if blocks:
        options += [(1, *_beside(blocks, body, unit)), (1.12, *_around(blocks, body, unit))]
    if len(blocks) > 1:
        area, cards = _below(blocks, body, unit)
        if cards[0].font_size >= round(15 * unit) and not any(card.scrolls for card in cards):
            options.append((1.12, area, cards))
    if blocks and len(graph.nodes) > 5:
        options.append((0.9, *_beside(blocks, body, unit, widest=340)))
    if blocks and len(graph.nodes) > 12 and (corner := _free_corner(graph, body, unit)):
        both_fit = corner.width >= 500 * unit
        options.append((0.9, body, _below(blocks if both_fit else blocks[-1:], corner, unit)[1]))
    if insist or not blocks:
        options.append((0.3, body, []))
    found = []
    for weight, area, cards in options:
        packing = pack(graph, area, unit, 8)
        if packing and (insist or packing.layers.tangle <= MOST_TANGLE):
            legible = packing.metrics.name * (0.85 if any(card.scrolls for card in cards) else 1)
            found.append((weight * packing.merit * legible, packing, cards))
    return max(found, key=lambda option: option[0])[1:] if found else (None, [])


def _free_corner(graph: Graph, body: Rect, unit: float) -> Rect | None:
    """The widest room for code that the panels leave in a corner, if they have the whole body."""
    if not (packing := pack(graph, body, unit, 8)):
        return None
    diagram, height = place(packing), round(_TALLEST_BELOW * unit)
    taken = [box.rect for box in diagram.boxes] + [
        Rect(min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0))
        for route in diagram.routes
        for (x0, y0), (x1, y1) in pairwise(route.corners)
    ]
    corners = []
    for top in (body.bottom - height, body.y):
        level = [r.grown(round(14 * unit)) for r in taken if r.y < top + height and r.bottom > top]
        left = min((each.x for each in level), default=body.right)
        right = max((each.right for each in level), default=body.x)
        corners.append(Rect(body.x, top, left - body.x, height))
        corners.append(Rect(right, top, body.right - right, height))
    widest = max(corners, key=lambda corner: corner.width)
    return widest if widest.width >= 300 * unit else None


def _ranked(
    trace: Trace, graph: FuncGraph, blocks: list[CodeBlock], body: Rect, unit: float
) -> tuple[Rect, Ranking, list[CodeCard]]:
    """A narrow column for the ranking, and under it the loop nest, which has hidden Funcs too."""
    working = [
        (func, share) for func, share in zip(trace.funcs, graph.shares, strict=True) if share
    ]
    working.sort(key=lambda pair: -pair[1])
    shown, others = working[:_MOST_RANKED], len(working[_MOST_RANKED:])
    width, line, gap = round(290 * unit), max(round(25 * unit), 9), round(14 * unit)
    box = Rect(body.right - width, body.y, width, round(line * (len(shown) + bool(others) + 1.6)))
    below = Rect(box.x, box.bottom + gap, width, body.bottom - box.bottom - gap)
    cards = [CodeCard(block, below, max(round(13 * unit), 7)) for block in blocks[-1:]]
    area = body._replace(width=body.width - width - gap)
    return area, Ranking(shown, others, box, line), cards if below.height > 3 * line else []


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


def _beside(
    blocks: list[CodeBlock], body: Rect, unit: float, widest: int = 520
) -> tuple[Rect, list[CodeCard]]:
    gap = round(14 * unit)
    longest = max(len(line.text) for block in blocks for line in block.lines) + 3
    width = round(min(max(longest * advance(round(17 * unit)), 300 * unit), widest * unit))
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


def _below(blocks: list[CodeBlock], body: Rect, unit: float) -> tuple[Rect, list[CodeCard]]:
    """Side by side, with widths in proportion to their longest lines, up to an even share."""
    gap, tallest = round(14 * unit), round(_TALLEST_BELOW * unit)
    share = body.width // len(blocks) // advance(max(round(13 * unit), 7))
    lengths = [min(max(len(line.text) for line in each.lines) + 3, share) for each in blocks]
    ends = [(body.width + gap) * end // sum(lengths) for end in accumulate(lengths, initial=0)]
    spans = [
        (block, x, end - gap - x) for block, (x, end) in zip(blocks, pairwise(ends), strict=True)
    ]
    size = min(_font_size(block, width, tallest, unit) for block, _, width in spans)
    height = min(max(_card_height(block, size, width) for block, _, width in spans), tallest)
    cards = [
        CodeCard(block, Rect(body.x + x, body.bottom - height, width, height), size)
        for block, x, width in spans
    ]
    return body._replace(height=body.height - height - round(22 * unit)), cards


def _around(blocks: list[CodeBlock], body: Rect, unit: float) -> tuple[Rect, list[CodeCard]]:
    """The source, which is wide and short, goes below. The loop nest, tall and narrow, beside."""
    area, below = _below(blocks[:1], body, unit)
    if len(blocks) == 1:
        return area, below
    area, (nest,) = _beside(blocks[1:], area, unit)
    left, (tall,) = _beside(blocks[1:], body, unit)
    if nest.scrolls or nest.font_size < tall.font_size:  # It needs the frame's whole height.
        area, below = _below(blocks[:1], left, unit)
        nest = tall._replace(box=tall.box._replace(y=body.y, height=body.height))
    return area, [*below, nest]
