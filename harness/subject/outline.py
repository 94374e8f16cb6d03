"""The lowered statement with its arithmetic left out: loops, branches, allocations and stores."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from harness.compiler.lowered import Lowered, Statement, split_outside_brackets

_LOOP_NAME = re.compile(r"(\S+?)\.s(\d+)\.(\S+)")
_STORE = re.compile(r"([^\s.\[]+)(?:\.\d+)?\[(.*?)\] = .*")
_BLOCK = re.compile(r"(else if|if|else|fork|acquire|atomic)\b")
_Lines = tuple[str, ...]


class Outline:
    def __init__(
        self, lowered: Lowered, names: Mapping[str, str], loops: Mapping[str, Mapping[str, str]]
    ) -> None:
        """`names` and `loops` have what to call each Func, and each of its variables."""
        self._names = {lowered.plain(name): shown for name, shown in names.items()}
        self._loops = {
            (lowered.plain(func), lowered.plain(var)): shown
            for func, variables in loops.items()
            for var, shown in variables.items()
        }
        self.lines = [*self._block(lowered.root)]

    def _block(self, block: Statement) -> Iterator[str]:
        """Unrolling leaves copies in a row, which are given once with their number."""
        for (head, *body), copies in groupby(self._parts(block)):
            number = len([*copies])
            yield f"{number} times: {head}" if number > 1 else head
            yield from body

    def _parts(self, block: Statement) -> Iterator[_Lines]:
        for statement in block.body:
            if not statement.body:
                yield from ((line,) for line in self._line(statement))
            elif head := self._head(statement):
                if body := [f"  {line}" for line in self._block(statement)]:
                    yield head, *body
            else:
                yield from self._parts(statement)

    def _head(self, statement: Statement) -> str | None:
        word, _, rest = statement.text.partition(" ")
        if word == "produce":
            return f"produce {self._names.get(rest, '?')}"
        if (loop := statement.loop) and (parts := _LOOP_NAME.fullmatch(loop.name)):
            func, stage, var = parts.groups()
            # Lowering marks the loops that it shifts, slides or fuses.
            var = re.sub(r"\bfused\.|(\.\$n\w*|\.rebased|\.(block|thread)_id_\w)+$", "", var)
            update = f".update({int(stage) - 1})" if int(stage) else ""
            name = f"{self._names.get(func, '?')}{update}.{self._loops.get((func, var), '?')}"
            return f"{loop.kind} {name}" + (f" in {loop.extent}" if loop.extent.isdecimal() else "")
        block = _BLOCK.match(statement.text)
        return block[1] if block else None

    def _line(self, statement: Statement) -> Iterator[str]:
        text, allocate = statement.text, statement.allocate
        own = re.fullmatch(r"([^.]+)(\.\d+|)", allocate.name) if allocate else None
        if allocate and own and own[1] in self._names:
            extents = split_outside_brackets(allocate.product, " * ")
            size = [each if re.fullmatch(r"[\d (*+)]+", each) else "?" for each in extents if each]
            name, contents = self._names[own[1]] + own[2], " * ".join([allocate.type, *size])
            memory = f" in {allocate.memory}" if allocate.memory else ""
            yield f"allocate {name}[{contents}]{memory}"
        elif (store := _STORE.fullmatch(text)) and store[1] in self._names:
            yield f"store {self._names[store[1]]}{_lanes(store[2])}"
        elif text.startswith("predicate ("):
            yield "predicate"
        elif prefetch := re.search(r"\bprefetch\((?:\(void \*\))?([^\s,.]+)", text):
            yield f"prefetch {self._names.get(prefetch[1], '?')}"


def _lanes(index: str) -> str:
    if not (ramp := re.fullmatch(r"ramp\((.*, \d+)\)", index.partition(" aligned(")[0])):
        return ", a scattered vector" if "ramp(" in index else ""
    *_, stride, lanes = split_outside_brackets(ramp[1], ", ")
    return f", {lanes} lanes" + ("" if stride == "1" else ", strided")
