"""Writes a GIF whose frames hold only what changed.

A frame changes a few pixels, far apart. Other encoders spend nearly all their time on the clear
pixels between those, one by one. This one takes a clear stretch in a single step.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from harness.native import Array, Record, inline, kernel, widen
from harness.scene.theme import Theme, mix

CLEAR = 255
"""The palette's last entry, which lets the frame before show."""
_RESET, _END, _FIRST_CODE, _CODES = 256, 257, 258, 4096
_SLOTS = 4 * _CODES
_LOOP_FOR_EVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\0\0\0"
_KNOWN_COLOURS, _UNUSED = 1 << 16, -1
_HEADER_BYTES = 13 + 3 * 256
_OUTPUT = np.dtype([(name, "i8") for name in ("bytes", "bits", "pending", "width")])


class Quantizer:
    """Maps frames to a palette, with no dither, so that flat areas stay flat.

    The palette starts with the theme's colours and greys. It takes in any other colour when that
    is first drawn, unless it has a near one. The fuller it is, the further off that may be.
    """

    def __init__(self, theme: Theme) -> None:
        colours = [*theme.roles.values(), *theme.inks.values(), *theme.workers, theme.marked]
        greys = [mix(theme.low, theme.high, at / 31) for at in range(32)]
        colours += [*greys, *(mix(theme.background, theme.low, at / 6) for at in range(6))]
        # The last frame's marks of repeats would find the palette full.
        colours += [mix(grey, theme.waste, share) for grey in greys[::5] for share in (0.25, 0.4)]
        self.colours = np.full((CLEAR, 3), _UNUSED)
        self.colours[: len(colours)] = colours
        self._known = np.full(_KNOWN_COLOURS, -1, np.int64)
        self._previous = self._indices = np.zeros(0, np.uint8)

    def __call__(self, frame: Array) -> Array:
        """An index into `colours` for each pixel."""
        pixels = frame.reshape(-1)
        if not len(self._previous):
            self._previous = ~pixels
            self._indices = np.zeros(len(pixels) // 3, np.uint8)
        whole = len(pixels) // 24 * 24
        words, old_words = pixels[:whole].view(np.int64), self._previous[:whole].view(np.int64)
        _quantize(pixels, words, old_words, self.colours, self._known, self._indices)
        return self._indices.reshape(frame.shape[:2]).copy()


@kernel
def _quantize(
    pixels: Array, words: Array, old_words: Array, colours: Array, known: Array, indices: Array
) -> None:
    """Look up only the runs of eight pixels that differ from the frame before."""
    for run in range((len(pixels) + 23) // 24):
        at = 3 * run
        if at < len(words):
            changed = (words[at] ^ old_words[at]) | (words[at + 1] ^ old_words[at + 1])
            if not changed | (words[at + 2] ^ old_words[at + 2]):
                continue
            for word in range(at, at + 3):
                old_words[word] = words[word]
        for pixel in range(8 * run, min(8 * run + 8, len(pixels) // 3)):
            red, green, blue = pixels[3 * pixel], pixels[3 * pixel + 1], pixels[3 * pixel + 2]
            colour = widen(red) << 16 | widen(green) << 8 | widen(blue)
            slot = (colour * 40503 >> 12) & (_KNOWN_COLOURS - 1)
            if known[slot] >> 8 != colour:
                known[slot] = colour << 8 | _index_of(red, green, blue, colours)
            indices[pixel] = known[slot] & 0xFF


@inline
def _index_of(red: int, green: int, blue: int, colours: Array) -> int:
    best, least, used = 0, 1 << 30, 0
    while used < len(colours) and colours[used, 0] != _UNUSED:
        r, g, b = colours[used, 0] - red, colours[used, 1] - green, colours[used, 2] - blue
        # A wrong hue shows more than a wrong brightness.
        distance = 3 * r * r + 4 * g * g + 2 * b * b + 6 * ((r - g) ** 2 + (g - b) ** 2)
        if distance < least:
            best, least = used, distance
        used += 1
    tolerance = 4 + used * used // 2500  # In brightness.
    if used == len(colours) or least <= 9 * tolerance * tolerance:
        return best
    colours[used, 0], colours[used, 1], colours[used, 2] = red, green, blue
    return used


def write_frames(file: BinaryIO, frames: Iterable[tuple[Array, int]], palette: Array) -> None:
    """Each frame is a palette index for each pixel, with its time in hundredths of a second.

    The palette is read last, so it may grow while the frames are made.
    """
    file.write(bytes(_HEADER_BYTES) + _LOOP_FOR_EVER)
    earlier: Array | int = CLEAR
    for indices, hundredths in frames:
        changed = indices != earlier
        rows = _span(changed.any(axis=1))
        columns = _span(changed[rows].any(axis=0))
        # Less one, a pixel that has not changed wraps around to CLEAR.
        pixels = indices[rows, columns] | changed[rows, columns].view(np.uint8) - 1
        earlier = indices
        # 5: the frame stays for the next to be drawn over, and has a clear colour.
        file.write(b"!\xf9\x04" + struct.pack("<BHBx", 5, hundredths, CLEAR) + b",")
        file.write(struct.pack("<HHHHxB", columns.start, rows.start, *pixels.shape[::-1], 8))
        file.write(_compressed(pixels) + b"\0")
    file.write(b";")
    file.seek(0)
    # 0xF7: a palette of 256 colours follows.
    file.write(b"GIF89a" + struct.pack("<HHBxx", *indices.shape[::-1], 0xF7))
    file.write(palette.astype(np.uint8).tobytes())


def _span(flags: Array) -> slice:
    """From the first flag to the last. Even a frame with no change has one pixel."""
    places = np.flatnonzero(flags)
    return slice(places[0], places[-1] + 1) if len(places) else slice(0, 1)


def _compressed(pixels: Array) -> bytes:
    """A frame's codes, in blocks that each start with their length."""
    pixels = pixels.ravel()
    words = pixels[: len(pixels) & ~7].view(np.int64)
    strings, stretches = np.empty(_SLOTS, np.int64), np.empty(_CODES, np.int64)
    data = np.empty(2 * len(pixels) + 8, np.uint8)
    codes = data[: _lzw(pixels, words, strings, stretches, np.zeros(1, _OUTPUT), data)].tobytes()
    blocks = (codes[at : at + 255] for at in range(0, len(codes), 255))
    return b"".join(bytes([len(block)]) + block for block in blocks)


@kernel
def _lzw(
    pixels: Array, words: Array, strings: Array, stretches: Array, outputs: Array, data: Array
) -> int:
    """Returns the bytes written. `words` is `pixels`, eight at a time.

    `strings` is a hash table from a code and a pixel to the code for both. `stretches` has the
    code for each length of clear pixels, up to the longest.
    """
    output = outputs[0]
    output["width"], stretches[1] = 9, CLEAR
    at = clear_until = longest = 0
    free = _CODES
    while at < len(pixels):
        if free == _CODES:
            _put(_RESET, output, data)
            for slot in range(_SLOTS):
                strings[slot] = 0
            output["width"], free, longest = 9, _FIRST_CODE, 1
        clear_until = _end_of_clear(pixels, words, max(at, clear_until))
        start, length = at, min(clear_until - at, longest)
        code, at = (stretches[length], at + length) if length else (widen(pixels[at]), at + 1)
        slot = key = 0
        while at < len(pixels):
            key = code << 8 | pixels[at]
            slot = _find(strings, key)
            if not strings[slot]:
                break
            code, at = strings[slot] & (_CODES - 1), at + 1
        _put(code, output, data)
        output["width"] += free == 1 << output["width"]
        if at < len(pixels):
            strings[slot] = key << 12 | free
            if at < clear_until:
                longest = at + 1 - start
                stretches[longest] = free
            free += 1
    _put(_END, output, data)
    data[output["bytes"]] = output["pending"]
    return int(output["bytes"] + (output["bits"] > 0))


@inline
def _end_of_clear(pixels: Array, words: Array, at: int) -> int:
    while at < len(pixels) and pixels[at] == CLEAR:
        at += 1
        while not at & 7 and at >> 3 < len(words) and words[at >> 3] == -1:
            at += 8
    return at


@inline
def _find(strings: Array, key: int) -> int:
    """The key's slot, or the empty one where it belongs."""
    slot = (key * 0x9E37_79B1 >> 16) & (_SLOTS - 1)
    while strings[slot] and strings[slot] >> 12 != key:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@inline
def _put(code: int, output: Record, data: Array) -> None:
    output["pending"] |= code << output["bits"]
    output["bits"] += output["width"]
    while output["bits"] >= 8:
        data[output["bytes"]] = output["pending"]
        output["bytes"], output["bits"] = output["bytes"] + 1, output["bits"] - 8
        output["pending"] >>= 8
