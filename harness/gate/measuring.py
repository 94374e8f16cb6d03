"""Runs a variant in all the ways that its baseline records."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from harness import wording
from harness.analysis.figures import Figures
from harness.errors import HarnessError, InternalError, PipelineStopped, TimedOut
from harness.gate.baselines import PICTURE, TARGETS, Baseline, RealSize, baseline_of, gated_figures
from harness.gate.causes import is_same_code
from harness.gate.fingerprints import Fingerprint, fingerprint_of
from harness.jobs.kinds import CodeJob, Identified, MachineCodeJob, RealizeJob, TraceJob, TrialsJob
from harness.runs.real_size import RealCounts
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
        usual = {each: own.replace("host", each) for each in TARGETS}
        self._targets = usual if "host" in own.split("-") else {own: own}

    def baseline(self, quick: bool, accepting: bool) -> Baseline:
        """If `quick`, and the code and the inputs are the same, so are the figures."""
        old, coded = self._old, None
        try:
            coded = self._with_code(old, trusted=quick) if old and old.code else None
        except HarnessError as error:  # At sizes that it may no longer have.
            if isinstance(error, PipelineStopped):
                raise
        is_same = bool(old and coded and is_same_code(old, coded))
        if coded and is_same and quick and not self.calls_extern:
            return coded
        new = self.figures(advise=bool(old) and not (accepting or is_same))
        if coded and (coded.size, coded.real_size) == (new.size, new.real_size):
            new = replace(new, code=coded.code, inputs=coded.inputs)
        else:
            new = self._with_code(new)
        self._add_costs(new)
        if accepting or (old and old.algorithms != new.algorithms):
            self._add_trials(new)
        return new

    def _with_code(self, baseline: Baseline, trusted: bool = False) -> Baseline:
        """With the code at its sizes. If `trusted`, what is written as before is not lowered."""
        olds, inputs = baseline.code if trusted else {}, self._old.inputs if self._old else {}

        def job(build: str, target: str, described: str = "") -> CodeJob:
            request, setup = self.at_real_size(baseline)
            if build == PICTURE:
                request, setup = self.request, replace(setup, size=tuple(baseline.size))
            request = replace(request, target=target)
            setup = replace(setup, samples="alike", shipped=True)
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

    def figures(self, advise: bool = False) -> Baseline:
        """The figures and the outputs at both sizes. To `advise` takes a compile."""

        def counted(request: Request, setup: Setup) -> Figures | HarnessError:
            counts = RealCounts(self.workers, [self.variant], request, setup)
            return counts.measure(advice=advise)[0]

        baseline = baseline_of(self.traced())
        figures = counted(self._scalable(), self._setup)
        if isinstance(figures, HarnessError):
            guarded = self._old and self._old.real_size != self._old.size
            if guarded or self.request.time_size or isinstance(figures, PipelineStopped):
                raise type(figures)(f"At the real size: {figures}")
            self.remarks["size"] = (
                f"It is guarded at {wording.shape(baseline.size)} only, as it fails at a real "
                f"size: {_reason(figures)}"
            )
            figures = counted(self.request, replace(self._setup, size=tuple(baseline.size)))
        if isinstance(figures, HarnessError):
            raise figures
        self.has_run, self._too_slow = True, figures.too_slow
        self.diagnosis = str(figures.diagnoses[0]) if figures.diagnoses else ""
        sizes = figures.size or [], figures.full_size or []
        baseline.real = RealSize(*sizes, *gated_figures(figures), {})
        baseline.real.outputs = self._outputs_for_noise(baseline)
        return baseline

    def _outputs_for_noise(self, baseline: Baseline) -> dict[str, Fingerprint]:
        guarded = bool(self._old and self._old.real and self._old.real.outputs)
        if self._too_slow and guarded:
            raise TimedOut("At the real size: its counts show that it cannot end within --timeout.")
        if self._too_slow:
            self.remarks["slow"] = (
                "It is too slow to run at the real size, so no output is guarded there."
            )
            return {}
        request, setup = self.at_real_size(baseline)
        noise = self.workers.run(RealizeJob(self.variant, request, replace(setup, samples="noise")))
        if noise.error and not noise.died and guarded:
            # Only a new refusal of the noise is a change. One of the size is a failure.
            sample = self.workers.run(RealizeJob(self.variant, request, setup))
            self._went_well(sample, "at the real size", guarded)
        self._went_well(noise, "on an input of noise", guarded and bool(noise.died))
        return {name: fingerprint_of(array) for name, array in (noise.returned or {}).items()}

    def _add_costs(self, baseline: Baseline) -> None:
        request, setup = self.at_real_size(baseline)
        builds = [build for build in self._targets if build in baseline.code]
        requests = (replace(request, target=self._targets[build]) for build in builds)
        jobs = [MachineCodeJob(self.variant, r, replace(setup, shipped=True)) for r in requests]
        for build, outcome in zip(builds, self._run(jobs), strict=True):
            guarded = bool(self._old and build in self._old.code and self._old.code[build].costs)
            self._went_well(outcome, f"to compile for {TARGETS.get(build, build)}", guarded)
            if (code := outcome.returned) and code.instructions is not None:
                costs = {"instructions": code.instructions, "spills": code.in_hot_loops("spills")}
                baseline.code[build].costs = costs

    def _add_trials(self, baseline: Baseline) -> None:
        """A schedule may well refuse an odd size."""
        request, setup = self.at_real_size(baseline)
        setup = replace(setup, size=tuple(baseline.size)) if self._too_slow else setup
        odd = tuple(n + 1 + n % 2 if n > _FEW_CHANNELS else n for n in baseline.size)
        job = TrialsJob(self.variant, request, setup)
        odd_job = replace(job, request=self._scalable(), setup=replace(setup, size=odd))
        varied, at_odd_size = self._run([job, replace(odd_job, only_the_sample=True)])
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
        request = self.request if baseline.real_size == baseline.size else self._scalable()
        return request, replace(self._setup, size=tuple(baseline.real_size))

    def _scalable(self) -> Request:
        """An array is never scaled, so it fits the picture's size alone."""
        inputs = {n: each for n, each in self.request.inputs.items() if isinstance(each, Picture)}
        return replace(self.request, inputs=inputs)


def _reason(error: HarnessError) -> str:
    return str(error).splitlines()[0].rstrip(".") + "."
