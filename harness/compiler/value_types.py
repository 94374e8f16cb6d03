"""The types of serialized expressions."""

from __future__ import annotations

from harness.compiler.nodes import BOOL
from harness.compiler.schema import Node

INT, UINT, FLOAT, BFLOAT = 0, 1, 2, 4
FLOAT64 = Node("Type", code=FLOAT, bits=64, lanes=1)
_TESTS = ("EQ", "NE", "LT", "LE", "GT", "GE", "And", "Or", "Not", "UndefinedExpr", "StringImm")


def is_float(value_type: Node) -> bool:
    return value_type.code in (FLOAT, BFLOAT)


def type_of(expression: Node) -> Node:
    """What has no number for a value counts as a bool."""
    while "type" not in (fields := expression.fields()):
        if expression.kind in _TESTS:
            return BOOL
        expression = next(fields[name] for name in ("a", "true_value", "body") if name in fields)
    found: Node = expression.type
    return found


def cast(value: Node, to: Node) -> Node:
    return value if type_of(value).fields() == to.fields() else Node("Cast", value=value, type=to)
