"""Takes a fix from the whole schedule that the tuner's moves would start with."""

from __future__ import annotations

from collections.abc import Sequence

from harness.analysis.diagnoses.evidence import Evidence
from harness.analysis.figures import Figures
from harness.schedule.directives import LEVEL_VERBS, Directive, Func
from harness.schedule.editing import Calls, Edit
from harness.trace.model import Trace

_PROMISES = ("bound", "bound_extent")


def adopted(design: Sequence[Directive], shown: str, figures: Figures, trace: Trace) -> Edit:
    """Gives a Func the design's directives, and with it all that shares its loops."""
    evidence = Evidence(figures, trace)
    func = next(each.halide_name for each in trace.funcs if each.name == shown)
    group = _sharing_loops(func, design, evidence)
    schedule = [
        each for each in evidence.schedule if each.func not in group or _is_kept(each, evidence)
    ]
    schedule = [each for each in schedule if each.makes not in group]
    promised = {(each.func, each.args[0]) for each in schedule if each.verb in _PROMISES}
    for each in design:
        is_said = each.verb in _PROMISES and (each.func, each.args[0]) in promised
        if (each.makes or each.func) in group or (each.func in group and not each.makes):
            schedule += [] if is_said else [each]
    stored = {each.func for each in design if each.verb in LEVEL_VERBS["compute"]}
    for each in evidence.schedule:
        if each.verb in LEVEL_VERBS["compute"] and each.func in group - stored - _made(
            evidence.schedule
        ):
            Calls(schedule, each.func).call("compute_inline")
    return Edit.between(evidence.schedule, schedule)


def _is_kept(directive: Directive, evidence: Evidence) -> bool:
    """An output's bounds are a promise to its caller."""
    func = evidence.named.get(directive.func)
    return directive.verb in _PROMISES and func is not None and func.role == "output"


def _made(schedule: Sequence[Directive]) -> set[str]:
    return {each.makes for each in schedule if each.makes}


def _sharing_loops(func: str, design: Sequence[Directive], evidence: Evidence) -> set[str]:
    """In either schedule, since a Func cannot stay at a loop that is gone."""
    links = [
        {each.func, each.makes or host.name}
        for each in (*evidence.schedule, *design)
        for host in [a for a in each.args[:1] if isinstance(a, Func)] or [Func(each.func)]
        if each.verb != "prefetch"
    ]
    stored = {each.func for each in design}
    inlined = {name for name, f in evidence.named.items() if f.role == "func"} - stored
    group, waiting = set(), [func]
    while waiting:  # One that the design inlines is part of all that reads it.
        name = waiting.pop()
        group.add(name)
        callers = evidence.callers(evidence.named[name]) if name in inlined else []
        waiting += {each.halide_name for each in callers} - group
    while True:
        callees = (
            e for name in group & evidence.named.keys() for e in evidence.named[name].callees
        )
        grown = group.union(inlined.intersection(callees), *(e for e in links if e & group))
        if grown == group:
            return group
        group = grown
