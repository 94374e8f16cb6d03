"""Calls a user's pipeline function or Generator, and applies one schedule to it."""

from __future__ import annotations

import inspect
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import halide as hl

from harness import wording
from harness.errors import BadInput, PipelineFailed, unknown_name
from harness.spec.declare import Algorithm, Size, Variant
from harness.spec.excerpts import function_body, scheduling_statements
from harness.spec.images import SUPPLY, Supply
from harness.spec.loading import default_params
from harness.spec.origin import AUTO_PREFIX
from harness.spec.params import call_with, read_param
from harness.spec.request import Request
from harness.subject.expressions import number_of
from harness.subject.nodes import definitions
from harness.subject.portable import PackedBuffer
from harness.subject.subject import Subject
from harness.subject.unpacking import unpack
from harness.trace.names import plain_names
from harness.workers.lifetimes import on_creation

_SCHEDULABLE = (hl.Func, hl.ImageParam, hl.Buffer, hl.Param, hl.RDom, hl.RVar, hl.Var)
_FUNCTION_EXTENT, _GENERATOR_EXTENT = 16, 32


@dataclass
class Built:
    """A scheduled pipeline, and what to run it on."""

    subject: Subject
    size: tuple[int, ...]
    output_size: tuple[int, ...]
    supply: Supply
    remarks: list[str]
    caption: str
    source: str
    """The schedule, as the picture shows it."""
    given_outputs: list[PackedBuffer] = field(default_factory=list)
    variables: dict[str, Any] = field(default_factory=dict)
    """The user's, by name."""
    size_is_named: bool = False
    takes_size: bool = False
    """Its definitions and constraints may depend on the size."""
    time_size: tuple[int, ...] | None = None
    full_size: tuple[int, ...] | None = None
    """If we chose the size: what it was before any budget cut it."""
    autoscheduler: str = ""
    """One that has yet to run."""


def build(
    algorithm: Algorithm,
    variant: Variant,
    request: Request,
    target: hl.Target,
    size: tuple[int, ...] | None,
) -> Built:
    """With no size, it is built for its own or for the default one."""
    schedule = algorithm.schedules.get(variant.schedule)
    own = inspect.signature(schedule).parameters if schedule else {}
    asked = {name: each for name, each in variant.params.items() if name not in own}
    if swept := [name for name in request.params if f",{name}=" in variant.name]:
        raise BadInput(
            f"{variant.schedule} sweeps {swept[0]}, so --param cannot set it. "
            f"Pick a variant, as in -s {variant.name}."
        )
    asked |= request.params
    defaults = default_params(algorithm)
    is_generator = isinstance(algorithm.function, type)
    given = {name: read_param(name, each, defaults.get(name)) for name, each in asked.items()}
    # A Generator also takes `input.type` and `input.dim`, and checks those itself.
    others = [name for name in given if name not in defaults and not (is_generator and "." in name)]
    scalar_values = {name: given.pop(name) for name in others}
    params = defaults | given

    supply = Supply(request.inputs, request.limits.points)
    SUPPLY.set(supply)
    images: list[hl.ImageParam] = []
    on_creation(hl.ImageParam, lambda image, *_: images.append(image))
    scalars: dict[str, hl.Param] = {}
    on_creation(hl.Param, lambda each, *_: scalars.setdefault(each.name().partition("$")[0], each))
    size = size or _evaluate(algorithm.size, params)
    size_is_named = size is not None
    remarks: list[str] = []
    if is_generator:
        pipeline, named = _generate(algorithm, variant, given, target, remarks)
    elif algorithm.packed:
        pipeline, named = unpack(algorithm.packed), {}
    else:
        supply.check_size("The size", size or ())
        pipeline, named = _call(algorithm, size, params)
    for name, value in scalar_values.items():
        if name not in scalars:
            raise unknown_name(f"parameter of {algorithm.name} named", name, defaults | scalars)
        _set_scalar(name, scalars[name], value)
    dimensions = max(output.dimensions() for output in pipeline.outputs())
    if size is None:
        size = _default_size(dimensions, _GENERATOR_EXTENT if is_generator else _FUNCTION_EXTENT)
    output_size = _evaluate(algorithm.output_size, params, *size)
    if output_size is None:
        # The channels of a colour picture go without saying.
        size = (
            (*size, 3)
            if (len(size), dimensions) == (2, 3) and not _size_arguments(algorithm)
            else size
        )
        if len(size) != dimensions:
            raise BadInput(
                f"The output of {algorithm.name} has {wording.plural(dimensions, 'dimension')}, "
                f"and the size {wording.shape(size)} has {len(size)}."
            )
        output_size = size
    supply.check_size("The size", output_size)

    variables = dict(named)
    by_name = {each.name(): each for each in [*all_funcs(pipeline), *images]}
    hidden = {f"{image.name()}_im" for image in images}
    for halide_name, name in plain_names(by_name.keys() - hidden).items():
        named[name.replace("$", "_")] = by_name[halide_name]
    if schedule:
        _apply(schedule, variant, named)
    subject = Subject.of(pipeline)
    caption = variant.code.summary if schedule or is_generator else _default_caption(subject)
    built = Built(subject, size, output_size, supply, remarks, caption, _source(algorithm, variant))
    built.variables, built.time_size = variables, _evaluate(algorithm.time_size, params)
    built.size_is_named, built.takes_size = size_is_named, _size_arguments(algorithm) != 0
    if variant.name.startswith(AUTO_PREFIX):
        built.autoscheduler = variant.name.removeprefix(AUTO_PREFIX)
    if packed := algorithm.packed:
        built.caption, built.source = packed.caption or caption, packed.source
        built.given_outputs = packed.outputs
    return built


