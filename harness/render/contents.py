"""The index page of a recorded program's runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.figures import Figures
from harness.files import write_file
from harness.render.pages import templates
from harness.scene.style import Style
from harness.scene.theme import THEMES


def write_contents(
    folder: Path, command: str, runs: Sequence[tuple[str, Figures, list[Path]]], style: Style
) -> Path:
    """Each run is a title, its figures, and its files, which lie in `folder`."""
    listed = [
        (title, figures, {path.suffix[1:]: path.name for path in files})
        for title, figures, files in runs
    ]
    page = templates().get_template("contents.html")
    text = page.render(
        command=command, runs=listed, theme=THEMES[style.theme], size=style.frame_size
    )
    return write_file(folder / "index.html", text)
