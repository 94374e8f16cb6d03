"""Gets the kernels of a usual picture ready before they are called.

Each stage waits for the one before, so kernels that are compiled as they are met use one core.
"""

from __future__ import annotations

import json
import os
import pkgutil
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np

from harness.errors import HarnessError

USUAL_KERNELS = Path(__file__).with_name("usual_kernels.jsonl")
"""A line for each, in the order of their use: its name, and then its signature."""
_MOST_THREADS = 4  # With more, all would only wait for the longest kernel.


def preload_kernels() -> None:
    """Start on those whose modules have been imported. Nothing waits for one that goes unused."""
    lines = [json.loads(line) for line in USUAL_KERNELS.read_bytes().splitlines()]
    wanted = iter([line for line in lines if line[0].partition(":")[0] in sys.modules])

    def load() -> None:
        for name, *signature in wanted:
            with suppress(HarnessError):  # The call will report it.
                pkgutil.resolve_name(name).load(tuple(map(_part, signature)))

    for _ in range(min(os.cpu_count() or 1, _MOST_THREADS)):
        threading.Thread(target=load, daemon=True).start()


def _part(spelled: str | int) -> object:
    """Classes and records go by their names, so that a new field leaves the list as it is."""
    if not isinstance(spelled, str):
        return spelled
    return pkgutil.resolve_name(spelled) if ":" in spelled else np.dtype(spelled)
