"""Runs a variant in all the ways that its baseline records."""

from __future__ import annotations

from dataclasses import replace

from harness import wording
from harness.errors import HarnessError
from harness.gate.baselines import Baseline, RealSize, baseline_of, gated_figures
from harness.gate.fingerprints import fingerprint_of
from harness.gate.format1 import without_wrong_figures
from harness.jobs.kinds import Job
from harness.runs.real_size import measure_real
from harness.runs.run import Run
from harness.runs.tracing import trace_variant
from harness.schedule.model import CodeShape
from harness.spec.origin import VariantRef
from harness.spec.params import Picture
from harness.spec.request import Request
from harness.workers.pool import Workers


def measure_as_format_1(
    workers: Workers, variant: VariantRef, request: Request, old: Baseline
) -> tuple[Baseline, Baseline]:
    """What can be trusted of an old baseline, and the variant as it is now."""
    run = _at_picture_size(workers, variant, replace(request, as_format_1=True))
    return without_wrong_figures(old, run.trace), baseline_of(run)


def measure(workers: Workers, variant: VariantRef, request: Request) -> tuple[Baseline, list[str]]:
    """A variant's baseline, and remarks on what it cannot guard."""
    request, remarks = replace(request, samples="by_name"), []
    baseline = baseline_of(_at_picture_size(workers, variant, request))

    # An array is never scaled, so it fits the picture's size alone.
    pictures = {name: each for name, each in request.inputs.items() if isinstance(each, Picture)}
    real = replace(request, inputs=pictures)
    (figures,) = measure_real(workers, [variant], real)
    if isinstance(figures, HarnessError) and not request.time_size:
        remarks.append(
            f"It is guarded at {wording.shape(baseline.size)} only, as it fails at a real size: "
            + _reason(figures)
        )
        real = replace(request, time_size=tuple(baseline.size))
        (figures,) = measure_real(workers, [variant], real)
    if isinstance(figures, HarnessError):
        raise figures

    real = replace(real, size=tuple(figures.full_size or ()))
    baseline.shape = shape_of(workers, variant, real)
    for name, func in figures.funcs.items():
        if func.folded and name in baseline.shape.schedule:
            baseline.shape.schedule[name].setdefault("folded", "automatically")

    noisy = replace(real, inputs={}, samples="noise", threads=1)
    outcome = workers.run(Job("realize", variant.origin, variant.name, noisy))
    if outcome.error:
        remarks.append(f"It fails on an input of noise: {_reason(outcome.error)}")
    outputs = {name: fingerprint_of(array) for name, array in outcome.outputs.items()}
    baseline.real = RealSize(
        figures.size or [], figures.full_size or [], *gated_figures(figures), outputs
    )
    return baseline, remarks


def shape_of(workers: Workers, variant: VariantRef, request: Request) -> CodeShape:
    outcome = workers.run(Job("shape", variant.origin, variant.name, request))
    if outcome.error:
        raise outcome.error
    assert outcome.shape is not None
    return outcome.shape


def _at_picture_size(workers: Workers, variant: VariantRef, request: Request) -> Run:
    run = trace_variant(workers, variant, request, keep_outputs=True)
    if run.error:
        raise run.error
    return run


def _reason(error: HarnessError) -> str:
    return str(error).splitlines()[0].rstrip(".") + "."
