"""Puts the frames of a scene together."""

from __future__ import annotations

import math
import re

import numpy as np

from harness.native import Array
from harness.render import pen as draw
from harness.render.backdrop import Backdrop
from harness.render.cards import CardPainter
from harness.render.cells import CellPainter
from harness.render.gauges import CounterPainter, draw_threads
from harness.render.legend import draw_legend
from harness.render.opencv import cv2
from harness.render.pen import Pen
from harness.scene.clock import NO_WORKER
from harness.scene.geometry import Pixel, Rect
from harness.scene.layout import Layout
from harness.scene.legend import Phase, View
from harness.scene.look import NUMBERS_FROM, SHAPES_FROM, ink_on
from harness.scene.panels import NOT_DRAWN, Panel
from harness.scene.scene import Scene
from harness.scene.style import Style
from harness.scene.theme import THEMES, Colour, mix

_MOST_OUTLINES = 200


class FramePainter:
    """Draws a scene's steps, in rising order."""

    def __init__(self, scene: Scene, layout: Layout, style: Style, view: View) -> None:
        self._scene, self._layout, self._view = scene, layout, view
        self._theme, self._pen = theme, pen = THEMES[style.theme], Pen(style.font)
        self._counters = CounterPainter(scene, layout, theme, pen)
        self._canvas = Backdrop(scene, layout, theme, pen, self._counters.left).image
        self._cells = CellPainter(scene, theme, view)
        self._cards = [CardPainter(card, theme, pen) for card in layout.cards]
        self._panels = {panel.func.index: panel for panel in scene.panels}
        self._covered: list[tuple[Array, Array]] = []
        self._thickness = 2 if layout.diagram.metrics.name > 12 else 1
        self.last_step = len(scene.steps) - 1
        self._draw_legend("playing")

    def frame(self, step: int, share: float | None = None) -> Array:
        """An RGB image, which the next call paints over.

        `share` is how full the progress bar is, by default the step's.
        """
        image, now, summary = self._canvas, self._scene.steps[step], step == self.last_step
        while self._covered:
            area, pixels = self._covered.pop()
            area[...] = pixels
        self._cells.advance(image, step, summary)
        if self._scene.blocks and step:  # A step of loads belongs to the store that follows it.
            later = self._scene.steps[step:]
            now = later[(later["funcs"] >= 0).any(axis=1).argmax()]
        stages = set(zip(now["funcs"].tolist(), now["stages"].tolist(), strict=True))
        for card in self._cards:
            card.update(image, stages)
        if self._layout.threads and self._scene.blocks:
            draw_threads(
                image, self._layout.threads, self._scene.blocks, step, self._theme, self._pen
            )

        numbers = self._numbers()
        if summary:
            self._cover(Rect(0, 0, *self._layout.size))
            self._draw_legend("summary")
            self._draw_regions(self._scene.paths.regions, self._theme.muted, 1)
            self._draw_strokes()
            self._draw_regions(self._scene.held, self._theme.held, self._thickness + 1)
        for text, at, size, ink in numbers:
            self._pen.text(image, text, at, size, ink, align="centre")
        outlines = self._scene.outlines
        shown = outlines[(outlines["first"] <= step) & (step < outlines["end"])]
        self._draw_regions(shown[-_MOST_OUTLINES:], self._theme.text, self._thickness)
        self._draw_markers(step)
        self._light_hidden({func for func, _ in stages})
        if self._layout.chrome != "bare":
            self._cover(*self._counters.areas)
            self._counters.draw(image, step, step / self.last_step if share is None else share)
        return image

    def _cover(self, *boxes: Rect) -> None:
        """Keep what lies under marks that last for one frame."""
        for box in boxes:
            area = self._canvas[max(box.y, 0) : box.bottom, max(box.x, 0) : box.right]
            self._covered.append((area, area.copy()))

    def _draw_legend(self, phase: Phase) -> None:
        if self._layout.chrome == "full":
            entries = [entry for entry in self._view.legend if entry.only in (None, phase)]
            layout = self._layout
            draw_legend(self._canvas, entries, [layout], self._theme, self._pen, layout.unit)

    def _draw_regions(self, regions: Array, serial: Colour, thickest: int) -> None:
        for func, worker, low, high in regions[["func", "worker", "low", "high"]].tolist():
            panel = self._panels[func]
            colour = serial if worker == NO_WORKER else self._theme.workers[worker]
            gap = int(panel.cell_size >= SHAPES_FROM)
            boxes = panel.region(low, high)
            for box in boxes:
                thickness = min(thickest, 1 + min(box.width, box.height) // (7 + len(boxes)))
                border = Rect(box.x, box.y, box.width - gap, box.height - gap).grown(thickness)
                self._cover(*border.edges(thickness))
                draw.frame(self._canvas, border, colour, thickness)

    def _draw_markers(self, step: int) -> None:
        """Each worker's badge, and a ring around a first NaN whose cell is too small to notice."""
        scene, theme = self._scene, self._theme
        radius = max(self._layout.diagram.metrics.name // 2, 6)
        for since, spot in scene.nonfinite:
            cell = next(p for p in scene.panels if spot < p.spots.stop).cell_of(spot)
            if since <= step and cell.width < radius:
                centre = cell.x + cell.width // 2, cell.y + cell.height // 2
                self._cover(Rect(*centre, 1, 1).grown(2 * radius))
                draw.ring(self._canvas, centre, radius, theme.background, 4)
                draw.ring(self._canvas, centre, radius, theme.invalid, 2)
        for worker, colour in enumerate(theme.workers if scene.parallel else ()):
            if (spot := int(scene.stored_spots[step, worker])) != NOT_DRAWN:
                cell = self._panels[scene.steps[step]["funcs"][worker]].cell_of(spot)
                centre = cell.right + radius // 3, cell.y - radius // 3
                self._cover(Rect(*centre, 1, 1).grown(2 * radius))
                label = str(worker + 1)
                draw.badge(self._canvas, self._pen, label, centre, radius, colour, theme.background)

    def _light_hidden(self, running: set[int]) -> None:
        for box in self._layout.diagram.boxes:
            if not running.isdisjoint(box.node.hidden):
                label, ink = box.footnote, ink_on(self._theme.store)
                self._cover(label.rect.grown(3))
                draw.fill(self._canvas, label.rect.grown(2), self._theme.store)
                self._pen.text(self._canvas, label.text, label.baseline, label.size, ink, mono=True)

    def _numbers(self) -> list[tuple[str, Pixel, int, Colour]]:
        """Large cells spell out their values, in an ink that shows on them."""
        numbers = []
        for panel in self._scene.panels:
            if panel.cell_size < NUMBERS_FROM or panel.grid.channels > 1 or not panel.grid.exact:
                continue
            self._cover(panel.box.body.grown(NUMBERS_FROM))
            size = min(round(panel.cell_size * 0.26), 20)
            for spot, value in self._cells.values(panel):
                cell = panel.cell_of(spot)
                x, y = cell.x + cell.width // 2 - 1, cell.bottom - round(0.16 * cell.height) - 1
                ink = ink_on(self._canvas[y - size // 2, x].tolist())
                numbers.append((_spell(value, int(cell.width / (0.68 * size))), (x, y), size, ink))
        return numbers

    def _draw_strokes(self) -> None:
        """Steps to a neighbour are solid, jumps faint, and the lanes of a vector one thick bar."""
        image, theme = self._canvas, self._theme
        jumps, steps = [], []
        for func, first, second, in_vector, worker in self._scene.paths.strokes.tolist():
            panel = self._panels[func]
            start, end = _centre(panel, first), _centre(panel, second)
            colour = theme.store if worker == NO_WORKER else theme.workers[worker]
            if in_vector:
                steps.append((start, end, colour, max(round(panel.cell_size / 7), 2)))
            elif math.dist(start, end) < 1.3 * panel.cell_size:
                steps.append((start, end, colour, 2 if panel.cell_size >= 30 else 1))
            else:
                jumps.append((start, end, mix(colour, theme.background, 0.1), 1))
        if jumps:
            faint = image.copy()
            for jump in jumps:
                draw.line(faint, *jump)
            cv2.addWeighted(image, 0.55, faint, 0.45, 0, image)
        for step in steps:
            draw.line(image, *step)


def _centre(panel: Panel, spot: int) -> Pixel:
    """Above the middle where the cell has a number in it."""
    cell = panel.cell_of(spot)
    down = 0.38 if panel.cell_size >= NUMBERS_FROM else 0.5
    return cell.x + (cell.width - 1) // 2, cell.y + int((cell.height - 1) * down)


def _spell(value: float, room: int) -> str:
    """With as many digits as fit in `room` characters. Fractions get no more than three."""
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else str(value)
    digits = range(7 if value == int(value) or abs(value) >= 1000 else 3, 0, -1)
    texts = [re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{count}g}") for count in digits]
    return next((text for text in texts if len(text) <= room), texts[-1])
