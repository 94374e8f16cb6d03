"""Turns a caller's sizes, parameters and input files into a worker's settings."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import BadInput
from harness.limits import Limits
from harness.spec.params import Picture
from harness.spec.request import Encoding, Request

if TYPE_CHECKING:
    pass


def request_of(
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    encoding: Encoding = "binary",
    limits: Limits | None = None,
) -> Request:
    """An input is a numpy array, or the path of a picture or .npy file."""
    arrays = {name: _read_input(each) for name, each in (inputs or {}).items()}
    return Request(
        None if size is None else tuple(size),
        dict(params or {}),
        arrays,
        encoding,
        limits=limits or Limits(),
    )


def _read_input(given: Any) -> Any:
    import numpy as np

    if isinstance(given, Picture):
        return given
    if not isinstance(given, str | os.PathLike):
        return np.asarray(given)
    path = Path(given).expanduser()
    try:
        if path.suffix.lower() != ".npy":
            from harness.render.pictures import read_picture

            return Picture(read_picture(path))
        array = np.load(path, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise BadInput(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error
    if getattr(array, "dtype", np.dtype(object)).kind not in "buif":
        raise BadInput(f"{path} does not hold an array of plain numbers.")
    return array
