"""Maps frames to the colours of a GIF, with no dither, so that flat areas stay flat.

The palette starts with the theme's colours and greys. It takes in any other colour when that is
first drawn, unless it has a near one. The fuller it is, the further off that may be.
"""

from __future__ import annotations

import numpy as np

from harness.native import Array, inline, kernel, widen
from harness.render.gif import CLEAR
from harness.scene.theme import Theme, mix

_SLOTS = 1 << 16
_UNUSED = -1


class Quantizer:
    def __init__(self, theme: Theme) -> None:
        colours = [*theme.roles.values(), *theme.inks.values(), *theme.workers, theme.marked]
        colours += [mix(theme.low, theme.high, at / 31) for at in range(32)]
        colours += [mix(theme.background, theme.low, at / 6) for at in range(6)]
        self.colours = np.full((CLEAR, 3), _UNUSED)
        self.colours[: len(colours)] = colours
        self._known = np.full(_SLOTS, -1, np.int64)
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
            slot = (colour * 40503 >> 12) & (_SLOTS - 1)
            if known[slot] >> 8 != colour:
                known[slot] = colour << 8 | _index_of(red, green, blue, colours)
            indices[pixel] = known[slot] & 0xFF


@inline
def _index_of(red: int, green: int, blue: int, colours: Array) -> int:
    best, least, used = 0, 1 << 30, 0
    while used < len(colours) and colours[used, 0] != _UNUSED:
        r, g, b = colours[used, 0] - red, colours[used, 1] - green, colours[used, 2] - blue
        if 3 * r * r + 4 * g * g + 2 * b * b < least:
            best, least = used, 3 * r * r + 4 * g * g + 2 * b * b
        used += 1
    tolerance = 10 + used * used // 5000  # In each channel.
    if used == len(colours) or least <= 9 * tolerance * tolerance:
        return best
    colours[used, 0], colours[used, 1], colours[used, 2] = red, green, blue
    return used
