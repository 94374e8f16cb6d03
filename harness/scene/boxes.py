"""Gives a Func's node its size: the planes of its cells, and the labels around them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness.scene.geometry import Pixel, Rect, advance
from harness.scene.graph import LONGEST_DETAIL, FuncNode
from harness.scene.grids import GridShape
from harness.scene.look import SHAPES_FROM

_LONGEST_NAME = 24
_SLIMMEST = 2  # A plane's length over its breadth, past which small cells are stretched.


class Metrics(NamedTuple):
    """Sizes in pixels that follow from the size of a panel's name."""

    name: int

    @property
    def detail(self) -> int:
        return max(round(self.name * 0.8), min(self.name, 11))

    @property
    def label_height(self) -> int:
        return round(1.15 * self.name + 1.25 * self.detail + 7)

    @property
    def line_height(self) -> int:
        return round(1.3 * self.detail)

    @property
    def gutter(self) -> int:
        return round(self.name * 2.4)

    @property
    def gap(self) -> int:
        """Between planes, and between lines that run side by side."""
        return max(self.name // 2, 4)

    @property
    def least_span(self) -> int:
        return round(3.6 * self.name)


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
    plane: Rect
    """The first plane, from the body's corner."""
    pitch: Pixel
    """From one plane to the next, across and down."""
    labelled_planes: bool
    """Each plane has a label. Otherwise they share one."""

    def move(self, across: int, down: int) -> None:
        self.rect, self.body = self.rect.moved(across, down), self.body.moved(across, down)

    @property
    def dashed(self) -> Rect | None:
        """The dashed edge around a Func that holds nothing."""
        height = self.body.height + (self.metrics.line_height + 1) * _has_planes(self.node)
        hollow = self.node.func.inlined or not self.node.shape
        return self.body._replace(height=height).grown(3) if hollow else None

    @property
    def footnote(self) -> BoxLabel:
        down = self.metrics.line_height * (1 + _has_planes(self.node)) + 3
        text = _shorten(self.node.footnote, LONGEST_DETAIL)
        return BoxLabel(
            text, (self.body.x, self.body.bottom), (0, down), self.metrics.detail, "muted"
        )

    @property
    def planes(self) -> list[Rect]:
        (right, down), first = self.pitch, self.plane.moved(self.body.x, self.body.y)
        across, count = (
            -(-self.body.width // right),
            self.node.shape.planes if self.node.shape else 0,
        )
        return [first.moved(at % across * right, at // across * down) for at in range(count)]

    @property
    def labels(self) -> list[BoxLabel]:
        """Those above the cells come first."""
        node, metrics, corner = self.node, self.metrics, (self.body.x, self.body.y)
        name, top = _shorten(node.func.name, _LONGEST_NAME), metrics.name - metrics.label_height
        after_name, below = (len(name) + 1) * advance(metrics.name), metrics.line_height
        labels = [
            BoxLabel(name, corner, (0, top - 1), metrics.name, "text"),
            BoxLabel(node.share, corner, (after_name, top - 1), metrics.name, "work"),
            BoxLabel(
                _shorten(node.detail, LONGEST_DETAIL), corner, (0, -9), metrics.detail, "muted"
            ),
            self.footnote,
        ]
        under = [(_planes_label(node), self.body)]
        if node.shape and self.labelled_planes:
            under = [*zip(node.shape.plane_labels, self.planes, strict=True)]
        labels += [
            BoxLabel(text, (area.x, area.bottom), (0, below - 1), metrics.detail, "muted")
            for text, area in under
        ]
        return [label for label in labels if label.text]


def _planes_label(node: FuncNode) -> str:
    return _shorten(node.shape.planes_label, LONGEST_DETAIL) if node.shape else ""


def _has_planes(node: FuncNode) -> bool:
    return node.shape is not None and node.shape.planes > 1


def _shorten(text: str, most: int) -> str:
    """From the middle, since names often differ only in their last few characters."""
    return text if len(text) <= most else f"{text[: most - 7]}…{text[-6:]}"


def span_of(shape: GridShape) -> float:
    """About how many cells its planes measure together, along their longer side."""
    return max(shape.drawn_extents) * math.sqrt(shape.planes)


def box_of(node: FuncNode, metrics: Metrics, scale: float, longest: float, room: int) -> Box:
    """A cell has `scale` pixels unless that is too few. The largest node then spans `longest`."""
    heading = min(len(node.func.name), _LONGEST_NAME) + (len(node.share) + 1 if node.share else 0)
    details = min(max(map(len, (node.detail, node.footnote, _planes_label(node)))), LONGEST_DETAIL)
    text_width = max(heading * advance(metrics.name), details * advance(metrics.detail))
    width, height, count, across, labelled = metrics.least_span, 2 * metrics.name, 1, 1, False
    if shape := node.shape:
        width, height = _plane_size(shape, node, metrics, scale, longest)
        label_width = max(map(len, shape.plane_labels)) * advance(metrics.detail)
        count, labelled = shape.planes, 0 < label_width <= width
    gap = metrics.gap if labelled or width > 3 * metrics.name else metrics.gap // 2
    pitch = width + gap, height + gap + metrics.line_height * labelled
    if shape:
        across = _planes_across(shape, pitch, text_width + gap, room)
    body_height = (count - 1) // across * pitch[1] + height
    body = Rect(0, metrics.label_height, across * pitch[0] - gap, body_height)
    lines_below = _has_planes(node) + bool(node.footnote)
    bottom = body.bottom + (lines_below * metrics.line_height + 7 if lines_below else 0)
    rect = Rect(0, 0, max(body.width, text_width), bottom)
    return Box(node, metrics, rect, body, Rect(0, 0, width, height), pitch, labelled)


def _plane_size(
    shape: GridShape, node: FuncNode, metrics: Metrics, scale: float, longest: float
) -> Pixel:
    # Beside a large image a small Func would vanish, so its cells may be larger.
    span = max(longest * node.prominence, metrics.least_span)
    cell = min(span / span_of(shape), 1.4 * metrics.name)
    cell = max(cell, scale * node.to_scale, metrics.name / max(shape.drawn_extents))
    cell = math.floor(cell + 0.01) if cell >= 4 else cell
    least = max(shape.drawn_extents) * cell / _SLIMMEST
    width, height = (
        max(round(max(count * cell, min(least, count * SHAPES_FROM))), metrics.name)
        for count in shape.drawn_extents
    )
    return width, height


def _planes_across(shape: GridShape, pitch: Pixel, free: int, room: int) -> int:
    """Rows of planes follow the first sliced dimension if they can, and else make a wide block."""
    count, counts = shape.planes, [each for each in shape.slice_counts if each > 1]
    across = max(round(math.sqrt(count * 1.3 * pitch[1] / pitch[0])), free // pitch[0], 1)
    if len(counts) > 1:
        parts = [each for each in range(2, counts[0] + 1) if counts[0] % each == 0]
        nearest = min(parts, key=lambda each: abs(math.log(each / across)))
        across = counts[0] if counts[0] <= 8 else nearest if nearest <= 2 * across else across
    elif count <= 3 and pitch[0] < 3 * pitch[1]:
        across = count
    rows = -(-count // max(min(across, room // pitch[0]), 1))
    return -(-count // rows)
