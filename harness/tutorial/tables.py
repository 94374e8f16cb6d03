"""The figures that a lesson shows, spelled out once for both the site and the Markdown."""

from __future__ import annotations

from collections.abc import Sequence

from harness import wording
from harness.analysis.figures import Figures
from harness.comparison.table import Table

_BEST = {
    "recompute_ratio": "Least repeated work",
    "peak_bytes": "Least memory",
    "cache_misses": "Fewest cache misses",
    "parallel_tasks": "Most parallel tasks",
}


def totals(figures: Figures) -> dict[str, str]:
    spelled = {
        "stores": wording.count(figures.stores),
        "inlined calls": wording.count(figures.inlined_calls),
        "loads": wording.count(figures.loads),
        "recomputed": figures.recomputed_text,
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


def winners(table: Table) -> Sequence[str]:
    return [
        f"{_BEST[column.key]}: {wording.listing([table.names[row] for row in rows])} "
        f"({column.spell(column.values[rows[0]])})."
        for column in table.columns
        if column.key in _BEST and (rows := sorted(column.best(table.wrong)))
    ]
