"""The data that the page's scripts draw. Its fields are in camel case there."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec
import numpy as np

from harness import wording
from harness.render.player.arrays import ArrayPacker, Packed
from harness.render.player.funcs import FUNC_COLUMNS, Finding, FuncRow, findings_of, func_rows
from harness.render.player.playback import Playback, step_times
from harness.scene.blocks import ThreadGrid
from harness.scene.boxes import Label
from harness.scene.code import code_blocks, lowered_text
from harness.scene.counters import Counter, counters_of
from harness.scene.geometry import Rect
from harness.scene.legend import view_of
from harness.scene.look import look_of
from harness.scene.panels import Panel
from harness.scene.placing import Diagram, Route
from harness.scene.scene import Scene
from harness.scene.style import Style, pace_of
from harness.scene.theme import THEMES, VIEWS
from harness.trace.events import FLOAT, INT, UINT

Table = dict[str, Packed]
"""The columns of one of a Scene's arrays."""

_KEPT_AS = {INT: "int", UINT: "uint", FLOAT: "float"}


class _Data(msgspec.Struct, rename="camel", kw_only=True):
    pass


class BoxData(_Data):
    func: int
    rect: Rect
    body: Rect
    planes: list[Rect]
    dashed: Rect | None
    labels: list[Label]
    footnote: str
    hidden: list[int]


class DiagramData(_Data):
    bounds: Rect
    cell: float
    name_size: int
    hidden: int
    boxes: list[BoxData]
    routes: list[Route]


class AxisData(_Data):
    low: int
    high: int
    step: int
    stride: int


class PanelData(_Data):
    name: str
    func: int
    role: str
    inlined: bool
    first_spot: int
    columns: int
    rows: int
    planes: int
    real_cells: int
    """Of each plane. The rest lie past the end of a vector that wraps."""
    channels: int
    element_stride: int
    exact: bool
    axes: list[AxisData]
    channel_axis: int | None
    sliced_axes: list[int]
    types: list[tuple[str, int]]
    """How each Tuple element is kept, and its bits."""
    stores_known: bool
    loads_known: bool


class CounterData(_Data):
    ink: str
    label: str
    final_label: str
    final_text: str
    values: Packed | None
    texts: dict[int, str]
    """How its values are spelled, unless they are plain counts."""


class CodeData(_Data):
    title: str
    wraps: bool
    lines: list[tuple[str, list[tuple[int, int]], list[tuple[int, str]], str]]
    """Each line's text and stages, the line and name of each loop around it, and its place."""


class HistoryData(_Data):
    exact: bool
    no_sources: str
    caveat: str
    entries: Table
    sources: Packed
    places: list[Packed] | None


class ThreadsData(_Data):
    grids: list[ThreadGrid]
    shown: Packed


class RunData(_Data):
    name: str
    caption: str
    incomplete: str
    end: int
    most_bytes: int
    memory_label: str
    counters: list[CounterData]
    code: list[CodeData]
    loop_values: list[Packed]
    """For each depth of the loop nest: its variable at each step."""
    lowered: str
    findings: list[Finding]
    funcs: list[FuncRow]
    panels: list[PanelData]
    overviews: list[DiagramData]
    whole: DiagramData
    neighbourhoods: dict[int, list[DiagramData]]
    spots: Table
    changes: Table
    steps: Table
    outlines: Table
    held: Table
    pieces: Table
    strokes: Table
    nonfinite: list[tuple[int, int]]
    history: HistoryData
    threads: ThreadsData | None


class PageData(_Data):
    runs: list[RunData]
    step_times: Packed
    seconds: float
    first_view: str
    views: list[dict[str, object]]
    """The fields of each View, as `looks` has those of each theme's Look."""
    looks: dict[str, dict[str, object]]
    func_columns: list[tuple[str, str]]


def page_data(playbacks: Sequence[Playback], style: Style, arrays: ArrayPacker) -> PageData:
    scenes = [playback.scene for playback in playbacks]
    pace = pace_of(scenes[0].timing.steps, None, "html")
    return PageData(
        runs=[_run(playback, arrays) for playback in playbacks],
        step_times=arrays.add(step_times(scenes), "i4", delta=True),
        seconds=pace.steps * pace.hundredths / 100,
        first_view=style.view,
        views=[view_of(scenes, name)._asdict() for name in VIEWS],
        looks={name: look_of(theme)._asdict() for name, theme in THEMES.items()},
        func_columns=FUNC_COLUMNS,
    )


