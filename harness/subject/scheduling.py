"""Takes a Subject's schedule away, and gives it another through Halide's own calls."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import halide as hl
from msgspec.structs import replace

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.schedule.directives import Argument, Directive, Expr, Func, Lanes, Option, Var
from harness.subject.portable import all_funcs
from harness.subject.schedule_reading import as_node, bare_dims, input_funcs, type_node
from harness.subject.subject import Subject, as_exprs, deserialize, output_parameters
from harness.subject.unpacking import repacked

_INLINED = Node("LoopLevel", stage=-1)


def stripped(subject: Subject) -> Subject:
    """With no schedule. An `rfactor` has changed the definitions for good, so its Func stays."""
    return Subject.of(deserialize(_without_schedule(subject.pipeline), subject.parameters))


def with_schedule(subject: Subject, schedule: Iterable[Directive], target: hl.Target) -> Subject:
    """A copy with this schedule in place of its own. Halide raises if it refuses a directive.

    It shares the subject's parameters, or if it prefetches an input, their values.
    """
    pipeline = deserialize(_without_schedule(subject.pipeline), subject.parameters)
    inputs = input_funcs(subject.pipeline)
    scheduler = _Scheduler(pipeline, subject.parameters | output_parameters(pipeline), target)
    for directive in schedule:
        scheduler.apply(replace(directive, func=inputs.get(directive.func, directive.func)))
    if scheduler.has_stand_ins:
        pipeline = repacked(pipeline, subject.parameters)
    return Subject.of(pipeline)


def _without_schedule(pipeline: Node) -> Node:
    called = called_by_definitions(pipeline)

    def bare(func: Node) -> Node:
        def unscheduled(definition: Node, stage: int) -> Node:
            schedule = Node(
                "StageSchedule",
                rvars=definition.schedule.rvars,
                dims=bare_dims(func, stage),
                fuse_level=Node("FuseLoopLevel", level=_INLINED),
            )
            return definition.replace(schedule=schedule, specializations=[])

        schedule = Node(
            "FuncSchedule",
            store_level=_INLINED,
            compute_level=_INLINED,
            hoist_level=_INLINED,
            storage_dims=[Node("StorageDim", var=var) for var in func.args],
            estimates=func.schedule.estimates,
            # A wrapper that a definition calls is part of the algorithm.
            wrappers=[each for each in func.schedule.wrappers if each.func_index in called],
        )
        return nodes.map_definitions(func, unscheduled).replace(schedule=schedule)

    return nodes.map_funcs(pipeline, bare)


def called_by_definitions(pipeline: Node) -> list[int]:
    """The places of the Funcs that the outputs need when no wrapper stands in for another."""
    called: list[int] = []
    waiting = [*map(pipeline.func_names.index, pipeline.output_names)]
    while waiting:
        if (index := waiting.pop()) >= 0 and index not in called:
            called.append(index)
            func = pipeline.funcs[index]
            roots = (e for d in nodes.definitions(func) for e in (*d.values, *d.args, d.predicate))
            calls = (part for root in roots for part in root.walk() if part.kind == "Call")
            waiting += [each.func_index for each in (*calls, *func.extern_arguments)]
    return called


class _Scheduler:
    def __init__(
        self, pipeline: hl.Pipeline, parameters: dict[str, hl.Parameter], target: hl.Target
    ) -> None:
        self._funcs = {func.name(): func for func in all_funcs(pipeline)}
        self._parameters, self._target = parameters, target
        self.has_stand_ins = False
        """Python cannot make an ImageParam of a Parameter, so a prefetch gets a namesake of it."""

    def apply(self, directive: Directive) -> None:
        receiver = self._stage(directive.func, directive.stage)
        for condition in directive.branch:
            receiver = receiver.specialize(self._argument(condition))
        method = {"in": "in_", "async": "async_"}.get(directive.verb, directive.verb)
        made = getattr(receiver, method)(*self._arguments(directive))
        if directive.makes:
            self._funcs[directive.makes] = made

    def _stage(self, name: str, stage: int) -> Any:
        if name not in self._funcs:
            raise hl.HalideError(f"The schedule names {name}, which is not in the pipeline.")
        return self._funcs[name].update(stage - 1) if stage else self._funcs[name]

    def _arguments(self, directive: Directive) -> list[Any]:
        args = [*map(self._argument, directive.args)]
        match directive.verb, directive.args:
            case "rfactor", _:
                return [[*zip(args[::2], args[1::2], strict=True)]]
            case "in" | "clone_in", [_, _, *_]:
                return [args]
            case "prefetch", _:  # With any conversion, pybind would take an input for its Func.
                return [args[0], *map(hl.VarOrRVar, args[1:3]), hl.Expr(args[3]), args[4]]
            case "compute_with", [Func(name, stage), *_]:
                aligned = [*zip(args[2::2], args[3::2], strict=True)]
                return [self._stage(name, stage or 0), args[1], aligned]
            case _, [Func(_, int(stage)), _]:
                return [hl.LoopLevel(*args, stage)]
        return args

    def _argument(self, argument: Argument) -> Any:
        match argument:
            case Var(name, reduces):
                return hl.RVar(name) if reduces else hl.Var(name)
            case Func(name) if name in self._parameters and name not in self._funcs:
                buffer, self.has_stand_ins = self._parameters[name], True
                return hl.ImageParam(buffer.type(), buffer.dimensions(), name)
            case Func(name):
                return self._stage(name, 0)
            case Option(enum, name):
                return getattr(getattr(hl, enum), name)
            case Lanes(name, times):
                element = type_node(name)
                value_type = hl.Type(hl.TypeCode(element.code), element.bits, 1)
                return self._target.natural_vector_size(value_type) * times
            case Expr():
                return as_exprs([as_node(argument)], self._parameters)[0]
        return argument
