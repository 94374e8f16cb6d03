"""Which loads fed which store."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from harness.analysis.inlining import most_loads
from harness.native import Array, kernel
from harness.trace.events import LOAD
from harness.trace.model import Trace
from harness.trace.rows import is_store

_MOST_LOADS_LISTED = 64


@dataclass(frozen=True)
class Access:
    func: str
    element: int
    coordinates: list[int]
    value: int | float | str | None
    """JSON has no NaN or infinity, so those are "nan", "inf" and "-inf"."""


@dataclass(frozen=True)
class Nonfinite(Access):
    """The first NaN or infinity that was stored."""

    loads: list[Access] | None
    """What its definition loaded, or None if the trace cannot tell."""


@kernel
def feeding_loads(rows: Array, store: int, most: int, found: Array) -> int:
    """Fill `found` with the rows loaded for the store at a row, and return how many there are.

    They are the loads since the statement before: of a vector, the store's own lane. A `where`
    also loads for iterations that store nothing, so only the last `most` count, unless that is 0.
    """
    first = store
    while first and not rows[first]["lanes"]:
        first -= 1
    lane = store - first
    # The elements of a Tuple are one statement, and may share their loads.
    at, element = first - 1, rows[store]["element"]
    loads = 0
    while at >= 0 and not 0 < most <= loads:
        row = rows[at]
        loads += row["kind"] == LOAD and row["lanes"] > 0
        if (
            is_store(row["kind"])
            and row["func"] == rows[store]["func"]
            and row["element"] < element
        ):
            element = row["element"] + (row["lanes"] == 0)
        elif row["kind"] != LOAD:
            break
        at -= 1
    count = 0
    for load in range(at + 1, first):
        width = rows[load]["lanes"]
        if rows[load]["kind"] == LOAD and (width == 1 or lane < width) and count < len(found):
            found[count] = load + (lane if width > 1 else 0)
            count += 1
    return count


def first_nonfinite(trace: Trace) -> Nonfinite | None:
    position = trace.first_nonfinite
    if position is None:
        return None
    rows, _, start = next(chunk for chunk in trace.rows if position < chunk.start + len(chunk.rows))
    found = np.empty(_MOST_LOADS_LISTED, np.int64)
    most = most_loads(trace)[rows[position - start]["func"]]
    loads = rows[found[: feeding_loads(rows, position - start, most, found)]]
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
