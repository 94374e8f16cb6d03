"""Still pictures of a run, for where nothing can move: slides, print and tables of contents."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from harness import wording
from harness.analysis.figures import Figures
from harness.render import pen as draw
from harness.render.encoding import write_png
from harness.render.frames import FramePainter
from harness.render.legend import draw_legend
from harness.render.pen import Pen
from harness.scene.clock import store_timing
from harness.scene.geometry import Rect
from harness.scene.layout import Layout, lay_out
from harness.scene.legend import view_of
from harness.scene.scene import Scene, build_scene
from harness.scene.style import DEFAULT_STEPS, Style
from harness.scene.theme import THEMES
from harness.trace.model import Trace

_WIDTH, _HEIGHT, _HEADER, _FOOTER, _MARGIN, _GAP, _LABEL = 1920, 1080, 140, 84, 42, 18, 44
_UNIT = _WIDTH / 1280
# Off the simple fractions, at which a tile or a stage would have just ended.
_MOMENTS = (0.07, 0.21, 0.42, 0.6, 0.83, 1.0)
POSTER_SIZE = (640, 300)


def write_filmstrip(path: Path, trace: Trace, figures: Figures, style: Style) -> None:
    """Six moments of the run on one 16:9 sheet."""
    layout, tiles = max(
        (_arrangement(trace, figures, style, columns) for columns in (2, 3)),
        key=lambda option: (-option[0].diagram.hidden, option[0].diagram.scale),
    )
    scene = _scene(trace, figures, style, layout)
    theme, pen, view = THEMES[style.theme], Pen(style.font), view_of([scene], style.view)
    painter = FramePainter(scene, layout, style, view)
    sheet = np.empty((_HEIGHT, _WIDTH, 3), np.uint8)
    sheet[...] = theme.background
    room = _WIDTH - 2 * _MARGIN
    pen.text(sheet, figures.title, (_MARGIN, 68), 46, theme.text, bold=True, room=room)
    caption = wording.unmarked(trace.code.caption)
    pen.text(sheet, caption, (_MARGIN, 114), 28, theme.muted, room=room)
    draw_legend(sheet, view.legend, [layout], theme, pen, _UNIT)
    for number, (moment, tile) in enumerate(zip(_MOMENTS, tiles, strict=True), 1):
        step = max(round(moment * painter.last_step), 1)
        sheet[tile.y + _LABEL : tile.bottom, tile.x : tile.right] = painter.frame(step)
        draw.frame(sheet, tile, theme.line, 1)
        draw.badge(
            sheet, pen, str(number), (tile.x + 28, tile.y + 26), 15, theme.text, theme.background
        )
        counts = [
            wording.plural(int(scene.steps[f"{noun}s"][step]), noun)
            for noun, known in (("store", figures.stores), ("load", figures.loads))
            if known
        ]
        label = ("after " if moment < 1 else "done: ") + " and ".join(counts)
        pen.text(sheet, label, (tile.x + 54, tile.y + 34), 22, theme.muted, room=tile.width - 70)
    write_png(path, sheet)


def write_poster(path: Path, trace: Trace, figures: Figures, style: Style) -> None:
    """The panels alone, in the middle of the run."""
    layout = lay_out(trace, figures, POSTER_SIZE, "bare", style.funcs, style.axes)
    scene = _scene(trace, figures, style, layout)
    painter = FramePainter(scene, layout, style, view_of([scene], style.view))
    write_png(path, painter.frame(max(round(0.42 * painter.last_step), 1)))


def _arrangement(
    trace: Trace, figures: Figures, style: Style, columns: int
) -> tuple[Layout, list[Rect]]:
    across = (_WIDTH - 2 * _MARGIN + _GAP) // columns
    down = (_HEIGHT - _HEADER - _FOOTER + _GAP) // (len(_MOMENTS) // columns)
    places = (divmod(at, columns) for at in range(len(_MOMENTS)))
    tiles = [
        Rect(_MARGIN + column * across, _HEADER + row * down, across - _GAP, down - _GAP)
        for row, column in places
    ]
    size = tiles[0].width, tiles[0].height - _LABEL
    return lay_out(trace, figures, size, "bare", style.funcs, style.axes), tiles


def _scene(trace: Trace, figures: Figures, style: Style, layout: Layout) -> Scene:
    timing = store_timing(trace, DEFAULT_STEPS)
    return build_scene(trace, figures, layout.panels, timing, style.view == "reuse")
