"""The region of each Func and input that the algorithm needs, whatever its schedule.

Halide's bounds query cannot say this: it answers for one schedule, with its rounding up, and only
after compiling. So these are intervals, worked out from the definitions.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import product
from typing import Any

from harness.compiler import nodes
from harness.compiler.schema import Node

Span = tuple[Any, Any]
"""The least and the greatest value: ints, floats or infinities."""
Region = list[Span]
ANY: Span = (-math.inf, math.inf)


def _divide(a: float, b: float) -> float:
    return a // b if isinstance(a, int) and isinstance(b, int) else a / b


def _rounding(how: Callable[[float], int]) -> Callable[[float], float]:
    return lambda value: how(value) if math.isfinite(value) else value


# Each has its extremes where its operands have theirs.
_MONOTONIC: dict[str, Callable[..., Any]] = {
    **{"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": _divide},
    **{"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge},
    **{"min": min, "max": max, "and": min, "or": max, "not": operator.not_},
    **{"floor": _rounding(math.floor), "ceil": _rounding(math.ceil), "round": _rounding(round)},
    **{"shift_left": lambda a, b: a * 2**b, "shift_right": lambda a, b: _divide(a, 2**b)},
}
_UNCHANGED = ("likely", "likely_if_innermost", "unsafe_promise_clamped", "saturating_cast")


class Regions:
    def __init__(self, pipeline: Node) -> None:
        self._outputs, self._funcs = pipeline.output_names, {f.name: f for f in pipeline.funcs}
        # For each definition: its lets and its loads, in an order that has a let before its uses.
        self._parts = {
            name: [[*_lets_and_loads(each)] for each in nodes.definitions(func)]
            for name, func in self._funcs.items()
        }
        self._callees = {
            name: {part.name for each in parts for part in each if part.kind == "Call"} - {name}
            for name, parts in self._parts.items()
        }
        self._consumers_first = [*TopologicalSorter(self._callees).static_order()][::-1]

    def needed(
        self, sizes: Mapping[str, Sequence[int]], known: Mapping[str, Any]
    ) -> dict[str, Region]:
        """For outputs of these sizes. `known` has the scalars, and the inputs' mins and extents.
        What only an extern stage reads is left out.
        """
        given = {name: (value, value) for name, value in known.items() if value is not None}
        regions: dict[str, Region] = {}
        for func in map(self._funcs.__getitem__, self._outputs):
            regions[func.name] = [(0, extent - 1) for extent in sizes[func.name]]
            for buffer, (axis, extent) in product(func.output_buffers, enumerate(sizes[func.name])):
                given[f"{buffer}.min.{axis}"] = 0, 0
                given[f"{buffer}.extent.{axis}"] = extent, extent
        for name in self._consumers_first:
            if name in self._funcs and name in regions:
                stages = zip(nodes.definitions(self._funcs[name]), self._parts[name], strict=True)
                for definition, parts in reversed([*stages]):
                    self._follow(name, definition, parts, dict(given), regions)
        return regions

    def _follow(
        self,
        name: str,
        definition: Node,
        parts: list[Node],
        spans: dict[str, Span],
        regions: dict[str, Region],
    ) -> None:
        """Add what one definition reads."""
        spans.update(zip(self._funcs[name].args, regions[name], strict=True))
        for rvar in definition.schedule.rvars:
            first, extent = self._span(rvar.min, spans), self._span(rvar.extent, spans)
            spans[rvar.var] = first[0], first[1] + extent[1] - 1
        for part in parts:
            if part.kind == "Let":
                spans[part.name] = self._span(part.value, spans)
            else:
                read = [self._span(arg, spans) for arg in part.args]
                regions[part.name] = [*map(_union, read, regions.get(part.name, read))]

    def _span(self, node: Node, spans: Mapping[str, Span]) -> Span:
        if node.kind in ("IntImm", "UIntImm", "FloatImm"):
            return node.value, node.value
        if node.kind == "Variable":
            return spans.get(node.name, ANY)
        if node.kind == "Let":
            return self._span(node.body, {**spans, node.name: self._span(node.value, spans)})
        if node.kind == "Cast":
            is_float = nodes.TYPE_CODES[node.type.code] == "float"
            return _corners(float if is_float else _rounding(int), [self._span(node.value, spans)])
        if node.kind == "Select":
            return self._select(node, spans)
        if nodes.is_load(node):
            return self._value(node, spans)
        if node.kind != "Call":
            operands = [self._span(each, spans) for each in node.operands().values()]
            return _operate(node.kind.lower(), operands)
        name = node.name.removeprefix("strict_").removesuffix("_f32").removesuffix("_f64")
        return _operate(name, [self._span(each, spans) for each in node.args])

    def _select(self, node: Node, spans: Mapping[str, Span]) -> Span:
        """A mirror or a wrap marks as likely the side that is taken inside the picture."""
        sides = [node.false_value, node.true_value]
        low, high = self._span(node.condition, spans)
        likely = [side for side in sides if side.kind == "Call" and side.name == "likely"]
        taken = [sides[bool(low)]] if low == high else likely or sides
        return _union(self._span(taken[0], spans), self._span(taken[-1], spans))

    def _value(self, load: Node, spans: Mapping[str, Span]) -> Span:
        """It is known only for a Func that is a formula of its coordinates."""
        func = self._funcs.get(load.name)
        if not func or func.updates or func.extern_name or self._callees[load.name]:
            return ANY
        args = zip(func.args, (self._span(arg, spans) for arg in load.args), strict=True)
        return self._span(func.init_def.values[load.value_index], {**spans, **dict(args)})


def _lets_and_loads(definition: Node) -> Iterator[Node]:
    for root in (*definition.values, *definition.args, definition.predicate):
        yield from (part for part in root.walk() if part.kind == "Let" or nodes.is_load(part))


def _union(first: Span, second: Span) -> Span:
    return min(first[0], second[0]), max(first[1], second[1])


def _operate(name: str, operands: list[Span]) -> Span:
    if name in _UNCHANGED:
        return operands[0]
    if name == "mod" and operands[1][0] > 0:
        return 0, operands[1][1] - 1
    if name in ("eq", "ne") and all(low == high for low, high in operands):
        return _corners(getattr(operator, name), operands)
    if name not in _MONOTONIC or (name == "div" and operands[1][0] <= 0 <= operands[1][1]):
        return ANY
    return _corners(_MONOTONIC[name], operands)


def _corners(operation: Callable[..., Any], operands: list[Span]) -> Span:
    try:
        values = [operation(*corner) for corner in product(*operands)]
        return ANY if any(map(math.isnan, values)) else (min(values), max(values))
    except ArithmeticError:  # As for a shift by an unknown amount.
        return ANY
