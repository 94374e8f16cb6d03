"""Still pictures of a comparison: the schedules ranked by time, and where two outputs differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from harness import wording
from harness.native import Array
from harness.render import pen as draw
from harness.render.opencv import cv2
from harness.render.pen import Pen
from harness.scene.geometry import Rect
from harness.scene.style import Style
from harness.scene.theme import THEMES, Colour, Theme

_WIDTH, _USUAL_HEIGHT, _MARGIN = 1280, 720, 28
_MOST_COLOURED = 5
_KEY = ", with the middle half of the runs as a line, and the fastest named in orange"


@dataclass
class Bar:
    name: str
    value: float | None
    status: Literal["", "fastest", "differs", "failed"] = ""
    label: str = ""
    """Its value in words, or why it has none."""
    quartiles: tuple[float, float] | None = None
    shares: dict[str, float] = field(default_factory=dict)
    """Of the time, by Func."""
    details: Sequence[str] = ()

    @property
    def reach(self) -> float:
        """Where it ends, with its whisker."""
        return self.quartiles[1] if self.quartiles else self.value or 0


@dataclass
class Chart:
    title: str
    verdict: str
    caption: str
    axis: str
    spell: Callable[[float], str]
    bars: list[Bar]
    details: Sequence[str] = ()
    """The headings of the bars' details."""

    @property
    def funcs(self) -> list[str]:
        """Those that take the most time, which have a colour of their own."""
        names = dict.fromkeys(name for bar in self.bars for name in bar.shares)
        ranked = sorted(names, key=lambda name: -sum(bar.shares.get(name, 0) for bar in self.bars))
        return [name for name in names if name in ranked[:_MOST_COLOURED]]

    @property
    def marks(self) -> list[float]:
        """Round values from 0 to past the longest bar."""
        most = max((bar.reach for bar in self.bars), default=0) or 1
        power = 10.0 ** math.floor(math.log10(most / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if most / (power * factor) <= 5)
        return [step * number for number in range(math.ceil(most / step) + 1)]


def func_colours(theme: Theme) -> list[Colour]:
    return [theme.load, *theme.workers[:3], theme.held]


def _page(title: str, sentences: Sequence[str], body: int, style: Style) -> tuple[Array, int]:
    """A picture with its heading written and `body` pixels free, and where those begin."""
    theme, pen = THEMES[style.theme], Pen(style.font)
    lines: list[tuple[str, Colour]] = []
    for sentence, colour in zip(sentences, (theme.text, theme.muted), strict=False):
        wrapped = [""]
        for word in sentence.split():
            if pen.width(f"{wrapped[-1]} {word}", 18) > _WIDTH - 2 * _MARGIN:
                wrapped.append("")
            wrapped[-1] = f"{wrapped[-1]} {word}".lstrip()
        lines += [(line, colour) for line in wrapped if line]
    top = 84 + 26 * len(lines)
    image = np.empty((top + body, _WIDTH, 3), np.uint8)
    image[:] = theme.background
    pen.text(image, title, (_MARGIN, 54), 30, theme.text, bold=True, room=_WIDTH - 2 * _MARGIN)
    for at, (line, colour) in enumerate(lines):
        pen.text(image, line, (_MARGIN, 88 + 26 * at), 18, colour, room=_WIDTH - 2 * _MARGIN)
    return image, top


def draw_chart(chart: Chart, style: Style) -> Array:
    """A row for each schedule, however many there are."""
    theme, pen = THEMES[style.theme], Pen(style.font)
    top = _page(chart.title, (chart.verdict, chart.caption), 0, style)[1]
    pitch = min(max((_USUAL_HEIGHT - top - 120) // len(chart.bars), 24), 72)
    body = pitch * len(chart.bars) + 120
    image, _ = _page(chart.title, (chart.verdict, chart.caption), body, style)
    size = 18 if pitch > 30 else 15
    names = min(max(pen.width(bar.name[:60], size, bold=True) for bar in chart.bars), 360)
    left, right = _MARGIN + names + 16, _WIDTH - _MARGIN - 130 * len(chart.details)
    plot = Rect(left, top + 50, right - left - 190, pitch * len(chart.bars))
    scale = plot.width / chart.marks[-1]

    for mark in chart.marks:
        x = left + round(mark * scale)
        draw.fill(image, Rect(x, plot.y, 1, plot.height + 6), theme.card if mark else theme.line)
        text = chart.spell(mark) if mark else "0"
        pen.text(image, text, (x, plot.bottom + 26), 16, theme.muted, align="centre")
    axis = chart.axis + (_KEY if any(bar.quartiles for bar in chart.bars) else "")
    pen.text(image, axis, (left, plot.bottom + 54), 16, theme.muted)
    colours, x = dict(zip(chart.funcs, func_colours(theme), strict=False)), left
    for name, colour in [*colours.items(), ("other", theme.line)] if colours else ():
        draw.fill(image, Rect(x, top + 24, 14, 14), colour)
        x = pen.text(image, name, (x + 20, top + 37), 16, theme.muted, room=100) + 18
    columns = [right + 130 * (at + 1) for at in range(len(chart.details))]
    for x, heading in zip(columns, chart.details, strict=True):
        pen.text(image, heading, (x, top + 37), 16, theme.muted, align="right")

    inks = {"fastest": theme.ink(theme.store), "": theme.text}
    for at, bar in enumerate(chart.bars):
        middle, ink = (
            plot.y + pitch * at + pitch // 2,
            inks.get(bar.status, theme.ink(theme.invalid)),
        )
        line, thickness = middle + size // 3, pitch * 3 // 5
        pen.text(
            image,
            bar.name,
            (left - 16, line),
            size,
            ink,
            bold=bool(bar.status),
            align="right",
            room=names,
        )
        end = left
        if bar.value is not None:
            box = Rect(left, middle - thickness // 2, max(round(bar.value * scale), 2), thickness)
            end = _draw_bar(image, bar, box, scale, colours, theme)
        room = (right if bar.details else _WIDTH - _MARGIN) - end - 10
        pen.text(image, bar.label, (end + 10, line), size, ink, room=room)
        for x, detail in zip(columns, bar.details, strict=False):
            pen.text(image, detail, (x, line), size, theme.muted, align="right")
    return image


def _draw_bar(
    image: Array, bar: Bar, box: Rect, scale: float, colours: dict[str, Colour], theme: Theme
) -> int:
    """Returns where it ends, with its whisker."""
    draw.fill(image, box, theme.invalid if bar.status == "differs" else theme.line)
    done = 0.0
    for name, colour in colours.items() if bar.status != "differs" else ():
        start, done = round(done * box.width), done + bar.shares.get(name, 0)
        draw.fill(
            image, Rect(box.x + start, box.y, round(done * box.width) - start, box.height), colour
        )
    low, high = (box.x + round(each * scale) for each in bar.quartiles or (0, 0))
    draw.fill(image, Rect(low, box.y + box.height // 2 - 1, high - low, 2), theme.text)
    return max(box.right, high)


def draw_difference(
    title: str, caption: str, arrays: tuple[Array, Array, Array], style: Style
) -> Array:
    """The expected output, the actual one and where they differ, in the slice that differs most."""
    theme, pen = THEMES[style.theme], Pen(style.font)
    (expected, actual, wrong), where = _worst_slice(arrays)
    finite = np.concatenate(
        [each[np.isfinite(each)].astype(np.float64) for each in (expected, actual)]
    )
    least, most = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    scale = min(384 / wrong.shape[1], 500 / wrong.shape[0], 96)
    scale = math.floor(scale) if scale >= 2 else scale
    size = max(round(wrong.shape[1] * scale), 32), max(round(wrong.shape[0] * scale), 32)
    legend = f"{where}Shades run from {least:.4g} to {most:.4g}, and a NaN or an infinity is red."
    image, top = _page(title, (caption, legend), 48 + size[1] + _MARGIN, style)

    def resized(values: Array) -> Array:
        # Averaging keeps a single cell of a large output in view.
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT
        return cv2.resize(values.astype(np.float32), size, interpolation=method)[..., None]

    def shaded(values: Array) -> Array:
        halves = np.where(np.isfinite(values), values, least).astype(np.float64) / 2
        share = resized((halves - least / 2) / ((most / 2 - least / 2) or 1))
        colours = np.array(theme.low) + share * (np.array(theme.high) - theme.low)
        return np.where(resized(~np.isfinite(values)) > 0, theme.invalid, colours)

    differs: Array = (resized(wrong) > 0).astype(np.uint8)
    if scale < 3:
        differs = cv2.dilate(differs, np.ones((3, 3), np.uint8))[..., None]
    pictures = {
        "expected": shaded(expected),
        "actual": shaded(actual),
        "differs": np.where(differs, theme.waste, theme.empty),
    }
    for at, (label, picture) in enumerate(pictures.items()):
        x, y = _MARGIN + 420 * at, top + 48
        pen.text(image, label, (x, y - 14), 18, theme.text, mono=True, bold=True)
        image[y : y + size[1], x : x + size[0]] = picture
        draw.frame(image, Rect(x, y, *size).grown(1), theme.line, 1)
    return image


def _worst_slice(arrays: Sequence[Array]) -> tuple[list[Array], str]:
    """Along the two longest dimensions. Also returns a sentence on which slice it is."""
    whole = [np.atleast_2d(each) for each in arrays]
    plane = tuple(np.argsort(whole[2].shape, kind="stable")[-2:])
    counts = whole[2].sum(axis=plane, keepdims=True)
    worst = np.unravel_index(counts.argmax(), counts.shape)
    index = tuple(slice(None) if axis in plane else int(at) for axis, at in enumerate(worst))
    point = ", ".join(":" if isinstance(at, slice) else str(at) for at in reversed(index))
    sentence = f"This is the slice [{point}], one of {wording.count(counts.size)}. "
    return [each[index] for each in whole], sentence if counts.size > 1 else ""
