"""Adds up the figures of a run's Funcs, and says what they show."""

from __future__ import annotations

from harness.analysis.addresses import PATTERNS
from harness.analysis.diagnoses import diagnose
from harness.analysis.diagnoses.repeats import recomputed_by
from harness.analysis.figures import Figures, FuncFigures, GpuFigures, Kernel, total
from harness.analysis.findings import describe, left_idle
from harness.analysis.warps import Occupancy, Traffic, Warps
from harness.schedule.machine_code import MachineCode
from harness.trace.model import Trace
from harness.trace.notes import GpuNote


def conclude(
    figures: Figures, trace: Trace, warps: Warps | None, code: MachineCode | None = None
) -> Figures:
    for func, own in zip(trace.funcs, figures.funcs.values(), strict=True):
        if own.recomputed is not None and func.role != "input":
            own.recomputed_by = recomputed_by(func, own.recomputed)
            own.recompute_ratio = _ratio(own.recomputed, [own])
    _add_totals(figures, trace)
    if trace.note.gpu:
        _add_gpu_figures(figures, trace, trace.note.gpu, warps)
    if code:
        _add_machine_code(figures, code)
    figures.diagnoses = diagnose(figures, trace, warps)
    figures.findings = describe(figures, trace)
    figures.remarks = [*trace.remarks, *left_idle(trace)]
    return figures


def _ratio(recomputed: int, funcs: list[FuncFigures]) -> float | None:
    pure = sum(each.calls or (each.stores or 0) - (each.updates or 0) for each in funcs)
    return 1 + recomputed / (pure - recomputed) if pure > recomputed else None


def _add_totals(figures: Figures, trace: Trace) -> None:
    traced = [each for each in figures.funcs.values() if not each.inlined]
    stored = [each for each in traced if each.role != "input"]
    figures.loads = total(each.loads for each in traced)
    if traced and all(each.vector_accesses for each in traced):
        kinds = [each.vector_accesses or {} for each in traced]
        figures.vector_accesses = {kind: sum(each[kind] for each in kinds) for kind in PATTERNS}
    if not stored:
        return
    figures.stores = total(each.stores for each in stored)
    figures.updates = total(each.updates for each in stored)
    figures.unused = total(each.unused for each in stored if each.stores != 0)
    inlined = [each for each in figures.funcs.values() if each.computes]
    computed = [*stored, *(each for each in inlined if each.points is not None)]
    figures.points = total(each.points for each in computed)
    # Halide's own trace does not show inlined Funcs, and so what they compute again.
    if any(func.note for func in trace.funcs):
        figures.inlined_calls = total(each.calls for each in inlined)
        if not any(each.may_repeat for each in inlined):
            figures.recomputed = total(each.recomputed for each in computed)
    if figures.recomputed is not None:
        figures.recompute_ratio = _ratio(figures.recomputed, computed)
    if figures.stores:
        in_vectors = sum(round((each.vector_share or 0) * (each.stores or 0)) for each in stored)
        figures.vector_share = in_vectors / figures.stores
        figures.vector_width = max(each.vector_width or 0 for each in stored)
        figures.statements = sum(each.statements or 0 for each in stored)
        figures.unrolled = max(stored, key=lambda each: each.stores or 0).unrolled


def _add_machine_code(figures: Figures, code: MachineCode) -> None:
    figures.target, figures.instructions = code.target, code.instructions
    figures.spills = code.in_hot_loops("spills")
    figures.lane_moves = code.in_hot_loops("lane_moves")
    figures.atomics = code.in_hot_loops("atomics")
    for name in code.funcs.keys() & figures.funcs.keys():
        own, compiled = figures.funcs[name], code.funcs[name]
        own.instructions, own.hot_loop = compiled.instructions, compiled.hot_loop


def _add_gpu_figures(figures: Figures, trace: Trace, note: GpuNote, warps: Warps | None) -> None:
    """In place of those that only describe a CPU. Without `warps`, only its code tells any."""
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


def _mean(traffic: list[Traffic]) -> float | None:
    accesses = sum(each.accesses for each in traffic)
    return sum(each.cost for each in traffic) / accesses if accesses else None
