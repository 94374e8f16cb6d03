"""Rectangles, and the width of monospaced text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

Pixel = tuple[int, int]


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @staticmethod
    def around(points: Iterable[Pixel]) -> Rect:
        xs, ys = zip(*points, strict=True)
        return Rect(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    def moved(self, across: int, down: int) -> Rect:
        return Rect(self.x + across, self.y + down, self.width, self.height)

    def edges(self, thickness: int) -> list[Rect]:
        """The four sides of a border just inside."""
        return [
            *(Rect(self.x, y, self.width, thickness) for y in (self.y, self.bottom - thickness)),
            *(Rect(x, self.y, thickness, self.height) for x in (self.x, self.right - thickness)),
        ]

    def tiles(self, count: int, columns: int) -> list[Rect]:
        """Equal parts, row by row."""
        width, height = self.width // columns, self.height // -(-count // columns)
        first = Rect(self.x, self.y, width, height)
        return [first.moved(at % columns * width, at // columns * height) for at in range(count)]

    def grown(self, margin: int) -> Rect:
        x, y, width, height = self
        return Rect(x - margin, y - margin, width + 2 * margin, height + 2 * margin)


def advance(size: int) -> int:
    """The pixels that one character of the monospaced font takes."""
    return round(size * 0.6)
