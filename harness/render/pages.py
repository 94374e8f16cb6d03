"""The templates of the HTML pages. Whatever goes into one is escaped."""

from __future__ import annotations

from functools import cache
from urllib.parse import quote

import jinja2

from harness import wording
from harness.scene.theme import THEMES, Colour, Theme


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
    colours = {role: colour for role, colour in vars(theme).items() if isinstance(colour[0], int)}
    inks = {f"{role}-ink": theme.ink(colours[role]) for role in ("store", "load", "waste", "text")}
    return colours | inks | {"marked": theme.marked}
