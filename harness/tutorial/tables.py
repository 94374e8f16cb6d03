"""The figures that a lesson shows, spelled out once for both the site and the Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from harness import wording
from harness.analysis.figure_table import FIGURES, Use, table_of
from harness.analysis.figures import Figures, FuncFigures
from harness.comparison.table import tradeoff_table
from harness.reports.table import Table


def comparison_of(runs: Sequence[Figures], only_used: bool) -> Table:
    """`only_used` drops a figure that is zero throughout: the course may not have come to it."""
    real = any(each.full_size for each in runs)
    table = tradeoff_table(runs, use=Use.REAL_LESSON | Use.LESSON if real else Use.LESSON)
    table.columns = [
        each for each in table.columns if any(each.values or each.cells) or not only_used
    ]
    return table


def totals(figures: Figures, comparison: Table) -> Table:
    """One schedule's row of the comparison, without its name."""
    return Table([FIGURES[each.key].column([figures]) for each in comparison.columns[1:]])


def per_func(figures: Figures) -> Table:
    funcs = [*figures.funcs.values()]
    return table_of(
        Use.LESSON_FUNCS, funcs, {"Func": [*figures.funcs], "kept": [*map(_kept, funcs)]}
    )


def _kept(func: FuncFigures) -> str:
    if func.inlined:
        return "inlined" if func.calls is None else f"inlined: {wording.count(func.calls)} calls"
    if func.role != "func":
        return func.role
    if func.storage is None:
        return wording.UNKNOWN
    return f"{wording.shape(func.storage)}, {wording.byte_size(func.peak_bytes)}"


def conditions(figures: Figures) -> str:
    """What the figures were measured under."""
    cache = f", with a simulated cache of {wording.byte_size(figures.cache_bytes)}"
    size = wording.shape(figures.size or ())
    return f"Counted at a size of {size}{cache if figures.cache_bytes else ''}."


def winners(table: Table) -> list[str]:
    """A sentence on the best schedule for each figure that has a word for it."""
    sentences = []
    for column in table.columns[1:]:
        figure = FIGURES[column.key]
        if figure.best and (rows := figure.best_of(column.values or ())):
            names = wording.listing([table.names[row] for row in rows])
            sentences.append(f"{figure.best}: {names} ({column.cells[rows[0]]}).")
    return sentences
