"""Makes a trace add up to the counts of the untraced code, which shares loads in other ways.

Halide copies an operand, and its trace call with it, as it expands an `absd` or a division. The
untraced code also loads a value once for several lanes or stores. Either way the trace repeats an
access at once, so the closest repeats become SHARED, until as many are left as the code makes.
Where the code loads a value more often than the trace does, its row says how often `again`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np

from harness import wording
from harness.native import Array, kernel
from harness.overlap import ahead
from harness.trace.events import END_PRODUCE, LOAD, RE_EVALUATE, SHARED, UPDATE, WHERE
from harness.trace.model import EVALUATION_KINDS, Trace, TracedFunc
from harness.trace.rows import ROW, Chunk, is_evaluation, is_store
from harness.trace.spool import RowSpool

_FARTHEST, _PLACES = 64, 256  # In statements, and among the repeats of one statement.
_NEVER = 2 * _FARTHEST * _PLACES
_MOST_AGAIN = 255
_KINDS = {"loads": (LOAD,), "stores": (UPDATE,), "calls": EVALUATION_KINDS}
_FOUND = np.dtype(
    [
        *((name, "i8") for name in ("row", "statement")),
        *((name, "i4") for name in ("owner", "consumer", "kind", "cell", "lanes", "stage")),
    ]
)


class _Excess:
    """What a trace has too many of, or too few, and which of its rows are to make up for it."""

    def __init__(self, func: TracedFunc, figure: str, true: int, by_consumer: Array | None) -> None:
        self.func, self.figure, self.true = func, figure, true
        self.size = self.traced - true
        self.untraced = by_consumer
        """For loads: how many more the code makes than the trace, for each Func."""
        self._in_turn = np.zeros(_NEVER + 1, np.int64)
        self._seen = 0

    @property
    def traced(self) -> int:
        return int(getattr(self.func, self.figure))

    def count_off(self, rows: Array, found: Array) -> None:
        if self.untraced is not None:
            consumers = found["consumer"][_within(rows, found)]
            self.untraced -= np.bincount(consumers, minlength=len(self.untraced))

    def _candidates(self, rows: Array, found: Array) -> tuple[Array, Array]:
        """The rows that could change, and the turn of each."""
        if self.untraced is not None:
            found = found.compress((self.untraced * self.size < 0)[found["consumer"]])
        turns, own = np.zeros(len(found), np.int64), _within(rows, found)
        if self.size > 0 and len(found):
            turns = _turns(found, last_stays=self.figure == "stores")
            if self.figure == "stores":
                turns = np.where(_before_a_last_lane(found, self.func), 0, turns.clip(min=1))
        return found["row"][own], turns[own]

    def tally(self, rows: Array, found: Array) -> None:
        np.add.at(self._in_turn, self._candidates(rows, found)[1], 1)

    def changes(self, rows: Array, found: Array) -> tuple[Array, Array]:
        """The rows that change, and by how many accesses each. Those are all of the earlier turns,
        and an even spread of the last one that is needed.
        """
        at, turns = self._candidates(rows, found)
        before = np.cumsum(self._in_turn) - self._in_turn
        last = int(np.searchsorted(before, self.size)) - 1 if self.size > 0 else 0
        amounts = (turns < last).astype(np.int64)
        if (among := int(self._in_turn[last])) and last != _NEVER:
            passed = self._seen + np.arange(np.count_nonzero(turns == last) + 1)
            wanted = min(abs(self.size) - int(before[last]), _MOST_AGAIN * among)
            amounts[turns == last] = np.diff(passed * wanted // among)
            self._seen = int(passed[-1])
        return at[amounts > 0], amounts[amounts > 0]


_Accesses = list[tuple[_Excess, Array]]
"""Each with the rows that it counts in one chunk and next to it, as _FOUND."""


def _within(rows: Array, found: Array) -> slice:
    return slice(*np.searchsorted(found["row"], [0, len(rows)]))


def merge_repeats(trace: Trace) -> None:
    excesses = [each for each in _excesses(trace) if each.size]
    if not excesses:
        return
    for chunk, accesses in _accesses(trace, excesses):
        for each, found in accesses:
            each.count_off(chunk.rows, found)
    for chunk, accesses in _accesses(trace, excesses):
        for each, found in accesses:
            each.tally(chunk.rows, found)
    spool = RowSpool()
    for chunk, accesses in _accesses(trace, excesses):
        spool.append(_mended(chunk, accesses, trace))
    spool.wait()
    trace.rows = spool
    unlike = [
        f"{each.traced:,} {each.figure} of {each.func.name} for {each.true:,}"
        for each in excesses
        if each.traced != each.true and each.figure != "calls"
    ]
    if unlike:
        shown = wording.listing(unlike)
        trace.remarks.append(f"Tracing changed the code, so the picture shows {shown}.")


def _excesses(trace: Trace) -> Iterator[_Excess]:
    if not trace.counts or trace.gaps:
        return
    stores = {func.halide_name: func.stores for func in trace.funcs}
    for func in trace.funcs:
        if func.calls and func.halide_name in trace.counts.calls:
            calls = min(trace.counts.calls[func.halide_name], func.calls)
            yield _Excess(func, "calls", calls, None)
        elif own := trace.counts.funcs.get(func.halide_name):
            loads = trace.counts.loads_of(func.halide_name, stores)
            if loads is not None and func.loads is not None:
                by_consumer = np.array([loads.get(name, 0) for name in (*stores, "")], float)
                yield _Excess(func, "loads", sum(loads.values()), by_consumer)
            if own.stores_known and func.stores is not None:
                yield _Excess(func, "stores", own.stores, None)


def _accesses(trace: Trace, excesses: list[_Excess]) -> Iterator[tuple[Chunk, _Accesses]]:
    chunks = chain([None], ahead(_found_in(trace, excesses)), [None])
    for (before, own), (_, after) in pairwise(pairwise(chunks)):
        assert own is not None
        chunk, found = own
        if len(found):  # A repeat may lie across the end of a chunk.
            first, last = found["statement"][[0, -1]] + (-_FARTHEST, _FARTHEST)
            parts = [each[1] for each in (before, own, after) if each]
            ends = [np.searchsorted(each["statement"], [first, last]) for each in parts]
            found = np.concatenate([each[a:b] for each, (a, b) in zip(parts, ends, strict=True)])
            found["row"] -= chunk.start
        numbers = np.flatnonzero(np.bincount(found["owner"]))
        yield chunk, [(excesses[n], found.compress(found["owner"] == n)) for n in numbers]


def _found_in(trace: Trace, excesses: list[_Excess]) -> Iterator[tuple[Chunk, Array]]:
    owners, statements = np.full((len(trace.funcs), SHARED + 1), -1, np.int64), 0
    for number, each in enumerate(excesses):
        owners[each.func.index, _KINDS[each.figure]] = number
    for chunk in trace.rows:
        found = np.empty(len(chunk.rows), _FOUND)
        start, count = _find(chunk.rows, owners, found)
        found, statements = found[start:], statements + count
        found["row"] += chunk.start
        found["statement"] += statements
        yield chunk, found


@kernel
def _find(rows: Array, owners: Array, found: Array) -> tuple[int, int]:
    """Fills `found` from its end, with statements counted back from 0. Returns where it starts,
    and the number of statements. A load is for the Func that is stored next.
    """
    start, count, consumer = len(found), 0, len(owners)
    for at in range(len(rows) - 1, -1, -1):
        row, kind = rows[at], rows[at]["kind"]
        if is_store(kind) or kind in (END_PRODUCE, WHERE):
            consumer = row["func"]
        is_access = kind == LOAD or is_store(kind) or is_evaluation(kind)
        if is_access and row["cell"] >= 0 and owners[row["func"], kind] >= 0:
            start -= 1
            entry = found[start]
            entry["row"], entry["statement"], entry["consumer"] = at, -count, consumer
            entry["owner"], entry["kind"] = owners[row["func"], kind], kind
            entry["cell"], entry["lanes"], entry["stage"] = row["cell"], row["lanes"], row["stage"]
        count += is_store(kind) and row["lanes"] > 0
    return start, count


def _turns(rows: Array, last_stays: bool) -> Array:
    """The closest repeats go first, and at each distance whole vectors go before single lanes."""
    way, statements = slice(None, None, -1 if last_stays else 1), rows["statement"]
    starts = np.flatnonzero(rows["lanes"])
    mixed = (rows["cell"] + np.int64(1)) * 0x2545_F491_4F6C_DD1D
    signatures = np.add.reduceat(mixed ^ (mixed >> 29), starts)
    whole = _repeats(signatures[way], statements[starts][way])[way]
    lanes = _repeats(rows["cell"][way], statements[way])[way] + _PLACES
    # A vector's first row stands for all of it, so that one goes last.
    np.maximum(lanes, _NEVER - 1, out=lanes, where=rows["lanes"] > 1)
    turns: Array = np.minimum(np.repeat(whole, np.diff(starts, append=len(rows))), lanes)
    # An inlined Func may also be evaluated only for tracing, and so at any distance.
    return turns.clip(max=_NEVER - (rows["kind"] == RE_EVALUATE))


def _before_a_last_lane(updates: Array, func: TracedFunc) -> Array:
    """The updates that a vector reduction makes one with the next. The trace has each lane's."""
    order = np.lexsort([updates["stage"], updates["cell"]])
    ordered = updates.take(order)
    begins = np.diff(ordered["cell"] * np.int64(256) + ordered["stage"], prepend=-1) != 0
    runs, places = np.cumsum(begins), _places_in_runs(begins)
    vectors = (
        [each.extent for each in stage.loops if each.reduces and each.kind == "vectorized"]
        for stage in func.stages
    )
    widths = np.array([*(min(max(math.prod(each), 1), 2**31) for each in vectors), 1])
    lanes = widths.take(ordered["stage"], mode="clip")
    merged = np.empty(len(updates), bool)
    merged[order] = ((places + 1) % lanes > 0) & (places < np.bincount(runs)[runs] // lanes * lanes)
    return merged


def _repeats(keys: Array, statements: Array) -> Array:
    """A turn for each access whose key has just been seen."""
    order = np.argsort(keys, kind="stable")
    keys, statements = keys[order], statements[order]
    distances = np.abs(np.diff(statements, prepend=0))
    again = (np.diff(keys, prepend=keys[0] + 1) == 0) & (distances < _FARTHEST)
    # Each statement gives up as many as the next, and second copies go before third ones.
    copies = _places_in_runs(~again | (distances > 0))
    found = np.flatnonzero(again)[
        np.lexsort([each[again] for each in (copies, distances, statements)])
    ]
    places = _places_in_runs(np.diff(statements[found] * _FARTHEST + distances[found], prepend=-1))
    turns = np.full(len(keys), _NEVER)
    turns[order[found]] = 2 * _PLACES * distances[found] + np.minimum(places, _PLACES - 1)
    return turns


def _places_in_runs(begins: Array) -> Array:
    positions = np.arange(len(begins))
    return np.asarray(positions - np.maximum.accumulate(positions * (begins != 0)))


def _mended(chunk: Chunk, accesses: _Accesses, trace: Trace) -> Chunk:
    rows = chunk.rows.view(np.int32).copy().view(ROW)
    for each, found in accesses:
        at, amounts = each.changes(chunk.rows, found)
        if each.size > 0:
            rows["kind"][at] = SHARED
            setattr(each.func, each.figure, each.traced - len(at))
        elif each.figure == "loads":
            rows["again"][at] = amounts
            each.func.loads = each.traced + int(amounts.sum())
        if each.size > 0 and each.figure == "stores":
            _forget_stores(rows[at], each.func, trace)
    first = -1 if trace.first_nonfinite is None else trace.first_nonfinite - chunk.start
    if 0 <= first < len(rows):  # If its store is shared, the next one of its cell has it.
        alike = (rows["cell"] == rows["cell"][first]) & (rows["kind"] == chunk.rows["kind"][first])
        trace.first_nonfinite = chunk.start + first + int(alike[first:].argmax())
    return chunk._replace(rows=rows)


def _forget_stores(gone: Array, func: TracedFunc, trace: Trace) -> None:
    for stage in np.unique(gone["stage"]):
        own = gone[gone["stage"] == stage]
        func.stage_stores[stage] -= len(own)
        statements = np.count_nonzero(own["lanes"][own["element"] == 0])
        trace.stage_statements[func.index, stage] -= statements
