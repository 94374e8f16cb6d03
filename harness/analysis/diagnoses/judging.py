"""Whether a fix, applied to a copy at the real size, did what its diagnosis promised."""

from __future__ import annotations

from collections.abc import Callable

from harness.analysis.costs import whole_cycles
from harness.analysis.diagnoses.gpu_limits import REFUSALS
from harness.analysis.figures import Diagnosis, Figures, FuncFigures

_Figure = Callable[[Figures, FuncFigures], float | None]
_TOLERATED = 1.05
"""Of the run's cost. A directive may only prepare for the next, as a compute level does."""
_WORTH_A_REWRITE = 0.85


def _computed(_: Figures, func: FuncFigures) -> float:
    return (func.stores or 0) + (func.calls or 0)


def _scattered(run: Figures, _: FuncFigures) -> float | None:
    accesses = run.vector_accesses
    return accesses["strided"] + accesses["gather"] if accesses else None


def _idle(run: Figures, _: FuncFigures) -> float:
    return sum(kernel.idle_share or 0 for kernel in run.kernels or ())


_FIGURES: dict[str, _Figure] = {
    **dict.fromkeys(("inlined", "unscheduled_update", "overlap", "tail"), _computed),
    **dict.fromkeys(("wide_vector", "no_slide", "wide_bounds", "discarded"), _computed),
    **dict.fromkeys(("no_fold", "not_fused"), lambda _, func: func.peak_bytes or 0),
    **dict.fromkeys(("uncoalesced", "extra_kernel"), lambda run, _: run.sectors),
    "strided": _scattered,
    **dict.fromkeys(("lane_by_lane", "one_accumulator"), lambda run, _: run.instructions),
    "scalar": lambda run, _: run.statements,
    "serial": lambda run, _: run.serial_share,
    "few_tasks": lambda run, _: -(run.parallel_tasks or 0),
    "tiny_tasks": lambda run, _: run.parallel_tasks,
    "allocation_in_loop": lambda run, _: run.allocations,
    "spills": lambda run, _: run.spills,
    "idle_threads": _idle,
    "bank_conflicts": lambda _, func: func.gpu.bank_conflict_ways if func.gpu else None,
}
"""What must go down. For any other cause, or where that is unknown, the diagnosis must be gone."""


def helps(diagnosis: Diagnosis, before: Figures, after: Figures, is_rewrite: bool) -> bool:
    figure = _FIGURES.get(diagnosis.cause, lambda *_: None)
    gone = FuncFigures("func", None, True)
    old, new = (figure(run, run.funcs.get(diagnosis.func, gone)) for run in (before, after))
    left = {(each.func, each.cause) for each in after.diagnoses}
    if (diagnosis.func, diagnosis.cause) in left if old is None or new is None else new >= old:
        return False
    if before.kernels is not None:
        others = {(each.func, each.cause) for each in before.diagnoses if each is not diagnosis}
        return all(cause not in REFUSALS for _, cause in left - others)
    most = _WORTH_A_REWRITE if is_rewrite else _TOLERATED
    by_code = None not in (before.instructions, after.instructions)
    compiles = after.target is not None or before.target is None
    return compiles and whole_cycles(after, by_code) <= most * whole_cycles(before, by_code)
