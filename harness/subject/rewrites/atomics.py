"""Takes `atomic()` off, since Halide 21 fails to compile a traced atomic scatter, and scalarizes
any traced atomic vector. On one thread the same loops make the same stores without it.
"""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node


def without_atomics(pipeline: Node) -> Node:
    return nodes.map_stage_schedules(pipeline, _plain)


def _plain(schedule: Node) -> Node:
    if not schedule.atomic:
        return schedule
    # Lanes that share a cell would lose updates, so they go one by one.
    dims = [
        dim.replace(for_type=nodes.SERIAL)
        if (dim.for_type, dim.dim_type) == (nodes.VECTORIZED, nodes.IMPURE_RVAR)
        else dim
        for dim in schedule.dims
    ]
    return schedule.replace(dims=dims, atomic=False, allow_race_conditions=True)
