"""Draws what stays the same in every frame: the header, labels, arrows and legend."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from harness.native import Array
from harness.render import pen as draw
from harness.render.cells import GRID_LINES_FROM, heat_colour, view_range
from harness.render.pen import Pen
from harness.scene.changes import INVALID_SHADE
from harness.scene.geometry import Rect
from harness.scene.packing import Placed
from harness.scene.scene import Scene
from harness.scene.theme import Colour, Theme, mix

_VIEW_TITLES = {
    "recompute": "times computed",
    "loads": "times loaded",
    "reuse": "wait until loaded",
}
Swatch = Callable[[Rect], None]


class Backdrop:
    def __init__(self, scene: Scene, theme: Theme, view: str, pen: Pen, counters_left: int) -> None:
        self._scene, self._theme, self._view, self._pen = scene, theme, view, pen
        self._unit = scene.layout.unit
        width, height = scene.layout.size
        self.image: Array = np.empty((height, width, 3), np.uint8)
        draw.fill(self.image, Rect(0, 0, width, height), theme.background)
        if scene.layout.chrome != "bare":
            self._header(counters_left)
        for corners in scene.layout.arrows:
            head = max(scene.layout.metrics.name // 2, 5)
            draw.arrow(self.image, corners, theme.line, head, 2 if head > 6 else 1)
        for placed in scene.layout.nodes:
            self._label(placed)
        if scene.layout.chrome == "full":
            self._legend()

    def _px(self, length: float) -> int:
        return max(round(length * self._unit), 1)

    def _header(self, counters_left: int) -> None:
        px, theme, figures, text = self._px, self._theme, self._scene.figures, self._pen.text
        if self._scene.layout.chrome == "compact":
            room = self.image.shape[1] - px(32)
            title = figures.schedule or figures.pipeline
            text(self.image, title, (px(16), px(30)), px(22), theme.text, bold=True, room=room)
            return
        x, room = px(28), counters_left - px(52)
        size = px(30)
        while size > px(18) and self._pen.width(figures.title, size, bold=True) > room:
            size -= 1
        if figures.schedule:
            start = f"{figures.pipeline} /"
            x = text(self.image, start, (x, px(54)), size, theme.muted, room=room // 2) + size // 3
        name, room = figures.schedule or figures.pipeline, room + px(28) - x
        text(self.image, name, (x, px(54)), size, theme.text, bold=True, room=room)
        caption, colour = self._scene.trace.code.caption.replace("`", ""), theme.muted
        if not figures.complete:
            caption, colour = f"Incomplete. {' '.join(figures.incomplete_because)}", theme.store
        room = self.image.shape[1] - px(56)
        size = px(19) if self._pen.width(caption[:400], px(19)) <= room else px(16)
        text(self.image, caption, (px(28), px(90)), size, colour, room=room)

    def _label(self, placed: Placed) -> None:
        theme, metrics, text, node = (
            self._theme,
            self._scene.layout.metrics,
            self._pen.text,
            placed.node,
        )
        x, y, room = placed.box.x, placed.box.y + metrics.name, placed.box.width
        align: draw.Align = "left"
        if not placed.planes:
            draw.dashed(self.image, placed.body, theme.muted, max(metrics.name // 4, 3))
            x, y, align = x + room // 2, placed.body.y + round(1.45 * metrics.name), "centre"
        text(
            self.image,
            node.name,
            (x, y),
            metrics.name,
            theme.text,
            mono=True,
            bold=True,
            align=align,
            room=room,
        )
        for detail in node.details:
            y += round(1.3 * metrics.detail)
            text(
                self.image,
                detail,
                (x, y),
                metrics.detail,
                theme.muted,
                mono=True,
                align=align,
                room=room,
            )
        for plane, label in zip(placed.planes, node.plane_labels, strict=True):
            if placed.labelled_planes:
                at = plane.x, plane.bottom + metrics.detail + 1
                text(self.image, label, at, metrics.detail, theme.muted, mono=True)

    def _legend(self) -> None:
        px, image = self._px, self.image
        entries = self._legend_entries()
        aside = self._scene.layout.left_out
        baseline = image.shape[0] - px(24)
        room = image.shape[1] - px(56)
        size = px(16)
        while size > px(9) and room < sum(self._entry_width(*each[:2], size) for each in entries):
            size -= 1
        x = px(28)
        for label, swatches, swatch in entries:
            swatch(Rect(x, baseline - size + size // 8, swatches * size, size))
            self._pen.text(
                image, label, (x + swatches * size + size // 2, baseline), size, self._theme.muted
            )
            x += self._entry_width(label, swatches, size)
        beside = x + self._pen.width(aside, size) < room
        at = image.shape[1] - px(28), baseline if beside else baseline - px(22)
        self._pen.text(
            image, aside, at, size if beside else px(13), self._theme.muted, align="right"
        )

    def _entry_width(self, label: str, swatches: int, size: int) -> int:
        return (swatches + 2) * size + self._pen.width(label, size)

    def _legend_entries(self) -> list[tuple[str, int, Swatch]]:
        """For each: its label, the width of its swatch in squares, and what draws that."""
        scene, theme, image = self._scene, self._theme, self.image
        large = any(panel.cell_size >= GRID_LINES_FROM for panel in scene.layout.panels)
        grey = mix(theme.low, theme.high, 0.5)

        def square(inner: Colour, rim: Colour) -> Swatch:
            def swatch(box: Rect) -> None:
                draw.fill(image, box, rim)
                draw.fill(image, box.grown(-max(box.height // 6, 1)), inner)

            return swatch

        def ramp(colour_at: Callable[[float], Colour]) -> Swatch:
            def swatch(box: Rect) -> None:
                for x in range(box.width):
                    draw.fill(
                        image, Rect(box.x + x, box.y, 1, box.height), colour_at(x / box.width)
                    )

            return swatch

        def corner(box: Rect) -> None:
            draw.fill(image, box, grey if large else theme.waste)
            right, reach = box.right - 1, box.height * 2 // 3
            draw.polygon(
                image, [(right, box.y), (right - reach, box.y), (right, box.y + reach)], theme.waste
            )

        def workers(box: Rect) -> None:
            for at, colour in enumerate(theme.workers):
                centre = box.x + at * box.height + box.height // 2, box.y + box.height // 2
                draw.badge(
                    image, self._pen, str(at + 1), centre, box.height // 2, colour, theme.background
                )

        def path(box: Rect) -> None:
            top, bottom = box.y + 2, box.bottom - 3
            corners = [(box.x, top), (box.right - 1, top), (box.x, bottom), (box.right - 1, bottom)]
            for at in range(3):
                draw.line(image, corners[at], corners[at + 1], theme.store)

        entries: list[tuple[str, int, Swatch]] = []
        if self._view in _VIEW_TITLES:
            low, high = view_range(scene, self._view)
            label = f"{_VIEW_TITLES[self._view]}: {low:,.0f} to {high:,.0f}"
            entries.append((label, 4, ramp(lambda share: heat_colour(theme, share))))
        elif self._view == "values":
            entries.append(("value", 2, ramp(lambda share: mix(theme.low, theme.high, share))))
        entries.append(("store", 1, square(theme.store, theme.store)))
        if scene.steps["loads"][-1]:
            entries.append(
                ("load", 1, square(mix(grey, theme.load, 0.5 if large else 1), theme.load))
            )
        if scene.steps["recomputed"][-1]:
            entries.append(
                ("stored again" if scene.figures.recomputed is None else "recomputed", 1, corner)
            )
        if self._view == "values" and (scene.changes["live"] < 0).any():
            entries.append(("freed", 1, square(mix(theme.empty, grey, 0.3), theme.empty)))
        if len(scene.outlines):
            entries.append(("producing", 1, square(theme.background, theme.text)))
        if INVALID_SHADE in scene.changes["shade"] or INVALID_SHADE in scene.spots["shade"]:
            entries.append(("NaN or infinity", 1, square(theme.invalid, theme.invalid)))
        if scene.paths.strokes:
            entries.append(("order of stores", 1, path))
        if scene.parallel:
            entries.append(("simulated workers", len(theme.workers), workers))
        return entries
