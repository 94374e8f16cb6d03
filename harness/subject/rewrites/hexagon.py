"""Brings a schedule for the Hexagon DSP onto the host."""

from __future__ import annotations

from harness.subject import nodes
from harness.subject.serialized import Node

_HEXAGON_APIS = (6, 7)  # Hexagon and HexagonDma.
_HEXAGON_MEMORY = [nodes.MEMORY_TYPES.index(name) for name in ("LockedCache", "VTCM")]


def without_hexagon(pipeline: Node) -> Node:
    def on_the_host(schedule: Node) -> Node:
        dims = [
            d.replace(device_api=0) if d.device_api in _HEXAGON_APIS else d for d in schedule.dims
        ]
        return schedule.replace(dims=dims)

    def in_host_memory(func: Node) -> Node:
        if func.schedule.memory_type not in _HEXAGON_MEMORY:
            return func
        return func.replace(schedule=func.schedule.replace(memory_type=nodes.HEAP))

    return nodes.map_funcs(nodes.map_stage_schedules(pipeline, on_the_host), in_host_memory)
