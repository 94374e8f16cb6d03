"""Has the trace say outright what Halide's own events leave out.

A probe is a call to Halide's trace function, wrapped around a value as Halide wraps a load. An
inlined Func emits a Store for each evaluation. A stored one emits a marker before each store,
which gives its stage and its live lanes. A `select` says when it keeps a costly Func's value.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from functools import partial, reduce
from itertools import count
from typing import NamedTuple

from harness.compiler import nodes
from harness.compiler.nodes import BOOL, INT32, call, integer, variable
from harness.compiler.schema import Node
from harness.compiler.value_types import type_of
from harness.schedule.model import ScheduledFunc
from harness.trace import notes

_MASKING_TAILS = [nodes.TAILS.index(tail) for tail in ("PredicateLoads", "PredicateStores")]


class Probes(NamedTuple):
    """The Funcs that get each kind."""

    evaluations: Set[str]
    blind: Set[str]
    """Those of the inlined Funcs whose events have no value. Halide moves a value that is used
    twice out of its select, and would then compute all that the side reads, wanted or not.
    """
    stages: Set[str]
    selects: Set[str]


def with_probes(pipeline: Node, probes: Probes) -> Node:
    inlined, blind, stored, selected = probes
    serials = count(1)

    def probed(func: Node) -> Node:
        prober = _Prober(func, serials)
        calls = (p for d in nodes.definitions(func) for v in d.values for p in v.walk() if selected)
        for name in selected & {part.name for part in calls if nodes.is_load(part)} - {func.name}:
            func = nodes.map_definitions(func, partial(prober.selects, name))
        if func.name in blind:
            return nodes.map_definitions(func, prober.blind_evaluations)
        if func.name in inlined:
            return nodes.map_definitions(func, prober.evaluations)
        masked = any(map(_masking_splits, nodes.with_specializations(func.init_def)))
        if func.name in stored and (func.updates or masked):
            return nodes.map_definitions(func, prober.stages)
        return func

    return nodes.map_funcs(pipeline, probed)


def _masking_splits(definition: Node) -> list[Node]:
    splits = definition.schedule.splits
    return [each for each in splits if not each.split_type and each.tail in _MASKING_TAILS]


class _Prober:
    def __init__(self, func: Node, serials: Iterator[int]) -> None:
        self._func, self._serials = func, serials

    def evaluations(self, definition: Node, _: int) -> Node:
        values = []
        for element, value_type in enumerate(self._func.output_types):
            result = self._variable(value_type)
            event = self._event(notes.EVALUATION_TAG, definition.args, result, element)
            values.append(_after(definition.values[element], result, event))
        return definition.replace(values=values)

    def blind_evaluations(self, definition: Node, _: int) -> Node:
        values = []
        for element, value_type in enumerate(self._func.output_types):
            zero = Node("Cast", value=integer(0), type=value_type)
            event = self._event(notes.BLIND_TAG, definition.args, zero, element)
            arguments = [event, definition.values[element]]
            values.append(call("return_second", arguments, nodes.PURE_INTRINSIC, value_type))
        return definition.replace(values=values)

    def stages(self, definition: Node, stage: int) -> Node:
        tag, masks = notes.tag(f"stage {stage}"), _masks(definition)
        results = map(self._variable, self._func.output_types)
        values = [
            _after(value, result, self._event(tag, masks, result))
            for value, result in zip(definition.values, results, strict=True)
        ]
        innermost = definition.schedule.dims[0].var.partition(".")[0]
        return definition.replace(
            values=values, predicate=self._where(definition.predicate, innermost)
        )

    def selects(self, callee: str, definition: Node, _: int) -> Node:
        """Mark the first select that has all the calls to a Func on one side."""

        def count_in(expression: Node) -> int:
            return sum(nodes.is_load(part) and part.name == callee for part in expression.walk())

        def marked(part: Node) -> Node:
            if not waiting or part.kind != "Select":
                return part
            sides = [count_in(part.true_value), count_in(part.false_value)]
            if calls not in sides:
                return part
            waiting.clear()
            keeps = _disguised(part.condition if sides[0] else Node("Not", a=part.condition))
            result = self._variable(type_of(part))
            coordinates = [_as_number(keeps)]
            event = nodes.trace_call(callee, notes.tag("kept"), coordinates, result, self._serials)
            return _after(part, result, event)

        calls, waiting = sum(map(count_in, definition.values)), [callee]
        return definition.replace(
            values=[each.rebuilt(marked) if calls else each for each in definition.values]
        )

    def _where(self, condition: Node, innermost: str) -> Node:
        """Mark the tests that load, since no store ends the loads of an iteration that fails."""
        if condition.kind == "And":
            return condition.replace(
                a=self._where(condition.a, innermost), b=self._where(condition.b, innermost)
            )
        loads = [part for part in condition.walk() if nodes.is_load(part)]
        names = {part.name for part in condition.walk() if part.kind == "Variable"}
        # Halide lifts a test on plain Buffers out of the loops that it can. A probe would stop it.
        liftable = innermost not in names and all(e.call_type == nodes.IMAGE_CALL for e in loads)
        if not loads or liftable:
            return condition
        passed = self._variable(BOOL)
        return _after(
            condition, passed, self._event(notes.tag("where"), [_as_number(passed)], passed)
        )

    def _variable(self, value_type: Node) -> Node:
        return variable(f"probe${next(self._serials)}", value_type)

    def _event(
        self, tag: str, coordinates: Sequence[Node], value: Node, element: int | None = None
    ) -> Node:
        return nodes.trace_call(self._func.name, tag, coordinates, value, self._serials, element)


def _after(value: Node, result: Node, event: Node) -> Node:
    """The value, which is named `result` for the event that follows it."""
    body = call("return_second", [event, result], nodes.PURE_INTRINSIC, result.type)
    return Node("Let", name=result.name, value=value, body=body)


def _disguised(condition: Node) -> Node:
    """A copy that Halide will not merge with the original, which narrows bounds while plain."""
    if condition.kind == "Variable":
        return call("return_second", [integer(0), condition], nodes.PURE_INTRINSIC, condition.type)
    if condition.kind == "Call":
        return condition
    return condition.replace(**{k: _disguised(each) for k, each in condition.operands().items()})


def _masks(definition: Node) -> list[Node]:
    """Whether a lane's loads are live and whether its store is, if a tail can mask either.

    Halide gives a stage's prefix to each variable in it, so these reach the loops' own bounds.
    """
    splits = _masking_splits(definition)
    masks = []
    for tail in _MASKING_TAILS if splits else ():
        tests = [
            Node("LE", a=variable(each.old), b=variable(f"{each.old}.loop_max"))
            for each in splits
            if each.tail == tail
        ]
        masks.append(_as_number(reduce(_both, tests)) if tests else integer(notes.NO_MASK))
    return masks


def _both(first: Node, second: Node) -> Node:
    return Node("And", a=first, b=second)


def _as_number(condition: Node) -> Node:
    return Node("Cast", value=condition, type=INT32)


def choose_probes(funcs: Sequence[ScheduledFunc], skippable: Set[str], in_inlined: bool) -> Probes:
    """`skippable` are the Funcs that the untraced code produces only under a condition."""
    stored = {func.name for func in funcs if not (func.inlined or func.extern)}
    if not in_inlined:
        return Probes(set(), set(), stored, set())
    inlined = {func.name for func in funcs if func.inlined}
    needs_skippable = set(skippable)
    needs_stored = {func.name for func in funcs if func.role != "input"} - inlined
    for func in funcs:  # Producers first.
        for needy in (needs_skippable, needs_stored):
            needy |= {func.name} if needy & {*func.callees} else set()
    readers: dict[str, list[bool]] = {}
    under_select: set[str] = set()
    narrowed: set[str] = set()
    for func in reversed(funcs):
        for stage in func.stages:
            for name in {each.func for each in stage.calls} - {func.name}:
                calls = [each for each in stage.calls if each.func == name]
                readers.setdefault(name, []).append(all(each.in_select for each in calls))
                if any(c.in_select for c in calls) or (func.inlined and func.name in under_select):
                    under_select.add(name)
                if any(c.narrowed for c in calls) or (func.inlined and func.name in narrowed):
                    narrowed.add(name)
    # A select could be wasting a costly Func that one stage alone reads, under one.
    costly = (f for f in funcs if len(f.stages) > 1 or sum(s.operations for s in f.stages) >= 8)
    wasted = {func.name for func in costly if readers.get(func.name) == [True]}
    blind = inlined & ((under_select & needs_skippable) | (narrowed & needs_stored))
    return Probes(inlined, blind, stored, (stored & wasted) - skippable)
