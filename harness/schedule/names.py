"""The table of names: for each Func, input, Var and RVar, Halide's, the user's and the one shown.

All else in a schedule has Halide's names. `sources/names.py` fills the table in a worker.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal

from harness.schedule.model import Model

Language = Literal["python", "cpp"]
AXES = ("x", "y", "z", "w")


class Name(Model):
    shown: str
    variable: str = ""
    """As the user's code spells it, such as `result_`, `levels[2]` or `r.x`, if it does."""
    in_helper: bool = False
    """The variable exists only inside a function that the pipeline's own code calls."""
    reached: str = ""
    """Code that reaches it without that variable, such as `f.in_(g)` or `f.args()[0]`."""


class Names(Model):
    """A name that the table lacks is taken to be its own variable."""

    language: Language = "python"
    funcs: dict[str, Name] = {}
    """Funcs and inputs, scalar ones too, by Halide's name."""
    vars: dict[str, Name] = {}
    """Vars and RVars, by the last part of Halide's name: the `xi` of `x.xi`."""

    def shown(self, func: str) -> str:
        return self.funcs[func].shown if func in self.funcs else plain_name(func)

    def func(self, func: str, language: Language | None = None, at_top: bool = False) -> str:
        """Code for a Func or an input, to stand beside its own last line. With `at_top`, it can
        stand at the end of the pipeline's own code, outside any helper.
        """
        known = self.funcs.get(func) or self.funcs.get(input_of(func))
        if known and language in (None, self.language):
            return _code(known, at_top)
        return func.replace("$", "_")

    def shown_var(self, var: str) -> str:
        own = last_part(var)
        return self.vars[own].shown if own in self.vars else written_var(own)

    def var(self, var: str, language: Language | None = None, at_top: bool = False) -> str:
        """Code for a Var or an RVar. Unless `has_var`, it is a name that must be declared."""
        own, language = last_part(var), language or self.language
        if is_implicit(own):
            # A Generator sees the names of Halide's types, but not those of its variables.
            return f"hl.{own}" if language == "python" else f"Halide::{own}"
        known = self.vars.get(own) if language == self.language else None
        return (known and _code(known, at_top)) or written_var(own)

    def has_var(self, var: str, at_top: bool = False) -> bool:
        """Whether code can name it without declaring it."""
        own = last_part(var)
        return is_implicit(own) or (own in self.vars and bool(_code(self.vars[own], at_top)))

    def is_made_up(self, var: str) -> bool:
        """Whether Halide made it for itself, as it does for the inner loop of `unroll(x, 2)`."""
        return is_numbered(last_part(var)) and not self.has_var(var)


def _code(name: Name, at_top: bool) -> str:
    return name.reached if not name.variable or (at_top and name.in_helper) else name.variable


def input_of(func: str) -> str:
    """Halide calls the input `src` through a Func `src_im`, which has the input's wrappers."""
    return re.sub(r"_im(\$\d+)?$", "", func)


def last_part(var: str) -> str:
    """Halide calls the `xi` that was split from `x` `x.xi`."""
    return var.rpartition(".")[2]


def is_numbered(name: str) -> bool:
    """Whether it is what Halide calls a Var, an RVar or an RDom that was given no name."""
    return bool(re.fullmatch(r"[vr]\d+", name))


def is_implicit(var: str) -> bool:
    """Whether it is one of the Vars that `_` stands for."""
    return var.startswith("_") and var[1:].isdecimal()


def written_var(var: str) -> str:
    """`k.x` for Halide's `k$1$x`, and `r.x` if the RDom has no name. A Var keeps its own."""
    domain, _, axis = plain_name(var).partition("$")
    if axis not in AXES:
        return var
    return f"{'r' if is_numbered(domain) else domain}.{axis}"


def plain_name(halide_name: str) -> str:
    """Without the `$N` that Halide adds to a name."""
    return re.sub(r"\$\d+", "", halide_name)


def plain_names(halide_names: Iterable[str]) -> dict[str, str]:
    """Each one's plain name, renumbered where those would clash."""
    groups: dict[str, list[str]] = {}
    for name in halide_names:
        groups.setdefault(plain_name(name), []).append(name)
    return {
        name: f"{plain}${rank}" if rank else plain
        for plain, names in groups.items()
        for rank, name in enumerate(sorted(names, key=lambda name: (len(name), name)))
    }
