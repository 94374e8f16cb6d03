"""A schedule is a list of directives, and each directive is one of Halide's scheduling calls.

Only the primitive calls occur: `tile` is two splits and a reorder, and `vectorize(x, 8)` is a split
and a `vectorize`. `editing.py` takes the short forms apart, and `idioms.py` puts them together.
All names are Halide's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from harness.schedule.names import is_numbered


class Value(msgspec.Struct, frozen=True, omit_defaults=True, tag=True, tag_field="is"):
    """An argument of a directive. In JSON, `is` names its class."""


class Var(Value, frozen=True):
    name: str
    """`xi`, for the loop that Halide calls `x.xi`."""
    reduces: bool = False
    """Whether it is an RVar."""

    @property
    def is_numbered(self) -> bool:
        return is_numbered(self.name)


class Func(Value, frozen=True):
    """A Func or an input."""

    name: str
    stage: int | None = None
    """One stage of it, where a loop level or `compute_with` names one."""


class Option(Value, frozen=True):
    """A member of one of Halide's enums."""

    enum: str
    name: str


class Lanes(Value, frozen=True):
    """`natural_vector_size` of a type, such as `float32`, on whatever the target is."""

    type: str
    times: int = 1


class Expr(Value, frozen=True):
    """An expression of the pipeline's parameters."""

    kind: str
    """Halide's name for the node, as `Add` or `Variable`."""
    operands: tuple[Expr, ...] = ()
    value: int | float | str = 0
    """A literal's value, or the name of a variable or of the function that is called."""
    type: str = "int32"
    parameter: str = ""
    """The scalar that a variable is, or the Buffer that it is the min, extent or stride of."""
    call_type: int = 0


Factor = int | Lanes | Expr
Argument = Var | Func | Option | Factor | bool | str


_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "split": (Var, Var, Var, Factor, Option),
    "fuse": (Var, Var, Var),
    "rename": (Var, Var),
    **dict.fromkeys(("compute_at", "store_at", "hoist_storage", "compute_with"), (Func, Var)),
    **dict.fromkeys(("parallel", "vectorize", "unroll", "gpu_blocks", "gpu_threads"), (Var,)),
}


class Directive(msgspec.Struct, frozen=True, omit_defaults=True):
    func: str
    verb: str
    """The method, as C++ names it."""
    args: tuple[Argument, ...] = ()
    """In the call's order. A list of pairs, as `rfactor` takes, is flat."""
    stage: int = 0
    """0 for the Func itself and its pure definition, and 1 for `update(0)`."""
    branch: tuple[Expr, ...] = ()
    """The conditions of the specialization that it is in, from the outside in."""
    makes: str = ""
    """What later directives call the Func that `in`, `clone_in` or `rfactor` returns."""

    @property
    def receiver(self) -> tuple[str, int, tuple[Expr, ...]]:
        return self.func, self.stage, self.branch

    @property
    def vars(self) -> list[Var]:
        return [each for each in self.args if isinstance(each, Var)]

    @property
    def is_whole(self) -> bool:
        """Whether it has the arguments that those who read it rely on."""
        kinds = _ARGUMENTS.get(self.verb, ())
        return len(self.args) >= len(kinds) and all(map(isinstance, self.args, kinds))


class Nest(msgspec.Struct, frozen=True):
    """The loops that a stage has before any directive, innermost first."""

    func: str
    stage: int
    loops: tuple[Var, ...]


OUTERMOST = Var("__outermost")
GUARD = "GuardWithIf"
LOOP_VERBS = {
    "serial": "serial",
    "parallel": "parallel",
    "vectorized": "vectorize",
    "unrolled": "unroll",
    "gpu_block": "gpu_blocks",
    "gpu_thread": "gpu_threads",
    "gpu_lane": "gpu_lanes",
}
"""The call that makes each kind of loop."""
LEVEL_VERBS = {
    "compute": ("compute_at", "compute_root"),
    "store": ("store_at", "store_root"),
    "hoist": ("hoist_storage", "hoist_storage_root"),
}


def tail(strategy: str) -> Option:
    return Option("TailStrategy", strategy)


def made_by(directive: Directive) -> list[Var]:
    """The loops that it brings about, innermost first."""
    first_made = {"split": 1, "rename": 1, "fuse": 2}.get(directive.verb)
    return directive.vars[first_made:][::-1] if first_made else []


def loops_after(loops: Sequence[Var], directives: Iterable[Directive]) -> list[Var]:
    """A stage's loops, innermost first, once its directives have been applied to these."""
    order = [*loops, OUTERMOST]
    for each in directives:
        if each.verb == "fuse":
            order.remove(each.vars[1])
        if made := made_by(each):
            at = order.index(each.vars[0])
            order[at : at + 1] = made
        elif each.verb == "reorder":
            for at, var in zip(sorted(map(order.index, each.vars)), each.vars, strict=True):
                order[at] = var
        elif each.verb == "rfactor":
            order = [var for var in order if not var.reduces or var in each.vars]
    return order[:-1]


class Plan(msgspec.Struct, frozen=True):
    """A schedule that can be carried to another build of its pipeline, at any size."""

    directives: tuple[Directive, ...] = ()
    outline: tuple[Nest, ...] = ()
    """That of the build whose names it has. Halide numbers some afresh in each build."""
    size: tuple[int, ...] = ()
    amends: bool = False
    """It is for the pipeline as its variant's schedule leaves it, with any `rfactor` of that."""

    def carried_to(self, outline: Sequence[Nest]) -> list[Directive]:
        pairs = [*zip(self.outline, outline, strict=False)]
        funcs = {old.func: new.func for old, new in pairs}
        loops = {a: b for old, new in pairs for a, b in zip(old.loops, new.loops, strict=False)}

        def renamed_expr(expr: Expr) -> Expr:
            """An output's Buffer is called after its Func."""
            old = expr.parameter.partition(".")[0]
            if (new := funcs.get(old, old)) == old:
                return replace(expr, operands=tuple(map(renamed_expr, expr.operands)))
            parameter = new + expr.parameter.removeprefix(old)
            return replace(expr, parameter=parameter, value=new + str(expr.value).removeprefix(old))

        def renamed(argument: Argument) -> Argument:
            if isinstance(argument, Expr):
                return renamed_expr(argument)
            if isinstance(argument, Func):
                return Func(funcs.get(argument.name, argument.name), argument.stage)
            return loops.get(argument, argument) if isinstance(argument, Var) else argument

        return [
            replace(
                each,
                func=funcs.get(each.func, each.func),
                args=tuple(map(renamed, each.args)),
                branch=tuple(map(renamed_expr, each.branch)),
            )
            for each in self.directives
        ]
