"""Everything that a renderer needs to draw a run, worked out once."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from harness.analysis.figures import Figures
from harness.analysis.memory import ENTRY, Memory
from harness.native import Array
from harness.scene.changes import ChangeRecorder
from harness.scene.clock import Clock
from harness.scene.layout import Layout
from harness.scene.paths import Paths, paths_of
from harness.scene.progress import ProgressRecorder
from harness.scene.spots import spots_of_cells
from harness.trace.model import Trace

MAX_STEPS = 65_000


@dataclass
class Scene:
    """Step 0 is before anything happens, and the last step is after everything has."""

    trace: Trace
    figures: Figures
    layout: Layout
    spot_of_cell: Array
    spots: Array
    """A SPOT for each."""
    changes: Array
    """CHANGE rows, in the order of their steps."""
    steps: Array
    """A STEP for each."""
    outlines: Array
    """OUTLINE rows."""
    paths: Paths

    @property
    def parallel(self) -> bool:
        return bool((self.steps["funcs"][:, :-1] >= 0).any())


def build_scene(
    trace: Trace,
    figures: Figures,
    layout: Layout,
    ticks: int,
    steps: int,
    *,
    by_work: bool = False,
    reuse: bool = False,
) -> Scene:
    """Spread the first `ticks` of the run's clock over `steps` steps, up to MAX_STEPS.

    `clock.duration` gives the ticks of the whole run. `reuse` also measures how long values wait.
    """
    spot_of_cell = spots_of_cells(trace, layout)
    clock, memory = Clock.of(trace, by_work), Memory.of(trace)
    changes = ChangeRecorder(
        trace, spot_of_cell, layout.spots, ticks, steps, reuse and not trace.interleaved
    )
    progress = ProgressRecorder(spot_of_cell, ticks, steps)
    with ThreadPoolExecutor(1) as thread:
        replayed = thread.submit(lambda: None)
        for chunk in trace.rows:
            times, workers = clock.add(chunk)
            entries = memory.add(chunk) if trace.note.hooked else np.zeros(0, ENTRY)
            progress.add(chunk, times, workers, entries)
            replayed.result()
            replayed = thread.submit(changes.add, chunk, times, workers, entries)
        replayed.result()
    changed, spots = changes.finish()
    table, outlines = progress.finish()
    if trace.tasks and all(panel.grid.exact for panel in layout.panels):
        _count_repeats_as_played(table, changed)
    paths = paths_of(trace, layout, spot_of_cell)
    return Scene(trace, figures, layout, spot_of_cell, spots, changed, table, outlines, paths)


def _count_repeats_as_played(steps: Array, changes: Array) -> None:
    """Of two tasks that store a point, the one that is played later is seen to repeat it."""
    pure = changes[changes["pure"] > 0]
    _, first = np.unique(pure["spot"], return_index=True)
    repeats = np.bincount(pure["step"], pure["pure"], len(steps))
    repeats -= np.bincount(pure["step"][first], minlength=len(steps))
    if repeats.sum() == steps["recomputed"][-1]:  # Unless some are in Funcs that are not drawn.
        steps["recomputed"] = np.cumsum(repeats)
