"""Tells how the untraced code changed, in the schedule's terms."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from dataclasses import dataclass

from harness.schedule.model import CodeShape

# The figures show all that these do. They do not show what unrolling, say, does to registers.
_MEASURED = ("computed", "stored", "hoisted", "looped", "split", "laid out")
_MEASURED_IF_NEW = ("vectorized", "folded")
_MOST_LINES = 4


@dataclass(frozen=True)
class Reshaping:
    sentence: str
    is_measured: bool
    """Whether the figures can say that it is for the better."""


def reshapings(old: CodeShape, new: CodeShape) -> list[Reshaping]:
    if old.digest == new.digest:
        return []
    return [*_directives(old, new)] or [Reshaping(_code_difference(old, new), True)]


def _directives(old: CodeShape, new: CodeShape) -> Iterator[Reshaping]:
    # A run takes one branch of a specialization, so the figures say nothing of the others.
    branches = any("specialized" in facts for facts in new.schedule.values())
    for stage in new.schedule | old.schedule:
        before, after = old.schedule.get(stage, {}), new.schedule.get(stage, {})
        if ".specialize(" in stage and not (before and after):
            continue  # Its parent is no longer specialized, or is now.
        if not (before or after) and (stage in old.schedule) != (stage in new.schedule):
            used = "now" if stage in new.schedule else "no longer"
            yield Reshaping(f"{stage} is {used} part of the pipeline.", not branches)
        for fact in sorted(before | after):
            was, now = before.get(fact), after.get(fact)
            if was == now or (fact == "looped" and None in (was, now)):
                continue
            measured = fact in _MEASURED or (fact in _MEASURED_IF_NEW and was is None)
            yield Reshaping(_sentence(stage, fact, was, now), measured and not branches)


def _sentence(stage: str, fact: str, was: str | None, now: str | None) -> str:
    if now is None:
        return f"{stage} is no longer {fact} {was}".rstrip() + "."
    return f"{stage} is now {fact} {now}".rstrip() + (f" (it was {was})." if was else ".")


def _code_difference(old: CodeShape, new: CodeShape) -> str:
    before, after = ([line.strip() for line in each.code] for each in (old, new))
    lines = [*difflib.unified_diff(before, after, n=0)][2:]
    moves = [
        f"{'gains' if line[0] == '+' else 'loses'} '{line[1:]}'" for line in lines if line[0] != "@"
    ]
    if not moves:
        return "The code's loops are nested in another way."
    more = f", and {len(moves) - _MOST_LINES} more lines differ" if moves[_MOST_LINES:] else ""
    return f"The code {', '.join(moves[:_MOST_LINES])}{more}."
