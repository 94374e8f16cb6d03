"""Guesses what no marker says: the masks of predicated vectors, and where updates begin."""

from __future__ import annotations

from typing import Any

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, Record, inline, kernel
from harness.trace.cells import Point, holds
from harness.trace.events import LOAD, MASKED_VALUE, PRODUCE, STORE, UNPLACED, same_access
from harness.trace.lanes import count_copies, mask_loads

NO, YES, MAYBE = range(3)

MASKING = np.dtype(
    [
        ("loads", "u1"),  # NO, YES or MAYBE
        ("stores", "u1"),
        ("boxed", "?"),
        ("period", "i4"),
        ("position", "i4"),
        ("box", "i4", 2 * MAX_DIMENSIONS),  # Of the latest Produce.
    ]
)
"""For each Func: whether its tails are predicated, and what is needed to find the live lanes."""
TOLD, MAY_UPDATE, UPDATES, ONLY_UPDATES = range(4)
"""What is known of a Func. TOLD needs no guess: it has markers, or no updates."""


@kernel
def guess_masks(
    table: Array, labels: Array, coordinates: Array, values: Array, funcs: Array, mask: Array
) -> None:
    """Do what `lanes.apply_masks` does, from how often each vector is traced and from its box.

    `mask` is room for the widest vector.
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
            if func["loads"] != NO and func["boxed"]:
                _unmask_loads(table[first_load:at], event, labels, coordinates, values, func, mask)
            if func["stores"] != NO:
                _unmask_store(table[at:], label, coordinates, values, func)
        first_load = at + 1


@inline
def _in_box(store: Record, lane: int, dimensions: int, coordinates: Array, func: Record) -> bool:
    for dimension in range(dimensions if func["boxed"] else 0):
        coordinate = coordinates[store["coordinates"] + dimension * store["lanes"] + lane]
        if not 0 <= coordinate - func["box"][2 * dimension] < func["box"][2 * dimension + 1]:
            return False
    return True


@inline
def _lanes_in_box(store: Record, dimensions: int, coordinates: Array, func: Record) -> int:
    inside = 0
    for lane in range(store["lanes"]):
        inside += _in_box(store, lane, dimensions, coordinates, func)
    return inside


@inline
def _unmask_store(
    table: Array, label: Record, coordinates: Array, values: Array, func: Record
) -> None:
    store, dimensions = table[0], label["dimensions"]
    lanes = store["lanes"]
    repeats = 1
    while repeats < min(len(table), lanes + 1):
        if not same_access(store, table[repeats], dimensions, coordinates):
            break
        repeats += 1
    if func["stores"] == MAYBE and repeats == 1:
        return
    inside = _lanes_in_box(store, dimensions, coordinates, func)
    if func["stores"] == MAYBE and repeats != inside:
        return
    func["stores"] = YES

    live = repeats if repeats <= lanes else inside or lanes
    func["position"] += label["element"] == 0
    if repeats == 1:
        # Either one lane is live, or Halide proved all of them live and dropped the predicate.
        lone = func["period"] and func["position"] % func["period"] == 0
        if not lone and (inside != 1 or func["period"]):
            return
    for lane in range(lanes):
        if not (
            _in_box(store, lane, dimensions, coordinates, func) if inside == live else lane < live
        ):
            values[store["values"] + lane] = MASKED_VALUE
    for repeat in range(1, live):
        table[repeat]["lanes"] = 0


@kernel
def _unmask_loads(
    loads: Array,
    store: Record,
    labels: Array,
    coordinates: Array,
    values: Array,
    func: Record,
    mask: Array,
) -> None:
    """Under PredicateLoads the store is whole, and a lane is live if it lies in the box."""
    dimensions = labels[store["label"]]["dimensions"]
    if func["loads"] == MAYBE and (len(loads) < 2 or loads[0]["lanes"] == 1):
        return
    if func["loads"] == MAYBE and count_copies(loads, loads[0], labels, coordinates) == 1:
        return
    live = _lanes_in_box(store, dimensions, coordinates, func)
    if func["loads"] == MAYBE and live > 1:
        for load in loads:
            if count_copies(loads, load, labels, coordinates) % live:
                return
        func["loads"] = YES
    if func["loads"] == YES:
        for lane in range(store["lanes"]):
            mask[lane] = _in_box(store, lane, dimensions, coordinates, func)
        mask_loads(loads, mask[: store["lanes"]], labels, coordinates, values)


@inline
def _is_full(produce: Record, func: Record) -> bool:
    return bool(produce["boxed"] and produce["stored"] >= produce["points"] * func["elements"])


@inline
def starts_updates(
    event: Record, kind: int, produce: Record, func: Record, point: Point, interleaved: bool
) -> bool:
    """Only updates load their own Func, or store into a box that is already full."""
    full = _is_full(produce, func)
    if kind == LOAD:
        own = produce["id"] == event["parent"] != 0 or not func["open_consumes"]
        return bool(own and (full or not func["blends"]))
    # Threads whose boxes overlap spoil each other's count of what is stored.
    guess = func["updates"] == MAY_UPDATE and not interleaved
    return bool(guess and full and holds(produce, point))


@inline
def is_update(
    cell: int, value: int, inside: bool, produce: Record, func: Record, state: Any
) -> bool:
    """For a Func known to have updates: they begin with a second store once the box is full.

    In a tail outside the box, or if it overshoots, the pure definition may store a point again
    too, but only with the same value.
    """
    if func["updates"] != UPDATES:
        return False
    changed, state.pure_values[cell] = state.pure_values[cell] != value, value
    again = _is_full(produce, func) and abs(state.stamps[cell]) == produce["serial"]
    return bool(again and (changed or (inside and not func["overshoots"])))
