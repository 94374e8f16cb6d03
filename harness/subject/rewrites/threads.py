"""Takes off what lets a Func run on several threads at once. It then makes the same stores."""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node


def without_async(pipeline: Node) -> Node:
    """Halide runs such a Func on threads that no hook controls. Their events would cut into each
    other's statements, and so part a vector from its mask.
    """

    def in_turn(func: Node) -> Node:
        return func.replace(schedule=func.schedule.replace(asynchronous=False))

    return nodes.map_funcs(pipeline, in_turn)


def without_atomics(pipeline: Node) -> Node:
    """Halide 21 fails to compile a traced atomic scatter, and scalarizes a traced atomic vector."""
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
