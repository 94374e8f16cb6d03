"""Takes fixes from the schedule that the tuner would start with, and tries each fix on a copy."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from harness.analysis.costs import whole_cycles
from harness.analysis.diagnoses import ranked, rules_for, with_fix
from harness.analysis.diagnoses.evidence import reachable
from harness.analysis.figures import Diagnosis, Figures, FuncFigures
from harness.schedule.directives import LEVEL_VERBS, Directive, Func
from harness.schedule.editing import Edit
from harness.trace.model import Trace

Designs = Callable[[], Sequence[Sequence[Directive]]]
"""Whole schedules, the likeliest first. They take a worker, so they are made only if needed."""
Measure = Callable[[Edit], Figures | None]
"""The figures of a copy that has been edited, unless Halide refuses it."""

_TOLERATED = 1.05
"""Of the run's cost. A directive may only prepare for the next, as a compute level does."""
_WORTH_A_REWRITE = 0.85
_MOST_FUNCS = 10
"""A rewrite of more is a new schedule, which only the clock can judge: that is for `tune`."""


def complete(figures: Figures, trace: Trace, designs: Designs) -> None:
    """Give a rewrite to each diagnosis that has no fix."""
    told = []
    for each in figures.diagnoses:
        rewrites = [] if any(each.edit) else _rewrites(each, figures, trace, designs)
        told.append(with_fix(each, rewrites[0], trace) if rewrites else each)
    figures.diagnoses = ranked(told, figures)


def verify(figures: Figures, trace: Trace, designs: Designs, measure: Measure, wanted: int) -> None:
    """Try fixes until `wanted` have helped. No other diagnosis keeps its fix."""
    measured = cache(measure)

    def best(found: Diagnosis, edits: list[Edit], most_cost: float) -> Edit | None:
        copies = ((edit, after) for edit in edits if (after := measured(edit)))
        costs = {e: _cost(figures, after) for e, after in copies if _mends(found, figures, after)}
        cheap = (edit for edit, cost in costs.items() if cost <= most_cost)
        return min(cheap, key=costs.__getitem__, default=None)

    def tried(found: Diagnosis) -> Diagnosis:
        own = [found.edit] if any(found.edit) else []
        if best(found, own, _TOLERATED):
            return found
        rewrites = _rewrites(found, figures, trace, designs)
        if rewrite := best(found, rewrites, _WORTH_A_REWRITE):
            return with_fix(found, rewrite, trace)
        if own or rewrites:
            text = f"{found.text} No change that was tried on a copy helped."
            share = found.share if rules_for(figures)[found.cause].is_fatal else 0
            found = replace(found, text=text, share=share)
        return with_fix(found, Edit(), trace)

    told: list[Diagnosis] = []
    for each in figures.diagnoses:
        helpful = {other.edit for other in told if any(other.edit)}
        # A fix that fails takes a compile too, so the search for others has to end.
        goes_on = len(helpful) < wanted and measured.cache_info().currsize < 2 * wanted + 4
        told.append(tried(each) if goes_on else with_fix(each, Edit(), trace))
    figures.diagnoses = ranked(told, figures)


def _mends(found: Diagnosis, before: Figures, after: Figures) -> bool:
    """Whether a copy has less of what was found, and nothing new that keeps it from running."""
    rules, gone = rules_for(before), FuncFigures("func", None, True)
    had, left = ({(each.func, each.cause) for each in run.diagnoses} for run in (before, after))
    if any(cause in rules and rules[cause].is_fatal for _, cause in left - had):
        return False
    figure = rules[found.cause].lowers
    old, new = (figure(run, run.funcs.get(found.func, gone)) for run in (before, after))
    return (found.func, found.cause) not in left if old is None or new is None else new < old


def _cost(before: Figures, after: Figures) -> float:
    """That of a copy, where the original's is 1. There is no model of a GPU's time."""
    if before.kernels is not None:
        return 1
    if before.target and not after.target:
        return math.inf  # It lowers, but LLVM fails on it.
    by_code = None not in (before.instructions, after.instructions)
    return whole_cycles(after, by_code) / whole_cycles(before, by_code)


def _rewrites(found: Diagnosis, figures: Figures, trace: Trace, designs: Designs) -> list[Edit]:
    if trace.note.gpu or found.cause not in rules_for(figures):
        return []
    edits = (_adopted(design, trace.func(found.func).halide_name, trace) for design in designs())
    return [e for e in edits if 0 < len({each.func for each in chain(*e)}) <= _MOST_FUNCS]


def _adopted(design: Sequence[Directive], func: str, trace: Trace) -> Edit:
    """Gives a Func the design's directives in place of its own, with all that shares its loops."""
    schedule, group = trace.note.directives, _sharing_loops(func, design, trace)
    outputs = {each.halide_name for each in trace.funcs if each.role == "output"}

    def is_promised(each: Directive) -> bool:
        return each.verb in ("bound", "bound_extent") and each.func in outputs

    kept = [each for each in schedule if each.func not in group or is_promised(each)]
    added = [each for each in design if each.func in group]
    remade = {each.func for each in design} | {each.makes for each in schedule}
    inlining = [
        Directive(each.func, "compute_inline")
        for each in schedule
        if each.verb in LEVEL_VERBS["compute"] and each.func in group - remade
    ]
    return Edit.between(schedule, [*kept, *added, *inlining])


def _sharing_loops(func: str, design: Sequence[Directive], trace: Trace) -> set[str]:
    """In either schedule, since a Func cannot stay at a loop that is gone."""
    tied, pasted_into = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for each in (*trace.note.directives, *design):
        named = [arg.name for arg in each.args if isinstance(arg, Func) and each.verb != "prefetch"]
        for other in [each.makes] if each.makes else named:
            tied[each.func].add(other)
            tied[other].add(each.func)
    inlined = {each.halide_name for each in trace.funcs if each.role == "func"}
    inlined -= {each.func for each in design}
    wrapped = {each.func for each in design if each.verb == "in"}
    unstored = {each.halide_name for each in trace.funcs if each.inlined}
    for caller in trace.funcs:
        # Were each schedule to inline every other stage of a pyramid, a copy would inline them all.
        follow = inlined | wrapped | (unstored if caller.halide_name in inlined else set())
        tied[caller.halide_name] |= follow.intersection(caller.callees)
        for callee in inlined.intersection(caller.callees):
            pasted_into[callee].add(caller.halide_name)
    # A Func that the design inlines has no loops but those of its callers.
    return reachable(reachable([func], pasted_into.__getitem__), tied.__getitem__)
