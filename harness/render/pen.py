"""Antialiased text and shapes on an RGB image."""

from __future__ import annotations

import importlib.util
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from harness import wording
from harness.errors import BadInput
from harness.native import Array
from harness.render.opencv import cv2
from harness.scene.geometry import Pixel, Rect, advance
from harness.scene.theme import Colour

Align = Literal["left", "centre", "right"]


@cache
def _face(path: str, thread: int) -> cv2.FontFace:
    """One for each thread, since drawing text sets the face's size and weight."""
    face = cv2.FontFace()
    if not face.set(path):
        raise BadInput(f"{path} is not a TrueType font that OpenCV can read.")
    return face


@lru_cache(1024)
def _width(face: cv2.FontFace, text: str, size: int, weight: int) -> int:
    return int(cv2.getTextSize((0, 0), text, (0, 0), face, size, weight)[2])


def _monospace() -> str:
    package = importlib.util.find_spec("fontpkg_jetbrains_mono")
    assert package is not None and package.origin is not None
    return str(Path(package.origin).parent / "files" / "JetBrainsMono[wght].ttf")


class Pen:
    def __init__(self, font: Path | None) -> None:
        self._sans = _face(str(font or "sans"), threading.get_ident())
        self._mono = _face(str(font or _monospace()), threading.get_ident())

    def width(self, text: str, size: int, mono: bool = False, bold: bool = False) -> int:
        if mono:
            return len(text) * advance(size)
        return _width(self._sans, text, size, 600 if bold else 400) if text else 0

    def text(
        self,
        image: Array,
        text: str,
        at: Pixel,
        size: int,
        colour: Colour,
        *,
        mono: bool = False,
        bold: bool = False,
        align: Align = "left",
        room: int | None = None,
    ) -> int:
        """Write on the baseline through `at`, shortened to `room`. Returns where the text ends."""
        text = wording.printable(text[:400]).replace("\n", " ")
        while room is not None and len(text) > 1 and self.width(text, size, mono, bold) > room:
            text = text[: -2 if text[-1] == "…" else -1].rstrip() + "…"
        width = self.width(text, size, mono, bold)
        x = at[0] - {"left": 0, "centre": width // 2, "right": width}[align]
        weight = 600 if bold else 400
        if not mono:
            cv2.putText(image, text, (x, at[1]), colour, self._sans, size, weight)
        # One character at a time, so that columns line up whatever the font's own rounding.
        for index, character in enumerate(text if mono else ""):
            if character != " ":
                cv2.putText(
                    image,
                    character,
                    (x + index * advance(size), at[1]),
                    colour,
                    self._mono,
                    size,
                    weight,
                )
        return x + width


def fill(image: Array, box: Rect, colour: Colour) -> None:
    if box.width > 0 and box.height > 0:
        cv2.rectangle(image, (box.x, box.y), (box.right - 1, box.bottom - 1), colour, cv2.FILLED)


def frame(image: Array, box: Rect, colour: Colour, thickness: int) -> None:
    """A border just inside a rectangle."""
    for edge in box.edges(thickness):
        fill(image, edge, colour)


def rounded(image: Array, box: Rect, colour: Colour, radius: int) -> None:
    for x in (box.x + radius, box.right - radius - 1):
        for y in (box.y + radius, box.bottom - radius - 1):
            cv2.circle(image, (x, y), radius, colour, cv2.FILLED, cv2.LINE_AA)
    fill(image, Rect(box.x + radius, box.y, box.width - 2 * radius, box.height), colour)
    fill(image, Rect(box.x, box.y + radius, box.width, box.height - 2 * radius), colour)


def dashed(image: Array, box: Rect, colour: Colour, dash: int) -> None:
    for x in range(box.x, box.right, 2 * dash):
        for y in (box.y, box.bottom - 1):
            fill(image, Rect(x, y, min(dash, box.right - x), 1), colour)
    for y in range(box.y, box.bottom, 2 * dash):
        for x in (box.x, box.right - 1):
            fill(image, Rect(x, y, 1, min(dash, box.bottom - y)), colour)


def line(image: Array, start: Pixel, end: Pixel, colour: Colour, thickness: int = 1) -> None:
    cv2.line(image, start, end, colour, thickness, cv2.LINE_AA)


def disc(image: Array, centre: Pixel, radius: int, colour: Colour) -> None:
    cv2.circle(image, centre, radius, colour, cv2.FILLED, cv2.LINE_AA)


def polygon(image: Array, corners: list[Pixel], colour: Colour) -> None:
    cv2.fillConvexPoly(image, np.array(corners, np.int32), colour, cv2.LINE_AA)


def arrow(image: Array, corners: list[Pixel], colour: Colour, head: int, broken: bool) -> None:
    """With rounded corners, and a head on its last stretch, which is level."""
    (x, y), back = corners[-1], head if corners[-1][0] > corners[-2][0] else -head
    points = np.array([*corners[:-1], (x - back, y)], float)
    along = np.append(0, np.cumsum(np.hypot(*np.diff(points, axis=0).T)))
    distances = np.linspace(0, along[-1], round(along[-1]) + 2)
    path = np.column_stack([np.interp(distances, along, axis) for axis in points.T])
    # A running mean rounds the corners.
    padded, window = np.pad(path, [(head, head), (0, 0)], "edge"), np.ones(2 * head + 1)
    path = np.column_stack([np.convolve(axis, window / len(window), "valid") for axis in padded.T])
    path = np.rint(16 * np.vstack([points[0], path, points[-1]])).astype(np.int32)
    pieces = [path[at : at + 4] for at in range(0, len(path), 9)] if broken else [path]
    # OpenCV has no width between 1 and 3, so a heavier line is two thin ones.
    for shift in (-4, 4) if head > 7 else (0,):
        cv2.polylines(image, [each + shift for each in pieces], False, colour, 1, cv2.LINE_AA, 4)
    polygon(image, [(x, y), (x - back, y - head // 2), (x - back, y + head // 2)], colour)


def ring(image: Array, centre: Pixel, radius: int, colour: Colour, thickness: int) -> None:
    cv2.circle(image, centre, radius, colour, thickness, cv2.LINE_AA)


def badge(
    image: Array, pen: Pen, label: str, centre: Pixel, radius: int, colour: Colour, ink: Colour
) -> None:
    disc(image, centre, radius, colour)
    size = round(1.45 * radius)
    pen.text(
        image,
        label,
        (centre[0] + 1, centre[1] + round(0.38 * size)),
        size,
        ink,
        bold=True,
        align="centre",
    )
