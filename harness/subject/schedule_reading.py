"""Reads a serialized pipeline's schedule as the directives that would make it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from msgspec.structs import replace

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.schedule.directives import (
    LEVEL_VERBS,
    LOOP_VERBS,
    Argument,
    Directive,
    Expr,
    Func,
    Nest,
    Option,
    Var,
    tail,
)
from harness.schedule.idioms import in_writing_order
from harness.schedule.names import last_part, plain_name
from harness.subject.reading import read_funcs

_Call = tuple[Any, ...]
"""A verb, and then its arguments."""


def read_schedule(pipeline: Node) -> list[Directive]:
    """Wrappers come first, since the rest may name them, and then the Funcs, consumers first."""
    wrappers = _wrappers(pipeline)
    schedule = [*wrappers]
    for func in _consumers_first(pipeline):
        name = func.name
        schedule += [Directive(name, verb, tuple(args)) for verb, *args in _storage(func, pipeline)]
        for stage, definition in enumerate(nodes.definitions(func)):
            schedule += _stage(Directive(name, "", stage=stage), definition, func)
    return schedule


def read_nests(pipeline: Node) -> list[Nest]:
    return [
        Nest(func.name, stage, tuple(map(_loop, bare_dims(func, stage)[:-1])))
        for func in pipeline.funcs
        for stage in range(1 + len(func.updates))
    ]


def input_funcs(pipeline: Node) -> dict[str, str]:
    """For each ImageParam, the Func that Halide calls it through, which is what `in` wraps."""
    names = {plain_name(each.name): each.name for each in pipeline.external_parameters}
    return {
        names[stem]: name
        for name in pipeline.func_names
        if (stem := plain_name(name).removesuffix("_im")) != plain_name(name) and stem in names
    }


def bare_dims(func: Node, stage: int) -> list[Node]:
    """The loops that a stage had when it was defined."""
    definition = nodes.definitions(func)[stage]
    schedule = definition.schedule
    kind = nodes.LOOP_KINDS.index("extern" if func.extern_name else "serial")
    purity = _dim_types(schedule)
    given = [each.name if each.kind == "Variable" else "" for each in definition.args]
    pure = [var for at, var in enumerate(func.args) if not stage or given[at] == var]
    return [
        *(Node("Dim", var=each.var, dim_type=purity[each.var]) for each in schedule.rvars),
        *(Node("Dim", var=var, for_type=kind) for var in pure),
        Node("Dim", var=nodes.OUTERMOST),
    ]


def _dim_types(schedule: Node) -> dict[str, int]:
    """Whether each variable is pure, a pure RVar or an impure one, also those that were split."""
    types = {each.var: each.dim_type for each in schedule.dims}
    reducing = {each.var for each in schedule.rvars}
    for split in schedule.splits:
        if nodes.SPLIT_KINDS[split.split_type] != "fuse":
            reducing |= {split.inner, split.outer} if split.old in reducing else set()
        elif reducing & {split.inner, split.outer}:
            reducing.add(split.old)
    for split in reversed(schedule.splits):
        if nodes.SPLIT_KINDS[split.split_type] == "fuse":
            for part in (split.inner, split.outer):
                types[part] = types[split.old] if part in reducing else 0
        else:
            types[split.old] = types[split.outer]
    return types


def _wrappers(pipeline: Node) -> list[Directive]:
    """In an order in which each one's Func and callers exist."""
    waiting, inputs = [], {func: name for name, func in input_funcs(pipeline).items()}
    for func in pipeline.funcs:
        callers: dict[int, list[str]] = {}
        for each in func.schedule.wrappers:
            if each.caller in ("", *pipeline.func_names):
                callers.setdefault(each.func_index, []).append(each.caller)
        for index, names in callers.items():
            wrapper = pipeline.funcs[index]
            verb = "clone_in" if wrapper.origin_name == func.origin_name else "in"
            args = tuple(Func(name) for name in names if name)
            waiting.append(
                Directive(inputs.get(func.name, func.name), verb, args, makes=wrapper.name)
            )
    # Halide ends a wrapper's name in the number of those before it.
    waiting.sort(key=lambda each: int(each.makes.rpartition("$")[2]))
    ordered: list[Directive] = []
    while waiting:
        unmade = {Func(each.makes) for each in waiting}
        ordered.append(next(w for w in waiting if unmade.isdisjoint([Func(w.func), *w.args])))
        waiting.remove(ordered[-1])
    return ordered


