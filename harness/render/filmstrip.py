"""Still pictures of a run, for where nothing can move: slides, print and tables of contents."""

from __future__ import annotations

from pathlib import Path

from harness import wording
from harness.analysis.figures import Figures
from harness.render.canvas import Canvas
from harness.render.diagrams import DiagramPainter
from harness.render.encoding import write_png
from harness.render.legend import draw_legend
from harness.scene.clock import store_timing
from harness.scene.diagram import Diagram
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph
from harness.scene.layout import lay_out_tile
from harness.scene.legend import view_of
from harness.scene.panels import panels_of
from harness.scene.scene import Scene
from harness.scene.style import DEFAULT_STEPS, Style
from harness.trace.model import Trace

_SHEET, _BODY, _GAP, _LABEL = (1920, 1080), Rect(33, 131, 1854, 874), 9, 44
# Off the simple fractions, at which a tile or a stage would have just ended.
_MOMENTS = (0.07, 0.21, 0.42, 0.6, 0.83, 1.0)
POSTER_SIZE = (640, 300)


def write_filmstrip(path: Path, trace: Trace, figures: Figures, style: Style) -> None:
    """Six moments of the run on one 16:9 sheet."""
    graph, options = FuncGraph(trace, figures, style.axes), []
    for columns in (2, 3):
        tiles = [tile.grown(-_GAP) for tile in _BODY.tiles(len(_MOMENTS), columns)]
        area = Rect(0, _LABEL, tiles[0].width, tiles[0].height - _LABEL)
        options.append((lay_out_tile(graph, style.funcs, area, titled=False), tiles))
    diagram, tiles = max(options, key=lambda option: (-option[0].hidden, option[0].scale))
    sheet, frame = Canvas(_SHEET, style, _SHEET[0] / 1280), Canvas(tiles[0][2:], style)
    scene, painter = _painter(frame, trace, figures, diagram, style.view)
    theme, left, room = sheet.theme, tiles[0].x, _BODY.width - 2 * _GAP
    sheet.text(figures.title, (left, 68), 46, theme.text, "bold", room=room)
    sheet.text(wording.unmarked(trace.code.caption), (left, 114), 28, theme.muted, room=room)
    draw_legend(sheet, view_of([scene], style.view).legend, [diagram])
    for number, (moment, tile) in enumerate(zip(_MOMENTS, tiles, strict=True), 1):
        painter.draw(step := max(round(moment * scene.last_step), 1))
        sheet.area(tile)[...] = frame.image
        sheet.frame(tile, theme.line)
        sheet.badge(number, (tile.x + 28, tile.y + 26), 15, theme.text)
        counts = [
            wording.plural(int(scene.steps[f"{noun}s"][step]), noun)
            for noun, known in (("store", figures.stores), ("load", figures.loads))
            if known
        ]
        label = ("after " if moment < 1 else "done: ") + " and ".join(counts)
        sheet.text(label, (tile.x + 54, tile.y + 34), 22, theme.muted, room=tile.width - 70)
    write_png(path, sheet.image)


def write_poster(path: Path, trace: Trace, figures: Figures, style: Style) -> None:
    """The panels alone, in the middle of the run."""
    graph, canvas = FuncGraph(trace, figures, style.axes), Canvas(POSTER_SIZE, style)
    diagram = lay_out_tile(graph, style.funcs, Rect(0, 0, *POSTER_SIZE), titled=False)
    scene, painter = _painter(canvas, trace, figures, diagram, style.view)
    painter.draw(max(round(0.42 * scene.last_step), 1))
    write_png(path, canvas.image)


def _painter(
    canvas: Canvas, trace: Trace, figures: Figures, diagram: Diagram, view: str
) -> tuple[Scene, DiagramPainter]:
    timing = store_timing(trace, DEFAULT_STEPS)
    scene = Scene(trace, figures, panels_of(diagram), timing, view == "reuse")
    return scene, DiagramPainter(canvas, scene, diagram, view_of([scene], view))
