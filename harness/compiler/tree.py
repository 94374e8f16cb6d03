"""The lowered code as typed nodes. Each node is equal only to itself, so it can be a key."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

STACK_LIMIT = 16 << 10  # Halide puts a larger allocation on the heap, unless it is in Register.


class Type(NamedTuple):
    code: str
    """int, uint, float, bfloat or handle."""
    bits: int
    lanes: int = 1

    @property
    def bytes(self) -> int:
        """Of one lane."""
        return (self.bits + 7) // 8

    def with_lanes(self, lanes: int) -> Type:
        return Type(self.code, self.bits, lanes)

    def __str__(self) -> str:
        return f"{self.code}{self.bits}" + (f"x{self.lanes}" if self.lanes > 1 else "")


@dataclass(eq=False, slots=True)
class Expr:
    type: Type
    args: Sequence[Expr]

    def walk(self) -> Iterator[Expr]:
        """This and all that is written inside it, from left to right."""
        waiting = [self]
        while waiting:
            part = waiting.pop()
            yield part
            waiting += reversed(part.args)


@dataclass(eq=False, slots=True)
class Constant(Expr):
    value: int | float | str
    """A float has only the six decimals that Halide prints. A string keeps its quotes."""


@dataclass(eq=False, slots=True)
class Variable(Expr):
    """All uses of one `let`, loop or parameter share one of these."""

    name: str
    value: Expr | None = None
    """What a `let` binds it to."""


@dataclass(eq=False, slots=True)
class Call(Expr):
    """An operator such as `+`, `cast`, `reinterpret`, `ramp`, `broadcast`, or any function."""

    name: str


@dataclass(eq=False, slots=True)
class Load(Expr):
    """Its arguments are an index, and then any predicate."""

    name: str
    alignment: str = ""

    @property
    def index(self) -> Expr:
        return self.args[0]

    @property
    def predicate(self) -> Expr | None:
        return self.args[1] if len(self.args) > 1 else None


class LetIn(Expr):
    """Its arguments are a variable's value, and the expression that uses it."""


@dataclass(eq=False)
class Statement:
    body: list[Statement] = field(default_factory=list, kw_only=True)

    @property
    def expressions(self) -> list[Expr]:
        """Its own, and not those of its body."""
        held = (value for name, value in vars(self).items() if name not in ("body", "variable"))
        parts = (part for each in held for part in (each if isinstance(each, list) else [each]))
        return [part for part in parts if isinstance(part, Expr)]

    def walk(self) -> Iterator[Statement]:
        yield self
        for inner in self.body:
            yield from inner.walk()


@dataclass(eq=False)
class Let(Statement):
    value: Expr
    """Its uses reach it through their Variable."""


@dataclass(eq=False)
class Evaluate(Statement):
    value: Expr


@dataclass(eq=False)
class Store(Statement):
    name: str
    index: Expr
    value: Expr
    predicate: Expr | None = None
    alignment: str = ""


@dataclass(eq=False)
class Allocate(Statement):
    """It lasts until its Free."""

    name: str
    type: Type
    extents: list[Expr]
    padding: int
    memory: str | None
    """Halide's MemoryType, unless that is Auto."""
    condition: Expr | None
    custom_new: Expr | None = None
    """Where the memory comes from, if not from Halide's allocator."""


@dataclass(eq=False)
class Free(Statement):
    name: str


@dataclass(eq=False)
class For(Statement):
    kind: str
    """for, parallel, gpu_block, gpu_thread or gpu_lane."""
    variable: Variable
    first: Expr
    extent: Expr

    @property
    def name(self) -> str:
        """As in `blur.s0.x.xi`. The parts of a loop that Halide has partitioned share theirs."""
        return self.variable.name


class If(Statement):
    """Its body is Branches, of which the first that holds is taken."""


@dataclass(eq=False)
class Branch(Statement):
    condition: Expr | None
    """None for a last `else`."""


class Fork(Statement):
    """Its body is Tasks, which run at once."""


class Task(Statement):
    pass


@dataclass(eq=False)
class Produce(Statement):
    """What consumes the Func simply follows it."""

    name: str


class Acquire(Statement):
    """Its body waits for a semaphore."""


class Atomic(Statement):
    pass


def func_and_element(buffer: str) -> tuple[str, int] | None:
    """What a buffer holds, or None for one of Halide's own, such as a mutex or a cache's key."""
    func, _, element = buffer.partition(".")
    return (func, int(element or 0)) if (element or "0").isdecimal() else None


def resolved(expression: Expr) -> Expr:
    """What an expression stands for, behind any names."""
    while isinstance(expression, Variable) and expression.value:
        expression = expression.value
    return expression


def integer_of(expression: Expr) -> int | None:
    """The value of an integer literal."""
    if isinstance(expression, Constant) and isinstance(expression.value, int):
        return expression.value
    return None
