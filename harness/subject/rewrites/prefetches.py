"""Two ways to load a pipeline that prefetches an input.

Halide 21 looks for a prefetched input only among the file's own parameters, where no input is.
"""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node


def without_prefetches(pipeline: Node) -> Node:
    """For tracing, since a prefetch leaves no event."""
    return nodes.map_stage_schedules(pipeline, lambda schedule: schedule.replace(prefetches=[]))


def with_prefetched_inputs_inside(pipeline: Node) -> Node:
    """For running. Loading then makes those inputs anew, with the default constraints."""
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
