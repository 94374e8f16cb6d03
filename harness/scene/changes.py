"""Replays a trace into what happens to each spot at each step of an animation."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.analysis.reuse import LastStores, follow
from harness.analysis.storage import allocated_extents, lanes_with_storage
from harness.limits import MAX_DIMENSIONS, MAX_TUPLE_ELEMENTS
from harness.native import Array, Record, inline, kernel, widen, with_room
from harness.scene.clock import NO_WORKER
from harness.scene.look import EMPTY_SHADE, INVALID_SHADE, SHADES, UNKNOWN_SHADE
from harness.scene.panels import NOT_DRAWN, Panel
from harness.trace.cells import CellTable, coordinate_of, func_and_element
from harness.trace.events import (
    BEGIN_REALIZATION,
    END_REALIZATION,
    EVALUATE,
    LOAD,
    STORE,
    UNKNOWN_VALUE,
    UPDATE,
)
from harness.trace.model import Trace, TracedFunc
from harness.trace.rows import Chunk, as_float, is_evaluation, is_store

CHANGE = np.dtype(
    [
        ("spot", "i4"),
        ("value", "f4"),  # The last one stored, as are its shade and worker.
        ("step", "u2"),
        ("loads", "u2"),
        ("stores", "u2"),  # Or evaluations, of an inlined Func.
        ("pure", "u2"),  # Those of the stores that a pure definition made.
        ("live", "i2"),  # Cells that got storage, less those that lost it.
        ("shade", "u1"),
        ("worker", "i1"),
        ("reuse", "u1"),  # The binary digits of the longest wait between a store and these loads.
    ]
)

SPOT = np.dtype(
    [
        ("cells", "i4"),  # How many cells of it a pure definition ever stores.
        ("value", "f4"),
        ("shade", "u1"),  # At the start. Only an input's is not EMPTY_SHADE.
        ("held", "?"),  # The last frame shows it as part of what is held at once.
    ],
    align=True,
)

_FUNC = np.dtype(
    [
        ("given", "?"),  # Its values are there from the start.
        ("transient", "?"),
        ("infinities", "f8", 2),  # Those that it spells out, as the start of a maximum, or 0.
        ("realizations", "i8"),
        ("newest", "i8"),  # The head of the list of its cells that have storage.
        ("dimensions", "i8"),
        ("slots", "i8"),  # Where its folded storage starts among the occupants, or -1.
        ("elements", "i8"),
        ("moduli", "i8", MAX_DIMENSIONS),
        ("codes", "u1", MAX_TUPLE_ELEMENTS),
        ("least", "f8", MAX_TUPLE_ELEMENTS),
        ("gain", "f8", MAX_TUPLE_ELEMENTS),
    ],
    align=True,
)
_UNLISTED, _LIVE, _OVERWRITTEN = range(3)
_NONE = -1
_FULL = 32_000
_SAMPLES = 200_000
_FLAT = 2  # So few shades cannot be told apart.
_MOST_OUTLIERS = 0.1


class Replay(NamedTuple):
    cells: CellTable
    spot_of_cell: Array
    funcs: Array
    spots: Array
    latest: Array
    """For each spot: its newest change."""
    status: Array
    older: Array
    """For each cell with storage: the next in its Func's list."""
    occupants: Array
    """For each place in folded storage: the cell that it holds."""
    last_stores: LastStores
    counts: Array
    """Changes so far, and cells in the lists."""
    invalid_cells: Array
    """Whether each cell holds NaN or infinity."""
    invalid_counts: Array
    """For each spot: how many of its cells do. One is enough to show."""


