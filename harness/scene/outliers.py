"""Keeps a few far values, such as unsigned ones that wrapped, from making a panel flat."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from harness.native import Array
from harness.scene.look import SHADES
from harness.scene.panels import Panel

_SAMPLES = 200_000
_FLAT = 2  # So few shades cannot be told apart.
_MOST_OUTLIERS = 0.1


def spare_scales(changes: Array, panels: Sequence[Panel]) -> None:
    """Where nearly all of a Func's values look alike, spread those over the shades instead.

    The rest get the darkest or the brightest.
    """
    sample = _shaded(changes[:: len(changes) // _SAMPLES + 1])
    for panel in panels:
        stride = panel.grid.element_stride
        for first in range(panel.spots.start, panel.spots.stop, stride):
            own = sample[(sample["spot"] >= first) & (sample["spot"] < first + stride)]
            usual = _usual_values(own)
            if len(usual) and (span := np.ptp(usual)) > 0:
                at = np.flatnonzero((changes["spot"] >= first) & (changes["spot"] < first + stride))
                at = at[(changes["stores"][at] > 0) & (changes["shade"][at] < SHADES)]
                shares = (changes["value"][at].astype(float) - usual.min()) / span
                changes["shade"][at] = np.rint(shares.clip(0, 1) * (SHADES - 1))


def _shaded(changes: Array) -> Array:
    """Those that store a value which their own float can hold."""
    known = (changes["shade"] < SHADES) & np.isfinite(changes["value"])
    stores: Array = changes[(changes["stores"] > 0) & known]
    return stores


def _usual_values(stores: Array) -> Array:
    """All but the outliers, if those look alike and yet vary. Otherwise none."""
    shades = stores["shade"].astype(int)
    usual = np.abs(shades - np.median(shades if len(shades) else [0])) <= _FLAT
    values: Array = stores["value"][usual].astype(float)
    flat = len(values) > (1 - _MOST_OUTLIERS) * len(shades)
    # A background of one value, with something drawn on it, is right as it is.
    varied = flat and 2 * np.count_nonzero(values == np.median(values)) < len(values)
    return values if varied else values[:0]
