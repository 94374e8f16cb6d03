"""What the last frame shows of the order of work: the stores' path, or the regions produced."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.native import Array
from harness.scene.clock import Clock
from harness.scene.geometry import Rect
from harness.scene.layout import Layout, Panel
from harness.trace.events import PRODUCE, UPDATE
from harness.trace.model import STORE_KINDS, Trace

_REGIONS_FROM, _STROKES_FROM = 4, 12  # Pixels per cell.
_MOST_ROWS = 2_000_000
_MOST_REGIONS = 300
_THINNEST_REGION = 6  # Pixels. Outlines that lie closer would hide the cells.


class Stroke(NamedTuple):
    """From the spot of one store to that of the next."""

    panel: int
    start: int
    end: int
    in_vector: bool
    worker: int


@dataclass
class Paths:
    strokes: list[Stroke] = field(default_factory=list)
    regions: list[tuple[Rect, int]] = field(default_factory=list)
    """The pixels of each region that a Func was produced in, and its worker."""


def paths_of(trace: Trace, layout: Layout, spot_of_cell: Array) -> Paths:
    """A Func produced all at once shows its path. One produced in pieces shows the pieces."""
    paths = Paths()
    panels = [
        (number, panel)
        for number, panel in enumerate(layout.panels)
        if panel.grid.exact and panel.cell_size >= _REGIONS_FROM and trace.funcs[panel.func].stores
    ]
    if not panels or trace.rows.length > _MOST_ROWS:
        return paths
    clock, funcs = Clock.of(trace, by_work=False), [panel.func for _, panel in panels]
    parts, regions = [], {func: dict[tuple[int, ...], int]() for func in funcs}
    for chunk in trace.rows:
        rows, (_, workers) = chunk.rows, clock.add(chunk)
        drawn = np.isin(rows["func"], funcs) & (rows["cell"] >= 0) & (rows["element"] == 0)
        stored = drawn & np.isin(rows["kind"], STORE_KINDS)
        columns = rows["func"], rows["kind"] == UPDATE, rows["lanes"] == 0, workers, rows["cell"]
        parts.append(np.column_stack([column[stored] for column in columns]))
        for func, boxes in regions.items():
            produced = np.flatnonzero(drawn & (rows["kind"] == PRODUCE) & (rows["func"] == func))
            for at in produced[:_MOST_REGIONS] if len(boxes) < _MOST_REGIONS else ():
                box = chunk.boxes[rows[at]["cell"] :][: 2 * rows[at]["lanes"]]
                boxes[tuple(box.tolist())] = int(workers[at])

    stores = np.concatenate(parts)
    for number, panel in panels:
        boxes = regions[panel.func]
        if len(boxes) <= 1 and panel.cell_size >= _STROKES_FROM:
            paths.strokes += _strokes(
                number, panel, stores[stores[:, 0] == panel.func], spot_of_cell
            )
        elif 1 < len(boxes) < _MOST_REGIONS:
            areas = [(area, worker) for box, worker in boxes.items() for area in panel.region(box)]
            if all(min(area.width, area.height) >= _THINNEST_REGION for area, _ in areas):
                paths.regions += areas
    return paths


def _strokes(number: int, panel: Panel, stores: Array, spot_of_cell: Array) -> list[Stroke]:
    """A Func with updates shows the path of those. A path ends where its worker changes."""
    _, _, in_vector, worker, cell = stores[stores[:, 1] == stores[:, 1].max(initial=0)].T
    spot = spot_of_cell[cell]
    spot -= (spot - panel.first_spot) % panel.grid.channels
    moves = np.column_stack([spot[:-1], spot[1:], in_vector[1:], worker[1:]])
    moves = np.unique(moves[(spot[:-1] != spot[1:]) & (worker[:-1] == worker[1:])], axis=0)
    # A scatter, as into a histogram, goes from everywhere to everywhere: that is no path.
    if len(moves) > 2.5 * len(np.unique(spot)):
        return []
    return [
        Stroke(number, start, end, bool(lanes), worker)
        for start, end, lanes, worker in moves.tolist()
    ]
