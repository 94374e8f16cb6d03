"""A pipeline as its source made it, whatever kind of source that is."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import halide as hl


@dataclass
class Defined:
    """No schedule function has touched it yet."""

    pipeline: hl.Pipeline
    source: str
    """The statements that scheduled it."""
    params: dict[str, Any] = field(default_factory=dict)
    """Those that the source took itself, with the values that it used."""
    scalars: dict[str, hl.Param] = field(default_factory=dict)
    """The inputs that it left without a value."""
    variables: dict[str, Any] = field(default_factory=dict)
    """For a schedule function to ask for."""
    ran: str | None = None
    """Its code with blanks for the lines that did not run, where that is known."""
