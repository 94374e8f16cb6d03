"""Fills a pipeline's inputs with a sample picture or the user's own."""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import halide as hl
import numpy as np
import numpy.typing as npt

from harness import wording
from harness.errors import BadInput, TooManyPoints, unknown_name
from harness.limits import Limits
from harness.spec.buffers import numbers_of
from harness.spec.params import Picture
from harness.spec.request import SAMPLE, Filling, NoiseKind, Samples
from harness.spec.samples import noise, noise_of, sample_picture

_Array = npt.NDArray[Any]
_LUMA = np.array([77, 150, 29])  # In 256ths.
FIRST_INPUT = ""


class Frame(NamedTuple):
    """Where an input's picture or array lies. A Buffer that reaches beyond it repeats its edges."""

    mins: Sequence[int]
    extents: Sequence[int]
    least: Sequence[int] | None = None
    """If the user chose the extents: those that a sample would have had."""
    guessed: bool = False


class InputSizes(NamedTuple):
    """What `--input-size` says, by the name of each input."""

    shapes: Mapping[str, Sequence[int]] = {}
    real_size: Sequence[int] = ()
    """The size at which they hold."""
    for_picture: bool = True


class _Input(NamedTuple):
    name: str
    number: int
    buffer: hl.Buffer
    frame: Frame


