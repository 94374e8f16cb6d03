"""The values of the loops' variables at each step, which no event holds.

A stage that has stored n values since its Func's Produce is in the nth iteration of its loops,
which follow from the schedule and the box being produced. Where that does not predict what the
trace really stored, as under a `where` or a specialization, the stage's values stay unknown.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

from harness.native import Array, kernel
from harness.scene.nest import PrintedLoop, loop_lines
from harness.scene.progress import SERIAL
from harness.trace.events import PRODUCE
from harness.trace.model import Trace, TracedFunc
from harness.trace.rows import Chunk, is_store

NO_VALUE = -(2**31)
_MOST_GUARDED = 1 << 22  # Iterations that may be listed to find those that a guard skips.
_GUARDS = ("GuardWithIf", "Predicate", "PredicateStores")


class _Progress(NamedTuple):
    """All but the last two are by Func and stage."""

    owners: Array
    """The Func and stage of each stage whose loops are around it, up to a -1."""
    latest: Array
    """Its values stored since the latest Produce, and then that one's box."""
    followed: Array
    """For each step: the first worker that stores in it. Its last store is sampled."""
    samples: Array
    """For each step: `latest` for the owners of that store's loops, just before it."""


class LoopRecorder:
    def __init__(self, trace: Trace, steps: int) -> None:
        nests = [(stage, line.loops) for line in loop_lines(trace) for stage in line.stages]
        printed = Counter(stage for stage, _ in nests)
        self._trace, self._depth = trace, max((len(loops) for _, loops in nests), default=0)
        self._around = {
            stage: loops for stage, loops in nests if printed[stage] == 1 and not trace.interleaved
        }
        self._owners = {
            stage: [*dict.fromkeys(loop.stage for loop in loops if loop.stage in self._around)]
            for stage, loops in self._around.items()
        }
        stages = len(trace.funcs), 1 + max((stage for _, stage in printed), default=0)
        width = 1 + 2 * max((trace.funcs[func].dimensions or 0 for func, _ in printed), default=0)
        links = 1 + max(map(len, self._owners.values()), default=0)
        self._progress = _Progress(
            np.full((*stages, links, 2), -1),
            np.zeros((*stages, width), np.int64),
            np.full(steps + 2, SERIAL),
            np.zeros((steps + 2, links, width), np.int64),
        )
        for stage, owners in self._owners.items():
            self._progress.owners[stage].flat[: 2 * len(owners)] = owners

    def add(self, chunk: Chunk, steps: Array, workers: Array) -> None:
        _count(chunk.rows, chunk.boxes, steps, workers, self._progress)

    def finish(self, steps: Array) -> Array:
        """By depth and step: the value of each loop around the store of the step's first worker."""
        values = np.full((self._depth, len(steps)), NO_VALUE, np.int32)
        sampled = np.arange(len(steps)), self._progress.followed
        funcs, stages, cells = (steps[field][sampled] for field in ("funcs", "stages", "cells"))
        running = {(f, s): np.flatnonzero((funcs == f) & (stages == s)) for f, s in self._around}
        for owner, loops in self._around.items():
            func = self._trace.funcs[owner[0]]
            if owner not in self._owners[owner] or owner[1] >= len(func.stages):
                continue
            iterations = _Iterations(func, owner[1], [e for e in loops if e.stage == owner])
            variables = {
                stage: iterations.at(self._progress.samples[running[stage], owners.index(owner)])
                for stage, owners in self._owners.items()
                if owner in owners
            }
            stored = self._trace.cells.coordinates(cells[running[owner]].clip(0), len(func.extents))
            if not iterations.predicts(self._progress.latest[owner], variables[owner][0], stored):
                continue
            for stage, (found, first) in variables.items():
                for depth, loop in enumerate(self._around[stage]):
                    if name := iterations.shown.get(loop):
                        # A window is filled in extra iterations before the consumer's first.
                        unknown = first[name] & (loop.sliding and stage != owner)
                        values[depth, running[stage]] = np.where(unknown, NO_VALUE, found[name])
        return values


@kernel
def _count(rows: Array, boxes: Array, steps: Array, workers: Array, progress: _Progress) -> None:
    owners, latest, followed, samples = progress
    for at in range(len(rows)):
        row, step = rows[at], steps[at]
        func, stage = row["func"], row["stage"]
        if row["kind"] == PRODUCE and row["cell"] >= 0:
            for each in range(latest.shape[1]):
                latest[func, each, 0] = 0
                for index in range(min(2 * row["lanes"], latest.shape[2] - 1)):
                    latest[func, each, 1 + index] = boxes[row["cell"] + index]
        elif is_store(row["kind"]) and not row["element"] and stage < latest.shape[1]:
            worker = workers[at] if workers[at] >= 0 else SERIAL
            if row["lanes"] and worker <= followed[step]:
                followed[step], link = worker, 0
                while owners[func, stage, link, 0] >= 0:
                    owner, its_stage = owners[func, stage, link, 0], owners[func, stage, link, 1]
                    for index in range(latest.shape[2]):
                        samples[step, link, index] = latest[owner, its_stage, index]
                    link += 1
            latest[func, stage, 0] += 1


