"""Maps frames to the 256 colours of a GIF, with no dither, so that flat areas stay flat."""

from __future__ import annotations

import numpy as np

from harness.native import Array, kernel, widen
from harness.render.gif import CLEAR
from harness.scene.look import MEASURES
from harness.scene.theme import Colour, Theme, mix

_SLOTS = 1 << 16


def _colours(theme: Theme, view: str, colourful: bool, parallel: bool) -> list[Colour]:
    """The colours that such a picture is made of, known before any frame is drawn."""

    def ramp(first: Colour, last: Colour, count: int) -> list[Colour]:
        return [mix(first, last, at / (count - 1)) for at in range(count)]

    accents = [theme.store, theme.load, theme.waste, *(theme.workers if parallel else ())]
    colours = [
        theme.card,
        theme.empty,
        theme.line,
        theme.muted,
        theme.invalid,
        theme.held,
        *accents,
    ]
    colours += [theme.marked, *map(theme.ink, accents[:3]), *ramp(theme.background, theme.text, 12)]
    colours += ramp(theme.low, theme.high, 16 if colourful else 32)
    freed, not_held = MEASURES["freed"] / 256, MEASURES["not_held"] / 256
    for share in (freed, not_held):
        colours += [mix(theme.empty, grey, share) for grey in ramp(theme.low, theme.high, 8)]
    for accent in accents:
        colours += ramp(theme.background, accent, 5)
    if view not in ("values", "tasks"):
        colours += [theme.heat_at(at / 39) for at in range(40)]
    elif colourful:
        levels = (0, 60, 125, 190, 252)
        colours += [
            (red, green, blue)
            for red in levels
            for green in (0, 50, 100, 150, 205, 252)
            for blue in levels
        ]
    for worker in theme.workers if parallel else ():
        share = MEASURES["task_tint" if view == "tasks" else "worker_tint"] / 256
        colours += [mix(grey, worker, share) for grey in ramp(theme.low, theme.high, 12)]
        colours += [
            mix(theme.empty, mix(grey, worker, share), freed) for grey in (theme.low, theme.high)
        ]
    for share in (0.5, 0.25, 0.75, 0.125):
        for accent in accents[:3]:
            colours += [
                mix(grey, accent, share) for grey in (theme.empty, *ramp(theme.low, theme.high, 7))
            ]
    return list(dict.fromkeys(colours))[:CLEAR]


class Quantizer:
    def __init__(self, theme: Theme, view: str, colourful: bool, parallel: bool) -> None:
        self.colours = np.array(_colours(theme, view, colourful, parallel), np.int64)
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
            red, green, blue = (
                widen(pixels[3 * pixel]),
                widen(pixels[3 * pixel + 1]),
                widen(pixels[3 * pixel + 2]),
            )
            colour = red << 16 | green << 8 | blue
            slot = (colour * 40503 >> 12) & (_SLOTS - 1)
            if known[slot] >> 8 != colour:
                best, least = 0, 1 << 30
                for index in range(len(colours)):
                    r, g, b = (
                        colours[index, 0] - red,
                        colours[index, 1] - green,
                        colours[index, 2] - blue,
                    )
                    if 3 * r * r + 4 * g * g + 2 * b * b < least:
                        best, least = index, 3 * r * r + 4 * g * g + 2 * b * b
                known[slot] = colour << 8 | best
            indices[pixel] = known[slot] & 0xFF
