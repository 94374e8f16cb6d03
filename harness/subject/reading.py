"""Reads the model of the schedule off a serialized pipeline."""

from __future__ import annotations

import re
from collections import Counter

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.schedule.model import FuncCall, Index, Level, Loop, ScheduledFunc, Split, Stage
from harness.subject.reads import Reads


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
            same_point = [Index(axis, 1, 0) for axis in range(len(func.args))]
            is_alias = func.stages[0].calls[0].index == same_point
            if is_alias and (callee in inputs or name.startswith("lambda_")):
                _redirect(name, {"": callee}, funcs)
    return _producers_first(pipeline.output_names, inputs | funcs)


def _read_func(func: Node, pipeline: Node) -> ScheduledFunc:
    schedule, definitions = func.schedule, nodes.definitions(func)
    known = {each.var: each.extent.constant or 0 for each in schedule.bounds}
    stages = [_read_stage(definition, known) for definition in definitions]
    infinities: set[str] = set()
    for stage, definition in zip(stages, definitions, strict=True):
        found = Reads(definition)
        stage.calls, stage.operations = found.calls, found.operations
        stage.accumulates = all(_accumulates(each, func.name) for each in definition.values)
        infinities |= found.infinities
    read = (extern_source(each, pipeline) for each in func.extern_arguments)
    stages[0].calls += [FuncCall(name) for name in read if name]
    output, values = func.name in pipeline.output_names, func.init_def.values
    alignments = {each.var: each.alignment.constant or 1 for each in schedule.storage_dims}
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
        infinities=sorted(infinities),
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


def extern_source(argument: Node, pipeline: Node) -> str:
    """The Func or the input that an extern stage is given, or nothing for an expression."""
    func = pipeline.func_names[argument.func_index] if argument.func_index >= 0 else ""
    return str(func or argument.buffer or argument.image)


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
