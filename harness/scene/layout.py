"""Divides a frame among the header, the panels, the code and the legend."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from harness import wording
from harness.analysis.figures import Figures
from harness.analysis.threads import threads_are_known
from harness.errors import BadInput
from harness.scene.code import CodeBlock, code_blocks
from harness.scene.diagram import MOST_PANELS, MOST_TANGLE, Diagram, place, place_costliest
from harness.scene.geometry import Rect, advance
from harness.scene.graph import FuncGraph, Graph
from harness.scene.packing import pack
from harness.scene.panels import Panel, panels_of
from harness.trace.model import Trace

_MOST_RANKED = 8
_MOST_ASKED = 120
_TALLEST_BELOW = 190


class CodeCard:
    """Its box is as tall as its lines need, until it is given another."""

    def __init__(self, block: CodeBlock, width: int, font_size: int) -> None:
        self.block, self.font_size, self.line_height = block, font_size, round(font_size * 1.3)
        self.columns = max(width // advance(font_size) - 2, 8)
        self.lines = block.wrapped(self.columns)
        self.whole_lines = all(len(line.text) <= self.columns for line in self.lines)
        self.box = Rect(0, 0, width, self.line_height * (len(self.lines) + 2))

    @property
    def rows(self) -> int:
        return max(self.box.height // self.line_height - 2, 1)

    @property
    def scrolls(self) -> bool:
        return len(self.lines) > self.rows


class Ranking(NamedTuple):
    """A chart of the costliest Funcs, for a pipeline that has too many to draw."""

    shares: list[tuple[str, float]]
    others: int
    """How many more Funcs do any work."""
    box: Rect
    line_height: int


class Layout(NamedTuple):
    size: tuple[int, int]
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
    funcs: Sequence[str] = (),
    axes: Sequence[str] = (),
) -> Layout:
    graph, (width, height) = FuncGraph(trace, figures, axes), size
    wanted, blocks, unit = graph.chosen(funcs), code_blocks(trace), min(width / 1280, height / 720)
    side, top, bottom = (round(each * unit) for each in (28, 112, 66))
    body = Rect(side, top, width - 2 * side, height - top - bottom)
    threads, ranking, diagram, cards = None, None, None, list[CodeCard]()
    if threads_are_known(trace):
        body = body._replace(height=body.height - round(124 * unit))
        threads = Rect(side, body.bottom + round(14 * unit), body.width, round(110 * unit))
    if funcs or len(wanted) <= MOST_PANELS:
        diagram, cards = _all_drawn(graph.cut(wanted, _MOST_ASKED), blocks, body, unit, bool(funcs))
    if not diagram:
        area, ranking, cards = _ranked(trace, graph, blocks, body, unit)
        diagram = place_costliest(graph, wanted, area, unit)
    if not diagram:
        raise BadInput(f"A frame of {wording.shape(size)} is too small for any panel.")
    return Layout(size, unit, diagram, panels_of(diagram), cards, ranking, threads)


def lay_out_tile(graph: FuncGraph, funcs: Sequence[str], tile: Rect, titled: bool) -> Diagram:
    """The panels alone, in a part of a picture. A title and counts may go above them."""
    unit = tile_unit(tile)
    side, top, bottom = (round(each * unit) for each in ((16, 66, 24) if titled else (16, 12, 20)))
    body = Rect(tile.x + side, tile.y + top, tile.width - 2 * side, tile.height - top - bottom)
    least_text = min(max(tile.height // 14, 8), 12)
    text_unit = 0.8 * unit if titled else unit
    if diagram := place_costliest(graph, graph.chosen(funcs), body, text_unit, least_text):
        return diagram
    raise BadInput(f"A frame of {wording.shape(tile[2:])} is too small for any panel.")


def tile_unit(tile: Rect) -> float:
    return min(tile.width / 500, tile.height / 270, 1)


def _all_drawn(
    graph: Graph, blocks: list[CodeBlock], body: Rect, unit: float, insist: bool
) -> tuple[Diagram | None, list[CodeCard]]:
    """With the code wherever it leaves the panels largest."""
    options = [*_places_for_code(graph, blocks, body, unit)] if blocks else []
    if insist or not blocks:
        options.append((0.3, body, []))
    found = []
    for weight, area, cards in options:
        packing = pack(graph, area, unit)
        if packing and (insist or packing.layers.tangle <= MOST_TANGLE):
            legible = packing.metrics.name * (0.85 if any(card.scrolls for card in cards) else 1)
            found.append((weight * packing.merit * legible, packing, cards))
    if not found:
        return None, []
    _, packing, cards = max(found, key=lambda option: option[0])
    return place(packing), cards


def _places_for_code(
    graph: Graph, blocks: list[CodeBlock], body: Rect, unit: float
) -> Iterator[tuple[float, Rect, list[CodeCard]]]:
    """Each has how well it suits the code, the area that it leaves, and the cards."""
    yield 1, *_beside(blocks, body, unit)
    yield 1.12, *_around(blocks, body, unit)
    area, cards = _below(blocks, body, unit)
    if cards[1:] and cards[0].font_size >= round(15 * unit) and not any(c.scrolls for c in cards):
        yield 1.12, area, cards
    if len(graph.nodes) > 5:
        yield 0.9, *_beside(blocks, body, unit, widest=340)
    if len(graph.nodes) > 12 and (packing := pack(graph, body, unit)):
        corner = _free_corner(place(packing), body, unit)
        if corner.width >= 300 * unit:
            shown = blocks if corner.width >= 500 * unit else blocks[-1:]
            yield 0.9, body, _below(shown, corner, unit)[1]


def _free_corner(diagram: Diagram, body: Rect, unit: float) -> Rect:
    """The widest room for code that the panels leave in a corner."""
    taken = [box.rect for box in diagram.boxes]
    taken += [Rect.around(ends) for arrow in diagram.arrows for ends in pairwise(arrow.corners)]
    corners, height = [], round(_TALLEST_BELOW * unit)
    for top in (body.bottom - height, body.y):
        level = [r.grown(round(14 * unit)) for r in taken if r.y < top + height and r.bottom > top]
        left = min((each.x for each in level), default=body.right)
        right = max((each.right for each in level), default=body.x)
        corners.append(Rect(body.x, top, left - body.x, height))
        corners.append(Rect(right, top, body.right - right, height))
    return max(corners, key=lambda corner: corner.width)


def _ranked(
    trace: Trace, graph: FuncGraph, blocks: list[CodeBlock], body: Rect, unit: float
) -> tuple[Rect, Ranking, list[CodeCard]]:
    """A narrow column for the ranking, and under it the loop nest, which has hidden Funcs too."""
    working = [(f.name, graph.shares[f.index]) for f in trace.funcs if graph.shares[f.index]]
    working.sort(key=lambda pair: -pair[1])
    shown, others = working[:_MOST_RANKED], len(working[_MOST_RANKED:])
    width, line, gap = round(290 * unit), max(round(25 * unit), 9), round(14 * unit)
    box = Rect(body.right - width, body.y, width, round(line * (len(shown) + bool(others) + 1.6)))
    below, cards = Rect(box.x, box.bottom + gap, width, body.bottom - box.bottom - gap), []
    if blocks and below.height > 3 * line:
        cards = [CodeCard(blocks[-1], width, _font_sizes(unit)[-1])]
        cards[0].box = below
    return body._replace(width=body.width - width - gap), Ranking(shown, others, box, line), cards


def _font_sizes(unit: float) -> list[int]:
    return [max(round(size * unit), 7) for size in (17, 16, 15, 14, 13)]


def _beside(
    blocks: list[CodeBlock], body: Rect, unit: float, widest: int = 520
) -> tuple[Rect, list[CodeCard]]:
    """One above the other. Each gets the height that it needs, or else a fair share."""
    gap = round(14 * unit)
    longest = max(len(line.text) for block in blocks for line in block.lines) + 3
    width = round(min(max(longest * advance(round(17 * unit)), 300 * unit), widest * unit))
    room = body.height - gap * (len(blocks) - 1)
    for size in _font_sizes(unit):
        cards = [CodeCard(block, width, size) for block in blocks]
        spare = room - sum(card.box.height for card in cards)
        if spare >= 0 and all(card.whole_lines for card in cards):
            break
    y = body.y + max(spare, 0) // 2
    for card in cards:
        height = min(card.box.height, max(room // len(cards), card.box.height + spare))
        card.box = Rect(body.right - width, y, width, height)
        y += height + gap
    return body._replace(width=body.width - width - 2 * gap), cards


def _below(blocks: list[CodeBlock], body: Rect, unit: float) -> tuple[Rect, list[CodeCard]]:
    """Side by side, with widths in proportion to their longest lines, up to an even share."""
    gap, tallest = round(14 * unit), round(_TALLEST_BELOW * unit)
    share = body.width // len(blocks) // advance(_font_sizes(unit)[-1])
    lengths = [min(max(len(line.text) for line in each.lines) + 3, share) for each in blocks]
    lefts = [(body.width + gap) * end // sum(lengths) for end in accumulate(lengths, initial=0)]
    widths = [right - gap - left for left, right in pairwise(lefts)]
    for size in _font_sizes(unit):
        cards = [CodeCard(block, width, size) for block, width in zip(blocks, widths, strict=True)]
        if all(card.whole_lines and card.box.height <= tallest for card in cards):
            break
    height = min(max(card.box.height for card in cards), tallest)
    for card, left in zip(cards, lefts, strict=False):
        card.box = Rect(body.x + left, body.bottom - height, card.box.width, height)
    return body._replace(height=body.height - height - round(22 * unit)), cards


def _around(blocks: list[CodeBlock], body: Rect, unit: float) -> tuple[Rect, list[CodeCard]]:
    """The source, which is wide and short, goes below. The loop nest, tall and narrow, beside."""
    area, below = _below(blocks[:1], body, unit)
    if len(blocks) == 1:
        return area, below
    area, (nest,) = _beside(blocks[1:], area, unit)
    left, (tall,) = _beside(blocks[1:], body, unit)
    if nest.scrolls or nest.font_size < tall.font_size:  # It needs the frame's whole height.
        (area, below), nest = _below(blocks[:1], left, unit), tall
        nest.box = nest.box._replace(y=body.y, height=body.height)
    return area, [*below, nest]
