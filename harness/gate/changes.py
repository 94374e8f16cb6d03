"""What moved between two baselines, and whether that is better or worse."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from harness import wording
from harness.analysis.figure_table import FIGURES
from harness.gate.baselines import TARGETS, Baseline, RealSize
from harness.gate.fingerprints import Fingerprint

Verdict = Literal["better", "worse", "changed"]

_ORDERS = {"order": "order of stores", "load_order": "order of loads"}
TOTAL, RESULT, NOISE_RESULT = "total", "result", "result on noise"
_CONDITIONS = ("size", "real size", "counted size", "cache_bytes", "target")
_OF_THE_COUNTED_PART = ("unused", "cache_misses", "second_level_misses", "sectors")


@dataclass(frozen=True)
class Change:
    subject: str
    """A Func, an output, or "total"."""
    figure: str
    old: Any
    new: Any
    verdict: Verdict
    at: str = ""
    """The real size, for what was measured there."""

    @property
    def cells(self) -> list[str]:
        old, new = _spell(self.old), _spell(self.new)
        if self.figure in _ORDERS:
            return [self.subject, _ORDERS[self.figure], "", "", self.verdict]
        figure = f"{self.figure} at {self.at}" if self.at else self.figure
        return [self.subject, figure, old, new, self.verdict]

    @property
    def label(self) -> str:
        subject, figure, *_ = self.cells
        return f"the {figure}" if subject == TOTAL else f"{subject}'s {figure}"

    @property
    def is_of_a_result(self) -> bool:
        return self.figure in (RESULT, NOISE_RESULT)

    @property
    def is_inexcusable(self) -> bool:
        """No gain elsewhere makes up for another result, a new race or a lost measurement."""
        if self.figure == "races":
            return bool(self.new)
        unmeasured = self.subject == TOTAL and self.new is None
        return unmeasured or self.is_of_a_result or self.figure in _CONDITIONS

    @property
    def is_a_cost(self) -> bool:
        """Whether it bears on the time. A task count does, though neither way is sure to help."""
        return self.verdict != "changed" or self.figure == "parallel_tasks"

    @property
    def move(self) -> float:
        """How far a cost went, either way."""
        measurable = self.is_a_cost and _are_numbers(self.old, self.new)
        return abs(math.log((self.new + 1) / (self.old + 1))) if measurable else 0

    def is_within(self, margin: float) -> bool:
        old, new = self.old, self.new
        return _are_numbers(old, new) and abs(new - old) <= margin * abs(old)


def _are_numbers(old: Any, new: Any) -> bool:
    return isinstance(old, int | float) and isinstance(new, int | float)


def _spell(value: Any) -> str:
    if value is None:
        return wording.UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return wording.count(value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def changes_between(old: Baseline, new: Baseline) -> list[Change]:
    """Figures and results are held against each other only where the sizes agree."""
    found = []
    if old.target != new.target:
        found.append(Change(TOTAL, "target", old.target, new.target, "changed"))
    found += _resized("size", old.size, new.size) or [
        *_result_changes(RESULT, old.outputs, new.outputs),
        *_all_figure_changes(old, new),
    ]
    if (before := old.real) and (after := new.real):
        if resized := _resized("real size", before.full_size, after.full_size):
            return found + resized
        found += _result_changes(NOISE_RESULT, before.outputs, after.outputs)
        found += _resized("counted size", before.size, after.size)
        for each in _all_figure_changes(before, after):
            of_part = each.figure in _OF_THE_COUNTED_PART
            if each not in found and (before.size == after.size or not of_part):
                size = after.size if of_part else after.full_size
                found.append(replace(each, at=wording.shape(size)))
        for build in (build for build in new.code if build in old.code):
            on = f" on {TARGETS[build]}" if build in TARGETS else ""
            costs = _figure_changes(TOTAL, old.code[build].costs, new.code[build].costs)
            found += [replace(each, at=wording.shape(after.full_size) + on) for each in costs]
    return sorted(found, key=lambda each: (not each.is_inexcusable, each.verdict != "worse"))


def _resized(figure: str, old: list[int], new: list[int]) -> list[Change]:
    change = Change(TOTAL, figure, wording.shape(old), wording.shape(new), "changed")
    return [change] if old != new else []


def _result_changes(
    figure: str, old: dict[str, Fingerprint], new: dict[str, Fingerprint]
) -> Iterator[Change]:
    for name in old | new:
        before, after = old.get(name), new.get(name)
        if not (before and after and before.matches(after)):
            yield Change(name, figure, _describe(before), _describe(after), "changed")


def _all_figure_changes(old: Baseline | RealSize, new: Baseline | RealSize) -> Iterator[Change]:
    for name in new.funcs | old.funcs:
        if name in old.funcs and name in new.funcs:
            yield from _figure_changes(name, old.funcs[name], new.funcs[name])
        else:
            yield Change(name, "exists", name in old.funcs, name in new.funcs, "changed")
    yield from _figure_changes(TOTAL, old.figures, new.figures)


def _figure_changes(subject: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    # An inlined Func has other figures than a stored one, and it is no news that they come and go.
    moved = old.get("inlined") != new.get("inlined")
    for key in new | old:
        before, after = old.get(key), new.get(key)
        if before != after and not (moved and None in (before, after)):
            yield Change(subject, key, before, after, _verdict(key, before, after))


def _verdict(key: str, before: Any, after: Any) -> Verdict:
    better = FIGURES[key].surely_better if key in FIGURES else "lower"
    if better is None or not _are_numbers(before, after):
        return "changed"
    moved = "lower" if after < before else "higher"
    return "better" if moved == better else "worse"


def _describe(output: Fingerprint | None) -> str | None:
    return f"mean {_spell(output.mean)}" if output else None


def result_sentences(changes: list[Change]) -> Iterator[str]:
    """Which outputs hold other values than they did."""
    moved = [each for each in changes if each.old and each.new]
    pictured = [each.subject for each in moved if each.figure == RESULT]
    for name in pictured:
        yield f"{name} has another result."
    for each in moved:
        if each.figure == NOISE_RESULT and each.subject not in pictured:
            yield f"{each.subject} has another result on noise. An overflow can cause that."


def objection(changes: list[Change], improvements: bool, margin: float) -> str | None:
    """Why the options do not excuse these changes, or None if they do.

    What has no direction, such as the order of stores or a compute level, may change only along
    with a figure whose move is allowed.
    """
    costs = [change for change in changes if change.is_a_cost]
    for change in changes:
        if change.is_inexcusable:
            return f"No option excuses a change in {change.label}."
    for cost in costs:
        if not (improvements and cost.verdict == "better") and not cost.is_within(margin):
            reason = f"moved by more than {100 * margin:g}%" if margin else "is no sure improvement"
            return f"It is not excused, because {cost.label} {reason}."
    return None if costs else "It is not excused, because no cost moved to judge it by."
