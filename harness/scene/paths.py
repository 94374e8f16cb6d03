"""What the last frame shows of the order of work: the stores' path, or the regions produced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.native import Array
from harness.scene.blocks import Blocks
from harness.scene.clock import NO_WORKER, Clock, StepTimes
from harness.scene.look import STROKES_FROM
from harness.scene.panels import BOX, REGION, Panel, regions_of
from harness.trace.events import PRODUCE, UPDATE
from harness.trace.model import STORE_KINDS, Trace

_REGIONS_FROM = 2  # Pixels per cell.
_MOST_ROWS = 2_000_000
_MOST_REGIONS = 300
_THINNEST_REGION = 8  # Pixels. Outlines that lie closer would hide the cells.

STROKE = np.dtype([(name, "i4") for name in ("func", "start", "end", "vector", "worker")])
"""From the spot of one store to that of the next, which may be another lane of its vector."""


class Paths(NamedTuple):
    strokes: Array
    regions: Array


def paths_of(
    trace: Trace, panels: Sequence[Panel], spot_of_cell: Array, timing: StepTimes
) -> Paths:
    """A Func produced all at once shows its path. One produced in pieces shows the pieces."""
    strokes, regions = [np.zeros(0, STROKE)], [np.zeros(0, REGION)]
    panels = [p for p in panels if p.grid.exact and p.cell_size >= _REGIONS_FROM and p.func.stores]
    if not panels or trace.rows.length > _MOST_ROWS:
        return Paths(strokes[0], regions[0])
    clock = Clock.of(trace, timing)
    stroked = [panel.func.index for panel in panels if panel.cell_size >= STROKES_FROM]
    parts, produced = [], {panel.func.index: dict[tuple[int, ...], int]() for panel in panels}
    for chunk in trace.rows:
        rows, (_, workers) = chunk.rows, clock.add(chunk)
        placed = (rows["cell"] >= 0) & (rows["element"] == 0)
        stored = placed & np.isin(rows["func"], stroked) & np.isin(rows["kind"], STORE_KINDS)
        columns = rows["func"], rows["kind"] == UPDATE, rows["lanes"] == 0, workers, rows["cell"]
        parts.append(np.column_stack([column[stored] for column in columns]))
        starts = np.flatnonzero(placed & (rows["kind"] == PRODUCE))
        for func, boxes in produced.items():
            room = _MOST_REGIONS * (len(boxes) < _MOST_REGIONS)
            for at in starts[rows["func"][starts] == func][:room]:
                box = chunk.boxes[rows[at]["cell"] :][: 2 * rows[at]["lanes"]]
                boxes[tuple(box.tolist())] = int(workers[at])

    stores = np.concatenate(parts)
    for panel in panels:
        boxes = produced[panel.func.index]
        if len(boxes) <= 1:
            strokes.append(_strokes(panel, stores[stores[:, 0] == panel.func.index], spot_of_cell))
        elif len(boxes) < _MOST_REGIONS:
            regions.append(_pieces(panel, boxes))
    return Paths(np.concatenate(strokes), np.concatenate(regions))


def with_blocks(paths: Paths, blocks: Blocks, panels: Sequence[Panel]) -> Paths:
    """Threads store at once, so a kernel has no path. Its Func shows its blocks instead."""
    regions = [paths.regions[~np.isin(paths.regions["func"], blocks.in_threads)]]
    for panel in panels:
        own = blocks.outlines[blocks.outlines["func"] == panel.func.index]
        if 0 < len(own) < _MOST_REGIONS:
            boxes = map(tuple, own["box"].tolist())
            regions.append(_pieces(panel, dict(zip(boxes, own["worker"].tolist(), strict=True))))
    return Paths(paths.strokes[paths.strokes["worker"] == NO_WORKER], np.concatenate(regions))


def _pieces(panel: Panel, workers: dict[tuple[int, ...], int]) -> Array:
    boxes = np.zeros(len(workers), BOX)
    boxes["func"], boxes["worker"] = panel.func.index, [*workers.values()]
    for row, box in zip(boxes["box"], workers, strict=True):
        row[: len(box)] = box
    pieces = regions_of(boxes, [panel])
    areas = (
        area for low, high in pieces[["low", "high"]].tolist() for area in panel.region(low, high)
    )
    return pieces if all(min(area[2:]) >= _THINNEST_REGION for area in areas) else pieces[:0]


def _strokes(panel: Panel, stores: Array, spot_of_cell: Array) -> Array:
    """A Func with updates shows the path of those. A path ends where its worker changes."""
    func, updated, in_vector, worker, cell = stores[stores[:, 1] == stores[:, 1].max(initial=0)].T
    spot = spot_of_cell[cell]
    spot -= (spot - panel.first_spot) % panel.grid.channels
    moves = np.column_stack([func[1:], spot[:-1], spot[1:], in_vector[1:], worker[1:]])
    moves = np.unique(moves[(spot[:-1] != spot[1:]) & (worker[:-1] == worker[1:])], axis=0)
    scattered = updated.any() and _is_scatter(moves[:, 1], moves[:, 2])
    return np.ascontiguousarray(moves[: 0 if scattered else None], "i4").view(STROKE).ravel()


def _is_scatter(starts: Array, ends: Array) -> bool:
    """Loops repeat a few kinds of move, and leave most cells in one way. Stores that go where the
    data say, as into a histogram, do neither, and are no path.
    """
    commonest = np.sort(np.unique(ends - starts, return_counts=True)[1])[-4:]
    return bool(commonest.sum() < 0.8 * len(starts) or len(starts) > 2.5 * len(np.unique(starts)))
