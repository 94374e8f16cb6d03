"""A pipeline as its source made it, whatever kind of source that is."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import halide as hl

from harness.schedule.calls import Observed


@dataclass
class Defined:
    """No schedule function has touched it yet."""

    pipeline: hl.Pipeline
    params: dict[str, Any] = field(default_factory=dict)
    """Those that the source took itself, with the values that it used."""
    scalars: dict[str, hl.Param] = field(default_factory=dict)
    """The inputs that it left without a value."""
    variables: dict[str, Any] = field(default_factory=dict)
    """For a schedule function to ask for."""
    frame: FrameType | None = None
    """That of the Python function which made it."""
    observed: Observed = Observed()  # noqa: RUF009 - immutable
    """What was seen of any other source."""
