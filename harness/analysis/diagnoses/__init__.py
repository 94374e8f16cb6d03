"""Says why a schedule is slow, and what to try. `docs/diagnoses.md` describes each cause."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from statistics import fmean

from harness import wording
from harness.analysis.diagnoses import gpu, machine, repeats, shapes, slips
from harness.analysis.diagnoses.evidence import Cause, Evidence
from harness.analysis.figures import Diagnosis, Figures
from harness.analysis.warps import Warps
from harness.schedule.code import as_statements
from harness.schedule.editing import Edit
from harness.trace.model import Trace

_RULES = (*repeats.RULES, *machine.RULES, *shapes.RULES, slips.discarded)
_REPEATS = ("inlined", "unscheduled_update", "overlap")
_VERY_OFTEN = 100
_AT_THE_FLOOR, _NEAR_THE_FLOOR = 1.3, 3
_A_BARE_CALL = 20e-6  # Seconds. A lower floor is mostly the cost of calling a pipeline.
DESIGNED = (
    *(*_REPEATS, "scalar", "strided", "serial", "serial_reduction"),
    *("not_fused", "one_accumulator", "spills", "lane_by_lane"),
)
"""The causes that the tuner's moves can mend, where their rule has no fix that helps."""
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
    told = []
    for func, cause, text, fix, share in found:
        schedule = trace.note.directives
        edit = Edit.between(schedule, fix.schedule if fix else schedule)
        told.append(
            with_fix(Diagnosis(func.name, cause, text, "", None, min(share, 1)), edit, trace)
        )
    return _ranked([*slips.of_the_run(trace), *distinct(told)], figures)


def distinct(diagnoses: Iterable[Diagnosis]) -> list[Diagnosis]:
    """Where one fix mends two things, the earlier names the deeper cause."""
    kept: dict[object, Diagnosis] = {}
    for each in diagnoses:
        first = kept.setdefault(each.edit if any(each.edit) else (each.func, each.cause), each)
        if first is not each:
            together = min(first.share + each.share, 1)
            first.share = together if first.cause == each.cause else max(first.share, each.share)
    return [*kept.values()]


def _ranked(diagnoses: list[Diagnosis], figures: Figures) -> list[Diagnosis]:
    """Vectors and threads only share out work that is repeated very often, so that goes first."""

    def rank(each: Diagnosis) -> tuple[bool, float]:
        func = figures.funcs.get(each.func)
        times = func.recompute_ratio if func and each.cause in _REPEATS else None
        return (times or 1) >= _VERY_OFTEN and each.share >= machine.COSTLY_SHARE, each.share

    return sorted(diagnoses, key=rank, reverse=True)


def _with_its_root(found: list[Cause], roots: list[Cause], evidence: Evidence) -> list[Cause]:
    """Wide bounds cause all else that is wrong with a Func, and on a GPU, with its kernel."""
    for root in roots:
        hosts = evidence.hosts(root.func.halide_name) if evidence.figures.kernels else []
        struck = [*evidence.with_producers_beside(root.func), *evidence.guests(root.func), *hosts]
        share = max(each.share for each in (root, *found) if each.func in struck)
        found = [root._replace(share=share), *(e for e in found if e.func not in struck)]
    return found


def with_fix(diagnosis: Diagnosis, edit: Edit, trace: Trace) -> Diagnosis:
    """Its line is the first that has to change, or else one with a like directive."""
    suggestions, replaces = as_statements(edit, trace.note.directives, trace.names)
    changed = next(iter(edit.removed or edit.added), None)
    about = _SPLITTING if not changed or changed.verb == "split" else changed.verb.partition("_")[0]
    notes = [func.note for func in trace.funcs if func.note and func.name == diagnosis.func]
    notes += [
        f.note
        for f in trace.funcs
        for each in edit.removed[:1]
        if f.note and f.halide_name == each.func
    ]
    return replace(
        diagnosis,
        suggestion="\n".join(suggestions),
        line=notes[-1].place(about)
        if notes and (changed or not diagnosis.line)
        else diagnosis.line,
        suggestions=suggestions,
        replaces=replaces,
        edit=edit,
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
    figures.diagnoses = _ranked(figures.diagnoses, figures)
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
