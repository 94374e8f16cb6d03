"""Runs a built pipeline untraced, for its outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import halide as hl

from harness.compiler import nodes
from harness.compiler.schema import Node, encode
from harness.compiler.value_types import is_float
from harness.errors import PipelineFailed
from harness.jobs.kinds import Arrays, CheckJob, ExactJob, RealizeJob, Results
from harness.jobs.runners import Runner, runner_for
from harness.jobs.workbench import Workbench
from harness.limits import ON_NOISE
from harness.spec.request import SAMPLE, Filling, NoiseKind
from harness.subject.rewrites.arithmetic import in_float64, with_overflows_defined

_REFUSALS = hl.HalideError, PipelineFailed


def realize(_: RealizeJob, bench: Workbench) -> Arrays:
    return Runner(bench.build(), bench).outputs()


def check(job: CheckJob, bench: Workbench) -> Results:
    built = bench.build()
    runner, pipeline = runner_for(job.variant, built, bench), built.subject.pipeline
    outputs = _outputs_by_filling(runner, job.fillings or [SAMPLE])
    results = Results(outputs, _floats(pipeline), _regroups(pipeline), runner.room)
    if job.fillings:
        return results
    if b"unsafe_promise_clamped" in encode(pipeline):  # Noise may break it, and read garbage.
        runner.compile(hl.TargetFeature.CheckUnsafePromises)

    def attempt(filling: Filling) -> Arrays | None:
        try:
            return runner.outputs(filling, ON_NOISE)
        except _REFUSALS as error:
            results.refusal = results.refusal or str(error).removeprefix("Error: ")
            return None

    for kind in runner.noises:
        results.outputs |= _widest_noise(kind, built.supply.bits_for(kind), attempt)
    return results


def _outputs_by_filling(runner: Runner, fillings: Sequence[Filling]) -> dict[Filling, Arrays]:
    """Noise that the pipeline refuses is left out."""
    found = {}
    for filling in fillings:
        with suppress(*_REFUSALS if filling != SAMPLE else ()):
            found[filling] = runner.outputs(filling)
    return found


def _widest_noise(
    kind: NoiseKind, widths: dict[int, int], attempt: Callable[[Filling], Arrays | None]
) -> dict[Filling, Arrays]:
    """If the pipeline refuses it whole, each input in turn gets as many bits as it can take."""
    whole = Filling(kind, frozenset(widths.items()))
    if widths and (outputs := attempt(whole)):
        return {whole: outputs}
    accepted, found = Filling(kind), {}
    for seed, most in sorted(widths.items()):
        for bits in range(most, 0, -1) if kind == "integers" else [most]:
            wider = Filling(kind, accepted.bits | {(seed, bits)})
            if outputs := attempt(wider):
                accepted, found = wider, {wider: outputs}
                break
    return found


def _floats(pipeline: Node) -> set[tuple[int, int]]:
    definitions = (each for func in pipeline.funcs for each in nodes.definitions(func))
    parts = (part for each in definitions for part in each.walk())
    types = (part.type for part in parts if part.kind in ("Cast", "Call", "Variable", "FloatImm"))
    return {(each.code, each.bits) for each in types if is_float(each)}


def _regroups(pipeline: Node) -> bool:
    def reordered(schedule: Node) -> bool:
        written = [each.var for each in schedule.rvars]
        loops = [root for dim in schedule.dims if (root := dim.var.split(".")[0]) in written]
        return loops != sorted(loops, key=written.index)

    schedules = (each for func in pipeline.funcs for each in nodes.stage_schedules(func))
    factored = any("_intm" in func.name for func in pipeline.funcs)
    return factored or any(each.atomic or reordered(each) for each in schedules)


def run_exactly(job: ExactJob, bench: Workbench) -> dict[Filling, Arrays]:
    built = bench.build()
    # The outputs' Buffers change their type, so their parameters are made anew.
    subject = replace(built.subject, parameters=built.subject.inputs)
    wide, found = in_float64(subject.pipeline), {}
    if SAMPLE in job.fillings:
        found[SAMPLE] = Runner(built, bench, subject.runnable(wide)).outputs(SAMPLE)
    if noises := tuple(each for each in job.fillings if each != SAMPLE):
        with suppress(hl.HalideError):  # An index that wraps may have no bounds.
            runner = Runner(built, bench, subject.runnable(with_overflows_defined(wide)))
            found |= _outputs_by_filling(runner, noises)
    return found
