"""Draws a legend along the bottom of a picture."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from harness import wording
from harness.native import Array
from harness.render import pen as draw
from harness.render.pen import Pen
from harness.scene.geometry import Rect
from harness.scene.layout import Layout
from harness.scene.legend import LegendEntry, Swatch
from harness.scene.theme import WORKERS, Theme, mix

_SQUARES: dict[Swatch, int] = {"none": 0, "value": 2, "heat": 4, "workers": WORKERS}


def draw_legend(
    image: Array,
    entries: Sequence[LegendEntry],
    layouts: Sequence[Layout],
    theme: Theme,
    pen: Pen,
    unit: float,
) -> None:
    x, baseline = round(28 * unit), image.shape[0] - round(24 * unit)
    right, size = image.shape[1] - x, max(round(16 * unit), 6)
    draw.fill(image, Rect(0, baseline - round(35 * unit), *image.shape[1::-1]), theme.background)

    def width(entry: LegendEntry) -> int:
        return (_SQUARES.get(entry.swatch, 1) + 2) * size + pen.width(entry.label, size)

    while size > 6 and x + sum(map(width, entries)) > right + size:
        size -= 1
    for entry in entries:
        box = Rect(x, baseline - size + size // 8, _SQUARES.get(entry.swatch, 1) * size, size)
        _draw_swatch(image, box, entry.swatch, theme, pen)
        pen.text(image, entry.label, (box.right + size // 2, baseline), size, theme.muted)
        x += width(entry)
    if hidden := max(layout.diagram.hidden for layout in layouts):
        which = wording.plural(hidden, "Func") if len(layouts) == 1 else "Some Funcs"
        aside, size = f"{which} hidden; pick with --func", max(round(13 * unit), 6)
        baseline -= round(22 * unit) * (x + pen.width(aside, size) > right)
        pen.text(image, aside, (right, baseline), size, theme.muted, align="right")


def _draw_swatch(image: Array, box: Rect, swatch: Swatch, theme: Theme, pen: Pen) -> None:
    grey, side, right = mix(theme.low, theme.high, 0.5), box.height, box.right - 1
    squares = {
        "store": (theme.store, theme.store),
        "load": (mix(grey, theme.load, 0.5), theme.load),
        "waste": (grey, grey),
        "freed": (mix(theme.empty, grey, 0.3), theme.empty),
        "held": (grey, theme.held),
        "producing": (theme.background, theme.text),
        "invalid": (theme.invalid, theme.invalid),
    }
    if swatch in squares:
        inner, rim = squares[swatch]
        draw.fill(image, box, rim)
        draw.fill(image, box.grown(-max(side // 6, 1)), inner)
    if swatch == "waste":
        reach = side * 2 // 3
        draw.polygon(
            image, [(right, box.y), (right - reach, box.y), (right, box.y + reach)], theme.waste
        )
    elif swatch in ("value", "heat"):
        for x in range(box.width):
            share = x / box.width
            colour = theme.heat_at(share) if swatch == "heat" else mix(theme.low, theme.high, share)
            draw.fill(image, Rect(box.x + x, box.y, 1, side), colour)
    elif swatch == "path":
        for start, end in pairwise(
            (x, y) for y in (box.y + 2, box.bottom - 3) for x in (box.x, right)
        ):
            draw.line(image, start, end, theme.store)
    elif swatch == "share":
        pen.text(
            image,
            "%",
            (box.right, box.bottom - side // 8),
            side,
            theme.ink(theme.store),
            bold=True,
            align="right",
        )
    elif swatch == "workers":
        for at, colour in enumerate(theme.workers):
            centre = box.x + at * side + side // 2, box.y + side // 2
            draw.badge(image, pen, str(at + 1), centre, side // 2, colour, theme.background)
