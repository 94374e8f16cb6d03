"""Shrinks the outputs of a pipeline that fixes their size, where that is too much to trace."""

from __future__ import annotations

from collections.abc import Sequence

from harness.compiler import nodes
from harness.compiler.schema import Node


def with_outputs_bounded_to(pipeline: Node, size: Sequence[int]) -> Node:
    """Only extents that are constants change. Strides stay, and so the layout does."""
    outputs = [func for func in pipeline.funcs if func.name in pipeline.output_names]
    buffers = {name for func in outputs for name in func.output_buffers}

    def shrunk(holder: Node, extent: int) -> Node:
        too_large = (holder.extent.constant or 0) > extent
        return holder.replace(extent=nodes.integer(extent)) if too_large else holder

    def bounded(func: Node) -> Node:
        if func.name not in pipeline.output_names:
            return func
        bounds = [shrunk(each, size[func.args.index(each.var)]) for each in func.schedule.bounds]
        return func.replace(schedule=func.schedule.replace(bounds=bounds))

    parameters = [
        each.replace(constraints=[*map(shrunk, each.constraints, size)])
        if each.name in buffers
        else each
        for each in pipeline.parameters
    ]
    return nodes.map_funcs(pipeline, bounded).replace(parameters=parameters)
