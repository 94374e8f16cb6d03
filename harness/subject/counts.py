"""Counts what the untraced code does at a size, without compiling or running it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from harness.compiler.expressions import Scope
from harness.compiler.lowered import Lowered, only_produces
from harness.compiler.tree import For, If, Load, Statement, Store, func_and_element
from harness.compiler.walker import Place


@dataclass
class Counts:
    times: dict[Statement, int | None] = field(default_factory=dict)
    """How often each statement is reached, in the code's order, or None where data decides that.
    One that is never reached is left out.
    """
    iterations: dict[For, int | None] = field(default_factory=dict)
    """Of each loop that runs at all, over all the times that it is reached."""
    values: int = 0
    """About how many are loaded or stored."""
    unrolled: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For the loop body that stores a Func most: its stores, and how many are written out."""
    skipped_by_data: set[str] = field(default_factory=set)
    """The Funcs whose Produce stands under a condition that loads."""


def count(lowered: Lowered, given: Scope) -> Counts:
    counts = Counts()
    _loop_body(counts, lowered.root, Place.start(given))
    return counts


def _loop_body(counts: Counts, loop: Statement, place: Place) -> None:
    for func, copies in _block(counts, loop, place).items():
        busiest = counts.unrolled.get(func, (0, 0))
        counts.unrolled[func] = max(busiest, (place.times * copies, copies))


def _block(counts: Counts, block: Statement, place: Place) -> Counter[str]:
    """Returns the stores that are written out for each Func, outside any inner loop."""
    copies = Counter[str]()
    for statement in block.body:
        counts.times[statement] = place.times if place.certain else None
        parts = (part for each in statement.expressions for part in each.walk())
        counts.values += place.times * sum(p.type.lanes for p in parts if isinstance(p, Load))
        if isinstance(statement, Store):
            counts.values += place.times * statement.value.type.lanes
            func, element = func_and_element(statement.name) or ("", 1)
            copies[func] += element == 0
        branches = Counter[str]()
        for inner, inside in place.enter(statement):
            if isinstance(inner, For):
                counts.iterations[inner] = inside.times if inside.certain else None
                _loop_body(counts, inner, inside)
                continue
            branches |= _block(counts, inner, inside)
            if isinstance(statement, If) and not inside.certain and (name := only_produces(inner)):
                counts.skipped_by_data.add(name)
        copies += branches
    return copies
