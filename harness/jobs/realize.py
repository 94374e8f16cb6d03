"""Runs a built pipeline untraced, or its reference function, for the outputs."""

from __future__ import annotations

import inspect
import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import halide as hl
import numpy as np

from harness import wording
from harness.compiler import nodes
from harness.compiler.schema import Node, encode
from harness.compiler.value_types import is_float
from harness.errors import BadInput, PipelineFailed, unknown_name
from harness.jobs.kinds import Arrays, CheckJob, ExactJob, RealizeJob, Results, fillings_for
from harness.jobs.workbench import Workbench
from harness.limits import ON_NOISE
from harness.schedule.names import plain_name
from harness.sources.buffers import bind_buffers, output_arrays
from harness.sources.building import Built
from harness.sources.layouts import layouts_of
from harness.sources.parameters import scalar_value
from harness.sources.shapes import input_frames
from harness.spec.buffers import numbers_of
from harness.spec.declare import Reference
from harness.spec.origin import VariantRef
from harness.spec.request import NOISES, SAMPLE, Filling, NoiseKind
from harness.subject.rewrites.arithmetic import in_float64, with_overflows_defined
from harness.subject.subject import deserialize
from harness.subject.unpacking import repacked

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
        self.room = [n for each in layouts_of(built.subject, self._outputs) for n in each.extents]
        self.memoizes = any(func.memoized for func in built.subject.funcs)

    def compile(self, feature: hl.TargetFeature) -> None:
        """Add a feature to the target of later runs."""
        self._bench.enter("compiling")
        self.target = self._bench.targets.compiled_for.with_feature(feature)
        self.pipeline.compile_jit(self.target)

    def twin(self) -> Runner:
        """On the same inputs and outputs, since a Pipeline keeps the code of only one target."""
        twin = copy(self)
        twin.pipeline = repacked(self.pipeline, self._built.subject.parameters)
        return twin

    def forget(self) -> None:
        """Empty the cache of `memoize`, which outlives a run."""
        if self.memoizes:
            _cache_cleaner().realize([], self._bench.targets.compiled_for)

    def run(self) -> Any:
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


@cache
def _cache_cleaner() -> hl.Pipeline:
    """Python has no binding for this function of Halide's runtime, but a pipeline can call it."""
    call = nodes.call("halide_memoization_cache_cleanup", [], nodes.EXTERN_CALL, nodes.INT32)
    value = nodes.call("return_second", [call, nodes.integer(0)], nodes.INTRINSIC, nodes.INT32)
    return deserialize(nodes.blank_pipeline([value]), {})


class ReferenceRunner(Runner):
    """Runs a reference function in the pipeline's place."""

    noises = ("integers", "unit floats")  # Another library overflows in its own way.

    def __init__(self, built: Built, bench: Workbench, reference: Reference) -> None:
        from threadpoolctl import threadpool_limits

        super().__init__(built, bench)
        self._function, self.memoizes = reference.function, False
        self._arguments = self._bind()
        threadpool_limits(os.cpu_count(), "blas")  # A worker starts with one, to start sooner.

    def _bind(self) -> dict[str, Any]:
        named, arguments = dict(self._built.params), {}
        for name, parameter in self._built.subject.inputs.items():
            if not parameter.is_buffer():
                named[plain_name(name)] = scalar_value(parameter)
                continue
            with numbers_of(parameter.buffer()) as numbers:
                array = named[plain_name(name)] = numbers.view()
                array.flags.writeable = False
        for name, wanted in inspect.signature(self._function).parameters.items():
            if name in named:
                arguments[name] = named[name]
            elif wanted.default is wanted.empty:
                raise unknown_name(
                    f"input or parameter for {self._function.__name__} named", name, named
                )
        return arguments

    def run(self) -> Any:
        try:
            return self._function(**self._arguments)
        except Exception as error:
            failure = PipelineFailed(f"{type(error).__name__}: {error}")
            raise failure.with_traceback(error.__traceback__) from None

    def outputs(self, filling: Filling | None = None, phase: str = "running") -> Arrays:
        """Under the names of the pipeline's own, and in their types where no value is lost."""
        self._bench.enter(phase)
        self._built.supply.refill(filling or SAMPLE)
        self._arguments = self._bind()  # An input of bfloat16 comes as a copy.
        returned, like = self.run(), output_arrays(self._built, self._outputs)
        arrays = [*returned] if isinstance(returned, tuple | list) else [returned]
        arrays = [np.array(each) for each in arrays]
        if len(arrays) != len(like) or any(each.dtype.kind not in "biuf" for each in arrays):
            raise BadInput(
                f"{self._function.__name__} must return an array of numbers for "
                f"{wording.listing([*like])}, not {returned!r:.60}."
            )
        return {name: _as_type(a, like[name].dtype) for name, a in zip(like, arrays, strict=True)}


def _as_type(values: Any, dtype: np.dtype[Any]) -> Any:
    """numpy sums int32 in 64 bits, where Halide's own sum would wrap."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
    wraps = dtype == np.int32 and values.dtype == np.int64
    return converted if dtype.kind == "f" or wraps or np.array_equal(converted, values) else values


def runner_for(variant: VariantRef, built: Built, bench: Workbench) -> Runner:
    if variant.reference and bench.algorithm:
        return ReferenceRunner(built, bench, bench.algorithm.references[variant.reference])
    return Runner(built, bench)


def realize(_: RealizeJob, bench: Workbench) -> Arrays:
    return Runner(bench.build(), bench).outputs()


def check(job: CheckJob, bench: Workbench) -> None:
    first, earlier = bench.build(), list[Results]()

    def hand_in(built: Built, fillings: Sequence[Filling]) -> None:
        earlier.append(_results(job.variant, built, bench, fillings))
        with os.fdopen(bench.output, "wb", closefd=False) as output:
            pickle.dump(earlier[-1], output)

    hand_in(first, job.fillings)
    for setup in job.further:
        if not (built := bench.build_on(first, setup)):
            return
        hand_in(built, fillings_for(setup, earlier))


def _results(
    variant: VariantRef, built: Built, bench: Workbench, fillings: Sequence[Filling]
) -> Results:
    inputs = tuple((each.mins, each.extents) for each in input_frames(built).values())
    runner, pipeline = runner_for(variant, built, bench), built.subject.pipeline
    outputs = _outputs_by_filling(runner, fillings or [SAMPLE])
    frames = built.frames._replace(inputs=inputs)
    results = Results(outputs, _floats(pipeline), _regroups(pipeline), runner.room, frames)
    if fillings:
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
