"""Reads a user's picture with the numbers that it holds."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import imagecodecs
import imageio.v3 as imageio
import numpy as np
import numpy.typing as npt
from PIL import Image

from harness.errors import BadInput

_Array = npt.NDArray[Any]
_PNG_DEPTH_BYTE = 24
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # TIFF's PhotometricInterpretation.
_SEPARATE_PLANES = 2


def read_picture(path: Path) -> _Array:
    """Upright rows and columns of grey or RGB, with any alpha last, at the file's own depth."""
    data = path.read_bytes()
    try:
        # Pillow, which imageio reads with by default, cuts channels to 8 bits.
        if imagecodecs.png_check(data) and data[_PNG_DEPTH_BYTE] > 8:
            tags = imageio.immeta(data, plugin="pillow", exclude_applied=False)
            return _upright(imagecodecs.png_decode(data), tags)
        if imagecodecs.tiff_check(data):
            tags = imageio.immeta(data, plugin="tifffile", index=0, page=0)
            if np.max(tags.get("BitsPerSample", 1)) > 8:
                return _deep_tiff(data, tags)
        return _shallow(data)
    except (OSError, ValueError, LookupError, RuntimeError, Image.DecompressionBombError) as error:
        raise BadInput(
            f"{path} is not a picture that can be read. Use PNG, JPEG, TIFF or .npy. ({error})"
        ) from error


def _shallow(data: bytes) -> _Array:
    tags = imageio.immeta(data, plugin="pillow")
    mode = tags["mode"]
    if mode == "I":  # Grey of 16 bits, in a format such as PGM.
        return imageio.imread(data, plugin="pillow", index=0).astype(np.uint16)
    colours = "L" if mode in ("1", "L", "LA") else "RGB"
    alpha = "A" if "transparency" in tags or mode in ("LA", "PA", "RGBA") else ""
    with imageio.imopen(data, "r", plugin="pillow") as file:
        options: dict[str, Any] = {"mode": colours + alpha}
        pixels = file.read(index=0, **options)
        # Pillow has by now turned a TIFF, and dropped its tag.
        return _upright(pixels, file.metadata(index=0, exclude_applied=False))


def _deep_tiff(data: bytes, tags: dict[str, Any]) -> _Array:
    colours = tags.get("PhotometricInterpretation", _BLACK_IS_ZERO)
    if colours not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
        raise ValueError("Past 8 bits, a TIFF must be grey or RGB.")
    pixels = imageio.imread(data, plugin="tifffile", index=0, page=0)
    if pixels.ndim == 3 and tags.get("PlanarConfiguration") == _SEPARATE_PLANES:
        pixels = np.moveaxis(pixels, 0, -1)
    if colours == _WHITE_IS_ZERO and pixels.dtype.kind == "u":
        np.atleast_3d(pixels)[..., 0] ^= np.iinfo(pixels.dtype).max
    return _upright(pixels, tags)


def _upright(pixels: _Array, tags: dict[str, Any]) -> _Array:
    """Turn and mirror a picture as its EXIF orientation says."""
    orientation = tags.get("Orientation")
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels
