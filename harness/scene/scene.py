"""Everything that a renderer needs to draw a run, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.analysis.figures import Figures
from harness.analysis.memory import Memory
from harness.analysis.threads import threads_are_known
from harness.native import Array
from harness.overlap import ahead
from harness.scene.blocks import BlockRecorder, Blocks
from harness.scene.changes import ChangeRecorder, spare_scales
from harness.scene.clock import NO_WORKER, Clock, StepTimes
from harness.scene.graph import held_extents
from harness.scene.look import INVALID_SHADE
from harness.scene.loops import LoopRecorder
from harness.scene.panels import BOX, NOT_DRAWN, Panel, regions_of, spots_of_cells
from harness.scene.paths import Paths, paths_of, with_blocks
from harness.scene.progress import ProgressRecorder
from harness.trace.model import Trace
from harness.trace.rows import Chunk

MAX_STEPS = 65_000


@dataclass
class Scene:
    """Step 0 is before anything happens, and the last step sums up once everything has."""

    trace: Trace
    figures: Figures
    panels: Sequence[Panel]
    timing: StepTimes
    spot_of_cell: Array
    spots: Array
    """A SPOT for each."""
    changes: Array
    """CHANGE rows, in the order of their steps."""
    steps: Array
    """A STEP for each."""
    outlines: Array
    """A REGION for each Produce that lasts long enough to be seen."""
    held: Array
    """A REGION of the size of each Func's storage, where that is less than the whole Func."""
    paths: Paths
    loop_values: Array
    """By depth in the loop nest and by step, if they were asked for."""
    blocks: Blocks | None
    """Of a GPU schedule."""
    nonfinite: list[tuple[int, int]]
    """The step and spot of each panel's first NaN or infinity. That of the findings leads."""

    @cached_property
    def parallel(self) -> bool:
        return bool((self.steps["funcs"][:, :-1] >= 0).any())

    @cached_property
    def stored_spots(self) -> Array:
        """The spot of each worker's last store in each step, or NOT_DRAWN."""
        cells = self.steps["cells"]
        return np.where(cells >= 0, self.spot_of_cell[cells.clip(0)], NOT_DRAWN)

    @cached_property
    def cells_per_spot(self) -> Array:
        """Those that a pure definition computes. Where it computes none, as for an input, all."""
        cells: Array = self.spots["cells"]
        drawn = self.spot_of_cell[self.spot_of_cell >= 0]
        return np.where(cells, cells, np.bincount(drawn, minlength=len(cells)))


def build_scene(
    trace: Trace,
    figures: Figures,
    panels: Sequence[Panel],
    timing: StepTimes,
    reuse: bool,
    loops: bool = False,
) -> Scene:
    """`reuse` also measures how long values wait to be loaded, and `loops` follows the loops."""
    spot_of_cell, spot_count = spots_of_cells(trace, panels), sum(p.grid.spots for p in panels)
    clock, memory = Clock.of(trace, timing), Memory.of(trace)
    reuse = reuse and trace.lanes_known and not trace.interleaved
    changes = ChangeRecorder(trace, spot_of_cell, spot_count, reuse)
    progress = ProgressRecorder(trace, timing.steps)
    nest = LoopRecorder(trace, timing.steps) if loops else None
    gpu = BlockRecorder(trace, figures) if threads_are_known(trace) else None

    def timed(chunk: Chunk) -> tuple[Chunk, Array, Array, Array]:
        steps, workers = clock.add(chunk)
        entries = memory.add(chunk)
        progress.add(chunk, steps, workers, entries)
        if nest:
            nest.add(chunk, steps, workers)
        if gpu:
            gpu.add(chunk, steps, workers)
        return chunk, steps, workers, entries

    for each in ahead(map(timed, trace.rows)):
        changes.add(*each)
    changed, spots = changes.finish()
    spare_scales(changed, panels)
    table, produced = progress.finish()
    if trace.tasks and all(panel.grid.exact for panel in panels):
        _count_repeats_as_played(table, changed)
    blocks = gpu.finish(len(table)) if gpu else None
    paths = paths_of(trace, panels, spot_of_cell, timing)
    if blocks:
        table["bytes"] = 0  # Those are the CPU's.
        of_blocks = produced[~np.isin(produced["func"], blocks.in_threads)]
        produced = np.concatenate([of_blocks, blocks.outlines])
        paths = with_blocks(paths, blocks, panels)
    return Scene(
        trace=trace,
        figures=figures,
        panels=panels,
        timing=timing,
        spot_of_cell=spot_of_cell,
        spots=spots,
        changes=changed,
        steps=table,
        outlines=regions_of(produced, panels),
        held=_mark_held(figures, panels, spots),
        paths=paths,
        blocks=blocks,
        nonfinite=_first_invalid(changes.fault, spots, changed, panels),
        loop_values=nest.finish(table) if nest else np.zeros((0, len(table)), np.int32),
    )


def _first_invalid(
    fault: list[tuple[int, int]], spots: Array, changes: Array, panels: Sequence[Panel]
) -> list[tuple[int, int]]:
    given = np.flatnonzero(spots["shade"] == INVALID_SHADE)
    stored = changes[changes["shade"] == INVALID_SHADE]
    steps = np.concatenate([[step for step, _ in fault], np.zeros(len(given)), stored["step"]])
    places = np.concatenate([[spot for _, spot in fault], given, stored["spot"]])
    owners = np.searchsorted([panel.first_spot for panel in panels], places, "right")
    firsts = np.sort(np.unique(owners, return_index=True)[1])
    return [(int(steps[at]), int(places[at])) for at in firsts]


def _count_repeats_as_played(steps: Array, changes: Array) -> None:
    """Of two tasks that store a point, the one that is played later is seen to repeat it."""
    pure = changes[changes["pure"] > 0]
    _, first = np.unique(pure["spot"], return_index=True)
    repeats = np.bincount(pure["step"], pure["pure"], len(steps))
    repeats -= np.bincount(pure["step"][first], minlength=len(steps))
    if repeats.sum() == steps["recomputed"][-1]:  # Unless some are in Funcs that are not drawn.
        steps["recomputed"] = np.cumsum(repeats)


def _mark_held(figures: Figures, panels: Sequence[Panel], spots: Array) -> Array:
    """Set `held` in as many spots, from each Func's first corner, as its storage has room for."""
    boxes = np.zeros(len(panels), BOX)
    boxes["func"], boxes["worker"] = -1, NO_WORKER
    for panel, box in zip(panels, boxes, strict=True):
        func, grid, held = panel.func, panel.grid, spots["held"][panel.spots]
        held[:] = not func.inlined
        extents = held_extents(func, figures)
        if extents is None or extents == func.extents:
            continue
        box["func"] = func.index
        offsets = np.arange(grid.spots) % grid.element_stride
        for at, (extent, step, stride) in enumerate(
            zip(extents, grid.steps, grid.strides, strict=True)
        ):
            box["box"][2 * at : 2 * at + 2] = (func.bounds or [])[at][0], extent
            indices = offsets // stride % -(-func.extents[at] // step)
            held &= (indices * step < extent) | (at == grid.shape.channel)
    return regions_of(boxes, panels)
