"""Events as both readers hand them on: columns, a bounded batch at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from harness.limits import MAX_PACKET_BYTES
from harness.native import Array, Record, inline, kernel

# Halide's own event codes.
LOAD = 0
STORE = 1
BEGIN_REALIZATION = 2
END_REALIZATION = 3
PRODUCE = 4
END_PRODUCE = 5
CONSUME = 6
END_CONSUME = 7
BEGIN_PIPELINE = 8
END_PIPELINE = 9
TAG = 10
BEGIN_TASK = 11
END_TASK = 12
# Ours. A Trace splits Halide's stores into STORE, RECOMPUTE and UPDATE.
ALLOCATE = 13
FREE = 14
RECOMPUTE = 15
UPDATE = 16
IGNORED = 17
EVALUATE = 18  # Of an inlined Func, for the first time at its cell.
RE_EVALUATE = 19
STAGE = 20  # A marker that gives the stage of a Func's next stores, and maybe their masks.
WHERE = 21  # A marker that gives a `where`'s verdict. As a row: the statement stores nothing.
KEPT = 22  # A marker that gives the lanes in which a select keeps a Func's value.
SHARED = 23  # A row that only tracing makes: the untraced code has one access for it and another.

# Halide's type codes.
INT, UINT, FLOAT, HANDLE, BFLOAT = range(5)
TYPE_NAMES = "int", "uint", "float", "handle", "bfloat"

# A value is 64 bits of an integer or a float64. These two NaN patterns stand for no value.
UNKNOWN_VALUE = 0x7FFD_EADD_EAD0_0001
MASKED_VALUE = 0x7FFD_EADD_EAD0_0002
UNPLACED = -1
"""In place of the coordinates or cell of an event that lost them."""

EVENT = np.dtype(
    [
        ("label", "i4"),
        ("lanes", "i4"),
        ("coordinates", "i4"),  # Where they start in the batch's array, lane innermost.
        ("values", "i4"),
        ("id", "i4"),
        ("parent", "i4"),  # For BEGIN_TASK: its thread, negated.
        ("offset", "i4"),  # In the block of bytes that it was read from.
    ]
)

LABEL = np.dtype(
    [
        ("kind", "i4"),
        ("element", "i4"),
        ("dimensions", "i4"),  # Coordinates per lane.
        ("code", "i4"),
        ("bits", "i4"),  # 0 in text, which does not say.
        ("name", "i4"),
        ("name_end", "i4"),
        ("tag", "i4"),
        ("tag_end", "i4"),
        ("digest", "i8"),  # Of the name and the tag. Among so few labels, it stands for them.
    ],
    align=True,
)

MAX_LABELS = 2048
_LABEL_SLOTS = 4 * MAX_LABELS
_FNV_PRIME = 0x100_0000_01B3


class Label(NamedTuple):
    """All that many events have in common. Python sees each label once, and no event."""

    kind: int
    element: int
    dimensions: int
    code: int
    bits: int
    name: str
    tag: str


@dataclass
class Events:
    table: Array
    coordinates: Array
    values: Array
    labels: list[Label]

    def part(self, start: int, stop: int) -> Events:
        return Events(self.table[start:stop], self.coordinates, self.values, self.labels)

    @cached_property
    def lanes_by_label(self) -> Array:
        """The lanes of all the events of each label."""
        lanes = np.zeros(len(self.labels), np.int64)
        _add_up_lanes(self.table, lanes)
        return lanes

    def places_of(self, chosen: Callable[[Label], bool]) -> list[int]:
        """Where in the table the events with such labels are."""
        flags = np.array([*map(chosen, self.labels)], bool)
        return np.flatnonzero(flags[self.table["label"]]).tolist() if flags.any() else []


class Columns(NamedTuple):
    """The arrays that a reader's kernel fills from one block of bytes."""

    table: Array
    coordinates: Array
    values: Array
    floats: Array
    """`values`, seen as float64."""
    labels: Array
    label_slots: Array
    label_count: Array

    @staticmethod
    def sized(events: int, coordinates: int, values: int) -> Columns:
        table, labels = np.empty(events, EVENT), np.empty(MAX_LABELS + 1, LABEL)
        numbers, words = np.empty(coordinates, np.int32), np.empty(values, np.int64)
        slots, count = np.zeros(_LABEL_SLOTS, np.int16), np.zeros(1, np.int64)
        return Columns(table, numbers, words, words.view(np.float64), labels, slots, count)

    def batch(self, block: bytes, count: int, used: int, last: bool) -> tuple[Events, int]:
        """The `count` events that took `used` bytes, less a last statement that the next block
        may continue. Also returns the bytes that the rest took.
        """
        table = self.table[:count]
        whole = count if last else _last_statement(table, self.labels, self.coordinates)
        if whole < count and (whole or len(block) < MAX_PACKET_BYTES):
            table, used = table[:whole], int(table[whole]["offset"])
        labels = []
        for *form, name, name_end, tag, tag_end, _ in self.labels[: self.label_count[0]].tolist():
            strings = (block[name:name_end], block[tag:tag_end])
            labels.append(Label._make(form + [each.decode(errors="replace") for each in strings]))
        return Events(table, self.coordinates, self.values, labels), used


