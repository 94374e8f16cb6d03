"""Takes the accesses that only tracing makes out of a trace, so that it adds up to its counts.

Halide copies an operand, and its trace call with it, as it expands an `absd` or a division. And
what the untraced code does once for several stores, the traced code does for each. Either way an
access is repeated at once, so the closest repeats go, until as many are left as the code makes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from harness import wording
from harness.native import Array
from harness.trace.events import LOAD, UPDATE
from harness.trace.model import EVALUATION_KINDS, STORE_KINDS, Trace, TracedFunc
from harness.trace.rows import Chunk
from harness.trace.spool import RowSpool

_FARTHEST, _PLACES = 64, 256  # In statements, and among the repeats of one statement.
_KINDS = {"loads": (LOAD,), "stores": (UPDATE,), "calls": EVALUATION_KINDS}


class _Count(NamedTuple):
    func: TracedFunc
    figure: str
    true: int
    reach: int
    """A repeat is fewer statements than this from what it repeats."""

    @property
    def surplus(self) -> int:
        return int(getattr(self.func, self.figure)) - self.true


def merge_repeats(trace: Trace) -> None:
    counts = [*_counts(trace)]
    for count in counts:
        if count.surplus > 0:
            _drop(trace, count)
    unlike = [
        f"{count.true + count.surplus:,} {count.figure} of {count.func.name} for {count.true:,}"
        for count in counts
        if count.surplus and count.figure != "calls"
    ]
    if unlike:
        shown = wording.listing(unlike)
        trace.remarks.append(f"Tracing changed the code, so the picture shows {shown}.")


def _counts(trace: Trace) -> Iterator[_Count]:
    if not trace.counts or trace.gaps:
        return
    fused = trace.statements > sum(each.statements for each in trace.counts.funcs.values())
    reach = _FARTHEST if fused else 1
    stores = {func.halide_name: func.stores for func in trace.funcs}
    for func in trace.funcs:
        if func.calls and func.halide_name in trace.counts.calls:
            yield _Count(func, "calls", trace.counts.calls[func.halide_name], 1)
        elif own := trace.counts.funcs.get(func.halide_name):
            loads = trace.counts.loads_of(func.halide_name, stores)
            if loads is not None and func.loads is not None:
                yield _Count(func, "loads", sum(loads.values()), reach)
            if own.stores_known and func.stores is not None:
                yield _Count(func, "stores", own.stores, _FARTHEST)


def _repeats(rows: Array, count: _Count) -> tuple[Array, Array]:
    """The first row of each access that repeats another, and its turn to be dropped."""
    mine = (rows["func"] == count.func.index) & np.isin(rows["kind"], _KINDS[count.figure])
    starts = np.flatnonzero(mine & (rows["lanes"] > 0) & (rows["cell"] >= 0))
    starts = starts[::-1] if count.figure == "stores" else starts  # The last one stays.
    statements = np.cumsum(np.isin(rows["kind"], STORE_KINDS) & (rows["lanes"] > 0))[starts]
    lanes, sums = rows["lanes"][starts], np.cumsum(rows["cell"], dtype="i8")
    keys = np.array([rows["cell"][starts], lanes, sums[starts + lanes - 1] - sums[starts]])
    order = np.lexsort(keys)
    starts, statements, keys = starts[order], statements[order], keys[:, order]
    distances = np.abs(np.diff(statements, prepend=0))
    again = ~np.diff(keys, prepend=-1).any(axis=0) & (distances < count.reach)
    # Each statement gives up as many as the next, and second copies go before third ones.
    copies = _places_in_runs(~again | (distances > 0))
    order = np.flatnonzero(again)[
        np.lexsort([each[again] for each in (copies, distances, statements)])
    ]
    turns = statements[order] * _FARTHEST + distances[order]
    places = _places_in_runs(np.diff(turns, prepend=-1) != 0)
    return starts[order], distances[order] * _PLACES + np.minimum(places, _PLACES - 1)


def _places_in_runs(begins: Array) -> Array:
    positions = np.arange(len(begins))
    return np.asarray(positions - np.maximum.accumulate(positions * begins))


def _drop(trace: Trace, count: _Count) -> None:
    """All of the earlier turns go, and of the last turn that is needed, an even spread."""
    in_turn = np.zeros(_FARTHEST * _PLACES, np.int64)
    for rows, _, _ in trace.rows:
        starts, turns = _repeats(rows, count)
        np.add.at(in_turn, turns, rows["lanes"][starts])
    last = min(int(np.searchsorted(in_turn.cumsum(), count.surplus)), len(in_turn) - 1)
    wanted, among = count.surplus - int(in_turn[:last].sum()), max(int(in_turn[last]), 1)
    spool, seen, func, nonfinite = RowSpool(), 0, count.func, trace.first_nonfinite
    for rows, boxes, start in trace.rows:
        starts, turns = _repeats(rows, count)
        lanes = rows["lanes"][starts].astype("i8")
        passed = seen + np.cumsum(lanes * (turns == last))
        due = passed * wanted // (among * lanes) > (passed - lanes) * wanted // (among * lanes)
        seen += int(lanes[turns == last].sum())
        chosen = (turns < last) | ((turns == last) & due)
        edges = np.zeros(len(rows) + 1, np.int64)
        edges[starts[chosen]] += 1
        edges[(starts + lanes)[chosen]] -= 1
        dropped = edges.cumsum()[:-1] > 0
        setattr(func, count.figure, getattr(func, count.figure) - int(dropped.sum()))
        for stage in np.unique(rows["stage"][dropped]) if count.figure == "stores" else ():
            gone = rows[dropped & (rows["stage"] == stage)]
            func.stage_stores[stage] -= len(gone)
            trace.stage_statements[func.index, stage] -= np.count_nonzero(
                gone["lanes"][gone["element"] == 0]
            )
        if nonfinite is not None and 0 <= nonfinite - start < len(rows):
            at = nonfinite - start  # If its store is dropped, the next one of its cell has it.
            alike = (rows["cell"] == rows["cell"][at]) & (rows["kind"] == rows["kind"][at])
            at += int((alike & ~dropped)[at:].argmax())
            trace.first_nonfinite = spool.length + int((~dropped[:at]).sum())
        spool.append(Chunk(np.compress(~dropped, rows), boxes, spool.length))
    spool.wait()
    trace.rows = spool
