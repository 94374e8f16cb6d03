"""A run's figures and its schedule together, by Func, stage and loop, as the rules ask for them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

from harness.analysis.costs import time_by_func
from harness.analysis.figures import Figures, Kernel
from harness.analysis.warps import Warps
from harness.schedule.directives import LEVEL_VERBS, Var
from harness.schedule.editing import Calls
from harness.schedule.model import FuncCall, Index, Level, Loop, ScheduledFunc, Stage
from harness.trace.model import Trace, TracedFunc

_MOST_READS = 2000
Indices = list[Index | None]
_Node = TypeVar("_Node")


class RunEvidence:
    def __init__(self, figures: Figures, trace: Trace, warps: Warps | None) -> None:
        self.figures, self.trace, self.names = figures, trace, trace.names
        self.funcs = [FuncEvidence(self, each, each.note) for each in trace.funcs if each.note]
        self.named = {func.halide_name: func for func in self.funcs}
        self.computed = [func for func in self.funcs if func.traced.computes and func.values]
        self.warps = warps if len(self.funcs) == len(trace.funcs) else None
        """It numbers the Funcs as `funcs` does."""

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each Func's own share of the time."""
        operations = {}
        for func in (each for each in self.computed if not self.trace.is_constant(each.traced)):
            hosts = [func] if func.stores else func.hosts
            per_store = sum(s.work for s in func.stages) / (sum(h.stores for h in hosts) or 1)
            for host in hosts:  # A vector is one statement.
                operations[func.name, host.name] = per_store * (host.figures.statements or 0)
        times = time_by_func(self.figures, operations)
        total = sum(times.values()) or 1
        return {name: time / total for name, time in times.items()}

    def loop_at(self, level: Level | None) -> LoopEvidence | None:
        if level is None or level.func not in self.named:
            return None
        loops = (loop for stage in self.named[level.func].stages[::-1] for loop in stage.loops)
        return next((loop for loop in loops if loop.var.name == level.var), None)


