"""Decides how much detail a page can hold, and builds its scenes at that detail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness import wording
from harness.analysis.figures import Figures
from harness.native import Array
from harness.render.player.history import History, brief_history, full_history
from harness.scene.clock import StepTimes, paced, store_timing, work_timing
from harness.scene.diagram import Diagram, place, place_costliest
from harness.scene.geometry import Rect
from harness.scene.graph import FuncGraph, ranked_alike
from harness.scene.packing import pack
from harness.scene.panels import Panel, panels_of, spot_count
from harness.scene.scene import MAX_STEPS, Scene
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


class Diagrams(NamedTuple):
    panels: list[Panel]
    """All the diagrams show these same spots."""
    whole: Diagram
    overviews: list[Diagram]
    """One for each screen, with as many Funcs as are legible on it."""
    around: dict[int, list[Diagram]]
    """Each Func with its neighbours."""


class Playback(NamedTuple):
    scene: Scene
    graph: FuncGraph
    diagrams: Diagrams
    history: History
    end: int
    """The first step after the run's last tick."""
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
        brief = scene.trace.rows.length > MAX_HISTORY_ROWS // len(runs)
        history = brief_history(scene) if brief else full_history(scene, MAX_SOURCES // len(runs))
        end = scene.last_step
        if compared:
            end = min(2 + timings[at].ticks * scene.timing.steps // scene.timing.ticks, end)
        notices = _notices(scene, len(wanted[at][most:]), compared)
        playbacks.append(Playback(scene, graphs[at], diagrams[at], history, end, notices))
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
            Scene(trace, figures, each.panels, timing, reuse=True, loops=True)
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


def counted_in(scene: Scene) -> str:
    """What a reader steps by."""
    return "stores" if scene.steps["stores"][-1] else "loads"


def _notices(scene: Scene, left_out: int, compared: bool) -> list[str]:
    notices = []
    if scene.timing.steps < scene.timing.ticks and compared:
        notices.append("Each step of the films shows many loads and stores at once.")
    elif scene.timing.steps < scene.timing.ticks:
        most = int(np.diff(scene.steps[counted_in(scene)]).max())
        notices.append(f"Time is coarsened: a step has up to {most:,} {counted_in(scene)}.")
    if merged := [panel.func.name for panel in scene.panels if not panel.exact]:
        notices.append(f"Neighbouring points share a cell in {wording.listing(merged)}.")
    if left_out:
        notices.append(f"The cheapest {left_out} Funcs have no panel; pick them with --func.")
    return notices


def diagrams_of(graph: FuncGraph, funcs: Sequence[int], most_spots: int) -> Diagrams:
    """The panels arranged for screens of several shapes, and each Func with its neighbours."""

    def for_screens(shown: Sequence[int], *screens: tuple[Rect, float]) -> list[Diagram]:
        diagrams = (place_costliest(graph, shown, *screen, _LEAST_TEXT) for screen in screens)
        return [*filter(None, diagrams)]

    overviews = for_screens(funcs, _DESKTOP, _PHONE, _TILE, _LOW_TILE, _PHONE_TILE)
    whole, neighbours = overviews[0], graph.neighbours(funcs)
    if whole.hidden:
        # What does not fit gets more room, and the reader zooms in.
        everything, (area, unit) = graph.cut(funcs), _DESKTOP
        while not (packing := pack(everything, area, unit, _LEAST_TEXT)):
            area = Rect(0, 0, area.width * 4 // 3, area.height * 4 // 3)
        whole = place(packing)
    around = {func: for_screens([func, *neighbours[func]], _DESKTOP, _PHONE) for func in funcs}
    return Diagrams(_panels(whole, most_spots), whole, overviews, around)


def _panels(whole: Diagram, most_spots: int) -> list[Panel]:
    """A spot for every cell if they are few enough. Otherwise the largest Funcs merge theirs."""
    shapes = [box.node.shape for box in whole.boxes if box.node.shape]
    longest = max((max(shape.drawn_extents) for shape in shapes), default=1)
    merged = -(-longest // _LONGEST_SIDE)
    while spot_count(panels := panels_of(whole, -(-longest // merged))) > most_spots:
        if merged >= longest:
            break
        merged += 1 + merged // 8
    return panels
