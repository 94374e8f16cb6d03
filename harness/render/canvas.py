"""Antialiased text and shapes on an RGB image."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal

import numpy as np

from harness import wording
from harness.errors import BadInput
from harness.native import Array
from harness.render.opencv import cv2
from harness.scene.geometry import Pixel, Rect, advance
from harness.scene.style import Style
from harness.scene.theme import THEMES, Colour

Font = Literal["plain", "bold", "mono", "bold mono"]
_MONOSPACE = files("fontpkg_jetbrains_mono") / "files" / "JetBrainsMono[wght].ttf"


@cache
def _face(path: str, thread: int) -> cv2.FontFace:
    """One for each thread, since drawing text sets the face's size and weight."""
    face = cv2.FontFace()
    if not face.set(path):
        raise BadInput(f"{path} is not a TrueType font that OpenCV can read.")
    return face


@lru_cache(1024)
def _width(face: cv2.FontFace, text: str, size: int, weight: int) -> int:
    return int(cv2.getTextSize((0, 0), text, (0, 0), face, size, weight)[2]) if text else 0


def _weight(font: Font) -> int:
    return 600 if "bold" in font else 400


class Canvas:
    """A picture in a style's colours and fonts. `unit` is the size of what `px` measures in."""

    def __init__(self, size: Pixel, style: Style, unit: float = 1) -> None:
        self.theme, self.unit, (self.width, self.height) = THEMES[style.theme], unit, size
        self._sans = _face(str(style.font or "sans"), threading.get_ident())
        self._mono = _face(str(style.font or _MONOSPACE), threading.get_ident())
        self.image: Array = np.empty((self.height, self.width, 3), np.uint8)
        self.fill(Rect(0, 0, *size), self.theme.background)

    def px(self, length: float) -> int:
        return max(round(length * self.unit), 1)

    def area(self, box: Rect) -> Array:
        return self.image[max(box.y, 0) : box.bottom, max(box.x, 0) : box.right]

    def lengthen(self, height: int) -> int:
        """Add empty rows at the bottom. Returns the first."""
        rows = np.full((height, self.width, 3), self.theme.background, np.uint8)
        self.image, self.height = np.vstack([self.image, rows]), self.height + height
        return self.height - height

    def measure(self, text: str, size: int, font: Font = "plain") -> int:
        if "mono" in font:
            return len(text) * advance(size)
        return _width(self._sans, text, size, _weight(font))

    def text(
        self,
        text: str,
        at: Pixel,
        size: int,
        colour: Colour,
        font: Font = "plain",
        align: Literal["left", "centre", "right"] = "left",
        room: int | None = None,
    ) -> int:
        """Write on the baseline through `at`, shortened to `room`. Returns where the text ends."""
        text = wording.printable(text[:400]).replace("\n", " ")
        while room is not None and len(text) > 1 and self.measure(text, size, font) > room:
            text = text[: -2 if text[-1] == "…" else -1].rstrip() + "…"
        width, weight = self.measure(text, size, font), _weight(font)
        x, y = at[0] - {"left": 0, "centre": width // 2, "right": width}[align], at[1]
        if "mono" not in font:
            cv2.putText(self.image, text, (x, y), colour, self._sans, size, weight)
            return x + width
        # One character at a time, so that columns line up whatever the font's own rounding.
        for left, character in zip(range(x, x + width, advance(size)), text, strict=True):
            if character != " ":
                cv2.putText(self.image, character, (left, y), colour, self._mono, size, weight)
        return x + width

    def fill(self, box: Rect, colour: Colour) -> None:
        if box.width > 0 and box.height > 0:
            cv2.rectangle(self.image, box, colour, cv2.FILLED)

    def frame(self, box: Rect, colour: Colour, thickness: int = 1) -> None:
        """A border just inside a rectangle."""
        for edge in box.edges(thickness):
            self.fill(edge, colour)

    def dashed(self, box: Rect, colour: Colour) -> None:
        for edge in map(self.area, box.edges(1)):
            edge[np.indices(edge.shape[:2]).sum(axis=0) % 8 < 4] = colour

    def card(self, box: Rect, radius: int) -> None:
        for x in (box.x + radius, box.right - radius - 1):
            for y in (box.y + radius, box.bottom - radius - 1):
                self.circle((x, y), radius, self.theme.card)
        self.fill(Rect(box.x + radius, box.y, box.width - 2 * radius, box.height), self.theme.card)
        self.fill(Rect(box.x, box.y + radius, box.width, box.height - 2 * radius), self.theme.card)

    def line(self, start: Pixel, end: Pixel, colour: Colour, thickness: int = 1) -> None:
        cv2.line(self.image, start, end, colour, thickness, cv2.LINE_AA)

    def circle(self, centre: Pixel, radius: int, colour: Colour, rim: int = cv2.FILLED) -> None:
        cv2.circle(self.image, centre, radius, colour, rim, cv2.LINE_AA)

    def triangle(self, corners: Sequence[Pixel], colour: Colour) -> None:
        cv2.fillConvexPoly(self.image, np.array(corners, np.int32), colour, cv2.LINE_AA)

    def badge(self, number: int, centre: Pixel, radius: int, colour: Colour) -> None:
        self.circle(centre, radius, colour)
        size = round(1.45 * radius)
        baseline = centre[0] + 1, centre[1] + round(0.38 * size)
        self.text(str(number), baseline, size, self.theme.background, "bold", "centre")

    def arrow(self, corners: Sequence[Pixel], head: int, broken: bool) -> None:
        """With rounded corners, and a head on its last stretch, which is level."""
        (x, y), back = corners[-1], head if corners[-1][0] > corners[-2][0] else -head
        points, colour = np.array([*corners[:-1], (x - back, y)], float), self.theme.line
        along = np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))
        distances = np.linspace(0, along[-1], round(along[-1]) + 2)
        path = np.column_stack([np.interp(distances, along, axis) for axis in points.T])
        # A running mean rounds the corners.
        smooth = cv2.blur(path, (1, 2 * head + 1), borderType=cv2.BORDER_REPLICATE)
        path = np.rint(16 * np.vstack([points[0], smooth, points[-1]])).astype(np.int32)
        pieces = [path[at : at + 4] for at in range(0, len(path), 9)] if broken else [path]
        # OpenCV has no width between 1 and 3, so a heavier line is two thin ones.
        for shift in (-4, 4) if head > 7 else (0,):
            cv2.polylines(self.image, [e + shift for e in pieces], False, colour, 1, cv2.LINE_AA, 4)
        self.triangle([(x, y), (x - back, y - head // 2), (x - back, y + head // 2)], colour)
