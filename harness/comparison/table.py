"""The trade-off between schedules as one table, with the best of each column marked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from harness import wording
from harness.analysis.figure_table import OF_THE_TRACED_PART, Figure, Use, columns_for
from harness.reports.table import Column, Table

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.runs.timing import Timing

_TIME = Figure("median_seconds", "time", wording.duration, "lower")
_SPREAD = Figure("spread_seconds", "spread", wording.duration)


def _column(figure: Figure, values: Sequence[Any], best: Sequence[int] = ()) -> Column:
    return Column(figure.label, [*map(figure.spell, values)], values, figure.key, best)


def tradeoff_table(
    runs: Sequence[Figures],
    timings: Sequence[Timing | None] = (),
    matches: Sequence[bool | None] = (),
    results: Sequence[str] = (),
    fastest: Sequence[int] = (),
    use: Use = Use.COMPARISON,
) -> Table:
    """A row for each run. One that is incomplete has dashes, and a wrong one wins nothing."""
    wrong = {row for row, same in enumerate(matches) if not same}
    complete = [each if each.complete else None for each in runs]
    columns = [Column("schedule", [each.schedule or each.pipeline for each in runs])]
    if matches:
        columns.append(Column("result", results, matches, "matches"))
    if any(timings):
        winners = fastest if len(fastest) < sum(map(bool, timings)) else []
        columns.append(_column(_TIME, [each and each.median for each in timings], winners))
        columns.append(_column(_SPREAD, [each and each.spread for each in timings]))
    for figure in columns_for(use, complete):
        values = [figure.value(each) for each in complete]
        ranks = figure.surely_better and figure.key != "inlined_calls"  # Stores take their place.
        if figure.key in OF_THE_TRACED_PART:
            ranks = ranks and all(each.part_stands_for_whole is not False for each in runs)
        columns.append(_column(figure, values, figure.best_of(values, wrong) if ranks else ()))
    note = " A schedule that differs or fails wins nothing." if wrong else ""
    return Table(columns, note)
