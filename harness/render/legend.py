"""The legend: an entry for each mark that the picture really has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from harness.native import Array
from harness.render import pen as draw
from harness.render.cells import GRID_LINES_FROM, heat_colour, view_range
from harness.render.pen import Pen
from harness.scene.changes import INVALID_SHADE
from harness.scene.geometry import Rect
from harness.scene.scene import Scene
from harness.scene.theme import Colour, Theme, mix

_VIEW_TITLES = {"recompute": "times computed", "loads": "times loaded", "reuse": "wait for a load"}
_Swatch = Callable[[Array, Rect], None]


class _Entry(NamedTuple):
    label: str
    swatch: _Swatch
    squares: int = 1
    """The swatch's width."""


def draw_legend(
    image: Array, scenes: Sequence[Scene], theme: Theme, view: str, pen: Pen, unit: float
) -> None:
    entries = list(_entries(scenes, theme, view, pen))
    x, baseline = round(28 * unit), image.shape[0] - round(24 * unit)
    right, size = image.shape[1] - x, max(round(16 * unit), 6)

    def width(entry: _Entry) -> int:
        return (entry.squares + 2) * size + pen.width(entry.label, size)

    while size > 6 and x + sum(map(width, entries)) > right + size:
        size -= 1
    for entry in entries:
        entry.swatch(image, Rect(x, baseline - size + size // 8, entry.squares * size, size))
        pen.text(
            image, entry.label, (x + entry.squares * size + size // 2, baseline), size, theme.muted
        )
        x += width(entry)
    asides = {scene.layout.left_out for scene in scenes}
    aside = asides.pop() if len(asides) == 1 else "Some Funcs are not drawn"
    if x + pen.width(aside, size) > right:
        baseline, size = baseline - round(22 * unit), max(round(13 * unit), 6)
    pen.text(image, aside, (right, baseline), size, theme.muted, align="right")


def _entries(scenes: Sequence[Scene], theme: Theme, view: str, pen: Pen) -> Iterator[_Entry]:
    def anywhere(test: Callable[[Scene], object]) -> bool:
        return any(map(test, scenes))

    large = anywhere(lambda scene: any(p.cell_size >= GRID_LINES_FROM for p in scene.layout.panels))
    grey = mix(theme.low, theme.high, 0.5)

    def corner(image: Array, box: Rect) -> None:
        draw.fill(image, box, grey if large else theme.waste)
        right, reach = box.right - 1, box.height * 2 // 3
        draw.polygon(
            image, [(right, box.y), (right - reach, box.y), (right, box.y + reach)], theme.waste
        )

    def path(image: Array, box: Rect) -> None:
        corners = [(x, y) for y in (box.y + 2, box.bottom - 3) for x in (box.x, box.right - 1)]
        for start, end in pairwise(corners):
            draw.line(image, start, end, theme.store)

    def workers(image: Array, box: Rect) -> None:
        for at, colour in enumerate(theme.workers):
            centre = box.x + at * box.height + box.height // 2, box.y + box.height // 2
            draw.badge(image, pen, str(at + 1), centre, box.height // 2, colour, theme.background)

    if view in _VIEW_TITLES:
        low, high = view_range(scenes, view)
        label = f"{_VIEW_TITLES[view]}: {low:,.0f} to {high:,.0f}"
        yield _Entry(label, _ramp(lambda share: heat_colour(theme, share)), 4)
    elif view == "values":
        yield _Entry("value", _ramp(lambda share: mix(theme.low, theme.high, share)), 2)
    yield _Entry("store", _square(theme.store, theme.store))
    if anywhere(lambda scene: scene.steps["loads"][-1]):
        yield _Entry("load", _square(mix(grey, theme.load, 0.5 if large else 1), theme.load))
    if anywhere(lambda scene: scene.steps["recomputed"][-1]):
        yield _Entry(
            "stored again" if scenes[0].figures.recomputed is None else "recomputed", corner
        )
    if view == "values" and anywhere(lambda scene: (scene.changes["live"] < 0).any()):
        yield _Entry("freed", _square(mix(theme.empty, grey, 0.3), theme.empty))
    if anywhere(lambda scene: len(scene.outlines)):
        yield _Entry("producing", _square(theme.background, theme.text))
    if anywhere(lambda s: INVALID_SHADE in s.changes["shade"] or INVALID_SHADE in s.spots["shade"]):
        yield _Entry("NaN or infinity", _square(theme.invalid, theme.invalid))
    if anywhere(lambda scene: scene.paths.strokes):
        yield _Entry("order of stores", path)
    if anywhere(lambda scene: scene.parallel):
        yield _Entry("simulated workers", workers, len(theme.workers))


def _square(inner: Colour, rim: Colour) -> _Swatch:
    def swatch(image: Array, box: Rect) -> None:
        draw.fill(image, box, rim)
        draw.fill(image, box.grown(-max(box.height // 6, 1)), inner)

    return swatch


def _ramp(colour_at: Callable[[float], Colour]) -> _Swatch:
    def swatch(image: Array, box: Rect) -> None:
        for x in range(box.width):
            draw.fill(image, Rect(box.x + x, box.y, 1, box.height), colour_at(x / box.width))

    return swatch
