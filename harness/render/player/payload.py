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
from harness.analysis.figure_table import Use, table_of
from harness.analysis.figures import Figures
from harness.native import Array
from harness.render.player.funcs import FUNC_COLUMNS, findings_of, func_row
from harness.render.player.hot_loops import listings_of
from harness.render.player.playback import Playback, step_times
from harness.scene.code import CodeBlock, code_blocks, lowered_text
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


class ArrayPacker:
    """An array's bytes go by significance, since the high ones repeat."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self.size = 0

    def add(self, values: Array, dtype: str = "", *, delta: bool = False) -> Data:
        """Returns what stands for it in the JSON. `delta` suits values that move steadily."""
        dtype = dtype or values.dtype.str[1:].replace("b", "u").replace("i8", "i4")
        array = np.ascontiguousarray(values, f"<{dtype}").ravel()
        if delta:
            array = np.diff(array, prepend=np.zeros(1, array.dtype))
        self._parts.append(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        offset, self.size = self.size, self.size + array.nbytes
        return {"packed": dtype, "offset": offset, "count": len(array), "delta": delta}

    def add_fields(self, table: Array, *names: str, steady: tuple[str, ...] = ()) -> Data:
        return {name: self.add(table[name], delta=name in steady) for name in (*steady, *names)}

    def encode(self, data: object) -> str:
        """The arrays, and from `size` on the JSON of data in which any others are packed too."""
        document = msgspec.to_builtins(data, enc_hook=self.add)
        # Unlike msgspec, `json` takes the lone surrogates that a damaged name may hold.
        stream = b"".join([*self._parts, json.dumps(document, separators=(",", ":")).encode()])
        level = 6 if self.size <= _THOROUGH_UP_TO else 2
        return base64.b64encode(zlib.compress(stream, level)).decode()


def page_data(
    playbacks: Sequence[Playback],
    codes: Sequence[MachineCode | Figures | None],
    style: Style,
    arrays: ArrayPacker,
) -> Data:
    scenes = [playback.scene for playback in playbacks]
    pace = pace_of(scenes[0].timing.steps, None, "html")
    return {
        "runs": [
            _run(playback, arrays) | {"listings": listings_of(code)}
            for playback, code in zip_longest(playbacks, codes)
        ],
        "stepTimes": arrays.add(step_times(scenes), "i4", delta=True),
        "seconds": pace.steps * pace.hundredths / 100,
        "firstView": style.view,
        "views": [view_of(scenes, name)._asdict() for name in VIEWS],
        "looks": {name: look_of(theme)._asdict() for name, theme in THEMES.items()},
        "funcColumns": FUNC_COLUMNS,
    }


def _run(playback: Playback, arrays: ArrayPacker) -> Data:
    scene, diagrams = playback.scene, playback.diagrams
    figures, changes, blocks = scene.figures, scene.changes, scene.blocks
    starts = np.searchsorted(changes["step"], np.arange(len(scene.steps) + 1))
    corners = "low", "high"
    return {
        "name": figures.schedule or figures.pipeline,
        "caption": wording.unmarked(scene.trace.code.caption),
        "incomplete": " ".join(figures.incomplete_because),
        "end": playback.end,
        "mostBytes": max(int(scene.steps["bytes"].max()), figures.peak_bytes or 0),
        "memoryLabel": _memory_label(scene),
        "counters": [_counter(counter, arrays) for counter in counters_of(scene)],
        "code": [*map(_code, code_blocks(scene.trace))],
        # For each depth of the loop nest: its variable at each step.
        "loopValues": [arrays.add(values, delta=True) for values in scene.loop_values],
        "lowered": lowered_text(scene.trace),
        "findings": findings_of(scene),
        "funcs": [func_row(f, figures, playback.graph.shares[f.index]) for f in scene.trace.funcs],
        "panels": [*map(_panel, scene.panels)],
        "overviews": [*map(_diagram, diagrams.overviews)],
        "whole": _diagram(diagrams.whole),
        "neighbourhoods": {
            f: [*map(_diagram, each)] for f, each in diagrams.neighbourhoods.items()
        },
        "spots": arrays.add_fields(scene.spots, "held", steady=("shade",))
        | {"cells": arrays.add(scene.cells_per_spot)},
        "changes": arrays.add_fields(
            changes, "loads", "stores", "pure", "live", "shade", "worker", "reuse", steady=("spot",)
        )
        | {"starts": arrays.add(starts, delta=True)},
        "steps": _steps(scene, arrays),
        "outlines": arrays.add_fields(scene.outlines, "worker", steady=(*corners, "first", "end")),
        "held": arrays.add_fields(scene.held, "worker", *corners),
        "pieces": arrays.add_fields(scene.paths.regions, "worker", *corners),
        "strokes": arrays.add_fields(
            scene.paths.strokes, "vector", "worker", steady=("start", "end")
        ),
        "warps": _warps(figures),
        "nonfinite": scene.nonfinite,
        "history": _history(playback, arrays),
        "threads": blocks and {"grids": blocks.grids, "shown": arrays.add(blocks.shown, "i4")},
    }


def _warps(figures: Figures) -> Data | None:
    if figures.kernels is None:
        return None
    titles = {"kernel": [each.title for each in figures.kernels]}
    kernels = table_of(Use.KERNEL, figures.kernels, titles)
    funcs = {name: func.gpu for name, func in figures.funcs.items() if func.gpu}
    return {"header": kernels.header, "kernels": kernels.rows, "funcs": [*funcs.items()]}


def _code(block: CodeBlock) -> Data:
    lines = [
        (
            line.text,
            sorted(line.stages),
            [(loop.line, loop.name) for loop in line.loops],
            line.place,
        )
        for line in block.lines
    ]
    return {"title": block.title, "wraps": block.wraps, "lines": lines}


def _memory_label(scene: Scene) -> str:
    """The figure is the peak on one thread, and the chart is of all the workers together."""
    peak, together = scene.figures.peak_bytes, int(scene.steps["bytes"].max())
    if scene.figures.kernels is not None or peak == together == 0:
        return ""
    if peak is None:
        return f"memory: {wording.UNKNOWN} (not in this trace)"
    one, total = wording.byte_size(peak), wording.byte_size(max(together, peak))
    return f"peak memory {one}" + (f" a thread, {total} in all" if total != one else "")


def _counter(counter: Counter, arrays: ArrayPacker) -> Data:
    values = counter.values
    sizes = np.unique(values).tolist() if counter.in_bytes and values is not None else []
    return {
        "ink": counter.ink,
        "label": counter.label,
        "finalLabel": counter.short_label,
        "finalText": counter.final_text,
        "values": None if values is None else arrays.add(values, "f8", delta=True),
        # How its values are spelled, unless they are plain counts.
        "texts": {size: wording.byte_size(size) for size in sizes},
    }


def _panel(panel: Panel) -> Data:
    grid, shape, func = panel.grid, panel.grid.shape, panel.func
    axes = zip(func.bounds or [], grid.steps, grid.strides, strict=True)
    return {
        "name": func.name,
        "func": func.index,
        "role": func.role,
        "inlined": func.inlined,
        "firstSpot": panel.first_spot,
        "columns": grid.columns,
        "rows": grid.rows,
        "planes": shape.planes,
        "realCells": grid.real_cells,
        "channels": grid.channels,
        "elementStride": grid.element_stride,
        "exact": grid.exact,
        "axes": [
            {"low": low, "high": high, "step": step, "stride": by} for (low, high), step, by in axes
        ],
        "channelAxis": shape.channel,
        "slicedAxes": shape.sliced,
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
            "footnote": box.footnote.text,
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
        "routes": diagram.routes,
    }


def _steps(scene: Scene, arrays: ArrayPacker) -> Data:
    steps = scene.steps
    counted = "stores" if steps["stores"][-1] else "loads"
    return {
        "bytes": arrays.add(steps["bytes"], "f8", delta=True),
        "loads": arrays.add(steps["loads"], "f8", delta=True),
        # Each of these three has all of one worker's steps, and then the next worker's.
        "funcs": arrays.add(steps["funcs"].T, "i2"),
        "spots": arrays.add(scene.stored_spots.T, "i4", delta=True),
        "stages": arrays.add(steps["stages"].T),
        "storeStops": arrays.add(np.flatnonzero(np.diff(steps[counted])) + 1, delta=True),
        "produceStops": arrays.add(np.unique(scene.outlines["first"]), delta=True),
    }


def _history(playback: Playback, arrays: ArrayPacker) -> Data:
    history, funcs = playback.history, [panel.func for panel in playback.scene.panels]
    unloaded = [f.name for f in funcs if f.loads is None and f.role != "output" and not f.inlined]
    sources = np.zeros(0) if history.sources is None else history.sources
    return {
        "exact": history.exact,
        "noSources": playback.no_sources,
        "caveat": f"Loads of {wording.listing(unloaded)} are not traced." if unloaded else "",
        "entries": arrays.add_fields(history.entries, "sources", steady=("spot", "step"))
        | {"value": arrays.add(history.entries["value"].view(np.uint64))},
        "sources": arrays.add(sources, "i4", delta=True),
        "places": None if history.places is None else [*map(arrays.add, history.places.T)],
    }
