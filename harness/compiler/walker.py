"""Runs the lowered code's loops and branches for a given size, with no loads or stores.

A loop's variable is a numpy axis, so all its iterations go at once. Only the axes that a bound or
a condition depends on take any room, and conditions on different axes are never multiplied out.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from harness.compiler.expressions import Scope, Undecidable, Values
from harness.compiler.tree import Branch, Call, Expr, For, If, Produce, Statement, resolved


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
    producing: str = ""
    """The Func of the innermost Produce."""
    certain: bool = True
    """Otherwise data decides whether it is reached, and it is taken to be."""
    bounded: bool = True
    """Otherwise data decides a loop's extent, and the loop is taken to run once."""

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
        return self.total(1)

    def total(self, amounts: Any) -> int:
        """The sum of an amount that may differ from one iteration to the next."""
        return int(np.asarray(self.reduced(amounts, np.add)).item())

    def most(self, amounts: Any) -> int:
        """The largest of such an amount, and at least 0."""
        return int(np.asarray(self.reduced(np.maximum(amounts, 0), np.maximum)).item())

    def reduced(self, amounts: Any, combine: np.ufunc, kept: int = 0) -> Any:
        """Combine an amount over all but the `kept` outermost loops, innermost first."""
        factors = [amounts, *self.conditions]
        for depth in reversed(range(kept, len(self.axes))):
            _, extents, length = self.axes[depth]
            along = [each for each in factors if _varies(each, depth)]
            factors = [each for each in factors if not _varies(each, depth)]
            if along:
                product = reduce(np.multiply, along, _indices(length, depth) < extents)
                factors.append(combine.reduce(product, -2 - depth, "i8", keepdims=True))
            else:
                factors.append(extents if combine is np.add else extents > 0)
        # As Python's own integers, which cannot overflow.
        return math.prod(np.asarray(f).item() if np.size(f) == 1 else f for f in factors)

    def where(self, condition: Expr | None, holds: bool = True) -> Place:
        """The iterations in which a scalar condition holds, or in which it does not."""
        if condition is None:
            return self
        condition = resolved(condition)
        if isinstance(condition, Call) and condition.name == ("&&" if holds else "||"):
            return self.where(condition.args[0], holds).where(condition.args[1], holds)
        try:
            return self.only(np.equal(self.values.of(condition), holds))
        except Undecidable:
            return replace(self, certain=False)

    def only(self, chosen: Any) -> Place:
        return self if np.all(chosen) else replace(self, conditions=(*self.conditions, chosen))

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
        self.values.loops[loop.variable] = loop.first, partial(_indices, length, depth)
        return replace(self, axes=(*self.axes, _Axis(loop, extents, length)))


def _indices(length: int, depth: int) -> Any:
    """The last axis is left for a vector's lanes."""
    return np.arange(length).reshape(length, *[1] * (depth + 1))


def _varies(factor: Any, depth: int) -> bool:
    return np.ndim(factor) > depth + 1 and np.shape(factor)[-2 - depth] > 1
