"""The trade-off between schedules as one table, with the best of each column marked."""

from __future__ import annotations

from collections.abc import Sequence, Set

from harness.analysis.figure_table import OF_THE_TRACED_PART, Use, columns_for
from harness.analysis.figures import Figures
from harness.reports.table import Column, Table


def tradeoff_table(
    runs: Sequence[Figures], use: Use = Use.COMPARISON, wrong: Set[int] = frozenset()
) -> Table:
    """A row for each run. One that is incomplete has dashes, and a `wrong` one wins nothing."""
    complete = [each if each.complete else None for each in runs]
    columns = [Column("schedule", [each.schedule or each.pipeline for each in runs])]
    for figure in columns_for(use, complete):
        ranks = figure.surely_better and figure.key != "inlined_calls"  # Stores take their place.
        if figure.key in OF_THE_TRACED_PART:
            ranks = ranks and all(each.part_stands_for_whole is not False for each in runs)
        values = [figure.value(each) for each in complete]
        best = figure.best_of(values, wrong) if ranks else ()
        columns.append(Column(figure.label, [*map(figure.spell, values)], values, figure.key, best))
    return Table(columns, " A schedule that differs or fails wins nothing." if wrong else "")
