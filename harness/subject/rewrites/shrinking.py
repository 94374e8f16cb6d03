"""Shrinks what fixes a pipeline's least size, where even that is too much to trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from harness.compiler import nodes
from harness.compiler.schema import Node


def with_outputs_bounded_to(pipeline: Node, sizes: Mapping[str, Sequence[int]]) -> Node:
    """Only extents that are constants change. Strides stay, and so the layout does."""
    outputs = [func for func in pipeline.funcs if func.name in pipeline.output_names]
    buffers = {name: sizes[func.name] for func in outputs for name in func.output_buffers}

    def shrunk(holder: Node, extent: int) -> Node:
        too_large = (holder.extent.constant or 0) > extent
        return holder.replace(extent=nodes.integer(extent)) if too_large else holder

    def bounded(func: Node) -> Node:
        if func.name not in pipeline.output_names:
            return func
        size = sizes[func.name]
        bounds = [shrunk(each, size[func.args.index(each.var)]) for each in func.schedule.bounds]
        return func.replace(schedule=func.schedule.replace(bounds=bounds))

    parameters = [
        each.replace(constraints=[*map(shrunk, each.constraints, buffers[each.name])])
        if each.name in buffers
        else each
        for each in pipeline.parameters
    ]
    return nodes.map_funcs(pipeline, bounded).replace(parameters=parameters)


def with_tiles_cut_to(pipeline: Node, side: int) -> Node:
    """Make tiles smaller. Each still holds whole inner ones, and vectors and unrolling stay."""

    def cut(schedule: Node) -> Node:
        # For each Var, from the last split to the first: what its extent must be a multiple of.
        units = {each.var: 1 if each.for_type == nodes.SERIAL else 0 for each in schedule.dims}
        splits = []
        for split in reversed(schedule.splits):
            factor, unit = split.factor.constant or 0, units.get(split.inner, 0)
            if unit and factor > side and not split.exact:
                factor = min(factor, max(side // unit, 1) * unit)
                split = split.replace(factor=nodes.integer(factor))
            units[split.old] = factor * units.get(split.outer, 0)
            splits.append(split)
        return schedule.replace(splits=splits[::-1])

    return nodes.map_stage_schedules(pipeline, cut)
