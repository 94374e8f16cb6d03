"""Reads the model of the schedule off a serialized pipeline."""

from __future__ import annotations

import math
import re
from collections import Counter

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.schedule.model import FuncCall, Index, Level, Loop, ScheduledFunc, Split, Stage

_FUNC_ARGUMENT = 1
_LIBRARY_CALLS = {
    **{"sqrt": 5, "exp_f32": 16, "log_f32": 28, "sin": 25, "cos": 25, "exp": 35, "log": 35},
    **dict.fromkeys(("floor", "ceil", "trunc", "inf", "neg_inf", "nan"), 1),
    **dict.fromkeys(("is_nan", "is_inf", "is_finite", "fast_inverse", "fast_inverse_sqrt"), 1),
}
_SLOW_CALL = 100
"""These are times on x86, in additions. `pow`, `tanh`, `atan2` and their like take the last."""
_FREE = ("Let", "Cast", "Reinterpret")
_Sum = Counter[str]
"""The factor of each variable, and under "" the constant."""


def read_funcs(pipeline: Node) -> list[ScheduledFunc]:
    """The inputs, and then the Funcs that the outputs need, producers first."""
    funcs = {each.name: _read_func(each, pipeline) for each in pipeline.funcs}
    inputs = {
        each.name: ScheduledFunc(
            each.name,
            "input",
            types=[(each.type.code, each.type.bits)],
            embedded=each.kind == "Buffer",
        )
        for each in [*pipeline.buffers, *pipeline.external_parameters, *pipeline.parameters]
        if each.name not in funcs
    }
    for func in pipeline.funcs:
        wrappers = func.schedule.wrappers
        _redirect(func.name, {w.caller: pipeline.func_names[w.func_index] for w in wrappers}, funcs)
    for name, func in funcs.items():
        # Halide calls an input through Funcs of its own, which only a schedule shows.
        generated = re.fullmatch(r"(.*_im|lambda_\d+)(\$\d+)?", name)
        if generated and func.inlined and func.only_loads and len(func.stages[0].calls) == 1:
            (callee,) = func.callees
            if callee in inputs or name.startswith("lambda_"):
                _redirect(name, {"": callee}, funcs)
    return _producers_first(pipeline.output_names, inputs | funcs)


def _read_func(func: Node, pipeline: Node) -> ScheduledFunc:
    schedule, definitions = func.schedule, nodes.definitions(func)
    known = {each.var: each.extent.constant or 0 for each in schedule.bounds}
    stages = [_read_stage(definition, known) for definition in definitions]
    for stage, definition in zip(stages, definitions, strict=True):
        stage.calls = _read_calls(definition)
        stage.accumulates = all(_accumulates(each, func.name) for each in definition.values)
        stage.operations = sum(map(_operations, definition.values))
    for argument in func.extern_arguments:
        is_func = argument.arg_type == _FUNC_ARGUMENT
        name = pipeline.func_names[argument.func_index] if is_func else ""
        if name := name or argument.buffer or argument.image:
            stages[0].calls.append(FuncCall(name))
    output, values = func.name in pipeline.output_names, func.init_def.values
    alignments = {each.var: each.alignment.constant or 1 for each in schedule.storage_dims}
    parts = (part for each in definitions for value in each.values for part in value.walk())
    return ScheduledFunc(
        name=func.name,
        role="output" if output else "func",
        inlined=not (
            output
            or func.extern_name
            or func.updates
            or func.init_def.specializations
            or schedule.compute_level.var
        ),
        types=[(each.code, each.bits) for each in func.output_types],
        args=func.args,
        stages=stages,
        only_loads=bool(values) and all(nodes.is_load(_without_lets(each)) for each in values),
        infinities=sorted(set(filter(None, map(_infinity, parts)))),
        extern=bool(func.extern_name),
        compute_at=_read_level(schedule.compute_level),
        store_at=_read_level(schedule.store_level),
        hoist_at=_read_level(schedule.hoist_level),
        memory_type=nodes.MEMORY_TYPES[schedule.memory_type],
        memoized=bool(schedule.memoized),
        asynchronous=bool(schedule.asynchronous),
        storage_order=[func.args.index(var) for var in alignments],
        alignments=[alignments[var] for var in func.args],
        copies=schedule.ring_buffer.constant or 1,
    )


def _without_lets(expression: Node) -> Node:
    while expression.kind == "Let":
        expression = expression.body
    return expression


def _accumulates(value: Node, func: str) -> bool:
    value = _without_lets(value)
    if value.kind not in ("Add", "Mul", "Min", "Max"):
        return False
    calls = [
        [p for p in side.walk() if p.kind == "Call" and p.name == func]
        for side in (value.a, value.b)
    ]
    return calls in ([[value.a], []], [[], [value.b]])


def _infinity(expression: Node) -> str:
    if expression.kind == "Call" and (found := re.fullmatch(r"(neg_)?inf_f\d+", expression.name)):
        return "-inf" if found[1] else "inf"
    is_infinite = expression.kind == "FloatImm" and math.isinf(expression.value)
    return str(expression.value) if is_infinite else ""


def _read_level(level: Node) -> Level | None:
    if not level.var:
        return None
    return Level() if level.var == nodes.ROOT else Level(level.func, level.var)


