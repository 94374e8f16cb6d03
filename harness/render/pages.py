"""The templates of the HTML pages, which escape all text, and a recorded program's contents."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2

from harness import wording
from harness.analysis.figures import Figures
from harness.files import write_file
from harness.scene.code import code_blocks
from harness.scene.style import Style
from harness.scene.theme import THEMES, Colour
from harness.trace.model import Trace


@cache
def templates(*packages: str) -> jinja2.Environment:
    """The templates of these packages, and the renderer's own."""
    loaders = [jinja2.PackageLoader(each) for each in (*packages, "harness.render")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for spell in ("count", "ratio", "percent", "byte_size", "duration", "shape"):
        environment.filters[spell] = getattr(wording, spell)
    environment.filters["link"] = quote
    return environment


def theme_variables() -> dict[str, dict[str, Colour]]:
    """What `themes.css` takes."""
    return {
        name: {**theme.roles, "marked": theme.marked}
        | {f"{role}-ink": ink for role, ink in theme.inks.items()}
        for name, theme in THEMES.items()
    }


def write_contents(
    path: Path, command: str, runs: Sequence[tuple[str, Trace, Figures, list[Path]]], style: Style
) -> Path:
    """The index of a program's runs: each is a title, a trace, figures and the files beside it."""
    listed = []
    for title, trace, figures, files in runs:
        names = {file.suffix[1:]: file.name for file in files}
        listed.append((title, trace.code.caption, code_blocks(trace), figures, names))
    page = templates().get_template("contents.html")
    text = page.render(command=command, runs=listed, themes=theme_variables(), style=style)
    return write_file(path, text)
