"""Turns events into rows: finds each value's cell, and which definition stored it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from harness.limits import MAX_DIMENSIONS, MAX_NESTING, MAX_TUPLE_ELEMENTS
from harness.native import Array, Record, inline, kernel, with_room
from harness.trace import events as kinds
from harness.trace.adapter import guesses
from harness.trace.cells import CellTable, Point, along, find_cell, find_page, holds, owner_of
from harness.trace.events import (
    EVALUATE,
    FLOAT,
    LOAD,
    MASKED_VALUE,
    STORE,
    UNKNOWN_VALUE,
    UNPLACED,
    UPDATE,
)
from harness.trace.rows import as_float, is_evaluation

RESOLVED_LABEL = np.dtype(
    [
        ("kind", "i4"),
        ("func", "i4"),
        ("element", "i4"),
        ("dimensions", "i4"),
        ("read_as", "i4"),  # INT, UINT or FLOAT: what the reader made of the values.
        ("kept_as", "i4"),
        ("stage", "i4"),
        ("is_bool", "?"),
        ("evaluates", "?"),
        ("blind", "?"),
        ("embedded", "?"),
    ],
    align=True,
)

FUNC_STATE = np.dtype(
    [
        ("stage", "u1"),
        ("per_lane", "?"),
        ("copies", "i4"),  # If so: the lanes of its last Produce. Its own vectors are within them.
        ("lanes_unknown", "?"),
        ("infinities", "u1"),  # The signs of those that it spells out.
        ("intermediate", "?"),  # Its stores are all seen, and only other Funcs read them.
        ("produced", "?"),
        ("realized", "?"),
        ("elements", "i4"),
        ("open_realizations", "i4"),
        ("open_produces", "i4"),
        ("open_consumes", "i4"),
        ("loads", "i8"),
        ("stores", "i8"),
        ("stage_stores", "i8", 256),
        ("stage_statements", "i8", 256),
        ("selected", "?"),
        ("kept", "i8"),
        ("largest_box", "i4", MAX_DIMENSIONS),
        ("calls", "i8"),
        ("repeats", "i8", 4),  # As in `Repeats`.
        ("periods", "i4", MAX_DIMENSIONS),
        ("realized_at", "i4"),  # The serial of the last Produce before its realization.
        ("first_infinite_start", "i8"),
        ("cells", "i8"),
        ("unplaced", "i8"),
        ("unknown_values", "i8"),
        ("low", "i4", MAX_DIMENSIONS),
        ("high", "i4", MAX_DIMENSIONS),
        ("kept_as", "u1", MAX_TUPLE_ELEMENTS),
        ("least", "f8", 2 * MAX_TUPLE_ELEMENTS),  # For each element: pure, then updated.
        ("most", "f8", 2 * MAX_TUPLE_ELEMENTS),
        *guesses.FUNC_FIELDS,
    ],
    align=True,
)

OPEN_PRODUCE = np.dtype(
    [
        ("func", "i4"),
        ("id", "i4"),
        ("serial", "i4"),
        ("parent", "i4"),
        ("empty", "?"),
        ("narrow", "?"),
        ("updating", "?"),
        ("boxed", "?"),
        ("points", "f8"),
        ("stored", "i8"),
        ("box", "i4", 2 * MAX_DIMENSIONS),
    ],
    align=True,
)

RUN_STATE = np.dtype(
    [
        ("rows", "i8"),
        ("first_nonfinite", "i8"),
        ("suspect", "i8"),  # An evaluation out of range, until its store shows if it counts.
        ("infinities", "u1"),  # The signs of those that this statement was handed.
        ("garbage", "i8"),  # A bit for each lane of this statement that was handed some.
        ("tasks", "i8"),
        ("open_produces", "i4"),
        ("produces", "i4"),
        ("thread", "i4"),
        ("last_id", "i4"),
        ("interleaved", "?"),
    ],
    align=True,
)

_UNSTAGED = (1 << 31) - 1
_IN_TAIL, _TOO_WIDE, _IN_REALIZATION, _ELSEWHERE = range(4)
_PLUS, _MINUS = 1, 2
SIGNS = {"inf": _PLUS, "-inf": _MINUS}


class State(NamedTuple):
    run: Array
    funcs: Array
    produces: Array
    stamps: Array
    """For each cell: the Produce whose pure definition stored it last, or 0. It is negative
    while the cell has lain outside every box.
    """
    pure_values: Array
    """What it stored there. Empty unless a Func is known to have updates."""

    @staticmethod
    def empty() -> State:
        run, produces = np.zeros(1, RUN_STATE), np.empty(MAX_NESTING, OPEN_PRODUCE)
        run["first_nonfinite"] = run["suspect"] = -1
        return State(run, np.zeros(1, FUNC_STATE), produces, np.zeros(0, "i4"), np.zeros(0, "i8"))

    def with_room(self, cells: int, more: int) -> State:
        remembered = cells + more if guesses.UPDATES in self.funcs["updates"] else 0
        return self._replace(
            stamps=with_room(self.stamps, cells + more, cells),
            pure_values=with_room(self.pure_values, remembered, cells),
        )


@kernel
def index_events(
    table: Array,
    labels: Array,
    coordinates: Array,
    values: Array,
    cells: CellTable,
    state: State,
    rows: Array,
    boxes: Array,
) -> tuple[int, int]:
    """Fill `rows` and `boxes`, and return how much of each. Rows are -1 if nesting is too deep."""
    run = state.run[0]
    count = box_count = 0
    for event in table:
        label = labels[event["label"]]
        kind = label["kind"]
        if kind == kinds.IGNORED or not event["lanes"]:
            continue
        if event["id"]:
            run["interleaved"] |= event["id"] < run["last_id"]
            run["last_id"] = event["id"]
        if kind <= STORE:
            count = _add_access(event, label, coordinates, values, cells, state, rows, count)
            continue

        numbers = coordinates[max(event["coordinates"], 0) :]
        dimensions = max(label["dimensions"], 0)  # A line that was cut does not say.
        if kind == kinds.KEPT:
            func = state.funcs[label["func"]]
            func["selected"] = True
            for keeps in numbers[: min(dimensions, 1) * event["lanes"]]:
                func["kept"] += keeps != 0
            continue
        if kind == kinds.STAGE:
            state.funcs[label["func"]]["stage"] = label["stage"]
        if kind in (kinds.STAGE, kinds.WHERE):
            if _stores_nothing(event, label, numbers):
                _begin_row(rows[count], kinds.WHERE, label["func"])
                count += 1
            continue
        if kind in (kinds.CONSUME, kinds.END_REALIZATION):
            skipped = _skipped_produce(label["func"], event["parent"], state)
            if skipped >= 0:
                _begin_row(rows[count], kinds.END_PRODUCE, label["func"])
                rows[count]["cell"], rows[count]["lanes"] = box_count, dimensions // 2
                for at in range(dimensions):
                    boxes[box_count + at] = state.produces[skipped]["box"][at]
                count, box_count = count + 1, box_count + dimensions
                _close_produce(skipped, state)

        row = rows[count]
        count += 1
        _begin_row(row, kind, label["func"])
        if kind <= kinds.END_CONSUME:
            box = boxes[box_count : box_count + dimensions]
            points = -1.0
            if event["coordinates"] != UNPLACED:
                points = _bounding_box(numbers, event["lanes"], box)
                row["cell"], row["lanes"] = box_count, len(box) // 2
                box_count += len(box)
            if not _open_or_close(event, label, box, points, state):
                return -1, 0
        elif kind == kinds.BEGIN_TASK:
            row["cell"], row["value"] = numbers[0], numbers[1]
            run["interleaved"] |= run["tasks"] > 0 and event["parent"] != run["thread"]
            run["thread"] = event["parent"]
            run["tasks"] += 1
        elif kind in (kinds.ALLOCATE, kinds.FREE):
            row["cell"], row["value"] = numbers[0], (numbers[2] << 32) | (numbers[1] & 0xFFFFFFFF)
    run["rows"] += count
    return count, box_count


@inline
def _begin_row(row: Record, kind: int, func: int) -> None:
    row["kind"], row["func"], row["cell"] = kind, func, UNPLACED
    row["element"] = row["lanes"] = row["value"] = row["stage"] = row["copy"] = 0


@inline
def _stores_nothing(marker: Record, label: Record, numbers: Array) -> bool:
    """A marker's last coordinate, if it has any, is whether each lane goes on to its store."""
    end, live = label["dimensions"] * marker["lanes"], False
    for at in range(max(end - marker["lanes"], 0), end):
        live |= numbers[at] != 0
    return bool(end > 0 and marker["coordinates"] != UNPLACED and not live)


