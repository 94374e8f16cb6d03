"""Draws a block of code, with the lines of the Func that is being stored marked."""

from __future__ import annotations

import re
from functools import lru_cache

from harness.native import Array
from harness.render.canvas import Canvas
from harness.scene.geometry import Rect
from harness.scene.layout import CodeCard
from harness.scene.nest import Line, StageId

_QUIET = re.compile(
    r"(#.*|//.*|^\s*(?:produce|consume|store|for|unrolled) | in \[.*\]:| ×\d+:|[(),:.=\[\]]+)"
)
_FROM_ZERO = re.compile(r" in \[0, (\d+)\]:$")
_KEPT_PICTURES = 64
_LEAST_NAME = 12
_LEAST_SCROLLING = 3  # Lines that are never given up to pinned loops.


def in_view(lines: list[Line], focus: int, rows: int) -> list[int]:
    """The numbers of the lines to show: those up to the one after `focus`, and above them any
    loops around it that would have scrolled out.
    """
    end = min(max(focus + 2, rows), len(lines))
    loops = [loop.line for loop in lines[focus].loops][: max(rows - _LEAST_SCROLLING, 0)]
    first = max(end - rows, 0)
    while len(pinned := [at for at in loops if at < first]) + end - first > rows:
        first += 1
    return [*pinned, *range(first, end)]


class CardPainter:
    def __init__(self, canvas: Canvas, card: CodeCard) -> None:
        self._canvas, self._card, self._lines = canvas, card, card.lines
        self._picture = lru_cache(_KEPT_PICTURES)(self._paint)
        self._marked: tuple[int, ...] | None = None

    def draw(self, stages: set[StageId]) -> None:
        marked = tuple(at for at, line in enumerate(self._lines) if line.stages & stages)
        if marked != self._marked:
            self._canvas.area(self._card.box)[...], self._marked = self._picture(marked), marked

    def _paint(self, marked: tuple[int, ...]) -> Array:
        canvas, card, theme, box = self._canvas, self._card, self._canvas.theme, self._card.box
        size, height, margin = card.font_size, card.line_height, round(0.9 * card.font_size)
        canvas.fill(box, theme.background)
        canvas.card(box, size // 2)
        # With nothing running, the last directive or the output's loops stay in view.
        focus = max(marked or [at for at, line in enumerate(self._lines) if line.stages], default=0)
        shown, title = in_view(self._lines, focus, card.rows), card.block.title.capitalize()
        if card.scrolls:
            title += f", {len(shown)} of {len(self._lines)} lines"
        corner, room = (box.x + margin, box.y + round(1.05 * height)), box.width - margin
        canvas.text(title, corner, round(0.85 * size), theme.muted, room=room)
        for row, (number, text) in enumerate(zip(shown, self._fitted(shown), strict=True)):
            x, top = box.x + margin, box.y + row * height + round(1.5 * height)
            if number in marked:
                canvas.fill(Rect(box.x, top, box.width, height), theme.marked)
                canvas.fill(Rect(box.x, top, max(size // 4, 2), height), theme.store)
            if row and shown[row - 1] + 1 < number:  # Lines are left out here.
                canvas.image[top, x : box.right - margin : 3] = theme.line
            for index, piece in enumerate(_QUIET.split(text)):
                ink = theme.muted if index % 2 else theme.text
                x = canvas.text(piece, (x, top + round(0.77 * height)), size, ink, "mono")
        return canvas.area(box).copy()

    def _fitted(self, shown: list[int]) -> list[str]:
        """Only the levels of indent in view count. A nest that is too wide has one space for each,
        and gives a loop from 0 by its extent.
        """
        texts = [self._lines[number].text for number in shown]
        words = [text.lstrip() for text in texts]
        indents = [len(text) - len(text.lstrip()) for text in texts]
        if self._card.block.wraps:
            indents = [indent - min(indents) for indent in indents]
        else:
            levels = [sorted(set(indents)).index(indent) for indent in indents]
            widest = max(2 * level + len(each) for level, each in zip(levels, words, strict=True))
            indents = [2 * level for level in levels]
            if widest > self._card.columns:
                indents = levels
                words = [_FROM_ZERO.sub(lambda last: f" ×{int(last[1]) + 1}:", w) for w in words]
        texts = [" " * indent + each for indent, each in zip(indents, words, strict=True)]
        return [_squeeze(text, self._card.columns) for text in texts]


def _squeeze(text: str, columns: int) -> str:
    """Give up the middle of its longest word, and then indent, before the end of a line."""
    longest = max(re.findall(r"\w+", text), key=len, default="")
    kept = max(len(longest) - (len(text) - columns) - 1, _LEAST_NAME)
    if kept + 1 < len(longest):
        text = text.replace(longest, f"{longest[: kept - 6]}…{longest[-6:]}", 1)
    words = text.lstrip()
    return f"{words[: columns - 1]}…" if len(words) > columns else words.rjust(len(text[:columns]))
