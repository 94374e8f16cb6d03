"""Decides how much detail a page can hold, and builds its scenes at that detail."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness import wording
from harness.analysis.figures import Figures
from harness.render.player.arrangements import Arrangement, arrange
from harness.render.player.ledger import Ledger, brief_ledger, full_ledger
from harness.scene.clock import duration
from harness.scene.layout import Layout
from harness.scene.scene import MAX_STEPS, Scene, build_scene
from harness.trace.model import Trace

# What one page may hold. The runs of a comparison get equal shares.
MAX_SPOTS = 500_000
MAX_CHANGES = 2_000_000
MAX_LEDGER_ROWS = 1_500_000
MAX_SOURCES = 4_000_000
COARSE_STEPS = 4000
_FEWEST_STEPS = 4


@dataclass
class Playback:
    scene: Scene
    arrangements: list[Arrangement]
    ledger: Ledger
    end: int
    """The first step after the run's last tick."""
    no_sources: str
    """Why the page cannot say what a value was computed from, if it cannot."""
    notices: list[str]
    """What the page leaves out."""


def playbacks_of(runs: Sequence[tuple[Trace, Figures]], funcs: Sequence[str]) -> list[Playback]:
    by_work = len(runs) > 1
    arranged = [
        arrange(trace, figures, _own(trace, funcs) if by_work else funcs, MAX_SPOTS // len(runs))
        for trace, figures in runs
    ]
    durations = [duration(trace, by_work) for trace, _ in runs]
    ticks = max(durations)
    scenes = _scenes(runs, [layout for layout, _ in arranged], ticks)
    steps = len(scenes[0].steps) - 2
    playbacks = []
    for scene, (_, arrangements), own_ticks in zip(scenes, arranged, durations, strict=True):
        no_sources = _why_no_sources(scene.trace)
        if scene.trace.rows.length > MAX_LEDGER_ROWS // len(runs):
            ledger = brief_ledger(scene)
        else:
            most_sources = 0 if no_sources else MAX_SOURCES // len(runs)
            ledger = full_ledger(scene, ticks, by_work, most_sources)
        if ledger.sources is None and not no_sources:
            no_sources = "This trace is too large for a page to keep track. Try a smaller size."
        end = min(2 + own_ticks * steps // ticks, steps + 1)
        notices = _notices(scene, ticks, by_work)
        playbacks.append(Playback(scene, arrangements, ledger, end, no_sources, notices))
    return playbacks


def _own(trace: Trace, funcs: Sequence[str]) -> list[str]:
    """A schedule may add Funcs, such as wrappers, that the others lack."""
    return [func.name for func in trace.funcs if func.name in funcs]


def _scenes(
    runs: Sequence[tuple[Trace, Figures]], layouts: list[Layout], ticks: int
) -> list[Scene]:
    """A step for each tick if that fits, and otherwise as many steps as do."""
    steps = ticks if ticks <= MAX_STEPS else COARSE_STEPS
    # The first try may make a change of every row, so a huge trace starts coarser.
    rows = sum(trace.rows.length for trace, _ in runs)
    steps = min(steps, max(steps * 5 * MAX_CHANGES // rows, 200))
    while True:
        scenes = [
            build_scene(trace, figures, layout, ticks, steps, by_work=len(runs) > 1, reuse=True)
            for (trace, figures), layout in zip(runs, layouts, strict=True)
        ]
        changes = sum(len(scene.changes) for scene in scenes)
        if changes <= MAX_CHANGES or steps <= _FEWEST_STEPS:
            return scenes
        steps = max(steps * MAX_CHANGES // changes // 3, _FEWEST_STEPS)


def _why_no_sources(trace: Trace) -> str:
    if trace.interleaved:
        return "Several threads wrote this trace at once, so no load can be tied to its store."
    if all(func.loads is None for func in trace.funcs):
        return "This trace has no loads."
    if not any(func.stores for func in trace.funcs):
        return "This trace has no stores."
    for func in trace.funcs:
        # Its loads would pass for those of the next store that is traced.
        if func.role == "func" and func.cells and func.stores is None and not func.staged:
            return f"The stores of {func.name} are not traced."
    return ""


def _notices(scene: Scene, ticks: int, by_work: bool) -> list[str]:
    steps, notices = len(scene.steps) - 2, []
    if steps < ticks:
        stored = any(func.stores for func in scene.trace.funcs)
        unit = "units of work" if by_work else "stores" if stored else "loads"
        each = " on each worker" if scene.trace.tasks and not by_work else ""
        notices.append(f"Time is coarsened: a step is up to {-(-ticks // steps):,} {unit}{each}.")
    merged = [panel.placed.node.name for panel in scene.layout.panels if not panel.grid.exact]
    if merged:
        notices.append(f"Neighbouring points share a cell in {wording.listing(merged)}.")
    if scene.layout.left_out:
        whose = f" in {scene.figures.schedule}" if by_work else ""
        notices.append(f"{scene.layout.left_out}{whose}.")
    return notices
