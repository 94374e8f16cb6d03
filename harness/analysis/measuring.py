"""Runs every analysis over a trace, and decides which figures the trace can really give."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from harness.analysis.addresses import PATTERNS, Addresses
from harness.analysis.cache import DEFAULT_CACHE_BYTES, LINE_BYTES, Caches
from harness.analysis.concluding import conclude
from harness.analysis.counted import add_counts
from harness.analysis.dataflow import Dataflow
from harness.analysis.figures import CacheLevel, Costs, Figures, FuncFigures
from harness.analysis.memory import Memory, add_memory
from harness.analysis.parallelism import Parallelism, tasks_are_known
from harness.analysis.provenance import first_nonfinite
from harness.analysis.reuse import Reuse, summarize
from harness.analysis.sharing import Sharing
from harness.analysis.threads import threads_are_known
from harness.analysis.warps import Warps
from harness.analysis.work import Work
from harness.errors import BadInput
from harness.limits import MAX_CACHE_BYTES
from harness.overlap import ahead
from harness.trace.cells import CellTable
from harness.trace.model import Trace, TracedFunc
from harness.trace.rows import Chunk


def measure(trace: Trace, cache_bytes: int | None = None) -> Figures:
    """The figures of a run. The cache's size is `cache_bytes`, or the pipeline's own, or 32 KiB."""
    measurement = Measurement(trace, cache_bytes or trace.note.cache_bytes or DEFAULT_CACHE_BYTES)
    for chunk in ahead(map(measurement.count, trace.rows)):
        measurement.follow_addresses(chunk, trace.cells)
    return conclude(measurement.figures(trace), trace, measurement.warps)


class Measurement:
    """The analyses that a run allows. It needs only the run's notes to begin."""

    def __init__(self, trace: Trace, cache_bytes: int) -> None:
        if not LINE_BYTES <= cache_bytes <= MAX_CACHE_BYTES:
            raise BadInput(f"The cache must have from {LINE_BYTES} to {MAX_CACHE_BYTES:,} bytes.")
        in_order = not trace.interleaved
        placed = not any(func.unplaced for func in trace.funcs)
        extern = any(func.note and func.note.extern for func in trace.funcs)
        self._work, self._flow = Work.of(trace), Dataflow(trace)
        self._reuse = Reuse.of(trace) if in_order and placed else None
        # Only notes tell how storage is folded and laid out.
        self._memory = Memory.of(trace) if trace.memory else None
        self._addresses = Addresses.of(trace) if trace.memory and placed else None
        gpu = trace.note.gpu
        sees_warps = self._addresses and threads_are_known(trace)
        self.warps = Warps(trace, gpu) if gpu and sees_warps else None
        ordered_addresses = self._addresses and in_order and not extern and not gpu
        self._caches = Caches(trace, cache_bytes) if ordered_addresses else None
        # The hooks run tasks in turn.
        sees_tasks = tasks_are_known(trace) and (in_order or trace.note.hooked or not trace.tasks)
        self._sharing = Sharing.of(trace) if self._caches and tasks_are_known(trace) else None
        self._tasks = Parallelism.of(trace) if sees_tasks else None
        self._thread = ThreadPoolExecutor(1)

    def add(self, chunk: Chunk, cells: CellTable) -> None:
        """For a run that is still being read, whose cells change once this returns."""
        self._work = self._work.with_room(cells.size)
        self._reuse = self._reuse and self._reuse.with_room(cells.size)
        other = self._thread.submit(self.follow_addresses, chunk, cells)
        self.count(chunk)
        other.result()

    def count(self, chunk: Chunk) -> Chunk:
        """One half of the work on a chunk. It shares nothing with the other."""
        for each in (self._work, self._flow, self._memory, self._tasks):
            if each:
                each.add(chunk)
        if self._reuse and self._addresses:
            self._reuse.add(chunk)
        return chunk

    def follow_addresses(self, chunk: Chunk, cells: CellTable) -> None:
        if self._addresses:
            offsets = self._addresses.add(chunk, cells)
            if self._caches:
                self._caches.add(chunk, offsets)
            if self._sharing:
                self._sharing.add(chunk, offsets)
            if self.warps:
                self.warps.add(chunk, offsets)
        elif self._reuse:
            self._reuse.add(chunk)

    def figures(self, trace: Trace) -> Figures:
        """Once all the rows are in. They still lack what `conclude` adds."""
        self._thread.shutdown()
        self._caches = self._caches if trace.lanes_known else None
        note, points = trace.note, self._work.points(trace)
        figures = Figures(trace.name, note.schedule, note.size, not trace.gaps, trace.gaps)
        for func in trace.funcs:
            own = figures.funcs[func.name] = FuncFigures(func.role, func.type_name, func.inlined)
            if func.inlined:
                _add_evaluations(own, func, self._work, points[func.index])
                continue
            _add_work(own, func, self._work, points[func.index])
            self._add_locality(own, func.index)
            if self._reuse and func.stores and func.loads is not None and not func.lanes_unknown:
                _add_reuse(own, func, self._reuse, whole=not trace.gaps)
            if self._tasks and func.note and func.stores:
                _add_tasks(own, func, self._tasks)

        self._add_locality(figures, slice(None))
        if self._reuse and trace.lanes_known:
            figures.distance = summarize(self._reuse.distances.sum(axis=0))
        if self._memory:
            add_memory(figures, trace, self._memory)
        if self._caches:
            figures.cache_bytes = self._caches.sizes[0]
        if tasks_are_known(trace):
            figures.parallel_tasks = trace.tasks
        if tasks := self._tasks:
            figures.task_balance, figures.serial_share = tasks.balance, tasks.serial_share
            figures.work_per_task = tasks.work_per_task
        figures.first_nonfinite = first_nonfinite(trace)
        figures.dataflow = self._flow.edges(trace)
        if trace.counts and not trace.gaps:
            add_counts(figures, trace, trace.counts)
        figures.identical_runs = note.identical_runs
        if times := note.times:
            figures.compile_seconds, figures.run_seconds = times.compile_seconds, times.run_seconds
        return figures

    def _add_locality(self, costs: Costs, funcs: int | slice) -> None:
        if self._addresses:
            counts = self._addresses.patterns[funcs].reshape(-1, len(PATTERNS)).sum(axis=0)
            costs.vector_accesses = dict(zip(PATTERNS, counts.tolist(), strict=True))
        if self._caches:
            misses = [int(level.misses[funcs].sum()) for level in self._caches.levels]
            costs.cache_misses = misses[0]
            costs.conflict_misses = int(self._caches.conflicts[funcs].sum())
            costs.page_misses = int(self._caches.pages.misses[funcs].sum())
            if self._sharing:
                costs.contended_stores = int(self._sharing.stores[funcs].sum())
            costs.cache_levels = [*map(CacheLevel, self._caches.sizes, misses)]


