"""Sets what the Funcs themselves ask of the trace."""

from __future__ import annotations

from collections.abc import Iterable

from harness.compiler import nodes
from harness.compiler.schema import Node


def without_own_tracing(pipeline: Node) -> Node:
    """Undo the user's `trace_stores()` and its kin, so that an untraced run is really untraced."""

    def untraced(func: Node) -> Node:
        return func.replace(trace_loads=False, trace_stores=False, trace_realizations=False)

    if not any(f.trace_loads or f.trace_stores or f.trace_realizations for f in pipeline.funcs):
        return pipeline
    return nodes.map_funcs(pipeline, untraced)


def with_tags(pipeline: Node, tags: Iterable[str]) -> Node:
    """Have Halide write these tags as a run begins."""

    def tagged(func: Node) -> Node:
        first_output = func.name == pipeline.output_names[0]
        return func.replace(trace_tags=[*func.trace_tags, *tags]) if first_output else func

    return nodes.map_funcs(pipeline, tagged)
