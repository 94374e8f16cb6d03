"""Decides how much detail a page can hold, and builds its scenes at that detail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness import wording
from harness.analysis.figures import Figures
from harness.native import Array
from harness.render.player.history import History, brief_history, full_history
from harness.scene.clock import StepTimes, paced, store_timing, work_timing
from harness.scene.diagram import Diagram, place
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph, ranked_alike
from harness.scene.grids import CellGrid, GridShape, grid_of
from harness.scene.packing import pack, pack_costliest
from harness.scene.panels import Panel, panels_of
from harness.scene.scene import MAX_STEPS, Scene, build_scene
from harness.scene.style import DEFAULT_STEPS, Style
from harness.trace.model import Trace

# What one page may hold. The runs of a comparison get equal shares.
MAX_SPOTS = 500_000
MAX_CHANGES = 2_000_000
MAX_HISTORY_ROWS = 1_500_000
MAX_SOURCES = 4_000_000
MAX_PANELS, _FEWEST_PANELS = 120, 24
COARSE_STEPS = 4000
_FEWEST_STEPS = 4
_LONGEST_SIDE = 4096  # Well within what a browser allows a canvas.
_LEAST_TEXT = 12

# An area and the scale of its text. The page takes whichever suits its window best.
_DESKTOP, _PHONE = (Rect(0, 0, 830, 480), 0.9), (Rect(0, 0, 330, 340), 0.7)
_TILE, _PHONE_TILE = (Rect(0, 0, 560, 220), 0.7), (Rect(0, 0, 340, 150), 0.7)
_LOW_TILE = (Rect(0, 0, 460, 130), 0.7)


@dataclass
class Playback:
    scene: Scene
    graph: FuncGraph
    diagrams: Diagrams
    history: History
    end: int
    """The first step after the run's last tick."""
    no_sources: str
    """Why the page cannot say what a value was computed from, if it cannot."""
    notices: list[str]
    """What the page leaves out."""


