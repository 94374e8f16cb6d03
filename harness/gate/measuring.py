"""Runs a variant in all the ways that its baseline records."""

from __future__ import annotations

from dataclasses import replace

from harness import wording
from harness.errors import HarnessError, PipelineStopped, TimedOut
from harness.gate.baselines import Baseline, RealSize, baseline_of, gated_figures
from harness.gate.fingerprints import fingerprint_of
from harness.jobs.kinds import RealizeJob, ShapeJob, TraceJob
from harness.runs.real_size import measure_real
from harness.runs.run import Run
from harness.runs.tracing import trace_variant
from harness.spec.origin import VariantRef
from harness.spec.params import Picture
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers


def measure(
    workers: Workers, variant: VariantRef, request: Request, old: Baseline | None
) -> tuple[Baseline, list[str]]:
    """A variant's baseline, and remarks on what it cannot guard. A failure is never a reason to
    guard less than the old baseline does.
    """
    guarded = old.real if old and old.real and old.real.full_size != old.size else None
    setup, remarks = Setup(samples="by_name"), []
    baseline = baseline_of(traced(workers, TraceJob(variant, request, setup, keep_outputs=True)))

    # An array is never scaled, so it fits the picture's size alone.
    pictures = {name: each for name, each in request.inputs.items() if isinstance(each, Picture)}
    real = replace(request, inputs=pictures)
    (figures,) = measure_real(workers, [variant], real, setup=setup)
    if isinstance(figures, HarnessError):
        if guarded or request.time_size or isinstance(figures, PipelineStopped):
            raise type(figures)(f"At the real size: {figures}")
        remarks.append(
            f"It is guarded at {wording.shape(baseline.size)} only, as it fails at a real size: "
            + _reason(figures)
        )
        real, setup = request, replace(setup, size=tuple(baseline.size))
        (figures,) = measure_real(workers, [variant], real, setup=setup)
    if isinstance(figures, HarnessError):
        raise figures

    setup = replace(setup, size=tuple(figures.full_size or ()))
    baseline.shape = workers.run(ShapeJob(variant, real, setup)).result
    for name, func in figures.funcs.items():
        if func.folded and name in baseline.shape.schedule:
            baseline.shape.schedule[name].setdefault("folded", "automatically")

    noisy = replace(setup, samples="noise")
    outcome = workers.run(RealizeJob(variant, real, noisy))
    if isinstance(outcome.error, TimedOut) or (
        outcome.died and old and old.real and old.real.outputs
    ):
        raise PipelineStopped(f"On an input of noise: {outcome.error}")
    if outcome.error:
        remarks.append(f"It fails on an input of noise: {_reason(outcome.error)}")
    arrays = outcome.returned or {}
    outputs = {name: fingerprint_of(array) for name, array in arrays.items()}
    baseline.real = RealSize(
        figures.size or [], figures.full_size or [], *gated_figures(figures), outputs
    )
    return baseline, remarks


def traced(workers: Workers, job: TraceJob) -> Run:
    run = trace_variant(workers, job)
    if run.error:
        raise run.error
    return run


def _reason(error: HarnessError) -> str:
    return str(error).splitlines()[0].rstrip(".") + "."
