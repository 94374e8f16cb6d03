"""How far a float result may move when a schedule adds the same terms in another order."""

from __future__ import annotations

from harness.jobs.kinds import Realized
from harness.runs.run import Run

_SIGNIFICAND_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
LEAST_TOLERANCE = {"bfloat16": 1e-2, "float16": 1e-2, "float32": 1e-5, "float64": 1e-10}
_MOST_TOLERANCE = 0.25  # Results that are further apart are different, whatever the cause.


def regrouping_tolerance(outcome: Realized) -> float | None:
    """The tolerance for a pipeline's float sums, or None if it has none.

    Each of n additions rounds a partial sum, of half the total on average. So the total may be
    off by n/2 roundings, and `differing` allows about twice the tolerance.
    """
    if not outcome.float_reductions:
        return None
    rounding = sum(
        each.terms / 4 * 2.0 ** -_SIGNIFICAND_BITS[each.type] for each in outcome.float_reductions
    )
    least = max(LEAST_TOLERANCE[type] for type in outcome.float_types)
    return min(max(rounding, least), _MOST_TOLERANCE)


def adds_the_same_terms(reference: Run, run: Run) -> bool:
    """False where the traces show that more than the order of a sum may have changed."""
    if _allows_races(reference) or _allows_races(run):
        return False
    expected, actual = _additions(reference), _additions(run)
    return expected is None or actual is None or expected == actual


def _allows_races(run: Run) -> bool:
    return any(func.note and func.note.races for func in run.trace.funcs)


def _additions(run: Run) -> int | None:
    """The updates of float Funcs less their first stores, or None if some were wasted.

    `rfactor` leaves this number alone: each partial sum is started once and merged once.
    """
    additions = 0
    for func in run.figures.funcs.values():
        if "float" in (func.type or "") and func.updates != 0 and func.stores:
            if func.updates is None or func.recomputed != 0 or func.unused != 0:
                return None
            first_stores = func.stores - func.updates
            additions += func.updates - first_stores
    return additions if run.figures.complete else None