class ChangeRecorder:
    """Merges all that happens to a spot within a step into one change."""

    def __init__(self, trace: Trace, spot_of_cell: Array, spots: int, reuse: bool) -> None:
        funcs, slots = np.zeros(len(trace.funcs), _FUNC), 0
        for func, state in zip(trace.funcs, funcs, strict=True):
            _describe(func, state)
            moduli = _moduli(func)
            if state["transient"] and moduli:
                state["slots"], state["moduli"][: len(moduli)] = slots, moduli
                slots += math.prod(moduli) * len(func.types)
        self._fault_row = sys.maxsize if trace.first_nonfinite is None else trace.first_nonfinite
        self.fault: list[tuple[int, int]] = []
        """The step and the spot of the NaN or infinity that the figures name, if it is drawn."""
        last_stores = LastStores.of(trace)
        self._replay = Replay(
            trace.cells,
            spot_of_cell,
            funcs,
            np.zeros(spots, SPOT),
            np.full(spots, _NONE, np.int64),
            np.zeros(trace.cells.size, np.uint8),
            np.empty(trace.cells.size, np.int32),
            np.full(slots, _NONE, np.int32),
            last_stores if reuse else last_stores._replace(stored_at=np.zeros(0, np.int64)),
            np.zeros(2, np.int64),
            np.zeros(trace.cells.size, bool),
            np.zeros(spots, np.int32),
        )
        self._replay.spots["shade"] = EMPTY_SHADE
        self._changes = np.zeros(0, CHANGE)

    def add(self, chunk: Chunk, steps: Array, workers: Array, entries: Array) -> None:
        """`entries` are the chunk's allocations and frees."""
        used, listed = self._replay.counts.tolist()
        # At worst each row is a change and evicts a cell, and then every cell is freed.
        self._changes = with_room(self._changes, used + 3 * len(chunk.rows) + listed, used)
        frees = entries[entries["bytes"] < 0]
        rows, boxes, fault = chunk.rows, chunk.boxes, self._fault_row - chunk.start
        _replay(rows, boxes, steps, workers, frees, fault, self._replay, self._changes)
        if 0 <= fault < len(rows) and (cell := rows[fault]["cell"]) >= 0:
            spot = int(self._replay.spot_of_cell[cell])
            self.fault = [] if spot == NOT_DRAWN else [(int(steps[fault]), spot)]

    def finish(self) -> tuple[Array, Array]:
        """The changes in the order of their steps, and the spots as they start out."""
        changes = self._changes[: self._replay.counts[0]]
        if (changes["step"][1:] < changes["step"][:-1]).any():
            changes = changes[np.argsort(changes["step"], kind="stable")]
        return changes, self._replay.spots


def _describe(func: TracedFunc, state: Record) -> None:
    state["given"] = not (func.stores or func.calls)
    state["transient"] = func.realized and func.role == "func" and bool(func.stores)
    state["newest"] = state["slots"] = _NONE
    spelled = func.note.infinities if func.note else []
    state["infinities"] = [float(each) if each in spelled else 0 for each in ("inf", "-inf")]
    state["dimensions"], state["elements"] = func.dimensions or 0, len(func.types)
    for element, (least, most) in enumerate(func.value_ranges):
        state["codes"][element] = func.types[element].kept_as
        # Halved, so that the widest range of float64 does not overflow. One value is mid-grey.
        span = most / 2 - least / 2
        state["least"][element] = least / 2 if span else least / 2 - max(abs(least), 1.0)
        state["gain"][element] = (SHADES - 1) / (span or 2 * max(abs(least), 1.0))


def _moduli(func: TracedFunc) -> list[int]:
    """The extents of storage in which points take each other's place, or none if none do."""
    if lanes_with_storage(func) > 1:
        return []
    pairs = list(zip(allocated_extents(func), func.extents, strict=False))
    moduli = [min(constant or extent, extent) for constant, extent in pairs]
    return moduli if moduli != func.extents and math.prod(moduli) <= 16 * func.cells else []


