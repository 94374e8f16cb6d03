"""Writes a run out as the data that the page's scripts draw."""

from __future__ import annotations

from typing import Any

import numpy as np

from harness import wording
from harness.native import Array
from harness.render.player.arrangements import Arrangement
from harness.render.player.arrays import ArrayPacker
from harness.render.player.legend import repeats_label
from harness.render.player.playback import Playback
from harness.scene.code import code_blocks
from harness.scene.layout import Panel
from harness.scene.scene import Scene
from harness.trace.events import FLOAT, INT, UINT

Json = dict[str, Any]

_KEPT_AS = {INT: "int", UINT: "uint", FLOAT: "float"}


def describe_run(playback: Playback, columns: ArrayPacker) -> Json:
    scene, ledger = playback.scene, playback.ledger
    figures, code = scene.figures, scene.trace.code
    unloaded = [panel.placed.node.name for panel in scene.layout.panels if _lacks_loads(panel)]
    return {
        "name": figures.schedule or figures.pipeline,
        "caption": code.caption.replace("`", ""),
        "incomplete": " ".join(figures.incomplete_because),
        "findings": figures.findings + figures.remarks,
        "end": playback.end,
        "peakBytes": figures.peak_bytes,
        "mostBytes": max(int(scene.steps["bytes"].max()), figures.peak_bytes or 0),
        "memoryLabel": _memory_label(scene),
        "counters": _counters(scene),
        "listings": {
            block.title: [(line.text, sorted(line.stages)) for line in block.lines]
            for block in code_blocks(scene.trace)
        },
        "lowered": code.lowered,
        "nodes": [
            {"name": node.name, "details": node.details, "planeLabels": node.plane_labels}
            for node in (placed.node for placed in scene.layout.nodes)
        ],
        "panels": [_panel(scene, panel) for panel in scene.layout.panels],
        "arrangements": [*map(_arrangement, playback.arrangements)],
        "spots": _spots(scene, columns),
        "changes": _changes(scene, columns),
        "steps": _steps(scene, columns),
        "outlines": _outlines(scene, columns),
        "strokes": scene.paths.strokes,
        "regions": _regions(scene),
        "ledger": {
            "exact": ledger.exact,
            "noSources": playback.no_sources,
            "caveat": f"Loads of {wording.listing(unloaded)} are not traced." if unloaded else "",
            "spot": columns.add(ledger.entries["spot"], "i4", delta=True),
            "step": columns.add(ledger.entries["step"], "u2", delta=True),
            "value": columns.add(ledger.entries["value"].view(np.uint64), "u8"),
            "sourceCount": columns.add(ledger.entries["sources"], "i4"),
            "sources": columns.add(
                np.zeros(0) if ledger.sources is None else ledger.sources, "i4", delta=True
            ),
        },
    }


def _lacks_loads(panel: Panel) -> bool:
    func = panel.grid.shape.func
    return func.loads is None and func.role != "output"


def _memory_label(scene: Scene) -> str:
    """The figure is the peak on one thread, and the chart is of all the workers together."""
    peak, together = scene.figures.peak_bytes, int(scene.steps["bytes"].max())
    if peak is None:
        return f"live memory: {wording.UNKNOWN} (not in this trace)"
    label = f"live memory, peak {wording.byte_size(peak)}"
    return f"{label} a thread, {wording.byte_size(together)} in all" if together > peak else label


def _counters(scene: Scene) -> list[Json]:
    """`prefix` goes before the count, and is None where the trace cannot give one."""
    figures, totals = scene.figures, scene.steps[-1]
    prefixes = {
        name: "" if getattr(figures, name) is not None else "≥" if totals[name] else None
        for name in ("stores", "loads")
    }
    prefixes["recomputed"] = "" if totals["stores"] else None
    if figures.hides_recomputation:
        prefixes["recomputed"] = "≥" if figures.recomputed else None
    labels = "stores", "loads", repeats_label(scene)
    return [
        {"name": name, "label": label, "prefix": prefix}
        for (name, prefix), label in zip(prefixes.items(), labels, strict=True)
    ]


def _panel(scene: Scene, panel: Panel) -> Json:
    grid, shape, func = panel.grid, panel.grid.shape, panel.grid.shape.func
    return {
        "name": func.name,
        "func": func.index,
        "node": next(at for at, placed in enumerate(scene.layout.nodes) if placed is panel.placed),
        "firstSpot": panel.first_spot,
        "columns": grid.columns,
        "rows": grid.rows,
        "planes": shape.planes,
        "channels": grid.channels,
        "elementStride": grid.element_stride,
        "exact": grid.exact,
        "axes": [
            {"low": low, "high": high, "step": step, "stride": stride}
            for (low, high), step, stride in zip(
                func.bounds or [], grid.steps, grid.strides, strict=True
            )
        ],
        "channelAxis": shape.channel,
        "slicedAxes": shape.sliced,
        "types": [{"keptAs": _KEPT_AS[each.kept_as], "bits": each.bits} for each in func.types],
        "input": func.role == "input",
        "output": func.role == "output",
        "storesKnown": func.stores is not None,
        "loadsKnown": func.loads is not None,
    }


