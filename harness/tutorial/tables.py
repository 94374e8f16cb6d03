"""The figures that a lesson shows, spelled out once for both the site and the Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from harness import wording
from harness.analysis.figures import Figures
from harness.comparison.table import Table, tradeoff_table

_BEST = {
    "recompute_ratio": "Least repeated work",
    "peak_bytes": "Least memory",
    "cache_misses": "Fewest cache misses",
    "parallel_tasks": "Most parallel tasks",
}


def totals(figures: Figures) -> dict[str, str]:
    # What an inlined Func computes again cannot be counted, and is not 0.
    recomputed = None if figures.recompute_ratio is None else figures.recomputed
    spelled = {
        "stores": wording.count(figures.stores),
        "inlined calls": wording.count(figures.inlined_calls),
        "loads": wording.count(figures.loads),
        "recomputed": wording.count(recomputed),
        "peak memory": wording.byte_size(figures.peak_bytes),
        "cache misses": wording.count(figures.cache_misses),
        "in vectors": wording.percent(figures.vector_share),
        "tasks": wording.count(figures.parallel_tasks),
    }
    if figures.inlined_calls == 0:
        del spelled["inlined calls"]
    return spelled


def per_func(figures: Figures) -> list[list[str]]:
    """The header, then a row for each Func and input."""
    rows = [["Func", "kept", "stores", "loads", "recomputed", "updates", "cache misses"]]
    for name, own in figures.funcs.items():
        if own.inlined:
            kept = "inlined" + ("" if own.calls is None else f": {wording.count(own.calls)} calls")
        elif own.role == "func" and own.storage is not None:
            kept = f"{wording.shape(own.storage)}, {wording.byte_size(own.peak_bytes)}"
        else:
            kept = wording.UNKNOWN if own.role == "func" else own.role
        counts = own.stores, own.loads, own.recomputed, own.updates, own.cache_misses
        rows.append([name, kept, *map(wording.count, counts)])
    return rows


def conditions(figures: Figures) -> str:
    """What the figures were measured under."""
    return (
        f"Traced at a size of {wording.shape(figures.size or ())}, with a simulated cache of "
        f"{wording.byte_size(figures.cache_bytes)}."
    )


def comparison(runs: Sequence[Figures]) -> Table:
    """Where inlining hides work from the stores and loads, no schedule wins by those."""
    table = tradeoff_table(runs)
    if len({figures.inlined_calls for figures in runs}) > 1:
        table.columns = [
            each._replace(pick=None) if each.key in ("stores", "loads") else each
            for each in table.columns
        ]
    return table


def winners(table: Table) -> Sequence[str]:
    return [
        f"{_BEST[column.key]}: {wording.listing([table.names[row] for row in rows])} "
        f"({column.spell(column.values[rows[0]])})."
        for column in table.columns
        if column.key in _BEST and (rows := sorted(column.best(table.wrong)))
    ]
