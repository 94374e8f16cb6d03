"""Repairs what Halide gets wrong when it traces vectors: padding, packed bools and masks."""

from __future__ import annotations

from harness.native import Array, Record, inline, kernel
from harness.trace import events as kinds
from harness.trace.events import UNPLACED, same_access
from harness.trace.notes import NO_MASK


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
        values[lane] = byte if byte == kinds.UNKNOWN_VALUE else (byte >> (lane & 7)) & 1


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
def apply_masks(table: Array, labels: Array, coordinates: Array, values: Array) -> None:
    """Halide traces a predicated vector once per live lane. Keep one, with only those lanes.

    A marker between a statement's loads and its store has the mask of each.
    """
    first_load = 0
    for at in range(len(table)):
        marker, label = table[at], labels[table[at]["label"]]
        if label["kind"] in (kinds.LOAD, kinds.KEPT) or label["evaluates"]:
            continue
        start, lanes = marker["coordinates"], marker["lanes"]
        has_masks = label["kind"] == kinds.STAGE and label["dimensions"] == 2
        if has_masks and lanes > 1 and start != UNPLACED:
            masks = coordinates[start : start + 2 * lanes]
            if masks[0] != NO_MASK:
                mask_loads(table[first_load:at], masks[:lanes], labels, coordinates, values)
            # Probes move loads out of their predicate, and those are masked all the same.
            for load in table[first_load:at]:
                if not labels[load["label"]]["embedded"]:
                    mask_lanes(load, masks[:lanes], labels, values)
            for following in range(at + 1, len(table)):
                store, stored = table[following], labels[table[following]["label"]]
                if stored["kind"] != kinds.STORE or stored["func"] != label["func"]:
                    break
                mask_lanes(store, masks[lanes:], labels, values)
                store["lanes"] *= following == at + 1
        first_load = at + 1


@inline
def mask_lanes(event: Record, mask: Array, labels: Array, values: Array) -> None:
    has_values = labels[event["label"]]["kind"] <= kinds.STORE
    for lane in range(len(mask) if has_values and event["lanes"] == len(mask) else 0):
        if not mask[lane]:
            values[event["values"] + lane] = kinds.MASKED_VALUE


@inline
def count_copies(loads: Array, load: Record, labels: Array, coordinates: Array) -> int:
    copies = 0
    for other in loads:
        copies += same_access(load, other, labels[load["label"]]["dimensions"], coordinates)
    return copies


@kernel
def mask_loads(loads: Array, mask: Array, labels: Array, coordinates: Array, values: Array) -> None:
    """A load that comes only once is whole: Halide has moved it out, or it is of a plain Buffer."""
    live = 0
    for flag in mask:
        live += flag != 0
    for at in range(len(loads) if live else 0):
        load, label = loads[at], labels[loads[at]["label"]]
        if not load["lanes"] or label["kind"] == kinds.KEPT or (live == 1 and label["embedded"]):
            continue
        if count_copies(loads[at:], load, labels, coordinates) % live:
            continue
        repeats = live - 1
        for other in loads[at + 1 :]:
            if repeats and same_access(load, other, label["dimensions"], coordinates):
                other["lanes"] = 0
                repeats -= 1
        mask_lanes(load, mask, labels, values)