def _add_tasks(own: FuncFigures, func: TracedFunc, tasks: Parallelism) -> None:
    loops, own.parallel_tasks, work, own.serial_stores = tasks.funcs[func.index].tolist()
    if own.parallel_tasks:
        own.work_per_task = work / own.parallel_tasks
        own.tasks_per_loop = own.parallel_tasks / loops


def _add_work(own: FuncFigures, func: TracedFunc, work: Work, points: int) -> None:
    counts = work.counts[func.index]
    own.stores, own.loads = func.stores, func.loads
    if func.stores:
        own.vector_share = int(counts["vector_stores"]) / func.stores
        own.vector_width, own.statements = int(counts["width"]), int(counts["statements"])
        own.unrolled = func.note.unrolled if func.note else None
    if func.unplaced or (func.role == "input" and func.loads is None):
        return
    own.bounds = func.bounds
    if func.stores is None:
        return
    own.points, own.stored_again = points, func.stores - int(counts["stored_cells"])
    if func.staged or func.role == "input":
        own.recomputed, own.updates = int(counts["recomputed"]), int(counts["updates"])


def _add_evaluations(own: FuncFigures, func: TracedFunc, work: Work, points: int) -> None:
    own.calls, own.computes = func.calls, func.computes
    own.may_repeat = func.computes and getattr(func.note, "may_repeat", False)
    counts = work.counts[func.index]
    # Format 1 has calls and no evaluations.
    if func.calls == counts["first"] + counts["recomputed"] and not func.unplaced:
        own.points, own.bounds, own.recomputed = points, func.bounds, int(counts["recomputed"])


def _add_reuse(own: FuncFigures, func: TracedFunc, reuse: Reuse, whole: bool) -> None:
    own.distance = summarize(reuse.distances[func.index])
    # A cut trace lacks the loads to come.
    if whole and func.stores is not None:
        for_the_caller = int(reuse.standing[func.index]) if func.role == "output" else 0
        own.unused = func.stores - int(reuse.used[func.index]) - for_the_caller
