"""Reads Halide's text events out of whatever else a terminal, log or document holds."""

from __future__ import annotations

import numpy as np

from harness import wording
from harness.native import Array, Record, inline, kernel, widen
from harness.trace import events as kinds
from harness.trace.events import MAX_LABELS, UNPLACED, Columns, Events, digest_string, intern_label


def _as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8).copy()


_LINE_LIMIT = 4094  # Halide cuts a longer line here, and goes on with no newline.
_MAX_GARBLED = 1024

# In the order of Halide's event codes.
_WORDS = (
    *("Load ", "Store ", "Begin realization ", "End realization "),
    *("Produce ", "End produce ", "Consume ", "End consume "),
    *("Begin pipeline ", "End pipeline ", "Tag ", "Begin parallel task ", "End parallel task "),
)
_KEYWORDS = _as_bytes("".join(_WORDS))
_KEYWORD_STARTS = np.cumsum([0, *map(len, _WORDS)])
_STARTS_KEYWORD = np.isin(np.arange(256), [ord(word[0]) for word in _WORDS])
_EQUALS, _TAG, _THREAD = _as_bytes("="), _as_bytes('tag = "'), _as_bytes("thread_id = ")
# A comment, the end of inline code, or a colour may follow an event.
_ENDS_EVENT = np.isin(np.arange(256), list(b"\r\n/#`\x1b"))

_PROSE, _GARBLED = -1, -2
NEWLINE, RETURN, TAB, SPACE, QUOTE, COMMA, DOT, MINUS, PLUS = b'\n\r\t ",.-+'
OPEN, CLOSE, OPEN_SQUARE, CLOSE_SQUARE, LESS, GREATER = b"()[]<>"
_ZERO, _NINE, _A, _E, _F, _Z = b"09aefz"
_LOWER_CASE = 0x20
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])
_INFINITY, _NAN, _HEX = _as_bytes("inf"), _as_bytes("nan"), _as_bytes("0x")
_NO_VALUE = -1


