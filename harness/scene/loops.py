"""The values of the loops' variables at each step, which no event holds.

A stage that has stored n values since its Func's Produce is in the nth iteration of its loops,
which follow from the schedule and the box being produced. Where that does not predict what the
trace really stored, as under a `where` or a specialization, the stage's values stay unknown.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from harness.native import Array, kernel
from harness.scene.lines import PrintedLoop
from harness.scene.nest import loop_lines
from harness.scene.progress import SERIAL
from harness.trace.events import PRODUCE
from harness.trace.model import Trace, TracedFunc
from harness.trace.rows import Chunk, is_store

NO_VALUE = -(2**31)
_MOST_GUARDED = 1 << 22  # Iterations that may be listed to find those that a guard skips.
_GUARDS = ("GuardWithIf", "Predicate", "PredicateStores")


class _Progress(NamedTuple):
    """Stages go by their places in the list of those that the loop nest shows."""

    places: Array
    """By Func and stage, or -1."""
    chains: Array
    """For each stage: the stages whose loops are around it, up to a -1."""
    latest: Array
    """For each stage: its values stored since the latest Produce, and then that one's box."""
    followed: Array
    """For each step: the first worker that stores in it. Its last store is sampled."""
    samples: Array
    """For each step: `latest` for the chain of that store's stage, just before it."""


class LoopRecorder:
    def __init__(self, trace: Trace, steps: int) -> None:
        nests = [(stage, line.loops) for line in loop_lines(trace) for stage in line.stages]
        printed = Counter(stage for stage, _ in nests)
        self._trace, self._depth = trace, max((len(loops) for _, loops in nests), default=0)
        self._around = {
            stage: loops for stage, loops in nests if printed[stage] == 1 and not trace.interleaved
        }
        stages = [*self._around]
        self._chains = {
            stage: [*dict.fromkeys(loop.stage for loop in loops if loop.stage in stages)]
            for stage, loops in self._around.items()
        }
        width = 1 + 2 * max((trace.funcs[func].dimensions or 0 for func, _ in stages), default=0)
        links = 1 + max(map(len, self._chains.values()), default=0)
        self._progress = progress = _Progress(
            np.full((len(trace.funcs), 1 + max((stage for _, stage in stages), default=0)), -1),
            np.full((len(stages), links), -1),
            np.zeros((len(stages), width), np.int64),
            np.full(steps + 2, SERIAL),
            np.zeros((steps + 2, links, width), np.int64),
        )
        for place, (stage, chain) in enumerate(self._chains.items()):
            progress.places[stage] = place
            progress.chains[place, : len(chain)] = [*map(stages.index, chain)]

    def add(self, chunk: Chunk, steps: Array, workers: Array) -> None:
        _count(chunk.rows, chunk.boxes, steps, workers, self._progress)

    def finish(self, steps: Array) -> Array:
        """By depth and step: the value of each loop around the store of the step's first worker."""
        values = np.full((self._depth, len(steps)), NO_VALUE, np.int32)
        sampled = np.arange(len(steps)), self._progress.followed
        funcs, stages, cells = (steps[field][sampled] for field in ("funcs", "stages", "cells"))
        running = {
            each: np.flatnonzero((funcs == each[0]) & (stages == each[1])) for each in self._around
        }
        for owner, last in zip(self._around, self._progress.latest, strict=True):
            func = self._trace.funcs[owner[0]]
            if owner not in self._chains[owner] or owner[1] >= len(func.stages):
                continue
            loops = [loop for loop in self._around[owner] if loop.stage == owner]
            iterations = _Iterations(func, owner[1], loops)
            variables = {
                stage: iterations.at(self._progress.samples[running[stage], chain.index(owner)])
                for stage, chain in self._chains.items()
                if owner in chain
            }
            stored = self._trace.cells.coordinates(
                cells[running[owner]].clip(0), func.dimensions or 0
            )
            for stage in (
                variables if iterations.predicts(last, variables[owner][0], stored) else ()
            ):
                for depth, loop in enumerate(self._around[stage]):
                    if name := iterations.shown.get(loop):
                        # A window is filled in extra iterations before the consumer's first.
                        value, first = (each[name] for each in variables[stage])
                        unknown = first & (loop.sliding and stage != owner)
                        values[depth, running[stage]] = np.where(unknown, NO_VALUE, value)
        return values


@kernel
def _count(rows: Array, boxes: Array, steps: Array, workers: Array, progress: _Progress) -> None:
    places, chains, latest, followed, samples = progress
    for at in range(len(rows)):
        row, step = rows[at], steps[at]
        if row["kind"] == PRODUCE and row["cell"] >= 0:
            for place in places[row["func"]]:
                if place >= 0:
                    latest[place, 0] = 0
                    for index in range(min(2 * row["lanes"], latest.shape[1] - 1)):
                        latest[place, 1 + index] = boxes[row["cell"] + index]
        elif is_store(row["kind"]) and not row["element"] and row["stage"] < places.shape[1]:
            place = places[row["func"], row["stage"]]
            worker = workers[at] if workers[at] >= 0 else SERIAL
            if row["lanes"] and worker <= followed[step]:
                followed[step], link = worker, 0
                while place >= 0 and chains[place, link] >= 0:
                    for index in range(latest.shape[1]):
                        samples[step, link, index] = latest[chains[place, link], index]
                    link += 1
            if place >= 0:
                latest[place, 0] += 1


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
        self._order = [
            loop.var for loop in sorted(loops, key=lambda loop: loop.kind == "vectorized")
        ]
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
        pure = [
            (at, arg) for at, arg in enumerate(self._args[: stored.shape[1]]) if arg in self._pure
        ]
        placed = all((variables[arg] == stored[:, at]).all() for at, arg in pure)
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
        if not guarded or count > _MOST_GUARDED:
            return extents, range(min(count, 1 << 62) * (not guarded))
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
