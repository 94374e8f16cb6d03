"""Holds a pipeline to a baseline of format 1, on the figures that such a baseline has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from harness.gate.baselines import Baseline, baseline_of
from harness.gate.measuring import traced
from harness.jobs.kinds import SizesJob, TraceJob
from harness.schedule.model import Storage
from harness.schedule.names import plain_names
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.trace.model import Trace
from harness.workers.pool import Workers

# Format 1 estimated these from the definitions. A run with no probes does not have them.
_ESTIMATED = ("calls", "inlined_calls")
_ABSENT_BY_DEFAULT = ("races", "storage_order")


def measure_as_format_1(
    workers: Workers, variant: VariantRef, request: Request, old: Baseline
) -> tuple[Baseline, Baseline]:
    """What can be trusted of an old baseline, and the variant as that release would see it: at
    the default size unless it names one, under Halide's own names, and with no probes.
    """
    named = workers.run(SizesJob(variant, request)).result.full is None
    setup = Setup(size=None if named else tuple(old.size))
    run = traced(workers, TraceJob(variant, request, setup, keep_outputs=True, probe_inlined=False))
    names = plain_names(func.halide_name for func in run.trace.funcs)
    for func in run.trace.funcs:
        for suffix in ("", *(f".{element}" for element in range(len(func.types)))):
            if func.name + suffix in run.outputs:
                run.outputs[names[func.halide_name] + suffix] = run.outputs.pop(func.name + suffix)
        func.name = names[func.halide_name]
        for stage in func.stages:
            stage.reduced_lanes = 0
    return _without_wrong_figures(old, run.trace), baseline_of(run)


def comparable(old: Baseline, new: Baseline) -> tuple[Baseline, Baseline]:
    """Both, with only what the old one knew. The new one must be traced with no probes."""
    return _narrowed(old, old), _narrowed(new, old)


def _without_wrong_figures(old: Baseline, trace: Trace) -> Baseline:
    """Leave out what the release that wrote it measured wrongly, or in another order, here."""
    keys = set()
    for func in (each for each in trace.funcs if each.note):
        storage = func.storage or Storage()
        if storage.padded or storage.lanes > 1 or (func.note and func.note.memoized):
            keys |= {"peak_heap_bytes", "peak_stack_bytes", "cache_misses", "unused"}
        if len(func.types) > 1 and len(func.stages) > 1:
            keys |= {"load_order", "cache_misses"}

    def rest(figures: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in figures.items() if key not in keys}

    funcs = {name: rest(each) for name, each in old.funcs.items()}
    return replace(old, figures=rest(old.figures), funcs=funcs)


def _narrowed(baseline: Baseline, old: Baseline) -> Baseline:
    def known(figures: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
        keys = {*before, *_ABSENT_BY_DEFAULT}.difference(_ESTIMATED)
        return {key: value for key, value in figures.items() if key in keys}

    funcs = {name: known(each, old.funcs.get(name, each)) for name, each in baseline.funcs.items()}
    return replace(baseline, figures=known(baseline.figures, old.figures), funcs=funcs)
