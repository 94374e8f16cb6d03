"""Puts the frames of a scene together."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from harness.native import Array
from harness.render import pen as draw
from harness.render.backdrop import Backdrop
from harness.render.cards import CardPainter
from harness.render.cells import CellPainter, view_range
from harness.render.counters import Counters
from harness.render.opencv import cv2
from harness.render.pen import Pen
from harness.scene.clock import NO_WORKER
from harness.scene.geometry import Pixel, Rect
from harness.scene.layout import Panel
from harness.scene.progress import IDLE
from harness.scene.scene import Scene
from harness.scene.spots import NOT_DRAWN
from harness.scene.style import Style
from harness.scene.theme import THEMES, Colour, mix

_NUMBERS_FROM = 40
_MOST_OUTLINES = 200


class FramePainter:
    """Draws a scene's steps, in rising order."""

    def __init__(self, scene: Scene, style: Style, peers: Sequence[Scene] = ()) -> None:
        """`peers` are scenes shown beside it, whose views must have the same scale."""
        self._scene, self._theme, self._pen = scene, THEMES[style.theme], Pen(style.font)
        self._counters = Counters(scene, self._theme, self._pen)
        self._canvas = Backdrop(
            scene, self._theme, style.view, self._pen, self._counters.left
        ).image
        self._cells = CellPainter(
            scene, self._theme, style.view, view_range([scene, *peers], style.view)[1]
        )
        self._cards = [CardPainter(card, self._theme, self._pen) for card in scene.layout.cards]
        self._panels = {panel.func: panel for panel in scene.layout.panels}
        self._covered: list[tuple[Array, Array]] = []
        self.last_step = len(scene.steps) - 1

    def frame(self, step: int, share: float | None = None) -> Array:
        """An RGB image, which the next call paints over.

        `share` is how full the progress bar is, by default the step's.
        """
        scene, image, settled = self._scene, self._canvas, step == self.last_step
        now = scene.steps[step]
        while self._covered:
            area, pixels = self._covered.pop()
            area[...] = pixels
        self._cells.advance(image, step, settled)
        stages = set(zip(now["funcs"].tolist(), now["updating"].tolist(), strict=True))
        for card in self._cards:
            card.update(image, stages)

        numbers = self._numbers()
        if settled:
            self._cover(Rect(0, 0, *scene.layout.size))
            self._draw_paths(image)
        for text, at, size, ink in numbers:
            self._pen.text(image, text, at, size, ink, align="centre")
        self._draw_outlines(image, step)
        for worker, colour in enumerate(self._theme.workers):
            if now["funcs"][worker] != IDLE and now["spots"][worker] != NOT_DRAWN:
                cell = self._panels[now["funcs"][worker]].cell_of(int(now["spots"][worker]))
                radius = max(scene.layout.metrics.name // 2, 6)
                centre = cell.right + radius // 3, cell.y - radius // 3
                self._cover(Rect(*centre, 1, 1).grown(2 * radius))
                draw.badge(
                    image,
                    self._pen,
                    str(worker + 1),
                    centre,
                    radius,
                    colour,
                    self._theme.background,
                )
        if scene.layout.chrome != "bare":
            self._cover(*self._counters.areas)
            self._counters.draw(image, step, step / self.last_step if share is None else share)
        return image

    def _cover(self, *boxes: Rect) -> None:
        """Keep what lies under marks that last for one frame."""
        for box in boxes:
            area = self._canvas[max(box.y, 0) : box.bottom, max(box.x, 0) : box.right]
            self._covered.append((area, area.copy()))

    def _draw_outlines(self, image: Array, step: int) -> None:
        outlines, theme = self._scene.outlines, self._theme
        shown = outlines[(outlines["first"] <= step) & (step < outlines["end"])]
        for outline in shown[-_MOST_OUTLINES:]:
            if panel := self._panels.get(outline["func"]):
                colour = (
                    theme.text
                    if outline["worker"] == NO_WORKER
                    else theme.workers[outline["worker"]]
                )
                thickness = 2 if self._scene.layout.metrics.name > 12 else 1
                for box in panel.region(outline["box"].tolist()):
                    gap = int(panel.cell_size >= 6)
                    border = Rect(box.x, box.y, box.width - gap, box.height - gap).grown(thickness)
                    self._cover(*border.edges(thickness))
                    draw.frame(image, border, colour, thickness)

    def _numbers(self) -> list[tuple[str, Pixel, int, Colour]]:
        """Large cells spell out their values, in an ink that shows on them."""
        numbers = []
        for panel in self._panels.values():
            if panel.cell_size < _NUMBERS_FROM or panel.grid.channels > 1 or not panel.grid.exact:
                continue
            self._cover(panel.placed.body.grown(_NUMBERS_FROM))
            size = min(round(panel.cell_size * 0.26), 20)
            for spot, value, live in self._cells.values(panel.first_spot, panel.grid.spots):
                cell = panel.cell_of(spot)
                x, y = cell.x + cell.width // 2 - 1, cell.bottom - round(0.16 * cell.height) - 1
                bright = int(self._canvas[y - size // 2, x].astype(int) @ (3, 6, 1)) > 1350
                ink: Colour = (16, 20, 26) if bright else (240, 244, 248)
                numbers.append((_spell(value), (x, y), size, ink if live else self._theme.muted))
        return numbers

    def _draw_paths(self, image: Array) -> None:
        """Steps to a neighbour are solid, jumps faint, and the lanes of a vector one thick bar."""
        scene, theme = self._scene, self._theme
        jumps, steps = [], []
        for area, worker in scene.paths.regions:
            border = Rect(area.x - 1, area.y - 1, area.width + 1, area.height + 1)
            draw.frame(
                image, border, theme.muted if worker == NO_WORKER else theme.workers[worker], 1
            )
        for stroke in scene.paths.strokes:
            panel = scene.layout.panels[stroke.panel]
            start, end = (_centre(panel, spot) for spot in (stroke.start, stroke.end))
            colour = theme.store if stroke.worker == NO_WORKER else theme.workers[stroke.worker]
            thickness = 2 if panel.cell_size >= 30 else 1
            if stroke.in_vector:
                steps.append((start, end, colour, max(round(panel.cell_size / 7), 2)))
            elif math.dist(start, end) < 1.3 * panel.cell_size:
                steps.append((start, end, colour, thickness))
            else:
                jumps.append((start, end, mix(colour, theme.background, 0.1), 1))
        if jumps:
            faint = image.copy()
            for jump in jumps:
                draw.line(faint, *jump)
            cv2.addWeighted(image, 0.4, faint, 0.6, 0, image)
        for step in steps:
            draw.line(image, *step)


def _centre(panel: Panel, spot: int) -> Pixel:
    """Above the middle where the cell has a number in it."""
    cell = panel.cell_of(spot)
    down = 0.38 if panel.cell_size >= _NUMBERS_FROM else 0.5
    return cell.x + (cell.width - 1) // 2, cell.y + int((cell.height - 1) * down)


def _spell(value: float) -> str:
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else str(value)
    if value == int(value) and abs(value) < 100_000:
        return str(int(value))
    if 0.001 <= abs(value) < 1000:
        return f"{value:.2f}" if abs(value) < 10 else f"{value:.3g}"
    return f"{value:.0e}".replace("e+0", "e").replace("e-0", "e-").replace("e+", "e")
