"""The player's table of Funcs, and its findings with the place and moment that each is about."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from harness import wording
from harness.analysis.figures import FuncFigures
from harness.scene.graph import spell_share
from harness.scene.look import INVALID_SHADE
from harness.scene.panels import Panel
from harness.scene.scene import Scene

_Number = TypeVar("_Number", int, float)


class Reading(NamedTuple):
    text: str
    value: float | None
    """What it sorts by."""


class FuncRow(msgspec.Struct):
    func: int
    name: str
    kind: str
    """input, output or inlined, or nothing."""
    readings: list[Reading]
    diagnoses: list[str]


class Finding(msgspec.Struct):
    text: str
    func: int | None = None
    spot: int | None = None
    step: int | None = None


FUNC_COLUMNS = [
    ("work", "Its share of all the values computed and loaded"),
    ("computed", "How many times each point is computed"),
    ("memory", "The most that it holds at once"),
    ("values", "Its stores, or for an inlined Func its calls"),
    ("loads", "The loads from it"),
    ("vectors", "The share of its values that are stored as vectors"),
]


def func_rows(scene: Scene, shares: list[float]) -> list[FuncRow]:
    rows = []
    for func, share in zip(scene.trace.funcs, shares, strict=True):
        kind = "inlined" if func.inlined else "" if func.role == "func" else func.role
        readings = _readings(scene.figures.funcs[func.name], share)
        rows.append(FuncRow(func.index, func.name, kind, readings, []))
    return rows


def _readings(figures: FuncFigures, share: float) -> list[Reading]:
    def reading(value: _Number | None, spell: Callable[[_Number], str]) -> Reading:
        return Reading(wording.UNKNOWN if value is None else spell(value), value)

    return [
        reading(share or None, spell_share),
        reading(figures.recompute_ratio, lambda ratio: f"{wording.ratio(ratio)}×"),
        reading(figures.peak_bytes, wording.byte_size),
        reading(figures.calls if figures.inlined else figures.stores, wording.count),
        reading(figures.loads, wording.count),
        reading(figures.vector_share, wording.percent),
    ]


def findings_of(scene: Scene) -> list[Finding]:
    """A finding leads to the first Func that it names."""
    panels = {panel.func.name: panel for panel in scene.panels}
    names = "|".join(map(re.escape, sorted(panels, key=len, reverse=True))) or "(?!)"
    # A sentence starts with its Func, unless it names a point.
    subject = re.compile(rf"^({names})(?= )|(?<!\S)({names})(?=\()")
    findings = []
    for text in scene.figures.findings:
        named = subject.search(text)
        findings.append(
            _linked(text, scene, panels[named[0]], bool(named[2])) if named else Finding(text)
        )
    return [*findings, *map(Finding, scene.figures.remarks)]


def _linked(text: str, scene: Scene, panel: Panel, nonfinite: bool) -> Finding:
    """To its first NaN, or else the first point that it computes again, or else its first."""
    changes = scene.changes
    inside = (changes["spot"] >= panel.spots.start) & (changes["spot"] < panel.spots.stop)
    stores = changes[inside & (changes["stores"] > 0)]
    telling = (stores["shade"] == INVALID_SHADE) & nonfinite
    if not nonfinite and panel.grid.exact:
        telling = stores["pure"] > 0
        firsts = np.unique(stores["spot"], return_index=True)[1]
        telling[firsts] &= stores["pure"][firsts] > 1
    if not len(stores):
        return Finding(text, panel.func.index)
    change = stores[telling.argmax()]
    return Finding(text, panel.func.index, int(change["spot"]), int(change["step"]))
