"""The index page of a recorded program's runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.figures import Figures
from harness.files import write_file
from harness.render.pages import templates, theme_variables
from harness.scene.code import code_blocks
from harness.scene.style import Style
from harness.trace.model import Trace


def write_contents(
    path: Path, command: str, runs: Sequence[tuple[str, Trace, Figures, list[Path]]], style: Style
) -> Path:
    """Write the page. Each run is a title, its trace and figures, and its files beside it."""
    listed = [
        (
            title,
            trace.code.caption,
            code_blocks(trace),
            figures,
            {f.suffix[1:]: f.name for f in files},
        )
        for title, trace, figures, files in runs
    ]
    page = templates().get_template("contents.html")
    text = page.render(
        command=command,
        runs=listed,
        themes=theme_variables(),
        theme=style.theme,
        size=style.frame_size,
    )
    return write_file(path, text)
