"""A run as a sequence of rows: one per value loaded or stored, and one per other event."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.native import Array, inline
from harness.trace import events as kinds

ROW = np.dtype(
    {
        "names": [
            *("value", "real", "cell", "func", "lanes"),
            *("kind", "element", "stage", "again", "copy"),
        ],
        "formats": ["i8", "f8", "i4", "u2", "u2", "u1", "u1", "u1", "u1", "u1"],
        "offsets": [0, 0, 8, 12, 14, 16, 17, 18, 18, 19],
    }
)
"""`real` is `value` seen as a float. The kind gives the other fields their meaning:

| kind | cell | lanes | value |
| --- | --- | --- | --- |
| a load, store or evaluation | its cell | the vector's width in its first row, then 0 | the value |
| realization, Produce, Consume | where its box starts in `boxes` | dimensions | |
| BEGIN_TASK | the loop's min | | the loop's extent |
| ALLOCATE, FREE (format 1) | the block's number | | bytes |

A store's `stage` is 0 for the pure definition, 1 for the first update, and so on. In its place a
load has how often the untraced code makes it `again`. Where each lane of a vector has storage of
its own, `copy` is the lane.
"""


class Chunk(NamedTuple):
    rows: Array
    boxes: Array
    """A min and an extent for each dimension."""
    start: int
    """How many rows came before these."""


@inline
def is_store(kind: int) -> bool:
    return kind in (kinds.STORE, kinds.RECOMPUTE, kinds.UPDATE)


@inline
def is_read(kind: int) -> bool:
    """Whether the row hands on a value that was there already."""
    return kind in (kinds.LOAD, kinds.SHARED)


@inline
def is_evaluation(kind: int) -> bool:
    return kind in (kinds.EVALUATE, kinds.RE_EVALUATE)


@inline
def as_float(value: int, real: float, code: int) -> float:
    """A value of any type as a float. An unknown value is NaN."""
    if code == kinds.FLOAT or value == kinds.UNKNOWN_VALUE:
        return real
    return value + 2.0**64 if code == kinds.UINT and value < 0 else float(value)
