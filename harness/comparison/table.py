"""The trade-off between schedules as one table, with the best of each column marked."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from harness import wording

if TYPE_CHECKING:
    from harness.analysis.figures import Figures


@dataclass(frozen=True)
class Timing:
    """Seconds for one untraced run, on all cores."""

    size: list[int]
    median: float
    spread: float
    """The interquartile range."""
    runs: int


class Column(NamedTuple):
    key: str
    title: str
    spell: Callable[[Any], str]
    values: list[Any]
    pick: Callable[[list[Any]], Any] | None = min
    barred: frozenset[int] = frozenset()
    """The rows that cannot win it."""

    def best(self, excluded: set[int]) -> set[int]:
        """The rows that hold the best value. None do where all are equal."""
        known = {row: value for row, value in enumerate(self.values) if value is not None}
        if self.pick is None or len(set(known.values())) < 2:
            return set()
        known = {row: value for row, value in known.items() if row not in excluded | self.barred}
        return {row for row, value in known.items() if value == self.pick([*known.values()])}


@dataclass
class Table:
    names: list[str]
    columns: list[Column]
    wrong: set[int]
    """The rows whose result differs from the first's."""

    @property
    def header(self) -> list[str]:
        return ["schedule", *(column.title for column in self.columns)]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [name, *(column.spell(column.values[row]) for column in self.columns)]
            for row, name in enumerate(self.names)
        ]

    @property
    def best(self) -> set[tuple[int, int]]:
        """The row and column in `rows` of each best figure."""
        columns = enumerate(self.columns, 1)
        return {(row, at) for at, column in columns for row in column.best(self.wrong)}

    @property
    def note(self) -> str:
        """Why a row with the best figure may have no mark."""
        notes = {
            " Inlining hides work, so it cannot win on stores.": self.columns[0].barred,
            " A schedule that differs or fails wins nothing.": self.wrong,
        }
        return "".join(note for note, rows in notes.items() if rows)

    def marked(self, mark: Callable[[str], str], plain: Callable[[str], str]) -> list[list[str]]:
        best = self.best
        return [
            [(mark if (row, at) in best else plain)(cell) for at, cell in enumerate(cells)]
            for row, cells in enumerate(self.rows)
        ]

    def markdown(self) -> str:
        rule = ["---", *["---:"] * len(self.columns)]
        rows = self.marked(lambda cell: f"**{cell}**", wording.markdown_text)
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (self.header, rule, *rows))

    def csv(self) -> str:
        """Plain numbers, and an empty cell for an unknown one."""
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["schedule", *(column.key for column in self.columns)])
        for row, name in enumerate(self.names):
            # A spreadsheet would run a name that starts like a formula.
            name = wording.printable(name)
            safe = f"'{name}" if name.lstrip()[:1] in ("=", "+", "-", "@") else name
            writer.writerow([safe, *(column.values[row] for column in self.columns)])
        return text.getvalue()


def recompute_ratios(runs: Sequence[Figures], census: Figures | None) -> list[float | None]:
    """Values computed per point, inlined Funcs included.

    One trace cannot tell how many points an inlined Func has, but a run that stores it can.
    """
    points: dict[str, int] = {}
    for figures in filter(None, [*runs, census]):
        for name, own in figures.funcs.items():
            if own.stores and own.recomputed is not None and own.updates is not None:
                first_stores = own.stores - own.recomputed - own.updates
                points[name] = min(points.get(name, first_stores), first_stores)

    def ratio(figures: Figures) -> float | None:
        computed = needed = 0
        for name, own in figures.funcs.items():
            if own.may_repeat or (own.computes and name in points):
                if own.calls is None or name not in points:
                    return None
                computed, needed = computed + own.calls, needed + min(points[name], own.calls)
            elif own.stores:
                if own.recomputed is None or own.updates is None:
                    return None
                computed += own.stores - own.updates
                needed += own.stores - own.updates - own.recomputed
        return computed / needed if needed else None

    return [ratio(figures) for figures in runs]


def tradeoff_table(
    runs: Sequence[Figures],
    timings: Sequence[Timing | None] = (),
    matches: Sequence[bool | None] = (),
    census: Figures | None = None,
) -> Table:
    """A row for each run. One that is incomplete has dashes, and a wrong one wins nothing."""

    def column(key: str, title: str, spell: Callable[[Any], str], pick: Any = min) -> Column:
        values = [getattr(each, key) if each.complete else None for each in runs]
        return Column(key, title, spell, values, pick)

    whole = [each for each in runs if each.complete]
    ratios = dict(zip(map(id, whole), recompute_ratios(whole, census), strict=True))
    # Inlining hides work from the stores, so it must not win by those.
    calls = [math.inf if each.inlined_calls is None else each.inlined_calls for each in runs]
    hiding = frozenset(row for row, each in enumerate(calls) if each > min(calls))
    columns = [
        column("stores", "stores", wording.count)._replace(barred=hiding),
        column("inlined_calls", "inlined calls", wording.count, None),
        column("loads", "loads", wording.count),
        Column("recompute_ratio", "recompute", wording.ratio, [ratios.get(id(r)) for r in runs]),
        column("peak_bytes", "peak memory", wording.byte_size),
        column("cache_misses", "cache misses", wording.count),
        column("parallel_tasks", "tasks", wording.count, max),
    ]
    if not any(columns[1].values):
        del columns[1]
    if any(timings):
        medians = [each and each.median for each in timings]
        spreads = [each and each.spread for each in timings]
        columns.append(Column("median_seconds", "time", wording.duration, medians))
        columns.append(Column("spread_seconds", "spread", wording.duration, spreads, None))
    if matches:
        words = {True: "same", False: "DIFFERS", None: "failed"}
        columns.append(Column("matches", "result", words.__getitem__, list(matches), None))
    wrong = {row for row, same in enumerate(matches) if not same}
    return Table([each.schedule or each.pipeline for each in runs], columns, wrong)
