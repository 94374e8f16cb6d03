"""Turns boxes of a Func's coordinates into regions of spots, which suit any arrangement."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array
from harness.scene.panels import Panel

_COMMON = [
    ("func", "i4"),
    ("worker", "i4"),
    ("first", "i4"),
    ("end", "i4"),  # The first step at which it is gone.
]
BOX = np.dtype([*_COMMON, ("box", "i4", 2 * MAX_DIMENSIONS)])
REGION = np.dtype([*_COMMON, ("low", "i4"), ("high", "i4")])
"""`low` and `high` are the spots at its corners."""


def regions_of(boxes: Array, panels: Sequence[Panel]) -> Array:
    """Boxes that no panel shows are left out."""
    regions = np.full(len(boxes), -1, REGION)
    for field, _ in _COMMON:
        regions[field] = boxes[field]
    for panel in panels:
        chosen = boxes["func"] == panel.func.index
        regions["low"][chosen], regions["high"][chosen] = panel.corners(boxes["box"][chosen])
    return regions[regions["low"] >= 0]
