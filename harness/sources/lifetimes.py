"""Holds on to the Halide objects that user code makes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import halide as hl


def on_creation(kind: Any, observe: Callable[..., None]) -> None:
    """From now on, pass each new instance of a Halide class and its arguments to `observe`."""
    initialize = kind.__init__

    def initialize_and_observe(*args: Any, **kwargs: Any) -> None:
        initialize(*args, **kwargs)
        observe(*args, *kwargs.values())

    kind.__init__ = initialize_and_observe


def keep_arrays_alive(room: float = math.inf) -> None:
    """A Buffer over a numpy array lets the array go once its Python object dies, though a Func
    still reads from it. A function's local Buffers would be freed memory by the time they run.
    No more are kept once they fill `room` bytes.
    """
    kept: dict[int, object] = {}

    def keep(_: hl.Buffer, source: object = None, *__: object) -> None:
        nonlocal room
        if room > 0 and not isinstance(source, hl.Type) and id(source) not in kept:
            room -= getattr(source, "nbytes", 0)
            kept[id(source)] = source

    on_creation(hl.Buffer, keep)
