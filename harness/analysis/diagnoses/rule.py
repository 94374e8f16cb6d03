"""How a cause is declared: as one function of a Func, with the name of that cause."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from harness.analysis.diagnoses.evidence import FuncEvidence
from harness.analysis.figures import Figures, FuncFigures
from harness.schedule.editing import Calls

COSTLY_SHARE = 0.1


class Found(NamedTuple):
    text: str
    share: float
    """About how much of the run's cost is wasted."""
    fix: Calls | None = None
    """Made on a `draft`. On a CPU, the tuner's moves stand in for one that is missing or fails."""
    blames: FuncEvidence | None = None
    """If not the Func that the rule was asked about."""
    explains: Sequence[FuncEvidence] = ()
    """Whatever else is found about these Funcs follows from this, and is left out."""


Find = Callable[[FuncEvidence], Iterator[Found]]
Figure = Callable[[Figures, FuncFigures], float | None]
"""Of a run, or of the Func that was blamed in it."""


class Rule(NamedTuple):
    find: Find
    lowers: Figure
    is_fatal: bool


def rule(lowers: Figure = lambda *_: None, is_fatal: bool = False) -> Callable[[Find], Rule]:
    """A fix must bring down the figure that it `lowers`, or where that is unknown, end the cause.
    A cause `is_fatal` if the pipeline cannot run with it.
    """
    return lambda find: Rule(find, lowers, is_fatal)


def values_computed(_: Figures, func: FuncFigures) -> int:
    return (func.stores or 0) + (func.calls or 0)


def bytes_held(_: Figures, func: FuncFigures) -> int:
    return func.peak_bytes or 0