@dataclass
class Supply:
    """Hands out the contents of one pipeline's inputs."""

    given: dict[str, _Array | Picture] = field(default_factory=dict)
    """The user's pictures and arrays, by the name of their input."""
    max_points: int = Limits().points
    samples: Samples = "in_order"
    aliases: dict[str, str] = field(default_factory=dict)
    sizes: InputSizes = InputSizes()  # noqa: RUF009 - immutable
    _inputs: list[_Input] = field(default_factory=list)
    _filling: Filling = SAMPLE

    @property
    def names(self) -> list[str]:
        return [each.name for each in self._inputs]

    @property
    def sampled(self) -> list[str]:
        return [each.name for each in self._inputs if self._given(each) is None]

    def array_shape(self, name: str, later: int, usual: Sequence[int]) -> list[int] | None:
        """In Halide's order, for the input that will be filled after `later` more."""
        is_first = not (self._inputs or later)
        given = self.given.get(name, self.given.get(FIRST_INPUT) if is_first else None)
        if not isinstance(given, np.ndarray):
            return None
        if given.ndim != len(usual):
            raise BadInput(
                f"The input {name} has {wording.plural(len(usual), 'dimension')}, and its array "
                f"has the numpy shape {given.shape}."
            )
        # Image libraries put the channels last.
        if given.ndim == 3 and given.shape[0] != usual[2] == given.shape[2] <= 4:
            return [given.shape[axis] for axis in (1, 0, 2)]
        return [*given.shape[::-1]]

    def fill(self, name: str, buffer: hl.Buffer, frame: Frame) -> None:
        """Schedules need different regions of an input, and must all see the same picture."""
        self._inputs.append(_Input(name, len(self._inputs), buffer, frame))
        self._write(self._inputs[-1])

    def refill(self, filling: Filling) -> None:
        """Change what the inputs hold, now and as more are made."""
        changed = dict(self._filling.bits | filling.bits) if filling != self._filling else {}
        self._filling = filling
        for each in self._inputs:
            if self._seed(each) in changed:
                self._write(each)

    def bits_for(self, kind: NoiseKind) -> dict[int, int]:
        """The width of each input that takes such noise, by its seed. A given one takes none."""
        types = {self._seed(e): e.buffer.type() for e in self._inputs if self._given(e) is None}
        return {s: t.bits() for s, t in types.items() if t.is_float() != (kind == "integers")}

    def _seed(self, each: _Input) -> int:
        name = "" if self.samples == "alike" else self.aliases.get(each.name, each.name)
        return each.number if self.samples == "in_order" else zlib.crc32(name.encode())

    def _given(self, each: _Input) -> _Array | Picture | None:
        return self.given.get(each.name, None if each.number else self.given.get(FIRST_INPUT))

    def _write(self, filled: _Input) -> None:
        dimensions = [filled.buffer.dim(axis) for axis in range(filled.buffer.dimensions())]
        with numbers_of(filled.buffer) as target:
            values = self._values(filled, target)
            for axis, each in enumerate(dimensions):
                start = each.min() - filled.frame.mins[axis]
                if start or each.extent() != filled.frame.extents[axis]:
                    taken = range(start, start + each.extent())
                    values = values.take(taken, -1 - axis, mode="clip")
            target[...] = values

    def _values(self, filled: _Input, target: _Array) -> _Array:
        name, frame, seed = filled.name, filled.frame.extents, self._seed(filled)
        given = self._given(filled)
        if given is None:
            if self.samples == "noise":
                return noise(seed, tuple(frame)[::-1], target.dtype)
            if bits := dict(self._filling.bits).get(seed):
                return noise_of(self._filling.kind, seed, bits, tuple(frame)[::-1], target.dtype)
            pixels = _sample(seed, frame)
            if self.samples == "by_name":  # There are few pictures, and no two inputs should agree.
                pixels = np.roll(pixels, seed // 3)
            return _from_pixels(pixels, target.dtype, name)
        if isinstance(given, Picture):
            return _from_pixels(_fit(given.pixels, frame, name), target.dtype, name)
        if given.shape != tuple(frame)[::-1]:
            if len(frame) == 3 and frame[2] <= 4 and given.shape == (frame[1], frame[0], frame[2]):
                return _from_numbers(given.transpose(2, 0, 1), target.dtype, name)
            raise BadInput(
                f"The array for {name} has the numpy shape {given.shape}, and must have the shape "
                f"{target.shape}. An array is never scaled: change it, or give another --size."
            )
        return _from_numbers(given, target.dtype, name)

    def check_size(self, what: str, shape: Sequence[int]) -> None:
        if math.prod(shape) > self.max_points:
            error = TooManyPoints(
                f"{what} is {wording.shape(shape)}, which is past the limit of "
                f"{self.max_points:,} points. Use a smaller size, or raise it with --max-points."
            )
            error.points = math.prod(shape)
            raise error

    def check_all_used(self) -> None:
        for name in self.given:
            if not self.names:
                raise BadInput(
                    "--input has nothing to fill: the pipeline makes no harness.image()."
                )
            if name != FIRST_INPUT and name not in self.names:
                raise unknown_name("input", name, self.names)


SUPPLY: ContextVar[Supply] = ContextVar("supply")


def image(
    name: str, type: hl.Type, shape: Sequence[int], *, interleaved: bool = False
) -> hl.ImageParam:
    """An ImageParam that holds a sample picture, or the file given as `--input`.

    `shape` is in Halide's order, width first. With `interleaved`, the last dimension is the
    innermost in memory, as the channels of an RGB file are.
    """
    if not all(isinstance(extent, int) and extent > 0 for extent in shape):
        raise BadInput(f"The shape of {name} must be positive whole numbers, not {shape!r}.")
    supply = SUPPLY.get(Supply())
    supply.check_size(f"The input {name}", shape)
    order = list(range(len(shape)))
    parameter = hl.ImageParam(type, len(shape), name)
    if interleaved:
        order = order[-1:] + order[:-1]
        parameter.dim(0).set_stride(shape[-1])
        parameter.dim(len(shape) - 1).set_stride(1)
    buffer = hl.Buffer(type, list(shape), order, f"{name}_data")
    supply.fill(name, buffer, Frame([0] * len(shape), shape))
    parameter.set(buffer)
    return parameter


def _colour_axis(shape: Sequence[int]) -> int | None:
    """Which of Halide's dimensions holds the channels, if one does."""
    if len(shape) != 3:
        return None
    return next((axis for axis in (2, 0) if shape[axis] in (3, 4)), None)


def _sample(number: int, shape: Sequence[int]) -> _Array:
    colour = _colour_axis(shape)
    plane = [extent for axis, extent in enumerate(shape) if axis != colour]
    width, height = [*plane, 1, 1][:2]
    # One row of a picture is dull, so a vector runs through the eyes.
    picture = sample_picture(number, width, height if len(plane) > 1 else 4)
    return _arrange(picture if len(plane) > 1 else picture[1:2], shape)


def _fit(given: _Array, shape: Sequence[int], name: str) -> _Array:
    """A picture, cropped to the proportions of a shape and scaled to it."""
    from PIL import Image, ImageOps

    colour = _colour_axis(shape)
    picture = np.atleast_3d(given)
    if picture.shape[2] > 4:
        raise BadInput(f"The picture for {name} has {picture.shape[2]} channels. The limit is 4.")
    width, height = [*(extent for axis, extent in enumerate(shape) if axis != colour), 1, 1][:2]
    if picture.shape[:2] != (height, width):
        planes = [Image.fromarray(plane.astype(np.float32)) for plane in picture.transpose(2, 0, 1)]
        fitted = [ImageOps.fit(each, (width, height), Image.Resampling.BILINEAR) for each in planes]
        scaled = np.dstack([np.asarray(each) for each in fitted])
        picture = (scaled if given.dtype.kind == "f" else scaled.round()).astype(given.dtype)
    return _arrange(picture, shape)


def _arrange(picture: _Array, shape: Sequence[int]) -> _Array:
    """Rows, columns and channels as the numpy view of a Buffer of this shape."""
    colour = _colour_axis(shape)
    grey = picture.shape[2] < 3
    if colour is not None:
        opaque = np.iinfo(picture.dtype).max if picture.dtype.kind in "iu" else 1
        planes = [picture[..., 0 if grey else channel] for channel in range(3)]
        if shape[colour] == 4:
            has_alpha = picture.shape[2] in (2, 4)
            planes.append(picture[..., -1] if has_alpha else np.full_like(planes[0], opaque))
        return np.stack(planes, 2 - colour)
    plane = picture[..., 0] if grey else (picture[..., :3] @ _LUMA / 256).astype(picture.dtype)
    # Further dimensions hold the picture moved along, so that slices can be told apart.
    slices = [np.roll(plane, shift, axis=1) for shift in range(math.prod(shape[2:]))]
    return np.stack(slices).reshape(tuple(shape)[::-1])


def _from_pixels(pixels: _Array, dtype: np.dtype[Any], name: str) -> _Array:
    """Pixels keep their numbers where the type can hold them, and are 0 to 1 as floats."""
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        return _from_numbers(pixels, dtype, name)
    white = np.iinfo(pixels.dtype).max
    if dtype.kind in "fb":
        levels = np.arange(white + 1)  # A table spares a large picture its copy in float64.
        table = levels / white if dtype.kind == "f" else levels > white // 2
        return np.asarray(table.astype(dtype)[pixels])
    return pixels >> max(white.bit_length() - int(np.iinfo(dtype).max).bit_length(), 0)


def _from_numbers(values: _Array, dtype: np.dtype[Any], name: str) -> _Array:
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
    if dtype.kind != "f" and not np.array_equal(converted, values):
        raise BadInput(f"The {values.dtype} array for {name} has values that {dtype} cannot hold.")
    return converted
