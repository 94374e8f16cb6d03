"""Finds which lanes of each load the code uses. For a strided load, Halide loads a dense vector
and picks some of its lanes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from harness.compiler.tree import Call, Constant, Expr, Let, LetIn, Load, Statement, resolved


def used_lanes(root: Statement) -> dict[Load, set[int]]:
    used: defaultdict[Load, set[int]] = defaultdict(set)

    def use(expression: Expr, lanes: Iterable[int] | None = None) -> None:
        expression = resolved(expression)
        lanes = range(expression.type.lanes) if lanes is None else lanes
        if isinstance(expression, Load):
            used[expression].update(lanes)
        elif picked := picked_lanes(expression):
            wanted, start = {picked[lane] for lane in lanes}, 0
            for vector in expression.args:
                width = vector.type.lanes
                use(vector, [at - start for at in wanted if start <= at < start + width])
                start += width

    for statement in root.walk():
        for whole in statement.expressions:
            if not isinstance(statement, Let):
                use(whole)
            for part in whole.walk():
                if part.args and not picked_lanes(part):
                    for operand in part.args[isinstance(part, LetIn) :]:
                        use(operand)
    return used


def picked_lanes(shuffle: Expr) -> list[int]:
    """For each lane of a shuffle, its place among all the operands' lanes. Else empty."""
    name = shuffle.name if isinstance(shuffle, Call) else ""
    if name == "concat_vectors":
        return [*range(shuffle.type.lanes)]
    if name == "interleave_vectors":
        width = shuffle.args[0].type.lanes
        return [lane + width * at for lane in range(width) for at in range(len(shuffle.args))]
    if name not in ("slice_vectors", "shuffle", "extract_element"):
        return []
    numbers = [int(each.value) for each in shuffle.args if isinstance(each, Constant)]
    if name == "slice_vectors":
        first, stride, lanes = numbers[-3:]
        return [first + lane * stride for lane in range(lanes)]
    return numbers[-shuffle.type.lanes :]
