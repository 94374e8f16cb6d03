"""The pictures that stand in for a user's input. They still read at 16 by 16."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt

_Array = npt.NDArray[Any]
_Layers = list[tuple[_Array, tuple[int, int, int]]]
_LARGEST_DRAWING = 512


def sample_picture(number: int, width: int, height: int) -> _Array:
    """An RGB picture of uint8. Only exact arithmetic, so it is the same on every machine."""
    columns, rows = min(width, _LARGEST_DRAWING), min(height, _LARGEST_DRAWING)
    fine = 4 if max(columns, rows) <= 128 else 1
    x = (np.arange(columns * fine)[None, :] + 0.5) / (columns * fine)
    y = (np.arange(rows * fine)[:, None] + 0.5) / (rows * fine)
    x, y = np.broadcast_arrays(x, y)
    sky = np.stack([20 + 40 * y, 50 + 70 * y + 20 * x, 120 + 90 * y], axis=-1)
    picture = sky.astype(np.int32)
    for inside, colour in (_face, _mountains, _target)[number % 3](x, y):
        picture[inside] = colour
    picture = picture.reshape(rows, fine, columns, fine, 3).sum(axis=(1, 3)) // (fine * fine)
    small: _Array = picture.astype(np.uint8)
    return small.take(np.arange(width) * columns // width, 1)[np.arange(height) * rows // height]


def noise(seed: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> _Array:
    """Values from all of a type's range. numpy keeps a generator's raw bits the same for good."""
    bits = np.random.PCG64(seed).random_raw(math.prod(shape)).reshape(shape)
    if dtype.kind != "f":
        return np.asarray(bits & np.uint64(1) if dtype.kind == "b" else bits, dtype)
    # Infinities would hide all else, so the exponents widen from the first value to the last.
    along = np.arange(bits.size).reshape(shape) / bits.size
    reach = 2 + (np.finfo(dtype).maxexp - 5) * (along * along) * (along * along)
    sign, exponent, fraction = (
        (bits >> np.uint64(shift) & np.uint64(0xFFFFF)) / 0x100000 for shift in (0, 20, 40)
    )
    values = np.ldexp(
        np.copysign(1 + fraction, sign - 0.5), (reach * (2 * exponent - 1)).astype(int)
    )
    return np.asarray(values, dtype)


def noise_of(
    kind: str, seed: int, bits: int, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> _Array:
    if kind == "floats":
        return noise(seed, shape, dtype)
    raw = noise(seed, shape, np.dtype(np.uint64))
    values = np.empty(shape, dtype)  # Spares a second array of 64 bits.
    if kind == "integers":
        np.bitwise_and(raw, np.uint64(2**bits - 1), values, casting="unsafe")
    else:
        np.multiply(raw, 2.0**-64, values, casting="unsafe")
    return values


def _disc(x: _Array, y: _Array, centre_x: float, centre_y: float, radius: float) -> _Array:
    dx, dy = x - centre_x, y - centre_y
    inside: _Array = dx * dx + dy * dy < radius * radius
    return inside


def _face(x: _Array, y: _Array) -> _Layers:
    eyes = _disc(x, y, 0.35, 0.37, 0.075) | _disc(x, y, 0.65, 0.37, 0.075)
    smile = _disc(x, y, 0.5, 0.5, 0.3) & ~_disc(x, y, 0.5, 0.43, 0.27) & (y > 0.56)
    return [(_disc(x, y, 0.5, 0.5, 0.43), (255, 214, 64)), (eyes | smile, (70, 30, 20))]


def _mountains(x: _Array, y: _Array) -> _Layers:
    peak = y > 0.25 + 1.4 * np.abs(x - 0.36)
    return [
        (_disc(x, y, 0.77, 0.23, 0.14), (255, 225, 110)),
        (y > 0.55 + 1.1 * np.abs(x - 0.8), (40, 70, 60)),
        (peak, (150, 130, 120)),
        (peak & (y < 0.45), (250, 250, 255)),
    ]


def _target(x: _Array, y: _Array) -> _Layers:
    colours = [(250, 250, 245), (220, 50, 50)] * 2
    return [(_disc(x, y, 0.5, 0.5, 0.46 - 0.115 * ring), colours[ring]) for ring in range(4)]
