"""The scale and the legend of each view, which all the runs on a page share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from harness.render.cells import view_range
from harness.scene.changes import INVALID_SHADE
from harness.scene.scene import Scene
from harness.scene.theme import VIEWS

_SCALES = {"recompute": "times computed", "loads": "times loaded", "reuse": "wait until loaded"}


def views_of(scenes: Sequence[Scene]) -> list[dict[str, Any]]:
    """A legend's entries are each a swatch, as the style sheet names it, and a label."""
    views, marks = [], _marks(scenes)
    freed = any((scene.changes["live"] < 0).any() for scene in scenes)
    for view in VIEWS:
        most, legend = 1.0, []
        if unknown := _why_unknown(scenes, view):
            legend.append(("none", unknown))
        elif view in _SCALES:
            low, most = view_range(scenes, view)
            legend.append(("heat", f"{_SCALES[view]}: {low:,.0f} to {most:,.0f}"))
        elif view == "values":
            legend += [("value", "value"), *[("freed", "freed")] * freed]
        views.append(
            {"name": view, "known": not unknown, "most": float(most), "legend": legend + marks}
        )
    return views


def _why_unknown(scenes: Sequence[Scene], view: str) -> str:
    if view in ("loads", "reuse") and not any(scene.steps["loads"][-1] for scene in scenes):
        return "This trace has no loads."
    if view in ("recompute", "reuse") and not any(scene.steps["stores"][-1] for scene in scenes):
        return "This trace has no stores."
    if view in ("reuse", "tasks") and all(scene.trace.interleaved for scene in scenes):
        return "Unknown: several threads wrote this trace at once."
    if view == "tasks" and not any(scene.parallel for scene in scenes):
        return "No parallel tasks were traced."
    return ""


def _marks(scenes: Sequence[Scene]) -> list[tuple[str, str]]:
    shown: dict[tuple[str, str], bool] = {}
    for scene in scenes:
        totals = scene.steps[-1]
        invalid = INVALID_SHADE in scene.changes["shade"] or INVALID_SHADE in scene.spots["shade"]
        for mark, occurs in {
            ("store", "store"): totals["stores"],
            ("load", "load"): totals["loads"],
            ("waste", repeats_label(scene)): totals["recomputed"],
            ("producing", "producing"): len(scene.outlines),
            ("invalid", "NaN or infinity"): invalid,
            ("path", "order of stores"): scene.paths.strokes,
            ("workers", "simulated workers"): scene.parallel,
        }.items():
            shown[mark] = shown.get(mark, False) or bool(occurs)
    return [mark for mark, occurs in shown.items() if occurs]


def repeats_label(scene: Scene) -> str:
    """Without Produce events, a recomputed value cannot be told from an update."""
    return "stored again" if scene.figures.recomputed is None else "recomputed"
