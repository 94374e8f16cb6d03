"""Reads off the untraced code about how much work a run is, and how far each Func is unrolled."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial

from harness.compiler.expressions import Scope, value_of
from harness.compiler.lowered import Lowered, Statement, Variables, split_outside_brackets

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
        self._loop_body(lowered.root, lowered.scope(given), 1)

    def copies(self, func: str) -> int | None:
        """How many times a Func's store is written out in the loop body that stores it most."""
        return self._bodies.get(func, (0, None))[1]

    def _loop_body(self, loop: Statement, scope: Variables, runs: int) -> None:
        for func, copies in self._block(loop, scope, runs).items():
            self._bodies[func] = max(self._bodies.get(func, (0, 0)), (runs * copies, copies))

    def _block(self, block: Statement, scope: Variables, runs: int) -> Counter[str]:
        stores, taken = Counter[str](), False
        for statement in block.body if runs > 0 else ():
            text = statement.text
            if loop := statement.loop:
                extent = value_of(loop.extent, scope)
                trips = 1 if extent is None else extent
                middle = (value_of(loop.first, scope) or 0) + trips // 2
                inner = scope.new_child({loop.name: partial(int, middle)})
                self._loop_body(statement, inner, runs * trips)
            elif statement.condition:
                taken &= statement.is_else
                holds = value_of(statement.condition, scope)
                if holds is None:
                    self.skipped_by_data.update(statement.produces())
                if not taken and holds != 0:
                    taken = True
                    stores += self._block(statement, scope, runs)
            elif statement.body:
                stores += self._block(statement, scope, runs)
            elif not statement.allocate:
                self.values += runs * len(_ACCESS.findall(text)) * _lanes(text)
                if store := _STORE.match(text):
                    stores[store[1]] += 1
                scope = statement.scope_after(scope)
        return stores


def _lanes(text: str) -> int:
    """Those of a line's first ramp, which are its last argument."""
    _, found, rest = text.partition("ramp(")
    arguments = split_outside_brackets(rest, ", ") if found else []
    lanes = re.match(r"\d+", arguments[2]) if len(arguments) > 2 else None
    return int(lanes[0]) if lanes else 1
