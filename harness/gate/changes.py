"""What moved between two baselines, and whether that is better or worse."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from harness import wording
from harness.analysis.figure_table import FIGURES
from harness.gate import format1
from harness.gate.baselines import Baseline
from harness.gate.fingerprints import Fingerprint

Verdict = Literal["better", "worse", "changed"]

_ORDERS = {"order": "order of stores", "load_order": "order of loads"}
TOTAL, RESULT = "total", "result"


@dataclass(frozen=True)
class Change:
    subject: str
    """A Func, an output, or "total"."""
    figure: str
    old: Any
    new: Any
    verdict: Verdict

    @property
    def cells(self) -> list[str]:
        old, new = _spell(self.old), _spell(self.new)
        if self.figure in _ORDERS:
            return [self.subject, _ORDERS[self.figure], old[:8], new[:8], self.verdict]
        return [self.subject, self.figure, old, new, self.verdict]

    @property
    def is_inexcusable(self) -> bool:
        """No gain elsewhere makes up for another result, a new race or a lost measurement."""
        if self.figure == "races":
            return bool(self.new)
        unmeasured = self.subject == TOTAL and self.new is None
        return unmeasured or self.figure in (RESULT, "size", "cache_bytes")

    def is_within(self, margin: float) -> bool:
        return self.verdict != "changed" and abs(self.new - self.old) <= margin * abs(self.old)


def _spell(value: Any) -> str:
    if value is None:
        return wording.UNKNOWN
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return wording.count(value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def changes_between(old: Baseline, new: Baseline) -> list[Change]:
    if old.format == 1:
        old, new = format1.comparable(old, new)
    found = []
    if old.size != new.size:
        found.append(
            Change(TOTAL, "size", wording.shape(old.size), wording.shape(new.size), "changed")
        )
    for name in old.outputs | new.outputs:
        before, after = old.outputs.get(name), new.outputs.get(name)
        if not (before and after and before.matches(after)):
            found.append(Change(name, RESULT, _describe(before), _describe(after), "changed"))
    for name in new.funcs | old.funcs:
        if name in old.funcs and name in new.funcs:
            found += _figure_changes(name, old.funcs[name], new.funcs[name])
        else:
            found.append(Change(name, "exists", name in old.funcs, name in new.funcs, "changed"))
    return [*found, *_figure_changes(TOTAL, old.figures, new.figures)]


def _figure_changes(subject: str, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Change]:
    for key in new | old:
        before, after = old.get(key), new.get(key)
        if before != after:
            yield Change(subject, key, before, after, _verdict(key, before, after))


def _verdict(key: str, before: Any, after: Any) -> Verdict:
    better = FIGURES[key].better if key in FIGURES else None
    if better is None or not all(isinstance(each, int | float) for each in (before, after)):
        return "changed"
    moved = "lower" if after < before else "higher"
    return "better" if moved == better else "worse"


def _describe(output: Fingerprint | None) -> str | None:
    return f"{output.sha256[:8]}, mean {_spell(output.mean)}" if output else None


def acceptable(changes: list[Change], improvements: bool, margin: float) -> bool:
    """Whether the options excuse all these changes.

    What has no direction, such as the order of stores, may change only along with a figure
    whose move is allowed.
    """
    directed = [change for change in changes if change.verdict != "changed"]
    if any(change.is_inexcusable for change in changes) or (changes and not directed):
        return False
    return all(
        (improvements and each.verdict == "better") or each.is_within(margin) for each in directed
    )
