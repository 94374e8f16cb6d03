"""The colours of a picture. The accents stay apart for colour-blind readers."""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property

Colour = tuple[int, int, int]


def _rgb(code: str) -> Colour:
    red, green, blue = bytes.fromhex(code)
    return red, green, blue


def mix(first: Colour, second: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(first, second, strict=True))
    return red, green, blue


def contrast(first: Colour, second: Colour) -> float:
    """The ratio that the Web Content Accessibility Guidelines define."""

    def luminance(colour: Colour) -> float:
        linear = [c / 3294.6 if c <= 10 else ((c / 255 + 0.055) / 1.055) ** 2.4 for c in colour]
        return float(0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2])

    darker, lighter = sorted(map(luminance, (first, second)))
    return (lighter + 0.05) / (darker + 0.05)


def ink_on(colour: Colour) -> Colour:
    """For text on a cell or a lit label."""
    bright = 3 * colour[0] + 6 * colour[1] + colour[2] > 1350
    return (16, 20, 26) if bright else (240, 244, 248)


@dataclass(frozen=True)
class Theme:
    background: Colour
    card: Colour
    line: Colour
    text: Colour
    muted: Colour
    empty: Colour
    low: Colour
    high: Colour
    store: Colour
    load: Colour
    waste: Colour
    invalid: Colour
    held: Colour
    workers: tuple[Colour, ...]
    heat: tuple[Colour, ...] = tuple(map(_rgb, ("453781", "2d708e", "20a387", "73d055", "fde725")))

    @property
    def roles(self) -> dict[str, Colour]:
        """The single colours, by name."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.type == "Colour"}

    @property
    def marked(self) -> Colour:
        """Behind the line of code that is running."""
        return mix(self.card, self.store, 0.2)

    @cached_property
    def inks(self) -> dict[str, Colour]:
        """The accents for text: each as near to the text's own colour as it must be to be read."""
        inks = {}
        for role in ("store", "load", "waste", "invalid", "text"):
            tries = (mix(self.roles[role], self.text, step / 20) for step in range(21))
            inks[role] = next(ink for ink in tries if contrast(ink, self.card) >= 4.6)
        return inks

    def heat_at(self, share: float) -> Colour:
        position = min(max(share, 0), 0.999) * (len(self.heat) - 1)
        return mix(self.heat[int(position)], self.heat[int(position) + 1], position % 1)


THEMES = {
    "dark": Theme(
        background=_rgb("0e1218"),
        card=_rgb("171d26"),
        line=_rgb("66748a"),
        text=_rgb("e8edf4"),
        muted=_rgb("9aa7b8"),
        empty=_rgb("181f29"),
        low=_rgb("3d495b"),
        high=_rgb("f1f4f8"),
        store=_rgb("ff9f1c"),
        load=_rgb("3aa9ff"),
        waste=_rgb("ff4fa3"),
        invalid=_rgb("f5222d"),
        held=_rgb("5be3e8"),
        workers=tuple(map(_rgb, ("2ed3a0", "f0e442", "a58bff", "ff7a66"))),
    ),
    "light": Theme(
        background=_rgb("ffffff"),
        card=_rgb("f2f5f8"),
        line=_rgb("8592a4"),
        text=_rgb("18202b"),
        muted=_rgb("566274"),
        empty=_rgb("f2f5f8"),
        low=_rgb("1f2937"),
        high=_rgb("c3ccd8"),
        store=_rgb("f08400"),
        load=_rgb("0a7fe0"),
        waste=_rgb("e0218a"),
        invalid=_rgb("e11d2a"),
        held=_rgb("00a3b4"),
        workers=tuple(map(_rgb, ("009e73", "b89b00", "7a5af0", "d9482b"))),
    ),
}

VIEWS = ("values", "recompute", "loads", "reuse", "tasks")
WORKERS = 4
