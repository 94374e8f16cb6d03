"""Brings back, as inlined Funcs, those that an autoscheduler pasted into their callers."""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node


def with_funcs_restored(scheduled: Node, written: Node) -> Node:
    """`written` is the same pipeline, from before the autoscheduler ran."""
    lost = [func for func in written.funcs if func.name not in scheduled.func_names]
    if not lost:
        return scheduled
    names = [*scheduled.func_names, *(func.name for func in lost)]
    originals = {func.name: nodes.definitions(func) for func in written.funcs}

    def renumbered(part: Node) -> Node:
        calls_func = part.kind == "Call" and part.func_index >= 0
        return part.replace(func_index=names.index(part.name)) if calls_func else part

    def restored(func: Node) -> Node:
        def as_written(definition: Node, stage: int) -> Node:
            original = originals[func.name][stage]
            return definition.replace(
                values=[each.rebuilt(renumbered) for each in original.values],
                args=[each.rebuilt(renumbered) for each in original.args],
                predicate=original.predicate.rebuilt(renumbered),
            )

        # An rfactor changes definitions for good.
        parts = (p for each in nodes.definitions(func) for v in each.values for p in v.walk())
        callees = {p.name for p in parts if p.kind == "Call" and p.call_type == nodes.FUNC_CALL}
        unchanged = originals.keys() >= {func.name, *callees}
        return nodes.map_definitions(func, as_written) if unchanged else func

    buffers = {name for func in lost for name in func.output_buffers}
    return scheduled.replace(
        funcs=[*map(restored, [*scheduled.funcs, *lost])],
        func_names=names,
        parameters=[*scheduled.parameters, *(p for p in written.parameters if p.name in buffers)],
    )
