"""Draws the running counts and the progress bar."""

from __future__ import annotations

from harness import wording
from harness.native import Array
from harness.render import pen as draw
from harness.render.pen import Pen
from harness.scene.geometry import Rect, advance
from harness.scene.scene import Scene
from harness.scene.theme import Theme


class Counters:
    def __init__(self, scene: Scene, theme: Theme, pen: Pen) -> None:
        self._scene, self._theme, self._pen = scene, theme, pen
        self._unit, self._full = scene.layout.unit, scene.layout.chrome == "full"
        final = self._readings(len(scene.steps) - 1)
        self._size = round((25 if self._full else 15) * self._unit)
        self._widths = [
            max(pen.width(label, round(14 * self._unit)), (len(value) + 1) * advance(self._size))
            + round(24 * self._unit)
            for label, value in final
        ]
        width, height = scene.layout.size
        self.left = width - sum(self._widths)
        # At the top, near the counts: a GIF encodes the whole rectangle around what changed.
        self._bar = Rect(0, 0, width, max(round(6 * self._unit), 2))
        if not self._full:
            margin, thickness = round(16 * self._unit), self._bar.height
            self._bar = Rect(margin, height - 2 * thickness, width - 2 * margin, thickness)
        self.areas = [self._bar, Rect(0, 0, width, round(66 * self._unit))]
        """All that `draw` touches."""

    def _readings(self, step: int) -> list[tuple[str, str]]:
        figures, totals = self._scene.figures, self._scene.steps[step]
        loads_traced = figures.loads is not None or self._scene.steps["loads"][-1]
        readings = [
            ("stores", wording.count(int(totals["stores"]))),
            ("loads", wording.count(int(totals["loads"]) if loads_traced else None)),
            (
                "stored again" if figures.recomputed is None else "recomputed",
                wording.count(int(totals["recomputed"])),
            ),
        ]
        if figures.hides_recomputation:
            readings[2] = (
                "recomputed",
                f"≥{readings[2][1]}" if figures.recomputed else wording.UNKNOWN,
            )
        if figures.peak_bytes is None:
            return readings
        if step == len(self._scene.steps) - 1:
            label = "peak on one thread" if self._scene.parallel and self._full else "peak memory"
            return [*readings, (label, wording.byte_size(figures.peak_bytes))]
        return [*readings, ("memory", wording.byte_size(int(totals["bytes"])))]

    def draw(self, image: Array, step: int, share: float) -> None:
        theme, unit, text = self._theme, self._unit, self._pen.text
        colours = theme.store, theme.load, theme.waste, theme.text
        x = self.left - round(28 * unit) if self._full else round(16 * unit)
        for (label, value), room, colour in zip(
            self._readings(step), self._widths, colours, strict=False
        ):
            if self._full:
                x += room
                text(
                    image,
                    label,
                    (x, round(28 * unit)),
                    round(14 * unit),
                    theme.muted,
                    align="right",
                )
                text(
                    image,
                    value,
                    (x, round(55 * unit)),
                    self._size,
                    colour,
                    mono=True,
                    bold=True,
                    align="right",
                )
            else:
                x = text(
                    image, value, (x, round(54 * unit)), self._size, colour, mono=True, bold=True
                )
                x = text(
                    image,
                    f" {label.removesuffix(' memory')}",
                    (x, round(54 * unit)),
                    self._size,
                    theme.muted,
                )
                x += round(14 * unit)
        draw.fill(image, self._bar, theme.card)
        draw.fill(image, self._bar._replace(width=round(self._bar.width * share)), theme.line)
