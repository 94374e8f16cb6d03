"""Enough of an output to notice a changed result, and to overlook another system's rounding."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from harness.native import Array

_BLOCKS = 32
# A few units in the last place: all that another system's `sin` or `exp` may change.
_ROUNDING = {"float16": 2e-3, "float32": 1e-6, "float64": 1e-14}


@dataclass
class Fingerprint:
    type: str
    shape: list[int]
    """In Halide's order."""
    sha256: str
    mean: float | None
    typical: float | None = None
    """For floats, as are the rest: the median size of the values that are not 0."""
    sums: list[float] | None = None
    nonfinite: str | None = None
    """A digest of where the NaNs and infinities are."""

    def matches(self, other: Fingerprint) -> bool:
        if (self.type, self.shape, self.nonfinite) != (other.type, other.shape, other.nonfinite):
            return False
        if self.sha256 == other.sha256:
            return True
        if not (self.sums and other.sums and len(self.sums) == len(other.sums)):
            return False
        allowed = _ROUNDING.get(self.type, 0)
        return math.isclose(self.typical or 0, other.typical or 0, rel_tol=allowed) and bool(
            np.allclose(self.sums, other.sums, 0, allowed)
        )


def fingerprint_of(array: Array) -> Fingerprint:
    values = array.astype(np.float64).ravel()
    finite = np.isfinite(values)
    mean = _plain((values[finite] / finite.sum()).sum()) if finite.any() else None
    found = Fingerprint(str(array.dtype), list(array.shape[::-1]), _digest(array), mean)
    if array.dtype.kind == "f":
        kinds = np.nan_to_num(values, nan=1, posinf=2, neginf=3)
        found.nonfinite = _digest(np.where(finite, 0, kinds).astype("u1"))
        values = np.where(finite, values, 0)
        found.typical = _plain(np.median(np.abs(values[values != 0]))) if values.any() else 1.0
        found.sums = _sums(values, found.typical)
    return found


def _sums(values: Array, typical: float) -> list[float]:
    """Each value counts by its logarithm, so a huge one hides no change in its neighbours.

    The weights notice values that change places. Rounding adds up as the root of their number.
    """
    with np.errstate(over="ignore"):
        logarithms = np.arcsinh(np.nan_to_num(values / typical))
    weighted = logarithms * ((8 + np.arange(values.size) % 7) / 16)
    blocks = np.array_split(weighted, min(_BLOCKS, values.size))
    return [_plain(block.sum() / math.sqrt(len(block))) for block in blocks]


def _digest(array: Array) -> str:
    return hashlib.sha256(array.astype(array.dtype.newbyteorder("<")).tobytes()).hexdigest()[:16]


def _plain(number: float) -> float:
    """JSON has no infinity."""
    return float(np.nan_to_num(number))