@kernel
def _replay(
    rows: Array,
    boxes: Array,
    steps: Array,
    workers: Array,
    frees: Array,
    fault: int,
    replay: Replay,
    changes: Array,
) -> None:
    """Before the row `fault`, a NaN or infinity is meant, or is garbage in a tail."""
    freed = 0
    for at in range(len(rows)):
        row, step = rows[at], steps[at]
        kind, cell = row["kind"], row["cell"]
        distance = 0
        if len(replay.last_stores.stored_at):
            distance = abs(follow(replay.last_stores, row))
        if kind == LOAD or is_store(kind) or is_evaluation(kind):
            if cell >= 0 and replay.spot_of_cell[cell] != NOT_DRAWN:
                change = _change(replay.spot_of_cell[cell], step, replay, changes)
                if kind == LOAD:
                    _load(row, change, distance, replay)
                else:
                    change["worker"] = workers[at]
                    _store(row, change, at < fault, replay, changes)
            continue
        if kind == BEGIN_REALIZATION:
            replay.funcs[row["func"]]["realizations"] += 1
        elif kind == END_REALIZATION:
            func = replay.funcs[row["func"]]
            func["realizations"] = max(func["realizations"] - 1, 0)
            # Other threads' realizations of the Func live on.
            dimensions = row["lanes"] if func["realizations"] else 0
            _release(func, _NONE, boxes[max(cell, 0) :], dimensions, step, replay, changes)
        while freed < len(frees) and frees[freed]["row"] <= at:
            func, element = replay.funcs[frees[freed]["func"]], frees[freed]["element"]
            _release(func, element, boxes, 0, step, replay, changes)
            freed += 1


@inline
def _change(spot: int, step: int, replay: Replay, changes: Array) -> Record:
    at = replay.latest[spot]
    if at != _NONE:
        change = changes[at]
        has_room = max(change["loads"], change["stores"], abs(change["live"])) < _FULL
        if change["step"] == step and has_room:
            return change
    replay.latest[spot] = at = replay.counts[0]
    replay.counts[0] += 1
    change = changes[at]
    change["spot"], change["step"], change["worker"] = spot, step, NO_WORKER
    return change


@inline
def _shade(row: Record, func: Record, harmless: bool) -> tuple[int, float]:
    element = row["element"]
    value = as_float(row["value"], row["real"], func["codes"][element])
    if not np.isfinite(value):
        meant = value == func["infinities"][0] or value == func["infinities"][1]
        unknown = harmless or meant or row["value"] == UNKNOWN_VALUE
        return (UNKNOWN_SHADE if unknown else INVALID_SHADE), value
    shade = (value / 2 - func["least"][element]) * func["gain"][element]
    return int(min(shade, SHADES - 1.0) + 0.5) if shade > 0 else 0, value


@inline
def _load(row: Record, change: Record, distance: int, replay: Replay) -> None:
    change["loads"] += 1 + row["again"]
    while distance >> change["reuse"]:
        change["reuse"] += 1
    func, spot = replay.funcs[row["func"]], replay.spots[change["spot"]]
    if func["given"] and replay.status[row["cell"]] == _UNLISTED:
        replay.status[row["cell"]] = _LIVE
        shade, value = _shade(row, func, False)
        if spot["shade"] == EMPTY_SHADE or shade == INVALID_SHADE:
            spot["shade"], spot["value"] = shade, value