def _read_stage(definition: Node, bounded: dict[str, int]) -> Stage:
    """`bounded` has the extents that the Func's `bound` fixes."""
    schedule = definition.schedule
    splits = [
        Split(
            each.old,
            each.outer,
            each.inner,
            nodes.SPLIT_KINDS[each.split_type],
            each.factor.constant or 0,
            nodes.TAILS[each.tail],
        )
        for each in schedule.splits
    ]
    extents = Counter(bounded | {each.var: each.extent.constant or 0 for each in schedule.rvars})
    for split in splits:
        if split.kind == "fuse":
            extents[split.old] = extents[split.outer] * extents[split.inner]
        elif split.kind == "rename":
            extents[split.outer] = extents[split.old]
        elif split.factor:
            extents[split.outer] = -(-extents[split.old] // split.factor)
            extents[split.inner] = split.factor
    return Stage(
        loops=[
            Loop(each.var, nodes.LOOP_KINDS[each.for_type], extents[each.var], each.dim_type > 0)
            for each in schedule.dims
            if each.var != nodes.OUTERMOST
        ],
        splits=splits,
        specializations=[_read_stage(s.definition, bounded) for s in definition.specializations],
        races=bool(schedule.allow_race_conditions),
        atomic=bool(schedule.atomic),
        prefetches=bool(schedule.prefetches),
    )


def _read_calls(definition: Node) -> list[FuncCall]:
    """Halide has merged a definition's identical calls, so each one that is left is distinct."""
    axes = {arg.name: at for at, arg in enumerate(definition.args) if arg.kind == "Variable"}
    calls = []
    for root in [*definition.values, *definition.args, definition.predicate]:
        lets: dict[str, _Sum | None] = {}
        named: dict[str, set[str]] = {}
        in_select: set[int] = set()
        narrowed: set[int] = set()
        for part in root.walk():
            if part.kind == "Select" and id(part) not in narrowed:
                sides = {id(each) for each in part.walk()} - {*map(id, part.condition.walk())}
                in_select |= sides
                if _can_narrow(part.condition, lets):
                    narrowed |= sides
            if part.kind == "Let":
                lets[part.name] = _as_sum(part.value, lets)
                named[part.name] = _kinds([part.value], named)
            elif nodes.is_load(part):
                index = [_as_index(_as_sum(arg, lets), axes) for arg in part.args]
                selects = id(part) in in_select, id(part) in narrowed
                kinds = _kinds(part.args if None in index else [], named)
                bends = "Mod" in kinds, "Select" in kinds
                calls.append(FuncCall(part.name, part.value_index, index, *selects, *bends))
    return calls


def _kinds(expressions: list[Node], named: dict[str, set[str]]) -> set[str]:
    """The kinds of node that they are made of, looking through the `named` lets."""
    parts = [part for each in expressions for part in each.walk()]
    behind = (named.get(part.name, ()) for part in parts if part.kind == "Variable")
    return {part.kind for part in parts}.union(*behind)


def _can_narrow(condition: Node, lets: dict[str, _Sum | None]) -> bool:
    """Halide learns no bounds from a test of a loaded value or of a remainder."""
    return not any(
        nodes.is_load(part)
        or part.kind == "Mod"
        or (part.kind == "Variable" and part.name in lets and lets[part.name] is None)
        for part in condition.walk()
    )


def _operations(expression: Node) -> int:
    total, waiting = 0, [expression]
    while waiting:
        part = waiting.pop()
        if not nodes.is_load(part):
            operands = part.operands().values()
            waiting += [
                e for each in operands for e in (each if isinstance(each, list) else [each])
            ]
            if part.kind == "Call" and part.call_type == nodes.PURE_EXTERN_CALL:
                of_any_type = _LIBRARY_CALLS.get(part.name.rpartition("_")[0], _SLOW_CALL)
                total += _LIBRARY_CALLS.get(part.name, of_any_type)
            else:
                total += bool(operands) and part.kind not in _FREE
    return total


def _as_sum(expression: Node, lets: dict[str, _Sum | None]) -> _Sum | None:
    if expression.constant is not None:
        return Counter({"": expression.constant})
    if expression.kind == "Variable":
        return lets.get(expression.name, Counter([expression.name]))
    if expression.kind not in ("Add", "Sub", "Mul"):
        return None
    first, second = _as_sum(expression.a, lets), _as_sum(expression.b, lets)
    if first is None or second is None:
        return None
    if expression.kind == "Mul":
        factor, scaled = (second, first) if any(first.keys()) else (first, second)
        return (
            None if any(factor.keys()) else Counter({v: n * factor[""] for v, n in scaled.items()})
        )
    sign = 1 if expression.kind == "Add" else -1
    return Counter({name: first[name] + sign * second[name] for name in {*first, *second}})


def _as_index(terms: _Sum | None, axes: dict[str, int]) -> Index | None:
    names = [name for name, factor in (terms or {}).items() if name and factor]
    if terms is None or len(names) > 1 or not axes.keys() >= set(names):
        return None
    return Index(axes[names[0]], terms[names[0]], terms[""]) if names else Index(-1, 0, terms[""])


def _redirect(wrapped: str, wrappers: dict[str, str], funcs: dict[str, ScheduledFunc]) -> None:
    """Send calls to a Func to its wrappers, by caller. The wrapper under "" serves the rest."""
    for caller in funcs.values() if wrappers else ():
        exempt = caller.name == wrapped or caller.name in wrappers.values()
        wrapper = wrappers.get(caller.name, None if exempt else wrappers.get(""))
        for call in (call for stage in caller.stages for call in stage.calls):
            if wrapper and call.func == wrapped:
                call.func = wrapper


def _producers_first(outputs: list[str], funcs: dict[str, ScheduledFunc]) -> list[ScheduledFunc]:
    """Depth first, which keeps related Funcs together."""
    seen: set[str] = set()
    ordered: list[ScheduledFunc] = []
    waiting = [(name, False) for name in reversed(outputs)]
    while waiting:
        name, ready = waiting.pop()
        if ready:
            ordered.append(funcs[name])
        elif name not in seen:
            seen.add(name)
            waiting += [(name, True), *((each, False) for each in reversed(funcs[name].callees))]
    return sorted(ordered, key=lambda func: func.role != "input")
