"""The player's table of Funcs, and its findings with the place and moment that each is about."""

from __future__ import annotations

import re
from functools import cache

import msgspec
import numpy as np

from harness import wording
from harness.analysis.figures import Diagnosis, Figures
from harness.native import Array
from harness.scene.panels import Panel
from harness.scene.scene import Scene
from harness.trace.model import TracedFunc


class Finding(msgspec.Struct):
    text: str
    func: int | None = None
    spot: int | None = None
    step: int | None = None
    suggestion: str = ""


FUNC_COLUMNS = [
    ("work", "Its share of all the values computed and loaded"),
    ("computed", "How many times each point is computed"),
    ("memory", "The most that it holds at once"),
    ("values", "Its stores, or for an inlined Func its calls"),
    ("loads", "The loads from it"),
    ("vectors", "The share of its values that are stored as vectors"),
]


def func_row(func: TracedFunc, figures: Figures, share: float) -> dict[str, object]:
    """Each reading is a text and what it sorts by, in the order of FUNC_COLUMNS."""
    own = figures.funcs[func.name]
    kind = "inlined" if own.inlined else own.role  # Only a "func" has memory of its own.
    ratio, values = own.recompute_ratio, own.calls if own.inlined else own.stores
    readings = [
        (wording.percent(share or None), share or None),
        (wording.UNKNOWN if ratio is None else f"{wording.ratio(ratio)}×", ratio),
        (wording.byte_size(own.peak_bytes), own.peak_bytes) if kind == "func" else (kind, None),
        (wording.count(values), values),
        (wording.count(own.loads), own.loads),
        (wording.percent(own.vector_share), own.vector_share),
    ]
    return {
        "func": func.index,
        "name": func.name,
        "readings": readings,
        "diagnoses": [_diagnosis(each) for each in figures.diagnoses if each.func == func.name],
        "place": func.note.lines[0].place if func.note and func.note.lines else "",
    }


def _diagnosis(diagnosis: Diagnosis) -> Finding:
    place = f" ({diagnosis.line})" if diagnosis.line else ""
    return Finding(diagnosis.text + place, suggestion=diagnosis.suggestion)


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
        if nonfinite and scene.nonfinite:
            return scene.nonfinite[0]
        return _telling_store(scene.changes, panels[name])

    for finding, name, nonfinite in subjects:
        if name in panels:
            finding.func = panels[name].func.index
            finding.step, finding.spot = moment(name, nonfinite)
    # A wrong value matters more than any cost.
    subjects.sort(key=lambda each: not each[2])
    return [*(finding for finding, _, _ in subjects), *map(Finding, figures.remarks)]


def _telling_store(changes: Array, panel: Panel) -> tuple[int, int] | tuple[None, None]:
    """The step and spot of its first repeat, or else of its first store."""
    inside = (changes["spot"] >= panel.spots.start) & (changes["spot"] < panel.spots.stop)
    stores = changes[inside & (changes["stores"] > 0)]
    if not len(stores):
        return None, None
    repeats = (stores["pure"] > 0) & panel.exact
    firsts = np.unique(stores["spot"], return_index=True)[1]
    repeats[firsts] &= stores["pure"][firsts] > 1
    change = stores[repeats.argmax()]
    return int(change["step"]), int(change["spot"])