def _consumers_first(pipeline: Node) -> list[Node]:
    """Without any that no output needs, such as a wrapper for a Func of another pipeline."""
    funcs = {func.name: func for func in pipeline.funcs}
    return [funcs[each.name] for each in reversed(read_funcs(pipeline)) if each.name in funcs]


def _storage(func: Node, pipeline: Node) -> Iterator[_Call]:
    schedule = func.schedule
    levels = {
        "hoist": _level(schedule.hoist_level),
        "store": _level(schedule.store_level),
        "compute": _level(schedule.compute_level),
    }
    if levels["store"] == levels["compute"]:
        del levels["store"]
    for what, level in levels.items():
        if level is not None and func.name not in pipeline.output_names:
            at, root = LEVEL_VERBS[what]
            yield (at if level else root, *level)
    if schedule.memory_type:
        yield "store_in", Option("MemoryType", nodes.MEMORY_TYPES[schedule.memory_type])
    if (order := [each.var for each in schedule.storage_dims]) != func.args:
        yield ("reorder_storage", *map(Var, order))
    for dim in schedule.storage_dims:
        for verb, size in (("align_storage", dim.alignment), ("bound_storage", dim.bound)):
            if _given(size):
                yield verb, Var(dim.var), _factor(size)
        if _given(dim.fold_factor):
            backwards = () if dim.fold_forward else (False,)
            yield ("fold_storage", Var(dim.var), _factor(dim.fold_factor), *backwards)
    yield from map(_bound, schedule.bounds)
    if schedule.memoized:
        yield ("memoize",)
    if schedule.asynchronous:
        yield ("async",)
    if _given(schedule.ring_buffer):
        yield "ring_buffer", _factor(schedule.ring_buffer)


def _bound(bound: Node) -> _Call:
    var = Var(bound.var)
    if _given(bound.min):
        return "bound", var, _factor(bound.min), _factor(bound.extent)
    if _given(bound.extent):
        return "bound_extent", var, _factor(bound.extent)
    if _given(bound.remainder):  # Halide has reduced it, as `remainder % modulus`.
        return "align_bounds", var, _factor(bound.modulus), _factor(bound.remainder.a)
    return "align_extent", var, _factor(bound.modulus)


def _level(level: Node) -> tuple[Argument, ...] | None:
    """Empty for the root, and None where the schedule does not say."""
    if not level.var or level.var == nodes.ROOT:
        return () if level.var else None
    host = Func(level.func, level.stage if level.stage >= 0 else None)
    return host, Var(level.var, bool(level.is_rvar))


def _stage(blank: Directive, definition: Node, func: Node) -> list[Directive]:
    """A specialization starts as a copy of its stage, so what they all share comes before it."""
    own = _own_directives(blank, definition.schedule, bare_dims(func, blank.stage))
    branches = {
        _expr(each.condition): _stage(blank, each.definition, func)
        for each in definition.specializations
        if not each.failure_message
    }
    columns = zip(own, *branches.values(), strict=False)
    shared = len([*takewhile(lambda column: len({*column}) == 1, columns)])
    directives = own[:shared]
    for condition, inside in branches.items():
        directives.append(replace(blank, verb="specialize", args=(condition,)))
        directives += [replace(each, branch=(condition, *each.branch)) for each in inside[shared:]]
    for each in definition.specializations:
        if each.failure_message:
            directives.append(replace(blank, verb="specialize_fail", args=(each.failure_message,)))
    # Halide refuses `compute_with` on a stage that is specialized already.
    return sorted(
        directives + own[shared:], key=lambda each: bool(branches) and each.verb != "compute_with"
    )


