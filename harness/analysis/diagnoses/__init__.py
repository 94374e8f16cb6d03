"""Says why a schedule is slow, and what to try. `docs/diagnoses.md` describes each cause."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from statistics import fmean
from types import ModuleType

from harness import wording
from harness.analysis.diagnoses import gpu, gpu_memory, gpu_sums, machine, repeats, shapes, slips
from harness.analysis.diagnoses.evidence import RunEvidence
from harness.analysis.diagnoses.rule import COSTLY_SHARE, Rule, values_computed
from harness.analysis.figures import Diagnosis, Figures
from harness.analysis.warps import Warps
from harness.schedule.code import as_statements
from harness.schedule.editing import Edit
from harness.spec.origin import AUTO_PREFIX
from harness.trace.model import Trace

_VERY_OFTEN = 100
_AT_THE_FLOOR, _NEAR_THE_FLOOR = 1.3, 3
_A_BARE_CALL = 20e-6  # Seconds. A lower floor is mostly the cost of calling a pipeline.
_SPLITTING = ("split", "tile", "gpu_tile", "vectorize", "unroll", "parallel")


def _rules_in(*modules: ModuleType) -> dict[str, Rule]:
    members = (each for module in modules for each in vars(module).items())
    return {cause: member for cause, member in members if isinstance(member, Rule)}


_ON_A_CPU = _rules_in(repeats, machine, shapes, slips)
_ON_A_GPU = _rules_in(gpu, gpu_sums, gpu_memory) | {"wide_bounds": repeats.wide_bounds}


def rules_for(figures: Figures) -> dict[str, Rule]:
    """By cause. Where one fix mends two things, the earlier rule names the deeper cause."""
    return _ON_A_CPU if figures.kernels is None else _ON_A_GPU


def diagnose(figures: Figures, trace: Trace, warps: Warps | None = None) -> list[Diagnosis]:
    """The costliest first. Rules need a whole run, and the schedule that today's notes carry."""
    run = RunEvidence(figures, trace, warps)
    funcs = run.computed if figures.complete and trace.version >= 2 else []
    for func in () if trace.note.gpu else funcs:
        func.figures.cost_share = func.share_of_its_stores
    findings = [
        (cause, found.blames or func, found)
        for cause, rule in rules_for(figures).items()
        for func in funcs
        for found in rule.find(func)
    ]
    explained = {func for *_, found in findings for func in found.explains}
    diagnoses, schedule = [*slips.of_the_run(trace)], trace.note.directives
    for cause, func, found in findings:
        if found.explains or func not in explained:
            followers = [other.share for _, each, other in findings if each in found.explains]
            share = min(max([found.share, *followers]), 1)
            told = Diagnosis(func.name, cause, found.text, "", func.model.place(_SPLITTING), share)
            edit = Edit.between(schedule, found.fix.schedule) if found.fix else Edit()
            diagnoses.append(with_fix(told, edit, trace))
    return ranked(diagnoses, figures)


def with_fix(diagnosis: Diagnosis, edit: Edit, trace: Trace) -> Diagnosis:
    if (trace.note.schedule or "").startswith(AUTO_PREFIX):  # It is in no file to put a fix into.
        edit = Edit()
    suggestions, replaces = as_statements(edit, trace.note.directives, trace.names)
    return replace(
        diagnosis,
        suggestion="\n".join(suggestions),
        line=_line_to_change(diagnosis.func, edit, trace) if any(edit) else diagnosis.line,
        suggestions=suggestions,
        replaces=replaces,
        edit=edit,
    )


def _line_to_change(func: str, edit: Edit, trace: Trace) -> str | None:
    """That of the first directive that has to go, or else of one like the first that is added."""
    first = (edit.removed or edit.added)[0]
    notes = {each.halide_name: each.note for each in trace.funcs}
    note = (notes.get(first.func) if edit.removed else None) or trace.func(func).note
    about = _SPLITTING if first.verb == "split" else first.verb.partition("_")[0]
    return note.place(about) if note else None


def ranked(diagnoses: Iterable[Diagnosis], figures: Figures) -> list[Diagnosis]:
    """Those that have one fix are told as one."""
    distinct: dict[object, Diagnosis] = {}
    for each in diagnoses:
        first = distinct.setdefault(each.edit if any(each.edit) else (each.func, each.cause), each)
        if first is not each:
            together = min(first.share + each.share, 1)
            first.share = together if first.cause == each.cause else max(first.share, each.share)

    def rank(each: Diagnosis) -> tuple[bool, bool, float]:
        rule = rules_for(figures).get(each.cause)
        repeats = rule and rule.lowers is values_computed and each.share >= COSTLY_SHARE
        # Vectors and threads would only share out work that is repeated very often.
        is_urgent = repeats and (figures.funcs[each.func].recompute_ratio or 1) >= _VERY_OFTEN
        # At the real size, one with no fix was not tried, or nothing helped it.
        is_open = figures.full_size and rule and not rule.is_fatal and not each.suggestions
        return not is_open, bool(is_urgent), each.share

    return sorted(distinct.values(), key=rank, reverse=True)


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
    figures.diagnoses = ranked(figures.diagnoses, figures)
    if figures.seconds and figures.floor_seconds:
        _hold_to_the_floor(figures, figures.seconds / figures.floor_seconds)


def _hold_to_the_floor(figures: Figures, excess: float) -> None:
    """Near the floor, that is the first thing to know. At it, no other advice can pay."""
    if excess > _NEAR_THE_FLOOR or (figures.floor_seconds or 0) < _A_BARE_CALL:
        return
    output = next(name for name, func in figures.funcs.items() if func.role == "output")
    gain = "much" if excess < _AT_THE_FLOOR else f"more than {wording.times(excess)} times"
    text = (
        f"Just moving the data of {output} takes {wording.percent(min(1 / excess, 1))} "
        f"of its time, so no vectors, threads or tiles can gain {gain}."
    )
    others = figures.diagnoses if excess >= _AT_THE_FLOOR else []
    for each in others:
        each.share = min(each.share, 1 - 1 / excess)
    figures.diagnoses = [
        Diagnosis(output, "memory_bound", text, "", None, min(1 / excess, 1)),
        *others,
    ]