class TextReader:
    """Turns successive blocks of UTF-8 text into events."""

    def __init__(self) -> None:
        self._line = 1
        self._garbled = 0
        self._examples: list[str] = []

    @property
    def gaps(self) -> list[str]:
        if not self._garbled:
            return []
        return [
            f"Left out {wording.plural(self._garbled, 'line')} that started like an event and "
            f"did not parse: {'; '.join(self._examples)}."
        ]

    def read(self, block: bytes, last: bool) -> tuple[Events, int]:
        """The events at the start of a block, and how many bytes they took."""
        data = np.frombuffer(block, np.uint8)
        # An event that begins before `stop` lies wholly in this block.
        stop = len(data) if last else len(data) - 2 * _LINE_LIMIT
        columns = Columns.sized(len(data) // 8 + 1, len(data) // 2 + 1, len(data) + 1)
        garbled = np.empty(_MAX_GARBLED, np.int64)
        count, used, faults = _scan(data, stop, columns, garbled)
        events, used = columns.batch(block, count, used, last=used == len(data))

        skipped = garbled[:faults][garbled[:faults] < used]
        self._garbled += len(skipped)
        for at in skipped[: 3 - len(self._examples)].tolist():
            line = self._line + block.count(b"\n", 0, at)
            excerpt = block[at : at + 60].decode(errors="replace").splitlines()[0]
            self._examples.append(f"line {line:,} ({excerpt})")
        self._line += int(np.count_nonzero(data[:used] == NEWLINE))
        return events, used


@kernel
def _scan(data: Array, stop: int, columns: Columns, garbled: Array) -> tuple[int, int, int]:
    """Fill the columns. Returns the events, bytes used, and lines that did not parse."""
    at = count = faults = coordinate_count = value_count = 0
    after_words = False
    while at < stop and columns.label_count[0] < MAX_LABELS and faults < len(garbled):
        kind = _keyword(data, at)
        if kind >= 0:
            event, label = columns.table[count], columns.labels[columns.label_count[0]]
            event["coordinates"], event["values"] = coordinate_count, value_count
            event["offset"], label["kind"] = at, kind
            end = _read_event(data, at, after_words, event, label, columns)
            if end >= 0:
                digest_string(label, data, label["name"], label["name_end"])
                digest_string(label, data, label["tag"], label["tag_end"])
                event["label"] = intern_label(columns)
                if event["coordinates"] != UNPLACED:
                    coordinate_count += event["lanes"] * label["dimensions"]
                if kind <= kinds.STORE:
                    value_count += event["lanes"]
                count += 1
                at, after_words = end, False
                continue
            if end == _GARBLED:
                garbled[faults] = at
                faults += 1
        after_words = data[at] != NEWLINE and (after_words or is_letter(data[at]))
        at += 1
    return count, at, faults


@inline
def _keyword(data: Array, at: int) -> int:
    """The kind of event whose keyword starts here, or -1."""
    if _STARTS_KEYWORD[data[at]]:
        for kind in range(len(_KEYWORD_STARTS) - 1):
            word = _KEYWORDS[_KEYWORD_STARTS[kind] : _KEYWORD_STARTS[kind + 1]]
            if matches(data, at, word):
                return kind
    return -1


@inline
def _read_name(data: Array, at: int, after_words: bool, label: Record) -> int:
    """Read `name.element(`. A name may hold any character, so only that ending marks an event."""
    label["name"] = at
    spaced = punctuated = False
    while _in_line(data, at):
        if data[at] == DOT and is_digit(peek(data, at + 1)):
            element, after = read_integer(data, at + 1)
            if after >= 0 and peek(data, after) in (OPEN, OPEN_SQUARE):
                label["name_end"], label["element"] = at, element
                return after + 1
            punctuated = punctuated or not spaced
        elif data[at] == OPEN and is_digit(peek(data, at + 1)):
            punctuated = punctuated or not spaced
        elif at > label["name"] and _keyword(data, at) >= 0:
            break
        spaced = spaced or data[at] == SPACE
        at += 1
    return _GARBLED if punctuated and not after_words else _PROSE


@inline
def _read_coordinates(data: Array, at: int, event: Record, label: Record, out: Array) -> int:
    """Read `1, 2)` or `<0, 1>, <2, 2>)`. The event has its lanes once a first vector is whole."""
    total = 0
    if peek(data, at) == LESS and peek(data, at + 1) == GREATER:
        at += 2  # A marker in a vectorized loop, with no coordinates.
    vector = peek(data, at) == LESS
    event["lanes"] = 0 if vector else 1
    while peek(data, at) not in (CLOSE, CLOSE_SQUARE):
        if vector and (total % event["lanes"] == 0 if event["lanes"] else total == 0):
            if peek(data, at) != LESS:
                return _GARBLED
            at += 1
        number, at = read_integer(data, at)
        if at < 0:
            return _GARBLED
        out[total] = number
        total += 1
        if vector and peek(data, at) == GREATER:
            event["lanes"] = event["lanes"] or total
            if total % event["lanes"]:
                return _GARBLED
            at += 1
        if peek(data, at) == COMMA:
            at = skip_spaces(data, at + 1)
        elif peek(data, at) not in (CLOSE, CLOSE_SQUARE):
            return _GARBLED
    if not event["lanes"] or total % event["lanes"]:
        return _GARBLED
    label["dimensions"] = total // event["lanes"]
    return at + 1


@inline
def _read_values(
    data: Array, at: int, cut: bool, event: Record, label: Record, columns: Columns
) -> int:
    """Read `= 3` or `= <5, 6>`, as far as Halide printed it. Lost lanes stay unknown."""
    first, stop = event["values"], event["values"] + event["lanes"]
    values, floats = columns.values[first:stop], columns.floats[first:stop]
    for lane in range(len(values)):
        values[lane] = kinds.UNKNOWN_VALUE
    at = skip_spaces(data, at)
    if not matches(data, at, _EQUALS):
        return at if cut and at == len(data) else _GARBLED
    at = skip_spaces(data, at + 1)
    vector = peek(data, at) == LESS
    at += vector
    for lane in range(len(values)):
        code, integer, real, at = read_value(data, at)
        if cut and peek(data, at) not in (COMMA, GREATER):
            return len(data)
        if code == kinds.FLOAT and label["code"] != kinds.FLOAT:
            label["code"] = kinds.FLOAT
            for earlier in range(lane):
                if values[earlier] != kinds.UNKNOWN_VALUE:
                    floats[earlier] = values[earlier]
        elif code == kinds.UINT and label["code"] == kinds.INT:
            label["code"] = kinds.UINT
        if code >= 0 and label["code"] == kinds.FLOAT:
            floats[lane] = real
        elif code >= 0:
            values[lane] = integer
        if vector:
            if peek(data, at) != (COMMA if lane + 1 < len(values) else GREATER):
                return _GARBLED
            at = skip_spaces(data, at + 1)
    return at if vector or len(values) == 1 else _GARBLED


@kernel
def _read_event(
    data: Array, start: int, after_words: bool, event: Record, label: Record, columns: Columns
) -> int:
    """Read the event whose keyword is at `start`. Returns where it ends, or why it is none."""
    kind = label["kind"]
    data = data[: start + _LINE_LIMIT]
    label["code"] = label["bits"] = label["tag"] = label["tag_end"] = label["digest"] = 0
    event["id"] = event["parent"] = 0
    name = start + _KEYWORD_STARTS[kind + 1] - _KEYWORD_STARTS[kind]
    opening = _read_name(data, name, after_words, label)
    if opening < 0:
        return opening
    if after_words and is_letter(peek(data, opening)):
        return _PROSE  # As in "lines look like Store f.0(x, y) = v".

    coordinates = columns.coordinates[event["coordinates"] :]
    at = _read_coordinates(data, opening, event, label, coordinates)
    line_end = max(at, opening)
    while _in_line(data, line_end):
        line_end += 1
    data, cut = data[:line_end], line_end == start + _LINE_LIMIT
    if at < 0:
        if not cut or event["lanes"] < 2:
            return _GARBLED
        event["coordinates"], label["dimensions"], at = UNPLACED, UNPLACED, line_end

    if kind <= kinds.STORE:
        at = _read_values(data, at, cut, event, label, columns)
        if at < 0:
            return _GARBLED
    at = skip_spaces(data, at)
    if matches(data, at, _TAG):
        label["tag"] = at + len(_TAG)
        label["tag_end"] = at = line_end
        for quote in range(label["tag"], line_end):
            if data[quote] == QUOTE:
                label["tag_end"] = quote
    elif matches(data, at, _THREAD):
        thread, _ = read_integer(data, at + len(_THREAD))
        event["parent"], at = -thread if kind == kinds.BEGIN_TASK else 0, line_end
    if kind not in (kinds.TAG, kinds.STORE):
        label["tag"] = label["tag_end"] = 0
    return at if at == line_end or _ENDS_EVENT[data[at]] else _GARBLED


@inline
def peek(data: Array, at: int) -> int:
    """The byte here, or 0 past the end."""
    return widen(data[at]) if at < len(data) else 0


@inline
def _in_line(data: Array, at: int) -> bool:
    return at < len(data) and data[at] != NEWLINE and data[at] != RETURN


@inline
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inline
def is_letter(byte: int) -> bool:
    return _A <= (byte | _LOWER_CASE) <= _Z


@inline
def skip_spaces(data: Array, at: int) -> int:
    while peek(data, at) in (SPACE, TAB):
        at += 1
    return at


@inline
def matches(data: Array, at: int, word: Array) -> bool:
    if at + len(word) > len(data):
        return False
    for index in range(len(word)):  # noqa: SIM110 - numba has no generators
        if data[at + index] != word[index]:
            return False
    return True


@inline
def read_integer(data: Array, at: int) -> tuple[int, int]:
    """A 32-bit integer and where it ends, which is -1 if there is none."""
    negative = peek(data, at) == MINUS
    first = at = at + negative
    number = 0
    while is_digit(peek(data, at)) and at - first < 11:
        number = number * 10 + (data[at] - _ZERO)
        at += 1
    if at == first or number >= (1 << 31) + negative:
        return 0, -1
    return -number if negative else number, at


@inline
def read_value(data: Array, at: int) -> tuple[int, int, float, int]:
    """A value's type code or _NO_VALUE, its bits as an integer, it as a float, and its end."""
    start = at
    sign = -1 if peek(data, at) == MINUS else 1
    at += sign < 0
    if not is_digit(peek(data, at)):
        if matches(data, at, _INFINITY):
            return kinds.FLOAT, 0, sign * np.inf, at + 3
        if matches(data, at, _NAN):
            return kinds.FLOAT, 0, np.nan, at + 3
        return _NO_VALUE, 0, 0.0, start

    base = 10
    if matches(data, at, _HEX):
        base, at = 16, at + 2
    bits, digits, exponent, fraction = np.uint64(0), 0.0, 0, False
    while True:
        byte = peek(data, at)
        if is_digit(byte) or (base == 16 and _A <= byte <= _F):
            digit = byte - _ZERO if byte <= _NINE else byte - _A + 10
            bits = bits * np.uint64(base) + np.uint64(digit)
            digits = digits * base + digit
            exponent -= fraction
        elif byte == DOT and not fraction:
            fraction = True
        else:
            break
        at += 1
    if peek(data, at) | _LOWER_CASE == _E:
        power, after = read_integer(data, at + 1 + (peek(data, at + 1) == PLUS))
        if after >= 0:
            exponent, at, fraction = exponent + power, after, True
    if not fraction and digits <= 2.0**64:
        code = kinds.UINT if digits >= 2.0**63 and sign > 0 else kinds.INT
        return code, sign * widen(bits), sign * digits, at
    while exponent < -308 and digits:
        digits, exponent = digits / 1e300, exponent + 300
    scale = _POWERS_OF_TEN[min(abs(exponent), 308)]
    return kinds.FLOAT, 0, sign * (digits * scale if exponent > 0 else digits / scale), at
