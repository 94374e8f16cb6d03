"""Guesses where a Func's updates begin, from its Produce's box and the values that it stores."""

from __future__ import annotations

from typing import Any

from harness.native import Record, inline
from harness.trace.cells import Point, holds
from harness.trace.events import LOAD

TOLD, MAY_UPDATE, UPDATES, ONLY_UPDATES = range(4)
"""What is known of a Func. TOLD needs no guess: it has markers, or no updates."""


@inline
def _is_full(produce: Record, func: Record) -> bool:
    return bool(produce["boxed"] and produce["stored"] >= produce["points"] * func["elements"])


@inline
def starts_updates(
    event: Record, kind: int, produce: Record, func: Record, point: Point, interleaved: bool
) -> bool:
    """Only updates load their own Func, or store into a box that is already full."""
    full = _is_full(produce, func)
    if kind == LOAD:
        own = produce["id"] == event["parent"] != 0 or not func["open_consumes"]
        return bool(own and (full or not func["blends"]))
    # Threads whose boxes overlap spoil each other's count of what is stored.
    guess = func["updates"] == MAY_UPDATE and not interleaved
    return bool(guess and full and holds(produce, point))


@inline
def is_update(
    cell: int, value: int, inside: bool, produce: Record, func: Record, state: Any
) -> bool:
    """For a Func known to have updates: they begin with a second store once the box is full.

    In a tail outside the box, or if it overshoots, the pure definition may store a point again
    too, but only with the same value.
    """
    if func["updates"] != UPDATES:
        return False
    changed, state.pure_values[cell] = state.pure_values[cell] != value, value
    again = _is_full(produce, func) and abs(state.stamps[cell]) == produce["serial"]
    return bool(again and (changed or (inside and not func["overshoots"])))
