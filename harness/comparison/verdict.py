"""How each schedule fared: which is fastest, by how much, and what it does differently."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec

from harness import wording
from harness.analysis.costs import cycles_by_figure
from harness.analysis.figure_table import FIGURES, OF_THE_TRACED_PART
from harness.analysis.figures import Figures
from harness.comparison.outputs import Mismatch
from harness.runs.run import Run
from harness.runs.timing import Timing, contenders, winners

_NOTABLE, _NEXT_TO_NONE, _WORTH_A_MENTION = 1.25, 1000, 0.07


@dataclass(eq=False, repr=False)
class ComparedRun(Run):
    """A run, and how it fared against the others."""

    name: str = ""
    """The schedule's, after that of its file where several are compared."""
    mismatch: Mismatch | None = None
    timing: Timing | None = None
    sizes: list[list[int]] = field(default_factory=list)
    """Those at which it ran for its result to be compared."""
    refused_size: list[int] | None = None
    """One at which it cannot run, though others can."""
    ran_on_noise: bool = False
    peers: list[ComparedRun] = field(default_factory=list)
    """The other runs that give its output."""
    blank_output: str | None = None
    """One that holds no finite number on any input, as with the others that it is held to."""

    @property
    def is_schedule(self) -> bool:
        """Otherwise it is a reference function, which has no trace."""
        return not self.variant.reference

    @cached_property
    def figures(self) -> Figures:
        return replace(super().figures, schedule=self.name) if self.is_schedule else self.counts

    @property
    def agrees_with(self) -> list[str] | None:
        return None if self.error else [each.name for each in self.peers if not each.error]

    @property
    def title(self) -> str:
        return f"{self.variant.pipeline} / {self.name}"

    @property
    def result(self) -> str:
        if not self.matches:
            return "DIFFERS" if self.mismatch else "failed" if self.error else "all NaN"
        return f"refuses {wording.shape(self.refused_size)}" if self.refused_size else "same"

    @property
    def counts(self) -> Figures:
        """Its figures at the real size, or blank ones."""
        return self.real or Figures(self.variant.pipeline, self.name, None, False, [])

    @property
    def diagnoses(self) -> list[str]:
        """What slows it at the real size and what to try, the costliest first."""
        return [str(each) for each in self.counts.diagnoses]

    @property
    def matches(self) -> bool | None:
        """Whether its output is the reference's. None if it failed, or if that proves nothing."""
        if self.mismatch:
            return False
        return None if self.error or self.blank_output else True

    def as_json(self) -> dict[str, Any]:
        figures = self.figures
        return super().as_json() | {
            "compared_recompute_ratio": figures.recompute_ratio if figures.complete else None,
            "real": msgspec.to_builtins(self.real),
            "reference": not self.is_schedule,
            "matches": self.matches,
            "agrees_with": self.agrees_with,
            "mismatch": self.mismatch.as_json() if self.mismatch else None,
            "time": msgspec.to_builtins(self.timing),
        }


def ranked(runs: Sequence[ComparedRun]) -> list[tuple[ComparedRun, Timing]]:
    """The schedules that give the right result and have a time, the fastest first."""
    timed = [(run, run.timing) for run in runs if run.matches and run.timing and run.is_schedule]
    return sorted(timed, key=lambda each: each[1].median)


def fastest(runs: Sequence[ComparedRun]) -> list[ComparedRun]:
    """The fastest, and all that tie with it. None is, if the times are too noisy to tell."""
    order = ranked(runs)
    return [run for run, _ in order[: len(winners([timing for _, timing in order]))]]


def verdict(runs: Sequence[ComparedRun]) -> str:
    """What failed or differs comes before any time."""
    sentences = []
    if failed := [run.name for run in runs if run.error and not run.mismatch]:
        sentences.append(f"{wording.listing(failed)} failed.")
    sentences += [*_differences(runs), _speed(runs), *_headroom(runs)]
    if on_gpu := [run.name for run in runs if run.figures.kernels is not None]:
        sentences.append(f"Only a GPU could time {wording.listing(on_gpu)}.")
    if refusals := {run.name: run.refused_size for run in runs if run.refused_size}:
        size = wording.shape(next(iter(refusals.values())))
        sentences.append(f"{wording.listing([*refusals])} cannot run at {size}.")
    return " ".join(sentences)