@inline
def _skipped_produce(func: int, parent: int, state: State) -> int:
    """Where Halide skips a stage it skips the End produce too, and goes on to the Consume."""
    for at in range(state.run[0]["open_produces"] if state.funcs[func]["open_produces"] else 0):
        produce = state.produces[at]
        if produce["func"] == func and produce["empty"] and produce["parent"] == parent:
            return at
    return -1


@inline
def _close_produce(ended: int, state: State) -> None:
    state.funcs[state.produces[ended]["func"]]["open_produces"] -= 1
    state.run[0]["open_produces"] -= 1
    for at in range(ended, state.run[0]["open_produces"]):
        state.produces[at] = state.produces[at + 1]


@inline
def _bounding_box(numbers: Array, lanes: int, box: Array) -> float:
    """Merge the boxes of a vector's lanes. Returns how many points they hold."""
    whole, summed = 1.0, 0.0
    for dimension in range(len(box) // 2):
        low, high = 1 << 31, -(1 << 31)
        for at in range(2 * dimension * lanes, (2 * dimension + 1) * lanes):
            low, high = min(low, numbers[at]), max(high, numbers[at] + numbers[at + lanes])
        box[2 * dimension], box[2 * dimension + 1] = low, min(high - low, (1 << 31) - 1)
        whole *= max(high - low, 0)
    for lane in range(lanes):
        points = 1.0
        for dimension in range(len(box) // 2):
            points *= max(numbers[(2 * dimension + 1) * lanes + lane], 0)
        summed += points
    return min(whole, summed)


@inline
def _open_or_close(event: Record, label: Record, box: Array, points: float, state: State) -> bool:
    run, func, kind = state.run[0], state.funcs[label["func"]], label["kind"]
    if kind == kinds.BEGIN_REALIZATION:
        run["interleaved"] |= func["open_realizations"] > 0
        func["open_realizations"] += 1
        func["realized"], func["realized_at"] = True, run["produces"]
    elif kind == kinds.END_REALIZATION:
        func["open_realizations"] = max(func["open_realizations"] - 1, 0)
    elif kind == kinds.CONSUME:
        func["open_consumes"] += 1
    elif kind == kinds.END_CONSUME:
        func["open_consumes"] = max(func["open_consumes"] - 1, 0)
    elif kind == kinds.PRODUCE:
        if run["open_produces"] == len(state.produces):
            return False
        run["interleaved"] |= func["open_produces"] > 0
        produce = state.produces[run["open_produces"]]
        run["open_produces"] += 1
        run["produces"] += 1
        func["open_produces"] += 1
        func["produced"], func["copies"] = True, event["lanes"] * func["per_lane"]
        produce["func"], produce["id"] = label["func"], event["id"]
        produce["serial"] = run["produces"]
        produce["boxed"], produce["points"], produce["stored"] = points >= 0, points, 0
        produce["parent"], produce["empty"] = event["parent"], True
        produce["updating"] = func["updates"] == guesses.ONLY_UPDATES
        for at in range(len(box)):
            produce["box"][at] = box[at]
        produce["narrow"] = False
        for at in range(len(box) // 2):
            produce["narrow"] |= box[2 * at + 1] < func["periods"][at]
            func["largest_box"][at] = max(func["largest_box"][at], box[2 * at + 1])
    elif kind == kinds.END_PRODUCE and func["open_produces"]:
        corner = Point(box, 0, 2, len(box) // 2)
        _close_produce(_find_produce(label["func"], event["parent"], corner, state), state)
    return True


@inline
def _find_produce(func: int, parent: int, point: Point, state: State) -> int:
    """The open Produce that an event belongs to: by parent id, else by box, else the latest."""
    latest = holder = -1
    for at in range(state.run[0]["open_produces"] - 1, -1, -1):
        produce = state.produces[at]
        if produce["func"] == func:
            if state.funcs[func]["open_produces"] == 1 or (parent and produce["id"] == parent):
                return at
            latest = max(latest, at)
            if holder < 0 and holds(produce, point):
                holder = at
    return holder if holder >= 0 else latest


@inline
def _add_access(
    event: Record,
    label: Record,
    coordinates: Array,
    values: Array,
    cells: CellTable,
    state: State,
    rows: Array,
    count: int,
) -> int:
    """Add a row for each live lane of a load, store or evaluation. Returns the new count."""
    run, number, element = state.run[0], label["func"], label["element"]
    func, kind = state.funcs[number], label["kind"]
    lanes, start = event["lanes"], event["coordinates"]
    dimensions = label["dimensions"] if start != UNPLACED else 0
    point = Point(coordinates, start, lanes, dimensions)
    staged, produce = func["open_produces"] > 0, state.produces[0]
    if staged:
        produce = state.produces[_find_produce(number, event["parent"], point, state)]
        produce["empty"] &= kind == LOAD
    guessing = staged and func["updates"] != guesses.TOLD
    if guessing and not produce["updating"]:
        produce["updating"] = guesses.starts_updates(event, kind, produce, func, point, run)
    stage = int(produce["updating"]) if guessing else func["stage"]
    if kind == STORE:
        kind = EVALUATE if label["evaluates"] else UPDATE if stage else STORE
        func["kept_as"][element] = label["kept_as"]

    first, known_cells = count, cells.counts[1]
    lane_values = values[event["values"] :]
    count = _add_lanes(point, lane_values, label, kind, stage, func, cells, rows, count)
    if count > first:
        rows[first]["lanes"] = count - first
    if start == UNPLACED:
        func["unplaced"] += count - first
    func["lanes_unknown"] |= func["copies"] > 1 and lanes % func["copies"] != 0
    if kind == LOAD:
        func["loads"] += count - first
        _note_loads(rows[first:count], known_cells, label["kept_as"], func, state)
        return count

    at = first
    for lane in range(lanes if start != UNPLACED else 0):
        if lane_values[lane] == MASKED_VALUE:
            continue
        row = rows[at]
        cell = row["cell"]
        # A tail outside the box may hold any garbage.
        inside = not staged or holds(produce, Point(coordinates, start + lane, lanes, dimensions))
        if guessing and kind == STORE and guesses.is_update(row, inside, produce, func, state):
            kind, stage, produce["updating"] = UPDATE, 1, True
            for each in range(first, count):
                rows[each]["kind"], rows[each]["stage"] = UPDATE, 1
        if kind == EVALUATE:
            real = as_float(row["value"], row["real"], label["kept_as"])
            known = func["least"][2 * element] <= real <= func["most"][2 * element]
            if not known and run["suspect"] < 0:
                run["suspect"] = run["rows"] + first
        elif inside:
            if run["suspect"] >= 0:
                _count_evaluations(rows, first, at - first, lanes, state)
            if not _widen_range(func, row, label["kept_as"]):
                _note_nonfinite(run, func, row, run["rows"] + at, at - first)
        if kind != UPDATE:
            stamp, earlier = produce["serial"] if staged else _UNSTAGED, state.stamps[cell]
            if earlier and kind == EVALUATE:
                row["kind"] = kinds.RE_EVALUATE
            elif earlier:
                row["kind"] = kinds.RECOMPUTE
                func["repeats"][_kind_of_repeat(earlier, stamp, inside, produce, func)] += 1
            if staged and inside and abs(earlier) != stamp:
                produce["stored"] += 1
            state.stamps[cell] = stamp if inside or earlier > 0 else -stamp
        at += 1
    if kind == EVALUATE:
        func["calls"] += count - first
    else:
        func["stores"] += count - first
        func["stage_stores"][stage] += count - first
        func["stage_statements"][stage] += count > first and not element
        run["suspect"] = -1
        run["infinities"] *= element + 1 < func["elements"]
        run["garbage"] *= element + 1 < func["elements"]
    return count


@inline
def _note_loads(rows: Array, known_cells: int, code: int, func: Record, state: State) -> None:
    """Only an input's loads give its range. A point that was never stored may hold any garbage, and
    so does one that holds a NaN for which no fault was noted.
    """
    run, stamped = state.run[0], func["stage_stores"][0] == func["stores"]  # No update stamps.
    for lane in range(len(rows) if func["intermediate"] and code == FLOAT else 0):
        cell = rows[lane]["cell"]
        unwritten = cell < 0 or (stamped and state.stamps[cell] <= func["realized_at"])
        if unwritten or np.isnan(rows[lane]["real"]):
            run["garbage"] |= 1 << lane % 64 if len(rows) > 1 else -1
    if not func["stores"] and not func["realized"]:
        for row in rows:
            if row["cell"] >= known_cells:
                _widen_range(func, row, code)
    elif func["stores"] and code == FLOAT:
        for row in rows:
            run["infinities"] |= _infinity(row) * (row["cell"] != UNPLACED)


@inline
def _add_lanes(
    point: Point,
    values: Array,
    label: Record,
    kind: int,
    stage: int,
    func: Record,
    cells: CellTable,
    rows: Array,
    count: int,
) -> int:
    """Give each live lane a row with its value and cell. `point` is the first lane's."""
    lanes, number, element = point.stride, label["func"], label["element"]
    converts, page = label["read_as"] != label["kept_as"], -1
    for lane in range(lanes):
        value = values[lane]
        if value == MASKED_VALUE:
            continue
        row = rows[count]
        count += 1
        row["kind"], row["func"], row["element"], row["lanes"] = kind, number, element, 0
        row["value"], row["cell"] = value, UNPLACED
        row["stage"] = 0 if kind == LOAD else stage
        row["copy"] = lane * func["copies"] // lanes if func["copies"] else 0
        if label["blind"]:
            row["value"] = UNKNOWN_VALUE
        elif converts or value == UNKNOWN_VALUE:
            _convert(row, label, func)
        if point.start == UNPLACED:
            continue
        own = Point(point.coordinates, point.start + lane, lanes, point.dimensions)
        known_cells = cells.counts[1]
        page = find_page(cells, owner_of(number, element), own, page)
        cell = row["cell"] = find_cell(cells, page, own)
        if cell == known_cells:
            _widen_bounds(func, own)
    return count


@inline
def _kind_of_repeat(earlier: int, stamp: int, inside: bool, produce: Record, func: Record) -> int:
    if not inside or earlier < 0 or earlier == stamp:
        return _TOO_WIDE if produce["narrow"] else _IN_TAIL
    return _IN_REALIZATION if earlier > func["realized_at"] else _ELSEWHERE


@inline
def _infinity(row: Record) -> int:
    return _PLUS if row["real"] == np.inf else _MINUS if row["real"] == -np.inf else 0


@inline
def _count_evaluations(rows: Array, store: int, lane: int, lanes: int, state: State) -> None:
    """Take in the values of inlined Funcs that fed one lane of a store, which is no garbage."""
    run = state.run[0]
    at = max(run["suspect"] - run["rows"], 0)
    while at < store:
        evaluates = is_evaluation(rows[at]["kind"])
        width = max(rows[at]["lanes"], 1) if evaluates or rows[at]["kind"] == LOAD else 1
        for each in range(at + lane % width, at + width * evaluates, lanes):
            row, func = rows[each], state.funcs[rows[each]["func"]]
            if not _widen_range(func, row, func["kept_as"][row["element"]]):
                _note_nonfinite(run, func, row, run["rows"] + each, each - at)
        at += width


@inline
def _note_nonfinite(run: Record, func: Record, row: Record, position: int, lane: int) -> None:
    """An infinity that the algorithm spells out is no fault, and nor is one that is handed on.
    Nor is what comes of garbage, as in a window's first rows, unless it reaches an output.
    """
    sign, is_inner = _infinity(row), func["intermediate"] or is_evaluation(row["kind"])
    if is_inner and run["garbage"] >> lane % 64 & 1:
        return
    if run["first_nonfinite"] >= 0 or sign & (func["infinities"] | run["infinities"]):
        run["infinities"] |= sign * is_evaluation(row["kind"])
    elif sign and row["kind"] == STORE and func["updates"] == guesses.MAY_UPDATE:
        func["first_infinite_start"] = func["first_infinite_start"] or position + 1
    else:
        run["first_nonfinite"] = position


@inline
def _convert(row: Record, label: Record, func: Record) -> None:
    """Text does not say a value's type, so it may have been read as another than its Func's."""
    if row["value"] == UNKNOWN_VALUE or label["read_as"] == FLOAT:
        row["value"] = UNKNOWN_VALUE
        func["unknown_values"] += 1
    elif label["kept_as"] == FLOAT:
        row["real"] = as_float(row["value"], 0.0, label["read_as"])


@inline
def _widen_range(func: Record, row: Record, code: int) -> bool:
    """Returns False for a NaN or an infinity."""
    number = as_float(row["value"], row["real"], code)
    if not np.isfinite(number):
        return bool(row["value"] == UNKNOWN_VALUE)
    at = 2 * row["element"] + (row["kind"] == UPDATE)
    func["least"][at] = min(func["least"][at], number)
    func["most"][at] = max(func["most"][at], number)
    return True


@inline
def _widen_bounds(func: Record, point: Point) -> None:
    for dimension in range(point.dimensions):
        low = high = along(point, dimension)
        if func["cells"]:
            low, high = min(low, func["low"][dimension]), max(high, func["high"][dimension])
        func["low"][dimension], func["high"][dimension] = low, high
    func["cells"] += 1
