"""Pastes inlined Funcs into their callers as Halide does, to count how often each is computed.

Halide then merges equal calls, so a 3x3 stencil of a 3x3 stencil takes 25 points, and not 81.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from harness.subject.calling import Call, Index, Opaque, Term, calls_in, index_of
from harness.subject.serialized import Node
from harness.trace.notes import FuncNote

_MOST_CALLS = 100_000


class Definitions(NamedTuple):
    """A pipeline's Funcs, and the wrapper that each caller reaches a Func through."""

    notes: Mapping[str, FuncNote]
    stages: Mapping[str, list[Node]]
    wrappers: Mapping[tuple[str, str], str]


def note_inlining(defined: Definitions, stored: Iterable[FuncNote]) -> None:
    """Fill in the `evaluations` and `most_loads` of stored Funcs, and others' `may_repeat`."""
    paster, notes = _Paster(defined), defined.notes
    uses: Counter[tuple[str, int]] = Counter()
    for note in stored:
        for stage, definition in enumerate(defined.stages[note.name]):
            roots = [*definition.expressions("values"), *definition.expressions("args")]
            tested = paster.paste(note.name, [definition.expression("predicate")])
            calls = paster.paste(note.name, roots) | tested
            inlined = [call for call in calls if notes[call.func].inlined]
            counts: dict[str, int | None] = {**Counter(call.func for call in inlined)}
            # The trace does not count the iterations that a `where` turned down.
            counts |= {call.func: None for call in tested if call.func in counts}
            if len(calls) > _MOST_CALLS:
                counts = dict.fromkeys(counts)
            note.evaluations.append(dict(sorted(counts.items())))
            if tested:
                note.most_loads = max(note.most_loads, len(calls) - len(inlined))
            for call in inlined:
                uses[call.func, call.element] += 1
                again = stage > 0 or uses[call.func, call.element] > 1
                notes[call.func].may_repeat |= again or not call.is_one_to_one(note.args)


class _Paster:
    def __init__(self, defined: Definitions) -> None:
        self._defined = defined
        self._bodies: dict[tuple[str, int], list[Call]] = {}
        self._numbers: dict[tuple[int, tuple[Index, ...]], int] = {}

    def paste(self, caller: str, expressions: list[Node]) -> set[Call]:
        """The distinct calls behind these expressions, in terms of the caller's own Vars."""
        found: set[Call] = set()
        waiting = [call for each in expressions for call in self._calls(caller, each)]
        while waiting and len(found) <= _MOST_CALLS:
            call = waiting.pop()
            if call not in found:
                found.add(call)
                waiting += self._inside(call) if self._defined.notes[call.func].inlined else ()
        return found

    def _calls(self, caller: str, expression: Node) -> list[Call]:
        calls = []
        for call in calls_in(expression):
            callee, passed = call.func, {call.func}
            while self._defined.wrappers.get((caller, callee), callee) not in passed:
                callee = self._defined.wrappers[caller, callee]
                passed.add(callee)
            calls.append(call._replace(func=callee))
        return calls

    def _inside(self, call: Call) -> list[Call]:
        key = call.func, call.element
        if key not in self._bodies:
            value = self._defined.stages[call.func][0].expressions("values")[call.element]
            self._bodies[key] = self._calls(call.func, value)
        scope = dict(zip(self._defined.notes[call.func].args, call.indices, strict=True))
        return [
            inner._replace(indices=tuple(self._substitute(each, scope) for each in inner.indices))
            for inner in self._bodies[key]
        ]

    def _substitute(self, index: Index, scope: dict[str, Index]) -> Index:
        parts: list[tuple[Term, int]] = []
        for term, factor in index:
            if isinstance(term, Opaque):
                inputs = tuple(scope[name] for name in term.variables if name in scope)
                number = self._numbers.setdefault((term.number, inputs), -1 - len(self._numbers))
                parts.append((Opaque(number, ()), factor))
            elif isinstance(term, str) and term in scope:
                parts += [(inner, factor * own) for inner, own in scope[term]]
            else:
                parts.append((term, factor))
        return index_of(parts)
