"""Changes a list of directives, in the words of Halide's own API."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from harness.schedule.directives import (
    LEVEL_VERBS,
    LOOP_VERBS,
    OUTERMOST,
    Argument,
    Directive,
    Factor,
    Func,
    Var,
    made_by,
    tail,
)
from harness.schedule.names import last_part

_FIRST_NUMBER = 1_000_000
"""For Vars with no name. Halide's own numbering does not get here."""


def power_of_two(most: int) -> int:
    """The largest that is not more."""
    return 1 << (most.bit_length() - 1)


class Edit(NamedTuple):
    """What turns one schedule into another."""

    added: tuple[Directive, ...] = ()
    removed: tuple[Directive, ...] = ()

    @staticmethod
    def between(old: Sequence[Directive], new: Sequence[Directive]) -> Edit:
        """A stage's directives build on each other, so all after a new one are given again."""
        added, removed, changed = [], [*old], set()
        for each in new:
            if each in removed and (each.func, each.stage) not in changed:
                removed.remove(each)
            else:
                added.append(each)
                changed.add((each.func, each.stage))
        return Edit(tuple(added), tuple(removed))

    def applied_to(self, schedule: Iterable[Directive]) -> list[Directive]:
        kept = [*schedule][::-1]
        for each in self.removed:
            kept.remove(each)
        return [*reversed(kept), *self.added]


class Calls:
    """Schedules one stage, by changing `schedule` in place. Calls chain, as Halide's do.

    A call that overrides an earlier one takes that one out.
    """

    def __init__(self, schedule: list[Directive], func: str, stage: int = 0) -> None:
        self.schedule, self.func, self.stage = schedule, func, stage

    @property
    def own(self) -> list[Directive]:
        return [each for each in self.schedule if each.receiver == (self.func, self.stage, ())]

    def call(self, verb: str, *args: Argument, makes: str = "") -> Calls:
        """Any primitive call, such as `call("bound", c, 0, 3)`."""
        self.schedule.append(Directive(self.func, verb, args, self.stage, makes=makes))
        return self

    def remove(self, *verbs: str) -> Calls:
        for each in self.own:
            if each.verb in verbs:
                self.schedule.remove(each)
        return self

    def without_loops(self) -> Calls:
        """Take out all that shapes this stage's loops."""
        return self.remove("split", "fuse", "rename", "reorder", "partition", *LOOP_VERBS.values())

    def inline(self) -> Calls:
        """Take out all of the Func's directives but those that make another Func."""
        self.schedule[:] = [each for each in self.schedule if each.func != self.func or each.makes]
        return Calls(self.schedule, self.func).call("compute_inline")

    def new_var(self, name: str, reduces: bool = False) -> Var:
        """Called `name`, with a number if this stage's directives use that already."""
        taken = {var.name for each in self.own for var in each.vars}
        names = (f"{name}{number}" if number > 1 else name for number in count(1))
        return Var(next(each for each in names if each not in taken), reduces)

    def split(self, old: Var, outer: Var, inner: Var, factor: Factor, how: str = "Auto") -> Calls:
        return self.call("split", old, outer, inner, factor, tail(how))

    def resplit(self, inner: str, factor: Factor, how: str | None = None) -> Calls:
        """Give the split that made the loop `inner` another factor, and perhaps another tail."""
        splits = (each for each in self.own[::-1] if each.verb == "split")
        if old := next((each for each in splits if each.vars[2].name == last_part(inner)), None):
            args = (*old.vars, factor, tail(how) if how else old.args[4])
            at = self.schedule.index(old)
            self.schedule[at] = Directive(self.func, "split", args, self.stage)
        return self

    def reorder(self, *loops: Var) -> Calls:
        return self.call("reorder", *loops)

    def tile(
        self,
        old: Sequence[Var],
        outer: Sequence[Var],
        inner: Sequence[Var],
        factors: Sequence[Factor],
        how: str = "Auto",
    ) -> Calls:
        for each in zip(old, outer, inner, factors, strict=True):
            self.split(*each, how)
        return self.reorder(*inner, *outer) if len(old) > 1 else self

    def serial(self, loop: Var) -> Calls:
        for each in reversed(self.own):
            if loop in made_by(each):
                break
            if each.verb in LOOP_VERBS.values() and each.args[0] == loop:
                self.schedule.remove(each)
        return self

    def unvectorize(self) -> Calls:
        """With its split, where that was made for the vector alone."""
        for mark in (each for each in self.own if each.verb == "vectorize"):
            uses = [each for each in self.own if mark.args[0] in each.args]
            is_short = len(uses) == 2 and uses[0].verb == "split" and mark.vars[0].is_numbered
            for each in uses if is_short and uses[0].args[0] == uses[0].args[1] else [mark]:
                self.schedule.remove(each)
        return self

    def mark(self, verb: str, *loops: Var) -> Calls:
        """Give loops another kind, as in `mark("gpu_threads", xi, yi)`."""
        for loop in loops:
            self.serial(loop).call(verb, loop)
        return self

    def vectorize(self, loop: Var, factor: Factor | None = None, how: str = "Auto") -> Calls:
        return self.mark("vectorize", self._split_off(loop, factor, how) if factor else loop)

    def unroll(self, loop: Var, factor: Factor | None = None, how: str = "Auto") -> Calls:
        return self.mark("unroll", self._split_off(loop, factor, how) if factor else loop)

    def parallel(self, loop: Var, factor: Factor | None = None, how: str = "Auto") -> Calls:
        if factor:
            self.serial(loop)._split_off(loop, factor, how)
        return self.mark("parallel", loop)

    def gpu_single_thread(self) -> Calls:
        thread, block = (self._split_off(OUTERMOST, 1, "Auto") for _ in range(2))
        return self.mark("gpu_threads", thread).mark("gpu_blocks", block)

    def _split_off(self, loop: Var, factor: Factor, how: str) -> Var:
        taken = {var for each in self.schedule if each.func == self.func for var in each.vars}
        letter = "r" if loop.reduces else "v"
        numbered = (Var(f"{letter}{number}", loop.reduces) for number in count(_FIRST_NUMBER))
        inner = next(each for each in numbered if each not in taken)
        self.split(loop, loop, inner, factor, how)
        return inner

    def level(self, what: str, host: str = "", loop: Var | None = None) -> Calls:
        """Set where it is to `compute`, `store` or `hoist`: at a loop, or else at the root."""
        at, root = LEVEL_VERBS[what]
        self.remove(at, root)
        return self.call(at, Func(host), loop) if loop else self.call(root)

    def wrapper(self, *callers: str) -> Calls:
        """The Func that `in` gives. With no callers it serves them all."""
        args = tuple(map(Func, callers))
        if not any((each.verb, each.args) == ("in", args) for each in self.own):
            self.call("in", *args, makes="_in_".join([self.func, *(callers or ["all"])]))
        made = next(each for each in self.own if (each.verb, each.args) == ("in", args))
        return Calls(self.schedule, made.makes)

    def rfactor(self, *pairs: tuple[Var, Var]) -> Calls:
        """The intermediate Func. Each pair is an RVar to keep, and the Var that stands for it."""
        taken = {each.makes for each in self.schedule} | {each.func for each in self.schedule}
        names = (f"{self.func}_partial{number or ''}" for number in count())
        name = next(each for each in names if each not in taken)
        self.call("rfactor", *(var for pair in pairs for var in pair), makes=name)
        return Calls(self.schedule, name)

    def update(self, number: int = 0) -> Calls:
        return Calls(self.schedule, self.func, number + 1)
