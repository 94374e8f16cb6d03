"""Lays the variants of a sweep of two parameters out as a grid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Grid(NamedTuple):
    schedule: str
    down: str
    across: str
    names: dict[tuple[str, str], str]
    """The variant that has each pair of values."""

    @property
    def rows(self) -> list[str]:
        return [*dict.fromkeys(row for row, _ in self.names)]

    @property
    def columns(self) -> list[str]:
        return [*dict.fromkeys(column for _, column in self.names)]


def grids_of(variants: Iterable[str]) -> Iterator[Grid]:
    """One for the last two parameters of each sweep, and for each setting of any others."""
    groups: defaultdict[tuple[str, str, str], dict[tuple[str, str], str]] = defaultdict(dict)
    for name in variants:
        if len(parts := name.rsplit(",", 2)) == 3 and "=" in parts[1] and "=" in parts[2]:
            (down, row), (across, column) = (part.split("=", 1) for part in parts[1:])
            groups[parts[0], down, across][row, column] = name
    grids = (Grid(*key, names) for key, names in groups.items())
    return (grid for grid in grids if len(grid.rows) > 1 and len(grid.columns) > 1)
