"""Draws the threads of the blocks that are running, to show which of them idle."""

from __future__ import annotations

import numpy as np

from harness.native import Array
from harness.render import pen as draw
from harness.render.opencv import cv2
from harness.render.pen import Pen
from harness.scene.blocks import NO_GRID, Blocks, ThreadGrid
from harness.scene.geometry import Rect
from harness.scene.theme import WORKERS, Colour, Theme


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
