"""Decides which variants give the same output: at several sizes, on the sample and on noise."""

from __future__ import annotations

import io
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, permutations

import numpy as np

from harness import wording
from harness.comparison.outputs import Mismatch, first_mismatch, is_rounding
from harness.errors import HarnessError, InternalError
from harness.jobs.kinds import Arrays, CheckJob, ExactJob, Results, fillings_for, needs_more_room
from harness.limits import ON_NOISE
from harness.runs.tracing import Size
from harness.spec.origin import VariantRef
from harness.spec.request import SAMPLE, Filling, Frames, Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import Workers


class Referee:
    """Keeps the outputs of the variants that it has examined, so that each runs only once.

    referee.examine([start, candidate], size)
    same = candidate not in referee.errors and not referee.difference([start], candidate)
    """

    def __init__(self, workers: Workers, request: Request, setup: Setup) -> None:
        self._workers, self._request, self._setup = workers, request, setup
        self._setups: dict[Size, Setup] = {}
        self._frames: dict[Size, Frames] = {}
        self._results: defaultdict[VariantRef, dict[Size, Results]] = defaultdict(dict)
        self._declined: defaultdict[Size, dict[VariantRef, HarnessError]] = defaultdict(dict)
        self._exact: dict[tuple[VariantRef, Size], dict[Filling, Arrays]] = {}
        self._distinct: defaultdict[tuple[Size, Filling], list[Arrays]] = defaultdict(list)
        self.errors: dict[VariantRef, HarnessError] = {}
        self.refusals: dict[VariantRef, tuple[Size, HarnessError]] = {}
        """An awkward size at which a variant cannot run, though another can."""
        self.remarks: defaultdict[str, list[VariantRef]] = defaultdict(list)
        """Each is true of all of its variants."""

    def examine(
        self,
        variants: Sequence[VariantRef],
        size: Size,
        shrunk: bool = False,
        real: Mapping[VariantRef, Size] | None = None,
    ) -> None:
        """Run them at this size, at an awkward one near it, and at any `real` one. Only timing can
        make a refusal of that a failure.
        """
        first, real = [size, *awkward_sizes(size)[:1]], real or {}
        self._setups[size] = replace(self._setup, size=size, shrunk=shrunk)
        for each in {*real.values()} - {*first}:
            self._setups[each] = replace(self._setup, purpose="real", size=each)
        self._run({each: [*first, real.get(each, size)] for each in variants})
        for variant, error in self._declined[size].items():
            self._fail(variant, size, error)
        # Fixed inputs may be too small for a larger output, so a smaller one is the second try.
        for awkward in awkward_sizes(size):
            self._run({each: [awkward] for each in variants})
            if any(awkward in results for results in self._results.values()):
                self.refusals |= {v: (awkward, why) for v, why in self._declined[awkward].items()}
                return

    def remark_on_room(self, size: Size) -> None:
        """`realize` enlarges an output to fit a schedule, but a caller's own Buffer is refused."""
        rooms = {v: each[size].room for v, each in self._results.items() if size in each}
        for (variant, own), (other, less) in permutations(rooms.items(), 2):
            is_alike = variant.origin == other.origin and not other.reference
            if is_alike and needs_more_room(own, less) and not needs_more_room(less, own):
                self._remark(
                    variant,
                    f"At {wording.shape(size)} it needs larger Buffers than another schedule "
                    "does, so it may refuse those that your program gives it.",
                )

    def fault_of(self, variant: VariantRef, reference: VariantRef, size: Size) -> str:
        """Why a variant cannot stand in for another from this size up, or nothing if it can.
        It is `too small` if either refuses the size, or the variant needs larger Buffers.
        """
        sizes = [size, *awkward_sizes(size)[:1]]
        self._run({reference: sizes, variant: sizes})
        if variant in self.errors:
            return str(self.errors[variant])
        for each in sizes:
            if each not in self._results[reference] and each != size:
                break  # The pipeline fixes its size.
            if any(each not in self._results[one] for one in (reference, variant)):
                return "too small"
            if needs_more_room(*(self._results[one][each].room for one in (variant, reference))):
                return "too small"
        found = self.difference([reference], variant)
        return found[1].first if found else ""

    def setup_at(self, size: Size) -> Setup:
        """Unless floats are strict, each schedule fuses other multiplies and adds."""
        setup, frames = self._setups.get(size, self._setup), self._frames.get(size)
        return replace(setup, size=size, frames=frames, strict=True)

    def sizes(self, variant: VariantRef) -> list[Size]:
        """The real one comes last."""
        return sorted(self._results[variant], key=lambda s: self.setup_at(s).purpose == "real")

    def has_noise(self, variant: VariantRef) -> bool:
        return any(filling != SAMPLE for _, filling in self._cases(variant))

    def blank_output(self, variant: VariantRef) -> str | None:
        """One that never held a finite number, and so shows nothing by being equal."""
        runs = [self._outputs(variant, *case) for case in self._cases(variant)]
        names = runs[0] if runs else ()
        return next((n for n in names if not any(np.isfinite(r[n]).any() for r in runs)), None)

    def groups(self, variants: Sequence[VariantRef]) -> list[list[VariantRef]]:
        """Those that agree. The largest comes first, or if none is, the first variant's."""
        groups: list[list[VariantRef]] = []
        # One that missed a size may fit several groups, so it waits to join the largest.
        for variant in sorted(variants, key=lambda v: (bool(v.reference), -len(self._cases(v)))):
            largest_first = sorted(groups, key=len, reverse=True)
            if group := next((g for g in largest_first if not self.difference(g, variant)), None):
                group.append(variant)
            else:
                groups.append([variant])
        groups = [sorted(group, key=variants.index) for group in groups]
        sizes = [len(group) for group in groups]
        if sizes and sizes.count(max(sizes)) == 1:
            return sorted(groups, key=len, reverse=True)
        return sorted(groups, key=lambda group: variants.index(group[0]))

    def difference(
        self, group: Sequence[VariantRef], variant: VariantRef
    ) -> tuple[VariantRef, Mismatch] | None:
        """The first that is found. For each size and input, the variant is held to the first of
        the group that ran on it, which is returned too.
        """
        for size, filling in self._cases(variant):
            other = next((each for each in group if (size, filling) in self._cases(each)), None)
            if other and (mismatch := self._judge((other, variant), size, filling)):
                return other, mismatch
        return None

    def _judge(self, pair: Sequence[VariantRef], size: Size, filling: Filling) -> Mismatch | None:
        expected, actual = (self._outputs(each, size, filling) for each in pair)
        slack = max(each.slack for each in pair)
        mismatch = first_mismatch(size, filling, expected, actual, self._request.tolerance, slack)
        if mismatch and mismatch.arrays:
            earlier_first = sorted(pair, key=[*self._results].index)
            if excuse := self._excuse(earlier_first, size, filling):
                self._remark(earlier_first[1], excuse)
                return None
        return mismatch

    def _excuse(self, pair: Sequence[VariantRef], size: Size, filling: Filling) -> str:
        """Why two outputs that differ count as the same, if they do."""
        tolerance = self._request.tolerance
        plain, other = (self._results[each][size] for each in pair)
        has_floats = bool(plain.floats or other.floats)
        if filling == SAMPLE and (tolerance is not None or not has_floats):
            return ""
        exact = [*self._workers.each(lambda each: self._exactly(each, size).get(filling, {}), pair)]
        if not all(exact):
            return ""
        # A sum that is regrouped may be far more accurate, and an overflow has no accuracy at all.
        regrouped = (plain.regroups or other.regroups) and plain.floats == other.floats
        as_near = not regrouped and filling.kind in ("sample", "unit floats")
        if pair[1].reference:  # It has no exact result of its own.
            exact, as_near = [exact[0], exact[0]], True
        rounded = [plain.outputs[filling], other.outputs[filling]]
        if not is_rounding(rounded, exact, filling, as_near, tolerance):
            return ""
        cause = "rounding" if has_floats else "an overflow that Halide leaves undefined"
        proof = "computed in float64" if has_floats else "made to wrap"
        return f"Some values differ by {cause}, and agree when {proof}."

    def _cases(self, variant: VariantRef) -> list[tuple[Size, Filling]]:
        """The sample comes first, as a difference on it is the easiest to understand."""
        results = self._results[variant]
        cases = [(size, each) for size in self.sizes(variant) for each in results[size].outputs]
        return sorted(cases, key=lambda case: case[1] != SAMPLE)

    def _outputs(self, variant: VariantRef, size: Size, filling: Filling) -> Arrays:
        return self._results[variant][size].outputs[filling]

    def _run(self, sizes: Mapping[VariantRef, Sequence[Size]]) -> None:
        """Each variant at those of its sizes that it has not been tried at."""
        jobs = []
        for variant, own in sizes.items():
            tried = {*self._results[variant], *(s for s in own if variant in self._declined[s])}
            setups = [self.setup_at(size) for size in dict.fromkeys(own) if size not in tried]
            if setups and variant not in self.errors:
                jobs.append(CheckJob(variant, self._request, setups[0], (), tuple(setups[1:])))
        for checks in self._workers.each(lambda job: [*self._check(job)], jobs):
            for job, outcome in checks:
                self._collect(job.variant, job.setup.size or (), self._aligned(job, outcome))

    def _collect(self, variant: VariantRef, size: Size, outcome: Outcome[Results]) -> None:
        if outcome.error is None:
            self._keep(variant, size, outcome.result)
            if reason := outcome.result.refusal.strip():
                reason = reason.splitlines()[0].rstrip(". ")
                self._remark(variant, f"Some noise is refused, and was left out: {reason}.")
        elif _crashed(outcome):
            self._fail(variant, size, outcome.error)
        else:
            self._declined[size][variant] = outcome.error

    def _aligned(self, job: CheckJob, outcome: Outcome[Results]) -> Outcome[Results]:
        """Estimates shape the Buffers, and each variant may have its own. The first one's hold."""
        own, size = outcome.returned and outcome.returned.frames, job.setup.size or ()
        if own and self._frames.setdefault(size, own) != own:
            return next(self._check(replace(job, setup=self.setup_at(size))))[1]
        return outcome

    def _check(self, job: CheckJob) -> Iterator[tuple[CheckJob, Outcome[Results]]]:
        """For each size, a job for it alone and how that ended. A worker that stops short leaves
        the rest to a new one, unless it has crashed or refused the first.
        """
        earlier: list[Results] = []
        waiting: list[Outcome[Results]] = []
        setups = job.setup, *job.further
        for at, setup in enumerate(setups):
            fillings = job.fillings or fillings_for(setup, earlier)
            alone = CheckJob(job.variant, job.request, setup, fillings)
            waiting = waiting or self._outcomes(replace(alone, further=setups[at + 1 :]))
            outcome = waiting.pop(0)
            if outcome.died == ON_NOISE:
                refusal = str(outcome.error)
                (outcome,) = self._outcomes(replace(alone, fillings=(SAMPLE,)))
                outcome.returned = outcome.returned and replace(outcome.returned, refusal=refusal)
            yield alone, outcome
            if outcome.returned:
                earlier.append(outcome.returned)
            elif _crashed(outcome) or not earlier:
                return

    def _outcomes(self, job: CheckJob) -> list[Outcome[Results]]:
        """Those of the sizes that one worker gets to."""
        outcomes: list[Outcome[Results]] = []

        def read(stream: io.BufferedReader) -> None:
            with suppress(EOFError, pickle.UnpicklingError):  # The ending says why.
                while True:
                    outcomes.append(Outcome(pickle.load(stream)))

        ending = self._workers.run(job, read)
        failure = Outcome[Results](error=ending.error, died=ending.died)
        return [*outcomes, failure][: 1 + len(job.further)] if ending.error else outcomes

    def _exactly(self, variant: VariantRef, size: Size) -> dict[Filling, Arrays]:
        if (variant, size) not in self._exact:
            fillings = tuple(self._results[variant][size].outputs)
            job = ExactJob(variant, self._request, self.setup_at(size), fillings)
            self._exact[variant, size] = self._workers.run(job).returned or {}
        return self._exact[variant, size]

    def _keep(self, variant: VariantRef, size: Size, results: Results) -> None:
        """Outputs that agree are kept once, or a long sweep would fill the memory."""
        for filling, outputs in results.outputs.items():
            known, tolerance = self._distinct[size, filling], self._request.tolerance
            same = (e for e in known if not first_mismatch(size, filling, e, outputs, tolerance))
            results.outputs[filling] = next(same, outputs)
            if results.outputs[filling] is outputs:
                known.append(outputs)
        self._results[variant][size] = results

    def _fail(self, variant: VariantRef, size: Size, error: HarnessError) -> None:
        self.errors[variant] = type(error)(f"At {wording.shape(size)}: {error}")

    def _remark(self, variant: VariantRef, remark: str) -> None:
        if variant not in self.remarks[remark]:
            self.remarks[remark].append(variant)


def _crashed(outcome: Outcome[Results]) -> bool:
    """As opposed to declining to run."""
    return bool(outcome.died) or isinstance(outcome.error, InternalError)


def awkward_sizes(size: Sequence[int]) -> list[tuple[int, ...]]:
    """The nearest size of distinct primes above this one, then below, as no tile divides them."""
    channels = [_holds_channels(size, axis) for axis in range(len(size))]
    found = []
    for step in (1, -1):
        taken: list[int] = []
        for extent, fixed in zip(size, channels, strict=True):
            candidates = count(extent + 1) if step > 0 else range(extent - 1, 2, -1)
            primes = (n for n in candidates if n > 2 and n not in taken and _is_prime(n))
            taken.append(extent if fixed else next(primes, extent))
        found.append(tuple(taken))
    return [each for each in found if each != tuple(size)]


def _holds_channels(size: Sequence[int], axis: int) -> bool:
    """A short axis after x and y does, and so does one before them."""
    interleaved = axis == 0 and len(size) > 2 and size[-1] > 4
    return size[axis] <= 4 and (axis > 1 or interleaved)


def _is_prime(number: int) -> bool:
    return all(number % divisor for divisor in range(2, int(number**0.5) + 1))
