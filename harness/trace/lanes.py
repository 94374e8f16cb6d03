"""Repairs what Halide gets wrong when it traces vectors: padding, packed bools and masks."""

from __future__ import annotations

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, Record, inline, kernel
from harness.trace.events import (
    LOAD,
    MASKED_VALUE,
    PRODUCE,
    STORE,
    UNKNOWN_VALUE,
    UNPLACED,
    same_access,
)

NO, YES, MAYBE = range(3)

MASKING = np.dtype(
    [
        ("loads", "u1"),  # NO, YES or MAYBE
        ("stores", "u1"),
        ("embedded", "?"),
        ("boxed", "?"),
        ("period", "i4"),
        ("position", "i4"),
        ("box", "i4", 2 * MAX_DIMENSIONS),  # Of the latest Produce.
    ]
)
"""For each Func: whether its tails are predicated, and what is needed to find the live lanes."""


@kernel
def unpack(table: Array, labels: Array, coordinates: Array, values: Array, padded: bool) -> None:
    """Give each lane its own coordinates and value. Events that lost them become UNPLACED."""
    for event in table:
        lanes, label = event["lanes"], labels[event["label"]]
        if label["is_bool"]:
            _unpack_bits(values[event["values"] : event["values"] + lanes])
        if padded and lanes & (lanes - 1) and event["coordinates"] != UNPLACED:
            start = event["coordinates"]
            if not _unpad(coordinates[start : start + lanes * label["dimensions"]], lanes):
                event["coordinates"] = UNPLACED


@inline
def _unpack_bits(values: Array) -> None:
    for lane in range(len(values) - 1, -1, -1):
        byte = values[lane >> 3]
        values[lane] = byte if byte == UNKNOWN_VALUE else (byte >> (lane & 7)) & 1


@inline
def _unpad(coordinates: Array, lanes: int) -> bool:
    """Halide pads each dimension to a power of two of lanes, then copies as if it had not."""
    stride = 4
    while stride < lanes:
        stride *= 2
    for dimension in range(1, len(coordinates) // lanes):
        source, target = dimension * stride, dimension * lanes
        survivors = min(len(coordinates) - source, lanes)
        if survivors < 2:
            return False
        first, step = coordinates[source], coordinates[source + 1] - coordinates[source]
        for lane in range(lanes):
            on_ramp = first + lane * step
            value = coordinates[source + lane] if lane < survivors else on_ramp
            if survivors < lanes and value != on_ramp:
                return False
            coordinates[target + lane] = value
    return True


@kernel
def unmask(table: Array, labels: Array, coordinates: Array, values: Array, funcs: Array) -> None:
    """Halide traces a predicated vector once per live lane. Keep one, with only those lanes."""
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
                _unmask_loads(table[first_load:at], event, labels, coordinates, values, funcs)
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


@inline
def _copies(loads: Array, load: Record, labels: Array, coordinates: Array) -> int:
    copies = 0
    for other in loads:
        copies += same_access(load, other, labels[load["label"]]["dimensions"], coordinates)
    return copies


@kernel
def _unmask_loads(
    loads: Array, store: Record, labels: Array, coordinates: Array, values: Array, funcs: Array
) -> None:
    """Under PredicateLoads the store is whole, and a lane is live if it lies in the box."""
    func, dimensions = funcs[labels[store["label"]]["func"]], labels[store["label"]]["dimensions"]
    if func["loads"] == MAYBE and (len(loads) < 2 or loads[0]["lanes"] == 1):
        return
    if func["loads"] == MAYBE and _copies(loads, loads[0], labels, coordinates) == 1:
        return
    live = _lanes_in_box(store, dimensions, coordinates, func)
    if func["loads"] == MAYBE and live > 1:
        for load in loads:
            if _copies(loads, load, labels, coordinates) % live:
                return
        func["loads"] = YES
    if func["loads"] == MAYBE or not live:
        return

    for at in range(len(loads)):
        load, label = loads[at], labels[loads[at]["label"]]
        if not load["lanes"] or (live == 1 and funcs[label["func"]]["embedded"]):
            continue
        if _copies(loads[at:], load, labels, coordinates) % live:
            continue
        repeats = live - 1
        for other in loads[at + 1 :]:
            if repeats and same_access(load, other, label["dimensions"], coordinates):
                other["lanes"] = 0
                repeats -= 1
        for lane in range(load["lanes"] if load["lanes"] == store["lanes"] else 0):
            if not _in_box(store, lane, dimensions, coordinates, func):
                values[load["values"] + lane] = MASKED_VALUE
