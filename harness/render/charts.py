"""Still pictures of a comparison: recomputation against memory, and where two outputs differ."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import wording
from harness.native import Array
from harness.render import pen as draw
from harness.render.encoding import write_png
from harness.render.opencv import cv2
from harness.render.pen import Pen
from harness.scene.geometry import Pixel, Rect
from harness.scene.style import Style
from harness.scene.theme import THEMES, Theme

_SIZE = 1280, 720
_PLOT = Rect(110, 130, 1110, 490)
_LABEL_SIZE, _LINE, _MOST_NAMES = 18, 23, 6


class ChartPoint(NamedTuple):
    name: str
    memory: int
    ratio: float
    seconds: float | None
    wrong: bool

    @property
    def label(self) -> str:
        time = wording.duration(self.seconds) if self.seconds else ""
        return "  ".join(filter(None, [self.name[:40], time, "wrong result" * self.wrong]))


def _page(title: str, caption: str, theme: Theme, pen: Pen) -> Array:
    image = np.empty((_SIZE[1], _SIZE[0], 3), np.uint8)
    draw.fill(image, Rect(0, 0, *_SIZE), theme.background)
    pen.text(image, title, (28, 54), 30, theme.text, bold=True, room=_SIZE[0] - 56)
    pen.text(image, caption, (28, 88), 18, theme.muted, room=_SIZE[0] - 56)
    return image


def write_chart(
    path: Path, pipeline: str, caption: str, points: Sequence[ChartPoint], style: Style
) -> Path:
    theme, pen = THEMES[style.theme], Pen(style.font)
    image = _page(f"{pipeline}: recomputation against memory", caption, theme, pen)
    # Memory doubles with each step to the right, and no memory at all has a place of its own.
    sizes = [point.memory for point in points if point.memory] or [64]
    low, high = min(sizes).bit_length() - 1, max(sizes).bit_length()
    top = max([1.5, *(point.ratio for point in points)]) * 1.08

    def place(memory: float, ratio: float) -> Pixel:
        across = (math.log2(memory) - low + 1 if memory else 0) / (high - low + 1)
        up = math.log(max(ratio, 1)) / math.log(top)
        return _PLOT.x + 30 + round(across * (_PLOT.width - 90)), _PLOT.bottom - 30 - round(
            up * (_PLOT.height - 40)
        )

    for memory in [0, *(1 << power for power in range(low, high + 1, (high - low) // 8 + 1))]:
        x = place(memory, 1)[0]
        draw.fill(image, Rect(x, _PLOT.y, 1, _PLOT.height), theme.empty)
        pen.text(
            image,
            wording.byte_size(memory),
            (x, _PLOT.bottom + 26),
            16,
            theme.muted,
            align="centre",
        )
    marks = (
        (1, 1.1, 1.25, 1.5, 2, 3)
        if top < 4
        else [2**power for power in range(0, 40, 1 + int(top > 1000))]
    )
    for ratio in (mark for mark in marks if mark <= top):
        y = place(0, ratio)[1]
        draw.fill(image, Rect(_PLOT.x, y, _PLOT.width, 1), theme.empty)
        pen.text(image, f"{ratio:g}×", (_PLOT.x - 10, y + 6), 16, theme.muted, align="right")
    draw.fill(image, Rect(_PLOT.x, _PLOT.y, 1, _PLOT.height), theme.line)
    draw.fill(image, Rect(_PLOT.x, _PLOT.bottom, _PLOT.width, 1), theme.line)
    pen.text(image, "times computed per point", (28, _PLOT.y - 10), 16, theme.muted)
    pen.text(image, "peak memory", (_PLOT.right, _PLOT.bottom + 60), 16, theme.muted, align="right")
    pen.text(
        image,
        "Lower and further left is cheaper. The fastest is ringed.",
        (_PLOT.x, _PLOT.bottom + 60),
        16,
        theme.muted,
    )

    groups: dict[Pixel, list[ChartPoint]] = {}
    for point in sorted(points, key=lambda point: point.seconds or math.inf):
        groups.setdefault(place(point.memory, point.ratio), []).append(point)
    fastest = min(
        (point.seconds for point in points if point.seconds and not point.wrong), default=None
    )
    taken = [Rect(x, y, 0, 0).grown(12) for x, y in groups]
    for centre, group in groups.items():
        _mark(image, centre, group, fastest, taken, theme, pen)
    write_png(path, image)
    return path


def _mark(
    image: Array,
    centre: Pixel,
    group: list[ChartPoint],
    fastest: float | None,
    taken: list[Rect],
    theme: Theme,
    pen: Pen,
) -> None:
    """A dot, and the names of the schedules that share it, wherever there is room."""
    lines = [
        (
            each.label,
            theme.invalid
            if each.wrong
            else theme.store
            if fastest and each.seconds == fastest
            else theme.text,
        )
        for each in group[:_MOST_NAMES]
    ]
    if len(group) > _MOST_NAMES:
        lines.append((f"and {len(group) - _MOST_NAMES} more", theme.muted))
    width, height = (
        max(pen.width(text, _LABEL_SIZE) for text, _ in lines),
        _LINE * len(lines),
    )
    x, y = centre
    options = [
        Rect(left, top, width, height)
        for reach in range(0, 400, 20)
        for top in (y - height // 2 - reach, y - height // 2 + reach)
        for left in (x + 18, x - 18 - width)
    ]
    inside = [
        box
        for box in options
        if box.x > _PLOT.x and box.right < _SIZE[0] and _PLOT.y <= box.y <= _PLOT.bottom - height
    ] or options
    box = next((box for box in inside if not any(map(box.grown(3).overlaps, taken))), inside[0])
    taken.append(box)
    if not box.y <= y <= box.bottom:
        draw.line(
            image,
            centre,
            (box.x - 4 if box.x > x else box.right + 4, box.y + height // 2),
            theme.line,
        )
    if fastest and any(each.seconds == fastest for each in group):
        draw.disc(image, centre, 13, theme.store)
        draw.disc(image, centre, 10, theme.background)
    draw.disc(image, centre, 7, theme.load)
    for at, (text, colour) in enumerate(lines):
        pen.text(image, text, (box.x, box.y + _LINE * at + _LABEL_SIZE), _LABEL_SIZE, colour)


def write_difference(
    path: Path, title: str, arrays: tuple[Array, Array, Array], style: Style
) -> Path:
    """The expected output, the actual one, and where they differ. Slices go one below another."""
    theme, pen = THEMES[style.theme], Pen(style.font)
    expected, actual, wrong = (
        np.atleast_2d(each).reshape(-1, np.atleast_2d(each).shape[-1]) for each in arrays
    )
    image = _page(title, f"{int(wrong.sum()):,} of {wrong.size:,} values differ.", theme, pen)
    finite = np.concatenate(
        [each[np.isfinite(each)].astype(np.float64) for each in (expected, actual)]
    )
    least, span = (finite.min() / 2, np.ptp(finite / 2) or 1) if finite.size else (0, 1)
    scale = min(384 / wrong.shape[1], 500 / wrong.shape[0], 64)
    scale = math.floor(scale) if scale >= 2 else scale
    size = max(round(wrong.shape[1] * scale), 8), max(round(wrong.shape[0] * scale), 8)

    def resized(values: Array) -> Array:
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT
        return cv2.resize(values.astype(np.float32), size, interpolation=method)[..., None]

    def shaded(values: Array) -> Array:
        share = resized(
            np.nan_to_num((values.astype(np.float64) / 2 - least) / span, posinf=1, neginf=0)
        )
        colours: Array = np.array(theme.low) + share * (np.array(theme.high) - theme.low)
        return colours

    pictures = (
        shaded(expected),
        shaded(actual),
        np.where(resized(wrong) > 0, theme.waste, theme.empty),
    )
    for at, (label, picture) in enumerate(
        zip(("expected", "actual", "differs"), pictures, strict=True)
    ):
        x = 28 + 420 * at
        pen.text(image, label, (x, 146), 18, theme.text, mono=True, bold=True)
        image[160 : 160 + size[1], x : x + size[0]] = picture
    write_png(path, image[: 160 + size[1] + 28])
    return path
