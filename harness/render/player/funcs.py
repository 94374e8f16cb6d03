"""The player's table of Funcs, and its findings with the place and moment that each is about."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from harness import wording
from harness.analysis.figures import Diagnosis, FuncFigures
from harness.native import Array
from harness.scene.look import INVALID_SHADE
from harness.scene.panels import Panel
from harness.scene.scene import Scene

_Number = TypeVar("_Number", int, float)


class Reading(NamedTuple):
    text: str
    value: float | None
    """What it sorts by."""


class Finding(msgspec.Struct):
    text: str
    func: int | None = None
    spot: int | None = None
    step: int | None = None
    suggestion: str = ""


class FuncRow(msgspec.Struct):
    func: int
    name: str
    readings: list[Reading]
    diagnoses: list[Finding]
    place: str
    """Where it is defined, if that is known."""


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
        readings = _readings(scene.figures.funcs[func.name], share)
        diagnoses = [_diagnosis(each) for each in scene.figures.diagnoses if each.func == func.name]
        place = func.note.lines[0].place if func.note and func.note.lines else ""
        rows.append(FuncRow(func.index, func.name, readings, diagnoses, place))
    return rows


def _diagnosis(diagnosis: Diagnosis) -> Finding:
    place = f" ({diagnosis.line})" if diagnosis.line else ""
    return Finding(diagnosis.text + place, suggestion=diagnosis.suggestion)


def _readings(figures: FuncFigures, share: float) -> list[Reading]:
    def reading(value: _Number | None, spell: Callable[[_Number], str]) -> Reading:
        return Reading(wording.UNKNOWN if value is None else spell(value), value)

    kind = "inlined" if figures.inlined else figures.role  # Only a "func" has memory of its own.
    return [
        reading(share or None, wording.percent),
        reading(figures.recompute_ratio, lambda ratio: f"{wording.ratio(ratio)}×"),
        Reading(kind, None) if kind != "func" else reading(figures.peak_bytes, wording.byte_size),
        reading(figures.calls if figures.inlined else figures.stores, wording.count),
        reading(figures.loads, wording.count),
        reading(figures.vector_share, wording.percent),
    ]


def findings_of(scene: Scene) -> list[Finding]:
    """The diagnoses, the findings and the remarks. Each leads to the Func that it is about."""
    panels, figures = {panel.func.name: panel for panel in scene.panels}, scene.figures
    names = "|".join(map(re.escape, sorted(panels, key=len, reverse=True))) or "(?!)"
    # A sentence starts with its Func, unless it names the point that is not finite.
    subject = re.compile(rf"^({names})(?= )|(?<!\S)({names})(?=\()")
    subjects = [(_diagnosis(each), each.func, False) for each in figures.diagnoses]
    for text in figures.findings:
        named = subject.search(text)
        subjects.append((Finding(text), named[0] if named else "", bool(named and named[2])))

    @cache
    def moment(name: str, nonfinite: bool) -> tuple[int, int] | tuple[None, None]:
        return _telling_store(scene.changes, panels[name], nonfinite)

    for finding, name, nonfinite in subjects:
        if name in panels:
            finding.func = panels[name].func.index
            finding.spot, finding.step = moment(name, nonfinite)
    # A wrong value matters more than any cost.
    subjects.sort(key=lambda each: not each[2])
    return [*(finding for finding, _, _ in subjects), *map(Finding, figures.remarks)]


def _telling_store(
    changes: Array, panel: Panel, nonfinite: bool
) -> tuple[int, int] | tuple[None, None]:
    """The spot and step of its first NaN, or else its first repeat, or else its first store."""
    inside = (changes["spot"] >= panel.spots.start) & (changes["spot"] < panel.spots.stop)
    stores = changes[inside & (changes["stores"] > 0)]
    telling = (stores["shade"] == INVALID_SHADE) & nonfinite
    if not nonfinite and panel.grid.exact:
        telling = stores["pure"] > 0
        firsts = np.unique(stores["spot"], return_index=True)[1]
        telling[firsts] &= stores["pure"][firsts] > 1
    if not len(stores):
        return None, None
    change = stores[telling.argmax()]
    return int(change["spot"]), int(change["step"])
