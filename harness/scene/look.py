"""Every colour and measure with which cells are painted, in films and in the player alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.native import Array
from harness.scene.theme import Colour, Theme, mix

SHADES = 253
"""A value's place in its Func's range is a shade below this. The rest mean:"""
UNKNOWN_SHADE, INVALID_SHADE, EMPTY_SHADE = 253, 254, 255

SHAPES_FROM = 6
"""Cells of this many pixels have grid lines, and shapes as well as colours."""
NUMBERS_FROM = 40

_REPEATS = np.arange(32) / 4


class Look(NamedTuple):
    """Colours are 0xRRGGBB, shares of a mixture are in 256ths, and sizes are in pixels."""

    shades: Array
    heat: Array
    workers: Array
    background: int
    empty: int
    text: int
    muted: int
    line: int
    store: int
    load: int
    waste: int
    invalid: int
    held: int
    work: int
    """The ink of a Func's share of the work."""
    glows: Array
    """The strength of a store or a load, in each step until it has faded."""
    repeat_tints: Array
    """For a small cell, by the quarters of a time that each of its points was computed again."""
    repeat_marks: Array
    """Likewise, how far along a large cell's side the mark in its corner reaches."""
    freed: int = 64
    """What is left of a value's colour once its storage is gone."""
    not_held: int = 132
    """The same on the last frame, outside the part of a Func that is held at once."""
    no_figure: int = 90
    """The same in a view that has no figure for the cell."""
    worker_tint: int = 44
    task_tint: int = 230
    shapes_from: int = SHAPES_FROM
    numbers_from: int = NUMBERS_FROM


def look_of(theme: Theme) -> Look:
    shades = [mix(theme.low, theme.high, shade / (SHADES - 1)) for shade in range(SHADES)]
    shades += [mix(theme.low, theme.high, 0.25), theme.invalid, theme.empty]
    growth = np.log2(1 + _REPEATS)
    return Look(
        shades=np.array([*map(_packed, shades)]),
        heat=np.array([_packed(theme.heat_at(level / 255)) for level in range(256)]),
        workers=np.array([*map(_packed, theme.workers)]),
        work=_packed(theme.inks["store"]),
        glows=np.array([256, 128, 64]),
        repeat_tints=((44 + 20 * growth) * (_REPEATS > 0)).astype(np.int64),
        repeat_marks=((84 + 30 * growth) * (_REPEATS > 0)).astype(np.int64),
        **{role: _packed(colour) for role, colour in theme.roles.items() if role in Look._fields},
    )


def _packed(colour: Colour) -> int:
    return colour[0] << 16 | colour[1] << 8 | colour[2]