class FuncEvidence:
    """A Func or an input."""

    def __init__(self, run: RunEvidence, traced: TracedFunc, model: ScheduledFunc) -> None:
        self.run, self.traced, self.model = run, traced, model
        self.name, self.halide_name, self.args = traced.name, traced.halide_name, model.args
        self.figures = run.figures.funcs[traced.name]
        self.stores = traced.stores or 0
        self.values = self.stores or traced.calls or 0
        self.has_level = model.role == "output" or model.compute_at is not None
        self.stages = [StageEvidence(self, *each) for each in enumerate(model.stages)]

    def draft(self) -> Calls:
        """For trying directives on it, in a copy of the schedule."""
        return Calls([*self.run.trace.note.directives], self.halide_name)

    def placed(self, **levels: LoopEvidence | None) -> Calls:
        """A draft in which it has another loop to `store` or `compute` at, or else the root."""
        # Storage that was hoisted out of the old loops might lie inside the new ones.
        calls = self.draft().remove(*LEVEL_VERBS["hoist"], "ring_buffer")
        for what, loop in levels.items():
            calls.level(what, *((loop.func.halide_name, loop.var) if loop else ()))
        return calls

    @property
    def is_named(self) -> bool:
        """Whether the user's code has it in a variable, as it has not the Func of an `hl.sum`."""
        name = self.run.names.funcs.get(self.halide_name)
        return bool(name and name.variable)

    @property
    def point(self) -> Indices:
        """Where a call that passes its arguments on unchanged would read."""
        return [Index(axis, 1, 0) for axis in range(len(self.args))]

    @property
    def innermost(self) -> int:
        """The dimension whose neighbours are adjacent in memory."""
        if (buffer := self.traced.buffer) and buffer.strides:
            return buffer.strides.index(min(buffer.strides, key=abs))
        return next(iter(self.model.storage_order), 0)

    @property
    def main_stage(self) -> StageEvidence:
        return max(self.stages, key=lambda stage: stage.work)

    @property
    def kernels(self) -> list[tuple[Kernel, StageEvidence]]:
        """Those of its own whose blocks are known."""
        own = (k for k in self.run.figures.kernels or () if k.func == self.name and k.threads)
        return [(k, self.stages[k.stage]) for k in own if 0 <= k.stage < len(self.stages)]

    @cached_property
    def callees(self) -> list[FuncEvidence]:
        named = self.run.named
        return [named[name] for name in self.model.callees if named.get(name, self) is not self]

    @cached_property
    def callers(self) -> list[FuncEvidence]:
        return [each for each in self.run.funcs if self in each.callees]

    def calls_by(self, *callers: FuncEvidence) -> list[FuncCall]:
        calls = (call for each in callers for stage in each.model.stages for call in stage.calls)
        return [call for call in calls if call.func == self.halide_name]

    @cached_property
    def hosts(self) -> list[FuncEvidence]:
        """The Funcs whose loops use it, looking through those that have no level of their own."""
        found = (h for each in self.callers for h in ([each] if each.has_level else each.hosts))
        return [*dict.fromkeys(found)]

    @cached_property
    def storers(self) -> set[FuncEvidence]:
        """The Funcs whose stores use it. Unlike a host, one of these may be an inline sum."""
        return {s for each in self.callers for s in ([each] if each.stores else each.storers)}

    @cached_property
    def guests(self) -> list[FuncEvidence]:
        """The Funcs with no level of their own that are computed in its statements."""
        return [each for each in self.run.computed if not each.has_level and self in each.hosts]

    @cached_property
    def inside(self) -> list[FuncEvidence]:
        """The Funcs that are computed at one of its loops, at any depth."""
        levels = ((each, each.model.compute_at) for each in self.run.computed)
        direct = [each for each, level in levels if level and level.func == self.halide_name]
        return [*direct, *(inner for each in direct for inner in each.inside)]

    @property
    def computed_at(self) -> LoopEvidence | None:
        return self.run.loop_at(self.model.compute_at)

    @property
    def stored_at(self) -> LoopEvidence | None:
        return self.run.loop_at(self.model.store_at or self.model.compute_at)

    @property
    def loops_outside(self) -> list[LoopEvidence]:
        """Every loop that it is computed in, from the inside out."""
        if loop := self.computed_at:
            return loop.outwards + loop.func.loops_outside
        if self.has_level or not self.hosts:
            return []
        return self.hosts[0].main_stage.loops + self.hosts[0].loops_outside

    @property
    def own_share(self) -> float:
        return self.run.shares.get(self.name, 0)

    @property
    def share(self) -> float:
        """Of the run's time, with its guests."""
        return self.own_share + sum(each.own_share / len(each.hosts) for each in self.guests)

    @property
    def share_of_its_stores(self) -> float:
        """Without the guests that store, so that those of all stored Funcs add up to 1."""
        inlined = (each for each in self.run.computed if not each.stores and self in each.storers)
        per_store = (each.own_share / sum(s.stores for s in each.storers) for each in inlined)
        return self.own_share + self.stores * sum(per_store)

    @property
    def whole_share(self) -> float:
        """With all that is computed in its loops too."""
        return sum(each.share for each in (self, *self.inside))

    @property
    def share_of_values(self) -> float:
        return self.values / sum(each.values for each in self.run.computed)


class Access(NamedTuple):
    """To a stored Func or an input, in terms of the arguments of the stage that makes it."""

    func: FuncEvidence
    at: Indices


