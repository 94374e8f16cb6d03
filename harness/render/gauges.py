"""Draws the gauges around the panels: the running counts, the progress bar and a GPU's threads."""

from __future__ import annotations

import numpy as np

from harness.native import Array
from harness.render import pen as draw
from harness.render.opencv import cv2
from harness.render.pen import Pen
from harness.scene.blocks import NO_GRID, Blocks, ThreadGrid
from harness.scene.geometry import Rect, advance
from harness.scene.layout import Layout
from harness.scene.legend import counters_of
from harness.scene.scene import Scene
from harness.scene.theme import WORKERS, Colour, Theme


class CounterPainter:
    def __init__(self, scene: Scene, layout: Layout, theme: Theme, pen: Pen) -> None:
        self._theme, self._pen, self._last_step = theme, pen, len(scene.steps) - 1
        self._unit, self._full = layout.unit, layout.chrome == "full"
        self._counters = counters_of(scene)
        self._inks = [theme.ink(getattr(theme, counter.ink)) for counter in self._counters]
        self._size, self._small = (round(size * self._unit) for size in (25, 14))
        self._widths = [
            max(
                pen.width(each.final_label, self._small),
                (len(each.final_text) + 1) * advance(self._size),
            )
            + round(24 * self._unit)
            for each in self._counters
        ]
        width, height = layout.size
        self.left = width - sum(self._widths)
        # At the top, near the counts: a GIF encodes the whole rectangle around what changed.
        self._bar = Rect(0, 0, width, max(round(6 * self._unit), 2))
        if not self._full:
            margin, thickness = round(16 * self._unit), self._bar.height
            self._bar = Rect(margin, height - 2 * thickness, width - 2 * margin, thickness)
            line = "".join(f"{each.final_text} {each.short_label}  " for each in self._counters)
            self._size = min(round(15 * self._unit), int(self._bar.width / len(line) / 0.52))
        left, split = self.left - round(28 * self._unit), round(35 * self._unit)
        self._labels = Rect(left, self._bar.bottom, width - left, split - self._bar.bottom)
        self._labelled = False
        self.areas = [
            self._bar,
            Rect(left if self._full else 0, split, width, round(66 * self._unit) - split),
        ]
        """All that `draw` touches in every frame."""

    def draw(self, image: Array, step: int, share: float) -> None:
        theme, unit, text, size = self._theme, self._unit, self._pen.text, self._size
        x = self.left - round(28 * unit) if self._full else round(16 * unit)
        upper, lower, final = round(28 * unit), round(55 * unit), step == self._last_step
        relabel = self._full and (final or not self._labelled)
        self._labelled = True
        if relabel:
            draw.fill(image, self._labels, theme.background)
        for counter, room, ink in zip(self._counters, self._widths, self._inks, strict=True):
            label = counter.final_label if final else counter.label
            value = counter.final_text if final else counter.text(step)
            if self._full:
                x += room
                if relabel:
                    text(image, label, (x, upper), self._small, theme.muted, align="right")
                text(image, value, (x, lower), size, ink, mono=True, bold=True, align="right")
            else:
                label = counter.short_label if final else label
                x = text(image, value, (x, lower), size, ink, mono=True, bold=True)
                x = text(image, f" {label}", (x, lower), size, theme.muted) + size * 3 // 4
        draw.fill(image, self._bar, theme.card)
        draw.fill(image, self._bar._replace(width=round(self._bar.width * share)), theme.line)


def draw_threads(
    image: Array, area: Rect, blocks: Blocks, step: int, theme: Theme, pen: Pen
) -> None:
    draw.fill(image, area, theme.background)
    margin, size = max(area.height // 12, 1), max(area.height // 7, 6)
    width, summary = (area.width + margin) // WORKERS, step == len(blocks.shown) - 1
    for worker, number in enumerate(blocks.shown[step].tolist()):
        card = Rect(area.x + worker * width, area.y, width - margin, area.height)
        if number != NO_GRID or not summary:
            draw.rounded(image, card, theme.card, margin)
        if number == NO_GRID:
            continue
        grid, inner = blocks.grids[number], card.grown(-margin)
        for line, (text, ink) in enumerate([(grid.title, theme.text), (grid.detail, theme.muted)]):
            baseline = inner.x, inner.y + round((0.8 + 1.2 * line) * size)
            pen.text(image, text, baseline, size, ink, room=inner.width)
        top = round(2.6 * size)
        cells = Rect(inner.x, inner.y + top, inner.width, inner.height - top)
        if grid.busy and cells.height > 0:
            _draw_grid(image, cells, grid, theme.text if summary else theme.workers[worker], theme)


def _draw_grid(image: Array, area: Rect, grid: ThreadGrid, busy: Colour, theme: Theme) -> None:
    rows = -(-len(grid.busy) // grid.columns)
    states = np.array([*map(int, grid.busy.ljust(rows * grid.columns, "2"))]).reshape(rows, -1)
    picture = np.array([theme.line, busy, theme.card], np.uint8)[states]
    wide = min(area.width // grid.columns, 8) or 1
    tall = min(area.height // rows, wide)
    size = min(wide * grid.columns, area.width), tall * rows or area.height
    picture = cv2.resize(picture, size, interpolation=cv2.INTER_NEAREST)
    if wide > 2:
        picture[:, wide - 1 :: wide] = theme.card
    if tall > 2:
        picture[tall - 1 :: tall] = theme.card
    image[area.y : area.y + size[1], area.x : area.x + size[0]] = picture
