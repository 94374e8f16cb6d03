"""Gives a Func's node its size: the planes of its cells, and the labels around them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from harness.scene.geometry import Pixel, Rect, advance
from harness.scene.graph import FuncNode
from harness.scene.grids import GridShape
from harness.scene.look import SHAPES_FROM

_SLIMMEST = 2  # A plane's length over its breadth, past which small cells are stretched.


class Metrics:
    """Sizes in pixels that follow from the size of a panel's name."""

    def __init__(self, name: int) -> None:
        self.name = name
        self.detail = max(round(name * 0.8), min(name, 11))
        self.label_height = round(1.15 * name + 1.25 * self.detail + 7)
        self.line_height = round(1.3 * self.detail)
        self.gutter = round(name * 2.4)
        self.gap = max(name // 2, 4)
        """Between planes, and between lines that run side by side."""
        self.least_span = round(3.6 * name)


class BoxLabel(NamedTuple):
    """Monospaced text. In a zoom its anchor moves with the cells, and its offset does not grow."""

    text: str
    anchor: Pixel
    offset: Pixel
    size: int
    ink: Literal["text", "muted", "work"]

    @property
    def baseline(self) -> Pixel:
        return self.anchor[0] + self.offset[0], self.anchor[1] + self.offset[1]

    @property
    def rect(self) -> Rect:
        (x, y), ascent = self.baseline, round(0.8 * self.size)
        return Rect(x, y - ascent, len(self.text) * advance(self.size), self.size)


@dataclass
class Box:
    """A node's place, with its labels."""

    node: FuncNode
    metrics: Metrics
    rect: Rect
    body: Rect
    """All its planes, or its empty box."""
    plane: Pixel
    """The size of each."""
    pitch: Pixel
    """From one plane to the next, across and down."""
    labelled_planes: bool
    """Each plane has a label. Otherwise they share one."""

    def move(self, across: int, down: int) -> None:
        self.rect, self.body = self.rect.moved(across, down), self.body.moved(across, down)

    @property
    def dashed(self) -> Rect | None:
        """The dashed edge around a Func that holds nothing."""
        height = self.body.height + (self.metrics.line_height + 1) * bool(self.node.planes_label)
        hollow = self.node.func.inlined or not self.node.shape
        return self.body._replace(height=height).grown(3) if hollow else None

    @property
    def footnote(self) -> BoxLabel:
        down = self.metrics.line_height * (1 + bool(self.node.planes_label)) + 3
        corner = self.body.x, self.body.bottom
        return BoxLabel(self.node.footnote, corner, (0, down), self.metrics.detail, "muted")

    @cached_property
    def planes(self) -> list[Rect]:
        (right, down), first = self.pitch, Rect(self.body.x, self.body.y, *self.plane)
        across = -(-self.body.width // right)
        count = self.node.shape.planes if self.node.shape else 0
        return [first.moved(at % across * right, at // across * down) for at in range(count)]

    @property
    def labels(self) -> list[BoxLabel]:
        """Those above the cells come first."""
        node, metrics, corner = self.node, self.metrics, (self.body.x, self.body.y)
        rise, below = metrics.label_height - metrics.name + 1, (0, metrics.line_height - 1)
        after_name = (len(node.name) + 1) * advance(metrics.name)
        labels = [
            BoxLabel(node.name, corner, (0, -rise), metrics.name, "text"),
            BoxLabel(node.share, corner, (after_name, -rise), metrics.name, "work"),
            BoxLabel(node.detail, corner, (0, -9), metrics.detail, "muted"),
            self.footnote,
        ]
        under = [(node.planes_label, self.body)]
        if node.shape and self.labelled_planes:
            under = [*zip(node.shape.plane_labels, self.planes, strict=True)]
        for text, area in under:
            labels.append(BoxLabel(text, (area.x, area.bottom), below, metrics.detail, "muted"))
        return [label for label in labels if label.text]


def box_of(node: FuncNode, metrics: Metrics, scale: float, longest: float, room: int) -> Box:
    """A cell has `scale` pixels unless that is too few. The largest node spans `longest`."""
    heading = len(f"{node.name} {node.share}".rstrip())
    details = max(map(len, (node.detail, node.footnote, node.planes_label)))
    text_width = max(heading * advance(metrics.name), details * advance(metrics.detail))
    width, height, count, labelled = metrics.least_span, 2 * metrics.name, 1, False
    if shape := node.shape:
        # Beside a large image a small Func would vanish, so its cells may be larger.
        span = max(longest * node.prominence, metrics.least_span)
        cell = max(min(span / shape.span, 1.4 * metrics.name), scale)
        width, height = _plane_size(shape.drawn_extents, cell, metrics.name)
        label_width = max(map(len, shape.plane_labels)) * advance(metrics.detail)
        count, labelled = shape.planes, 0 < label_width <= width
    gap = metrics.gap if labelled or width > 3 * metrics.name else metrics.gap // 2
    pitch = width + gap, height + gap + metrics.line_height * labelled
    across = _planes_across(shape, pitch, text_width + gap, room) if shape else 1
    body_height = (count - 1) // across * pitch[1] + height
    body = Rect(0, metrics.label_height, across * pitch[0] - gap, body_height)
    lines_below = bool(node.planes_label) + bool(node.footnote)
    bottom = body.bottom + (lines_below * metrics.line_height + 7 if lines_below else 0)
    rect = Rect(0, 0, max(body.width, text_width), bottom)
    return Box(node, metrics, rect, body, (width, height), pitch, labelled)


def _plane_size(extents: tuple[int, int], cell: float, smallest: int) -> Pixel:
    """Large cells are a whole number of pixels, and no side is under `smallest`."""
    cell = max(cell, smallest / max(extents))
    cell = math.floor(cell + 0.01) if cell >= 4 else cell
    least = max(extents) * cell / _SLIMMEST
    width, height = (round(max(n * cell, min(least, n * SHAPES_FROM), smallest)) for n in extents)
    return width, height


def _planes_across(shape: GridShape, pitch: Pixel, free: int, room: int) -> int:
    """Rows of planes follow the first sliced dimension if they can, and else make a wide block."""
    count, counts = shape.planes, [each.planes for each in shape.sliced if each.planes > 1]
    across = max(round(math.sqrt(count * 1.3 * pitch[1] / pitch[0])), free // pitch[0], 1)
    if len(counts) > 1:
        parts = [each for each in range(2, counts[0] + 1) if counts[0] % each == 0]
        nearest = min(parts, key=lambda each: abs(math.log(each / across)))
        across = counts[0] if counts[0] <= 8 else nearest if nearest <= 2 * across else across
    elif count <= 3 and pitch[0] < 3 * pitch[1]:
        across = count
    rows = -(-count // max(min(across, room // pitch[0]), 1))
    return -(-count // rows)
