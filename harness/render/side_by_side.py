"""Several schedules in one film, on one clock, so that the one with more work ends later."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

from harness.analysis.figures import Figures
from harness.errors import BadInput
from harness.render.canvas import Canvas
from harness.render.diagrams import DiagramPainter
from harness.render.films import Film
from harness.render.frames import draw_progress
from harness.render.legend import draw_legend
from harness.scene.clock import work_timing
from harness.scene.diagram import Diagram
from harness.scene.geometry import Pixel, Rect
from harness.scene.graph import FuncGraph, ranked_alike
from harness.scene.layout import lay_out_tile, tile_unit
from harness.scene.legend import View, counters_of, view_of
from harness.scene.panels import panels_of
from harness.scene.scene import Scene
from harness.scene.style import Style, pace_of
from harness.trace.model import Trace

_HEADER, _FOOTER, _MARGIN, _LEAST_TILE_HEIGHT = 64, 58, 12, 280
_CLOCK = "A tick per load, store or inlined call. Lanes and workers go at once."
_MEASURED_CLOCK = "Each lasts in proportion to its measured time at the real size."


def side_by_side(
    runs: Sequence[tuple[Trace, Figures, Style]],
    style: Style,
    format: str,
    seconds: Sequence[float] | None = None,
) -> Film:
    """With `seconds`, each plays at the pace that makes it finish in its measured time."""
    graphs = [FuncGraph(trace, figures, own.axes) for trace, figures, own in runs]
    funcs = [run[2].funcs or ranked for run, ranked in zip(runs, ranked_alike(graphs), strict=True)]
    largest = max(range(len(runs)), key=lambda at: sum(func.cells for func in runs[at][0].funcs))
    size, tiles = _arrange(len(runs), graphs[largest], funcs[largest], style)
    diagrams = [lay_out_tile(*each, titled=True) for each in zip(graphs, funcs, tiles, strict=True)]
    timings = [work_timing(trace) for trace, _, _ in runs]
    ticks = [timing.ticks for timing in timings]
    pace = pace_of(max(ticks), style.frames, format)
    shares = [length / max(seconds or ticks) for length in seconds or ticks]
    scenes = []
    for at, (trace, figures, _) in enumerate(runs):
        timing = timings[at].over(pace.steps, round(ticks[at] / shares[at]))
        scenes.append(Scene(trace, figures, panels_of(diagrams[at]), timing, style.view == "reuse"))

    canvas, view = Canvas(size, style, size[0] / 1280), view_of(scenes, style.view)
    px, theme, clock = canvas.px, canvas.theme, _MEASURED_CLOCK if seconds else _CLOCK
    canvas.text(runs[0][1].pipeline, (px(28), px(44)), px(30), theme.text, "bold", room=px(640))
    canvas.text(clock, (size[0] - px(28), px(44)), px(17), theme.muted, align="right")
    draw_legend(canvas, view.legend, diagrams)

    def frames() -> Iterator[None]:
        racing = {
            _TilePainter(canvas, scene, diagram, view, tile): share
            for scene, diagram, tile, share in zip(scenes, diagrams, tiles, shares, strict=True)
        }
        for step in pace.steps_shown:
            for painter, share in [*racing.items()]:
                done = step > min(share * pace.steps + 1, pace.steps)
                painter.draw(pace.steps + 1 if done else step, min(step / pace.steps, share))
                if done:
                    del racing[painter]
            yield

    return Film(scenes, pace, canvas, frames())


def _arrange(
    count: int, graph: FuncGraph, funcs: Sequence[str], style: Style
) -> tuple[Pixel, list[Rect]]:
    """The frame's size and a tile for each. The default frame grows taller to give them room."""
    width, unit = style.frame_size[0], style.frame_size[0] / 1280
    header, footer, margin = (round(each * unit) for each in (_HEADER, _FOOTER, _MARGIN))
    options = []
    for columns in range(1, min(count, 3) + 1):
        height, drawn = style.frame_size[1], 0
        if style.frame_size == Style().frame_size:
            height = max(height, header + footer + -(-count // columns) * _LEAST_TILE_HEIGHT)
        body = Rect(margin, header, width - 2 * margin, height - header - footer)
        tiles = body.tiles(count, columns)
        with suppress(BadInput):  # Tiles of another shape may still have room.
            diagram = lay_out_tile(graph, funcs, tiles[0], titled=True)
            drawn = len(diagram.boxes) * diagram.panel_area
        options.append((drawn / height**1.2, (width, height), tiles))
    return max(options)[1:]


class _TilePainter:
    """One schedule: its name, a line of counts, its diagram and its progress."""

    def __init__(
        self, canvas: Canvas, scene: Scene, diagram: Diagram, view: View, tile: Rect
    ) -> None:
        self._canvas, self._last_step, self._counters = canvas, scene.last_step, counters_of(scene)
        self._panels = DiagramPainter(canvas, scene, diagram, view)
        side, line, bar, size = (round(each * tile_unit(tile)) for each in (16, 30, 6, 22))
        x, width = tile.x + side, tile.width - 2 * side
        title = scene.figures.schedule or scene.figures.pipeline
        canvas.text(title, (x, tile.y + line), size, canvas.theme.text, "bold", room=width)
        self._line = Rect(x, tile.y + line + bar, width + side, line)
        self._bar = Rect(x, tile.bottom - 2 * bar, width, bar)
        longest = "".join(f"{each.final_text} {each.short_label}  " for each in self._counters)
        self._size = min(round(15 * tile_unit(tile)), int(width / len(longest) / 0.52))

    def draw(self, step: int, share: float) -> None:
        canvas, size, final = self._canvas, self._size, step == self._last_step
        self._panels.draw(step)
        canvas.fill(self._line, canvas.theme.background)
        x, y = self._line.x, self._line.y + self._line.height * 2 // 3
        for counter in self._counters:
            value = counter.final_text if final else counter.text(step)
            label = counter.short_label if final else counter.label
            x = canvas.text(value, (x, y), size, canvas.theme.inks[counter.ink], "bold mono")
            x = canvas.text(f" {label}", (x, y), size, canvas.theme.muted) + size * 3 // 4
        draw_progress(canvas, self._bar, share)