def _own_directives(blank: Directive, schedule: Node, bare: list[Node]) -> list[Directive]:
    types = _dim_types(schedule)
    by_name = {loop.name: loop for loop in map(_loop, schedule.dims)}

    def directive(verb: str, *args: Argument) -> Directive:
        return replace(blank, verb=verb, args=args)

    def split(each: Node) -> Directive:
        old, outer, inner = (
            Var(last_part(var), bool(types.get(var))) for var in (each.old, each.outer, each.inner)
        )
        kind = nodes.SPLIT_KINDS[each.split_type]
        if kind == "split":
            how = tail(nodes.TAILS[each.tail])
            return directive(kind, old, outer, inner, _factor(each.factor), how)
        return directive(kind, inner, outer, old) if kind == "fuse" else directive(kind, old, outer)

    directives = [directive("allow_race_conditions")] if schedule.allow_race_conditions else []
    if schedule.atomic:
        directives.append(directive("atomic", *([True] if schedule.override_associativity else [])))
    marks = [directive(*each) for dim in schedule.dims for each in _marks(dim, bare[0])]
    loops = [*map(_loop, bare[:-1])], [*map(_loop, schedule.dims[:-1])]
    directives += in_writing_order(blank, *loops, [*map(split, schedule.splits)], marks)
    for each in schedule.prefetches:
        strategy = Option("PrefetchBoundStrategy", nodes.PREFETCH_STRATEGIES[each.strategy])
        at, source = (by_name.get(name, Var(name)) for name in (each.at, each.source))
        ahead = _factor(each.offset)
        directives.append(directive("prefetch", Func(each.name), at, source, ahead, strategy))
    if level := _level((fused := schedule.fuse_level).level):
        strategies = (Option("LoopAlignStrategy", nodes.ALIGNMENTS[s]) for s in fused.strategies)
        pairs = zip((by_name.get(n, Var(n)) for n in fused.aligned), strategies, strict=True)
        directives.append(directive("compute_with", *level, *(e for pair in pairs for e in pair)))
    return directives


def _marks(dim: Node, first_bare: Node) -> Iterator[_Call]:
    """What makes a loop other than a plain one."""
    loop, kind, device = _loop(dim), nodes.LOOP_KINDS[dim.for_type], nodes.DEVICES[dim.device_api]
    if kind.startswith("gpu") and device != "Default_GPU":
        yield LOOP_VERBS[kind], loop, Option("DeviceAPI", device)
    elif dim.for_type != first_bare.for_type and dim.var != nodes.OUTERMOST:
        yield LOOP_VERBS[kind], loop
    if device == "Hexagon":
        yield "hexagon", loop
    if dim.partition:
        yield "partition", loop, Option("Partition", nodes.PARTITIONS[dim.partition])


def _loop(dim: Node) -> Var:
    return Var(last_part(dim.var), bool(dim.dim_type))


def _given(expression: Node) -> bool:
    return expression.kind != "UndefinedExpr"


def _factor(expression: Node) -> int | Expr:
    return _expr(expression) if expression.constant is None else expression.constant


def _expr(node: Node) -> Expr:
    if node.kind == "Let":

        def substituted(part: Node) -> Node:
            return node.value if part.kind == "Variable" and part.name == node.name else part

        return _expr(node.body.rebuilt(substituted))
    fields = node.fields()
    operands = fields["args"] if node.kind == "Call" else node.operands().values()
    return Expr(
        node.kind,
        tuple(map(_expr, operands)),
        node.value if node.kind.endswith("Imm") else fields.get("name", 0),
        type_name(fields.get("type", nodes.INT32)),
        fields.get("param", ""),
        fields.get("call_type", 0),
    )


def as_node(expr: Expr) -> Node:
    blank, operands = Node(expr.kind), [*map(as_node, expr.operands)]
    fields = {
        "value": expr.value,
        "name": expr.value,
        "type": type_node(expr.type),
        "param": expr.parameter,
        "call_type": expr.call_type,
        "func_index": -1,
        "args": operands,
    }
    if expr.kind != "Call":
        fields |= dict(zip(blank.operands(), operands, strict=True))
    return blank.replace(**{name: fields[name] for name in fields.keys() & blank.fields()})


def type_name(value_type: Node) -> str:
    return f"{nodes.TYPE_CODES[value_type.code]}{value_type.bits}"


def type_node(name: str) -> Node:
    """Of a name such as `uint8`."""
    code = name.rstrip("0123456789")
    return Node("Type", code=nodes.TYPE_CODES.index(code), bits=int(name[len(code) :]), lanes=1)
