"""Paints the cells of the panels, touching only those that changed or still glow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.native import Array, Record, inline, kernel
from harness.scene.changes import EMPTY_SHADE, INVALID_SHADE, SHADES, UNKNOWN_SHADE
from harness.scene.clock import NO_WORKER
from harness.scene.scene import Scene
from harness.scene.theme import VIEWS, Colour, Theme, mix

_VALUES, _RECOMPUTE, _LOADS, _REUSE, _TASKS = range(len(VIEWS))
_LONG_AGO = -1000
GRID_LINES_FROM = 6
"""Cells of at least this many pixels have grid lines, and shapes as well as colours."""
FADE_STEPS = 3

# A tile is one drawn cell: one spot, or three for a colour.
_TILE = np.dtype(
    [
        ("left", "i2"),
        ("top", "i2"),
        ("right", "i2"),
        ("bottom", "i2"),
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
        ("tile", "i4"),
        ("cells", "i4"),
        ("live", "i4"),
        ("value", "f4"),
        ("pure", "f4"),
        ("loads", "f4"),
        ("shade", "u1"),
        ("reuse", "u1"),
    ],
    align=True,
)


class _Palette(NamedTuple):
    """Colours as 0xRRGGBB."""

    shades: Array
    heat: Array
    workers: Array
    background: int
    empty: int
    store: int
    load: int
    waste: int
    mode: int
    """The view. numba keeps that word for itself."""
    most: float
    """The figure that the view draws hottest."""


class _State(NamedTuple):
    tiles: Array
    spots: Array
    active: Array
    """How many tiles need painting, and then which."""


def _packed(colour: Colour) -> int:
    return colour[0] << 16 | colour[1] << 8 | colour[2]


def heat_colour(theme: Theme, share: float) -> Colour:
    position = min(max(share, 0), 0.999) * (len(theme.heat) - 1)
    return mix(theme.heat[int(position)], theme.heat[int(position) + 1], position % 1)


def view_range(scenes: Sequence[Scene], view: str) -> tuple[float, float]:
    """The figures at the cold and the hot end of a view's scale, which the scenes share."""
    if view not in ("recompute", "loads", "reuse"):
        return 0.0, 1.0
    low = 0.0 if view == "loads" else 1.0
    return low, max(low + 1, *(_hottest(scene, view) for scene in scenes))


def _hottest(scene: Scene, view: str) -> float:
    changes = scene.changes
    if view == "reuse":
        return float(2 ** int(changes["reuse"].max(initial=0)))
    counts = changes["pure" if view == "recompute" else "loads"]
    totals = np.bincount(changes["spot"], counts, len(scene.spots))
    return float((totals / np.maximum(_cells_per_spot(scene), 1)).max(initial=0))


def _cells_per_spot(scene: Scene) -> Array:
    """Those that a pure definition stores. Where it stores none, as for an input, all."""
    cells: Array = scene.spots["cells"]
    drawn = scene.spot_of_cell[scene.spot_of_cell >= 0]
    return np.where(cells, cells, np.bincount(drawn, minlength=len(cells)))


class CellPainter:
    def __init__(self, scene: Scene, theme: Theme, view: str, hottest: float) -> None:
        self._changes = scene.changes
        self._starts = np.searchsorted(scene.changes["step"], np.arange(len(scene.steps) + 1))
        tiles = np.concatenate(
            [_tiles(scene, number) for number in range(len(scene.layout.panels))]
            or [np.zeros(0, _TILE)]
        )
        spots = np.zeros(len(scene.spots), _SPOT)
        spots["tile"] = np.repeat(np.arange(len(tiles)), tiles["channels"])
        spots["cells"] = _cells_per_spot(scene) if view == "loads" else scene.spots["cells"]
        spots["shade"], spots["value"] = scene.spots["shade"], scene.spots["value"]
        spots["live"] = spots["shade"] != EMPTY_SHADE
        self._state = _State(tiles, spots, np.arange(-1, len(tiles), dtype=np.int32))
        self._state.active[0] = len(tiles)

        shades = [mix(theme.low, theme.high, shade / (SHADES - 1)) for shade in range(SHADES)]
        shades += [mix(theme.low, theme.high, 0.25), theme.invalid, theme.empty]
        heat = [heat_colour(theme, level / 255) for level in range(256)]
        self._palette = _Palette(
            shades=np.array([*map(_packed, shades)]),
            heat=np.array([*map(_packed, heat)]),
            workers=np.array([*map(_packed, theme.workers)]),
            background=_packed(theme.background),
            empty=_packed(theme.empty),
            store=_packed(theme.store),
            load=_packed(theme.load),
            waste=_packed(theme.waste),
            mode=VIEWS.index(view),
            most=hottest,
        )
        self._step = -1

    def advance(self, canvas: Array, step: int, settled: bool) -> None:
        """Bring the canvas up to a step. Once `settled`, nothing glows."""
        changes = self._changes[self._starts[self._step + 1] : self._starts[step + 1]]
        _apply(changes, self._state)
        _paint(canvas, self._state, self._palette, step + FADE_STEPS * settled)
        self._step = step

    def values(self, first: int, count: int) -> list[tuple[int, float, bool]]:
        """For each of these spots with a known value: the spot, the value, and if it is live."""
        spots = self._state.spots[first : first + count]
        known = np.flatnonzero((spots["shade"] != EMPTY_SHADE) & (spots["shade"] != UNKNOWN_SHADE))
        return [
            (first + at, float(spots[at]["value"]), spots[at]["live"] > 0) for at in known.tolist()
        ]


