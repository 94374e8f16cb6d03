"""Goes once through a definition, to find what it loads, where, and how much it computes."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.schedule.anatomy import Read, Subscript
from harness.schedule.model import FuncCall, Index

_LIBRARY_CALLS = {
    **{"sqrt": 5, "exp_f32": 16, "log_f32": 28, "sin": 25, "cos": 25, "exp": 35, "log": 35},
    **dict.fromkeys(("floor", "ceil", "trunc", "inf", "neg_inf", "nan"), 1),
    **dict.fromkeys(("is_nan", "is_inf", "is_finite", "fast_inverse", "fast_inverse_sqrt"), 1),
}
_SLOW_CALL = 100
"""These are times on x86, in additions. `pow`, `tanh`, `atan2` and their like take the last."""
_PASSING_ON = re.compile(r"Cast|likely.*|.*promise_clamped|(floor|ceil|trunc)_f\d+|round")
# Halide learns no bounds from a test of a loaded value, of a remainder, or of an opaque let.
_HIDING_BOUNDS = {"Load", "Mod", "Let"}


class _Value(NamedTuple):
    subscript: Subscript
    kinds: frozenset[str] = frozenset()
    """Those of the nodes that it is made of, looking through lets. A Variable is a parameter."""

    @property
    def is_sum(self) -> bool:
        return self.kinds <= {"Add", "Sub", "Mul", "Variable"} and self.subscript.rough is None


class _Where(NamedTuple):
    in_index: bool = False
    in_select: bool = False
    narrowed: bool = False
    times: float = 1


class Reads:
    """Halide has merged a definition's identical loads, so each one that is left is distinct."""

    def __init__(self, definition: Node) -> None:
        self.calls: list[FuncCall] = []
        self.reads: list[Read] = []
        """The same loads, with rough subscripts where the calls have no exact index."""
        self.operations = 0
        self.infinities: set[str] = set()
        self._axes = {a.name: at for at, a in enumerate(definition.args) if a.kind == "Variable"}
        self._lets: dict[str, _Value] = {}
        for value in definition.values:
            self._value(value, _Where())
        index = _Where(in_index=True)
        self.writes = tuple(self._value(each, index).subscript for each in definition.args)
        self._value(definition.predicate, index)

    def _value(self, node: Node, where: _Where) -> _Value:
        if node.kind == "Let":
            value = self._value(node.value, where)
            hidden = set() if value.is_sum else {"Let"}
            self._lets[node.name] = _Value(value.subscript, value.kinds | hidden)
            return self._value(node.body, where)
        if node.kind == "Variable" and not (node.param or node.image):
            return self._lets.get(node.name) or _Value(Subscript.of(node.name))
        if node.kind in ("IntImm", "UIntImm", "FloatImm"):
            self.infinities |= {str(node.value)} if math.isinf(node.value) else set()
            return _Value(Subscript(offset=node.value))
        if nodes.is_load(node):
            return self._load(node, where)
        name = node.name if node.kind == "Call" else node.kind
        if infinity := re.fullmatch(r"(neg_)?inf_f\d+", name):
            self.infinities.add("-inf" if infinity[1] else "inf")
        self.operations += 0 if where.in_index else _cost(node)
        parts = self._operands(node, where)
        if node.kind == "Div" and (quotient := node.constant) is not None:
            return _Value(Subscript(offset=quotient))
        subscript = _subscript(name, [each.subscript for each in parts])
        return _Value(subscript, _kinds(node.kind, parts))

    def _operands(self, node: Node, where: _Where) -> list[_Value]:
        if node.kind != "Select":
            operands = node.args if node.kind == "Call" else node.operands().values()
            return [self._value(each, where) for each in operands]
        condition = self._value(node.condition, where)
        narrowed = where.narrowed or not condition.kinds & _HIDING_BOUNDS
        # Where even and odd points are unrolled, each takes only one side.
        times = where.times / 2 if "Mod" in condition.kinds else where.times
        inside = _Where(where.in_index, True, narrowed, times)
        return [condition, *(self._value(s, inside) for s in (node.true_value, node.false_value))]

    def _load(self, node: Node, where: _Where) -> _Value:
        """It is listed before any load in its subscripts."""
        position = len(self.calls)
        args = [self._value(each, where._replace(in_index=True)) for each in node.args]
        at, kinds = tuple(each.subscript for each in args), _kinds("Load", args)
        call = FuncCall(node.name, node.value_index, [*map(self._index, args)])
        call.in_select, call.narrowed = where.in_select, where.narrowed
        call.wraps, call.picks = "Mod" in kinds, "Select" in kinds
        self.calls.insert(position, call)
        self.reads.insert(position, Read(node.name, at, where.times))
        return _Value(_rough(*at), kinds)

    def _index(self, value: _Value) -> Index | None:
        offset, is_exact = value.subscript.offset, value.is_sum and "Variable" not in value.kinds
        match [*value.subscript.terms]:
            case [] if is_exact:
                return Index(-1, 0, int(offset))
            case [(var, factor)] if is_exact and var in self._axes:
                return Index(self._axes[var], int(factor), int(offset))
        return None


def _kinds(own: str, parts: list[_Value]) -> frozenset[str]:
    return frozenset({own}).union(*(each.kinds for each in parts))


def _cost(node: Node) -> int:
    if node.kind == "Call" and node.call_type == nodes.PURE_EXTERN_CALL:
        of_any_type = _LIBRARY_CALLS.get(node.name.rpartition("_")[0], _SLOW_CALL)
        return _LIBRARY_CALLS.get(node.name, of_any_type)
    return bool(node.operands()) and node.kind not in ("Cast", "Reinterpret")


def _subscript(operation: str, parts: list[Subscript]) -> Subscript:
    """A parameter is an offset that we do not know, and counts as 0."""
    varying = [each for each in parts if each.vars or each.rough is not None]
    if operation in ("Add", "Sub"):
        return Subscript.sum(zip(parts, (1, 1 if operation == "Add" else -1), strict=True))
    if _PASSING_ON.fullmatch(operation):
        return parts[0]
    if operation in ("Min", "Max") and len(varying) == 1:  # A clamp changes little.
        return varying[0]
    if operation in ("Mul", "Div", "shift_right"):
        scaled, by = parts[::-1] if operation == "Mul" and parts[1] in varying else parts
        if by.offset and by not in varying:
            factors = {"Mul": by.offset, "Div": 1 / by.offset}
            return Subscript.sum([(scaled, factors.get(operation) or 0.5 ** min(by.offset, 64))])
    return _rough(*parts) if varying else Subscript()


def _rough(*parts: Subscript) -> Subscript:
    return Subscript(rough=frozenset().union(*(each.vars for each in parts)))
