"""Turns a comparison into its chart, its difference pictures and the report on its page."""

from __future__ import annotations

import base64
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import imageio.v3 as imageio

from harness import wording
from harness.analysis.figure_table import FIGURES
from harness.comparison.verdict import ComparedRun, fastest, ranked, verdict
from harness.native import Array
from harness.render.charts import Bar, Chart, draw_difference, func_colours
from harness.render.pages import templates
from harness.reports.table import Column, Table
from harness.scene.style import Style
from harness.scene.theme import THEMES, Colour, contrast

_DETAILS = [FIGURES[key] for key in ("peak_bytes", "recompute_ratio")]
_MOST_PICTURES = 6


def chart_of(runs: Sequence[ComparedRun], conditions: str) -> Chart:
    """Those that differ or fail come first, so that no sweep is long enough to hide them."""
    timed, winners = any(run.timing for run in runs), fastest(runs)
    spell: Callable[[float], str] = wording.duration if timed else lambda n: wording.count(round(n))
    bars = [_bar(run, timed, spell) for run in runs]
    best = min((timing.median for _, timing in ranked(runs)), default=0)
    for bar, run in zip(bars, runs, strict=True):
        if run in winners:
            bar.status = "fastest"
        elif timed and bar.value and best and not bar.status:
            bar.label += f"  {bar.value / best:.3g}×"
        if run.refused_size:
            bar.label += f"  {run.result}"
    bars.sort(key=lambda bar: (bar.status not in ("differs", "failed"), bar.value or math.inf))
    return Chart(
        runs[0].variant.pipeline,
        verdict(runs),
        conditions,
        "time for one run" if timed else "statements executed",
        spell,
        bars,
        [figure.label for figure in _DETAILS],
    )


def _bar(run: ComparedRun, timed: bool, spell: Callable[[float], str]) -> Bar:
    if run.error and not run.mismatch:
        return Bar(run.name, None, "failed", f"failed: {str(run.error).splitlines()[0]}")
    value = (run.timing.median if run.timing else None) if timed else run.counts.statements
    label = wording.UNKNOWN if value is None else spell(value)
    return Bar(
        run.name,
        value,
        "" if run.matches else "differs",
        label if run.matches else f"{label}, {'differs' if run.mismatch else run.result}",
        run.timing.quartiles if run.timing else None,
        run.counts.time_shares,
        [figure.text(run.counts) for figure in _DETAILS],
    )


def difference_of(run: ComparedRun, style: Style) -> Array | None:
    if not (run.mismatch and run.mismatch.arrays):
        return None
    title = f"{run.name} differs from {run.mismatch.reference}"
    return draw_difference(title, str(run.mismatch), run.mismatch.arrays, style)


def report_of(
    runs: Sequence[ComparedRun], table: Table, conditions: str, notes: list[str], style: Style
) -> str:
    """The HTML that goes above the player."""
    chart = chart_of(runs, conditions)
    wrong = [run for run in runs if run.mismatch and run.mismatch.arrays][:_MOST_PICTURES]
    pictures = {run.name: difference_of(run, style) for run in wrong}
    bars = {bar.name: bar for bar in chart.bars}
    return (
        templates()
        .get_template("report.html")
        .render(
            runs=runs,
            notes=notes,
            fastest=fastest(runs),
            table=table,
            chart=chart,
            row_classes=[_row_class(run, bars[run.name]) for run in runs],
            bars=bars,
            colours={name: func_colours(theme) for name, theme in THEMES.items()},
            shares=_time_by_func(chart),
            grids=[*_grids_of(run.name for run in runs)],
            heat=_heat(chart),
            pictures={name: _as_png(each) for name, each in pictures.items() if each is not None},
        )
    )


def _row_class(run: ComparedRun, bar: Bar) -> str:
    return f"{bar.status} refuses" if run.refused_size else bar.status


def _time_by_func(chart: Chart) -> Table:
    bars = [bar for bar in chart.bars if bar.shares and bar.value]
    columns = [Column("schedule", [bar.name for bar in bars])]
    for name in dict.fromkeys(name for bar in bars for name in bar.shares if bar.shares[name]):
        shares = [bar.shares.get(name) for bar in bars]
        seconds = [
            share and share * (bar.value or 0) for bar, share in zip(bars, shares, strict=True)
        ]
        cells = [
            wording.UNKNOWN
            if share is None
            else f"{wording.duration(time)}, {wording.percent(share)}"
            for time, share in zip(seconds, shares, strict=True)
        ]
        columns.append(Column(name, cells, seconds))
    return Table(columns)


class _SweepGrid(NamedTuple):
    """The variants of a sweep of two parameters."""

    schedule: str
    down: str
    across: str
    names: dict[tuple[str, str], str]
    """The variant that has each pair of values."""

    @property
    def rows(self) -> list[str]:
        return [*dict.fromkeys(row for row, _ in self.names)]

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(column for _, column in self.names)]


def _grids_of(variants: Iterable[str]) -> Iterator[_SweepGrid]:
    """One for the last two parameters of each sweep, and for each setting of any others."""
    groups: defaultdict[tuple[str, str, str], dict[tuple[str, str], str]] = defaultdict(dict)
    for name in variants:
        if len(parts := name.rsplit(",", 2)) == 3 and "=" in parts[1] and "=" in parts[2]:
            (down, row), (across, column) = (part.split("=", 1) for part in parts[1:])
            groups[parts[0], down, across][row, column] = name
    grids = (_SweepGrid(*key, names) for key, names in groups.items())
    return (grid for grid in grids if len(grid.rows) > 1 and len(grid.columns) > 1)


def _heat(chart: Chart) -> dict[str, tuple[Colour, Colour]]:
    """A background and an ink for each sound schedule. The best is the brightest."""
    theme = THEMES["dark"]
    sound = (bar for bar in chart.bars if bar.status != "differs")
    levels = {bar.name: math.log(bar.value) for bar in sound if bar.value}
    least, most = min(levels.values(), default=0), max(levels.values(), default=0)
    span = max(most - least, math.log(2))  # Noise alone must not fill the whole scale.
    fills = {name: theme.heat_at(1 - (level - least) / span) for name, level in levels.items()}
    return {
        name: (fill, max(theme.text, theme.background, key=lambda ink: contrast(ink, fill)))
        for name, fill in fills.items()
    }


def _as_png(picture: Array) -> str:
    return base64.b64encode(imageio.imwrite("<bytes>", picture, extension=".png")).decode()
