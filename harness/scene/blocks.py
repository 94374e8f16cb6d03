"""What a GPU schedule's blocks do at each step: where they store, and which threads idle."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness import wording
from harness.analysis.figures import Figures, Kernel
from harness.analysis.threads import IN_BLOCK, Threads
from harness.analysis.warps import WARP
from harness.native import Array
from harness.scene.panels import BOX
from harness.scene.theme import WORKERS
from harness.trace.events import LOAD, PRODUCE
from harness.trace.model import STORE_KINDS, Trace
from harness.trace.rows import Chunk

NO_GRID = -1
_MOST_THREADS = 4096  # A GPU allows far fewer, and more could not be told apart.


class ThreadGrid(NamedTuple):
    """The threads of a block in one stage."""

    title: str
    detail: str
    columns: int
    busy: str
    """For each thread, 1 if it works and 0 if it idles."""


class Blocks(NamedTuple):
    outlines: Array
    """A BOX for what each block stores of its kernel's Func."""
    grids: list[ThreadGrid]
    shown: Array
    """By step and worker: a grid, or NO_GRID. The last step has one for each of a few kernels."""
    launches: Array
    """How many have begun, by step."""
    in_threads: list[int]
    """The Funcs that each thread produces for itself."""


@dataclass
class _Phase:
    """What a block does between two barriers."""

    launch: int
    worker: int
    block: list[int]
    first: int
    last: int = 0
    func: int = 0
    threads: list[Array] = field(default_factory=list)


class BlockRecorder:
    def __init__(self, trace: Trace, figures: Figures) -> None:
        self._trace, self._kernels = trace, figures.kernels or []
        self._threads = Threads.at_the_start()
        self._phases: dict[int, _Phase] = {}
        self._spans: dict[int, tuple[int, int]] = {}
        self._stored: dict[tuple[int, int], tuple[int, Array]] = {}
        self._kernel_of: dict[int, Kernel] = {}
        self._in_threads: set[int] = set()

    def add(self, chunk: Chunk, steps: Array, workers: Array) -> None:
        rows, places = chunk.rows, self._threads.add(chunk)
        produced = (rows["kind"] == PRODUCE) & (places["depth"] > IN_BLOCK)
        self._in_threads.update(np.unique(rows["func"][produced]).tolist())
        stores = np.isin(rows["kind"], STORE_KINDS)
        working = np.flatnonzero((stores | (rows["kind"] == LOAD)) & (places["depth"] >= IN_BLOCK))
        starts = np.flatnonzero(np.diff(places["phase"][working], prepend=-1))
        for at in np.split(working, starts)[1:]:
            place, first, last = places[at[0]], int(steps[at].min()), int(steps[at].max())
            block, launch = int(place["block"]), int(place["launch"])
            new = _Phase(launch, int(workers[at[0]]), place["index"][:IN_BLOCK].tolist(), first)
            phase = self._phases.setdefault(int(place["phase"]), new)
            phase.last, phase.func = max(phase.last, last), int(places["producing"][at[-1]])
            threads = places["index"][at, IN_BLOCK:]
            differs = np.append(True, (threads[1:] != threads[:-1]).any(axis=1))
            phase.threads.append(threads[differs])
            began, ended = self._spans.get(block, (first, last))
            self._spans[block] = began, max(ended, last)
            self._add_stores(rows[at[stores[at]]], block, phase)

    def _add_stores(self, stores: Array, block: int, phase: _Phase) -> None:
        note = self._trace.note.gpu
        for func in (self._trace.funcs[each] for each in np.unique(stores["func"])):
            own = stores[(stores["func"] == func.index) & (stores["cell"] >= 0)]
            if not note or func.halide_name in note.memory or not len(own):
                continue
            for kernel in self._kernels if phase.launch not in self._kernel_of else ():
                if (kernel.func, kernel.stage) == (func.name, own[0]["stage"]):
                    self._kernel_of[phase.launch] = kernel
            points = self._trace.cells.coordinates(own["cell"], func.dimensions or 0)
            points = np.vstack([points, self._stored.get((block, func.index), (0, points[:1]))[1]])
            corners = np.array([points.min(axis=0), points.max(axis=0)])
            self._stored[block, func.index] = phase.worker, corners

    def finish(self, steps: int) -> Blocks:
        outlines = np.zeros(len(self._stored), BOX)
        for at, ((block, func), (worker, (low, high))) in enumerate(self._stored.items()):
            first, last = self._spans[block]
            outlines[["func", "worker", "first", "end"]][at] = func, worker, first, last + 1
            outlines["box"][at, : 2 * len(low)] = np.column_stack([low, high - low + 1]).ravel()

        # Of the stages that share a step, the one that began first is shown.
        phases, chosen = [*self._phases.values()], np.full((steps, WORKERS), NO_GRID)
        launches = np.zeros(steps, np.int64)
        for number, phase in reversed([*enumerate(phases)]):
            chosen[phase.first : phase.last + 1, phase.worker] = number
            launches[phase.first] = max(launches[phase.first], phase.launch)
        chosen[-1] = NO_GRID
        numbers, shown = np.unique(chosen, return_inverse=True)
        grids = [self._playing(phases[number]) for number in numbers[1:].tolist()]
        shown = shown.reshape(chosen.shape) - 1
        summary = [*self._summary(phases)]
        shown[-1, : len(summary)] = range(len(grids), len(grids) + len(summary))
        running = np.maximum.accumulate(launches)
        return Blocks(outlines, grids + summary, shown, running, sorted(self._in_threads))

    def _grid(self, phase: _Phase) -> tuple[int, str]:
        kernel = self._kernel_of.get(phase.launch)
        width, height, depth = (kernel and kernel.threads) or (0, 0, 0)
        if not 0 < width * height * depth <= _MOST_THREADS:
            return 1, ""
        z, y, x = np.concatenate(phase.threads).T
        busy = np.isin(np.arange(width * height * depth), x + width * (y + height * z))
        columns = width if width <= 2 * WARP else WARP
        return columns, "".join(np.where(busy, "1", "0"))

    def _playing(self, phase: _Phase) -> ThreadGrid:
        (columns, busy), kernel = self._grid(phase), self._kernel_of.get(phase.launch)
        block = ",".join(map(str, phase.block[::-1])).removesuffix(",0")
        idle = busy.count("0")
        name, work = self._trace.funcs[phase.func].name, f"{idle} of {len(busy)} idle"
        title = f"block {block}" + (f" of {kernel.title}" if kernel else "")
        return ThreadGrid(title, f"{work if idle else 'all busy'}: {name}", columns, busy)

    def _summary(self, phases: list[_Phase]) -> Iterator[ThreadGrid]:
        """The idlest stage of each of the idlest kernels."""
        idlest = sorted(self._kernels, key=lambda each: -(each.idle_share or 0))[:WORKERS]
        for kernel in (each for each in self._kernels if each in idlest):
            own = [each for each in phases if self._kernel_of.get(each.launch) is kernel]
            if not (own and kernel.blocks and kernel.threads):
                continue
            phase = min(own, key=lambda each: sum(map(len, each.threads)))
            blocks = wording.shape(kernel.blocks).removesuffix("×1")
            threads = wording.shape(kernel.threads).removesuffix("×1")
            detail = f"{blocks} blocks of {threads}, {wording.percent(kernel.idle_share)} idle"
            yield ThreadGrid(f"kernel {kernel.title}", detail, *self._grid(phase))