def _headroom(runs: Sequence[ComparedRun]) -> Iterator[str]:
    """How the fastest schedule stands to the references, and to what this machine can do."""
    for best, timing in ranked(fastest(runs))[:1]:
        for run in runs:
            if run.timing and not run.is_schedule:
                gain = run.timing.median / timing.median
                way = (
                    f"{wording.times(gain)} times as long as"
                    if gain >= 1
                    else f"{wording.percent(gain)} of the time of"
                )
                yield f"{run.name} takes {wording.duration(run.timing.median)}, {way} {best.name}."
        if headroom := best.counts.headroom:
            yield f"{best.name} needs {headroom}"


def _differences(runs: Sequence[ComparedRun]) -> Iterator[str]:
    if odd := [(run, run.mismatch) for run in runs if run.mismatch]:
        names, mismatch = wording.listing([run.name for run, _ in odd]), odd[0][1]
        sound = sum(bool(run.matches) for run in runs)
        if sound > 1 + max(len(run.agrees_with or ()) for run, _ in odd):
            yield f"{names} gave another result than the {sound} that agree: {mismatch.first}."
        else:
            verb = "differs" if len(odd) == 1 else "differ"
            yield f"{names} {verb} from {mismatch.reference}: {mismatch.first}."
    if blank := [run for run in runs if run.blank_output and not run.error]:
        yield (
            f"{blank[0].blank_output} is all NaN or infinite on every input, so nothing shows that "
            f"{wording.listing([run.name for run in blank])} agree. Try an --input of your own."
        )


def _speed(runs: Sequence[ComparedRun]) -> str:
    order, leaders = ranked(runs), fastest(runs)
    if not order:
        if any(run.timing for run in runs):
            return "No schedule is named the fastest."
        return "No schedule was timed, so none is named the fastest."
    if not leaders:
        unsettled = order[: len(contenders([timing for _, timing in order]))]
        names = wording.listing([f"{r.name} ({wording.duration(t.median)})" for r, t in unsettled])
        return f"The times are too noisy to tell which of {names} is fastest."
    best, timing = order[0]
    time = wording.duration(timing.median)
    names = wording.listing([run.name for run in leaders])
    if len(order) == 1:
        return f"{best.name} takes {time}."
    slower = [(run, each.median / timing.median) for run, each in order if run not in leaders]
    if not slower:
        return f"{names} tie at about {time}: their times are within each other's noise."
    (rival, gain), (slowest, most) = slower[0], slower[-1]
    peers = [run.name for run in leaders[1:]]
    others = wording.listing(peers) if len(peers) < 3 else f"{len(peers)} others"
    rank = f"ties with {others} for fastest" if peers else "is fastest"
    sentence = f"{best.name} {rank} at {time}, {wording.times(gain)} times as fast as {rival.name}"
    if slowest is not rival:
        sentence += f" and {wording.times(most)} times as fast as {slowest.name}"
    if not (best.real and rival.real):
        return f"{sentence}."
    if reasons := [*advantages(best.real, rival.real)][:3]:
        against = "" if slowest is rival else f"against {rival.name}, "
        return f"{sentence}: {against}it {wording.listing(reasons)}."
    return f"{sentence}, though no count shows why it beats {rival.name}."


def advantages(own: Figures, other: Figures) -> Iterator[str]:
    """What one schedule does that may make it faster than another, the likeliest first."""
    if (other.serial_share or 0) - (own.serial_share or 0) > 0.2:
        yield f"does {wording.percent(1 - (own.serial_share or 0))} of its work in parallel"
    if (own.vector_share or 0) - (other.vector_share or 0) > 0.2:
        yield f"stores {wording.percent(own.vector_share)} of its values as vectors"
    has_code = None not in (own.instructions, other.instructions)
    # An instruction may hide a load, so where the machine code shows nothing, the counts may.
    yield from [*_savings(own, other, has_code)] or _savings(own, other, by_instructions=False)


def _savings(own: Figures, other: Figures, by_instructions: bool) -> Iterator[str]:
    ours, theirs = (cycles_by_figure(each, by_instructions) for each in (own, other))
    saved = {
        key: theirs[key] - ours[key] for key in ours if theirs.get(key, 0) > _NOTABLE * ours[key]
    }
    is_unlike = False in (own.part_stands_for_whole, other.part_stands_for_whole)
    for key in sorted(saved, key=saved.__getitem__, reverse=True):
        if saved[key] >= _WORTH_A_MENTION * sum(theirs.values()):
            fewer = "almost no" if ours[key] else "no"
            if theirs[key] < _NEXT_TO_NONE * ours[key]:
                fewer = f"{wording.times(theirs[key] / ours[key])} times fewer"
            where = " in the traced part" if is_unlike and key in OF_THE_TRACED_PART else ""
            yield f"has {fewer} {FIGURES[key].label}{where}"
