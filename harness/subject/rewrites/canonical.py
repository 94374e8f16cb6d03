"""Renames all that a pipeline names after its place in the pipeline.

Halide orders sibling Funcs and the operands of a sum by name, so only code that is lowered under
such names is the same after a renaming.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from harness.compiler import nodes
from harness.compiler.schema import Node

_VAR_FIELDS = ("var", "old", "outer", "inner", "at", "source", "aligned")
_BUFFER_FIELDS = ("param", "image", "buffer", "output_buffers")
_FUNC_FIELDS = ("func", "caller", "origin_name", "output_names")
_EXTERN_CALLS = range(nodes.EXTERN_CALL, nodes.FUNC_CALL)  # Plain, C++ and pure.
_HALIDES_OWN = re.compile(r"_?halide_\w+|\w+_f(16|32|64)")
_MESSAGE_CALL = "halide_error_requirement_failed"


class CanonicalNames:
    def __init__(self, pipeline: Node, inputs: Mapping[str, int]) -> None:
        """Inputs keep any numbers given, since `a - b` and `b - a` differ in nothing else."""
        self._pipeline, self._written = pipeline, {func.name: func for func in pipeline.funcs}
        self.funcs: dict[str, str] = {}
        self.inputs = dict(inputs)
        self.externs: set[str] = set()
        """The functions from outside the pipeline that the renamed parts call."""
        self._buffers = {name: "" for func in pipeline.funcs for name in func.output_buffers}
        self._embedded = {each.name for each in pipeline.buffers}
        self._entered: set[str] = set()
        self._stored = 0
        self._name_funcs()
        self._indices = {name: index for index, name in enumerate(self.funcs)}
        self._vars = _var_names([self._written[name] for name in self.funcs])

    def pipeline(self) -> Node:
        return self.renamed(self._pipeline.replace(funcs=[], func_names=[])).replace(
            funcs=[self.renamed(self._written[name], name) for name in self.funcs],
            func_names=[*self.funcs.values()],
        )

    def renamed(self, node: Node, func: str = "") -> Node:
        """Any part of this Func, or of none."""
        func = node.func if node.kind == "LoopLevel" else func
        if node.kind == "Let":
            names = self._vars.setdefault(func, {})
            names.setdefault(node.name, f"let{len(names):04}")
        fields = {
            field: [self._value(node, field, each, func) for each in value]
            if isinstance(value, list)
            else self._value(node, field, value, func)
            for field, value in node.fields().items()
        }
        if node.kind == "Call" and node.name == _MESSAGE_CALL:  # It quotes the condition.
            fields["args"][0] = nodes.string("")
        if node.kind == "Call" and node.call_type in _EXTERN_CALLS:
            self.externs |= set() if _HALIDES_OWN.fullmatch(node.name) else {node.name}
        elif node.kind == "Func" and node.extern_name:
            self.externs.add(node.extern_name)
        if node.kind == "StageSchedule":  # Lowering works these out again.
            fields["fused_pairs"] = []
        # Halide writes these in the order of their names.
        for field in fields.keys() & {"parameters", "external_parameters", "buffers"}:
            fields[field].sort(key=lambda each: each.name)
        if node.kind == "FuncSchedule":
            fields["wrappers"].sort(key=lambda each: each.caller)
        return Node(node.kind, **fields)

    def buffer(self, name: str) -> str:
        """For an input, a plain Buffer or a Func's Buffer. One that is new takes a free number."""
        if name in self._embedded and name not in self._buffers:
            self._buffers[name] = f"data{len(self._embedded & self._buffers.keys()):04}"
        elif name and name not in self._buffers:
            free = next(number for number in count() if number not in self.inputs.values())
            self._buffers[name] = f"in{self.inputs.setdefault(name, free):04}"
        return self._buffers.get(name, "")

    def _value(self, node: Node, field: str, value: Any, func: str) -> Any:
        if isinstance(value, Node):
            return self.renamed(value, func)
        if field == "func_index" and value >= 0:
            return self._indices[self._pipeline.func_names[value]]
        if not isinstance(value, str):
            return value
        if field in _VAR_FIELDS or (node.kind, field) in (("Func", "args"), ("Let", "name")):
            return self._var(value, func)
        if field in _BUFFER_FIELDS:
            return self.buffer(value)
        if field != "name":
            return self.funcs.get(value, value) if field in _FUNC_FIELDS else value
        if buffer := getattr(node, "param", "") or getattr(node, "image", ""):
            return self.buffer(buffer) + value.removeprefix(buffer)  # As in `src.extent.0`.
        if node.kind == "Variable":
            return self._var(value, func)
        if node.kind == "Call" and not nodes.is_load(node):
            return value
        return self.buffer(value) if hasattr(node, "dimensions") else self.funcs.get(value, value)

    def _var(self, name: str, func: str) -> str:
        names = self._vars.get(func, {})
        return ".".join(names.get(part, part) for part in name.split("."))

    def _name_funcs(self) -> None:
        """Producers first. Wrappers come last, as their callers must have names to sort by."""
        for name in self._pipeline.output_names:
            self._enter(self._written[name])
        while waiting := [
            (self.funcs[name], self.funcs.get(each.caller, ""), each.func_index)
            for name in self.funcs
            for each in self._written[name].schedule.wrappers
            if self._pipeline.func_names[each.func_index] not in self.funcs
        ]:
            self._enter(self._pipeline.funcs[min(waiting)[2]])

    def _enter(self, func: Node) -> None:
        """An inlined Func takes no number from the stored ones, so that it can come and go."""
        if func.name in self._entered:
            return
        self._entered.add(func.name)
        for use in _uses(func):
            if isinstance(use, str):
                self.buffer(use)
            else:
                self._enter(self._pipeline.funcs[use])
        is_output = func.name in self._pipeline.output_names
        stored = bool(is_output or func.updates or func.schedule.compute_level.var)
        name = f"f{self._stored:04}" + ("stored" if stored else f"inlined{len(self.funcs):04}x")
        self._stored += stored
        self.funcs[func.name] = name
        for element, buffer in enumerate(func.output_buffers):
            self._buffers[buffer] = f"{name}.{element}" if func.output_buffers[1:] else name


