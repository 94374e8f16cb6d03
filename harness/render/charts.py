"""Still pictures of a comparison: the schedules ranked by time, and where two outputs differ."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from harness import wording
from harness.native import Array
from harness.render.canvas import Canvas, Font
from harness.render.opencv import cv2
from harness.scene.geometry import Rect
from harness.scene.style import Style
from harness.scene.theme import Colour, Theme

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


def _page(title: str, verdict: str, caption: str, style: Style) -> Canvas:
    """A picture that has only its heading so far."""
    canvas, room = Canvas((_WIDTH, 84), style), _WIDTH - 2 * _MARGIN
    canvas.text(title, (_MARGIN, 54), 30, canvas.theme.text, "bold", room=room)
    for sentence, ink in ((verdict, canvas.theme.text), (caption, canvas.theme.muted)):
        lines = sentence.split()[:1]
        for word in sentence.split()[1:]:
            longer = f"{lines[-1]} {word}"
            lines[-1:] = [longer] if canvas.measure(longer, 18) <= room else [lines[-1], word]
        for line in lines:
            canvas.text(line, (_MARGIN, canvas.lengthen(26) + 4), 18, ink, room=room)
    return canvas


def draw_chart(chart: Chart, style: Style) -> Array:
    """A row for each schedule, however many there are."""
    canvas = _page(chart.title, chart.verdict, chart.caption, style)
    pitch = min(max((_USUAL_HEIGHT - canvas.height - 120) // len(chart.bars), 24), 72)
    theme, top = canvas.theme, canvas.lengthen(pitch * len(chart.bars) + 120)
    size = 18 if pitch > 30 else 15
    names = min(max(canvas.measure(bar.name[:60], size, "bold") for bar in chart.bars), 360)
    left, right = _MARGIN + names + 16, _WIDTH - _MARGIN - 130 * len(chart.details)
    plot = Rect(left, top + 50, right - left - 190, pitch * len(chart.bars))
    scale = plot.width / chart.marks[-1]

    for mark in chart.marks:
        x, text = left + round(mark * scale), chart.spell(mark) if mark else "0"
        canvas.fill(Rect(x, plot.y, 1, plot.height + 6), theme.card if mark else theme.line)
        canvas.text(text, (x, plot.bottom + 26), 16, theme.muted, align="centre")
    axis = chart.axis + (_KEY if any(bar.quartiles for bar in chart.bars) else "")
    canvas.text(axis, (left, plot.bottom + 54), 16, theme.muted)
    colours, x = dict(zip(chart.funcs, func_colours(theme), strict=False)), left
    for name, colour in [*colours.items(), ("other", theme.line)] if colours else ():
        canvas.fill(Rect(x, top + 24, 14, 14), colour)
        x = canvas.text(name, (x + 20, top + 37), 16, theme.muted, room=100) + 18
    columns = [right + 130 * (at + 1) for at in range(len(chart.details))]
    for x, heading in zip(columns, chart.details, strict=True):
        canvas.text(heading, (x, top + 37), 16, theme.muted, align="right")

    for bar, row in zip(chart.bars, plot.tiles(len(chart.bars), 1), strict=True):
        line = row.y + pitch // 2 + size // 3
        ink = theme.inks[{"": "text", "fastest": "store"}.get(bar.status, "invalid")]
        font: Font = "bold" if bar.status else "plain"
        canvas.text(bar.name, (left - 16, line), size, ink, font, "right", names)
        end = _draw_bar(canvas, bar, row, scale, colours)
        room = (right if bar.details else _WIDTH - _MARGIN) - end - 10
        canvas.text(bar.label, (end + 10, line), size, ink, room=room)
        for x, detail in zip(columns, bar.details, strict=False):
            canvas.text(detail, (x, line), size, theme.muted, align="right")
    return canvas.image


def _draw_bar(canvas: Canvas, bar: Bar, row: Rect, scale: float, colours: dict[str, Colour]) -> int:
    """Returns where it ends, with its whisker."""
    theme, middle, thickness = canvas.theme, row.y + row.height // 2, row.height * 3 // 5
    width, done = 0 if bar.value is None else max(round(bar.value * scale), 2), 0.0
    box = Rect(row.x, middle - thickness // 2, width, thickness)
    canvas.fill(box, theme.invalid if bar.status == "differs" else theme.line)
    for name, colour in colours.items() if bar.status != "differs" else ():
        start, done = round(done * width), done + bar.shares.get(name, 0)
        canvas.fill(box._replace(x=box.x + start, width=round(done * width) - start), colour)
    low, high = (box.x + round(each * scale) for each in bar.quartiles or (0, 0))
    canvas.fill(Rect(low, middle - 1, high - low, 2), theme.text)
    return max(box.right, high)


def draw_difference(
    title: str, caption: str, arrays: tuple[Array, Array, Array], style: Style
) -> Array:
    """The expected output, the actual one and where they differ, in the slice that differs most."""
    (expected, actual, wrong), where = _worst_slice(arrays)
    finite = np.array([expected, actual], np.float64)
    finite = finite[np.isfinite(finite)]
    least, most = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    scale = min(384 / wrong.shape[1], 500 / wrong.shape[0], 96)
    scale = math.floor(scale) if scale >= 2 else scale
    size = max(round(wrong.shape[1] * scale), 32), max(round(wrong.shape[0] * scale), 32)
    legend = f"{where}Shades run from {least:.4g} to {most:.4g}, and a NaN or an infinity is red."
    canvas = _page(title, caption, legend, style)
    theme, top = canvas.theme, canvas.lengthen(48 + size[1] + _MARGIN)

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
    pictures = shaded(expected), shaded(actual), np.where(differs, theme.waste, theme.empty)
    for at, label in enumerate(("expected", "actual", "differs")):
        box = Rect(_MARGIN + 420 * at, top + 48, *size)
        canvas.text(label, (box.x, box.y - 14), 18, theme.text, "bold mono")
        canvas.area(box)[...] = pictures[at]
        canvas.frame(box.grown(1), theme.line)
    return canvas.image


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
