"""Guesses what no marker says: the masks of predicated vectors, and where updates begin."""

from __future__ import annotations

from typing import Any

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, Record, inline, kernel
from harness.trace.cells import Point, holds
from harness.trace.events import LOAD, PRODUCE, STORE, UNPLACED, same_access
from harness.trace.lanes import count_copies, mask_lanes, mask_loads

MAYBE, NO, YES = range(3)
MAY_UPDATE, TOLD, UPDATES, ONLY_UPDATES = range(4)
"""What is known of a Func. TOLD needs no guess: it has markers, or no updates."""
FUNC_FIELDS = [
    ("updates", "u1"),
    ("blends", "?"),
    ("overshoots", "?"),
    ("masks_loads", "u1"),  # MAYBE, NO or YES: whether its tails are predicated.
    ("masks_stores", "u1"),
    ("period", "i4"),
    ("position", "i4"),
    ("boxed", "?"),
    ("box", "i4", 2 * MAX_DIMENSIONS),  # Of the latest Produce.
]
"""The guesses' part of each Func's state. It is all zero for a Func that has no note."""


@kernel
def guess_masks(
    table: Array, labels: Array, coordinates: Array, values: Array, funcs: Array, room: Array
) -> None:
    """Do what `lanes.apply_masks` does, from how often each vector is traced and from its box.

    `room` can hold the mask of the widest vector.
    """
    first_load = 0
    for at in range(len(table)):
        event = table[at]
        label = labels[event["label"]]
        if label["kind"] == LOAD or not event["lanes"]:
            continue
        func = funcs[label["func"]]
        placed = event["coordinates"] != UNPLACED
        if label["kind"] == PRODUCE:
            func["boxed"], func["position"] = placed and event["lanes"] == 1, 0
            for index in range(label["dimensions"] if func["boxed"] else 0):
                func["box"][index] = coordinates[event["coordinates"] + index]
        elif label["kind"] == STORE and event["lanes"] == 1:
            func["position"] = 0
        elif label["kind"] == STORE and placed:
            mask = room[: event["lanes"]]
            if func["masks_loads"] != NO and func["boxed"]:
                _unmask_loads(table[first_load : at + 1], labels, coordinates, values, func, mask)
            if func["masks_stores"] != NO:
                _unmask_store(table[at:], labels, coordinates, values, func, mask)
        first_load = at + 1


@inline
def _mark_box(store: Record, dimensions: int, coordinates: Array, func: Record, mask: Array) -> int:
    """Set the mask to the lanes that lie in the box. Returns how many do."""
    inside = 0
    for lane in range(len(mask)):
        point = Point(coordinates, store["coordinates"] + lane, len(mask), dimensions)
        mask[lane] = holds(func, point)
        inside += mask[lane]
    return inside


@inline
def _unmask_store(
    table: Array, labels: Array, coordinates: Array, values: Array, func: Record, mask: Array
) -> None:
    """Under PredicateStores the store comes once for each live lane."""
    store, label, lanes = table[0], labels[table[0]["label"]], len(mask)
    repeats = 1
    while repeats < min(len(table), lanes + 1):
        if not same_access(store, table[repeats], label["dimensions"], coordinates):
            break
        repeats += 1
    if func["masks_stores"] == MAYBE and repeats == 1:
        return
    inside = _mark_box(store, label["dimensions"], coordinates, func, mask)
    if func["masks_stores"] == MAYBE and repeats != inside:
        return
    func["masks_stores"] = YES

    live = repeats if repeats <= lanes else inside or lanes
    func["position"] += label["element"] == 0
    if repeats == 1:
        # Either one lane is live, or Halide proved all of them live and dropped the predicate.
        lone = func["period"] and func["position"] % func["period"] == 0
        if not lone and (inside != 1 or func["period"]):
            return
    for lane in range(lanes if inside != live else 0):
        mask[lane] = lane < live
    mask_lanes(store, mask, labels, values)
    for repeat in range(1, live):
        table[repeat]["lanes"] = 0


@kernel
def _unmask_loads(
    statement: Array, labels: Array, coordinates: Array, values: Array, func: Record, mask: Array
) -> None:
    """Under PredicateLoads the store is whole, and a lane is live if it lies in the box."""
    loads, store = statement[: len(statement) - 1], statement[len(statement) - 1]
    unsure = func["masks_loads"] == MAYBE
    if unsure and (len(loads) < 2 or loads[0]["lanes"] == 1):
        return
    if unsure and count_copies(loads, loads[0], labels, coordinates) == 1:
        return
    live = _mark_box(store, labels[store["label"]]["dimensions"], coordinates, func, mask)
    if unsure and live > 1:
        for load in loads:
            if count_copies(loads, load, labels, coordinates) % live:
                return
        func["masks_loads"] = YES
    if func["masks_loads"] == YES:
        mask_loads(loads, mask, labels, coordinates, values)


@inline
def _is_full(produce: Record, func: Record) -> bool:
    return bool(produce["boxed"] and produce["stored"] >= produce["points"] * func["elements"])


@inline
def starts_updates(
    event: Record, kind: int, produce: Record, func: Record, point: Point, run: Record
) -> bool:
    """Only updates load their own Func, or store into a box that is already full."""
    full = _is_full(produce, func)
    if kind == LOAD:
        own = produce["id"] == event["parent"] != 0 or not func["open_consumes"]
        return bool(own and (full or not func["blends"]))
    # Threads whose boxes overlap spoil each other's count of what is stored.
    guess = func["updates"] == MAY_UPDATE and not run["interleaved"]
    return bool(guess and full and holds(produce, point))


@inline
def is_update(row: Record, inside: bool, produce: Record, func: Record, state: Any) -> bool:
    """For a Func known to have updates: they begin with a second store once the box is full.

    In a tail outside the box, or if it overshoots, the pure definition may store a point again
    too, but only with the same value.
    """
    if func["updates"] != UPDATES:
        return False
    cell, value = row["cell"], row["value"]
    changed, state.pure_values[cell] = state.pure_values[cell] != value, value
    again = _is_full(produce, func) and abs(state.stamps[cell]) == produce["serial"]
    return bool(again and (changed or (inside and not func["overshoots"])))
