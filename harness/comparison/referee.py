"""Decides which variants give the same output: at several sizes, on the sample and on noise."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, permutations

import numpy as np

from harness import wording
from harness.comparison.outputs import Mismatch, first_mismatch, is_rounding
from harness.errors import HarnessError, InternalError
from harness.jobs.kinds import Arrays, CheckJob, ExactJob, Results, needs_more_room
from harness.limits import ON_NOISE
from harness.runs.tracing import Size
from harness.spec.origin import VariantRef
from harness.spec.request import SAMPLE, Filling, Frames, Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import Workers

_Checks = Iterator[tuple[CheckJob, Outcome[Results]]]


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
        self._exact: dict[tuple[VariantRef, Size], dict[Filling, Arrays]] = {}
        self._distinct: defaultdict[tuple[Size, Filling], list[Arrays]] = defaultdict(list)
        self.errors: dict[VariantRef, HarnessError] = {}
        self.refusals: dict[VariantRef, tuple[Size, HarnessError]] = {}
        """An awkward size at which a variant cannot run, though another can."""
        self.remarks: defaultdict[str, list[VariantRef]] = defaultdict(list)
        """Each is true of all of its variants."""

    def examine(self, variants: Sequence[VariantRef], size: Size, shrunk: bool = False) -> None:
        """Run them at this size, and at an awkward one near it."""
        self._setups[size] = replace(self._setup, size=size, shrunk=shrunk)
        # The first two start at once, or a core would idle while the slowest variant compiles.
        begun = {each: self._begin(variants, each) for each in [size, *awkward_sizes(size)[:1]]}
        for variant, error in self._collect(begun[size], size).items():
            self._fail(variant, size, error)
        # Fixed inputs may be too small for a larger output, so a smaller one is the second try.
        for awkward in awkward_sizes(size):
            refusals = self._collect(begun.get(awkward) or self._begin(variants, awkward), awkward)
            if any(awkward in results for results in self._results.values()):
                self.refusals |= {variant: (awkward, error) for variant, error in refusals.items()}
                return

    def examine_at_the_real_size(self, variants: Sequence[VariantRef], size: Size) -> None:
        """On the inputs that all have accepted so far. Only timing can make a refusal a failure."""
        taken = [each.outputs for results in self._results.values() for each in results.values()]
        if taken and not any(size in results for results in self._results.values()):
            self._setups[size] = replace(self._setup, purpose="real", size=size)
            fillings = (f for f in taken[0] if f.kind != "floats" and all(f in t for t in taken))
            self._collect(self._begin(variants, size, tuple(fillings)), size)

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
        for each in (size, *awkward_sizes(size)[:1]):
            waiting = [one for one in (reference, variant) if each not in self._results[one]]
            refusals = self._collect(self._begin(waiting, each), each)
            if variant in self.errors:
                return str(self.errors[variant])
            if each not in self._results[reference] and each != size:
                break  # The pipeline fixes its size.
            if refusals or each not in self._results[reference]:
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
        return [*self._results[variant]]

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
        cases = [(size, f) for size, each in self._results[variant].items() for f in each.outputs]
        return sorted(cases, key=lambda case: case[1] != SAMPLE)

    def _outputs(self, variant: VariantRef, size: Size, filling: Filling) -> Arrays:
        return self._results[variant][size].outputs[filling]

    def _begin(
        self, variants: Sequence[VariantRef], size: Size, fillings: tuple[Filling, ...] = ()
    ) -> _Checks:
        sound = [each for each in variants if each not in self.errors]
        jobs = [CheckJob(each, self._request, self.setup_at(size), fillings) for each in sound]
        return zip(jobs, self._workers.each(self._check, jobs), strict=True)

    def _collect(self, checks: _Checks, size: Size) -> dict[VariantRef, HarnessError]:
        """Returns the error of each that declines to run, as opposed to crashing."""
        refusals = {}
        for job, first in (each for each in checks if each[0].variant not in self.errors):
            variant, outcome = job.variant, self._on_the_same_inputs(job, first, size)
            if outcome.error is None:
                self._keep(variant, size, outcome.result)
                if reason := outcome.result.refusal.strip():
                    reason = reason.splitlines()[0].rstrip(". ")
                    self._remark(variant, f"Some noise is refused, and was left out: {reason}.")
            elif outcome.died or isinstance(outcome.error, InternalError):
                self._fail(variant, size, outcome.error)
            else:
                refusals[variant] = outcome.error
        return refusals

    def _on_the_same_inputs(
        self, job: CheckJob, outcome: Outcome[Results], size: Size
    ) -> Outcome[Results]:
        """Estimates shape the Buffers, and each variant may have its own. The first one's hold."""
        own = outcome.returned and outcome.returned.frames
        if own and self._frames.setdefault(size, own) != own:
            return self._check(replace(job, setup=self.setup_at(size)))
        return outcome

    def _check(self, job: CheckJob) -> Outcome[Results]:
        outcome = self._workers.run(job)
        if outcome.died != ON_NOISE:
            return outcome
        again = self._workers.run(replace(job, fillings=(SAMPLE,)))
        if again.returned:
            again.returned.refusal = str(outcome.error)
        return again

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
