"""Takes fixes from the schedule that the tuner would start with, and tries each fix on a copy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from harness.analysis.costs import whole_cycles
from harness.analysis.diagnoses import ranked, rules_for, with_fix
from harness.analysis.diagnoses.evidence import reachable
from harness.analysis.figures import Diagnosis, Figures, FuncFigures
from harness.schedule.directives import LEVEL_VERBS, Directive, Func
from harness.schedule.editing import Edit
from harness.trace.model import Trace

Designer = Callable[[], Sequence[Directive]]
Measure = Callable[[Edit], Figures | None]
"""The figures of a copy that has been edited, unless Halide refuses it."""

_TOLERATED = 1.05
"""Of the run's cost. A directive may only prepare for the next, as a compute level does."""
_WORTH_A_REWRITE = 0.85


def complete(figures: Figures, trace: Trace, design: Designer) -> None:
    """Give the design's fix to each diagnosis that has no other."""
    fixed = (next(_fixes(each, figures, trace, design), each) for each in figures.diagnoses)
    figures.diagnoses = ranked(fixed, figures)


def verify(figures: Figures, trace: Trace, design: Designer, measure: Measure, wanted: int) -> None:
    """Try fixes until `wanted` have helped. No other diagnosis keeps its fix."""
    measured, rules = cache(measure), rules_for(figures)
    told: list[Diagnosis] = []
    for each in figures.diagnoses:
        outcome = with_fix(each, Edit(), trace)
        helpful = {other.edit for other in told if any(other.edit)}
        # A fix that fails takes a compile too, so the search for others has to end.
        if len(helpful) < wanted and measured.cache_info().currsize < 2 * wanted + 2:
            for fixed in _fixes(each, figures, trace, design):
                after = measured(fixed.edit)
                most_cost = _TOLERATED if fixed is each else _WORTH_A_REWRITE
                if after and _helps(each, figures, after, most_cost):
                    outcome = fixed
                    break
                text = f"{each.text} No change that was tried on a copy helped."
                share = each.share if rules[each.cause].is_fatal else 0
                outcome = replace(outcome, text=text, share=share)
        told.append(outcome)
    figures.diagnoses = ranked(told, figures)


def _fixes(
    found: Diagnosis, figures: Figures, trace: Trace, design: Designer
) -> Iterator[Diagnosis]:
    """With its rule's own fix, and then with the design's."""
    if any(found.edit):
        yield found
    if found.cause in rules_for(figures) and not trace.note.gpu and design():
        edit = _adopted(design(), trace.func(found.func).halide_name, trace)
        if any(edit):
            yield with_fix(found, edit, trace)


def _helps(found: Diagnosis, before: Figures, after: Figures, most_cost: float) -> bool:
    rules, gone = rules_for(before), FuncFigures("func", None, True)
    figure = rules[found.cause].lowers
    old, new = (figure(run, run.funcs.get(found.func, gone)) for run in (before, after))
    had, left = ({(each.func, each.cause) for each in run.diagnoses} for run in (before, after))
    is_better = (found.func, found.cause) not in left if old is None or new is None else new < old
    is_legal = not any(cause in rules and rules[cause].is_fatal for _, cause in left - had)
    if not (is_better and is_legal) or before.kernels is not None:  # A GPU has no model of time.
        return is_better and is_legal
    by_code = None not in (before.instructions, after.instructions)
    compiles = after.target is not None or before.target is None
    return compiles and whole_cycles(after, by_code) <= most_cost * whole_cycles(before, by_code)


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
    for caller in trace.funcs:
        for callee in inlined.intersection(caller.callees):
            tied[caller.halide_name].add(callee)
            pasted_into[callee].add(caller.halide_name)
    # A Func that the design inlines has no loops but those of its callers.
    return reachable(reachable([func], pasted_into.__getitem__), tied.__getitem__)