def _tiles(scene: Scene, number: int) -> Array:
    panel = scene.layout.panels[number]
    grid, planes = panel.grid, np.array(panel.placed.planes)
    tiles: Array = np.zeros((len(planes), grid.rows, grid.columns), _TILE)
    xs = planes[:, :1] + np.arange(grid.columns + 1) * planes[0, 2] // grid.columns
    ys = planes[:, 1:2] + np.arange(grid.rows + 1) * planes[0, 3] // grid.rows
    tiles["left"], tiles["right"] = xs[:, None, :-1], xs[:, None, 1:]
    tiles["top"], tiles["bottom"] = ys[:, :-1, None], ys[:, 1:, None]
    tiles = tiles.ravel()
    tiles["spot"] = panel.first_spot + grid.channels * np.arange(len(tiles))
    tiles["channels"], tiles["listed"], tiles["worker"] = grid.channels, True, NO_WORKER
    tiles["gap"] = int(panel.cell_size >= GRID_LINES_FROM) + int(panel.cell_size >= 40)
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
def _glow(age: int) -> int:
    return 256 if age == 0 else 256 >> age if age < FADE_STEPS else 0


@inline
def _fill(canvas: Array, left: int, top: int, right: int, bottom: int, colour: int) -> None:
    for y in range(top, bottom):
        for x in range(left, right):
            canvas[y, x, 0], canvas[y, x, 1], canvas[y, x, 2] = colour >> 16, colour >> 8, colour


@inline
def _resting_colour(tile: Record, spots: Array, palette: _Palette) -> tuple[int, bool, float]:
    """A tile's colour with no glow, whether it has lost its storage, and its repeats per cell."""
    colour = cells = reuse = 0
    pure = loads = repeats = 0.0
    filled = live = invalid = False
    for channel in range(tile["channels"]):
        spot = spots[tile["spot"] + channel]
        shade = spot["shade"]
        filled, live = filled or shade != EMPTY_SHADE, live or spot["live"] > 0
        invalid |= shade == INVALID_SHADE
        colour = colour << 8 | (shade if shade < SHADES else 0)
        cells, pure, loads = cells + spot["cells"], pure + spot["pure"], loads + spot["loads"]
        repeats += max(spot["pure"] - spot["cells"], 0)
        reuse = max(reuse, spot["reuse"])
    if not filled:
        return palette.empty, False, 0.0
    if invalid or tile["channels"] == 1:
        colour = palette.shades[INVALID_SHADE if invalid else spots[tile["spot"]]["shade"]]
    repeats /= max(cells, 1)

    heat = -1.0
    if palette.mode == _RECOMPUTE and pure:
        heat = repeats / (palette.most - 1)
    elif palette.mode == _LOADS:
        heat = loads / max(cells, 1) / palette.most
    elif palette.mode == _REUSE and reuse:
        heat = (reuse - 1) / max(np.log2(palette.most) - 1, 1)
    if heat >= 0:
        return palette.heat[int(255 * min(heat, 1.0))], False, repeats
    if tile["worker"] != NO_WORKER and not invalid:
        tint = 230 if palette.mode == _TASKS else 70 if tile["channels"] == 1 else 0
        colour = _mix(colour, palette.workers[tile["worker"]], tint)
    elif palette.mode != _VALUES:
        colour = _mix(palette.empty, colour, 90)
    return colour, not live and palette.mode == _VALUES, repeats


@kernel
def _paint(canvas: Array, state: _State, palette: _Palette, step: int) -> None:
    kept = 0
    for at in range(1, state.active[0] + 1):
        tile = state.tiles[state.active[at]]
        colour, freed, repeats = _resting_colour(tile, state.spots, palette)
        storing, loading = _glow(step - tile["stored_at"]), _glow(step - tile["loaded_at"])
        if freed:
            colour = _mix(palette.empty, colour, 64)
        if tile["gap"]:
            _paint_large(canvas, tile, palette, colour, freed, repeats, storing, loading)
        else:
            if repeats and palette.mode == _VALUES:
                colour = _mix(colour, palette.waste, min(int(90 + 45 * np.log2(1 + repeats)), 200))
            colour = _mix(_mix(colour, palette.load, loading * 3 // 4), palette.store, storing)
            _fill(canvas, tile["left"], tile["top"], tile["right"], tile["bottom"], colour)
        tile["listed"] = storing > 0 or loading > 0
        if tile["listed"]:
            kept += 1
            state.active[kept] = state.active[at]
    state.active[0] = kept


@inline
def _paint_large(
    canvas: Array,
    tile: Record,
    palette: _Palette,
    colour: int,
    freed: bool,
    repeats: float,
    storing: int,
    loading: int,
) -> None:
    """A store fills the cell, a load rings it, a free shrinks it, a repeat marks its corner."""
    left, top = tile["left"], tile["top"]
    right, bottom = tile["right"] - tile["gap"], tile["bottom"] - tile["gap"]
    side = min(right - left, bottom - top)
    inner = _mix(_mix(colour, palette.load, loading // 2), palette.store, storing)
    rim = _mix(palette.empty if freed else colour, palette.store, storing)
    rim = _mix(rim, palette.load, loading if loading > storing or storing == 256 else 0)
    edge = max(side // 7, 1) if side < 40 else side // 12
    _fill(canvas, left, top, right, bottom, rim)
    _fill(canvas, left + edge, top + edge, right - edge, bottom - edge, inner)
    if colour == palette.shades[INVALID_SHADE] and side < 40:
        for along in range(edge, side - edge):
            for x in (left + along, right - 1 - along):
                _fill(canvas, x, top + along, x + 1, top + along + 1, palette.background)
    if repeats:
        # A cell with a number in it has less room for the mark.
        size = int(side * min(0.36 + 0.16 * np.log2(1 + repeats), 0.9) * (1 if side < 40 else 0.62))
        for row in range(size):
            _fill(canvas, right - size + row, top + row, right, top + row + 1, palette.waste)
