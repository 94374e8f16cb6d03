"""The names that Funcs are shown under."""

from __future__ import annotations

import re
from collections.abc import Iterable


def plain_names(halide_names: Iterable[str]) -> dict[str, str]:
    """Drop the `$N` that Halide adds to a name, and renumber the names that would then clash."""
    groups: dict[str, list[str]] = {}
    for name in halide_names:
        groups.setdefault(re.sub(r"\$\d+", "", name), []).append(name)
    return {
        name: f"{plain}${rank}" if rank else plain
        for plain, names in groups.items()
        for rank, name in enumerate(sorted(names, key=lambda name: (len(name), name)))
    }
