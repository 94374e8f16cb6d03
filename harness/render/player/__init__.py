"""The player: one file with a run's data, and the styles and scripts that draw it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.figures import Figures
from harness.files import write_file
from harness.render.pages import templates, theme_variables
from harness.render.player.payload import encoded, page_data
from harness.render.player.playback import playbacks_of
from harness.reports.table import Table
from harness.scene.style import Style
from harness.schedule.machine_code import MachineCode
from harness.trace.model import Trace

_HERE = Path(__file__).parent


def write_player(
    path: Path,
    runs: Sequence[tuple[Trace, Figures]],
    style: Style,
    table: Table | None = None,
    report: str = "",
    codes: Sequence[MachineCode | Figures | None] = (),
) -> None:
    write_file(path, player_page(runs, style, table, report, codes))


def player_page(
    runs: Sequence[tuple[Trace, Figures]],
    style: Style,
    table: Table | None = None,
    report: str = "",
    codes: Sequence[MachineCode | Figures | None] = (),
) -> bytes:
    """Several runs share a scrubber and a clock, so that the one with more work ends later.

    `report` is HTML to go above them. `codes` has each one's hot loops, at the real size.
    """
    playbacks = playbacks_of(runs, style)
    data, json_offset = encoded(page_data(playbacks, codes, style))
    # The scripts only declare things, so their order does not matter.
    scripts = sorted((_HERE / "scripts").glob("*.js"))
    page = templates("harness.render.player").get_template("player.html")
    text = page.render(
        figures=runs[0][1],
        runs=len(runs),
        notices=list(dict.fromkeys(notice for each in playbacks for notice in each.notices)),
        table=table,
        report=report,
        themes=theme_variables(),
        data=data,
        json_offset=json_offset,
        styles=(_HERE / "player.css").read_text(encoding="utf-8"),
        script="\n".join(script.read_text(encoding="utf-8") for script in scripts),
    )
    return text.encode(errors="replace")
