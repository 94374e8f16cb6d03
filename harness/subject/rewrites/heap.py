"""Moves Funcs to the heap, where Halide does not multiply out the extents that show a fold."""

from __future__ import annotations

from collections.abc import Set

from harness.subject import nodes
from harness.subject.serialized import Node


def on_the_heap(pipeline: Node, names: Set[str]) -> Node:
    def moved(func: Node) -> Node:
        if func.name not in names:
            return func
        return func.replace(schedule=func.schedule.replace(memory_type=nodes.HEAP))

    return nodes.map_funcs(pipeline, moved)