def _arrangement(arrangement: Arrangement) -> Json:
    packing = arrangement.packing
    return {
        "bounds": arrangement.bounds,
        "cell": packing.scale,
        "merit": packing.merit,
        "nameSize": packing.metrics.name,
        "detailSize": packing.metrics.detail,
        "arrows": arrangement.arrows,
        "nodes": [
            {
                "box": placed.box,
                "body": placed.body,
                "planes": placed.planes,
                "labelled": placed.labelled_planes,
            }
            for placed in packing.placed
        ],
    }


def _spots(scene: Scene, columns: ArrayPacker) -> Json:
    stored = scene.spots["cells"]
    touched = np.bincount(scene.spot_of_cell[scene.spot_of_cell >= 0], minlength=len(stored))
    return {
        "cells": columns.add(np.where(stored, stored, touched), "i4"),
        "shade": columns.add(scene.spots["shade"], "u1", delta=True),
    }


def _changes(scene: Scene, columns: ArrayPacker) -> Json:
    changes = scene.changes
    starts = np.searchsorted(changes["step"], np.arange(len(scene.steps) + 1))
    fields = "loads", "stores", "pure", "live", "shade", "worker", "reuse"
    return {
        "starts": columns.add(starts, "i4", delta=True),
        "spot": columns.add(changes["spot"], "i4", delta=True),
        **{name: columns.add(changes[name], changes.dtype[name].str[1:]) for name in fields},
    }


def _steps(scene: Scene, columns: ArrayPacker) -> Json:
    steps = scene.steps
    counted = "stores" if steps["stores"][-1] else "loads"
    totals = "stores", "loads", "recomputed", "bytes"
    return {
        **{name: columns.add(steps[name], "f8", delta=True) for name in totals},
        # Each of these three has all of one worker's steps, and then the next worker's.
        "funcs": columns.add(steps["funcs"].T, "i2"),
        "spots": columns.add(steps["spots"].T, "i4", delta=True),
        "updating": columns.add(steps["updating"].T, "u1"),
        "storeStops": columns.add(np.flatnonzero(np.diff(steps[counted])) + 1, "i4", delta=True),
        "produceStops": columns.add(np.unique(scene.outlines["first"]), "i4", delta=True),
    }


def _outlines(scene: Scene, columns: ArrayPacker) -> Json:
    """A region is the spots at its lowest and its highest corner."""
    outlines = scene.outlines
    corners = np.full((2, len(outlines)), -1, np.int64)
    for panel in scene.layout.panels:
        own = outlines["func"] == panel.func
        corners[:, own] = _corner_spots(panel, outlines["box"][own].astype(np.int64))
    drawn = corners[0] >= 0
    return {
        "from": columns.add(corners[0, drawn], "i4", delta=True),
        "to": columns.add(corners[1, drawn], "i4", delta=True),
        "first": columns.add(outlines["first"][drawn], "i4", delta=True),
        "end": columns.add(outlines["end"][drawn], "i4", delta=True),
        "worker": columns.add(outlines["worker"][drawn], "i1"),
    }


def _corner_spots(panel: Panel, boxes: Array) -> Array:
    """-1 for a box that lies outside the panel."""
    grid = panel.grid
    lows, highs = np.array(grid.shape.func.bounds or [], np.int64).reshape(-1, 2).T
    mins, extents = (boxes[:, at : 2 * len(lows) : 2] for at in (0, 1))
    ends = np.array([np.maximum(mins, lows), np.minimum(mins + extents - 1, highs)])
    spots = panel.first_spot + ((ends - lows) // grid.steps * grid.strides).sum(axis=2)
    return np.where((ends[0] <= ends[1]).all(axis=1), spots, -1)


def _regions(scene: Scene) -> list[list[int]]:
    """The scene has these in its own layout's pixels. In cells they suit every arrangement."""
    planes = [
        (number, index, plane, panel.cell_size)
        for number, panel in enumerate(scene.layout.panels)
        for index, plane in enumerate(panel.placed.planes)
    ]
    regions = []
    for area, worker in scene.paths.regions:
        for number, index, plane, cell in planes:
            if plane.x <= area.x < plane.right and plane.y <= area.y < plane.bottom:
                block = [round(pixels / cell) for pixels in area.moved(-plane.x, -plane.y)]
                regions.append([number, index, *block, worker])
                break
    return regions
