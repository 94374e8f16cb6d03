"""Says why a schedule is slow, and what to try. `docs/diagnoses.md` describes each cause."""

from __future__ import annotations

from functools import cache
from statistics import fmean

from harness.analysis.diagnoses import gpu, machine, repeats, slips
from harness.analysis.diagnoses.evidence import Evidence
from harness.analysis.diagnoses.spelling import in_the_users_language
from harness.analysis.figures import Diagnosis, Figures
from harness.analysis.warps import Warps
from harness.trace.model import Trace

_RULES = (*repeats.RULES, *machine.RULES, slips.discarded)


def diagnose(figures: Figures, trace: Trace, warps: Warps | None = None) -> list[Diagnosis]:
    """The costliest first. It takes a whole run, and the schedule that today's notes carry."""
    found = [*slips.of_the_run(trace)]
    if trace.note.gpu and figures.complete:
        found += gpu.diagnose(Evidence(figures, trace), warps)
    elif trace.version >= 2 and figures.complete:
        evidence = Evidence(figures, trace)
        for func in evidence.computed:
            figures.funcs[func.name].cost_share = evidence.share_with_guests(func)
            found += [each for rule in _RULES for each in rule(func, evidence)]
    # Where one directive mends two things, the earlier rule names the deeper cause.
    distinct: dict[str, Diagnosis] = {}
    for each in found:
        each.suggestion = in_the_users_language(each.suggestion, trace)
        first = distinct.setdefault(each.suggestion, each)
        if first is not each:
            together = min(first.share + each.share, 1)
            first.share = together if first.cause == each.cause else max(first.share, each.share)
    return sorted(distinct.values(), key=lambda diagnosis: -diagnosis.share)


def rank_by_time(figures: Figures) -> None:
    """Once times are known, correct each share by how far its Func's estimated cost was off."""

    @cache
    def correction(name: str) -> float:
        func = figures.funcs[name]
        if func.inlined:  # Its time is part of its consumers'.
            consumers = [edge.consumer for edge in figures.dataflow or () if edge.producer == name]
            return fmean(map(correction, consumers)) if consumers else 1
        if func.time_share is None or not func.cost_share:
            return 1
        fused = (figures.funcs[each].cost_share or 0 for each in func.time_shared_with or ())
        return func.time_share / (func.cost_share + sum(fused))

    for each in figures.diagnoses:
        if each.func in figures.funcs:
            each.share = min(each.share * correction(each.func), 1)
    figures.diagnoses.sort(key=lambda diagnosis: -diagnosis.share)
