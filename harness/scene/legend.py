"""The scale of each view, and a legend with an entry for each mark that the scenes really have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from harness.scene.counters import repeats_label
from harness.scene.scene import Scene

Swatch = Literal[
    "none", "value", "heat", "store", "load", "waste", "freed", "held", "producing", "invalid",
    "path", "workers", "share",
]  # fmt: skip
Phase = Literal["playing", "summary"]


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
    inlined = any(panel.func.inlined for scene in scenes for panel in scene.panels)
    stored, gone = ("computed", "not held") if inlined else ("store", "freed")
    shown: dict[LegendEntry, bool] = {}
    for scene in scenes:
        totals, values = scene.steps[-1], view == "values"
        freed = inlined or (scene.changes["live"] < 0).any()
        by_worker = view == "tasks" or any(
            each != -1 for each in (*scene.paths.regions["worker"], *scene.paths.strokes["worker"])
        )
        for entry, occurs in {
            LegendEntry("value", "value"): values,
            LegendEntry("store", stored, "playing"): totals["stores"],
            LegendEntry("load", "load", "playing"): totals["loads"],
            LegendEntry("waste", repeats_label(scene)): totals["recomputed"],
            LegendEntry("freed", gone, "playing"): values and freed,
            LegendEntry("producing", "producing", "playing"): len(scene.outlines),
            LegendEntry("held", "held at once", "summary"): len(scene.held),
            LegendEntry("invalid", "NaN or infinity"): len(scene.nonfinite),
            LegendEntry("share", "of the work", "summary"): any(
                p.box.node.share for p in scene.panels
            ),
            LegendEntry("path", "order of stores", "summary"): len(scene.paths.strokes),
            LegendEntry(
                "workers",
                "simulated blocks at once" if scene.blocks else "simulated workers",
                None if by_worker else "playing",
            ): scene.parallel,
        }.items():
            shown[entry] = shown.get(entry, False) or bool(occurs)
    return list({entry.label: entry for entry, occurs in shown.items() if occurs}.values())
