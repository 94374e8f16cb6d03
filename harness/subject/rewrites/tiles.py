"""Makes a schedule's tiles smaller, where even one of them is too much to trace."""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node


def with_tiles_cut_to(pipeline: Node, side: int) -> Node:
    """A tile still holds whole ones of those inside it. Vectors and unrolling stay."""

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
