"""Several schedules in one film, on one clock, so that the one with more work ends later."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from harness.analysis.figures import Figures
from harness.errors import BadInput
from harness.native import Array
from harness.render import pen as draw
from harness.render.films import Film, steps_shown
from harness.render.frames import FramePainter
from harness.render.legend import draw_legend
from harness.render.pen import Pen
from harness.scene.clock import work_timing
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph, ranked_alike
from harness.scene.layout import Layout, lay_out
from harness.scene.legend import view_of
from harness.scene.scene import Scene, build_scene
from harness.scene.style import Pace, Style, pace_of
from harness.scene.theme import THEMES
from harness.trace.model import Trace

_Entrant = tuple[Trace, Figures, Style]
_HEADER, _FOOTER, _MARGIN, _LEAST_TILE_HEIGHT = 64, 58, 12, 280
_CLOCK = "A tick per load, store or inlined call. Lanes and workers go at once."
_MEASURED_CLOCK = "Each lasts in proportion to its measured time at the real size."


def side_by_side(
    entrants: Sequence[_Entrant], style: Style, format: str, seconds: Sequence[float] | None = None
) -> Film:
    """With `seconds`, each plays at the pace that makes it finish in its measured time."""
    rankings = ranked_alike([FuncGraph(trace, figures) for trace, figures, _ in entrants])
    entrants = [
        (trace, figures, replace(own, funcs=own.funcs or ranked))
        for (trace, figures, own), ranked in zip(entrants, rankings, strict=True)
    ]
    size, tiles = _arrange(entrants, style)
    timings = [work_timing(trace) for trace, _, _ in entrants]
    longest = max(timing.ticks for timing in timings)
    pace = pace_of(longest, 1 if format == "png" else style.frames, format)
    layouts = [_lay_out(entrant, tiles[0][2:]) for entrant in entrants]
    lengths = seconds or [timing.ticks for timing in timings]
    shares = [length / max(lengths) for length in lengths]
    fitted = [
        each.over(pace.steps, round(each.ticks / share))
        for each, share in zip(timings, shares, strict=True)
    ]
    scenes = [
        build_scene(trace, figures, layout.panels, timing, style.view == "reuse")
        for (trace, figures, _), layout, timing in zip(entrants, layouts, fitted, strict=True)
    ]
    clock = _MEASURED_CLOCK if seconds else _CLOCK
    frames = _frames(scenes, layouts, tiles, shares, clock, size, style, pace)
    return Film(scenes, style, pace, size, frames)


def _lay_out(entrant: _Entrant, size: tuple[int, int]) -> Layout:
    trace, figures, style = entrant
    return lay_out(trace, figures, size, "compact", style.funcs, style.axes)


def _arrange(entrants: Sequence[_Entrant], style: Style) -> tuple[tuple[int, int], list[Rect]]:
    """The frame's size and a tile for each. The default frame grows taller to give them room."""
    width, unit = style.frame_size[0], style.frame_size[0] / 1280
    header, footer, margin = (round(each * unit) for each in (_HEADER, _FOOTER, _MARGIN))
    largest = max(entrants, key=lambda entrant: sum(func.cells for func in entrant[0].funcs))
    options = []
    for columns in range(1, min(len(entrants), 3) + 1):
        rows, height = -(-len(entrants) // columns), style.frame_size[1]
        if style.frame_size == Style().frame_size:
            height = max(height, header + footer + rows * _LEAST_TILE_HEIGHT)
        tile = (width - 2 * margin) // columns, (height - header - footer) // rows
        drawn = 0
        with suppress(BadInput):  # Tiles of another shape may still have room.
            bodies = [panel.box.body for panel in _lay_out(largest, tile).panels]
            drawn = len(bodies) * sum(body.width * body.height for body in bodies)
        tiles = [
            Rect(margin + at % columns * tile[0], header + at // columns * tile[1], *tile)
            for at in range(len(entrants))
        ]
        options.append((drawn / height**1.2, (width, height), tiles))
    return max(options)[1:]


def _frames(
    scenes: list[Scene],
    layouts: list[Layout],
    tiles: list[Rect],
    shares: list[float],
    clock: str,
    size: tuple[int, int],
    style: Style,
    pace: Pace,
) -> Iterator[Array]:
    theme, pen, unit = THEMES[style.theme], Pen(style.font), size[0] / 1280
    canvas = np.empty((size[1], size[0], 3), np.uint8)
    draw.fill(canvas, Rect(0, 0, *size), theme.background)
    left, baseline = round(28 * unit), round(44 * unit)
    title = scenes[0].figures.pipeline
    pen.text(
        canvas, title, (left, baseline), round(30 * unit), theme.text, bold=True, room=size[0] // 2
    )
    pen.text(
        canvas, clock, (size[0] - left, baseline), round(17 * unit), theme.muted, align="right"
    )
    view = view_of(scenes, style.view)
    draw_legend(canvas, view.legend, layouts, theme, pen, unit)

    painters = {
        at: FramePainter(scene, layouts[at], style, view) for at, scene in enumerate(scenes)
    }
    for step in steps_shown(pace):
        for at, painter in list(painters.items()):
            tile, done = tiles[at], step > shares[at] * pace.steps + 1 or step > pace.steps
            share = min(step / pace.steps, shares[at])
            picture = painter.frame(painter.last_step if done else step, share)
            canvas[tile.y : tile.bottom, tile.x : tile.right] = picture
            if done:
                del painters[at]
        yield canvas
