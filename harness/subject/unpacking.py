"""Makes an Algorithm of a pipeline that is already built, and in a worker, that pipeline again."""

from __future__ import annotations

from collections.abc import Mapping

import halide as hl

from harness.compiler.nodes import blank_pipeline
from harness.compiler.schema import decode, encode
from harness.errors import BadInput
from harness.schedule.names import plain_name
from harness.spec.declare import Algorithm
from harness.subject.portable import VALUE, PortablePipeline, pack, unpack_buffer
from harness.subject.rewrites.round_trip import with_prefetched_inputs_inside, with_signed_zeros
from harness.subject.rewrites.tracing import without_own_tracing
from harness.subject.subject import as_exprs, deserialize, parameters_of


def pack_as_it_stands(given: object) -> Algorithm:
    """From a Func, a list or tuple of them, or a Pipeline."""
    outputs = list(given) if isinstance(given, list | tuple) else [given]
    if outputs and all(isinstance(each, hl.Func) and each.defined() for each in outputs):
        given = hl.Pipeline(outputs)
    if not isinstance(given, hl.Pipeline) or not given.defined():
        raise BadInput(f"{given!r} is not a pipeline, a defined Func or the name of either.")
    name = plain_name(given.outputs()[0].name())
    return Algorithm.of_built(name, pack(given, encode(blank_pipeline())))


def repacked(pipeline: hl.Pipeline, originals: Mapping[str, hl.Parameter]) -> hl.Pipeline:
    """A copy that keeps its prefetches of inputs, and shares the values of the `originals`."""
    return unpack(pack(pipeline, encode(blank_pipeline())), originals)[0]


def unpack(
    packed: PortablePipeline, originals: Mapping[str, hl.Parameter] | None = None
) -> tuple[hl.Pipeline, dict[str, hl.Param]]:
    """The pipeline, and those of its scalars that have no value. It shares the scalars and the
    Buffers of any `originals`, so that what is later put into those reaches it.
    """
    originals = originals or {}
    carrier = decode(packed.expressions) if packed.expressions else blank_pipeline()
    stored = [requirement.condition.a for requirement in carrier.requirements]
    written = with_signed_zeros(decode(packed.pipeline), packed.zero_signs)
    parameters = hl.deserialize_parameters(encode(carrier))
    parameters |= hl.deserialize_parameters(packed.pipeline)
    # Only through an hl.Param can Python set a value.
    unset = {n: hl.Param(p.type(), n) for n, p in parameters.items() if not p.is_buffer()}
    parameters |= {name: scalar.parameter() for name, scalar in unset.items()}
    for (name, what, _), expression in zip(packed.facts, stored, strict=True):
        if what == VALUE:
            value = -0.0 if name in packed.negative_zeros else expression.value
            unset.pop(name).set(bool(value) if parameters[name].type().is_bool() else value)
    parameters |= {name: each for name, each in originals.items() if not each.is_buffer()}

    loadable = with_prefetched_inputs_inside(without_own_tracing(written))
    inside = {each.name for each in loadable.parameters}
    given = {name: each for name, each in parameters.items() if name not in inside}
    pipeline = deserialize(loadable, given)
    parameters |= parameters_of(pipeline)
    for name, alignment in packed.alignments.items():
        parameters[name].set_host_alignment(alignment)
        if parameters[name].dimensions():  # A stride that was set free has no fact.
            parameters[name].set_stride_constraint(0, hl.Expr())
    for (name, what, axis), expression in zip(
        packed.facts, as_exprs(stored, parameters), strict=True
    ):
        if what != VALUE:
            getattr(parameters[name], f"set_{what}")(*([] if axis is None else [axis]), expression)
    for name, buffer in packed.inputs.items():
        shared = originals[name].buffer() if name in originals else None
        parameters[name].set_buffer(shared or unpack_buffer(buffer, packed.alignments[name]))
    return pipeline, unset