def _uses(func: Node) -> Iterator[int | str]:
    """The index of each Func that it calls, and the name of each input, in order.

    A `let` counts where it is first used, as the expression would that Halide made it from.
    """
    lets: dict[str, Node] = {}
    waiting: list[Any] = [func.schedule.replace(wrappers=[]), *func.extern_arguments[::-1]]
    waiting += nodes.definitions(func)[::-1]
    while waiting:
        part = waiting.pop()
        if not isinstance(part, Node):
            yield part
        elif part.kind == "Let":
            lets[part.name] = part.value
            waiting.append(part.body)
        elif part.kind == "Variable" and part.name in lets:
            waiting.append(lets.pop(part.name))
        else:
            if getattr(part, "func_index", -1) >= 0:
                waiting.append(part.func_index)
            waiting += [getattr(part, field, "") for field in ("param", "image", "buffer")]
            for value in reversed(part.fields().values()):
                values = value[::-1] if isinstance(value, list) else [value]
                waiting += [each for each in values if isinstance(each, Node)]


def _var_names(funcs: list[Node]) -> dict[str, dict[str, str]]:
    """For each Func, by the parts of Halide's dotted names. Fused loops must have one name."""
    levels = [(f, s.fuse_level.level) for f in funcs for s in nodes.stage_schedules(f)]
    fused = {name for func, level in levels if level.var for name in (func.name, level.func)}
    shared: dict[str, str] = {}
    tables = {func.name: shared if func.name in fused else {} for func in funcs}
    for func in funcs:
        names = tables[func.name]
        for var, origin, suffix in _vars_of(func):
            for part in var.split("."):
                name = names.get(origin.rpartition(".")[2], f"v{len(names):04}") + suffix
                while part not in names and name in names.values():
                    name += "z"
                names.setdefault(part, name)
    return tables


def _vars_of(func: Node) -> Iterator[tuple[str, str, str]]:
    """Each variable, the one that it is named after if any, and what it adds to that name."""
    yield from ((var, "", "") for var in func.args)
    schedules = [*nodes.stage_schedules(func)]
    yield from ((rvar.var, "", "") for each in schedules for rvar in each.rvars)
    for split in (split for each in schedules for split in each.splits):
        if nodes.SPLIT_KINDS[split.split_type] == "fuse":
            yield split.old, split.inner, "c"
        else:
            yield split.outer, split.old, "a"
            yield split.inner or split.outer, split.old, "b"
