"""Makes up for what Halide 21 gets wrong between writing a pipeline and reading it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from harness.compiler import nodes
from harness.compiler.schema import Node


def with_signed_zeros(pipeline: Node, signs: Mapping[str, Sequence[str]]) -> Node:
    """FlatBuffers leaves out a number that equals 0, as -0.0 does. `signs` is `zero_signs`."""

    def signed_func(func: Node) -> Node:
        own = signs.get(func.name, signs.get(func.origin_name, ()))  # It may be a clone.

        def signed(definition: Node, stage: int) -> Node:
            waiting = iter("".join(own[stage : stage + 1]))

            def signed_zero(part: Node) -> Node:
                is_zero = part.kind == "FloatImm" and part.value == 0
                return part.replace(value=-0.0) if is_zero and next(waiting, "") == "-" else part

            return definition.replace(values=[v.rebuilt(signed_zero) for v in definition.values])

        return nodes.map_definitions(func, signed) if own else func

    return nodes.map_funcs(pipeline, signed_func) if signs else pipeline


def with_planar_data(pipeline: Node) -> Node:
    """Halide writes a Buffer's values in an order that follows its strides, and reads them as if
    they were planar. It then lays them out densely, in the order of the strides that it is given.
    """
    buffers = [*map(_planar, pipeline.buffers)]
    return pipeline if buffers == pipeline.buffers else pipeline.replace(buffers=buffers)


def _planar(buffer: Node) -> Node:
    strides, axes = [dim.stride for dim in buffer.dims], range(len(buffer.dims))
    written = _copied_order(strides)
    if written == [*axes] and strides[:1] in ([], [1]):
        return buffer
    values = np.frombuffer(buffer.data, f"V{(buffer.type.bits + 7) // 8}")
    values = values.reshape([buffer.dims[axis].extent for axis in written], order="F")
    # Only their order counts. Halide would put a flipped or repeated dimension innermost.
    wanted = sorted(axes, key=lambda axis: abs(strides[axis]) or np.inf)
    return buffer.replace(
        data=values.transpose(np.argsort(written)).tobytes("F"),
        dims=[dim.replace(stride=1 + wanted.index(axis)) for axis, dim in enumerate(buffer.dims)],
    )


def _copied_order(strides: Sequence[int]) -> list[int]:
    """The dimensions of `Buffer::copy()`, innermost first. Its sort is not a complete one."""
    order = [*range(len(strides))]
    for last in reversed(range(len(strides))):
        for at in range(last, 0, -1):
            if strides[order[at - 1]] > strides[order[at]]:
                order[at - 1], order[at] = order[at], order[at - 1]
    return order


def without_prefetches(pipeline: Node) -> Node:
    """For tracing, since a prefetch leaves no event, and one of an input would not load."""
    return nodes.map_stage_schedules(pipeline, lambda schedule: schedule.replace(prefetches=[]))


def with_prefetched_inputs_inside(pipeline: Node) -> Node:
    """For running. Halide looks for a prefetched input only among the file's own parameters, where
    no input is. Loading then makes those inputs anew, with the default constraints.
    """
    prefetched = {
        prefetch.param
        for func in pipeline.funcs
        for schedule in nodes.stage_schedules(func)
        for prefetch in schedule.prefetches
    }
    dense = Node("BufferConstraint", stride=nodes.integer(1))
    stand_ins = [
        Node(
            "Parameter",
            defined=True,
            is_buffer=True,
            name=each.name,
            type=each.type,
            dimensions=each.dimensions,
            alignment=(each.type.bits + 7) // 8,
            constraints=[dense, *[Node("BufferConstraint")] * (each.dimensions - 1)],
        )
        for each in pipeline.external_parameters
        if each.name in prefetched
    ]
    return pipeline.replace(
        parameters=[*pipeline.parameters, *stand_ins],
        external_parameters=[p for p in pipeline.external_parameters if p.name not in prefetched],
    )
