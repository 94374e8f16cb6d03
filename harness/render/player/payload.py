"""The data that the page's scripts draw, as one stream. `scripts/arrays.js` unpacks it."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Sequence
from itertools import zip_longest

import msgspec
import numpy as np

from harness import wording
from harness.analysis.figures import Figures
from harness.native import Array
from harness.render.player.playback import Playback, counted_in, step_times
from harness.render.player.tabs import FUNC_COLUMNS, tabs_of
from harness.scene.diagram import Diagram
from harness.scene.legend import Counter, counters_of, view_of
from harness.scene.look import look_of
from harness.scene.panels import Panel
from harness.scene.scene import Scene
from harness.scene.style import Style, pace_of
from harness.scene.theme import THEMES, VIEWS
from harness.schedule.machine_code import MachineCode
from harness.trace.events import FLOAT, INT, UINT

Data = dict[str, object]
_KEPT_AS = {INT: "int", UINT: "uint", FLOAT: "float"}
_THOROUGH_UP_TO = 1 << 20


def encoded(data: Data) -> tuple[str, int]:
    """The stream, and the place in it where the arrays end and the JSON begins."""
    stream = bytearray()

    def pack(values: Array) -> Data:
        """What stands for an array in the JSON. Its bytes go by significance, since the high ones
        repeat. Places and running totals move steadily, so those go as differences.
        """
        if values.dtype.names:
            return {name: pack(values[name]) for name in values.dtype.names}
        dtype = values.dtype.str[1:].replace("b", "u")
        if dtype == "i8":  # JavaScript's numbers have no such type.
            dtype = "i4" if np.abs(values).max(initial=0) < 2**31 else "f8"
        array, delta = np.ascontiguousarray(values, f"<{dtype}").ravel(), dtype in ("i4", "f8")
        if delta:
            array = np.diff(array, prepend=np.zeros(1, array.dtype))
        offset = len(stream)
        stream.extend(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        return {"packed": dtype, "offset": offset, "count": len(array), "delta": delta}

    # Unlike msgspec, `json` takes the lone surrogates that a damaged name may hold.
    text = json.dumps(msgspec.to_builtins(data, enc_hook=pack), separators=(",", ":"))
    level = 6 if len(stream) <= _THOROUGH_UP_TO else 2
    return base64.b64encode(zlib.compress(stream + text.encode(), level)).decode(), len(stream)


def page_data(
    playbacks: Sequence[Playback], codes: Sequence[MachineCode | Figures | None], style: Style
) -> Data:
    scenes = [playback.scene for playback in playbacks]
    pace = pace_of(scenes[0].timing.steps, None, "html")
    return {
        "runs": [_run(playback, code) for playback, code in zip_longest(playbacks, codes)],
        "stepTimes": step_times(scenes),
        "seconds": pace.steps * pace.hundredths / 100,
        "firstView": style.view,
        "views": [view_of(scenes, name)._asdict() for name in VIEWS],
        "looks": {name: look_of(theme)._asdict() for name, theme in THEMES.items()},
        "funcColumns": FUNC_COLUMNS,
    }


def _run(playback: Playback, code: MachineCode | Figures | None) -> Data:
    scene, diagrams = playback.scene, playback.diagrams
    figures, blocks = scene.figures, scene.blocks
    return {
        "name": figures.schedule or figures.pipeline,
        "caption": wording.unmarked(scene.trace.code.caption),
        "incomplete": " ".join(figures.incomplete_because),
        "end": playback.end,
        "mostBytes": max(int(scene.steps["bytes"].max()), figures.peak_bytes or 0),
        "memoryLabel": _memory_label(scene),
        "counters": [*map(_counter, counters_of(scene))],
        **tabs_of(scene, playback.graph.shares, code),
        "panels": [*map(_panel, scene.panels)],
        "overviews": [*map(_diagram, diagrams.overviews)],
        "whole": _diagram(diagrams.whole),
        "neighbourhoods": {f: [*map(_diagram, near)] for f, near in diagrams.around.items()},
        "spots": {"cells": scene.cells_per_spot, **_without(scene.spots, "cells", "value")},
        "changes": {"starts": scene.step_starts, **_without(scene.changes, "step", "value")},
        "steps": _steps(scene),
        "outlines": scene.outlines,
        "held": scene.held,
        "pieces": scene.pieces,
        "strokes": scene.strokes,
        "nonfinite": scene.nonfinite,
        "history": playback.history._asdict(),
        "threads": blocks and {"grids": blocks.grids, "shown": blocks.shown},
    }


def _without(table: Array, *fields: str) -> Data:
    return {name: table[name] for name in table.dtype.names or () if name not in fields}


def _memory_label(scene: Scene) -> str:
    """The figure is the peak on one thread, and the chart is of all the workers together."""
    peak, together = scene.figures.peak_bytes, int(scene.steps["bytes"].max())
    if scene.figures.kernels is not None or peak == together == 0:
        return ""
    if peak is None:
        return f"memory: {wording.UNKNOWN} (not in this trace)"
    one, total = wording.byte_size(peak), wording.byte_size(max(together, peak))
    return f"peak memory {one}" + (
        f" a thread, {total} in all" if scene.parallel and total != one else ""
    )


def _counter(counter: Counter) -> Data:
    """`texts` says how its values are spelled, unless they are plain counts."""
    values = counter.values
    sizes = np.unique(values).tolist() if counter.in_bytes and values is not None else []
    return counter._asdict() | {"texts": {size: wording.byte_size(size) for size in sizes}}


def _panel(panel: Panel) -> Data:
    shape, func = panel.shape, panel.func
    axes = zip(func.bounds or [], panel.steps, panel.strides, strict=True)
    return {
        "name": func.name,
        "func": func.index,
        "role": func.role,
        "inlined": func.inlined,
        "firstSpot": panel.spots.start,
        "columns": panel.columns,
        "rows": panel.rows,
        "planes": shape.planes,
        "realCells": panel.real_cells,
        "channels": panel.channels,
        "elementStride": panel.element_stride,
        "exact": panel.exact,
        "axes": [{"low": a, "high": b, "step": step, "stride": by} for (a, b), step, by in axes],
        "slicedAxes": [each.dimension for each in shape.sliced],
        "types": [(_KEPT_AS[each.kept_as], each.bits) for each in func.types],
        "storesKnown": func.stores is not None or func.inlined,
        "loadsKnown": func.loads is not None,
    }


def _diagram(diagram: Diagram) -> Data:
    boxes = [
        {
            "func": box.node.func.index,
            "rect": box.rect,
            "body": box.body,
            "planes": box.planes,
            "dashed": box.dashed,
            "labels": box.labels,
            "footnote": box.node.footnote,
            "hidden": box.node.hidden,
        }
        for box in diagram.boxes
    ]
    return {
        "bounds": diagram.bounds,
        "cell": diagram.scale,
        "nameSize": diagram.metrics.name,
        "hidden": diagram.hidden,
        "boxes": boxes,
        "arrows": diagram.arrows,
    }


def _steps(scene: Scene) -> Data:
    steps = scene.steps
    return {
        "bytes": steps["bytes"],
        "loads": steps["loads"],
        # Each of these three has all of one worker's steps, and then the next worker's.
        "funcs": steps["funcs"].T,
        "spots": scene.stored_spots.T,
        "stages": steps["stages"].T,
        "storeStops": np.flatnonzero(np.diff(steps[counted_in(scene)])) + 1,
        "produceStops": np.unique(scene.outlines["first"]),
    }
