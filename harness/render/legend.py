"""Draws a legend along the bottom of a picture."""

from __future__ import annotations

from itertools import pairwise

from harness import wording
from harness.render.canvas import Canvas
from harness.scene.diagram import Diagram
from harness.scene.geometry import Rect
from harness.scene.legend import LegendEntry, Swatch
from harness.scene.theme import WORKERS, mix

_SQUARES: dict[Swatch, int] = {"none": 0, "value": 2, "heat": 4, "workers": WORKERS}


def draw_legend(canvas: Canvas, entries: list[LegendEntry], diagrams: list[Diagram]) -> None:
    px, theme = canvas.px, canvas.theme
    x, right, y, size = px(28), canvas.width - px(28), canvas.height - px(24), max(px(16), 6)
    canvas.fill(Rect(0, y - px(35), canvas.width, canvas.height), theme.background)

    def width(entry: LegendEntry) -> int:
        return (_SQUARES.get(entry.swatch, 1) + 2) * size + canvas.measure(entry.label, size)

    while size > 6 and x + sum(map(width, entries)) > right + size:
        size -= 1
    for entry in entries:
        box = Rect(x, y - size + size // 8, _SQUARES.get(entry.swatch, 1) * size, size)
        _draw_swatch(canvas, box, entry.swatch)
        canvas.text(entry.label, (box.right + size // 2, y), size, theme.muted)
        x += width(entry)
    if hidden := max(diagram.hidden for diagram in diagrams):
        which = wording.plural(hidden, "Func") if len(diagrams) == 1 else "Some Funcs"
        aside, size = f"{which} hidden; pick with --func", max(px(13), 6)
        y -= px(22) * (x + canvas.measure(aside, size) > right)
        canvas.text(aside, (right, y), size, theme.muted, align="right")


def _draw_swatch(canvas: Canvas, box: Rect, swatch: Swatch) -> None:
    theme, side, right = canvas.theme, box.height, box.right - 1
    grey = mix(theme.low, theme.high, 0.5)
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
        canvas.fill(box, rim)
        canvas.fill(box.grown(-max(side // 6, 1)), inner)
    if swatch == "waste":
        reach = side * 2 // 3
        corners = (right, box.y), (right - reach, box.y), (right, box.y + reach)
        canvas.triangle(corners, theme.waste)
    elif swatch in ("value", "heat"):
        for x in range(box.width):
            share = x / box.width
            colour = theme.heat_at(share) if swatch == "heat" else mix(theme.low, theme.high, share)
            canvas.fill(Rect(box.x + x, box.y, 1, side), colour)
    elif swatch == "path":
        for ends in pairwise((x, y) for y in (box.y + 2, box.bottom - 3) for x in (box.x, right)):
            canvas.line(*ends, theme.store)
    elif swatch == "share":
        corner = box.right, box.bottom - side // 8
        canvas.text("%", corner, side, theme.inks["store"], "bold", "right")
    elif swatch == "workers":
        for at, colour in enumerate(theme.workers):
            centre = box.x + at * side + side // 2, box.y + side // 2
            canvas.badge(at + 1, centre, side // 2, colour)
