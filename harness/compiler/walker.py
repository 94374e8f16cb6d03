"""Runs the lowered code's loops and branches for a given size, with no loads or stores.

A loop's variable is a numpy axis, so all its iterations go at once. Only the axes that a bound or
a condition depends on take any room, and conditions on different axes are never multiplied out.
"""

from __future__ import annotations

import operator
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from harness.compiler.expressions import Scope, Undecidable, Values, fits, has_lanes, steps
from harness.compiler.tree import Branch, Call, Expr, For, If, Load, Produce, Statement, resolved


class _Axis(NamedTuple):
    loop: For
    extents: Any
    """For each iteration of the loops around it."""
    length: int


@dataclass(frozen=True)
class Place:
    """A point in the code, with all the iterations that reach it."""

    values: Values
    axes: tuple[_Axis, ...] = ()
    """Outermost first."""
    conditions: tuple[Any, ...] = ()
    mask: Any = True
    """The lanes of a vector that are live."""
    producing: str = ""
    """The Func of the innermost Produce."""
    certain: bool = True
    """Otherwise data decides whether it is reached, and it is taken to be."""
    bounded: bool = True
    """Otherwise data decides a loop's extent, and the loop is taken to run once."""
    _times_within: dict[int, Any] = field(default_factory=dict, init=False)

    @staticmethod
    def start(given: Scope) -> Place:
        """`given` has the scalar inputs, and the mins, extents and strides of all Buffers."""
        return Place(Values(given))

    @property
    def loops(self) -> list[For]:
        return [axis.loop for axis in self.axes]

    @cached_property
    def times(self) -> int:
        """How often it is reached."""
        return int(np.asarray(self.reduced(1, np.add)).item())

    def total(self, amounts: Any) -> int:
        """The sum of an amount that may differ from one iteration to the next."""
        if np.size(amounts) == 1:
            return int(np.asarray(amounts).item()) * self.times
        return int(np.asarray(self.reduced(amounts, np.add)).item())

    def total_within(self, depth: int, amounts: Any) -> Any:
        """Such a sum for each iteration of the loop at a depth, and of those around it."""
        if np.size(amounts) > 1:
            return self.reduced(amounts, np.add, kept=range(depth + 1))
        if depth not in self._times_within:
            self._times_within[depth] = self.reduced(1, np.add, kept=range(depth + 1))
        return np.asarray(amounts).item() * self._times_within[depth]

    def most(self, amounts: Any) -> int:
        """The largest of such an amount, and at least 0."""
        if np.size(amounts) == 1:
            return max(int(np.asarray(amounts).item()), 0) if self.times else 0
        return int(np.asarray(self.reduced(np.maximum(amounts, 0), np.maximum)).item())

    def reduced(self, amounts: Any, combine: np.ufunc, kept: Container[int] = ()) -> Any:
        """Combine an amount over all the loops but those at the `kept` depths, innermost first."""
        factors = [amounts, *self.conditions]
        for depth in reversed(range(len(self.axes))):
            _, extents, length = self.axes[depth]
            along = [each for each in factors if varies(each, depth)]
            if depth in kept:
                factors += [steps(_shape(length, depth)) < extents] if np.size(extents) > 1 else []
            elif along:
                factors = [each for each in factors if not varies(each, depth)]
                product = _product([*along, steps(_shape(length, depth)) < extents])
                factors.append(combine.reduce(product, -2 - depth, "i8", keepdims=True))
            else:
                factors.append(extents if combine is np.add else extents > 0)
        # Python's own integers cannot overflow.
        return _product([np.asarray(f).item() if np.size(f) == 1 else f for f in factors])

    def live(self, lanes: int) -> Any:
        """How many lanes of a vector are live, in each iteration."""
        if has_lanes(self.mask):
            return self.mask.sum(-1, keepdims=True) if self.mask.shape[-1] == lanes else lanes
        return self.mask * lanes

    def where(self, condition: Expr | None, holds: bool = True) -> Place:
        """The iterations, or a vector's lanes, in which a condition holds or does not."""
        if condition is None:
            return self
        condition = resolved(condition)
        if isinstance(condition, Call) and condition.name == ("&&" if holds else "||"):
            return self.where(condition.args[0], holds).where(condition.args[1], holds)
        try:
            chosen = np.equal(self.values.of(condition), holds)
            if np.all(chosen):
                return self
            if has_lanes(chosen):
                return replace(self, mask=_product([self.mask, chosen]))
            narrowed = replace(self, conditions=(*self.conditions, chosen))
            _ = narrowed.times  # Two conditions may be too much to combine.
        except Undecidable:
            return replace(self, certain=False)
        return narrowed

    def evaluates(self, statement: Statement) -> Iterator[tuple[Expr, Place]]:
        """Each load and call of a statement's own, with the place where it is evaluated. A
        `select` evaluates both its sides, and an `if_then_else` does not.
        """
        waiting, rest = [(each, self) for each in statement.expressions], self
        for branch in statement.body if isinstance(statement, If) else ():
            for condition in branch.expressions:
                waiting.append((condition, rest))
                rest = rest.where(condition, holds=False)
        while waiting:
            part, place = waiting.pop()
            if isinstance(part, Load | Call):
                yield part, place.where(part.predicate) if isinstance(part, Load) else place
            if isinstance(part, Call) and part.name.startswith("if_then_else"):
                condition, *sides = part.args
                places = (place.where(condition, holds) for holds in (True, False))
                waiting += [(condition, place), *zip(sides, places, strict=False)]
            else:
                waiting += [(each, place) for each in part.args if each.args]

    def enter(self, statement: Statement) -> Iterator[tuple[Statement, Place]]:
        """The blocks that a statement runs, each with the place inside it."""
        if isinstance(statement, If):
            yield from self._branches(statement)
        elif isinstance(statement, For):
            inside = self._loop(statement)
            if inside.axes[-1].length:
                yield statement, inside
        elif isinstance(statement, Produce):
            yield statement, replace(self, producing=statement.name)
        elif statement.body:
            yield statement, self

    def walk(self, block: Statement) -> Iterator[tuple[Statement, Place]]:
        """Each statement in a block that is reached, at any depth, with the place before it."""
        for statement in block.body:
            yield statement, self
            for inner, inside in self.enter(statement):
                yield from inside.walk(inner)

    def _branches(self, choice: If) -> Iterator[tuple[Statement, Place]]:
        rest = self
        for branch in choice.body:
            assert isinstance(branch, Branch)
            taken = rest.where(branch.condition)
            if taken.times:
                yield branch, taken
            if branch is not choice.body[-1]:
                rest = rest.where(branch.condition, holds=False)

    def _loop(self, loop: For) -> Place:
        try:
            extents = np.maximum(self.values.of(loop.extent), 0)
        except Undecidable:
            axes = (*self.axes, _Axis(loop, 1, 1))
            return replace(self, axes=axes, certain=False, bounded=False)
        length, depth = self.most(extents), len(self.axes)
        self.values.loops[loop.variable] = loop.first, _shape(length, depth)
        return replace(self, axes=(*self.axes, _Axis(loop, extents, length)))


def _shape(length: int, depth: int) -> tuple[int, ...]:
    """The last axis is left for a vector's lanes."""
    return length, *[1] * (depth + 1)


def _product(factors: list[Any]) -> Any:
    if not fits(*(each.shape for each in factors if isinstance(each, np.ndarray))):
        raise Undecidable
    return reduce(operator.mul, factors)


def varies(factor: Any, depth: int) -> bool:
    return np.ndim(factor) > depth + 1 and np.shape(factor)[-2 - depth] > 1
