"""A run's figures and its schedule together, as the rules ask about them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

from harness.analysis.costs import time_by_func
from harness.analysis.figures import Figures, FuncFigures
from harness.schedule.directives import Var
from harness.schedule.editing import Calls
from harness.schedule.model import Index, Level, Loop, ScheduledFunc, Stage
from harness.trace.model import Trace, TracedFunc

GUARD = "GuardWithIf"
GUARDING_TAILS = ("Guard", "Predicate")
_MOST_READS = 2000
StageRead = tuple[TracedFunc, list[Index | None]]
"""A stored Func or input, and where a stage reads it, in terms of that stage's arguments."""


class Cause(NamedTuple):
    """What a rule finds. `diagnose` makes a Diagnosis of it."""

    func: TracedFunc
    cause: str
    text: str
    fix: Calls | None
    """On a copy of the schedule, from `Evidence.draft`."""
    share: float


def model(func: TracedFunc) -> ScheduledFunc:
    assert func.note is not None
    return func.note


class Evidence:
    def __init__(self, figures: Figures, trace: Trace) -> None:
        self.figures = figures
        self.funcs, self.names, self.schedule = trace.funcs, trace.names, trace.note.directives
        self.named = {func.halide_name: func for func in self.funcs if func.note}
        self.computed = [f for f in self.named.values() if f.computes and (f.stores or f.calls)]
        self._callers = {
            name: [
                each
                for each in self.named.values()
                if name in each.callees and name != each.halide_name
            ]
            for name in self.named
        }
        self.hosts = cache(self._hosts)
        working = (func for func in self.computed if not trace.is_constant(func))
        self._costs = time_by_func(figures, dict(chain(*map(self._operations, working))))
        self._total = sum(self._costs.values()) or 1
        self._values = sum(func.stores or func.calls or 0 for func in self.computed) or 1

    def of(self, func: TracedFunc) -> FuncFigures:
        return self.figures.funcs[func.name]

    def draft(self, func: TracedFunc, stage: int = 0) -> Calls:
        """For trying directives on a stage, in a copy of the schedule."""
        return Calls([*self.schedule], func.halide_name, stage)

    def is_named(self, func: TracedFunc) -> bool:
        """Whether the user's code has it in a variable, as it has not the Func of an `hl.sum`."""
        name = self.names.funcs.get(func.halide_name)
        return bool(name and name.variable)

    def loop_name(self, loop: Loop) -> str:
        """For prose. A loop that has no name goes by that of the loop which it was split from."""
        is_made_up = self.names.is_made_up(loop.var) and "." in loop.var
        return self.names.shown_var(loop.var.rpartition(".")[0] if is_made_up else loop.var)

    def callers(self, func: TracedFunc) -> list[TracedFunc]:
        return self._callers[func.halide_name]

    def _hosts(self, name: str) -> list[TracedFunc]:
        """The Funcs whose loops use one, looking through those that have no level of their own."""
        found: dict[int, TracedFunc] = {}
        for caller in self._callers[name]:
            hosts = [caller] if has_level(caller) else self.hosts(caller.halide_name)
            found |= {host.index: host for host in hosts}
        return [*found.values()]

    def _operations(self, func: TracedFunc) -> Iterator[tuple[tuple[str, str], float]]:
        """Its work in the statements of each Func that hosts it, where a vector counts as one."""
        stored = [func] if func.stores else self.hosts(func.halide_name)
        per_store = sum(self.stage_work(func)) / (sum(each.stores or 0 for each in stored) or 1)
        for host in stored:
            yield (func.name, host.name), per_store * (self.of(host).statements or 0)

    def stage_work(self, func: TracedFunc) -> list[int]:
        """The arithmetic, loads and stores of each stage, value by value."""
        counts = func.stage_stores or [func.calls or 0]
        return [
            count * (stage.operations + self.loads_in(stage) + (not func.inlined))
            for count, stage in zip(counts, func.stages, strict=False)
        ]

    def loads_in(self, stage: Stage) -> int:
        callees = (self.named[call.func] for call in stage.calls if call.func in self.named)
        return sum(not (each.inlined and each.computes) for each in callees)

    def share(self, func: TracedFunc) -> float:
        return self._costs.get(func.name, 0) / self._total

    def share_of_values(self, func: TracedFunc) -> float:
        return (func.stores or func.calls or 0) / self._values

    def guests(self, func: TracedFunc) -> list[TracedFunc]:
        """The Funcs with no level of their own that are computed in this one's statements."""
        return [g for g in self.computed if not has_level(g) and func in self.hosts(g.halide_name)]

    def share_with_guests(self, func: TracedFunc) -> float:
        shares = (
            self.share(each) / len(self.hosts(each.halide_name)) for each in self.guests(func)
        )
        return self.share(func) + sum(shares)

    def whole_share(self, func: TracedFunc) -> float:
        """Its own, and that of all that is computed in its loops."""
        return sum(map(self.share_with_guests, [func, *self.inside(func)]))

    def inside(self, func: TracedFunc) -> list[TracedFunc]:
        """The Funcs that are computed at one of its loops, at any depth."""
        levels = ((each, model(each).compute_at) for each in self.computed)
        direct = [each for each, level in levels if level and level.func == func.halide_name]
        return [*direct, *(inner for each in direct for inner in self.inside(each))]

    def with_producers_beside(self, func: TracedFunc) -> list[TracedFunc]:
        """It, and all that is computed for it at its own level."""
        found = [func]
        for each in reversed(self.computed):
            is_beside = model(each).compute_at == model(func).compute_at
            if (
                is_beside
                and each is not func
                and any(h in found for h in self.hosts(each.halide_name))
            ):
                found.append(each)
        return found

    def reads(self, stage: Stage) -> list[StageRead]:
        waiting = [(call, call.index) for call in stage.calls]
        found: list[StageRead] = []
        for _ in range(_MOST_READS):
            if not waiting:
                break
            call, index = waiting.pop()
            if not (callee := self.named.get(call.func)):
                continue
            if not callee.inlined:
                found.append((callee, index))
                continue
            for inner in callee.stages[0].calls:
                waiting.append((inner, [*_composed(inner.index, index, not callee.computes)]))
        return found

    def loops_around(self, level: Level | None) -> list[tuple[TracedFunc, Stage, Loop]]:
        """A level's own loop, and then each of the same Func's outside it."""
        host = self.named.get(level.func) if level else None
        if host is None or level is None:
            return []
        for stage in reversed(host.stages):
            names = [loop.name for loop in stage.loops]
            if level.var in names:
                return [(host, stage, loop) for loop in stage.loops[names.index(level.var) :]]
        return []

    def loops_outside(self, func: TracedFunc) -> list[tuple[TracedFunc, Stage, Loop]]:
        """Every loop that a Func is computed in, from the inside out."""
        if loops := self.loops_around(model(func).compute_at):
            return loops + self.loops_outside(loops[0][0])
        for host in [] if has_level(func) else self.hosts(func.halide_name):
            _, stage = main_stage(host, self)
            return [(host, stage, loop) for loop in stage.loops] + self.loops_outside(host)
        return []

    def levels_for(self, func: TracedFunc) -> dict[str, Level]:
        """Where to store and compute a Func, once for each tile or strip of what uses it."""
        # It cannot be computed outside the loop in which one of its producers is.
        producers = (model(each) for stage in func.stages for each, _ in self.reads(stage))
        inner = [
            (each, at)
            for each in producers
            if (at := each.compute_at) and at.func != func.halide_name and self.loops_around(at)
        ]
        if inner:
            last, at = max(inner, key=lambda each: len(self.loops_around(each[1])))
            return ({"store": last.store_at} if last.store_at and last.slides else {}) | {
                "compute": at
            }
        first, *others = [*map(self._tile_of, self.hosts(func.halide_name))] or [None]
        return {"compute": first if first and others.count(first) == len(others) else Level()}

    def placed(self, func: TracedFunc, **levels: Level | None) -> Calls:
        """A draft in which a Func has another level to `store` or `compute` at."""
        calls = self.draft(func)
        for what, level in levels.items():
            loops = self.loops_around(level)
            calls.level(what, *((loops[0][0].halide_name, var_of(loops[0][2])) if loops else ()))
        return calls

    def _tile_of(self, host: TracedFunc) -> Level | None:
        stage, at = host.stages[0], model(host).compute_at
        if at and at.func in self.named:
            return at
        outer = {split.outer for split in stage.splits if split.kind == "split"}
        vectors = {
            s.outer
            for s in stage.splits
            if (loop := stage.loop(s.inner)) and loop.kind in ("vectorized", "unrolled")
        }
        tiles = [loop for loop in stage.loops if loop.var in outer - vectors and loop.extent != 1]
        inner = [loop for loop in stage.loops if loop.var.count(".") and loop.var not in outer]
        if not tiles or len(host.stages) > 1:
            return None
        last = max(map(stage.loops.index, inner), default=-1)
        loop = next((each for each in tiles if stage.loops.index(each) > last), tiles[-1])
        return Level(host.halide_name, loop.name)


def main_stage(func: TracedFunc, evidence: Evidence) -> tuple[int, Stage]:
    work = evidence.stage_work(func)
    number = work.index(max(work))
    return number, func.stages[number]


def has_level(func: TracedFunc) -> bool:
    return func.role == "output" or bool(func.note and func.note.compute_at)


def _composed(
    inner: list[Index | None], outer: list[Index | None], passes_on: bool
) -> Iterator[Index | None]:
    """A boundary condition's clamp is taken to change nothing."""
    for position, index in enumerate(inner):
        index = index or (Index(position, 1, 0) if passes_on else None)
        given = outer[index.axis] if index and 0 <= index.axis < len(outer) else None
        if index and given:
            yield Index(
                given.axis, given.scale * index.scale, given.offset * index.scale + index.offset
            )
        else:
            yield index if index and index.axis < 0 else None


def root_of(var: str) -> str:
    """The argument or RVar that a loop's variable was split from."""
    return var.partition(".")[0]


def stage_name(func: TracedFunc, number: int) -> str:
    return func.name + (f".update({number - 1})" if number else "")


def var_of(loop: Loop) -> Var:
    return Var(loop.name, loop.reduces)
