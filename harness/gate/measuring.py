"""Runs a variant in all the ways that its baseline records."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from harness import wording
from harness.errors import HarnessError, InternalError, PipelineStopped, TimedOut
from harness.gate.baselines import PICTURE, TARGETS, Baseline, RealSize, baseline_of, gated_figures
from harness.gate.fingerprints import fingerprint_of
from harness.jobs.kinds import (
    CodeJob,
    Identified,
    MachineCodeJob,
    RealizeJob,
    TraceJob,
    TrialsJob,
)
from harness.runs.real_size import measure_real
from harness.runs.run import Run
from harness.runs.tracing import trace_variant
from harness.spec.origin import VariantRef
from harness.spec.params import Picture
from harness.spec.request import Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import Workers

_FEW_CHANNELS = 4


class Measurer:
    """A failure is never a reason to guard less than the old baseline does."""

    def __init__(
        self, workers: Workers, variant: VariantRef, request: Request, old: Baseline | None
    ) -> None:
        self.workers, self.variant, self.request, self._old = workers, variant, request, old
        self.remarks: dict[str, str] = {}
        """On what cannot be guarded."""
        self.calls_extern = self.has_run = self._too_slow = False
        self.diagnosis = ""
        self._setup = Setup(samples="by_name")
        own = request.target or variant.target or "host"
        # A project that builds for `host` may be built on any of the usual machines.
        self._targets: dict[str, str | None] = (
            {each: own.replace("host", each) for each in TARGETS}
            if "host" in own.split("-")
            else {own: own}
        )

    def with_code(self, baseline: Baseline, trusted: Baseline | None = None) -> Baseline:
        """With the code at its sizes. What is written as in `trusted` is not lowered again."""
        olds, inputs = trusted.code if trusted else {}, self._old.inputs if self._old else {}

        def job(build: str, target: str | None, described: str = "") -> CodeJob:
            request, setup = self.at_real_size(baseline)
            if build == PICTURE:
                request, setup = self.request, replace(setup, size=tuple(baseline.size))
            request, setup = (
                replace(request, target=target),
                replace(setup, samples="alike", shipped=True),
            )
            return CodeJob(self.variant, request, setup, inputs, olds.get(build), described)

        (first, target), *others = self._targets.items()
        outcome = self.workers.run(job(first, target))
        if outcome.error:
            raise type(outcome.error)(f"At the real size: {outcome.error}")
        found: Identified = outcome.result
        inputs, code = found.inputs, {first: found.code}
        self._setup, self.calls_extern = replace(self._setup, aliases=found.aliases), found.extern
        others += [(PICTURE, target)] if found.takes_size or self.request.inputs else []
        jobs = [job(build, target, found.code.written) for build, target in others]
        for (build, _), outcome in zip(others, self._run(jobs), strict=True):
            guarded = bool(self._old and build in self._old.code)
            if self._went_well(outcome, f"for {TARGETS.get(build, 'the picture')}", guarded):
                code[build] = outcome.result.code
                self.calls_extern |= outcome.result.extern
        return replace(baseline, code=code, inputs=inputs)

    def traced(self, setup: Setup | None = None, probe_inlined: bool = True) -> Run:
        job = TraceJob(self.variant, self.request, setup or self._setup, keep_outputs=True)
        run = trace_variant(self.workers, replace(job, probe_inlined=probe_inlined))
        if run.error:
            raise run.error
        return run

    def figures(self) -> Baseline:
        """The figures and the outputs at both sizes."""
        baseline, old = baseline_of(self.traced()), self._old and self._old.real
        guarded = self._old and old and old.full_size != self._old.size
        (figures,) = measure_real(self.workers, [self.variant], self._scalable(), setup=self._setup)
        if isinstance(figures, HarnessError):
            if guarded or self.request.time_size or isinstance(figures, PipelineStopped):
                raise type(figures)(f"At the real size: {figures}")
            self.remarks["size"] = (
                f"It is guarded at {wording.shape(baseline.size)} only, as it fails at a real "
                f"size: {_reason(figures)}"
            )
            setup = replace(self._setup, size=tuple(baseline.size))
            (figures,) = measure_real(self.workers, [self.variant], self.request, setup=setup)
        if isinstance(figures, HarnessError):
            raise figures
        self.has_run = True
        self.diagnosis = str(figures.diagnoses[0]) if figures.diagnoses else ""
        sizes = figures.size or [], figures.full_size or []
        baseline.real = RealSize(*sizes, *gated_figures(figures), {})

        self._too_slow = figures.too_slow
        if figures.too_slow and old and old.outputs:
            raise TimedOut("At the real size: its counts show that it cannot end within --timeout.")
        if figures.too_slow:
            self.remarks["slow"] = (
                "It is too slow to run at the real size, so no output is guarded there."
            )
            return baseline

        request, setup = self.at_real_size(baseline)
        outcome = self.workers.run(
            RealizeJob(self.variant, request, replace(setup, samples="noise"))
        )
        if outcome.error and not outcome.died and old and old.outputs:
            # Only a new refusal of the noise is a change. One of the size is a failure.
            sample = self.workers.run(RealizeJob(self.variant, request, setup))
            self._went_well(sample, "at the real size", guarded=True)
        if self._went_well(
            outcome, "on an input of noise", bool(outcome.died and old and old.outputs)
        ):
            baseline.real.outputs = {n: fingerprint_of(a) for n, a in outcome.result.items()}
        return baseline

    def add_costs(self, baseline: Baseline) -> None:
        request, setup = self.at_real_size(baseline)
        builds = [build for build in self._targets if build in baseline.code]
        requests = (replace(request, target=self._targets[build]) for build in builds)
        jobs = [
            MachineCodeJob(self.variant, each, replace(setup, shipped=True)) for each in requests
        ]
        for build, outcome in zip(builds, self._run(jobs), strict=True):
            guarded = bool(self._old and build in self._old.code and self._old.code[build].costs)
            self._went_well(outcome, f"to compile for {TARGETS.get(build, build)}", guarded)
            if (code := outcome.returned) and code.instructions is not None:
                costs = {"instructions": code.instructions, "spills": code.in_hot_loops("spills")}
                baseline.code[build].costs = costs

    def add_trials(self, baseline: Baseline) -> None:
        """A schedule may well refuse an odd size."""
        request, setup = self.at_real_size(baseline)
        setup = replace(setup, size=tuple(baseline.size)) if self._too_slow else setup
        odd = tuple(n + 1 + n % 2 if n > _FEW_CHANNELS else n for n in baseline.size)
        jobs = [
            TrialsJob(self.variant, request, setup),
            TrialsJob(
                self.variant, self._scalable(), replace(setup, size=odd), only_the_sample=True
            ),
        ]
        varied, at_odd_size = self._run(jobs)
        if self._went_well(varied, "on other inputs", isinstance(varied.error, InternalError)):
            baseline.trials = varied.result | (at_odd_size.returned or {})

    def _run(self, jobs: list[Any]) -> list[Outcome[Any]]:
        return [*self.workers.each(self.workers.run, jobs)]

    def _went_well(self, outcome: Outcome[Any], how: str, guarded: bool) -> bool:
        if outcome.error and (guarded or isinstance(outcome.error, TimedOut)):
            raise type(outcome.error)(f"It fails {how}: {outcome.error}")
        if outcome.error:
            self.remarks[how] = f"It fails {how}: {_reason(outcome.error)}"
        return not outcome.error

    def at_real_size(self, baseline: Baseline) -> tuple[Request, Setup]:
        size = baseline.real.full_size if baseline.real else baseline.size
        request = self.request if size == baseline.size else self._scalable()
        return request, replace(self._setup, size=tuple(size))

    def _scalable(self) -> Request:
        """An array is never scaled, so it fits the picture's size alone."""
        inputs = {n: each for n, each in self.request.inputs.items() if isinstance(each, Picture)}
        return replace(self.request, inputs=inputs)


def _reason(error: HarnessError) -> str:
    return str(error).splitlines()[0].rstrip(".") + "."
