"""Brings a schedule for the Hexagon DSP onto the host."""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.subject.rewrites.heap import on_the_heap

_HEXAGON_APIS = (6, 7)  # Hexagon and HexagonDma.


def without_hexagon(pipeline: Node) -> Node:
    def on_the_host(loop: Node) -> Node:
        return (
            loop.replace(device_api=nodes.NO_DEVICE) if loop.device_api in _HEXAGON_APIS else loop
        )

    return on_the_heap(nodes.map_loops(pipeline, on_the_host), memory=("LockedCache", "VTCM"))
