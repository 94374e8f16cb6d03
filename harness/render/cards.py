"""Draws a block of code, with the lines of the Func that is being stored marked."""

from __future__ import annotations

import re

from harness.native import Array
from harness.render import pen as draw
from harness.render.pen import Pen
from harness.scene.code import Stage
from harness.scene.geometry import Rect
from harness.scene.layout import CodeCard
from harness.scene.theme import Theme
from harness.spec.excerpts import is_scheduling

_QUIET = re.compile(
    r"(#.*|//.*|^\s*(?:produce|consume|store|for|unrolled) | in \[.*\]:|[(),:.=\[\]]+)"
)
_KEPT_PICTURES = 64
_LEAST_NAME = 12


class CardPainter:
    def __init__(self, card: CodeCard, theme: Theme, pen: Pen) -> None:
        self._card, self._theme, self._pen = card, theme, pen
        self._margin = round(0.9 * card.font_size)
        self._columns, self._rows = card.columns, card.rows
        self._lines = card.block.wrapped(card.columns)
        directives = (at for at, line in enumerate(self._lines) if is_scheduling(line.text))
        self._last_directive = max(directives, default=0) if card.block.wraps else 0
        self._pictures: dict[tuple[int, ...], Array] = {}
        self._marked: tuple[int, ...] | None = None

    def update(self, canvas: Array, stages: set[Stage]) -> None:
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
        card, theme, size, height = (
            self._card,
            self._theme,
            self._card.font_size,
            self._card.line_height,
        )
        image = area.copy()
        draw.rounded(image, Rect(0, 0, card.box.width, card.box.height), theme.card, size // 2)
        # A long block scrolls to the marked line, and drops the indent that all in view share.
        first = (marked[-1] if marked else self._last_directive) + 2 - self._rows
        first = max(min(first, len(self._lines) - self._rows), 0)
        shown = self._lines[first : first + self._rows]
        indent = min(len(line.text) - len(line.text.lstrip()) for line in shown)
        # A deep nest that is too wide is indented by one space a level.
        narrow = not card.block.wraps and any(
            len(each.text) - indent > self._columns for each in shown
        )
        title = card.block.title.capitalize()
        if len(shown) < len(self._lines):
            title += f", lines {first + 1}–{first + len(shown)} of {len(self._lines)}"
        self._pen.text(
            image, title, (self._margin, round(1.05 * height)), round(0.85 * size), theme.muted
        )
        for row, line in enumerate(shown):
            top = row * height + round(1.5 * height)
            if first + row in marked:
                draw.fill(image, Rect(0, top, card.box.width, height), theme.marked)
                draw.fill(image, Rect(0, top, max(size // 4, 2), height), theme.store)
            text = line.text[indent:]
            text = text[(len(text) - len(text.lstrip())) // 2 * narrow :]
            text = text if len(text) <= self._columns else self._squeeze(text)
            x = self._margin
            for index, piece in enumerate(_QUIET.split(text)):
                colour = theme.muted if index % 2 else theme.text
                x = self._pen.text(
                    image, piece, (x, top + round(0.77 * height)), size, colour, mono=True
                )
        area[...] = image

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
