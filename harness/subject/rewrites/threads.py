"""Makes parallel loops serial, for a pipeline with `async_()`.

Halide runs such loops on threads that no hook controls. Serial, they keep each Func's events in
one order, which its stage markers rely on.
"""

from __future__ import annotations

from harness.subject import nodes
from harness.subject.serialized import Node

_SERIAL, _PARALLEL = (nodes.LOOP_KINDS.index(kind) for kind in ("serial", "parallel"))


def without_parallel_loops(pipeline: Node) -> Node:
    def serial(schedule: Node) -> Node:
        dims = [
            d.replace(for_type=_SERIAL) if d.for_type == _PARALLEL else d for d in schedule.dims
        ]
        return schedule.replace(dims=dims)

    return nodes.map_stage_schedules(pipeline, serial)