@inline
def _store(row: Record, change: Record, harmless: bool, replay: Replay, changes: Array) -> None:
    cell, func, number = row["cell"], replay.funcs[row["func"]], change["spot"]
    spot = replay.spots[number]
    change["stores"] += 1
    change["pure"] += row["kind"] != UPDATE
    spot["cells"] += row["kind"] in (STORE, EVALUATE)
    change["shade"], change["value"] = _shade(row, func, harmless)
    invalid = change["shade"] == INVALID_SHADE
    if invalid or replay.invalid_counts[number]:
        replay.invalid_counts[number] += widen(invalid) - widen(replay.invalid_cells[cell])
        replay.invalid_cells[cell] = invalid
        if invalid:
            spot["value"] = change["value"]
        elif replay.invalid_counts[number]:
            change["shade"], change["value"] = INVALID_SHADE, spot["value"]
    if replay.status[cell] == _LIVE or is_evaluation(row["kind"]):
        return
    change["live"] += 1
    if func["transient"] and replay.status[cell] == _UNLISTED:
        replay.older[cell], func["newest"] = func["newest"], cell
        replay.counts[1] += 1
    replay.status[cell] = _LIVE
    if func["slots"] != _NONE:
        slot = widen(row["element"])
        for dimension in range(func["dimensions"]):
            modulus = func["moduli"][dimension]
            slot = slot * modulus + coordinate_of(replay.cells, cell, dimension) % modulus
        evicted = replay.occupants[func["slots"] + slot]
        replay.occupants[func["slots"] + slot] = cell
        if _NONE != evicted != cell and replay.status[evicted] == _LIVE:
            replay.status[evicted] = _OVERWRITTEN
            _change(replay.spot_of_cell[evicted], change["step"], replay, changes)["live"] -= 1


@inline
def _release(
    func: Record,
    element: int,
    box: Array,
    dimensions: int,
    step: int,
    replay: Replay,
    changes: Array,
) -> None:
    """Take away the storage of a Func's cells within the first `dimensions` of a box: those of one
    element, or with _NONE, of all.
    """
    cell, func["newest"] = func["newest"], _NONE
    while cell != _NONE:
        following = replay.older[cell]
        inside = element == _NONE or func_and_element(replay.cells, cell)[1] == element
        for dimension in range(dimensions):
            offset = coordinate_of(replay.cells, cell, dimension) - box[2 * dimension]
            inside &= 0 <= offset < box[2 * dimension + 1]
        if inside:
            if replay.status[cell] == _LIVE:
                _change(replay.spot_of_cell[cell], step, replay, changes)["live"] -= 1
            replay.status[cell] = _UNLISTED
            replay.counts[1] -= 1
        else:
            replay.older[cell], func["newest"] = func["newest"], cell
        cell = following


def spare_scales(changes: Array, panels: Sequence[Panel]) -> None:
    """Keep a few far values, such as unsigned ones that wrapped, from making a panel flat.

    Where nearly all of a Func's values look alike, those are spread over the shades instead, and
    the rest get the darkest or the brightest.
    """
    sample = changes[:: len(changes) // _SAMPLES + 1]
    # A value that is too large for the change's own float is infinite there.
    sample = sample[(sample["stores"] > 0) & (sample["shade"] < SHADES)]
    sample = sample[np.isfinite(sample["value"])]
    for panel in panels:
        for first in range(panel.spots.start, panel.spots.stop, panel.element_stride):
            end = first + panel.element_stride
            usual = _usual_values(sample[(sample["spot"] >= first) & (sample["spot"] < end)])
            if len(usual) and (span := np.ptp(usual)) > 0:
                at = np.flatnonzero((changes["spot"] >= first) & (changes["spot"] < end))
                at = at[(changes["stores"][at] > 0) & (changes["shade"][at] < SHADES)]
                shares = (changes["value"][at].astype(float) - usual.min()) / span
                changes["shade"][at] = np.rint(shares.clip(0, 1) * (SHADES - 1))


def _usual_values(stores: Array) -> Array:
    """All but the outliers, if those look alike and yet vary. Otherwise none."""
    shades = stores["shade"].astype(int)
    usual = np.abs(shades - np.median(shades if len(shades) else [0])) <= _FLAT
    values: Array = stores["value"][usual].astype(float)
    flat = len(values) > (1 - _MOST_OUTLIERS) * len(shades)
    # A background of one value, with something drawn on it, is right as it is.
    varied = flat and 2 * np.count_nonzero(values == np.median(values)) < len(values)
    return values if varied else values[:0]
