"""Holds a pipeline to a baseline of format 1 or 2, on all in it that still has its meaning."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from harness.gate.baselines import Baseline, RealSize, baseline_of
from harness.gate.causes import Cause, code_difference, facts_of, schedule_change
from harness.gate.changes import Change, changes_between, result_sentences
from harness.gate.measuring import Measurer
from harness.jobs.kinds import CodeJob, SizesJob
from harness.schedule.english import Facts
from harness.schedule.model import Storage
from harness.schedule.names import Names, plain_names
from harness.spec.origin import AUTO_PREFIX
from harness.spec.request import Setup

# These were counted in the traced code, which repeats some loads and splits some statements.
_RECOUNTED = {
    *("loads", "statements", "vector_share", "vector_width", "task_balance", "serial_share"),
    *(f"vector_accesses.{each}" for each in ("dense", "strided", "broadcast", "gather")),
}
_ESTIMATED_IN_FORMAT_1 = {"calls", "inlined_calls"}
_WORD = re.compile(r"\d+(?:\.\d+)?|[\w$]+|[-+*/%<>=!&|?]")
_KEYWORDS = ("root", "inline", "never", "always", "backwards", "automatically", "multiple")
_ABSENT_BY_DEFAULT = {"races", "storage_order"}


def held_to_old_format(measurer: Measurer, old: Baseline) -> tuple[list[Change], list[Cause]]:
    new, wrong = _as_format_1(measurer, old) if old.format == 1 else (measurer.figures(), set())
    cause = _reshaping(measurer, old, new) if old.shape else Cause("schedule")
    new = replace(new, given_target=measurer.request.target)
    shared = old.funcs.keys() & new.funcs.keys()
    if any(old.funcs[name].get("loads") != new.funcs[name].get("loads") for name in shared):
        wrong |= {"load_order"}
    changes = changes_between(_narrowed(old, old, wrong), _narrowed(new, old, wrong))
    results = [*result_sentences(changes)]
    if cause.sentences:
        return changes, [replace(cause, sentences=cause.sentences + results)]
    return changes, [Cause("unknown", results)] if changes else []


def _as_format_1(measurer: Measurer, old: Baseline) -> tuple[Baseline, set[str]]:
    """The variant as that release would see it, and the figures that it would have wrong. That is
    at the default size unless it names one, under Halide's own names, and with no probes.
    """
    named = measurer.workers.run(SizesJob(measurer.variant, measurer.request)).result.full is None
    run = measurer.traced(Setup(size=None if named else tuple(old.size)), probe_inlined=False)
    names = plain_names(func.halide_name for func in run.trace.funcs)
    wrong = {*_ESTIMATED_IN_FORMAT_1}
    for func in run.trace.funcs:
        for suffix in ("", *(f".{element}" for element in range(len(func.types)))):
            if func.name + suffix in run.outputs:
                run.outputs[names[func.halide_name] + suffix] = run.outputs.pop(func.name + suffix)
        func.name = names[func.halide_name]
        storage = func.storage or Storage()
        if storage.padded or storage.lanes > 1 or (func.note and func.note.memoized):
            wrong |= {"peak_heap_bytes", "peak_stack_bytes", "cache_misses", "unused"}
        if len(func.types) > 1 and len(func.stages) > 1:
            wrong |= {"load_order", "cache_misses"}
    return baseline_of(run), wrong


def _reshaping(measurer: Measurer, old: Baseline, new: Baseline) -> Cause:
    """Format 2 has the schedule in English, and the outline of the code that was run."""
    assert old.shape and new.real
    request, setup = measurer.at_real_size(new)
    job = CodeJob(measurer.variant, request, setup, only_describe=True)
    code = measurer.workers.run(job).result.code
    assert code.description
    facts = facts_of(code.description, new.real_funcs)
    before = _respelled(old.shape["schedule"], facts, code.description.names)
    cause = schedule_change(before, facts, counted=False)
    if not cause.sentences and old.shape["code"] != code.outline:
        cause.sentences.append(code_difference(old.shape["code"], code.outline))
    return cause


def _respelled(old: dict[str, Facts], new: dict[str, Facts], names: Names) -> dict[str, Facts]:
    """Unnamed Vars and expressions are now spelled otherwise. So a phrase stands for today's if it
    has the same Funcs, numbers, operators and options. The outline has the order of the loops.
    """
    telling = {*_KEYWORDS, *map(names.shown, names.funcs)}

    def gist(phrase: str) -> list[object]:
        words = _WORD.findall(re.sub(r"(remainder \d+) % \d+", r"\1", phrase))
        kept = [word for word in words if word in telling or not re.match("[a-z_]", word)]
        return [float(word) if word[0].isdecimal() else word for word in kept]

    labels = {str(gist(label)): label for label in new if label not in old}
    found = {
        label if label in new else labels.get(str(gist(label)), label): dict(facts)
        for label, facts in old.items()
    }
    for label, facts in found.items():
        today = new.get(label, {}).items()
        facts |= {what: now for what, now in today if gist(facts.get(what, "?")) == gist(now)}
    return found


def _narrowed(baseline: Baseline, old: Baseline, wrong: set[str]) -> Baseline:
    """With only what the old one knew. If it counted a part of the real size, that is nothing."""

    def narrowed(own: Any, before: Baseline | RealSize) -> Any:
        def known(figures: dict[str, Any], had: dict[str, Any]) -> dict[str, Any]:
            keys = {*had, *_ABSENT_BY_DEFAULT} - _RECOUNTED - wrong
            return {key: value for key, value in figures.items() if key in keys}

        funcs = {name: known(each, before.funcs.get(name, {})) for name, each in own.funcs.items()}
        return replace(own, figures=known(own.figures, before.figures), funcs=funcs)

    real = old.real and baseline.real and narrowed(baseline.real, old.real)
    if real and old.real and old.real.size != old.real.full_size:
        real = replace(real, size=[], figures={}, funcs={})
    picture: Baseline = narrowed(baseline, old)
    if old.schedule.startswith(AUTO_PREFIX):  # It was scheduled afresh for the picture's size.
        picture = replace(picture, figures={}, funcs={})
    return replace(picture, real=real)
