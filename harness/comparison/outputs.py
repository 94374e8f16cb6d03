"""Whether two schedules gave the same result, and where they part if not."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from harness import wording
from harness.comparison.rounding import LEAST_TOLERANCE
from harness.native import Array
from harness.trace.model import Trace, TracedFunc

_BLOCK = 1 << 18


@dataclass
class Mismatch:
    size: list[int]
    output: str
    count: int
    total: int
    coordinates: list[int]
    """The first that differs, in Halide's order."""
    expected: str
    actual: str
    reference: str = ""
    """The schedule that gave the expected values: the first that runs at this size."""
    first_func: str | None = None
    """The first Func whose traced values differ. None if on one thread none does."""
    arrays: tuple[Array, Array, Array] | None = field(default=None, repr=False)
    """The expected values, the actual ones, and where they differ."""
    traced: bool = True
    """False if tracing at this size failed or was too large, so that `first_func` is unknown."""

    def as_json(self) -> dict[str, object]:
        return {
            name: value for name, value in vars(self).items() if name not in ("arrays", "traced")
        }

    @property
    def first(self) -> str:
        """The first difference, in a few words."""
        where = self.output if self.arrays is None else wording.point(self.output, self.coordinates)
        return f"{where} is {self.actual}, not {self.expected}"

    def __str__(self) -> str:
        cause = f"The first Func whose values diverge is {self.first_func}."
        if not self.traced:
            cause = "They could not be traced at this size to find the first Func that diverges."
        elif self.first_func is None:
            cause = "Traced on one thread no Func's values diverge, which points to a race."
        if self.arrays is None:
            return f"{self.output} should be {self.expected}, and is {self.actual}."
        if self.arrays[0].dtype.kind == "f":
            cause += " Where a schedule regroups a sum, --tolerance allows for more rounding."
        return (
            f"At {wording.shape(self.size)}, {self.count:,} of {self.total:,} values of "
            f"{self.output} differ. The first is {wording.point(self.output, self.coordinates)}: "
            f"{self.actual}, not {self.expected}. {cause}"
        )


def differing(expected: Array, actual: Array, tolerance: float | None) -> Array:
    """Where two arrays differ. Integers must be equal.

    Floats may differ by the tolerance, relative to the expected value plus the median one, so
    that a value which cancels to nearly 0 is not held to its own size.
    """
    if expected.dtype.kind != "f":
        unequal: Array = expected != actual
        return unequal
    tolerance = LEAST_TOLERANCE[expected.dtype.name] if tolerance is None else tolerance
    finite = np.abs(expected[np.isfinite(expected)])
    typical = (
        float(np.partition(finite, finite.size // 2)[finite.size // 2]) if finite.size else 0.0
    )
    # In blocks, since a real output in float64 and its temporaries would take hundreds of MiB.
    blocks = (np.array_split(each.ravel(), each.size // _BLOCK + 1) for each in (actual, expected))
    with np.errstate(invalid="ignore", over="ignore"):
        close = [
            np.isclose(own.astype(float), other.astype(float), tolerance, tolerance * typical, True)
            for own, other in zip(*blocks, strict=True)
        ]
    return ~np.concatenate(close).reshape(expected.shape)


def first_mismatch(
    size: list[int], expected: dict[str, Array], actual: dict[str, Array], tolerance: float | None
) -> Mismatch | None:
    if expected.keys() != actual.keys() and len(expected) == len(actual):  # They were renamed.
        actual = dict(zip(expected, actual.values(), strict=True))
    for name in expected | actual:
        kinds = [_kind(outputs.get(name)) for outputs in (expected, actual)]
        if kinds[0] != kinds[1]:
            total = int(np.size(expected.get(name, 0)))
            return Mismatch(size, name, total, total, [], kinds[0], kinds[1], first_func=name)
        wrong = np.asarray(differing(expected[name], actual[name], tolerance))
        if wrong.any():
            first = np.unravel_index(np.argmax(wrong), wrong.shape)
            return Mismatch(
                size,
                name,
                int(wrong.sum()),
                wrong.size,
                [int(index) for index in first[::-1]],
                str(expected[name][first]),
                str(actual[name][first]),
                arrays=(expected[name], actual[name], wrong),
            )
    return None


def _kind(array: Array | None) -> str:
    return "absent" if array is None else f"{array.dtype} {wording.shape(array.shape[::-1])}"


def first_divergence(expected: Trace, actual: Trace, tolerance: float | None) -> str | None:
    """The first Func, producers first, that ends up with other values at points that both use."""
    theirs = {func.name: func for func in expected.funcs if func.stores or func.calls}
    for func in (each for each in actual.funcs if each.stores or each.calls):
        other = theirs.get(func.name)
        if not other or (other.types, other.dimensions) != (func.types, func.dimensions):
            continue
        for element in range(len(func.types)):
            points, values = _final_values(expected, other, element)
            own_points, own_values = _final_values(actual, func, element)
            _, at, own_at = np.intersect1d(points, own_points, True, True)
            if differing(values[at], own_values[own_at], tolerance).any():
                return func.name
    return None


def _final_values(trace: Trace, func: TracedFunc, element: int) -> tuple[Array, Array]:
    """Points that nothing loads are left out of a producer: a tail may hold anything."""
    stores = trace.stores(func.name, element)
    points, last = np.unique(_as_keys(stores.coordinates)[::-1], return_index=True)
    values = stores.values[::-1][last]
    if func.role == "output" or func.inlined:
        return points, values
    used = np.isin(points, _as_keys(trace.loads(func.name, element).coordinates))
    return points[used], values[used]


def _as_keys(coordinates: Array) -> Array:
    padded = np.pad(coordinates, [(0, 0), (0, 1)]).astype(np.int32)  # A scalar has no coordinates.
    return padded.view(f"V{padded.shape[1] * 4}").ravel()
