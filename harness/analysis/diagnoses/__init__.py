"""Says why a schedule is slow, and what to try. `docs/diagnoses.md` describes each cause."""

from __future__ import annotations

from harness.analysis.diagnoses import machine, repeats, slips
from harness.analysis.diagnoses.evidence import Evidence
from harness.analysis.figures import Diagnosis, Figures
from harness.trace.model import Trace

_RULES = (*repeats.RULES, *machine.RULES, slips.discarded)


def diagnose(figures: Figures, trace: Trace) -> list[Diagnosis]:
    """The costliest first. It takes a whole run, and the schedule that today's notes carry."""
    found = [*slips.of_the_run(trace)]
    if trace.version >= 2 and figures.complete:
        evidence = Evidence(figures, trace)
        for func in evidence.computed:
            figures.funcs[func.name].cost_share = evidence.share(func)
            found += [each for rule in _RULES for each in rule(func, evidence)]
    # Where one directive mends two things, the earlier rule names the deeper cause.
    distinct: dict[str, Diagnosis] = {}
    for each in found:
        first = distinct.setdefault(each.suggestion, each)
        first.share = max(first.share, each.share)
    return sorted(distinct.values(), key=lambda diagnosis: -diagnosis.share)
