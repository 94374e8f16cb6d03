"""The characters and numbers of a text trace, for compiled code, which has no `int` or `float`."""

from __future__ import annotations

import numpy as np

from harness.native import Array, inline, widen
from harness.trace.events import FLOAT, INT, UINT

NEWLINE, RETURN, TAB, SPACE, QUOTE, COMMA, DOT, MINUS, PLUS = b'\n\r\t ",.-+'
OPEN, CLOSE, OPEN_SQUARE, CLOSE_SQUARE, LESS, GREATER = b"()[]<>"
_ZERO, _NINE, _A, _E, _F, _Z = b"09aefz"
_LOWER_CASE = 0x20
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(309)])
NO_VALUE = -1


def as_bytes(text: str) -> Array:
    return np.frombuffer(text.encode(), np.uint8).copy()


_INFINITY, _NAN, _HEX = as_bytes("inf"), as_bytes("nan"), as_bytes("0x")


@inline
def peek(data: Array, at: int, end: int) -> int:
    """The byte here, or 0 past the end."""
    return widen(data[at]) if at < end else 0


@inline
def is_digit(byte: int) -> bool:
    return _ZERO <= byte <= _NINE


@inline
def is_letter(byte: int) -> bool:
    return _A <= (byte | _LOWER_CASE) <= _Z


@inline
def skip_spaces(data: Array, at: int, end: int) -> int:
    while at < end and (data[at] == SPACE or data[at] == TAB):
        at += 1
    return at


@inline
def matches(data: Array, at: int, end: int, word: Array) -> bool:
    if at + len(word) > end:
        return False
    for index in range(len(word)):  # noqa: SIM110 - numba has no generators
        if data[at + index] != word[index]:
            return False
    return True


@inline
def read_integer(data: Array, at: int, end: int) -> tuple[int, int]:
    """A 32-bit integer and where it ends, which is -1 if there is none."""
    negative = peek(data, at, end) == MINUS
    first = at = at + negative
    number = 0
    while is_digit(peek(data, at, end)) and at - first < 11:
        number = number * 10 + (data[at] - _ZERO)
        at += 1
    if at == first or number >= (1 << 31) + negative:
        return 0, -1
    return -number if negative else number, at


@inline
def read_value(data: Array, at: int, end: int) -> tuple[int, int, float, int]:
    """A value's type code or NO_VALUE, its bits as an integer, it as a float, and its end."""
    start = at
    sign = -1 if peek(data, at, end) == MINUS else 1
    at += sign < 0
    if not is_digit(peek(data, at, end)):
        if matches(data, at, end, _INFINITY):
            return FLOAT, 0, sign * np.inf, at + 3
        if matches(data, at, end, _NAN):
            return FLOAT, 0, np.nan, at + 3
        return NO_VALUE, 0, 0.0, start

    base = 10
    if matches(data, at, end, _HEX):
        base, at = 16, at + 2
    bits, digits, exponent, fraction = np.uint64(0), 0.0, 0, False
    while True:
        byte = peek(data, at, end)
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
    if peek(data, at, end) | _LOWER_CASE == _E:
        power, after = read_integer(data, at + 1 + (peek(data, at + 1, end) == PLUS), end)
        if after >= 0:
            exponent, at, fraction = exponent + power, after, True
    if not fraction and digits <= 2.0**64:
        code = UINT if digits >= 2.0**63 and sign > 0 else INT
        return code, sign * widen(bits), sign * digits, at
    while exponent < -308 and digits:
        digits, exponent = digits / 1e300, exponent + 300
    scale = _POWERS_OF_TEN[min(abs(exponent), 308)]
    return FLOAT, 0, sign * (digits * scale if exponent > 0 else digits / scale), at
