"""Draws the frames of one run: its diagram, and the header, counts and code around that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from harness import wording
from harness.render.canvas import Canvas
from harness.render.cards import CardPainter
from harness.render.diagrams import DiagramPainter
from harness.render.legend import draw_legend
from harness.render.opencv import cv2
from harness.scene.blocks import NO_GRID, Blocks, ThreadGrid
from harness.scene.geometry import Rect, advance
from harness.scene.layout import Layout, Ranking
from harness.scene.legend import View, counters_of
from harness.scene.scene import Scene
from harness.scene.theme import WORKERS, Colour, mix


def draw_frames(
    canvas: Canvas, scene: Scene, layout: Layout, view: View, steps: Iterable[int]
) -> Iterator[None]:
    """Pauses with each step on the canvas."""
    counts = _CountPainter(canvas, scene)
    _draw_header(canvas, scene, counts.area.x - canvas.px(24))
    if layout.ranking:
        _draw_ranking(canvas, layout.ranking)
    panels = DiagramPainter(canvas, scene, layout.diagram, view)
    cards = [CardPainter(canvas, card) for card in layout.cards]
    for step in steps:
        if step in (0, scene.last_step):
            phase = "summary" if step else "playing"
            entries = [entry for entry in view.legend if entry.only in (None, phase)]
            draw_legend(canvas, entries, [layout.diagram])
        panels.draw(step)
        for card in cards:
            card.draw(scene.running(step))
        if layout.threads and scene.blocks:
            _draw_threads(canvas, layout.threads, scene.blocks, step)
        counts.draw(step)
        # At the top, near the counts: a GIF encodes the whole rectangle around what changed.
        draw_progress(canvas, Rect(0, 0, canvas.width, canvas.px(6)), step / scene.last_step)
        yield


def draw_progress(canvas: Canvas, bar: Rect, share: float) -> None:
    canvas.fill(bar, canvas.theme.card)
    canvas.fill(bar._replace(width=round(bar.width * share)), canvas.theme.line)


class _CountPainter:
    """The running counts in the top right corner, each under its label."""

    def __init__(self, canvas: Canvas, scene: Scene) -> None:
        self._canvas, self._last_step, px = canvas, scene.last_step, canvas.px
        self._columns, right = [], canvas.width - px(28)
        for counter in reversed(counters_of(scene)):
            self._columns.append((counter, right, canvas.theme.inks[counter.ink]))
            digits = (len(counter.final_text) + 1) * advance(px(25))
            right -= max(canvas.measure(counter.final_label, px(14)), digits) + px(24)
        self.area = Rect(right, px(6), canvas.width - right, px(60))

    def draw(self, step: int) -> None:
        canvas, px, final = self._canvas, self._canvas.px, step == self._last_step
        relabel = step in (0, self._last_step)
        under_labels = self.area._replace(y=px(35), height=px(31))
        canvas.fill(self.area if relabel else under_labels, canvas.theme.background)
        for counter, right, ink in self._columns:
            if relabel:
                label = counter.final_label if final else counter.label
                canvas.text(label, (right, px(28)), px(14), canvas.theme.muted, align="right")
            value = counter.final_text if final else counter.text(step)
            canvas.text(value, (right, px(55)), px(25), ink, "bold mono", "right")


def _draw_header(canvas: Canvas, scene: Scene, room: int) -> None:
    px, theme, figures = canvas.px, canvas.theme, scene.figures
    x, size = px(28), px(30)
    while size > px(18) and canvas.measure(figures.title, size, "bold") > room:
        size -= 1
    if figures.schedule:
        left = max(room - canvas.measure(f" {figures.schedule}", size, "bold"), room // 2)
        x = canvas.text(f"{figures.pipeline} /", (x, px(54)), size, theme.muted, room=left)
        x += size // 3
    name = figures.schedule or figures.pipeline
    canvas.text(name, (x, px(54)), size, theme.text, "bold", room=room + px(28) - x)
    caption, ink, room = wording.unmarked(scene.trace.code.caption), theme.muted, canvas.width
    if not figures.complete:
        caption, ink = f"Incomplete. {' '.join(figures.incomplete_because)}", theme.inks["store"]
    size = px(19) if canvas.measure(caption[:400], px(19)) <= room - px(56) else px(16)
    canvas.text(caption, (px(28), px(90)), size, ink, room=room - px(56))


def _draw_ranking(canvas: Canvas, ranking: Ranking) -> None:
    theme, box, line = canvas.theme, ranking.box, ranking.line_height
    size, left, right = round(0.56 * line), box.x + line // 2, box.right - line // 2
    canvas.card(box, size // 2)
    canvas.text("Work at this size", (left, box.y + round(0.85 * line)), size - 1, theme.muted)
    rows, longest = [*ranking.shares], right - left - 3 * size
    if ranking.others:
        rest = max(1 - sum(share for _, share in rows), 1e-9)
        rows.append((wording.plural(ranking.others, "other Func"), rest))
    for at, (name, share) in enumerate(rows):
        top, named = box.y + round((at + 1.25) * line), at < len(ranking.shares)
        if named:
            bar = Rect(left - 4, top, max(round((longest + 8) * share / rows[0][1]), 2), line - 3)
            canvas.fill(bar, mix(theme.card, theme.store, 0.22 if at else 0.45))
        y, ink = top + round(0.64 * line), theme.text if named else theme.muted
        canvas.text(name, (left, y), size, ink, "mono" if at else "bold mono", room=longest)
        ink = theme.inks["store"] if named else theme.muted
        canvas.text(wording.percent(share), (right, y), size, ink, "bold mono", "right")


def _draw_threads(canvas: Canvas, area: Rect, blocks: Blocks, step: int) -> None:
    """A card for each block that is running on a GPU."""
    theme, summary = canvas.theme, step == len(blocks.shown) - 1
    canvas.fill(area, theme.background)
    margin, size = max(area.height // 12, 1), max(area.height // 7, 6)
    tiles = area._replace(width=area.width + margin).tiles(WORKERS, WORKERS)
    for tile, number, colour in zip(tiles, blocks.shown[step], theme.workers, strict=True):
        card = tile._replace(width=tile.width - margin)
        if number != NO_GRID or not summary:
            canvas.card(card, margin)
        if number == NO_GRID:
            continue
        grid, (x, y, width, height) = blocks.grids[number], card.grown(-margin)
        canvas.text(grid.title, (x, y + round(0.8 * size)), size, theme.text, room=width)
        canvas.text(grid.detail, (x, y + 2 * size), size, theme.muted, room=width)
        cells = Rect(x, y + round(2.6 * size), width, height - round(2.6 * size))
        if grid.busy and cells.height > 0:
            _draw_grid(canvas, cells, grid, theme.text if summary else colour)


def _draw_grid(canvas: Canvas, area: Rect, grid: ThreadGrid, busy: Colour) -> None:
    theme, rows = canvas.theme, -(-len(grid.busy) // grid.columns)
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
    canvas.area(Rect(area.x, area.y, *size))[...] = picture
