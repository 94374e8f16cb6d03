"""The trade-off between schedules as one table, with the best of each column marked."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harness import wording
from harness.analysis.figure_table import Figure, Use, columns_for

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.runs.timing import Timing

_TIME = Figure("median_seconds", "time", wording.duration, "lower")
_SPREAD = Figure("spread_seconds", "spread", wording.duration)
_RESULT = Figure("matches", "result", str)
_SKIPPED_BY_INLINING = ("stores", "statements")


@dataclass(frozen=True)
class Column:
    figure: Figure
    values: Sequence[Any]
    barred: Set[int] = frozenset()
    """The rows that cannot win it."""
    winners: Sequence[int] | None = None
    """For a measurement, whose best is known only to within its noise."""
    texts: Sequence[str] = ()
    """For each row, where the value does not say enough."""

    def cell(self, row: int) -> str:
        return self.texts[row] if self.texts else self.figure.spell(self.values[row])

    def best(self) -> list[int]:
        """The rows that hold the best value. None do where all are equal."""
        if self.winners is not None:
            return [*self.winners]
        known = {row: value for row, value in enumerate(self.values) if value is not None}
        eligible = {row: value for row, value in known.items() if row not in self.barred}
        if self.figure.better is None or len(set(known.values())) < 2 or not eligible:
            return []
        pick = min if self.figure.better == "lower" else max
        best = pick(eligible.values())
        return [row for row, value in eligible.items() if value == best]


@dataclass
class Table:
    names: list[str]
    columns: list[Column]
    note: str
    """Why a row with the best figure may have no mark."""

    @property
    def header(self) -> list[str]:
        return ["schedule", *(column.figure.label for column in self.columns)]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [name, *(column.cell(row) for column in self.columns)]
            for row, name in enumerate(self.names)
        ]

    @property
    def best(self) -> set[tuple[int, int]]:
        """The row and column in `rows` of each best figure."""
        return {
            (row, at)
            for at, column in enumerate(self.columns, 1)
            if column.figure.surely_better
            for row in column.best()
        }

    def marked(self, mark: Callable[[str], str], plain: Callable[[str], str]) -> list[list[str]]:
        best = self.best
        return [
            [mark(cell) if (row, at) in best else plain(cell) for at, cell in enumerate(cells)]
            for row, cells in enumerate(self.rows)
        ]

    def markdown(self) -> str:
        rule = ["---", *["---:"] * len(self.columns)]
        rows = self.marked(lambda cell: f"**{cell}**", wording.markdown_text)
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (self.header, rule, *rows))

    def csv(self) -> str:
        """Plain numbers, and an empty cell for an unknown one."""
        text = io.StringIO()
        # Windows adds a carriage return of its own when this is printed.
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["schedule", *(column.figure.key for column in self.columns)])
        for row, name in enumerate(self.names):
            # A spreadsheet would run a name that starts like a formula.
            name = wording.printable(name)
            safe = f"'{name}" if name.lstrip()[:1] in ("=", "+", "-", "@") else name
            writer.writerow([safe, *(column.values[row] for column in self.columns)])
        return text.getvalue()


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
    calls = [math.inf if each.inlined_calls is None else each.inlined_calls for each in runs]
    inlining = {row for row, each in enumerate(calls) if each > min(calls) and complete[row]}
    barred = dict.fromkeys(_SKIPPED_BY_INLINING, wrong | inlining)
    barred["inlined_calls"] = set(range(len(runs)))
    columns = [
        Column(figure, [figure.value(each) for each in complete], barred.get(figure.key, wrong))
        for figure in columns_for(use, complete)
    ]
    if any(timings):
        winners = fastest if len(fastest) < sum(map(bool, timings)) else []
        columns[:0] = [
            Column(_TIME, [each and each.median for each in timings], winners=winners),
            Column(_SPREAD, [each and each.spread for each in timings]),
        ]
    if matches:
        columns.insert(0, Column(_RESULT, matches, texts=results))
    note = ""
    if inlining:
        counts = (each.figure.key for each in columns if each.figure.key in _SKIPPED_BY_INLINING)
        note += f" Inlining hides work, so it cannot win on {' or '.join(counts)}."
    if wrong:
        note += " A schedule that differs or fails wins nothing."
    return Table([each.schedule or each.pipeline for each in runs], columns, note)
