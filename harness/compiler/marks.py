"""Marks a pipeline so that its lowered code names its points and boxes. It is never compiled."""

from __future__ import annotations

import ast
from collections.abc import Sequence, Set
from typing import NamedTuple

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.compiler.tree import Call, Constant, Expr, integer_of, resolved

_MARK = "halide_viz_mark"
_BEGIN_REALIZATION, _END_PRODUCE = 2, 5  # A stage that is skipped still has the Produce's start.


class Mark(NamedTuple):
    """A call whose arguments are the coordinates of a value that is computed, or of an input's."""

    func: int
    stage: int


class MarkedBox(NamedTuple):
    func: str
    produced: bool
    """Otherwise it is realized."""
    numbers: Sequence[Expr]
    """A min and an extent for each dimension."""


def with_marks(pipeline: Node, marked: Sequence[str], boxed: Set[str]) -> Node:
    """A Mark has its Func's place in `marked`. Inputs are marked only if any Func is boxed."""
    numbers = {name: number for number, name in enumerate(marked)}

    def marked_value(value: Node, of: Node, name: str, stage: int, point: Sequence[Node]) -> Node:
        call = nodes.call(f"{_MARK}.{numbers[name]}.{stage}", point, nodes.EXTERN_CALL, nodes.INT32)
        return nodes.call("return_second", [call, value], nodes.PURE_INTRINSIC, of)

    def marked_input(part: Node) -> Node:
        is_input = part.kind == "Call" and part.call_type == nodes.IMAGE_CALL
        if is_input and part.name in numbers:
            return marked_value(part, part.type, part.name, 0, part.args)
        return part

    def with_mark(func: Node) -> Node:
        def mark(definition: Node, stage: int) -> Node:
            if boxed:
                definition = definition.replace(
                    values=[each.rebuilt(marked_input) for each in definition.values],
                    args=[each.rebuilt(marked_input) for each in definition.args],
                    predicate=definition.predicate.rebuilt(marked_input),
                )
            first, *others = definition.values
            if func.name in numbers:
                first = marked_value(first, func.output_types[0], func.name, stage, definition.args)
            return definition.replace(values=[first, *others])

        if func.extern_name:
            return func
        return nodes.map_definitions(func, mark).replace(trace_realizations=func.name in boxed)

    return nodes.map_funcs(pipeline, with_mark)


def read_mark(call: Call) -> Mark | None:
    return Mark(*map(int, call.name.split(".")[1:])) if call.name.startswith(_MARK) else None


def read_box(call: Call) -> MarkedBox | None:
    if call.name != "halide_trace_helper":
        return None
    name, _, struct, _, _, _, event, *_ = map(resolved, call.args)
    if integer_of(event) not in (_BEGIN_REALIZATION, _END_PRODUCE):
        return None
    assert isinstance(name, Constant)
    func = ast.literal_eval(f"b{name.value}").decode()
    return MarkedBox(func, integer_of(event) == _END_PRODUCE, struct.args)
