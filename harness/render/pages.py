"""The templates of the HTML pages. Whatever goes into one is escaped."""

from __future__ import annotations

from functools import cache
from urllib.parse import quote

import jinja2

from harness import wording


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
