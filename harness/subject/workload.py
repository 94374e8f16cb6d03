"""Reads off the untraced code about how much work a run is, and how far each Func is unrolled."""

from __future__ import annotations

import re
from collections import ChainMap, Counter
from contextlib import suppress
from functools import cache, partial
from typing import Any

from harness.subject.expressions import Scope, Undecidable, evaluate
from harness.subject.statement import (
    CONDITION,
    LET,
    LOOP,
    Lowered,
    Statement,
    split_outside_brackets,
)

_ACCESS = re.compile(r"[\w$]\[")
_STORE = re.compile(r"(?:predicate \(.*\) )?([\w$]+)(?:\.0)?\[.*\] = ")


class Workload:
    """Each loop is taken to do throughout what it does in its middle iteration."""

    def __init__(self, lowered: Lowered, given: Scope) -> None:
        self.values = 0
        """Loaded or stored."""
        self.skipped_by_data: set[str] = set()
        """The Funcs whose Produce stands under a condition that loads."""
        self._bodies: dict[str, tuple[int, int]] = {}
        scope = ChainMap({lowered.plain(name): value for name, value in given.items()})
        self._loop_body(lowered.root, scope, 1)

    def copies(self, func: str) -> int | None:
        """How many times a Func's store is written out in the loop body that stores it most."""
        return self._bodies.get(func, (0, None))[1]

    def _loop_body(self, loop: Statement, scope: ChainMap[str, Any], runs: int) -> None:
        for func, copies in self._block(loop, scope, runs).items():
            self._bodies[func] = max(self._bodies.get(func, (0, 0)), (runs * copies, copies))

    def _block(self, block: Statement, scope: ChainMap[str, Any], runs: int) -> Counter[str]:
        stores, taken = Counter[str](), False
        for statement in block.body if runs > 0 else ():
            text = statement.text
            if loop := LOOP.fullmatch(text):
                name, first, extent = split_outside_brackets(loop[1], ", ")
                trips = int(_value(extent, scope, 1))
                middle = partial(_value, f"{first} + {trips // 2}", scope, 0)
                self._loop_body(statement, scope.new_child({name: cache(middle)}), runs * trips)
            elif condition := CONDITION.fullmatch(text):
                taken &= text.startswith("else")
                holds = _value(condition[2] or "1", scope, None)
                self.skipped_by_data.update(statement.produces() if holds is None else [])
                if not taken and (holds is None or holds):
                    taken = True
                    stores += self._block(statement, scope, runs)
            elif statement.body:
                stores += self._block(statement, scope, runs)
            elif not text.startswith("allocate "):
                self.values += runs * len(_ACCESS.findall(text)) * _lanes(text)
                stores.update(store[1] for store in [_STORE.match(text)] if store)
                if let := LET.match(text):
                    value = cache(partial(evaluate, text[let.end() :], scope))
                    scope = scope.new_child({let[1]: value})
        return stores


def _value(text: str, scope: Scope, otherwise: Any) -> Any:
    with suppress(Undecidable):
        return evaluate(text, scope)
    return otherwise


def _lanes(text: str) -> int:
    """Those of a line's first ramp, which are its last argument."""
    _, found, rest = text.partition("ramp(")
    arguments = split_outside_brackets(rest, ", ") if found else []
    lanes = re.match(r"\d+", arguments[2]) if len(arguments) > 2 else None
    return int(lanes[0]) if lanes else 1
