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
from harness.scene.theme import THEMES, Colour, Theme
from harness.trace.model import Trace


@cache
def templates(*packages: str) -> jinja2.Environment:
    """The templates of these packages, and the renderer's own."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [jinja2.PackageLoader(each) for each in (*packages, "harness.render")]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": wording.count,
        "ratio": wording.ratio,
        "percent": wording.percent,
        "byte_size": wording.byte_size,
        "duration": wording.duration,
        "shape": wording.shape,
        "link": quote,
    }
    return environment


def theme_variables() -> dict[str, dict[str, Colour]]:
    """What `themes.css` takes."""
    return {name: _variables(theme) for name, theme in THEMES.items()}


def _variables(theme: Theme) -> dict[str, Colour]:
    colours = theme.roles
    inks = {f"{role}-ink": theme.ink(colours[role]) for role in ("store", "load", "waste", "text")}
    return colours | inks | {"marked": theme.marked}


def write_contents(
    path: Path, command: str, runs: Sequence[tuple[str, Trace, Figures, list[Path]]], style: Style
) -> Path:
    """The index of a program's runs: each is a title, a trace, figures and the files beside it."""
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
