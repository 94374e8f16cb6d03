"""Reads a user's picture."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from harness.errors import BadInput
from harness.native import Array
from harness.render.opencv import cv2


def read_picture(path: Path) -> Array:
    """Rows, columns and any channels as RGB or RGBA, at the file's own depth.

    OpenCV reads it, because imageio's default reader cuts a 16-bit colour PNG to 8 bits.
    """
    data = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(data, cv2.IMREAD_UNCHANGED) if len(data) else None
    if picture is not None and picture.shape[2:] != (4,):
        # This mode applies an EXIF rotation, but would drop alpha.
        picture = cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if picture is None:
        raise BadInput(f"{path} is not a picture that can be read. Use PNG, JPEG, TIFF or .npy.")
    return picture[..., [2, 1, 0, 3][: picture.shape[2]]] if picture.ndim == 3 else picture
