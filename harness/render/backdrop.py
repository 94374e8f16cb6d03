"""Draws what stays the same in every frame: the header, labels, arrows and ranking."""

from __future__ import annotations

import numpy as np

from harness import wording
from harness.native import Array
from harness.render import pen as draw
from harness.render.pen import Pen
from harness.scene.boxes import Box
from harness.scene.geometry import Rect
from harness.scene.layout import Layout, Ranking
from harness.scene.scene import Scene
from harness.scene.theme import Theme, mix


class Backdrop:
    def __init__(
        self, scene: Scene, layout: Layout, theme: Theme, pen: Pen, counters_left: int
    ) -> None:
        self._scene, self._layout, self._theme, self._pen = scene, layout, theme, pen
        self._unit, (width, height) = layout.unit, layout.size
        self._inks = {"text": theme.text, "muted": theme.muted, "work": theme.ink(theme.store)}
        self.image: Array = np.empty((height, width, 3), np.uint8)
        draw.fill(self.image, Rect(0, 0, width, height), theme.background)
        if layout.chrome != "bare":
            self._header(counters_left)
        head = max(layout.diagram.metrics.name * 3 // 5, 5)
        for route in layout.diagram.routes:
            draw.arrow(self.image, route.corners, theme.line, head, route.indirect)
        for box in layout.diagram.boxes:
            self._labels(box)
        if layout.ranking:
            self._ranking(layout.ranking)

    def _px(self, length: float) -> int:
        return max(round(length * self._unit), 1)

    def _header(self, counters_left: int) -> None:
        px, theme, figures, text = self._px, self._theme, self._scene.figures, self._pen.text
        if self._layout.chrome == "compact":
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
            left = max(room - self._pen.width(f" {figures.schedule}", size, bold=True), room // 2)
            x = text(self.image, start, (x, px(54)), size, theme.muted, room=left) + size // 3
        name, room = figures.schedule or figures.pipeline, room + px(28) - x
        text(self.image, name, (x, px(54)), size, theme.text, bold=True, room=room)
        caption, colour = wording.unmarked(self._scene.trace.code.caption), theme.muted
        if not figures.complete:
            caption, colour = (
                f"Incomplete. {' '.join(figures.incomplete_because)}",
                self._inks["work"],
            )
        room = self.image.shape[1] - px(56)
        size = px(19) if self._pen.width(caption[:400], px(19)) <= room else px(16)
        text(self.image, caption, (px(28), px(90)), size, colour, room=room)

    def _labels(self, box: Box) -> None:
        if box.dashed:
            draw.dashed(self.image, box.dashed, self._theme.muted, 4)
        for label in box.labels:
            ink, bold = self._inks[label.ink], label.ink != "muted"
            self._pen.text(
                self.image, label.text, label.baseline, label.size, ink, mono=True, bold=bold
            )

    def _ranking(self, ranking: Ranking) -> None:
        image, theme, text = self.image, self._theme, self._pen.text
        box, line = ranking.box, ranking.line_height
        size, left, right = round(0.56 * line), box.x + line // 2, box.right - line // 2
        draw.rounded(image, box, theme.card, size // 2)
        title = "Work at this size"
        text(image, title, (left, box.y + round(0.85 * line)), size - 1, theme.muted)
        rows = [(func.name, share) for func, share in ranking.shares]
        if ranking.others:
            rest = max(1 - sum(share for _, share in rows), 1e-9)
            rows.append((wording.plural(ranking.others, "other Func"), rest))
        longest, most = right - left - 3 * size, rows[0][1] if rows else 1
        for at, (name, share) in enumerate(rows):
            top, named = box.y + round((at + 1.25) * line), at < len(ranking.shares)
            bar = Rect(left - 4, top, max(round((longest + 8) * share / most), 2), line - 3)
            if named:
                draw.fill(image, bar, mix(theme.card, theme.store, 0.45 if at == 0 else 0.22))
            y, ink = top + round(0.64 * line), theme.text if named else theme.muted
            text(image, name, (left, y), size, ink, mono=True, bold=at == 0, room=longest)
            ink = self._inks["work" if named else "muted"]
            text(
                image,
                wording.percent(share),
                (right, y),
                size,
                ink,
                mono=True,
                bold=True,
                align="right",
            )
