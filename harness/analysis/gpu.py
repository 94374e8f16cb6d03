"""Gives a GPU schedule its own figures, in place of those that only describe a CPU."""

from __future__ import annotations

from collections.abc import Sequence

from harness.analysis.figures import Figures, GpuFigures, Kernel
from harness.analysis.warps import Occupancy, Traffic, Warps
from harness.trace.model import Trace
from harness.trace.notes import GpuNote


def add_gpu_figures(figures: Figures, trace: Trace, note: GpuNote, warps: Warps | None) -> None:
    """Without `warps`, only what Halide's own code says is known."""
    for costs in (figures, *figures.funcs.values()):
        costs.peak_heap_bytes = costs.peak_stack_bytes = costs.allocations = costs.distance = None
    figures.peak_bytes = figures.compile_seconds = figures.run_seconds = None
    if warps:
        warps.flush()
    names = {func.halide_name: func.name for func in trace.funcs}
    occupancies = warps.kernels if warps else [Occupancy()] * len(note.kernels)
    figures.kernels = [
        Kernel(
            names.get(each.func, each.func),
            each.stage,
            each.blocks and [*each.blocks],
            each.threads and [*each.threads],
            each.shared_bytes,
            (seen.slots - seen.busy) / seen.slots if seen.slots else None,
            seen.launches if warps else None,
        )
        for each, seen in zip(note.kernels, occupancies, strict=True)
    ]
    traffic = warps.traffic if warps else {}
    sectors = 0
    for func in trace.funcs:
        loads, stores = (
            [t for route, t in traffic.items() if (route.func, route.stores) == (func.index, side)]
            for side in (False, True)
        )
        if not (loads or stores or func.halide_name in note.memory):
            continue
        own = figures.funcs[func.name].gpu = GpuFigures(note.memory.get(func.halide_name, "global"))
        if worst := max(loads + stores, key=lambda each: each.worst, default=None):
            own.worst_access = [offset * func.types[0].bytes for offset in worst.worst_offsets]
        if own.memory == "global":
            own.sectors_per_load, own.sectors_per_store = _mean(loads), _mean(stores)
            sectors += sum(each.cost for each in loads + stores)
        else:
            own.bank_conflict_ways = max((each.worst for each in loads + stores), default=None)
    if warps and all(each.threads for each in note.kernels):
        figures.sectors = sectors


def _mean(traffic: Sequence[Traffic]) -> float | None:
    accesses = sum(each.accesses for each in traffic)
    return sum(each.cost for each in traffic) / accesses if accesses else None
