"""The names that Funcs are shown under."""

from __future__ import annotations

import re
from collections.abc import Iterable


def plain_name(halide_name: str) -> str:
    """Without the `$N` that Halide adds to a name."""
    return re.sub(r"\$\d+", "", halide_name)


def plain_names(halide_names: Iterable[str]) -> dict[str, str]:
    """Each one's plain name, renumbered where those would clash."""
    groups: dict[str, list[str]] = {}
    for name in halide_names:
        groups.setdefault(plain_name(name), []).append(name)
    return {
        name: f"{plain}${rank}" if rank else plain
        for plain, names in groups.items()
        for rank, name in enumerate(sorted(names, key=lambda name: (len(name), name)))
    }
