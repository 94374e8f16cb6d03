"""Reads Halide's binary trace packets, in the header layouts before and after Halide 21."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.errors import BadInput
from harness.limits import MAX_PACKET_BYTES
from harness.native import Array, inline, kernel
from harness.trace import events as kinds
from harness.trace.events import MAX_LABELS, Columns, Events, digest_string, intern_label

_CLASSIC_HEADER = 28
_NEW_HEADER = 24

FIRST_PACKET = re.compile(rb"\0\0\0\x08\0{15}")
"""The end of a Begin pipeline's header, to know a binary trace by behind a program's prints."""

_BAD_SIZE, _BAD_KIND, _BAD_TYPE, _BAD_CONTENT, _NO_ROOM = range(1, 6)
_PRINTS = "Prints that share the trace's file or pipe do this."
_FAULTS = {
    _BAD_SIZE: f"its size is not a multiple of 4 up to the limit of {MAX_PACKET_BYTES:,} bytes",
    _BAD_KIND: "it has an unknown event code",
    _BAD_TYPE: "it has an unknown value type",
    _BAD_CONTENT: "its coordinates, value and name do not fit in it",
}


class _Views(NamedTuple):
    """One block, as each type that a packet may hold."""

    bytes: Array
    shorts: Array
    words: Array
    floats: Array
    halves: Array


@cache
def _half_floats() -> Array:
    """The value of every float16, then of every bfloat16."""
    patterns = np.arange(1 << 16, dtype=np.uint32)
    halves = patterns.astype(np.uint16).view(np.float16), (patterns << 16).view(np.float32)
    with np.errstate(invalid="ignore"):
        return np.concatenate(halves, dtype=np.float64)


class PacketReader:
    """Turns successive blocks of a binary trace into events."""

    def __init__(self) -> None:
        self._header = 0
        self._offset = 0
        self.gaps: list[str] = []

    def read(self, block: bytes, last: bool) -> tuple[Events, int]:
        """The events at the start of a block, and how many bytes they took."""
        self._header = self._header or _detect_header(block)
        columns, count, used, fault = _decode_block(block, self._header)
        if fault:
            raise BadInput(
                f"The binary trace is damaged: the packet at byte {self._offset + used:,} "
                f"cannot be read, because {_FAULTS[fault]}. {_PRINTS}"
            )
        last = last and columns.label_count[0] < MAX_LABELS
        events, used = columns.batch(block, count, used, last)
        if last and used < len(block):
            self.gaps.append(f"The trace ends inside the packet at byte {self._offset + used:,}.")
            used = len(block)
        self._offset += used
        return events, used


def _detect_header(block: bytes) -> int:
    """Neither layout has a version mark, so take the one in which more packets make sense."""
    head = block[:8192]
    header = max((_CLASSIC_HEADER, _NEW_HEADER), key=lambda size: _decode_block(head, size)[1])
    _, count, _, fault = _decode_block(head, header)
    if fault and not count:
        raise BadInput(
            f"This is not a Halide trace: it is not text, and byte 0 starts no packet "
            f"({_FAULTS[fault]}). {_PRINTS}"
        )
    return header


def _decode_block(block: bytes, header: int) -> tuple[Columns, int, int, int]:
    data = np.frombuffer(block, np.uint8, len(block) & ~3)
    views = _Views(data, data.view("<u2"), data.view("<i4"), data.view("<f4"), _half_floats())
    # A lane has a coordinate of 4 bytes, save in a damaged trace. Room that is not used is slow.
    for values in (len(data) // 4, len(data)):
        columns = Columns.sized(len(data) // _NEW_HEADER + 1, len(data) // 4, values)
        count, used, fault = _decode(views, header, columns)
        if fault != _NO_ROOM:
            break
    return columns, count, used, fault


@inline
def _read_values(
    views: _Views, at: int, code: int, width: int, columns: Columns, first: int, stop: int
) -> None:
    """Widen the lanes that start at byte `at`, into the values from `first` to `stop`."""
    values, floats = columns.values[first:stop], columns.floats[first:stop]
    sign = 1 << (8 * width - 1) if code == kinds.INT else 0
    if width == 8:
        for lane in range(len(values)):
            word = (at >> 2) + 2 * lane
            values[lane] = (views.words[word + 1] << 32) | (views.words[word] & 0xFFFFFFFF)
    elif width == 4 and code == kinds.FLOAT:
        for lane in range(len(values)):
            floats[lane] = views.floats[(at >> 2) + lane]
    elif width == 4:
        for lane in range(len(values)):
            values[lane] = ((views.words[(at >> 2) + lane] & 0xFFFFFFFF) ^ sign) - sign
    elif width == 2 and code >= kinds.FLOAT:
        first = 1 << 16 if code == kinds.BFLOAT else 0
        for lane in range(len(values)):
            floats[lane] = views.halves[first + views.shorts[(at >> 1) + lane]]
    elif width == 2:
        for lane in range(len(values)):
            values[lane] = (views.shorts[(at >> 1) + lane] ^ sign) - sign
    else:
        for lane in range(len(values)):
            values[lane] = (views.bytes[at + lane] ^ sign) - sign


@kernel
def _decode(views: _Views, header: int, columns: Columns) -> tuple[int, int, int]:
    """Fill the columns. Returns the number of events, the bytes used, and any fault."""
    words, data = views.words, views.bytes
    count = start = coordinate_count = value_count = 0
    while start + 4 <= len(data) and columns.label_count[0] < MAX_LABELS:
        word = start >> 2
        size = words[word]
        if size <= header or size > MAX_PACKET_BYTES or size & 3:
            return count, start, _BAD_SIZE
        end = start + size
        if end > len(data):
            break
        if header == _CLASSIC_HEADER:
            identifier, packed_type, kind = words[word + 1], words[word + 2], words[word + 3]
            parent, element, total = words[word + 4], words[word + 5], words[word + 6]
        else:
            kind, parent, identifier = words[word + 1], words[word + 2], words[word + 3]
            packed_type, total, element = words[word + 4], words[word + 5], identifier
            if kind == kinds.BEGIN_TASK:
                parent = -packed_type
            if kind > kinds.STORE:
                packed_type = element = 0
            else:
                identifier = 0
        if kind < 0 or kind > (kinds.TAG if header == _CLASSIC_HEADER else kinds.END_TASK):
            return count, start, _BAD_KIND
        code, bits = packed_type & 0xFF, (packed_type >> 8) & 0xFF
        lanes, width = (packed_type >> 16) & 0xFFFF, (bits + 7) >> 3
        if kind <= kinds.STORE and (
            code > kinds.BFLOAT or not lanes or not 0 < bits <= 64 or bits & (bits - 1)
        ):
            return count, start, _BAD_TYPE

        value_at = start + header + 4 * total
        name = value_at + lanes * width
        lanes = max(lanes, 1)
        if total < 0 or element < 0 or name >= end or (lanes > 1 and total % lanes):
            return count, start, _BAD_CONTENT
        label = columns.labels[columns.label_count[0]]
        label["kind"], label["element"], label["code"], label["bits"] = kind, element, code, bits
        label["dimensions"] = total if lanes == 1 else total // lanes
        label["name"], label["digest"] = name, 0
        label["name_end"] = digest_string(label, data, name, end)
        label["tag"] = label["name_end"] + 1
        label["tag_end"] = digest_string(label, data, label["tag"], end)
        if label["tag_end"] >= end:
            return count, start, _BAD_CONTENT
        event = columns.table[count]
        event["label"], event["lanes"] = intern_label(columns), lanes
        event["id"], event["parent"], event["offset"] = identifier, parent, start
        event["coordinates"], event["values"] = coordinate_count, value_count
        for at in range(total):
            columns.coordinates[coordinate_count + at] = words[word + (header >> 2) + at]
        coordinate_count += total
        if kind <= kinds.STORE:
            first, value_count = value_count, value_count + lanes
            if value_count > len(columns.values):
                return count, start, _NO_ROOM
            _read_values(views, value_at, code, width, columns, first, value_count)
        count += 1
        start = end
    return count, start, 0