class StageEvidence:
    def __init__(self, func: FuncEvidence, number: int, model: Stage) -> None:
        self.func, self.number, self.model = func, number, model
        self.title = func.name + (f".update({number - 1})" if number else "")
        counts = func.traced.stage_stores or [func.traced.calls or 0]
        self.values = counts[number] if number < len(counts) else 0
        self.loops = [LoopEvidence(self, each) for each in model.loops]
        """Innermost first."""

    def draft(self) -> Calls:
        return Calls(self.func.draft().schedule, self.func.halide_name, self.number)

    def loops_of(self, *kinds: str) -> list[LoopEvidence]:
        return [loop for loop in self.loops if loop.kind in kinds]

    @cached_property
    def operations(self) -> int:
        """The arithmetic and the loads for one value."""
        named = self.func.run.named
        callees = (named[call.func].traced for call in self.model.calls if call.func in named)
        return self.model.operations + sum(not (each.inlined and each.computes) for each in callees)

    @property
    def work(self) -> int:
        return self.values * (self.operations + (not self.func.model.inlined))

    @property
    def terms(self) -> int:
        """If it is a sum or the like: how many it takes in for each point."""
        return self.values // max(self.func.stages[0].values, 1) if self.model.accumulates else 0

    @property
    def scatters(self) -> bool:
        """Whether the data picks the point that it changes, as in a histogram.

        The load that picks it is then listed twice, once for each side. A scan has no such load.
        """
        own = [call for call in self.model.calls if call.func == self.func.halide_name]
        others = [call for call in self.model.calls if call not in own]
        return any(None in call.index for call in own) and any(others.count(c) > 1 for c in others)

    @cached_property
    def reads(self) -> list[Access]:
        """With those of the Funcs that are inlined into it."""
        waiting = [(call.func, call.index) for call in self.model.calls]
        found: list[Access] = []
        for _ in range(_MOST_READS):
            if not waiting:
                break
            name, index = waiting.pop()
            callee = self.func.run.named.get(name)
            if callee and callee.model.inlined:
                for call in callee.model.stages[0].calls:
                    inner = _composed(call.index, index, callee.model.only_loads)
                    waiting.append((call.func, [*inner]))
            elif callee:
                found.append(Access(callee, index))
        return found

    @property
    def accesses(self) -> list[Access]:
        return [Access(self.func, self.func.point), *self.reads]

    @property
    def is_product(self) -> bool:
        """Whether it has several factors, of which one is the same for neighbouring points."""
        axes = {axis for axis, extent in enumerate(self.func.traced.extents) if extent > 1}
        factors = {(read.func, tuple(read.at)) for read in self.reads if read.func is not self.func}
        unused = (axes - {each.axis for each in index if each} for _, index in factors)
        return len(factors) > 1 and any(unused)

    def reads_of(self, func: FuncEvidence) -> list[Indices]:
        return [read.at for read in self.reads if read.func is func]

    def scattered(self, axis: int | None) -> int:
        """How many of its accesses would be neither dense nor broadcast, along an axis."""
        return sum(
            any(
                each and each.axis == axis and (at, each.scale) != (func.innermost, 1)
                for at, each in enumerate(index)
            )
            for func, index in self.accesses
        )


class LoopEvidence:
    def __init__(self, stage: StageEvidence, model: Loop) -> None:
        self.stage, self.func, self.model = stage, stage.func, model
        self.kind, self.var = model.kind, Var(model.name, model.reduces)
        self.root = root_of(model.var)
        is_plain = self.root in self.func.args and not model.reduces
        self.axis = self.func.args.index(self.root) if is_plain else None
        """The dimension that it goes along, unless it reduces or is fused."""
        splits = (each for each in stage.model.splits if each.kind == "split")
        self.split = next((each for each in splits if each.outer == model.var), None)
        """The one that it is the outer loop of."""

    @property
    def extent(self) -> int:
        """The most steps that it took, or 0 if that is unknown."""
        box = self.func.traced.largest_box
        if self.model.extent or self.axis is None or self.axis >= len(box):
            return self.model.extent
        return -(-box[self.axis] // self.stage.model.period(self.root))

    @property
    def outwards(self) -> list[LoopEvidence]:
        """It, and the loops of its stage that lie outside it."""
        return self.stage.loops[self.stage.loops.index(self) :]

    @property
    def shown(self) -> str:
        """For prose. A loop that has no name goes by that of the loop which it was split from."""
        names, parent = self.func.run.names, self.model.var.rpartition(".")[0]
        is_nameless = parent and names.is_made_up(self.model.var)
        return names.shown_var(parent if is_nameless else self.model.var)


def root_of(var: str) -> str:
    """The argument or RVar that a loop's variable was split from."""
    return var.partition(".")[0]


def reachable(starts: Iterable[_Node], after: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    found, waiting = set(), [*starts]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += after(node)
    return found


def _composed(inner: Indices, outer: Indices, passes_on: bool) -> Iterator[Index | None]:
    """A boundary condition's clamp is taken to change nothing."""
    for position, index in enumerate(inner):
        index = index or (Index(position, 1, 0) if passes_on else None)
        given = outer[index.axis] if index and 0 <= index.axis < len(outer) else None
        if index and given:
            offset = given.offset * index.scale + index.offset
            yield Index(given.axis, given.scale * index.scale, offset)
        else:
            yield index if index and index.axis < 0 else None
