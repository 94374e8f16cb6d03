"""Says which schedule is fastest, by how much, and what it does differently."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from harness import wording
from harness.analysis.figure_table import FIGURES

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.comparison.result import ComparedRun
    from harness.runs.timing import Timing

# Rough cycles for one of each. They only choose which savings are worth a mention.
_SAVINGS = {
    "statements": ("statements", 1),
    "inlined_calls": ("inlined calls", 0.5),
    "loads": ("loads", 0.1),
    "cache_misses": ("cache misses", 4),
    "second_level_misses": ("L2 misses", 30),
    "allocations": ("allocations", 50),
    "parallel_tasks": ("tasks", 100),
}
_NOTABLE = 1.25


def ranked(runs: Sequence[ComparedRun]) -> list[tuple[ComparedRun, Timing]]:
    """Those that give the right result and have a time, the fastest first."""
    timed = [(run, run.timing) for run in runs if run.matches and run.timing]
    return sorted(timed, key=lambda each: each[1].median)


def fastest(runs: Sequence[ComparedRun]) -> list[ComparedRun]:
    """The fastest, and all that tie with it."""
    order = ranked(runs)
    return [run for run, timing in order if timing.ties_with(order[0][1])]


def verdict(runs: Sequence[ComparedRun]) -> str:
    sentences = [_speed(runs)]
    tied = [run.timing.median for run in fastest(runs) if run.timing]
    if tied and tied[-1] > _NOTABLE * tied[0]:
        sentences.append("The times are too noisy to settle that tie, so try a quieter machine.")
    if on_gpu := [run.name for run in runs if run.figures.kernels is not None]:
        sentences.append(f"Only a GPU could time {wording.listing(on_gpu)}.")
    if wrong := [(run.name, run.mismatch) for run in runs if run.mismatch]:
        names = wording.listing([name for name, _ in wrong])
        sentences.append(f"{names} gave another result: {wrong[0][1].first}.")
    if failed := [run.name for run in runs if run.matches is None]:
        sentences.append(f"{wording.listing(failed)} failed.")
    if refusals := {run.name: run.refused_size for run in runs if run.refused_size}:
        size = wording.shape(next(iter(refusals.values())))
        sentences.append(f"{wording.listing([*refusals])} cannot run at {size}.")
    return " ".join(sentences)


def _speed(runs: Sequence[ComparedRun]) -> str:
    order, winners = ranked(runs), fastest(runs)
    if not order:
        return "No schedule was timed, so none is named the fastest."
    best, timing = order[0]
    time = wording.duration(timing.median)
    names = wording.listing([run.name for run in winners])
    if len(order) == 1:
        return f"{best.name} takes {time}."
    slower = [(run, each.median / timing.median) for run, each in order if run not in winners]
    if not slower:
        return f"{names} tie at about {time}: their times are within each other's noise."
    (rival, gain), (slowest, most) = slower[0], slower[-1]
    peers = [run.name for run in winners[1:]]
    others = wording.listing(peers) if len(peers) < 3 else f"{len(peers)} others"
    rank = f"ties with {others} for fastest" if peers else "is fastest"
    sentence = f"{best.name} {rank} at {time}, {_times(gain)} times as fast as {rival.name}"
    if slowest is not rival:
        sentence += f" and {_times(most)} times as fast as {slowest.name}"
    if not (best.real and rival.real):
        return f"{sentence}."
    if reasons := [*advantages(best.real, rival.real)][:3]:
        return f"{sentence}: against {rival.name}, it {wording.listing(reasons)}."
    return f"{sentence}, though no count shows why it beats {rival.name}."


def advantages(own: Figures, other: Figures) -> Iterator[str]:
    """What one schedule does that may make it faster than another, the likeliest first."""
    if (other.serial_share or 0) - (own.serial_share or 0) > 0.2:
        yield f"does {wording.percent(1 - (own.serial_share or 0))} of its work in parallel"
    if (own.vector_share or 0) - (other.vector_share or 0) > 0.2:
        yield f"stores {wording.percent(own.vector_share)} of its values as vectors"
    if own.vector_share and (other.scattered_share or 0) - (own.scattered_share or 0) > 0.2:
        yield "has fewer strided or gathered vectors"
    if (own.unrolled or 1) >= 2 * (other.unrolled or 1):
        yield f"is unrolled {own.unrolled} times"
    savings = []
    for key, (noun, cycles) in _SAVINGS.items():
        ours, theirs = FIGURES[key].value(own), FIGURES[key].value(other)
        if None not in (ours, theirs) and theirs > _NOTABLE * ours:
            phrase = f"has {_times(theirs / ours)} times fewer {noun}" if ours else f"has no {noun}"
            savings.append((cycles * (theirs - ours), phrase))
    least = 0.1 * max(other.statements or 0, *(saved for saved, _ in savings), 0)
    yield from (phrase for saved, phrase in sorted(savings, reverse=True) if saved >= least)


def _times(factor: float) -> str:
    if factor >= 10:
        return f"{factor:,.0f}"
    return f"{factor:.1f}" if factor >= 1.2 else f"{factor:.2f}"
