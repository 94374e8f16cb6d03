"""Spells out a pipeline's algorithm, with every type and constant exact."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import halide as hl
import numpy as np

from harness import wording
from harness.compiler import nodes
from harness.compiler.expressions import text_of
from harness.compiler.schema import Node
from harness.schedule.description import Definition
from harness.schedule.names import Names, input_of
from harness.subject.identity import digest_of
from harness.subject.reading import extern_source
from harness.subject.rewrites.canonical import CanonicalNames
from harness.subject.schedule_reading import type_name
from harness.subject.subject import Subject

_SIGNS = {
    **{"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Mod": "%", "And": "&&", "Or": "||"},
    **{"EQ": "==", "NE": "!=", "LT": "<", "LE": "<=", "GT": ">", "GE": ">="},
}


def read_algorithm(subject: Subject, names: Names, canonical: CanonicalNames) -> list[Definition]:
    """Inputs first, and then producers. Wrappers belong to the schedule."""
    pipeline, listed = subject.pipeline, {func.name for func in subject.funcs}
    funcs = {func.name: func for func in pipeline.funcs}
    wrappers = {
        pipeline.func_names[w.func_index] for f in funcs.values() for w in f.schedule.wrappers
    }
    passing = {
        name: func.init_def.values[0].name
        for name, func in funcs.items()
        if name not in wrappers and (name not in listed or input_of(name) in subject.inputs)
        if func.init_def.values and nodes.is_load(func.init_def.values[0])
    }
    found = [
        Definition(
            names.shown(name), [_input(each, names)], [], digest_of(number, _input(each, None))
        )
        for name, number in sorted(canonical.inputs.items(), key=lambda pair: pair[1])
        if (each := subject.inputs.get(name))
    ]
    parts = [(each.name, each) for each in pipeline.buffers]
    parts += [(n, funcs[n]) for n in canonical.funcs if n not in wrappers and n not in passing]
    parts += [("the requirements", pipeline)] if pipeline.requirements else []
    for name, part in parts:
        shown, bare = _Speller(pipeline, passing, names), _Speller(pipeline, passing, None)
        lines, uses = [*shown.lines(part)], [*map(names.shown, shown.uses)]
        exact = digest_of([*bare.lines(part)], getattr(part, "data", b""))
        found.append(Definition(names.shown(name), lines, uses, exact))
    return found


def _input(parameter: hl.Parameter, names: Names | None) -> str:
    start = f"{names.shown(parameter.name()) if names else ''}: {parameter.type()} input"
    if parameter.is_buffer():
        return f"{start} of {wording.plural(parameter.dimensions(), 'dimension')}"
    limits = {"from": parameter.min_value(), "to": parameter.max_value()}
    return " ".join([start, *(f"{w} {text_of(at)}" for w, at in limits.items() if at.defined())])


class _Speller:
    """With no names, it numbers all that has one."""

    def __init__(self, pipeline: Node, passing: Mapping[str, str], names: Names | None) -> None:
        self._pipeline, self._passing, self._names = pipeline, passing, names
        self.uses: dict[str, int] = {}
        self._vars: dict[str, int] = {}
        self._lets: dict[str, int] = {}

    def lines(self, part: Node) -> Iterator[str]:
        if part.kind == "Pipeline":
            yield from (f"require {self._text(each.condition)}" for each in part.requirements)
        elif part.kind == "Buffer":
            box = ", ".join(f"{dim.min}..{dim.min + dim.extent - 1}" for dim in part.dims)
            yield f"{self._func(part.name)}: {type_name(part.type)} Buffer over {box}"
        elif part.extern_name:
            given = (self._extern_argument(each) for each in part.extern_arguments)
            yield f"{self._func(part.name)} = extern {part.extern_name}({', '.join(given)})"
        else:
            yield from (self._stage(part.name, each) for each in nodes.definitions(part))

    def _extern_argument(self, argument: Node) -> str:
        source = extern_source(argument, self._pipeline)
        return self._func(source) if source else self._text(argument.expr)

    def _stage(self, func: str, stage: Node) -> str:
        line = f"{self._func(func)}({self._list(stage.args)}) = {self._list(stage.values)}"
        for rvar in stage.schedule.rvars:
            line += f" for {self._var(rvar.var)} in RDom({self._list([rvar.min, rvar.extent])})"
        return line if stage.predicate.constant else f"{line} where {self._text(stage.predicate)}"

    def _list(self, expressions: list[Node]) -> str:
        return ", ".join(map(self._text, expressions))

    def _text(self, node: Node, is_operand: bool = False) -> str:
        operands = [*node.operands().values()]
        if node.kind in _SIGNS:
            text = f" {_SIGNS[node.kind]} ".join(self._text(each, True) for each in operands)
            return f"({text})" if is_operand else text
        if node.kind == "Let":
            name = f"t{self._lets.setdefault(node.name, len(self._lets))}"
            return f"(let {name} = {self._text(node.value)} in {self._text(node.body)})"
        if node.kind == "Variable" and (buffer := node.param or node.image):
            return f"{self._func(buffer)}{node.name.removeprefix(buffer)}"
        if node.kind == "Variable":
            return f"t{self._lets[node.name]}" if node.name in self._lets else self._var(node.name)
        if nodes.is_load(node):
            element = f"[{node.value_index}]" if node.value_index else ""
            return f"{self._func(node.name)}({self._list(node.args)}){element}"
        if node.kind == "Call":
            is_message = node.name.startswith("halide_error")
            return "..." if is_message else f"{node.name}({self._list(node.args)})"
        if node.kind.endswith("Imm"):
            return _literal(node)
        function = type_name(node.type) if node.kind == "Cast" else node.kind.lower()
        to = f"<{type_name(node.type)}>" if node.kind == "Reinterpret" else ""
        return f"{function}{to}({self._list(operands)})"

    def _func(self, name: str) -> str:
        while name in self._passing:
            name = self._passing[name]
        number = self.uses.setdefault(name, len(self.uses))
        return self._names.shown(name) if self._names else f"f{number}"

    def _var(self, name: str) -> str:
        number = self._vars.setdefault(name, len(self._vars))
        return self._names.shown_var(name) if self._names else f"v{number}"


def _literal(node: Node) -> str:
    if node.kind == "StringImm" or type_name(node.type) == "int32":
        return repr(node.value)
    if type_name(node.type) == "float32":
        return f"{np.float32(node.value)!s}f"
    return f"{type_name(node.type)}({node.value!r})"
