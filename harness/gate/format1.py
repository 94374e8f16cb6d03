"""Holds a pipeline to a baseline of format 1, on the figures that such a baseline has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from harness.gate.baselines import Baseline

# Format 1 estimated these from the definitions. A run with no probes does not have them.
_ESTIMATED = ("calls", "inlined_calls")
_ABSENT_BY_DEFAULT = ("races", "storage_order")


def comparable(old: Baseline, new: Baseline) -> tuple[Baseline, Baseline]:
    """Both, with only what the old one knew. The new one must be traced with no probes."""
    return _narrowed(old, old), _narrowed(new, old)


def _narrowed(baseline: Baseline, old: Baseline) -> Baseline:
    def known(figures: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
        keys = {*before, *_ABSENT_BY_DEFAULT}.difference(_ESTIMATED)
        return {key: value for key, value in figures.items() if key in keys}

    funcs = {name: known(each, old.funcs.get(name, each)) for name, each in baseline.funcs.items()}
    return replace(baseline, figures=known(baseline.figures, old.figures), funcs=funcs)
