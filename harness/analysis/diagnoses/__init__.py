"""Says why a schedule is slow, and what to try. `docs/diagnoses.md` describes each cause."""

from __future__ import annotations

from functools import cache
from statistics import fmean

from harness import wording
from harness.analysis.diagnoses import gpu, machine, repeats, slips
from harness.analysis.diagnoses.evidence import Cause, Evidence, model
from harness.analysis.figures import Diagnosis, Figures
from harness.analysis.warps import Warps
from harness.schedule.code import as_statements
from harness.schedule.editing import Edit
from harness.trace.model import Trace

_RULES = (*repeats.RULES, *machine.RULES, slips.discarded)
_AT_THE_FLOOR, _NEAR_THE_FLOOR = 1.3, 3
_A_BARE_CALL = 20e-6  # Seconds. A lower floor is mostly the cost of calling a pipeline.
_SPLITTING = ("split", "tile", "gpu_tile", "vectorize", "unroll", "parallel")


def diagnose(figures: Figures, trace: Trace, warps: Warps | None = None) -> list[Diagnosis]:
    """The costliest first. It takes a whole run, and the schedule that today's notes carry."""
    found: list[Cause] = []
    if figures.complete and trace.version >= 2:
        evidence = Evidence(figures, trace)
        for func in () if trace.note.gpu else evidence.computed:
            figures.funcs[func.name].cost_share = evidence.share_with_guests(func)
            found += [each for rule in _RULES for each in rule(func, evidence)]
        found += gpu.diagnose(evidence, trace.note.gpu.api, warps) if trace.note.gpu else ()
        for func in evidence.computed:
            found = _with_its_root(found, [*repeats.wide_bounds(func, evidence)], evidence)
    # Where one fix mends two things, the earlier rule names the deeper cause.
    distinct: dict[object, Diagnosis] = {}
    for each in (_told(cause, trace) for cause in found):
        first = distinct.setdefault(each.edit if any(each.edit) else (each.func, each.cause), each)
        if first is not each:
            together = min(first.share + each.share, 1)
            first.share = together if first.cause == each.cause else max(first.share, each.share)
    return sorted([*slips.of_the_run(trace), *distinct.values()], key=lambda each: -each.share)


def _with_its_root(found: list[Cause], roots: list[Cause], evidence: Evidence) -> list[Cause]:
    """Wide bounds cause all else that is wrong with a Func, and on a GPU, with its kernel."""
    for root in roots:
        hosts = evidence.hosts(root.func.halide_name) if evidence.figures.kernels else []
        struck = [*evidence.with_producers_beside(root.func), *evidence.guests(root.func), *hosts]
        share = max(each.share for each in (root, *found) if each.func in struck)
        found = [root._replace(share=share), *(e for e in found if e.func not in struck)]
    return found


def _told(found: Cause, trace: Trace) -> Diagnosis:
    schedule, func = trace.note.directives, model(found.func)
    edit = Edit.between(schedule, found.fix.schedule if found.fix else schedule)
    suggestions, replaces = as_statements(edit, schedule, trace.names)
    # The line to name is the first that has to change, or else one with a like directive.
    changed = next(iter(edit.removed or edit.added), None)
    if edit.removed:
        func = (
            next((f.note for f in trace.funcs if f.halide_name == edit.removed[0].func), func)
            or func
        )
    about = _SPLITTING if not changed or changed.verb == "split" else changed.verb.partition("_")[0]
    return Diagnosis(
        found.func.name,
        found.cause,
        found.text,
        "\n".join(suggestions),
        func.place(about),
        min(found.share, 1),
        suggestions,
        replaces,
        edit,
    )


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
    if figures.seconds and figures.floor_seconds:
        _hold_to_the_floor(figures, figures.seconds / figures.floor_seconds)


def _hold_to_the_floor(figures: Figures, excess: float) -> None:
    """Near the floor, that is the first thing to know. At it, no other advice can pay."""
    if excess > _NEAR_THE_FLOOR or (figures.floor_seconds or 0) < _A_BARE_CALL:
        return
    output = next(name for name, func in figures.funcs.items() if func.role == "output")
    gain = "much" if excess < _AT_THE_FLOOR else f"more than {wording.times(excess)} times"
    text = (
        f"Memory limits {output}: just moving its data takes {wording.percent(min(1 / excess, 1))} "
        f"of its time, so no vectors, threads or tiles can gain {gain}."
    )
    others = figures.diagnoses if excess >= _AT_THE_FLOOR else []
    for each in others:
        each.share = min(each.share, 1 - 1 / excess)
    figures.diagnoses = [
        Diagnosis(output, "memory_bound", text, "", None, min(1 / excess, 1)),
        *others,
    ]