def _run(playback: Playback, arrays: ArrayPacker) -> RunData:
    scene, diagrams = playback.scene, playback.diagrams
    figures, changes, blocks = scene.figures, scene.changes, scene.blocks
    starts = np.searchsorted(changes["step"], np.arange(len(scene.steps) + 1))
    corners = "low", "high"
    return RunData(
        name=figures.schedule or figures.pipeline,
        caption=wording.unmarked(scene.trace.code.caption),
        incomplete=" ".join(figures.incomplete_because),
        end=playback.end,
        most_bytes=max(int(scene.steps["bytes"].max()), figures.peak_bytes or 0),
        memory_label=_memory_label(scene),
        counters=[_counter(counter, arrays) for counter in counters_of(scene)],
        code=[
            CodeData(
                title=block.title,
                wraps=block.wraps,
                lines=[
                    (
                        line.text,
                        sorted(line.stages),
                        [(at.line, at.name) for at in line.loops],
                        line.place,
                    )
                    for line in block.lines
                ],
            )
            for block in code_blocks(scene.trace)
        ],
        loop_values=[arrays.add(values, delta=True) for values in scene.loop_values],
        lowered=lowered_text(scene.trace),
        findings=findings_of(scene),
        funcs=func_rows(scene, playback.graph.shares),
        panels=[*map(_panel, scene.panels)],
        overviews=[*map(_diagram, diagrams.overviews)],
        whole=_diagram(diagrams.whole),
        neighbourhoods={f: [*map(_diagram, each)] for f, each in diagrams.neighbourhoods.items()},
        spots=arrays.add_fields(scene.spots, "held", steady=("shade",))
        | {"cells": arrays.add(scene.cells_per_spot)},
        changes=arrays.add_fields(
            changes, "loads", "stores", "pure", "live", "shade", "worker", "reuse", steady=("spot",)
        )
        | {"starts": arrays.add(starts, delta=True)},
        steps=_steps(scene, arrays),
        outlines=arrays.add_fields(scene.outlines, "worker", steady=(*corners, "first", "end")),
        held=arrays.add_fields(scene.held, "worker", *corners),
        pieces=arrays.add_fields(scene.paths.regions, "worker", *corners),
        strokes=arrays.add_fields(scene.paths.strokes, "vector", "worker", steady=("start", "end")),
        nonfinite=scene.nonfinite,
        history=_history(playback, arrays),
        threads=blocks and ThreadsData(grids=blocks.grids, shown=arrays.add(blocks.shown, "i4")),
    )


def _memory_label(scene: Scene) -> str:
    """The figure is the peak on one thread, and the chart is of all the workers together."""
    peak, together = scene.figures.peak_bytes, int(scene.steps["bytes"].max())
    if scene.figures.kernels is not None or peak == together == 0:
        return ""
    if peak is None:
        return f"memory: {wording.UNKNOWN} (not in this trace)"
    one, total = wording.byte_size(peak), wording.byte_size(max(together, peak))
    return f"peak memory {one}" + (f" a thread, {total} in all" if total != one else "")


def _counter(counter: Counter, arrays: ArrayPacker) -> CounterData:
    values = counter.values
    sizes = np.unique(values).tolist() if counter.in_bytes and values is not None else []
    return CounterData(
        ink=counter.ink,
        label=counter.label,
        final_label=counter.short_label,
        final_text=counter.final_text,
        values=None if values is None else arrays.add(values, "f8", delta=True),
        texts={size: wording.byte_size(size) for size in sizes},
    )


def _panel(panel: Panel) -> PanelData:
    grid, shape, func = panel.grid, panel.grid.shape, panel.func
    axes = zip(func.bounds or [], grid.steps, grid.strides, strict=True)
    return PanelData(
        name=func.name,
        func=func.index,
        role=func.role,
        inlined=func.inlined,
        first_spot=panel.first_spot,
        columns=grid.columns,
        rows=grid.rows,
        planes=shape.planes,
        real_cells=grid.real_cells,
        channels=grid.channels,
        element_stride=grid.element_stride,
        exact=grid.exact,
        axes=[AxisData(low=low, high=high, step=step, stride=by) for (low, high), step, by in axes],
        channel_axis=shape.channel,
        sliced_axes=shape.sliced,
        types=[(_KEPT_AS[each.kept_as], each.bits) for each in func.types],
        stores_known=func.stores is not None or func.inlined,
        loads_known=func.loads is not None,
    )


def _diagram(diagram: Diagram) -> DiagramData:
    boxes = [
        BoxData(
            func=box.node.func.index,
            rect=box.rect,
            body=box.body,
            planes=box.planes,
            dashed=box.dashed,
            labels=box.labels,
            footnote=box.footnote.text,
            hidden=box.node.hidden,
        )
        for box in diagram.boxes
    ]
    return DiagramData(
        bounds=diagram.bounds,
        cell=diagram.scale,
        name_size=diagram.metrics.name,
        hidden=diagram.hidden,
        boxes=boxes,
        routes=diagram.routes,
    )


def _steps(scene: Scene, arrays: ArrayPacker) -> Table:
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


def _history(playback: Playback, arrays: ArrayPacker) -> HistoryData:
    history, funcs = playback.history, [panel.func for panel in playback.scene.panels]
    unloaded = [f.name for f in funcs if f.loads is None and f.role != "output" and not f.inlined]
    sources = np.zeros(0) if history.sources is None else history.sources
    return HistoryData(
        exact=history.exact,
        no_sources=playback.no_sources,
        caveat=f"Loads of {wording.listing(unloaded)} are not traced." if unloaded else "",
        entries=arrays.add_fields(history.entries, "sources", steady=("spot", "step"))
        | {"value": arrays.add(history.entries["value"].view(np.uint64))},
        sources=arrays.add(sources, "i4", delta=True),
        places=None if history.places is None else [*map(arrays.add, history.places.T)],
    )
