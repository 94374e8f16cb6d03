"""The figures that a lesson shows, spelled out once for both the site and the Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from harness import wording
from harness.analysis.figure_table import Use, columns_for
from harness.analysis.figures import Figures, FuncFigures
from harness.comparison.table import Table, tradeoff_table


def table_of(runs: Sequence[Figures], only_used: bool) -> Table:
    """`only_used` drops a figure that is zero throughout: the course may not have come to it."""
    real = any(each.full_size for each in runs)
    table = tradeoff_table(runs, use=Use.REAL_LESSON | Use.LESSON if real else Use.LESSON)
    table.columns = [each for each in table.columns if any(each.values) or not only_used]
    return table


def totals(figures: Figures, table: Table) -> dict[str, str]:
    return {column.figure.label: column.figure.text(figures) for column in table.columns}


def per_func(figures: Figures) -> list[list[str]]:
    """The header, then a row for each Func and input."""
    columns = columns_for(Use.LESSON_FUNCS, figures.funcs.values())
    rows = [["Func", "kept", *(figure.label for figure in columns)]]
    for name, func in figures.funcs.items():
        rows.append([name, _kept(func), *(figure.text(func) for figure in columns)])
    return rows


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
    for column in table.columns:
        figure, rows = column.figure, column.best()
        if figure.best and rows:
            names = wording.listing([table.names[row] for row in rows])
            sentences.append(f"{figure.best}: {names} ({figure.spell(column.values[rows[0]])}).")
    return sentences
