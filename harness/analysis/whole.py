"""The figures of a size that is too large to trace: those of its lowered code, and for the few
that need a trace, those of a part.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from harness.analysis.counted import add_counts
from harness.analysis.dataflow import Dataflow
from harness.analysis.figures import Figures, FuncFigures
from harness.analysis.memory import Memory, add_memory
from harness.schedule.counts import Coverage
from harness.trace.events import BEGIN_REALIZATION
from harness.trace.model import Repeats, Trace, TracedFunc
from harness.trace.rows import ROW, Chunk

_OF_THE_PART = (
    *("unused", "distance", "cache_levels"),
    *("cache_misses", "conflict_misses", "page_misses", "contended_stores"),
)


def whole_figures(whole: Trace, coverage: Mapping[str, Coverage]) -> Figures:
    """`whole` has only notes. Its Funcs are filled in as if it had run."""
    counts = whole.counts
    assert counts is not None
    figures = Figures(whole.name, whole.note.schedule, None, True, [], full_size=whole.note.size)
    memory = Memory.of(whole)
    for func in whole.funcs:
        own = figures.funcs[func.name] = FuncFigures(func.role, func.type_name, func.inlined)
        if counted := counts.funcs.get(func.halide_name):
            if func.stores is not None:
                func.stores = counted.stores
                own.stores = func.stores if counted.stores_known else None
            own.loads = func.loads if counted.loads_known else None
        covered = coverage.get(func.halide_name)
        if covered and func.role == "input":
            own.points, own.bounds = covered.points, covered.bounds
            own.recomputed = own.updates = 0
        elif covered:
            _add_coverage(own, func, covered)
            memory.add(_realization(func, covered.realized.largest))
        func.realized = True
    figures.dataflow = [replace(e, loads=None) for e in Dataflow(whole).edges(whole) or ()]
    add_memory(figures, whole, memory)
    add_counts(figures, whole, counts)
    return figures


def _add_coverage(own: FuncFigures, func: TracedFunc, coverage: Coverage) -> None:
    elements = len(func.types)
    pure, *_ = values = [each * elements for each in coverage.stage_values]
    func.bounds, func.cells = coverage.bounds, (coverage.points or 0) * elements
    if func.inlined:
        func.calls, own.calls, own.computes = pure, pure if coverage.known else None, func.computes
        own.may_repeat = func.computes and coverage.points is None
    else:
        func.stage_stores, func.largest_box = values, coverage.produced.largest
        own.updates = own.stores and (own.stores - pure if len(values) > 1 else 0)
    if coverage.points is None or (own.stores is None and not func.inlined):
        return
    own.points, own.bounds = coverage.points, coverage.bounds
    own.recomputed = max(pure - elements * coverage.pure_points, 0)
    if own.stores is None:
        return
    own.stored_again = max(own.stores - func.cells, 0)
    assert func.note is not None
    produced, realized = (elements * each.points for each in (coverage.produced, coverage.realized))
    in_tails = min(max(pure - produced, 0), own.recomputed)
    in_realization = min(max(produced - realized, 0), own.recomputed - in_tails)
    periods = map(func.note.period, func.note.args)
    narrow = any(box < period for box, period in zip(func.largest_box, periods, strict=False))
    func.repeats = Repeats(0 if narrow else in_tails, in_tails if narrow else 0, in_realization)


def _realization(func: TracedFunc, extents: list[int]) -> Chunk:
    rows = np.zeros(int(func.storage is not None and len(extents) == func.dimensions), ROW)
    rows["kind"], rows["func"] = BEGIN_REALIZATION, func.index
    return Chunk(rows, np.array([n for each in extents for n in (0, each)], np.int32), 0)


def add_part(figures: Figures, whole: Trace, measured: Figures, part: Trace) -> None:
    """Take what only a trace can give from the figures that were measured on a part."""
    assert whole.counts is not None and part.counts is not None
    figures.size, figures.cache_bytes = measured.size, measured.cache_bytes
    figures.first_nonfinite = measured.first_nonfinite
    figures.traced_share = part.counts.work / max(whole.counts.work, 1)
    caches = [level.bytes for level in measured.cache_levels or ()]
    stands = _fit(figures.peak_bytes, caches) == _fit(measured.peak_bytes, caches)
    for key in _OF_THE_PART:
        setattr(figures, key, getattr(measured, key))
    small = {func.name: func for func in part.funcs}
    for func in (func for func in whole.funcs if func.name in small):
        own, traced, other = figures.funcs[func.name], measured.funcs[func.name], small[func.name]
        for key in _OF_THE_PART:
            setattr(own, key, getattr(traced, key))
        if func.inlined and own.points is None:
            func.cells = other.cells
        if other.kept is not None:
            func.kept = math.ceil(other.kept * (func.stores or 0) / (other.stores or 1))
        if loops := whole.counts.funcs.get(func.halide_name):
            # Cutting an inner loop, or a Func until it fits a cache, changes what is reused.
            stands &= loops.inner_loop_lengths <= part.counts.funcs[other.halide_name].loop_lengths
            stands &= _fit(own.peak_bytes, caches) == _fit(traced.peak_bytes, caches)
    figures.part_stands_for_whole = stands


def _fit(held: int | None, caches: list[int]) -> int:
    return sum((held or 0) <= each for each in caches)
