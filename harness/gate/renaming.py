"""Recognizes a Func or an input that has only been given another name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from harness.gate.baselines import Baseline
from harness.schedule.model import CodeShape

_Value = TypeVar("_Value")
_NAME = re.compile(r"[\w$]+")
# Where a shape names a Func. Elsewhere, `by` or `in` is only an English word.
_MENTION = re.compile(
    r"(?<![.\w$])[\w$]+(?=[.\[]| \S+ ahead)|(?:(?<=produce )|(?<=store )|(?<=prefetch ))[\w$]+"
)


def renames(old: Baseline, new: Baseline) -> dict[str, str]:
    """The new name of each Func that is gone, if a new Func has all its figures and orders."""
    found: dict[str, str] = {}
    arrivals = _only_in(new, old)
    for was in _only_in(old, new):
        twins = (name for name in arrivals if new.funcs[name] == old.funcs[was])
        if now := next((name for name in twins if name not in found.values()), None):
            found[was] = now
    return found


def _only_in(baseline: Baseline, other: Baseline) -> list[str]:
    """In the order of the code, which tells apart Funcs that have equal figures."""
    words = _NAME.findall(" ".join(baseline.shape.code if baseline.shape else []))
    names = filter(_NAME.fullmatch, sorted(baseline.funcs.keys() - other.funcs.keys()))
    return sorted(names, key=lambda name: words.index(name) if name in words else -1)


def renamed(old: Baseline, new: Baseline, names: Mapping[str, str]) -> Baseline:
    """The old baseline as it would have been written with the new names."""
    if not (names and old.shape and old.real and new.shape):
        return old

    def spelled(text: str, where: re.Pattern[str] = _MENTION) -> str:
        return where.sub(lambda word: names.get(word[0], word[0]), text)

    def keyed(values: Mapping[str, _Value]) -> dict[str, _Value]:
        return {spelled(name, _NAME): value for name, value in values.items()}

    schedule = {
        stage: {fact: spelled(text) for fact, text in facts.items()}
        for stage, facts in keyed(old.shape.schedule).items()
    }
    code = [*map(spelled, old.shape.code)]
    # These two digests depend on the names. The code and each Func's own orders stand in for them.
    same = (schedule, code) == (new.shape.schedule, new.shape.code)
    order = {"order": new.figures["order"]} if "order" in new.figures else {}
    return replace(
        old,
        figures=old.figures | order,
        funcs=keyed(old.funcs),
        outputs=keyed(old.outputs),
        real=replace(old.real, funcs=keyed(old.real.funcs), outputs=keyed(old.real.outputs)),
        shape=CodeShape(schedule, code, (new.shape if same else old.shape).digest),
    )