class _Iterations:
    """Walks one stage's loops as Halide does, for any box."""

    def __init__(self, func: TracedFunc, number: int, printed: list[PrintedLoop]) -> None:
        stage = func.stages[number]
        self._args, self._splits = func.note.args if func.note else [], stage.splits
        loops = [loop for loop in reversed(stage.loops) if loop.var != "__outermost"]
        matched = {each: each.scheduled for each in printed if each.scheduled}
        self._bounds = {
            loop.var: each.bounds for each, loop in matched.items() if loop.reduces and each.bounds
        }
        self.shown = {each: loop.var for each, loop in matched.items() if loop.kind != "vectorized"}
        # Wherever a vectorized loop stands, its lanes are stored together.
        loops.sort(key=lambda loop: loop.kind == "vectorized")
        self._order = [loop.var for loop in loops]
        self._pure = {*self._order, *(split.old for split in self._splits)}
        self._pure |= {name for split in self._splits for name in (split.inner, split.outer)}

    def at(self, samples: Array) -> tuple[dict[str, Array], dict[str, Array]]:
        """Each variable's values, for rows of a count and a box, and whether each is its first."""
        found = {name: np.full(len(samples), NO_VALUE) for name in (*self._order, *self._args)}
        first = {name: np.zeros(len(samples), bool) for name in found}
        shapes, shape_of = np.unique(samples[:, 2::2], axis=0, return_inverse=True)
        for number, shape in enumerate(shapes.tolist()):
            chosen = np.flatnonzero(shape_of.ravel() == number)
            extents, iterations = self._walk(shape)
            chosen = chosen[samples[chosen, 0] < len(iterations)]
            counts = samples[chosen, 0]
            flat = counts if isinstance(iterations, range) else iterations[counts]
            for name, value in self._variables(extents, flat)[0].items():
                if name in found:
                    start = self._bounds.get(name, [0])[0]
                    if name in self._args:
                        start = samples[chosen, 1 + 2 * self._args.index(name)]
                    found[name][chosen], first[name][chosen] = start + value, value == 0
        return found, first

    def predicts(self, last: Array, variables: dict[str, Array], stored: Array) -> bool:
        """Whether the last Produce had a store for each iteration, and all were where expected."""
        pairs = zip(self._args, stored.T, strict=False)
        placed = all((variables[arg] == values).all() for arg, values in pairs if arg in self._pure)
        return placed and last[0] == len(self._walk(last[2::2].tolist())[1])

    def _walk(self, shape: list[int]) -> tuple[dict[str, int], Array | range]:
        """The extent of each variable, and the iterations that no guard skips."""
        extents = dict(zip(self._args, shape, strict=False))
        guarded = False
        for split in self._splits:
            whole = extents.get(split.old, 0)
            if split.kind == "fuse":
                extents[split.old] = extents.get(split.inner, 0) * extents.get(split.outer, 0)
            elif split.kind == "rename":
                extents[split.outer] = whole
            else:
                factor = split.factor or 1
                extents[split.inner], extents[split.outer] = split.factor, -(-whole // factor)
                guarded |= split.tail in _GUARDS and whole % factor > 0
        extents |= {name: len(bounds) for name, bounds in self._bounds.items()}
        count = math.prod(max(extents.get(name, 1), 0) for name in self._order)
        if count > (_MOST_GUARDED if guarded else sys.maxsize):
            return extents, range(0)
        if not guarded:
            return extents, range(count)
        return extents, np.flatnonzero(self._variables(extents, np.arange(count))[1])

    def _variables(self, extents: dict[str, int], flat: Array) -> tuple[dict[str, Array], Array]:
        """The variables in some iterations, counted from 0, and which of those pass the guards."""
        values, passing = {}, np.ones(len(flat), bool)
        for name in reversed(self._order):
            flat, values[name] = np.divmod(flat, max(extents.get(name, 1), 1))
        for split in reversed(self._splits):
            if split.kind == "fuse" and split.old in values:
                inner = max(extents.get(split.inner, 1), 1)
                values[split.outer], values[split.inner] = np.divmod(values[split.old], inner)
            elif split.kind == "rename" and split.outer in values:
                values[split.old] = values[split.outer]
            elif {split.inner, split.outer} <= values.keys() and extents.get(split.old):
                start, whole = values[split.outer] * split.factor, extents[split.old]
                if split.tail.startswith("ShiftInwards"):
                    start = np.minimum(start, whole - split.factor)
                values[split.old] = start + values[split.inner]
                passing &= (values[split.old] < whole) | (split.tail not in _GUARDS)
        return values, passing
