"""Makes parallel loops serial, for a pipeline with `async_()`.

Halide runs such loops on threads that no hook controls. Serial, they keep each Func's events in
one order, which its stage markers rely on.
"""

from __future__ import annotations

from harness.subject import nodes
from harness.subject.serialized import Node


def without_parallel_loops(pipeline: Node) -> Node:
    def serial(loop: Node) -> Node:
        return loop.replace(for_type=nodes.SERIAL) if loop.for_type == nodes.PARALLEL else loop

    return nodes.map_loops(pipeline, serial)
