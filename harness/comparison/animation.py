"""Draws several runs side by side, on one clock."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.comparison.table import Table
from harness.runs.run import Run, with_styles
from harness.scene.style import Style, format_of

if TYPE_CHECKING:
    from harness.render.films import OnFrame

MOST_ANIMATED = 12


def write_side_by_side(
    paths: Sequence[Path],
    runs: Sequence[Run],
    table: Table,
    style: Style,
    on_frame: OnFrame | None = None,
) -> None:
    """Write each path in the format of its ending. A page also shows the table."""
    from harness.render.films import save_films
    from harness.render.player import PlayerTable, write_player
    from harness.render.side_by_side import side_by_side

    styled = with_styles(runs[:MOST_ANIMATED], style)
    traces = [(run.trace, run.figures, narrowed) for run, narrowed in styled]
    films = [path for path in paths if format_of(path) != "html"]
    save_films(films, lambda format: side_by_side(traces, style, format), on_frame)
    marked = PlayerTable(table.header, table.rows, table.best)
    for page in (path for path in paths if path not in films):
        write_player(page, [(trace, figures) for trace, figures, _ in traces], style, marked)
