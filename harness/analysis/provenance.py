"""Which loads and evaluations fed which store or evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness.limits import MAX_DIMENSIONS
from harness.native import Array, Record, inline, kernel
from harness.trace.cells import CellTable, coordinate_of
from harness.trace.events import LOAD, SHARED
from harness.trace.model import Trace
from harness.trace.rows import is_evaluation, is_read, is_store

_MOST_LOADS_LISTED = 64
_ANY, _CONSTANT = -2, -1
_CALL = np.dtype(
    [
        *((name, "i8") for name in ("caller", "stage", "func", "element", "dimensions")),
        *((name, "i8", MAX_DIMENSIONS) for name in ("axes", "scales", "offsets")),
    ]
)
_FUNC = np.dtype([(name, "i8") for name in ("first_call", "end_call", "elements", "most_loads")])


@dataclass(frozen=True)
class Access:
    func: str
    element: int
    coordinates: list[int]
    value: int | float | str | None
    """JSON has no NaN or infinity, so those are "nan", "inf" and "-inf"."""


@dataclass(frozen=True)
class Nonfinite(Access):
    """The first NaN or infinity that was computed."""

    loads: list[Access] | None
    """What its definition read, or None if the trace cannot tell."""


class Lineage(NamedTuple):
    """The calls of each Func that shares its statements with an inlined one."""

    funcs: Array
    calls: Array
    cells: CellTable

    @staticmethod
    def of(trace: Trace) -> Lineage:
        named = {func.halide_name: func for func in trace.funcs}
        evaluated = {name for name, func in named.items() if func.inlined and func.cells}
        funcs, calls = np.zeros(len(trace.funcs), _FUNC), list[tuple[object, ...]]()
        for func, row in zip(trace.funcs, funcs, strict=True):
            row["first_call"], row["elements"] = len(calls), len(func.types)
            row["most_loads"] = min(max(getattr(func.note, "most_loads", 0), 0), 1 << 20)
            shares = evaluated & {func.halide_name, *func.callees}
            for number, stage in enumerate(func.stages if shares else ()):
                # A call with an index of no known form takes a row that the others leave.
                for call in sorted(stage.calls, key=lambda call: None in call.index):
                    if callee := named.get(call.func):
                        index = np.zeros((3, MAX_DIMENSIONS), np.int64)
                        known = call.index[: callee.dimensions or 0]
                        for at, each in enumerate(known):
                            usable = each and _CONSTANT <= each.axis < (func.dimensions or 0)
                            index[:, at] = (
                                np.clip(each, -(2**31), 2**31) if each and usable else _ANY
                            )
                        calls.append(
                            (func.index, number, callee.index, call.element, len(known), *index)
                        )
            row["end_call"] = len(calls)
        return Lineage(funcs, np.array(calls, _CALL), trace.cells)


@kernel
def sources_of(rows: Array, target: int, lineage: Lineage, found: Array) -> int:
    """Fill `found` with the rows that a store or evaluation read, and return how many there are.

    They lie earlier in its statement, in its own lane. With no inlined Func there, they are all
    of the statement's loads. Otherwise each call in its definition picks one.
    """
    first = target
    while first and not rows[first]["lanes"]:
        first -= 1
    row, lane, count = rows[target], target - first, 0
    func = lineage.funcs[row["func"]]
    start = _statement_start(rows, first, lineage.funcs)
    if func["first_call"] == func["end_call"] and not is_evaluation(row["kind"]):
        for at in range(start, first):
            source = _in_lane(rows, at, lane)
            if source >= 0 and count < len(found) and not _is_listed(rows, source, found[:count]):
                found[count] = source
                count += 1
    for call in lineage.calls[func["first_call"] : func["end_call"]]:
        for at in range(first - 1, start - 1 if call["stage"] == row["stage"] else first, -1):
            source = _in_lane(rows, at, lane) if rows[at]["func"] == call["func"] else -1
            if (
                source >= 0
                and count < len(found)
                and _is_called(rows[source], call, row, lineage.cells)
            ):
                taken = False
                for earlier in found[:count]:
                    taken |= earlier == source
                if not taken:
                    found[count] = source
                    count += 1
                    break
    return count


@inline
def _is_listed(rows: Array, source: int, found: Array) -> bool:
    """Whether a row is only tracing's copy of one that was found."""
    listed = False
    for earlier in found[: len(found) if rows[source]["kind"] == SHARED else 0]:
        listed |= rows[earlier]["cell"] == rows[source]["cell"]
    return listed


@inline
def _statement_start(rows: Array, first: int, funcs: Array) -> int:
    """The elements of a Tuple are one statement, and may share their loads."""
    element = rows[first]["element"] if is_store(rows[first]["kind"]) else 255
    most, loads = funcs[rows[first]["func"]]["most_loads"], 0
    for at in range(first - 1, -1, -1):
        row = rows[at]
        if 0 < most <= loads:
            return at + 1
        loads += row["kind"] == LOAD and row["lanes"] > 0
        if is_store(row["kind"]) and row["element"] < min(
            element, funcs[row["func"]]["elements"] - 1
        ):
            element = row["element"] + (row["lanes"] == 0)
        elif not is_read(row["kind"]) and not is_evaluation(row["kind"]):
            return at + 1
    return 0


@inline
def _in_lane(rows: Array, at: int, lane: int) -> int:
    """If a load or evaluation begins at this row: the row that serves the lane. Otherwise -1."""
    width = rows[at]["lanes"]
    if is_store(rows[at]["kind"]) or not (width == 1 or lane < width):
        return -1
    return at + (lane if width > 1 else 0)


@inline
def _is_called(source: Record, call: Record, caller: Record, cells: CellTable) -> bool:
    matches = source["element"] == call["element"] and min(source["cell"], caller["cell"]) >= 0
    for dimension in range(call["dimensions"] if matches else 0):
        axis, wanted = call["axes"][dimension], call["offsets"][dimension]
        if axis >= 0:
            wanted += call["scales"][dimension] * coordinate_of(cells, caller["cell"], axis)
        matches &= axis == _ANY or coordinate_of(cells, source["cell"], dimension) == wanted
    return bool(matches)


def first_nonfinite(trace: Trace) -> Nonfinite | None:
    position = trace.first_nonfinite
    if position is None:
        return None
    rows, _, start = next(chunk for chunk in trace.rows if position < chunk.start + len(chunk.rows))
    found = np.empty(_MOST_LOADS_LISTED, np.int64)
    loads = rows[found[: sources_of(rows, position - start, Lineage.of(trace), found)]]
    known = not trace.interleaved and any(func.loads is not None for func in trace.funcs)
    accesses = [_access(trace, load) for load in loads if load["cell"] >= 0]
    return Nonfinite(
        **vars(_access(trace, rows[position - start])), loads=accesses if known else None
    )


def _access(trace: Trace, row: np.void) -> Access:
    func = trace.funcs[row["func"]]
    point = trace.cells.coordinates(np.array([row["cell"]]), func.dimensions or 0)[0].tolist()
    value = func.number(row)
    finite = not isinstance(value, float) or np.isfinite(value)
    return Access(func.name, int(row["element"]), point, value if finite else str(value))
