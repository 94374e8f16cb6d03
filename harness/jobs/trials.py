"""Runs a pipeline on inputs that a changed algorithm is likely to show on."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

import halide as hl

from harness import wording
from harness.compiler import nodes
from harness.compiler.expressions import number_of
from harness.jobs.kinds import TrialsJob
from harness.jobs.realize import Runner
from harness.jobs.workbench import Workbench
from harness.sources.building import Built
from harness.sources.layouts import layouts_of, values_of
from harness.sources.parameters import exact_value
from harness.spec.request import NOISES, SAMPLE, Filling
from harness.subject.identity import digest_of
from harness.subject.subject import as_exprs

_COMPARISONS = ("EQ", "NE", "LT", "LE", "GT", "GE")
_MOST_SEARCHED, _MOST_BRANCHES = 4096, 16
_Setting = dict[str, Any]


def try_inputs(job: TrialsJob, bench: Workbench) -> dict[str, str]:
    own = job.request.target or job.variant.target or ""
    if "strict_float" not in own:  # Floats round as the user has them.
        bench.targets.compiled_for.set_feature(hl.TargetFeature.StrictFloat, False)
    built = bench.build()
    runner = Runner(built, bench)

    def result(filling: Filling = SAMPLE) -> str:
        try:
            return digest_of([each.tobytes() for each in runner.outputs(filling).values()])[:16]
        except hl.HalideError:
            return "refused"

    found = {f"the sample at {wording.shape(built.size)}": result()}
    if job.only_the_sample:
        return found
    for kind, label in NOISES.items():
        if widths := built.supply.bits_for(kind):
            found[label] = result(Filling(kind, frozenset(widths.items())))
    scalars = {each.parameter().name(): each for each in built.scalars.values()}
    usual = {
        name: exact_value(parameter.scalar_expr())
        for name, parameter in built.subject.inputs.items()
        if name in scalars and not parameter.type().is_handle()
    }

    def apply(setting: _Setting) -> None:
        for name, value in (usual | setting).items():
            is_bool = built.subject.inputs[name].type().is_bool()
            scalars[name].set(bool(value) if is_bool else value)

    others = {name: _other_values(built, name, value) for name, value in usual.items()}
    settings = [{name: value} for name, values in others.items() for value in values]
    branches: dict[object, _Setting] = {}
    for setting, taken in _specializations(built, usual, others):
        branches.setdefault(taken, setting)
    for setting in filter(None, [*settings, *islice(branches.values(), _MOST_BRANCHES)]):
        apply(setting)
        shown = sorted(f"{built.names.shown(name)} = {value:g}" for name, value in setting.items())
        found[" with ".join(shown)] = result()
    return found


def _other_values(built: Built, name: str, usual: Any) -> list[Any]:
    """Some near its own, and one on each side of whatever it is compared with."""
    value_type = built.subject.inputs[name].type()
    values = [usual / 2, usual + 0.75] if value_type.is_float() else [usual // 2, usual + 1]
    definitions = [d for func in built.subject.pipeline.funcs for d in nodes.definitions(func)]
    expressions = [*definitions, *_conditions(built)]
    for part in (part for each in expressions for part in each.walk() if part.kind in _COMPARISONS):
        for scalar, limit in ((part.a, part.b), (part.b, part.a)):
            if getattr(scalar, "param", "") == name and limit.kind.endswith("Imm"):
                values += [limit.value - 1, limit.value, limit.value + 1]
    low, high = (exact_value(limit) for limit in (value_type.min(), value_type.max()))
    return sorted({each for each in values if each != usual and low <= each <= high})


def _conditions(built: Built) -> list[Any]:
    stages = (each for func in built.subject.pipeline.funcs for each in nodes.definitions(func))
    branches = (each for stage in stages for each in nodes.with_specializations(stage))
    return [each.condition for branch in branches for each in branch.specializations]


def _specializations(
    built: Built, usual: _Setting, others: dict[str, list[Any]]
) -> Iterator[tuple[_Setting, tuple[object, ...]]]:
    """Settings of the scalars that choose among them, with which conditions hold for each."""
    subject, conditions = built.subject, _conditions(built)
    used = {getattr(part, "param", "") for each in conditions for part in each.walk()}
    choices = {name: [usual[name], *others[name]] for name in others if name in used}
    tests, scope = (
        as_exprs(conditions, subject.parameters),
        values_of(subject, layouts_of(subject, [])),
    )
    for values in islice(product(*choices.values()), _MOST_SEARCHED):
        setting = dict(zip(choices, values, strict=True))
        given = {**scope, **{name: (lambda v=v: v) for name, v in setting.items()}}
        changed = {name: value for name, value in setting.items() if value != usual[name]}
        yield changed, tuple(number_of(test, given) for test in tests)
