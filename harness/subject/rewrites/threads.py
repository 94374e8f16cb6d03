"""Takes `async_()` off, which leaves a pipeline computing the same points.

Halide runs such a Func on threads that no hook controls. Their events would cut into each
other's statements, and so part a vector from its mask.
"""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node


def without_async(pipeline: Node) -> Node:
    def in_turn(func: Node) -> Node:
        return func.replace(schedule=func.schedule.replace(asynchronous=False))

    return nodes.map_funcs(pipeline, in_turn)
