"""Draws what stays the same in every frame: the header, labels, arrows and legend."""

from __future__ import annotations

import numpy as np

from harness.native import Array
from harness.render import pen as draw
from harness.render.legend import draw_legend
from harness.render.pen import Pen
from harness.scene.geometry import Rect
from harness.scene.packing import Placed
from harness.scene.scene import Scene
from harness.scene.theme import Theme


class Backdrop:
    def __init__(self, scene: Scene, theme: Theme, view: str, pen: Pen, counters_left: int) -> None:
        self._scene, self._theme, self._pen = scene, theme, pen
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
            draw_legend(self.image, [scene], theme, view, pen, self._unit)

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
