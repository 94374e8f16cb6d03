"""Paints the cells of the panels, touching only those that changed or still glow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.native import Array, Record, inline, kernel
from harness.scene.clock import NO_WORKER
from harness.scene.legend import View
from harness.scene.look import EMPTY_SHADE, INVALID_SHADE, SHADES, UNKNOWN_SHADE, Look, look_of
from harness.scene.panels import Panel
from harness.scene.scene import Scene
from harness.scene.theme import VIEWS, Theme

_VALUES, _RECOMPUTE, _LOADS, _REUSE, _TASKS = range(len(VIEWS))
_LONG_AGO = -1000

# A tile is one drawn cell: one spot, or three for a colour.
_TILE = np.dtype(
    [
        *((side, "i2") for side in ("left", "top", "right", "bottom")),
        ("spot", "i4"),
        ("stored_at", "i4"),
        ("loaded_at", "i4"),
        ("channels", "u1"),
        ("gap", "u1"),
        ("listed", "?"),
        ("worker", "i1"),
    ]
)
_SPOT = np.dtype(
    [
        ("cells", "i4"),
        ("value", "f4"),
        ("tile", "i4"),
        ("live", "i4"),
        ("pure", "f4"),
        ("loads", "f4"),
        ("reuse", "u1"),
        ("shade", "u1"),
        ("held", "?"),
    ],
    align=True,
)


class _State(NamedTuple):
    tiles: Array
    spots: Array
    active: Array
    """How many tiles need painting, and then which."""
    look: Look
    mode: int
    """The view. numba keeps that word for itself."""
    low: float
    span: float


class CellPainter:
    def __init__(self, scene: Scene, theme: Theme, view: View) -> None:
        self._changes, self._starts, self._step = scene.changes, scene.step_starts, -1
        # As bytes, which numpy copies far faster than records.
        parts = [_tiles(panel).view(np.uint8) for panel in scene.panels]
        tiles = np.concatenate([np.zeros(0, np.uint8), *parts]).view(_TILE)
        spots = np.zeros(len(scene.spots), _SPOT)
        spots["tile"] = np.repeat(np.arange(len(tiles)), tiles["channels"])
        spots["cells"] = scene.cells_per_spot if view.name == "loads" else scene.spots["cells"]
        for field in ("shade", "value", "held"):
            spots[field] = scene.spots[field]
        spots["live"] = spots["shade"] != EMPTY_SHADE
        mode = VIEWS.index(view.name) if view.known else _TASKS
        scale = float(view.low), float(view.high - view.low or 1)
        active = np.zeros(len(tiles) + 1, np.int32)
        self._state = _State(tiles, spots, active, look_of(theme), mode, *scale)

    def advance(self, canvas: Array, step: int, summary: bool) -> None:
        """Bring the canvas up to a step. In the `summary` nothing glows, and freed values show."""
        tiles, active = self._state.tiles, self._state.active
        if summary or self._step < 0:
            tiles["listed"], active[0], active[1:] = True, len(tiles), np.arange(len(tiles))
        _apply(self._changes[self._starts[self._step + 1] : self._starts[step + 1]], self._state)
        _paint(canvas, self._state, step, summary)
        self._step = step

    def values(self, panel: Panel) -> list[tuple[int, float]]:
        """Each of a panel's spots that has a known value, with that value."""
        spots = self._state.spots[panel.spots]
        known = np.flatnonzero((spots["shade"] != EMPTY_SHADE) & (spots["shade"] != UNKNOWN_SHADE))
        return [(panel.spots.start + at, float(spots[at]["value"])) for at in known.tolist()]


def _tiles(panel: Panel) -> Array:
    planes = np.array(panel.box.planes)
    tiles: Array = np.zeros((len(planes), panel.rows, panel.columns), _TILE)
    xs = planes[:, :1] + np.arange(panel.columns + 1) * planes[0, 2] // panel.columns
    ys = planes[:, 1:2] + np.arange(panel.rows + 1) * planes[0, 3] // panel.rows
    tiles["left"], tiles["right"] = xs[:, None, :-1], xs[:, None, 1:]
    tiles["top"], tiles["bottom"] = ys[:, :-1, None], ys[:, 1:, None]
    tiles.reshape(len(planes), -1)["bottom"][:, panel.real_cells :] = 0  # Never painted.
    tiles = tiles.ravel()
    tiles["spot"] = panel.spots.start + panel.channels * np.arange(len(tiles))
    tiles["channels"], tiles["worker"] = panel.channels, NO_WORKER
    tiles["gap"] = panel.gap
    tiles["stored_at"] = tiles["loaded_at"] = _LONG_AGO
    return tiles


@kernel
def _apply(changes: Array, state: _State) -> None:
    for change in changes:
        spot = state.spots[change["spot"]]
        tile = state.tiles[spot["tile"]]
        spot["live"] += change["live"]
        if change["stores"]:
            spot["shade"], spot["value"] = change["shade"], change["value"]
            spot["pure"] += change["pure"]
            tile["stored_at"], tile["worker"] = change["step"], change["worker"]
        if change["loads"]:
            spot["loads"] += change["loads"]
            spot["reuse"] = max(spot["reuse"], change["reuse"])
            tile["loaded_at"] = change["step"]
        if not tile["listed"]:
            tile["listed"] = True
            state.active[0] += 1
            state.active[state.active[0]] = spot["tile"]


