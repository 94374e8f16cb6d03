"""The traced figures of a lesson: in its tables, and in its prose, which is held to them.

`{tiled.stores}` is a figure of a schedule, and `{tiled.blur_x.stores}` one of a Func in it. A line
such as `::: tiled.stores > sliding.stores` is not shown: it states what the words around it rest
on, and stops the build if that is no longer so.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

from harness import wording
from harness.analysis.figure_table import FIGURES, Figure, Use, figures_for, table_of
from harness.analysis.figures import Figures, FuncFigures
from harness.analysis.warps import BANKS, SECTOR_BYTES, WARP, WORD_BYTES
from harness.comparison.table import tradeoff_table
from harness.errors import PipelineFailed
from harness.reports.table import Table

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_CLAIM = re.compile(r"^::: (.*)\n?", re.M)
_CONSTANTS = {"warp": WARP, "sector": SECTOR_BYTES, "banks": BANKS, "word": WORD_BYTES}
_RELATIONS = {"<": operator.lt, "==": operator.eq, ">": operator.gt}


def filled(text: str, runs: Mapping[str, Figures]) -> str:
    for claim in _CLAIM.findall(text):
        terms = claim.split()
        values = [int(term) if term.isdigit() else _look_up(term, runs)[1] for term in terms[::2]]
        for left, relation, right in zip(values, terms[1::2], values[1:], strict=False):
            if not _RELATIONS[relation](left, right):
                raise PipelineFailed(f"The lesson says that {claim}, but the trace has {values}.")

    def spell(placeholder: re.Match[str]) -> str:
        if placeholder[1] in _CONSTANTS:
            return str(_CONSTANTS[placeholder[1]])
        figure, value = _look_up(placeholder[1], runs)
        return figure.spell(value).replace(" ", "\N{NO-BREAK SPACE}")

    return _PLACEHOLDER.sub(spell, _CLAIM.sub("", text).strip())


def _look_up(path: str, runs: Mapping[str, Figures]) -> tuple[Figure, Any]:
    """The figure that `schedule.key` or `schedule.func.key` names, and its value."""
    schedule, _, key = path.partition(".")
    func, _, func_key = key.partition(".")
    figures: object = runs.get(schedule)
    if func_key and schedule in runs and func in runs[schedule].funcs:
        figures, key = runs[schedule].funcs[func], func_key
    figure = Figure(key, key, wording.count) if key.startswith("hot_loop.") else FIGURES.get(key)
    if figure is None or (value := figure.value(figures)) is None:
        raise PipelineFailed(f"The lesson asks for {path}, which the trace does not give.")
    return figure, value


def comparison_of(runs: Sequence[Figures], prose: str, only_used: bool) -> Table:
    """The usual figures, and any others of the real size that the prose quotes.

    `only_used` drops a figure that is zero throughout: the course may not have come to it.
    """
    real = Use.REAL_LESSON | Use.REAL if any(each.full_size for each in runs) else Use.NOWHERE
    table = tradeoff_table(runs, use=Use.LESSON | real)
    keys = {figure.key for figure in figures_for(Use.LESSON | Use.REAL_LESSON)}
    keys |= {path.partition(".")[2] for path in _PLACEHOLDER.findall(prose)}
    names, *columns = table.columns
    shown = (each for each in columns if any(each.values or ()) or not only_used)
    table.columns = [names, *(each for each in shown if each.key in keys)]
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
