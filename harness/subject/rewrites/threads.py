"""Puts a pipeline with `async_()` on one thread, where it computes the same points.

Halide runs it on threads that no hook controls. Their events would cut into each other's
statements, and so part a vector from its mask.
"""

from __future__ import annotations

from harness.subject import nodes
from harness.subject.serialized import Node


def on_one_thread(pipeline: Node) -> Node:
    def in_turn(func: Node) -> Node:
        return func.replace(schedule=func.schedule.replace(asynchronous=False))

    def serial(loop: Node) -> Node:
        return loop.replace(for_type=nodes.SERIAL) if loop.for_type == nodes.PARALLEL else loop

    return nodes.map_loops(nodes.map_funcs(pipeline, in_turn), serial)
