"""The running counts above the panels."""

from __future__ import annotations

from typing import Literal, NamedTuple

from harness import wording
from harness.native import Array
from harness.scene.scene import Scene


class Counter(NamedTuple):
    ink: Literal["store", "load", "waste", "text"]
    label: str
    values: Array | None
    """One for each step, or None where the trace cannot give the figure."""
    final_label: str
    final_text: str
    short_label: str
    """The final one, where there is little room."""
    in_bytes: bool = False

    def text(self, step: int) -> str:
        spell = wording.byte_size if self.in_bytes else wording.count
        return spell(None if self.values is None else int(self.values[step]))


def counters_of(scene: Scene) -> list[Counter]:
    figures, steps = scene.figures, scene.steps

    def running(ink: Literal["store", "load", "waste"], field: str, label: str) -> Counter:
        # Where the total is unknown, a count of 0 would claim too much.
        total, known = int(steps[field][-1]), getattr(figures, field) is not None
        if not known and not total:
            return Counter(ink, field, None, field, wording.UNKNOWN, field)
        label = field if known else label
        return Counter(ink, label, steps[field], label, wording.count(total), label)

    peak = figures.peak_bytes
    held = None if peak is None else steps["bytes"]
    peak_label = "peak on one thread" if scene.parallel else "peak memory"
    # The running count adds up all the workers, so it can pass the peak.
    short = "a thread" if peak is not None and steps["bytes"].max() > peak else "at peak"
    last = Counter("text", "memory", held, peak_label, wording.byte_size(peak), short, True)
    if scene.blocks:
        launches = scene.blocks.launches
        label = "launch" if launches[-1] == 1 else "launches"
        last = Counter("text", label, launches, label, wording.count(int(launches[-1])), label)
    return [
        running("store", "stores", "traced stores"),
        running("load", "loads", "traced loads"),
        running("waste", "recomputed", repeats_label(scene)),
        last,
    ]


def repeats_label(scene: Scene) -> str:
    """Without Produce events, a recomputed value cannot be told from an update."""
    if scene.figures.recomputed is not None:
        return "recomputed"
    staged = all(func.staged for func in scene.trace.funcs if func.stores)
    return "recomputed stores" if staged else "stored again"
