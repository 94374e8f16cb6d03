"""Draws several runs side by side, on one clock."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.reports.table import Table
from harness.runs.run import Run, with_styles
from harness.scene.style import Style, format_of

if TYPE_CHECKING:
    from harness.render.films import OnFrame

MOST_ANIMATED = 12


def write_side_by_side(
    paths: Sequence[Path],
    runs: Sequence[Run],
    table: Table | None,
    style: Style,
    on_frame: OnFrame | None = None,
    seconds: Mapping[Any, float] | None = None,
    report: str = "",
) -> None:
    """Write each path in the format of its ending. A page also shows the table or the report.

    If every run has its `seconds`, a film has them finish in that order.
    """
    from harness.render.films import save_films
    from harness.render.player import write_player
    from harness.render.side_by_side import side_by_side

    styled = with_styles(runs[:MOST_ANIMATED], style)
    traces = [(run.trace, run.figures, narrowed) for run, narrowed in styled]
    films = [path for path in paths if format_of(path) != "html"]
    times = [seconds.get(run, 0) if seconds else 0 for run, _ in styled]
    measured = times if all(times) else None
    pairs, codes = [each[:2] for each in traces], [run.real for run, _ in styled]
    with ThreadPoolExecutor(1) as thread:
        pages = thread.map(
            lambda page: write_player(page, pairs, style, table, report, codes),
            [path for path in paths if path not in films],
        )
        save_films(films, lambda format: side_by_side(traces, style, format, measured), on_frame)
        list(pages)
