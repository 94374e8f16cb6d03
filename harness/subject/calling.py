"""How a serialized definition calls other Funcs and inputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from harness.subject.serialized import Node
from harness.trace.notes import FuncNote

_IMAGE_CALL, _FUNC_CALL = 0, 4


class Opaque(NamedTuple):
    """A part of an index that is not linear, such as `x / 2` or a clamp."""

    number: int
    variables: tuple[str, ...]


Term = str | Opaque | None
"""The name of a Var or Param, or None for the number 1."""
Index = frozenset[tuple[Term, int]]
"""A sum of terms, each with its factor."""


class Call(NamedTuple):
    func: str
    element: int
    indices: tuple[Index, ...]

    def is_one_to_one(self, variables: list[str]) -> bool:
        """Whether each Var has an index such as `2 * x + 1` to itself."""
        moving = [
            [term for term, _ in index if term in variables or isinstance(term, Opaque)]
            for index in self.indices
        ]
        return all([name] in moving for name in variables)


def without_lets(expression: Node) -> Node:
    while expression.kind == "Let":
        expression = expression.expression("b")
    return expression


def is_load(expression: Node) -> bool:
    return expression.kind == "Call" and expression.byte("call_type") in (_IMAGE_CALL, _FUNC_CALL)


def count_calls(definition: Node, inputs: dict[str, FuncNote]) -> dict[str, int]:
    """Halide has merged a definition's identical calls, so each one that is left is distinct."""
    calls: Counter[str] = Counter()
    roots = [*definition.expressions("values"), *definition.expressions("args")]
    for root in [*roots, definition.expression("predicate")]:
        for call in filter(is_load, root.walk()):
            name = call.text("name")
            calls[name] += 1
            if call.byte("call_type") == _IMAGE_CALL:
                value_type = call.child("type", "Type")
                types = [(value_type.byte("code"), value_type.byte("bits"))]
                inputs[name] = FuncNote(
                    name, "input", types=types, embedded=bool(call.text("buffer"))
                )
    return dict(calls)


def calls_in(expression: Node) -> list[Call]:
    nodes = list(expression.walk())
    lets: dict[str, Index] = {}
    for let in (node for node in nodes if node.kind == "Let"):
        lets[let.text("name")] = _read_index(let.expression("a"), lets)
    return [
        Call(
            call.text("name"),
            call.integer("element"),
            tuple(_read_index(index, lets) for index in call.expressions("args")),
        )
        for call in filter(is_load, nodes)
    ]


def index_of(parts: Iterable[tuple[Term, int]]) -> Index:
    factors: Counter[Term] = Counter()
    for term, factor in parts:
        factors[term] += factor
    return frozenset(pair for pair in factors.items() if pair[1])


def _read_index(node: Node, lets: dict[str, Index]) -> Index:
    if node.kind == "IntImm":
        return index_of([(None, node.integer("value"))])
    if node.kind == "Variable":
        return lets.get(node.text("name"), index_of([(node.text("name"), 1)]))
    if node.kind in ("Add", "Sub"):
        first, second = (_read_index(node.expression(side), lets) for side in "ab")
        sign = 1 if node.kind == "Add" else -1
        return index_of([*first, *((term, sign * factor) for term, factor in second)])
    for side, other in ("ab", "ba") if node.kind == "Mul" else ():
        if (scale := node.constant(other)) is not None:
            scaled = _read_index(node.expression(side), lets)
            return index_of((term, scale * factor) for term, factor in scaled)
    variables = {
        name
        for each in node.walk()
        if each.kind == "Variable"
        for term, _ in _read_index(each, lets)
        for name in (term.variables if isinstance(term, Opaque) else filter(None, [term]))
    }
    return index_of([(Opaque(node.position, tuple(sorted(variables))), 1)])
