"""How numbers and users' names are spelled in messages, tables and pictures."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

UNKNOWN = "–"


def count(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"


def ratio(number: float | None) -> str:
    return UNKNOWN if number is None else format(number, ".2f" if number < 1000 else ",.0f")


def percent(share: float | None) -> str:
    """Only none and all are 0% and 100%."""
    if share is None:
        return UNKNOWN
    if 0 < share <= 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def byte_size(size: int | None) -> str:
    if size is None:
        return UNKNOWN
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= max(unit, 10_000) or (size >= unit and size % unit == 0):
            return f"{float(f'{size / unit:.3g}'):g} {name}"
    return f"{size:,} B"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    seconds = float(f"{seconds:.3g}")  # Rounding may reach the next unit.
    for unit, name in ((1.0, "s"), (1e-3, "ms")):
        if seconds >= unit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds * 1e6:.3g} µs"


def shape(extents: Iterable[int]) -> str:
    return "×".join(map(str, extents)) or "scalar"


def point(name: str, coordinates: Iterable[int]) -> str:
    return f"{name}({', '.join(map(str, coordinates))})"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = 4) -> str:
    """'a, b and c', or 'a, b, c, d and 5 more'. Names such as `tiled,n=4` get semicolons."""
    between = "; " if any(re.search(r",\w+=", name) for name in names) else ", "
    if len(names) > most:
        return f"{between.join(names[:most])} and {len(names) - most} more"
    return " and ".join(filter(None, [between.join(names[:-1]), *names[-1:]]))


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that no terminal acts on them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def unmarked(markdown: str) -> str:
    """A docstring's words without the marks of code, emphasis and links. `a*b*c` is let be."""

    def words(found: re.Match[str]) -> str:
        return found["code"] or unmarked(found["stressed"] or found["link"])

    code, link = r"`+(?P<code>[^`]+)`+", r"(?<![\w\])])\[(?P<link>[^]]+)\]\([^()\s]+\)"
    stressed = r"(?<![\w*)\]])(?P<mark>\*{1,3})(?P<stressed>[^\s*][^*]*)(?<!\s)(?P=mark)(?![\w*])"
    return re.sub(f"{code}|{link}|{stressed}", words, markdown)


def markdown_text(text: str) -> str:
    """One line of Markdown that shows the text as it is."""
    line = " ".join(printable(text).split())
    return re.sub(r"[\\`*\[\]<>&|~#!$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", line)


def fenced(code: str, language: str = "") -> str:
    """A block of Markdown that shows the code as it is."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def times(factor: float) -> str:
    if round(factor, 1) >= 10:
        return f"{factor:,.0f}"
    return f"{factor:.1f}" if factor >= 1.2 else f"{factor:.2f}"
