"""What explains the panels: the running counts, each view's scale, and a legend of its marks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from harness import wording
from harness.native import Array
from harness.scene.scene import Scene

Swatch = Literal[
    "none", "value", "heat", "store", "load", "waste", "freed", "held", "producing", "invalid",
    "path", "workers", "share",
]  # fmt: skip
Phase = Literal["playing", "summary"]


class Counter(NamedTuple):
    ink: Literal["store", "load", "waste", "text"]
    label: str
    values: Array | None
    """One for each step, or None where the trace cannot give the figure."""
    final_label: str
    final_text: str
    short_label: str
    """The final one, where there is little room."""
    in_bytes: bool = False

    def text(self, step: int) -> str:
        spell = wording.byte_size if self.in_bytes else wording.count
        return spell(None if self.values is None else int(self.values[step]))


def counters_of(scene: Scene) -> list[Counter]:
    figures, steps = scene.figures, scene.steps

    def running(ink: Literal["store", "load", "waste"], field: str, label: str) -> Counter:
        # Where the total is unknown, a count of 0 would claim too much.
        total, known = int(steps[field][-1]), getattr(figures, field) is not None
        if not known and not total:
            return Counter(ink, field, None, field, wording.UNKNOWN, field)
        label = field if known else label
        return Counter(ink, label, steps[field], label, wording.count(total), label)

    peak = figures.peak_bytes
    held = None if peak is None else steps["bytes"]
    peak_label = "peak on one thread" if scene.parallel else "peak memory"
    # The running count adds up all the workers, so it can pass the peak.
    passes = scene.parallel and peak is not None and steps["bytes"].max() > peak
    short = "a thread" if passes else "at peak"
    last = Counter("text", "memory", held, peak_label, wording.byte_size(peak), short, True)
    if scene.blocks:
        launches = scene.blocks.launches
        label = "launch" if launches[-1] == 1 else "launches"
        last = Counter("text", label, launches, label, wording.count(int(launches[-1])), label)
    return [
        running("store", "stores", "traced stores"),
        running("load", "loads", "traced loads"),
        running("waste", "recomputed", _repeats_label(scene)),
        last,
    ]


def _repeats_label(scene: Scene) -> str:
    """Without Produce events, a recomputed value cannot be told from an update."""
    if scene.figures.recomputed is not None:
        return "recomputed"
    staged = all(func.staged for func in scene.trace.funcs if func.stores)
    return "recomputed stores" if staged else "stored again"


class LegendEntry(NamedTuple):
    swatch: Swatch
    label: str
    only: Phase | None = None


class View(NamedTuple):
    """Scenes that are shown together share one."""

    name: str
    known: bool
    low: float
    """The figure at the cold end of its scale: a count per point, or a wait's binary digits."""
    high: float
    legend: list[LegendEntry]


def view_of(scenes: Sequence[Scene], name: str) -> View:
    """Its legend has an entry only for the marks that the scenes really have."""
    marks = _marks(scenes, name)
    if unknown := _why_unknown(scenes, name):
        return View(name, False, 0, 0, [LegendEntry("none", unknown), *marks])
    if name in ("values", "tasks"):
        return View(name, True, 0, 0, marks)
    low = 0 if name == "loads" else 1
    high = max(low, *(_hottest(scene, name) for scene in scenes))
    span = f"{low} to {round(high, 1):,g}" if high > low else f"always {low}"
    if name == "reuse":
        label = f"wait for a load: 1 to {2 ** int(high) - 1:,} accesses"
    elif name == "loads":
        label = f"loads per point: {span}"
    elif any(scene.figures.recomputed is None for scene in scenes):
        label = f"stores per point, of traced Funcs only: {span}"
    else:
        label = f"times computed: {span}"
    return View(name, True, low, high, [LegendEntry("heat", label), *marks])


def _hottest(scene: Scene, view: str) -> float:
    changes = scene.changes
    if view == "reuse":
        return float(changes["reuse"].max(initial=0))
    counts = changes["pure" if view == "recompute" else "loads"]
    totals = np.bincount(changes["spot"], counts, len(scene.spots))
    return float((totals / np.maximum(scene.cells_per_spot, 1)).max(initial=0))


def _why_unknown(scenes: Sequence[Scene], view: str) -> str:
    if view in ("loads", "reuse") and not any(scene.steps["loads"][-1] for scene in scenes):
        return "This trace has no loads."
    if view in ("recompute", "reuse") and not any(scene.steps["stores"][-1] for scene in scenes):
        return "This trace has no stores."
    if view in ("reuse", "tasks") and all(scene.trace.interleaved for scene in scenes):
        return "Unknown: several threads wrote this trace at once."
    if view == "reuse" and all(scene.trace.note.gpu for scene in scenes):
        return "Unknown: a GPU's threads go at once."
    if view == "reuse" and not any(scene.trace.lanes_known for scene in scenes):
        return "Unknown: the trace does not say which vector lane runs."
    if view == "tasks" and not any(scene.parallel for scene in scenes):
        return "No parallel tasks were traced."
    return ""


def _marks(scenes: Sequence[Scene], view: str) -> list[LegendEntry]:
    panels = [panel for scene in scenes for panel in scene.panels]
    inlined, shares = any(p.func.inlined for p in panels), any(p.box.node.share for p in panels)
    stored, gone = ("computed", "not held") if inlined else ("store", "freed")
    shown: dict[LegendEntry, bool] = {}
    for scene in scenes:
        totals, values = scene.steps[-1], view == "values"
        freed = inlined or (scene.changes["live"] < 0).any()
        summed_up = any((each["worker"] >= 0).any() for each in (scene.pieces, scene.strokes))
        only: Phase | None = None if summed_up or view == "tasks" else "playing"
        workers = "simulated blocks at once" if scene.blocks else "simulated workers"
        for entry, occurs in {
            LegendEntry("value", "value"): values,
            LegendEntry("store", stored, "playing"): totals["stores"],
            LegendEntry("load", "load", "playing"): totals["loads"],
            LegendEntry("waste", _repeats_label(scene)): totals["recomputed"],
            LegendEntry("freed", gone, "playing"): values and freed,
            LegendEntry("producing", "producing", "playing"): len(scene.outlines),
            LegendEntry("held", "held at once", "summary"): len(scene.held),
            LegendEntry("invalid", "NaN or infinity"): len(scene.nonfinite),
            LegendEntry("share", "of the work at this size", "summary"): shares,
            LegendEntry("path", "order of stores", "summary"): len(scene.strokes),
            LegendEntry("workers", workers, only): scene.parallel,
        }.items():
            shown[entry] = shown.get(entry, False) or bool(occurs)
    return list({entry.label: entry for entry, occurs in shown.items() if occurs}.values())