def all_funcs(pipeline: hl.Pipeline) -> list[hl.Func]:
    """Inlined Funcs too, but no `in_()` wrappers."""
    funcs: list[hl.Func] = []
    while True:
        try:
            funcs.append(pipeline.get_func(len(funcs)))
        except hl.HalideError:
            return funcs


def _default_caption(subject: Subject) -> str:
    """For a pipeline with no schedule function, which may still have scheduled itself."""
    funcs = subject.pipeline.funcs
    if any(each.schedule.touched for func in funcs for each in definitions(func)) or any(
        func.compute_at for func in subject.funcs if func.role == "func"
    ):
        return "As the pipeline schedules itself."
    stored = any(func.role == "func" and not func.inlined for func in subject.funcs)
    return "Halide's default schedule" + ("." if stored else ": everything inlined.")


def _size_arguments(algorithm: Algorithm) -> int | None:
    """How many sizes the pipeline function takes, or None for any number."""
    if isinstance(algorithm.function, type):
        return 0
    kinds = [each.kind for each in inspect.signature(algorithm.function).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def _evaluate(size: Size | None, params: dict[str, Any], *sizes: int) -> tuple[int, ...] | None:
    value = call_with(size, params, *sizes) if callable(size) else size
    if value is None:
        return None
    extents = (value,) if isinstance(value, int) else tuple(value)
    if not all(isinstance(extent, int) and extent > 0 for extent in extents):
        raise BadInput(f"A size must be positive whole numbers, and {value!r} is not.")
    return extents


def _default_size(dimensions: int, extent: int) -> tuple[int, ...]:
    return (extent, extent, 3, *[2] * dimensions)[:dimensions]


def _call(
    algorithm: Algorithm, size: tuple[int, ...] | None, params: dict[str, Any]
) -> tuple[hl.Pipeline, dict[str, Any]]:
    count = _size_arguments(algorithm)
    if size is None:
        size = _default_size(2 if count is None else count, _FUNCTION_EXTENT)
    if count and count != len(size):
        raise BadInput(
            f"{algorithm.name} takes {wording.plural(count, 'size')}, "
            f"and {wording.shape(size)} has {len(size)}."
        )
    returned, variables = _call_keeping_locals(
        algorithm.function, () if count == 0 else size, params
    )
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    if isinstance(returned, hl.Pipeline):
        pipeline = returned
    elif outputs and all(isinstance(each, hl.Func) and each.defined() for each in outputs):
        pipeline = hl.Pipeline(outputs)
    else:
        raise PipelineFailed(
            f"{algorithm.name} must return a defined Func or a tuple of them, not {returned!r}."
        )
    return pipeline, {
        name: each
        for name, each in variables.items()
        if isinstance(each, (*_SCHEDULABLE, list, tuple, dict))
    }


def _call_keeping_locals(
    function: Callable[..., Any], arguments: tuple[int, ...], keywords: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Also returns the function's variables, since Halide has no way to look up an RDom or Var."""
    variables: dict[str, Any] = {}
    code = inspect.unwrap(function).__code__

    def watch(frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_code is code:
            variables.update(frame.f_locals)

    sys.setprofile(watch)
    try:
        return function(*arguments, **keywords), variables
    finally:
        sys.setprofile(None)


def _generate(
    algorithm: Algorithm,
    variant: Variant,
    given: dict[str, Any],
    target: hl.Target,
    remarks: list[str],
) -> tuple[hl.Pipeline, dict[str, Any]]:
    scalars = {
        name
        for name, member in inspect.getmembers(algorithm.function)
        if isinstance(member, hl.InputScalar)
    }
    automatic = (
        variant.name.removeprefix(AUTO_PREFIX) if variant.name.startswith(AUTO_PREFIX) else ""
    )
    with hl.GeneratorContext(target, hl.AutoschedulerParams(automatic)):
        generator = algorithm.function(
            generator_params={name: each for name, each in given.items() if name not in scalars}
        )
        pipeline = generator._build_pipeline()
    for name in sorted(scalars):
        scalar = getattr(generator, name)
        value = given[name] if name in given else _stand_in(scalar.parameter())
        if name not in given:
            remarks.append(f"The input {name} is {value}. Set it with --param {name}=VALUE.")
        _set_scalar(name, scalar, value)
    return pipeline, {
        name: each for name, each in vars(generator).items() if isinstance(each, _SCHEDULABLE)
    }


def _set_scalar(name: str, scalar: hl.Param, value: object) -> None:
    try:
        scalar.set(value)
    except (TypeError, hl.HalideError) as error:
        raise BadInput(f"The input {name} takes {scalar.type()} values, not {value!r}.") from error


def _stand_in(parameter: Any) -> int | float:
    """A scalar input's estimate, or else the value in its range that is nearest to 1."""

    estimate, low, high = (
        number_of(each()) for each in (parameter.estimate, parameter.min_value, parameter.max_value)
    )
    value = estimate if estimate is not None else 1
    value = min(max(value, -math.inf if low is None else low), math.inf if high is None else high)
    return float(f"{value:.7g}") if parameter.type().is_float() else int(value)


def _apply(schedule: Callable[..., Any], variant: Variant, named: dict[str, Any]) -> None:
    arguments = {}
    for name, parameter in inspect.signature(schedule).parameters.items():
        if name in variant.params:
            arguments[name] = variant.params[name]
        elif name in named:
            arguments[name] = named[name]
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments |= named
        elif parameter.default is parameter.empty:
            error = unknown_name("Func or input", name, sorted(named))
            raise BadInput(
                f"{variant.code.file}:{variant.code.line}: in {variant.schedule}: {error}"
            )
    schedule(**arguments)


def _source(algorithm: Algorithm, variant: Variant) -> str:
    """The schedule's statements, after the values of its parameters."""
    if variant.code.source or isinstance(algorithm.function, type):
        body = function_body(variant.code.source or algorithm.code.source)
    else:
        body = scheduling_statements(algorithm.code.source.splitlines())
    values = [f"{'' if body else '# '}{name} = {each!r}" for name, each in variant.params.items()]
    return "\n".join(filter(None, [*values, body]))
