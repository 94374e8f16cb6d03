"""What the last frame shows of the order of work: the stores' path, or the regions produced."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from harness.native import Array
from harness.scene.clock import NO_WORKER
from harness.scene.panels import Panel
from harness.scene.progress import ALWAYS_OUTLINED
from harness.trace.events import UPDATE
from harness.trace.model import STORE_KINDS, Trace

_STROKES_FROM, _PIECES_FROM = 10, 2  # Pixels per cell.
_MOST_ROWS = 2_000_000
_MOST_PIECES = 300
_THINNEST = 8  # Pixels. Outlines that lie closer would hide the cells.

STROKE = np.dtype([(name, "i4") for name in ("func", "start", "end", "vector", "worker")])
"""From the spot of one store to that of the next, which may be another lane of its vector."""


class PathRecorder:
    """A Func produced all at once shows its path. One produced in pieces shows the pieces."""

    def __init__(self, trace: Trace, panels: Sequence[Panel]) -> None:
        self._panels, self._gpu = panels, trace.note.gpu is not None
        roomy = (panel for panel in panels if panel.exact and panel.cell_size >= _STROKES_FROM)
        self._stroked = [panel.func.index for panel in roomy if trace.rows.length <= _MOST_ROWS]
        self._stores = [np.zeros((0, 5), np.int32)]

    def add(self, rows: Array, workers: Array) -> None:
        if not self._stroked:
            return
        stored = np.isin(rows["func"], self._stroked) & np.isin(rows["kind"], STORE_KINDS)
        stored &= (rows["cell"] >= 0) & (rows["element"] == 0)
        if self._gpu:  # Threads store at once, so a kernel has no path.
            stored &= workers == NO_WORKER
        columns = rows["func"], rows["kind"] == UPDATE, rows["lanes"] == 0, workers, rows["cell"]
        self._stores.append(np.column_stack([column[stored] for column in columns]))

    def finish(self, outlines: Array, spot_of_cell: Array) -> tuple[Array, Array]:
        """The STROKEs, and those of the outlines that the last frame keeps."""
        stores = np.concatenate(self._stores)
        strokes, pieces = [np.zeros(0, STROKE)], [outlines[:0]]
        for panel in self._panels:
            own = outlines[outlines["func"] == panel.func.index][:ALWAYS_OUTLINED]
            distinct = own[np.sort(np.unique(own[["low", "high"]], return_index=True)[1])]
            if len(distinct) <= 1:
                strokes.append(_strokes(panel, stores, spot_of_cell))
            elif len(own) < ALWAYS_OUTLINED and self._can_show(panel, distinct):
                pieces.append(distinct)
        return np.concatenate(strokes), np.concatenate(pieces)

    def _can_show(self, panel: Panel, pieces: Array) -> bool:
        """A line would hide the tiny cells that it crosses. Only a GPU's blocks are worth that."""
        roomy = self._gpu or (panel.exact and panel.cell_size >= _PIECES_FROM)
        areas = (area for ends in pieces[["low", "high"]].tolist() for area in panel.region(*ends))
        return roomy and len(pieces) < _MOST_PIECES and all(min(a[2:]) >= _THINNEST for a in areas)


def _strokes(panel: Panel, stores: Array, spot_of_cell: Array) -> Array:
    """A Func with updates shows the path of those. A path ends where its worker changes."""
    stores = stores[stores[:, 0] == panel.func.index]
    func, updated, in_vector, worker, cell = stores[stores[:, 1] == stores[:, 1].max(initial=0)].T
    spot = spot_of_cell[cell]
    spot -= (spot - panel.spots.start) % panel.channels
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
