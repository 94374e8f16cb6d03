"""Says what a schedule does to each Func and stage, in words that follow "is" in a sentence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from harness.schedule.code import expr_text
from harness.schedule.directives import (
    LEVEL_VERBS,
    LOOP_VERBS,
    OUTERMOST,
    Argument,
    Directive,
    Expr,
    Func,
    Lanes,
    Nest,
    Option,
    Var,
    loops_after,
    made_by,
)
from harness.schedule.names import Names

Facts = dict[str, str]
"""As in {"vectorized": "over xi by 8", "atomic": ""}."""

_KINDS = {verb: kind for kind, verb in LOOP_VERBS.items()}
_LEVELS = {
    verb: {"compute": "computed", "store": "stored", "hoist": "hoisted"}[what]
    for what, verbs in LEVEL_VERBS.items()
    for verb in verbs
}
_PHRASES = {
    "split": ("split", "in {0} by {3} with {4}"),
    "store_in": ("kept", "in {0}"),
    "reorder_storage": ("laid out", "as {all}"),
    "fold_storage": ("folded", "over {0} by {1}"),
    "align_storage": ("padded", "in {0} to a multiple of {1}"),
    "bound_storage": ("padded", "in {0} to {1}"),
    "bound": ("bounded", "in {0} to min {1}, in {0} to extent {2}"),
    "bound_extent": ("bounded", "in {0} to extent {1}"),
    "align_bounds": ("bounded", "in {0} to modulus {1}, in {0} to remainder {2}"),
    "align_extent": ("bounded", "in {0} to modulus {1}"),
    "ring_buffer": ("ring-buffered", "with {0} copies"),
    "memoize": ("memoized", ""),
    "async": ("asynchronous", ""),
    "atomic": ("atomic", ""),
    "allow_race_conditions": ("allowed to race", ""),
    "prefetch": ("prefetching", "{0} {3} ahead in {2}, at {1} with {4}"),
    "specialize": ("specialized", "for {0}"),
    "specialize_fail": ("specialized", "for failure otherwise"),
    "hexagon": ("offloaded", "to Hexagon from {0}"),
    "rfactor": ("factored", "over {0}"),
}


def as_facts(
    schedule: Sequence[Directive],
    nests: Sequence[Nest],
    names: Names,
    outputs: Sequence[str] = (),
) -> dict[str, Facts]:
    """For each nest, under labels such as `f`, `f.update(0)` and `f.specialize(n > 4)`."""
    return _English(schedule, names).facts(nests, outputs)


class _English:
    def __init__(self, schedule: Sequence[Directive], names: Names) -> None:
        self._schedule, self._names = schedule, names
        self._origins: dict[tuple[str, Var], str] = {}
        for each in schedule:
            for var, side in zip(made_by(each), ("inner", "outer"), strict=False):
                if var != each.vars[0]:
                    self._origins[each.func, var] = f"{self._var(each.func, each.vars[0])}_{side}"

    def facts(self, nests: Sequence[Nest], outputs: Sequence[str]) -> dict[str, Facts]:
        found: dict[str, Facts] = {}
        updated = {each.func for each in nests if each.stage}
        for nest in nests:
            label = self._stage(nest.func, nest.stage)
            own = [d for d in self._schedule if (d.func, d.stage) == (nest.func, nest.stage)]
            found |= dict(self._branches(label, nest, own, ()))
            if nest.func in outputs and not nest.stage:
                found[label]["computed"] = "at root"
            elif "computed" not in found[label] and not nest.stage:
                has_loops = nest.func in updated or "specialized" in found[label]
                found[label] = found[label] if has_loops else {}
                found[label]["computed"] = "at each use" if has_loops else "inline"
        return found

    def _branches(
        self, label: str, nest: Nest, directives: Sequence[Directive], branch: tuple[Expr, ...]
    ) -> Iterator[tuple[str, Facts]]:
        """A specialization has what its stage had before it, but for other specializations."""
        yield label, self._facts(nest, [d for d in directives if len(d.branch) <= len(branch)])
        for at, each in enumerate(directives):
            if each.verb == "specialize" and each.branch == branch:
                (condition,) = (arg for arg in each.args if isinstance(arg, Expr))
                inner = (*branch, condition)
                before = [d for d in directives[:at] if len(d.branch) <= len(branch)]
                inherited = [d for d in before if d.verb in _OF_A_STAGE]
                inside = [d for d in directives[at:] if d.branch[: len(inner)] == inner]
                name = f"{label}.specialize({expr_text(condition, self._names)})"
                yield from self._branches(name, nest, inherited + inside, inner)

    def _facts(self, nest: Nest, directives: Sequence[Directive]) -> Facts:
        loops = loops_after(nest.loops, directives)[::-1]
        said: dict[str, list[str]] = {}
        widths: dict[object, str] = {}
        for each in (each for each in directives if each.verb in ("split", "fuse")):
            for reused in each.args[:3]:  # As `xi` is in `split(x, x, xi, 32).vectorize(xi, 8)`.
                widths.pop(reused, None)
            if each.verb == "split":
                widths[each.args[2]] = self._word(each, each.args[3])
        kinds = {each.args[0]: _KINDS[each.verb] for each in directives if each.verb in _KINDS}
        for loop in loops:
            if kinds.get(loop, "serial") != "serial":
                width = f" by {widths[loop]}" if loop in widths else ""
                said.setdefault(kinds[loop], []).append(self._var(nest.func, loop) + width)
        said |= {"looped": [self._var(nest.func, loop) for loop in loops]} if loops else {}
        for phrases in said.values():
            phrases[0] = f"over {phrases[0]}"
        for what, phrase in filter(None, map(self._phrase, directives)):
            said.setdefault(what, []).append(phrase)
        return {what: ", ".join(phrases) for what, phrases in said.items()}

    def _phrase(self, directive: Directive) -> tuple[str, str] | None:
        words = [self._word(directive, each) for each in directive.args]
        match directive.verb, directive.args:
            case "compute_with", [Func() as host, Var() as loop, *_]:
                return "computed with another", " ".join([self._level(host, loop), *words[3::2]])
            case verb, [Func() as host, Var() as loop] if verb in _LEVELS:
                return _LEVELS[verb], self._level(host, loop)
            case verb, [] if verb in _LEVELS:
                return _LEVELS[verb], "at root"
            case "partition", _:
                return "partitioned", f"{words[1].lower()} in {words[0]}"
            case "fold_storage", [_, _, False]:
                return "folded", f"over {words[0]} by {words[1]} backwards"
            case verb, _ if verb in _PHRASES:
                what, phrase = _PHRASES[verb]
                return what, phrase.format(*words, all=", ".join(words))
        return None  # The loops show it, or else a wrapper's own facts do.

    def _word(self, directive: Directive, argument: Argument) -> str:
        match argument:
            case Var():
                return self._var(directive.func, argument)
            case Func(name):
                return self._names.shown(name)
            case Option(_, name):
                return name
            case Lanes(name, times):
                return f"{times} vectors of {name}" if times > 1 else f"a vector of {name}"
        return expr_text(argument, self._names)

    def _level(self, host: Func, loop: Var) -> str:
        return f"at {self._stage(host.name, host.stage)}.{self._var(host.name, loop)}"

    def _stage(self, func: str, stage: int | None) -> str:
        return self._names.shown(func) + (f".update({stage - 1})" if stage else "")

    def _var(self, func: str, var: Var) -> str:
        """One that Halide numbered is called after the loop that it came from."""
        if self._names.is_made_up(var.name) and (func, var) in self._origins:
            return self._origins[func, var]
        return "outermost" if var == OUTERMOST else self._names.shown_var(var.name)


_OF_A_STAGE = {
    *(*_KINDS, "split", "fuse", "rename", "reorder", "partition", "hexagon", "prefetch"),
    *("atomic", "allow_race_conditions", "compute_with"),
}