@kernel
def _add_up_lanes(table: Array, lanes: Array) -> None:
    for event in table:
        lanes[event["label"]] += event["lanes"]


@inline
def _same_label(label: Record, other: Record) -> bool:
    return bool(
        label["digest"] == other["digest"]
        and label["kind"] == other["kind"]
        and label["element"] == other["element"]
        and label["dimensions"] == other["dimensions"]
        and label["code"] == other["code"]
        and label["bits"] == other["bits"]
    )


@inline
def digest_string(label: Record, data: Array, at: int, end: int) -> int:
    """Add a name or a tag to a label's digest. Returns where it ends: at a NUL, or at `end`."""
    digest = label["digest"]
    while at < end and data[at]:
        digest = (digest ^ data[at]) * _FNV_PRIME
        at += 1
    label["digest"] = digest * _FNV_PRIME
    return at


@inline
def intern_label(columns: Columns) -> int:
    """The number of the label that the reader has just written past the last one."""
    count: int = columns.label_count[0]
    new = columns.labels[count]
    slot = (new["digest"] + 61 * new["kind"] + 17 * new["element"]) & (_LABEL_SLOTS - 1)
    while columns.label_slots[slot]:
        number: int = columns.label_slots[slot] - 1
        if _same_label(columns.labels[number], new):
            return number
        slot = (slot + 1) & (_LABEL_SLOTS - 1)
    columns.label_slots[slot] = columns.label_count[0] = count + 1
    return count


@inline
def same_access(event: Record, other: Record, dimensions: int, coordinates: Array) -> bool:
    """Whether two events are the same kind of access to the same points."""
    if event["label"] != other["label"] or event["lanes"] != other["lanes"]:
        return False
    if event["coordinates"] == UNPLACED or other["coordinates"] == UNPLACED:
        return False
    for at in range(dimensions * event["lanes"]):
        if coordinates[event["coordinates"] + at] != coordinates[other["coordinates"] + at]:
            return False
    return True


@kernel
def _last_statement(table: Array, labels: Array, coordinates: Array) -> int:
    """Where the last statement begins: its loads, and the stores of all its elements and lanes.

    Masks and lineage can only be read off a whole one.
    """
    opened = False
    for at in range(len(table) - 1, 0, -1):
        label, before = labels[table[at]["label"]], labels[table[at - 1]["label"]]
        tagged = label["tag_end"] > label["tag"]
        opened |= label["kind"] == STORE and not tagged and not label["element"]
        if STORE < before["kind"] != TAG:
            return at
        stored = before["kind"] == STORE and before["tag_end"] == before["tag"]
        # Masked repeats agree in their first coordinates, even where padding spoils the rest.
        repeated = table[at]["lanes"] > 1 and same_access(
            table[at], table[at - 1], min(before["dimensions"], 1), coordinates
        )
        if opened and stored and not repeated:
            return at
    return 0
