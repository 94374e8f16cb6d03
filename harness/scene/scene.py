"""Everything that a renderer needs to draw a run, worked out once."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np

from harness.analysis.figures import Figures
from harness.analysis.memory import Memory
from harness.analysis.threads import threads_are_known
from harness.native import Array
from harness.overlap import ahead
from harness.scene.blocks import BlockRecorder
from harness.scene.changes import ChangeRecorder, spare_scales
from harness.scene.clock import NO_WORKER, Clock, StepTimes
from harness.scene.graph import held_extents
from harness.scene.look import INVALID_SHADE
from harness.scene.loops import LoopRecorder
from harness.scene.panels import NOT_DRAWN, REGION, Panel, regions_of, spot_count, spots_of_cells
from harness.scene.paths import PathRecorder
from harness.scene.progress import ProgressRecorder
from harness.trace.model import Trace
from harness.trace.rows import Chunk

MAX_STEPS = 65_000


class Scene:
    """Step 0 is before anything happens, and the last step sums up once everything has."""

    def __init__(
        self,
        trace: Trace,
        figures: Figures,
        panels: Sequence[Panel],
        timing: StepTimes,
        reuse: bool,
        loops: bool = False,
    ) -> None:
        """`reuse` measures how long values wait to be loaded, and `loops` follows the loops."""
        self.trace, self.figures, self.panels, self.timing = trace, figures, panels, timing
        self.spot_of_cell = spots_of_cells(trace, panels)
        clock, memory = Clock.of(trace, timing), Memory.of(trace)
        reuse = reuse and trace.lanes_known and not trace.interleaved
        changes = ChangeRecorder(trace, self.spot_of_cell, spot_count(panels), reuse)
        progress, paths = ProgressRecorder(trace, timing.steps), PathRecorder(trace, panels)
        nest = LoopRecorder(trace, timing.steps) if loops else None
        gpu = BlockRecorder(trace, figures) if threads_are_known(trace) else None

        def timed(chunk: Chunk) -> tuple[Chunk, Array, Array, Array]:
            steps, workers = clock.add(chunk)
            entries = memory.add(chunk)
            progress.add(chunk, steps, workers, entries)
            paths.add(chunk.rows, workers)
            if nest:
                nest.add(chunk, steps, workers)
            if gpu:
                gpu.add(chunk, steps, workers)
            return chunk, steps, workers, entries

        for each in ahead(map(timed, trace.rows)):
            changes.add(*each)
        self.changes, self.spots = changes.finish()
        """CHANGE rows in the order of their steps, and a SPOT for each spot."""
        spare_scales(self.changes, panels)
        self.steps, produced = progress.finish()
        """A STEP for each."""
        if trace.tasks and all(panel.exact for panel in panels):
            self._count_repeats_as_played()
        self.blocks = gpu.finish(len(self.steps)) if gpu else None
        if self.blocks:
            self.steps["bytes"] = 0  # Those are the CPU's.
            of_blocks = produced[~np.isin(produced["func"], self.blocks.in_threads)]
            produced = np.concatenate([of_blocks, self.blocks.outlines])
        regions = regions_of(produced, panels)
        self.outlines = regions[regions["end"] > regions["first"]]
        """A REGION for each Produce that lasts long enough to be seen."""
        self.strokes, self.pieces = paths.finish(regions, self.spot_of_cell)
        self.held = np.array([*filter(None, map(self._mark_held, panels))], REGION)
        """A REGION of the size of each Func's storage, where that is less than the whole Func."""
        self.nonfinite = self._first_invalid(changes.fault)
        """The step and spot of each panel's first NaN or infinity. That of the findings leads."""
        self.loop_values = nest.finish(self.steps) if nest else np.zeros((0, 0), np.int32)
        """By depth in the loop nest and by step."""
        self.last_step = len(self.steps) - 1
        self.parallel = bool((self.steps["funcs"][:, :-1] >= 0).any())

    def running(self, step: int) -> set[tuple[int, int]]:
        """The Funcs and stages that store in a step. On a GPU, loads count as the next store."""
        if self.blocks and step:
            step += int((self.steps["funcs"][step:] >= 0).any(axis=1).argmax())
        now = self.steps[step]
        return set(zip(now["funcs"].tolist(), now["stages"].tolist(), strict=True))

    @cached_property
    def stored_spots(self) -> Array:
        """The spot of each worker's last store in each step, or NOT_DRAWN."""
        cells = self.steps["cells"]
        return np.where(cells >= 0, self.spot_of_cell[cells.clip(0)], NOT_DRAWN)

    @cached_property
    def step_starts(self) -> Array:
        """Where each step's changes begin, and then where the last one's end."""
        return np.searchsorted(self.changes["step"], np.arange(len(self.steps) + 1))

    @cached_property
    def cells_per_spot(self) -> Array:
        """Those that a pure definition computes. Where it computes none, as for an input, all."""
        cells: Array = self.spots["cells"]
        drawn = self.spot_of_cell[self.spot_of_cell >= 0]
        return np.where(cells, cells, np.bincount(drawn, minlength=len(cells)))

    def _first_invalid(self, fault: list[tuple[int, int]]) -> list[tuple[int, int]]:
        given = np.flatnonzero(self.spots["shade"] == INVALID_SHADE)
        stored = self.changes[self.changes["shade"] == INVALID_SHADE]
        steps = np.concatenate([[step for step, _ in fault], np.zeros(len(given)), stored["step"]])
        places = np.concatenate([[spot for _, spot in fault], given, stored["spot"]])
        owners = np.searchsorted([panel.spots.start for panel in self.panels], places, "right")
        firsts = np.sort(np.unique(owners, return_index=True)[1])
        return [(int(steps[at]), int(places[at])) for at in firsts]

    def _count_repeats_as_played(self) -> None:
        """Of two tasks that store a point, the one that is played later is seen to repeat it."""
        pure, steps = self.changes[self.changes["pure"] > 0], self.steps
        _, first = np.unique(pure["spot"], return_index=True)
        repeats = np.bincount(pure["step"], pure["pure"], len(steps))
        repeats -= np.bincount(pure["step"][first], minlength=len(steps))
        if repeats.sum() == steps["recomputed"][-1]:  # Unless some are in Funcs that are not drawn.
            steps["recomputed"] = np.cumsum(repeats)

    def _mark_held(self, panel: Panel) -> tuple[int, ...] | None:
        """Set `held` in as many spots, from the Func's first corner, as its storage has room for.

        Returns their REGION, unless they are all or none.
        """
        func, held = panel.func, self.spots["held"][panel.spots]
        extents = held_extents(func, self.figures)
        if extents is None or extents == func.extents:
            held[:] = not func.inlined
            return None
        if panel.shape.channel is not None:  # A cell shows all its channels at once.
            extents[panel.shape.channel] = panel.channels
        axes = zip(extents, panel.steps, panel.strides, strict=True)
        offsets = [np.arange(-(-extent // step)) * stride for extent, step, stride in axes]
        spots = reduce(np.add.outer, offsets)
        held.reshape(-1, panel.element_stride)[:, spots] = True
        return func.index, NO_WORKER, 0, 0, panel.spots.start, panel.spots.start + spots.max()
