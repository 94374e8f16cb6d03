"""The lowered statement with its arithmetic left out: loops, branches, allocations and stores."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from harness.compiler import nodes, tree
from harness.compiler.lowered import Lowered
from harness.compiler.schema import Node
from harness.compiler.tree import Call, Expr, Statement, integer_of
from harness.schedule.names import AXES, Names, is_numbered

_LOOP_NAME = re.compile(r"(.+?)\.s(\d+)\.(.+)")
_WORDS = {tree.Task: "fork", tree.Acquire: "acquire", tree.Atomic: "atomic"}
_Lines = tuple[str, ...]


class Outline:
    def __init__(self, lowered: Lowered, pipeline: Node, names: Names) -> None:
        self._names = {name: each.shown for name, each in names.funcs.items()}
        self._loops = {func.name: _loop_names(func) for func in pipeline.funcs}
        self.lines = [*self._block(lowered.root)]

    def _block(self, block: Statement) -> Iterator[str]:
        """Unrolling leaves copies in a row, which are given once with their number."""
        for (head, *body), copies in groupby(self._parts(block)):
            number = len([*copies])
            yield f"{number} times: {head}" if number > 1 else head
            yield from body

    def _parts(self, block: Statement) -> Iterator[_Lines]:
        for statement in block.body:
            if isinstance(statement, tree.Allocate | tree.Store | tree.Let | tree.Evaluate):
                yield from ((line,) for line in self._line(statement))
            elif head := self._head(statement, block):
                if body := [f"  {line}" for line in self._block(statement)]:
                    yield head, *body
            else:
                yield from self._parts(statement)

    def _head(self, statement: Statement, parent: Statement) -> str | None:
        match statement:
            case tree.Produce(name=name):
                return f"produce {self._names.get(name, '?')}"
            case tree.For() if parts := _LOOP_NAME.fullmatch(statement.name):
                func, stage, var = parts.groups()
                # Lowering marks the loops that it shifts, slides or fuses.
                var = re.sub(r"\bfused\.|(\.\$n\w*|\.rebased|\.(block|thread)_id_\w)+$", "", var)
                update = f".update({int(stage) - 1})" if int(stage) else ""
                shown = self._loops.get(func, {}).get(var, "?")
                extent = integer_of(statement.extent)
                name = f"{statement.kind} {self._names.get(func, '?')}{update}.{shown}"
                return name if extent is None else f"{name} in {extent}"
            case tree.Branch(condition=condition):
                return "if" if statement is parent.body[0] else "else if" if condition else "else"
        return _WORDS.get(type(statement))

    def _line(self, statement: Statement) -> Iterator[str]:
        func, _ = tree.func_and_element(getattr(statement, "name", "")) or ("", 0)
        if isinstance(statement, tree.Allocate) and func in self._names:
            name = self._names[func] + statement.name.removeprefix(func)
            memory = f" in {statement.memory}" if statement.memory else ""
            yield f"allocate {name}[{_contents(statement)}]{memory}"
        elif isinstance(statement, tree.Store):
            if statement.predicate:
                yield "predicate"
            if func in self._names and not isinstance(statement.value, tree.LetIn):
                yield f"store {self._names[func]}{_lanes(statement.index)}"
        elif isinstance(statement, tree.Evaluate):
            for call in _calls(statement.value, "prefetch")[:1]:
                fetched = getattr(call.args[0], "name", "").partition(".")[0]
                yield f"prefetch {self._names.get(fetched, '?')}"


def _calls(expression: Expr, name: str) -> list[Call]:
    return [part for part in expression.walk() if isinstance(part, Call) and part.name == name]


def _contents(allocate: tree.Allocate) -> str:
    sizes = ["?" if each is None else str(each) for each in map(integer_of, allocate.extents)]
    if allocate.padding:
        sizes = ["?" if "?" in sizes else f"({' * '.join(sizes)} + {allocate.padding})"]
    return " * ".join([str(allocate.type), *sizes])


def _lanes(index: Expr) -> str:
    ramps = _calls(index, "ramp")
    if index not in ramps:
        return ", a scattered vector" if ramps else ""
    return f", {index.type.lanes} lanes" + ("" if integer_of(index.args[1]) == 1 else ", strided")


def _loop_names(func: Node) -> dict[str, str]:
    """By Halide's whole name, such as `x.xi`. An unnamed one is called after how it came about."""
    names: dict[str, str] = {nodes.OUTERMOST: "outermost"}

    def name(var: str, origin: str) -> None:
        own, _, axis = var.rpartition(".")[2].partition("$")
        written = f"{own}.{axis}" if axis in AXES else own
        names.setdefault(var, origin if is_numbered(own) else written)

    for axis, var in enumerate(func.args):
        name(var, f"dim{axis}")
    for schedule in nodes.stage_schedules(func):
        for axis, rvar in enumerate(schedule.rvars):
            name(rvar.var, f"r{axis}")
        for split in schedule.splits:
            kind = nodes.SPLIT_KINDS[split.split_type]
            if kind == "fuse":
                name(split.old, f"{names.get(split.inner)}_with_{names.get(split.outer)}")
            elif kind == "rename":
                name(split.outer, names.get(split.old, "renamed"))
            else:
                name(split.outer, f"{names.get(split.old)}_outer")
                name(split.inner, f"{names.get(split.old)}_inner")
        for position, dim in enumerate(schedule.dims):
            name(dim.var, f"loop{position}")
    return names
