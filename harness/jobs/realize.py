"""Runs a built pipeline untraced, for its outputs."""

from __future__ import annotations

import math

import halide as hl

from harness.compiler.expressions import number_of
from harness.jobs.kinds import FloatReduction, Realized, RealizeJob
from harness.jobs.workbench import Workbench
from harness.sources.buffers import Outputs, bind_buffers, layouts_of, output_arrays, values_of
from harness.sources.building import Built
from harness.subject.subject import Subject, as_exprs


def realize(_: RealizeJob, bench: Workbench) -> Realized:
    built = bench.build()
    return results_of(built, run_once(built, bench))


def run_once(built: Built, bench: Workbench) -> Outputs:
    pipeline, target = built.subject.untraced, bench.targets.compiled_for
    bench.enter("compiling")
    outputs = bind_buffers(built, pipeline, target)
    bench.enter("running")
    pipeline.realize([buffer for _, buffer in outputs], target)
    return outputs


def results_of(built: Built, outputs: Outputs) -> Realized:
    reductions = _float_reductions(built.subject, outputs)
    return Realized(output_arrays(built, outputs), _float_types(built.subject), reductions)


def _float_types(subject: Subject) -> list[str]:
    return sorted({name for func in subject.funcs for name in _floats(func.types)})


def _float_reductions(subject: Subject, outputs: Outputs) -> list[FloatReduction]:
    values, found = values_of(subject, layouts_of(subject, outputs)), []
    for func in subject.pipeline.funcs:
        terms = 0
        for update in func.updates:
            extents = as_exprs([each.extent for each in update.schedule.rvars], subject.parameters)
            terms += math.prod(number_of(extent, values) or 1 for extent in extents)
        types = _floats([(each.code, each.bits) for each in func.output_types]) if terms else []
        found += [FloatReduction(func.name, name, terms) for name in dict.fromkeys(types)]
    return found


def _floats(types: list[tuple[int, int]]) -> list[str]:
    names = {int(hl.TypeCode.Float): "float", int(hl.BFloat(16).code()): "bfloat"}
    return [f"{names[code]}{bits}" for code, bits in types if code in names]
