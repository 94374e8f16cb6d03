"""Draws a scene's diagram: its arrows and labels once, and at each step its cells and marks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from harness.native import Array
from harness.render.canvas import Canvas, Font
from harness.render.cells import CellPainter
from harness.render.opencv import cv2
from harness.scene.clock import NO_WORKER
from harness.scene.diagram import Diagram
from harness.scene.geometry import Pixel, Rect
from harness.scene.legend import View
from harness.scene.look import NUMBERS_FROM
from harness.scene.panels import NOT_DRAWN, Panel
from harness.scene.scene import Scene
from harness.scene.theme import Colour, ink_on, mix

_MOST_OUTLINES = 200


class DiagramPainter:
    """Draws a scene's steps, in rising order."""

    def __init__(self, canvas: Canvas, scene: Scene, diagram: Diagram, view: View) -> None:
        self._canvas, self._scene, self._diagram, self._theme = canvas, scene, diagram, canvas.theme
        self._cells = CellPainter(scene, theme := canvas.theme, view)
        self._panels = {panel.func.index: panel for panel in scene.panels}
        self._covered: list[tuple[Array, Array]] = []
        for arrow in diagram.arrows:
            canvas.arrow(arrow.corners, max(diagram.metrics.name * 3 // 5, 5), arrow.indirect)
        inks = {"text": theme.text, "muted": theme.muted, "work": theme.inks["store"]}
        for box in diagram.boxes:
            if box.dashed:
                canvas.dashed(box.dashed, theme.muted)
            for label in box.labels:
                font: Font = "mono" if label.ink == "muted" else "bold mono"
                canvas.text(label.text, label.baseline, label.size, inks[label.ink], font)

    def draw(self, step: int) -> None:
        scene, theme, summary = self._scene, self._theme, step == self._scene.last_step
        while self._covered:
            area, pixels = self._covered.pop()
            area[...] = pixels
        self._cells.advance(self._canvas.image, step, summary)
        numbers, thickness = [*self._numbers()], 2 if self._diagram.metrics.name > 12 else 1
        if summary:
            self._draw_regions(scene.pieces, theme.muted, 1)
            self._draw_strokes()
            self._draw_regions(scene.held, theme.held, thickness + 1)
        for number in numbers:
            self._canvas.text(*number, align="centre")
        shown = scene.outlines[(scene.outlines["first"] <= step) & (step < scene.outlines["end"])]
        self._draw_regions(shown[-_MOST_OUTLINES:], theme.text, thickness)
        self._draw_markers(step)
        running = {func for func, _ in scene.running(step)}
        for box in (box for box in self._diagram.boxes if not running.isdisjoint(box.node.hidden)):
            label = box.footnote
            self._cover(label.rect.grown(3))
            self._canvas.fill(label.rect.grown(2), theme.store)
            self._canvas.text(label.text, label.baseline, label.size, ink_on(theme.store), "mono")

    def _cover(self, *boxes: Rect) -> None:
        """Keep what lies under marks that last for one frame."""
        self._covered += [(area, area.copy()) for area in map(self._canvas.area, boxes)]

    def _draw_regions(self, regions: Array, serial: Colour, thickest: int) -> None:
        for func, worker, low, high in regions[["func", "worker", "low", "high"]].tolist():
            panel = self._panels[func]
            colour = serial if worker == NO_WORKER else self._theme.workers[worker]
            boxes, gap = panel.region(low, high), min(panel.gap, 1)
            for box in boxes:
                thickness = min(thickest, 1 + min(box.width, box.height) // (7 + len(boxes)))
                border = Rect(box.x, box.y, box.width - gap, box.height - gap).grown(thickness)
                self._cover(*border.edges(thickness))
                self._canvas.frame(border, colour, thickness)

    def _draw_markers(self, step: int) -> None:
        """Each worker's badge, and a ring around a first NaN whose cell is too small to notice."""
        scene, theme, radius = self._scene, self._theme, max(self._diagram.metrics.name // 2, 6)
        for since, spot in scene.nonfinite:
            cell = next(p for p in scene.panels if spot < p.spots.stop).cell_of(spot)
            if since <= step and cell.width < radius:
                centre = cell.x + cell.width // 2, cell.y + cell.height // 2
                self._cover(Rect(*centre, 1, 1).grown(2 * radius))
                self._canvas.circle(centre, radius, theme.background, 4)
                self._canvas.circle(centre, radius, theme.invalid, 2)
        for worker, colour in enumerate(theme.workers if scene.parallel else ()):
            if (spot := int(scene.stored_spots[step, worker])) != NOT_DRAWN:
                cell = self._panels[scene.steps[step]["funcs"][worker]].cell_of(spot)
                centre = cell.right + radius // 3, cell.y - radius // 3
                self._cover(Rect(*centre, 1, 1).grown(2 * radius))
                self._canvas.badge(worker + 1, centre, radius, colour)

    def _numbers(self) -> Iterator[tuple[str, Pixel, int, Colour]]:
        """Large cells spell out their values, in an ink that shows on them."""
        for panel in self._scene.panels:
            if panel.cell_size < NUMBERS_FROM or panel.channels > 1 or not panel.exact:
                continue
            self._cover(panel.box.body.grown(NUMBERS_FROM // 4))
            size = min(round(panel.cell_size * 0.26), 20)
            for spot, value in self._cells.values(panel):
                cell = panel.cell_of(spot)
                x, y = cell.x + cell.width // 2 - 1, cell.bottom - round(0.16 * cell.height) - 1
                ink = ink_on(self._canvas.image[y - size // 2, x].tolist())
                yield _spell(value, int(cell.width / (0.68 * size))), (x, y), size, ink

    def _draw_strokes(self) -> None:
        """Steps to a neighbour are solid, jumps faint, and the lanes of a vector one thick bar."""
        canvas, theme, steps = self._canvas, self._theme, []
        plain = canvas.image.copy()
        for func, first, second, in_vector, worker in self._scene.strokes.tolist():
            panel = self._panels[func]
            start, end = _centre(panel, first), _centre(panel, second)
            colour = theme.store if worker == NO_WORKER else theme.workers[worker]
            if in_vector:
                steps.append((start, end, colour, max(round(panel.cell_size / 7), 2)))
            elif math.dist(start, end) < 1.3 * panel.cell_size:
                steps.append((start, end, colour, 2 if panel.cell_size >= 30 else 1))
            else:
                canvas.line(start, end, mix(colour, theme.background, 0.1))
        cv2.addWeighted(plain, 0.55, canvas.image, 0.45, 0, canvas.image)
        for step in steps:
            canvas.line(*step)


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