def playbacks_of(runs: Sequence[tuple[Trace, Figures]], style: Style) -> list[Playback]:
    compared, most = len(runs) > 1, max(MAX_PANELS // len(runs), _FEWEST_PANELS)
    graphs = [FuncGraph(trace, figures, style.axes) for trace, figures in runs]
    # A schedule may add Funcs, such as wrappers, that the others lack.
    wanted = [
        graph.chosen([n for n in style.funcs if n in figures.funcs or not compared] or ranked)
        for graph, ranked, (_, figures) in zip(graphs, ranked_alike(graphs), runs, strict=True)
    ]
    diagrams = [
        diagrams_of(graph, funcs[:most], MAX_SPOTS // len(runs))
        for graph, funcs in zip(graphs, wanted, strict=True)
    ]
    timings = [work_timing(trace) if compared else store_timing(trace) for trace, _ in runs]
    playbacks = []
    for at, scene in enumerate(_scenes(runs, diagrams, timings)):
        no_sources, (*_, ticks, steps) = _why_no_sources(scene.trace), scene.timing
        if scene.trace.rows.length > MAX_HISTORY_ROWS // len(runs):
            history = brief_history(scene)
        else:
            history = full_history(scene, 0 if no_sources else MAX_SOURCES // len(runs))
        if history.sources is None and not no_sources:
            no_sources = "This trace is too large for a page to keep track. Try a smaller size."
        end = min(2 + timings[at].ticks * steps // ticks, steps + 1) if compared else steps + 1
        notices = _notices(scene, len(wanted[at][most:]), compared)
        playbacks.append(
            Playback(scene, graphs[at], diagrams[at], history, end, no_sources, notices)
        )
    return playbacks


def _scenes(
    runs: Sequence[tuple[Trace, Figures]], diagrams: list[Diagrams], timings: list[StepTimes]
) -> list[Scene]:
    """A step for each tick if that fits, and otherwise as many steps as do."""
    ticks = max(timing.ticks for timing in timings)
    steps = ticks if ticks <= MAX_STEPS else COARSE_STEPS
    # The first try may make a change of every row, so a huge trace starts coarser.
    rows = sum(trace.rows.length for trace, _ in runs)
    steps = min(steps, max(steps * 5 * MAX_CHANGES // rows, 200))
    while True:
        fitted = [timing.over(steps, ticks) for timing in timings]
        if len(runs) == 1 and steps < ticks:
            fitted = [store_timing(runs[0][0], steps)]
        scenes = [
            build_scene(trace, figures, each.panels, timing, reuse=True, loops=True)
            for (trace, figures), each, timing in zip(runs, diagrams, fitted, strict=True)
        ]
        changes = sum(len(scene.changes) for scene in scenes)
        if changes <= MAX_CHANGES or steps <= _FEWEST_STEPS:
            return scenes
        steps = max(steps * MAX_CHANGES // changes // 3, _FEWEST_STEPS)


def step_times(scenes: Sequence[Scene]) -> Array:
    """When each step is shown while the page plays. One run keeps the pace of its film."""
    steps = scenes[0].steps
    running = (steps["funcs"] * 256 + steps["stages"]).max(axis=1)
    _, stage, lengths = np.unique(running, return_inverse=True, return_counts=True)
    widths = np.bincount(stage, np.diff(steps["stores"], prepend=0)) / lengths
    dwell = paced(lengths, widths, len(steps), DEFAULT_STEPS)[stage]
    dwell = np.where((running < 0) | (len(scenes) > 1), 1, dwell)
    times: Array = np.cumsum(dwell) - dwell
    return times


def _why_no_sources(trace: Trace) -> str:
    if trace.interleaved:
        return "Several threads wrote this trace at once, so no load can be tied to its store."
    if all(func.loads is None for func in trace.funcs):
        return "This trace has no loads."
    if not any(func.stores for func in trace.funcs):
        return "This trace has no stores."
    for func in trace.funcs:
        # Its loads would pass for those of the next store that is traced.
        untraced = func.role == "func" and func.cells and func.stores is None
        if untraced and not func.staged and not func.inlined:
            return f"The stores of {func.name} are not traced."
    return ""


def _notices(scene: Scene, left_out: int, compared: bool) -> list[str]:
    notices = []
    if scene.timing.steps < scene.timing.ticks and compared:
        notices.append("Each step of the films shows many loads and stores at once.")
    elif scene.timing.steps < scene.timing.ticks:
        counted = "stores" if scene.steps["stores"][-1] else "loads"
        most = int(np.diff(scene.steps[counted]).max())
        notices.append(f"Time is coarsened: a step has up to {most:,} {counted}.")
    if merged := [panel.func.name for panel in scene.panels if not panel.grid.exact]:
        notices.append(f"Neighbouring points share a cell in {wording.listing(merged)}.")
    if left_out:
        notices.append(f"The cheapest {left_out} Funcs have no panel; pick them with --func.")
    return notices


@dataclass
class Diagrams:
    panels: list[Panel]
    """All the diagrams show these same spots."""
    whole: Diagram
    overviews: list[Diagram]
    """One for each screen, with as many Funcs as are legible on it."""
    neighbourhoods: dict[int, list[Diagram]]


def diagrams_of(graph: FuncGraph, funcs: Sequence[int], most_spots: int) -> Diagrams:
    """The panels arranged for screens of several shapes, and each Func with its neighbours."""
    overviews = _for_screens(graph, funcs, [_DESKTOP, _PHONE, _TILE, _LOW_TILE, _PHONE_TILE])
    whole = overviews[0]
    if whole.hidden:
        # What does not fit gets more room, and the reader zooms in.
        everything, (area, unit) = graph.cut(funcs), _DESKTOP
        while not (packing := pack(everything, area, unit, _LEAST_TEXT)):
            area = Rect(0, 0, area.width * 4 // 3, area.height * 4 // 3)
        whole = place(packing)
    neighbourhoods = {
        func: _for_screens(graph, [func, *near], [_DESKTOP, _PHONE])
        for func, near in graph.neighbours(funcs).items()
    }
    grids = _grids([box.node.shape for box in whole.boxes if box.node.shape], most_spots)
    return Diagrams(panels_of(whole, grids), whole, overviews, neighbourhoods)


def _for_screens(
    graph: FuncGraph, funcs: Sequence[int], screens: list[tuple[Rect, float]]
) -> list[Diagram]:
    packings = (pack_costliest(graph, funcs, area, unit, _LEAST_TEXT) for area, unit in screens)
    return [place(packing) for packing in packings if packing]


def _grids(shapes: list[GridShape], most_spots: int) -> list[CellGrid]:
    """A spot for every cell if they are few enough. Otherwise the largest Funcs merge theirs."""
    longest = max((max(shape.drawn_extents) for shape in shapes), default=1)
    merged = -(-longest // _LONGEST_SIDE)
    while True:
        side = -(-longest // merged)
        grids = [grid_of(shape, *map(min, shape.drawn_extents, (side, side))) for shape in shapes]
        if side == 1 or sum(grid.spots for grid in grids) <= most_spots:
            return grids
        merged += 1 + merged // 8
