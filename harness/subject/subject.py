"""The one form that every source of a pipeline takes, and the pipelines that are made from it."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import halide as hl

from harness.compiler.lowered import Lowered, lowered_text
from harness.compiler.nodes import blank_pipeline, buffer_types
from harness.compiler.schema import Node, decode, encode
from harness.schedule.model import ScheduledFunc
from harness.subject.portable import zero_signs
from harness.subject.reading import read_funcs
from harness.subject.regions import Regions
from harness.subject.rewrites.devices import (
    gpu_loops,
    with_gpu_loops_as_tasks,
    with_serial_gpu_loops,
)
from harness.subject.rewrites.probes import Probes, with_probes
from harness.subject.rewrites.round_trip import (
    with_planar_data,
    with_signed_zeros,
    without_prefetches,
)
from harness.subject.rewrites.threads import without_async, without_atomics
from harness.subject.rewrites.tracing import with_tags, without_own_tracing

_DEEPEST_CALL = 20_000  # The passes recurse, and a sum of a thousand terms is nested as deep.


@dataclass
class Subject:
    """A scheduled pipeline, serialized."""

    pipeline: Node
    parameters: dict[str, hl.Parameter]
    """Its inputs, with the values and constraints that serializing leaves out. All the pipelines
    that are made from it share these.
    """
    written: hl.Pipeline
    _lowered: dict[str, Lowered] = field(default_factory=dict)

    @staticmethod
    def of(pipeline: hl.Pipeline) -> Subject:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _DEEPEST_CALL))
        data, parameters = hl.serialize_pipeline(pipeline, get_params=True)
        written = with_signed_zeros(decode(data), zero_signs(pipeline))
        subject = Subject(without_own_tracing(written), parameters, pipeline)
        if subject.pipeline is not written:
            subject.written = subject.load(subject.pipeline)
        subject.written.invalidate_cache()
        return subject

    @cached_property
    def for_gpu(self) -> bool:
        return any(gpu_loops(self.pipeline))

    @cached_property
    def untraced(self) -> hl.Pipeline:
        """For outputs and times: the pipeline as it was written, unless that was for a GPU."""
        return self.runnable(self.pipeline) if self.for_gpu else self.written

    def runnable(self, pipeline: Node) -> hl.Pipeline:
        """A rewritten pipeline, to lower or to run on the CPU."""
        return self.load(with_serial_gpu_loops(pipeline) if self.for_gpu else pipeline)

    @cached_property
    def funcs(self) -> list[ScheduledFunc]:
        return read_funcs(self.pipeline)

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.pipeline)

    @property
    def inputs(self) -> dict[str, hl.Parameter]:
        """The parameters, less any that stand for an output's Buffer."""
        outputs = {name for func in self.pipeline.funcs for name in func.output_buffers}
        return {name: each for name, each in self.parameters.items() if name not in outputs}

    def traced(self, probes: Probes, tags: Iterable[str] = ()) -> hl.Pipeline:
        """The pipeline to run with tracing on. It writes `tags` as it begins."""
        pipeline = without_async(without_atomics(self.pipeline))
        if self.for_gpu:
            pipeline = with_gpu_loops_as_tasks(pipeline)
        return self.load(with_tags(with_probes(pipeline, probes), tags))

    def lowered(self, target: hl.Target) -> Lowered:
        """The untraced code."""
        if str(target) not in self._lowered:
            self._lowered[str(target)] = self.lower(self.untraced, target)
        return self._lowered[str(target)]

    def lower(self, pipeline: hl.Pipeline, target: hl.Target) -> Lowered:
        loops = (loop for func in self.funcs for stage in func.all_stages for loop in stage.loops)
        names = [
            *(*self.pipeline.func_names, *self.parameters, *(func.name for func in self.funcs)),
            *(part for loop in loops for part in loop.var.split(".")),
        ]
        return Lowered(lowered_text(pipeline, target), names, buffer_types(self.pipeline))

    def load(self, pipeline: Node) -> hl.Pipeline:
        """A rewritten pipeline, to trace or to lower."""
        return deserialize(without_prefetches(pipeline), self.parameters)


def deserialize(pipeline: Node, parameters: dict[str, hl.Parameter]) -> hl.Pipeline:
    """Halide 21 writes the estimates of an output's extents, and forgets to read them."""
    loaded = hl.deserialize_pipeline(encode(with_planar_data(pipeline)), parameters)
    buffers = output_parameters(loaded)
    for stored in (each for each in pipeline.parameters if each.name in buffers):
        for axis, constraint in enumerate(stored.constraints):
            if constraint.extent_estimate.kind != "UndefinedExpr":
                (estimate,) = as_exprs([constraint.extent_estimate], parameters)
                buffers[stored.name].set_extent_constraint_estimate(axis, estimate)
    return loaded


def as_exprs(nodes: Sequence[Node], parameters: dict[str, hl.Parameter]) -> list[hl.Expr]:
    """Serialized expressions of these parameters, as Halide's own objects."""
    if not nodes:
        return []
    return [
        *hl.deserialize_pipeline(encode(blank_pipeline(nodes)), parameters).outputs()[0].values()
    ]


def carrier() -> hl.Pipeline:
    """A blank pipeline, whose requirements can carry Exprs and parameters."""
    return hl.deserialize_pipeline(encode(blank_pipeline()))


def parameters_of(pipeline: hl.Pipeline) -> dict[str, hl.Parameter]:
    return dict(hl.serialize_pipeline(pipeline, get_params=True)[1])


def output_parameters(pipeline: hl.Pipeline) -> dict[str, hl.Parameter]:
    """One for each element of each output, by the name of its Buffer."""
    buffers = (each for output in pipeline.outputs() for each in output.output_buffers())
    return {each.name(): each.parameter() for each in buffers}
