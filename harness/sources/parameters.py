"""Finds the parameters that a pipeline takes, sweeps them, and sets its scalar inputs."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import halide as hl
import numpy as np

from harness.compiler.expressions import number_of
from harness.compiler.schema import decode
from harness.cpp import bridge
from harness.cpp.declaring import CppGenerator
from harness.errors import BadInput
from harness.limits import MAX_VARIANTS
from harness.spec.declare import Algorithm, Code, Variant
from harness.spec.params import read_param
from harness.spec.request import Request, Sweeps
from harness.subject.portable import signs_in
from harness.subject.subject import carrier
from harness.subject.unpacking import unpack


def takes_param(generator: Algorithm, name: str) -> bool:
    """Also as in `src.type`, where it has an input or output `src`."""
    argument, dot, _ = name.partition(".")
    if not dot:
        return name in default_params(generator)
    if not isinstance(generator.function, CppGenerator):
        return hasattr(generator.function, argument)
    names = bridge.Instance(generator.function, hl.get_host_target(), {}).argument_names()
    return argument in names or f"{argument}." in names


def default_params(algorithm: Algorithm) -> dict[str, object]:
    """A function's keyword-only parameters, or a Generator's GeneratorParams and scalar inputs."""
    if algorithm.packed:
        return dict.fromkeys(sorted(unpack(algorithm.packed)[1]))
    if isinstance(algorithm.function, CppGenerator):
        instance = bridge.Instance(algorithm.function, hl.get_host_target(), {})
        scalars = (name for name in instance.argument_names() if not name.endswith("."))
        return {**instance.params, **dict.fromkeys(scalars)}
    if isinstance(algorithm.function, type):
        members = inspect.getmembers(algorithm.function)
        return {
            name: member._value if isinstance(member, hl.GeneratorParam) else None
            for name, member in members
            if isinstance(member, hl.GeneratorParam | hl.InputScalar)
        }
    parameters = inspect.signature(algorithm.function).parameters.values()
    return {
        each.name: None if each.default is each.empty else each.default
        for each in parameters
        if each.kind is each.KEYWORD_ONLY
    }


def variants_of(algorithm: Algorithm, sweeps: Sweeps) -> list[Variant]:
    """A parameter that some schedule functions take leaves the other schedules as they are."""
    doc = (
        algorithm.code.doc if algorithm.is_generator else "Whatever the pipeline itself schedules."
    )
    variants = algorithm.variants or [Variant("default", "default", Code(doc))]
    for name, values in sweeps.items():
        own = {
            schedule: parameter.default
            for schedule, function in algorithm.schedules.items()
            if (parameter := inspect.signature(function).parameters.get(name))
        }
        found: dict[str, Variant] = {}
        for variant in variants:
            if own and variant.schedule not in own:
                found[variant.name] = variant
                continue
            # The new values take the place of any that the file sweeps.
            others = [part for part in variant.name.split(",") if not part.startswith(f"{name}=")]
            for text in values:
                value: object = text  # The pipeline's own parameters are read as it is built.
                if own:
                    like = variant.params.get(name, own[variant.schedule])
                    value = read_param(
                        name, text, None if like is inspect.Parameter.empty else like
                    )
                label = ",".join([*others, f"{name}={text}"])
                found[label] = replace(variant, name=label, params=variant.params | {name: value})
        variants = [*found.values()]
        if len(variants) > MAX_VARIANTS:
            raise BadInput(
                f"--sweep makes {len(variants):,} variants. The limit is {MAX_VARIANTS}."
            )
    return variants


def asked_of(algorithm: Algorithm, variant: Variant, request: Request) -> dict[str, Any]:
    """The values for the pipeline's parameters, as opposed to the schedule function's."""
    schedule = algorithm.schedules.get(variant.schedule)
    own = inspect.signature(schedule).parameters if schedule else {}
    if swept := [name for name in request.params if f",{name}=" in variant.name]:
        raise BadInput(
            f"{variant.schedule} sweeps {swept[0]}, so --param cannot set it. "
            f"Pick a variant, as in -s {variant.name}."
        )
    of_project = algorithm.library.params if algorithm.library else {}
    of_variant = {name: each for name, each in variant.params.items() if name not in own}
    return of_project | of_variant | request.params


def set_scalar(name: str, scalar: hl.Param, value: object) -> None:
    try:
        scalar.set(read_param(name, value, None))
    except (TypeError, ValueError, hl.HalideError) as error:
        value_type = scalar.parameter().type()
        raise BadInput(f"The input {name} takes {value_type} values, not {value!r}.") from error


def set_stand_ins(scalars: Mapping[str, hl.Param]) -> list[str]:
    """Set the scalars that the user did not. Returns a remark if any has no default."""
    chosen = []
    for name, scalar in sorted(scalars.items()):
        parameter = scalar.parameter()
        if parameter.type().is_handle():
            value = 0
        elif (value := exact_value(parameter.default_value())) is None:
            value = _stand_in(parameter)
            chosen.append(f"{name}={value}")
        set_scalar(name, scalar, value)
    return [f"It runs with {', '.join(chosen)}. Set others with --param."] if chosen else []


def _stand_in(parameter: hl.Parameter) -> Any:
    """Its estimate, or else the value in its range that is nearest to 1."""
    estimate, low, high = (
        exact_value(each())
        for each in (parameter.estimate, parameter.min_value, parameter.max_value)
    )
    value = estimate if estimate is not None else 1
    value = min(max(value, -math.inf if low is None else low), math.inf if high is None else high)
    if not parameter.type().is_float():
        return int(value)
    return float(value if parameter.type().bits() == 64 else str(np.float32(value)))


def extent_estimates(buffer: hl.Parameter) -> list[int]:
    """0 stands for none."""
    axes = range(buffer.dimensions())
    return [number_of(buffer.extent_constraint_estimate(axis)) or 0 for axis in axes]


def scalar_value(parameter: hl.Parameter) -> Any:
    read = exact_value if parameter.type().is_float() else number_of
    return read(parameter.scalar_expr())


def exact_value(expression: hl.Expr) -> Any:
    """Halide prints a float to six decimals, and serializes all of it."""
    if not expression.defined():
        return None
    if signs_in([expression]) == "-" and number_of(expression) == 0:
        return -0.0
    pipeline = carrier()
    pipeline.add_requirement(expression == expression)
    stored = decode(hl.serialize_pipeline(pipeline)).requirements[0].condition.a
    return stored.value if stored.kind.endswith("Imm") else number_of(expression)
