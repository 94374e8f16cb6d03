"""Puts the player's data, styles and scripts into one file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness.analysis.figures import Figures
from harness.files import write_file
from harness.render.pages import templates
from harness.render.player.arrays import ArrayPacker
from harness.render.player.legend import views_of
from harness.render.player.payload import describe_run
from harness.render.player.playback import playbacks_of
from harness.scene.style import Style, pace_of
from harness.scene.theme import THEMES
from harness.trace.model import Trace

_HERE = Path(__file__).parent


@dataclass
class PlayerTable:
    """The table under a comparison. The first cell of a row is its heading."""

    header: list[str]
    rows: list[list[str]]
    best: set[tuple[int, int]] = field(default_factory=set)
    """The row and column of each cell to mark."""


def write_player(
    path: Path,
    runs: Sequence[tuple[Trace, Figures]],
    style: Style,
    table: PlayerTable | None = None,
) -> None:
    """Several runs share a scrubber and a clock, so that the one with more work ends later."""
    playbacks = playbacks_of(runs, style.funcs)
    scenes, columns = [each.scene for each in playbacks], ArrayPacker()
    last_step = len(scenes[0].steps) - 1
    pace = pace_of(last_step - 1, None, "html")
    themes = {name: asdict(theme) for name, theme in THEMES.items()}
    data = {
        "runs": [describe_run(playback, columns) for playback in playbacks],
        "lastStep": last_step,
        "seconds": pace.steps * pace.hundredths / 100,
        "view": style.view,
        "views": views_of(scenes),
        "themes": themes,
    }
    # The scripts only declare things, so their order does not matter.
    scripts = sorted((_HERE / "scripts").glob("*.js"))
    page = templates("harness.render.player").get_template("player.html")
    text = page.render(
        figures=scenes[0].figures,
        runs=len(runs),
        notices=list(dict.fromkeys(notice for each in playbacks for notice in each.notices)),
        table=table,
        themes=themes,
        data=data,
        columns=columns.encoded(),
        styles=(_HERE / "player.css").read_text(encoding="utf-8"),
        script="\n".join(script.read_text(encoding="utf-8") for script in scripts),
    )
    write_file(path, text.encode(errors="replace"))
