"""Moves Funcs to the heap."""

from __future__ import annotations

from collections.abc import Collection

from harness.compiler import nodes
from harness.compiler.schema import Node

_HEAP = nodes.MEMORY_TYPES.index("Heap")


def on_the_heap(pipeline: Node, names: Collection[str] = (), memory: Collection[str] = ()) -> Node:
    """Those of these names, and those that are stored in these types of memory."""

    def moved(func: Node) -> Node:
        if func.name in names or nodes.MEMORY_TYPES[func.schedule.memory_type] in memory:
            return func.replace(schedule=func.schedule.replace(memory_type=_HEAP))
        return func

    return nodes.map_funcs(pipeline, moved)