@inline
def _mix(first: int, second: int, share: int) -> int:
    """`share` is in 256ths."""
    outer = (first & 0xFF00FF) * (256 - share) + (second & 0xFF00FF) * share
    middle = (first & 0x00FF00) * (256 - share) + (second & 0x00FF00) * share
    return ((outer >> 8) & 0xFF00FF) | ((middle >> 8) & 0x00FF00)


@inline
def _glow(age: int, look: Look) -> int:
    return look.glows[age] if age < len(look.glows) else 0


@inline
def _fill(canvas: Array, left: int, top: int, right: int, bottom: int, colour: int) -> None:
    for y in range(top, bottom):
        for x in range(left, right):
            canvas[y, x, 0], canvas[y, x, 1], canvas[y, x, 2] = colour >> 16, colour >> 8, colour


@inline
def _resting_colour(tile: Record, state: _State, summary: bool) -> tuple[int, bool, int]:
    """A tile's colour with no glow, whether it has lost its storage, and its level of repeats."""
    look, mode, colour = state.look, state.mode, 0
    repeats = figure = 0.0
    filled = live = invalid = False
    for channel in range(tile["channels"]):
        spot = state.spots[tile["spot"] + channel]
        shade, cells = spot["shade"], max(spot["cells"], 1)
        filled, live = filled or shade != EMPTY_SHADE, live or spot["live"] > 0
        invalid |= shade == INVALID_SHADE
        colour = colour << 8 | (shade if shade < SHADES else 0)
        if spot["pure"] > cells:
            repeats = max(repeats, spot["pure"] / cells - 1)
        if mode in (_RECOMPUTE, _LOADS):
            figure = max(figure, (spot["loads"] if mode == _LOADS else spot["pure"]) / cells)
        elif mode == _REUSE:
            figure = max(figure, spot["reuse"])
    if not filled:
        return look.empty, False, 0
    if invalid:  # Nothing may dim it or cover it.
        return look.invalid, False, 0
    if tile["channels"] == 1:
        colour = look.shades[shade]
    level = min(int(4 * repeats + 0.999), len(look.repeat_tints) - 1)

    if figure or mode == _LOADS:
        heat = min(max(figure - state.low, 0.0) / state.span, 1.0)
        return look.heat[int(255 * heat)], False, level
    if mode == _TASKS and tile["worker"] != NO_WORKER:
        return _mix(colour, look.workers[tile["worker"]], look.task_tint), False, level
    if mode != _VALUES:
        return _mix(look.empty, colour, look.no_figure), False, level
    if summary:
        return colour if spot["held"] else _mix(look.empty, colour, look.not_held), False, level
    if tile["worker"] != NO_WORKER and tile["channels"] == 1:
        colour = _mix(colour, look.workers[tile["worker"]], look.worker_tint)
    return colour if live else _mix(look.empty, colour, look.freed), not live, level


@kernel
def _paint(canvas: Array, state: _State, step: int, summary: bool) -> None:
    look = state.look
    kept, now = 0, step + len(look.glows) * summary
    for at in range(1, state.active[0] + 1):
        tile = state.tiles[state.active[at]]
        colour, freed, repeats = _resting_colour(tile, state, summary)
        storing = _glow(now - tile["stored_at"], look)
        loading = _glow(now - tile["loaded_at"], look)
        if tile["gap"]:
            _paint_large(canvas, tile, look, colour, freed, storing, loading)
            _mark_corner(canvas, tile, look.repeat_marks[repeats], look.waste)
        else:
            if repeats and state.mode == _VALUES:
                colour = _mix(colour, look.waste, look.repeat_tints[repeats])
            if colour != look.invalid:
                colour = _mix(_mix(colour, look.load, loading * 3 // 4), look.store, storing)
            _fill(canvas, tile["left"], tile["top"], tile["right"], tile["bottom"], colour)
        tile["listed"] = storing > 0 or loading > 0
        if tile["listed"]:
            kept += 1
            state.active[kept] = state.active[at]
    state.active[0] = kept


@inline
def _paint_large(
    canvas: Array, tile: Record, look: Look, colour: int, freed: bool, storing: int, loading: int
) -> None:
    """A store fills the cell, a load rings it, and a free shrinks it."""
    left, top, numbered = tile["left"], tile["top"], tile["gap"] > 1
    right, bottom = tile["right"] - tile["gap"], tile["bottom"] - tile["gap"]
    side = min(right - left, bottom - top)
    inner = _mix(_mix(colour, look.load, loading // 2), look.store, storing)
    inner = colour if colour == look.invalid else inner
    rim = _mix(look.empty if freed else colour, look.store, storing)
    rim = _mix(rim, look.load, loading if loading > storing or storing == 256 else 0)
    edge = side // 12 if numbered else max(side // 7, 1)
    _fill(canvas, left, top, right, bottom, rim)
    _fill(canvas, left + edge, top + edge, right - edge, bottom - edge, inner)
    if colour == look.invalid and not numbered:
        for along in range(edge, side - edge):
            for x in (left + along, right - 1 - along):
                _fill(canvas, x, top + along, x + 1, top + along + 1, look.background)


@inline
def _mark_corner(canvas: Array, tile: Record, reach: int, colour: int) -> None:
    """The mark leaves room for a number, in a cell that has one."""
    right, top = tile["right"] - tile["gap"], tile["top"]
    side = min(right - tile["left"], tile["bottom"] - tile["gap"] - top)
    size = (side * reach + 255) // (384 if tile["gap"] > 1 else 256)
    for row in range(size):
        _fill(canvas, right - size + row, top + row, right, top + row + 1, colour)
