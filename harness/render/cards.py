"""Draws a block of code, with the lines of the Func that is being stored marked."""

from __future__ import annotations

import re

from harness.native import Array
from harness.render import pen as draw
from harness.render.pen import Pen
from harness.scene.geometry import Rect
from harness.scene.layout import CodeCard
from harness.scene.lines import StageId, in_view
from harness.scene.theme import Theme

_QUIET = re.compile(
    r"(#.*|//.*|^\s*(?:produce|consume|store|for|unrolled) | in \[.*\]:| ×\d+:|[(),:.=\[\]]+)"
)
_FROM_ZERO = re.compile(r" in \[0, (\d+)\]:$")
_KEPT_PICTURES = 64
_LEAST_NAME = 12


class CardPainter:
    def __init__(self, card: CodeCard, theme: Theme, pen: Pen) -> None:
        self._card, self._theme, self._pen = card, theme, pen
        self._margin = round(0.9 * card.font_size)
        self._columns = card.columns
        self._lines = card.block.wrapped(card.columns)
        # With nothing running, the last directive or the output's loops stay in view.
        self._resting = max((at for at, line in enumerate(self._lines) if line.stages), default=0)
        self._pictures: dict[tuple[int, ...], Array] = {}
        self._marked: tuple[int, ...] | None = None

    def update(self, canvas: Array, stages: set[StageId]) -> None:
        marked = tuple(at for at, line in enumerate(self._lines) if line.stages & stages)
        if marked == self._marked:
            return
        self._marked, box = marked, self._card.box
        area = canvas[box.y : box.bottom, box.x : box.right]
        if marked in self._pictures:
            area[...] = self._pictures[marked]
            return
        self._draw(area, marked)
        if len(self._pictures) < _KEPT_PICTURES:
            self._pictures[marked] = area.copy()

    def _draw(self, area: Array, marked: tuple[int, ...]) -> None:
        card, theme, image = self._card, self._theme, area.copy()
        size, height, width = card.font_size, card.line_height, card.box.width
        draw.rounded(image, Rect(0, 0, width, card.box.height), theme.card, size // 2)
        shown = in_view(self._lines, marked[-1] if marked else self._resting, card.rows)
        title = card.block.title.capitalize()
        if len(shown) < len(self._lines):
            title += f", {len(shown)} of {len(self._lines)} lines"
        self._pen.text(
            image, title, (self._margin, round(1.05 * height)), round(0.85 * size), theme.muted
        )
        for row, (number, text) in enumerate(zip(shown, self._fitted(shown), strict=True)):
            x, top = self._margin, row * height + round(1.5 * height)
            if number in marked:
                draw.fill(image, Rect(0, top, width, height), theme.marked)
                draw.fill(image, Rect(0, top, max(size // 4, 2), height), theme.store)
            if row and shown[row - 1] + 1 < number:  # Lines are left out here.
                image[top, x : width - x : 3] = theme.line
            for index, piece in enumerate(_QUIET.split(text)):
                colour = theme.muted if index % 2 else theme.text
                x = self._pen.text(
                    image, piece, (x, top + round(0.77 * height)), size, colour, mono=True
                )
        area[...] = image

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
            if widest > self._columns:
                indents = levels
                words = [_FROM_ZERO.sub(lambda last: f" ×{int(last[1]) + 1}:", w) for w in words]
        texts = [" " * indent + each for indent, each in zip(indents, words, strict=True)]
        return [text if len(text) <= self._columns else self._squeeze(text) for text in texts]

    def _squeeze(self, text: str) -> str:
        """Give up the middle of its longest word, and then indent, before the end of a line."""
        longest = max(re.findall(r"\w+", text), key=len, default="")
        kept = max(len(longest) - (len(text) - self._columns) - 1, _LEAST_NAME)
        if kept + 1 < len(longest):
            text = text.replace(longest, f"{longest[: kept - 6]}…{longest[-6:]}", 1)
        words = text.lstrip()
        if len(words) > self._columns:
            return f"{words[: self._columns - 1]}…"
        return words.rjust(min(len(text), self._columns))
