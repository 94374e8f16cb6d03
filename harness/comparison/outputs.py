"""Whether two schedules gave the same result, and where they part if not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from harness import wording
from harness.jobs.kinds import Arrays
from harness.native import Array
from harness.spec.request import NOISES, SAMPLE, Filling
from harness.trace.model import Trace, TracedFunc

_BLOCK = 1 << 18
_NEGLIGIBLE = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-10}
_CONSTANTS = 2.0**-23  # A float32 constant brings its rounding into float64.
_AS_NEAR = 16  # One correct result may be this many times as far from the exact one as another.
_NO_DIGITS = 0.01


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
    """The schedule that gave the expected values."""
    first_func: str | None = None
    """The first Func whose traced values differ. None if on one thread none does."""
    arrays: tuple[Array, Array, Array] | None = field(default=None, repr=False)
    """The expected values, the actual ones, and where they differ."""
    cause: str = ""
    """What the search for `first_func` showed, if there was one."""
    filling: Filling = SAMPLE

    def as_json(self) -> dict[str, object]:
        hidden = ("arrays", "cause", "filling")
        shown = {name: each for name, each in vars(self).items() if name not in hidden}
        return shown | {"input": self.filling.kind}

    @property
    def _on_noise(self) -> str:
        return "" if self.filling.kind == "sample" else f" on {NOISES[self.filling.kind]}"

    @property
    def first(self) -> str:
        """The first difference, in a few words."""
        where = self.output if self.arrays is None else wording.point(self.output, self.coordinates)
        return f"{where} is {self.actual}{self._on_noise}, not {self.expected}"

    def __str__(self) -> str:
        if self.arrays is None:
            return f"{self.output} should be {self.expected}, and is {self.actual}."
        sentences = [
            f"At {wording.shape(self.size)}{self._on_noise}, {self.count:,} of {self.total:,} "
            f"values of {self.output} differ. "
            f"The first is {wording.point(self.output, self.coordinates)}: "
            f"{self.actual}, not {self.expected}.",
            self.cause,
            self._on_noise and "If your inputs never hold such values, give your own with --input.",
        ]
        return " ".join(filter(None, sentences))


def differing(expected: Array, actual: Array, tolerance: float | None) -> Array:
    """Where two arrays differ. Integers must be equal.

    Floats may differ by the tolerance, relative to the expected value plus the median one, so
    that a value which cancels to nearly 0 is not held to its own size.
    """
    unequal = np.asarray(expected != actual)
    if expected.dtype.kind != "f" or not unequal.any():
        return unequal
    tolerance = _NEGLIGIBLE[expected.dtype.name] if tolerance is None else tolerance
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
    size: Sequence[int],
    filling: Filling,
    expected: Arrays,
    actual: Arrays,
    tolerance: float | None,
    slack: float = 0,
) -> Mismatch | None:
    """Values may also differ by the absolute `slack`."""
    if expected is actual:
        return None
    actual = _named_as(expected, actual)
    for name in expected | actual:
        kinds = [_kind(outputs.get(name)) for outputs in (expected, actual)]
        if kinds[0] != kinds[1]:
            total = int(np.size(expected.get(name, 0)))
            return Mismatch([*size], name, total, total, [], kinds[0], kinds[1], first_func=name)
        wrong = np.asarray(differing(expected[name], actual[name], tolerance))
        if slack:
            with np.errstate(invalid="ignore"):
                wrong &= ~(np.abs(actual[name].astype(float) - expected[name]) <= slack)
        if wrong.any():
            first = np.unravel_index(np.argmax(wrong), wrong.shape)
            return Mismatch(
                [*size],
                name,
                int(wrong.sum()),
                wrong.size,
                [int(index) for index in first[::-1]],
                str(expected[name][first]),
                str(actual[name][first]),
                arrays=(expected[name], actual[name], wrong),
                filling=filling,
            )
    return None


def _named_as(expected: Arrays, actual: Arrays) -> Arrays:
    renamed = expected.keys() != actual.keys() and len(expected) == len(actual)
    return dict(zip(expected, actual.values(), strict=True)) if renamed else actual


def is_rounding(
    rounded: Sequence[Arrays],
    exact: Sequence[Arrays],
    filling: Filling,
    as_near: bool,
    tolerance: float | None,
) -> bool:
    """Whether two variants' outputs agree once they are computed exactly.

    With `as_near`, the second's own must also be about as near to that as the first's.
    """
    outputs = [_named_as(rounded[0], each) for each in (*rounded, *exact)]
    for name in rounded[0]:
        plain, other, plain_exact, other_exact = (each[name] for each in outputs)
        wrong = differing(plain, other, tolerance)
        apart = wrong & differing(plain_exact, other_exact, tolerance or _CONSTANTS)
        if apart.any():
            # The sine of a huge sum has no right digit in either type, so it shows nothing.
            lost = differing(plain_exact, plain, _NO_DIGITS)[apart]
            if filling.kind != "floats" or lost.mean() <= 0.5:
                return False
        elif as_near and wrong.any():
            sound = np.isfinite(plain) & np.isfinite(plain_exact)
            allowed = _AS_NEAR * _error(plain, plain_exact, sound)
            if not _error(other, other_exact, sound) <= allowed:  # A NaN is not.
                return False
    return True


def _error(rounded: Array, exact: Array, where: Array) -> float:
    return float(np.abs(rounded[where].astype(float) - exact[where]).max(initial=0))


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
