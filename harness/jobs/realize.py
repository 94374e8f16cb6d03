"""Runs a built pipeline untraced, for its outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

import halide as hl

from harness.compiler import nodes
from harness.compiler.schema import Node, encode
from harness.compiler.value_types import is_float
from harness.errors import PipelineFailed
from harness.jobs.kinds import Arrays, CheckJob, ExactJob, RealizeJob, Results
from harness.jobs.reference import ReferenceCall
from harness.jobs.workbench import Workbench
from harness.limits import ON_NOISE
from harness.sources.buffers import bind_buffers, layouts_of, output_arrays
from harness.sources.building import Built
from harness.spec.buffers import numbers_of
from harness.spec.declare import Reference
from harness.spec.origin import VariantRef
from harness.spec.request import NOISES, SAMPLE, Filling, NoiseKind
from harness.subject.rewrites.arithmetic import in_float64, with_overflows_defined
from harness.subject.subject import deserialize

_REFUSALS = hl.HalideError, PipelineFailed


class Runner:
    """Compiles a pipeline once, to run it on any number of inputs."""

    noises: Sequence[NoiseKind] = tuple(NOISES)

    def __init__(self, built: Built, bench: Workbench, pipeline: hl.Pipeline | None = None) -> None:
        self._built, self._bench = built, bench
        self.pipeline = built.subject.untraced if pipeline is None else pipeline
        self.target = bench.targets.compiled_for
        bench.enter("compiling")
        self._outputs = bind_buffers(built, self.pipeline, self.target)
        self._buffers = [buffer for _, buffer in self._outputs]
        self.room = [each.extents for each in layouts_of(built.subject, self._outputs)]
        self.memoizes = any(func.memoized for func in built.subject.funcs)

    def compile(self, feature: hl.TargetFeature) -> None:
        """Add a feature to the target of later runs."""
        self._bench.enter("compiling")
        self.target = self._bench.targets.compiled_for.with_feature(feature)
        self.pipeline.compile_jit(self.target)

    def forget(self) -> None:
        """Empty the cache of `memoize`, which outlives a run."""
        if self.memoizes:
            _cache_cleaner().realize([], self._bench.targets.compiled_for)

    def run(self) -> None:
        self.pipeline.realize(self._buffers, self.target)

    def outputs(self, filling: Filling | None = None, phase: str = "running") -> Arrays:
        """Of a first run on these inputs, by default those that it was built with."""
        self._bench.enter(phase)
        if filling:
            self._built.supply.refill(filling)
        for buffer in () if self._built.given_outputs else self._buffers:
            with numbers_of(buffer) as numbers:
                numbers[...] = 0
        self.forget()
        self.run()
        return output_arrays(self._built, self._outputs)

    def outputs_by_filling(self, fillings: tuple[Filling, ...]) -> dict[Filling, Arrays]:
        """Noise that the pipeline refuses is left out."""
        found = {}
        for filling in fillings:
            try:
                found[filling] = self.outputs(filling)
            except _REFUSALS:
                if filling == SAMPLE:
                    raise
        return found


class ReferenceRunner(Runner):
    """Runs a reference function in the pipeline's place."""

    noises = ("integers", "unit floats")  # Another library overflows in its own way.

    def __init__(self, built: Built, bench: Workbench, reference: Reference) -> None:
        super().__init__(built, bench)
        self._call, self.memoizes = ReferenceCall(reference, built), False

    def run(self) -> None:
        self._call()

    def outputs(self, filling: Filling | None = None, phase: str = "running") -> Arrays:
        self._bench.enter(phase)
        self._built.supply.refill(filling or SAMPLE)
        return self._call.outputs(like=output_arrays(self._built, self._outputs))


def runner_for(variant: VariantRef, built: Built, bench: Workbench) -> Runner:
    if variant.reference and bench.algorithm:
        return ReferenceRunner(built, bench, bench.algorithm.references[variant.reference])
    return Runner(built, bench)


@cache
def _cache_cleaner() -> hl.Pipeline:
    """Python has no binding for this function of Halide's runtime, but a pipeline can call it."""
    call = nodes.call("halide_memoization_cache_cleanup", [], nodes.EXTERN_CALL, nodes.INT32)
    value = nodes.call("return_second", [call, nodes.integer(0)], nodes.INTRINSIC, nodes.INT32)
    return deserialize(nodes.blank_pipeline([value]), {})


def realize(_: RealizeJob, bench: Workbench) -> Arrays:
    return Runner(bench.build(), bench).outputs()


def check(job: CheckJob, bench: Workbench) -> Results:
    built = bench.build()
    runner, pipeline = runner_for(job.variant, built, bench), built.subject.pipeline
    results = Results(
        runner.outputs_by_filling(job.fillings), _floats(pipeline), _regroups(pipeline), runner.room
    )
    if not job.find_noise:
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
            found |= runner.outputs_by_filling(noises)
    return found
