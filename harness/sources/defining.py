"""Has a source of any kind make its pipeline, with the parameters that were asked for."""

from __future__ import annotations

import faulthandler
import inspect
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from types import FrameType
from typing import Any

import halide as hl
import msgspec

from harness import wording
from harness.cpp.bridge import Instance
from harness.cpp.declaring import CppGenerator
from harness.cpp.sightings import Declared, observe
from harness.errors import BadInput, PipelineFailed, unknown_name
from harness.schedule.calls import Observed, Spelling
from harness.schedule.names import is_numbered, plain_name
from harness.sources.causes import open_parameter, quote_line, reason
from harness.sources.parameters import (
    asked_of,
    default_params,
    exact_value,
    set_scalar,
    set_stand_ins,
)
from harness.sources.python_calls import keeping_frame, on_creation
from harness.spec.declare import Algorithm, Size, Variant
from harness.spec.images import SUPPLY
from harness.spec.origin import AUTO_PREFIX, AUTOSCHEDULERS
from harness.spec.params import call_with, read_param
from harness.spec.request import Request
from harness.subject.portable import all_funcs
from harness.subject.subject import carrier, output_parameters, parameters_of
from harness.subject.unpacking import unpack

_FUNCTION_EXTENT, _GENERATOR_EXTENT = 16, 32
_Estimates = dict[str, list[float | None]]
"""For each input and output: the estimate of a scalar, or those of a Buffer's extents."""


@dataclass
class Defined:
    """No schedule function has touched it yet."""

    pipeline: hl.Pipeline
    params: dict[str, Any] = field(default_factory=dict)
    """With the values that it used."""
    scalars: dict[str, hl.Param] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    """For a schedule function to ask for."""
    frame: FrameType | None = None
    """That of the Python function which made it."""
    observed: Observed = Observed()  # noqa: RUF009 - immutable
    """What was seen of any other source."""
    remarks: list[str] = field(default_factory=list)


def define(
    algorithm: Algorithm,
    variant: Variant,
    request: Request,
    target: hl.Target,
    size: tuple[int, ...] | None,
) -> Defined:
    """With no size, a pipeline function gets its own or the default one."""
    if algorithm.library and algorithm.library.is_gradient:
        raise BadInput(f"{algorithm.name} has GRADIENT_DESCENT, which halide-viz cannot follow.")
    created: dict[str, hl.Param] = {}
    on_creation(hl.Param, lambda each, *_: created.setdefault(each.name().partition("$")[0], each))
    asked, automatic = asked_of(algorithm, variant, request), variant.name.startswith(AUTO_PREFIX)
    autoscheduler = variant.schedule.removeprefix(AUTO_PREFIX) if automatic else ""
    if isinstance(algorithm.function, CppGenerator):
        defined = _generate_in_cpp(algorithm.function, asked, target, autoscheduler)
    elif algorithm.is_generator:
        defined = _generate_in_python(algorithm, asked, target, autoscheduler)
    elif algorithm.packed:
        pipeline, unset = unpack(algorithm.packed)
        observed = msgspec.json.decode(algorithm.packed.observed, type=Observed)
        defined = Defined(pipeline, scalars=unset, observed=observed)
    else:
        defined = _call(algorithm, asked, size)

    # So far it has only the scalars that it left without a value.
    unset, defined.scalars = defined.scalars, created | defined.scalars
    for name in (name for name in asked if name not in defined.params):
        if name not in defined.scalars:
            known = defined.params | defined.scalars
            raise unknown_name(f"parameter of {algorithm.name} named", name, known)
        set_scalar(name, defined.scalars[name], asked[name])
    defined.remarks = set_stand_ins({n: each for n, each in unset.items() if n not in asked})
    defined.params |= {name: read_param(name, asked.get(name), None) for name in unset}
    return defined


def size_for(size: Size | None, params: dict[str, Any], *sizes: int) -> tuple[int, ...] | None:
    value = call_with(size, params, *sizes) if callable(size) else size
    if value is None:
        return None
    extents = (value,) if isinstance(value, int) else tuple(value)
    if not all(isinstance(extent, int) and extent > 0 for extent in extents):
        raise BadInput(f"A size must be positive whole numbers, and {value!r} is not.")
    return extents


def default_size(algorithm: Algorithm, dimensions: int) -> tuple[int, ...]:
    extent = _GENERATOR_EXTENT if algorithm.is_generator else _FUNCTION_EXTENT
    return (extent, extent, 3, *[2] * dimensions)[:dimensions]


def size_arguments(algorithm: Algorithm) -> int | None:
    """How many sizes the pipeline function takes, or None for any number."""
    if algorithm.is_generator:
        return 0
    kinds = [each.kind for each in inspect.signature(algorithm.function).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def _call(algorithm: Algorithm, asked: dict[str, Any], size: tuple[int, ...] | None) -> Defined:
    defaults, count = default_params(algorithm), size_arguments(algorithm)
    params = {n: read_param(n, asked[n], v) if n in asked else v for n, v in defaults.items()}
    size = size or size_for(algorithm.size, params)
    SUPPLY.get().check_size("The size", size or ())
    if size is None:
        size = default_size(algorithm, 2 if count is None else count)
    if count and count != len(size):
        raise BadInput(
            f"{algorithm.name} takes {wording.plural(count, 'size')}, "
            f"and {wording.shape(size)} has {len(size)}."
        )
    with keeping_frame(algorithm.function) as frames:
        returned = algorithm.function(*(() if count == 0 else size), **params)
    outputs = list(returned) if isinstance(returned, tuple | list) else [returned]
    if isinstance(returned, hl.Pipeline):
        pipeline = returned
    elif outputs and all(isinstance(each, hl.Func) and each.defined() for each in outputs):
        pipeline = hl.Pipeline(outputs)
    else:
        raise PipelineFailed(
            f"{algorithm.name} must return a defined Func or a tuple of them, not {returned!r}."
        )
    return Defined(pipeline, params, variables=dict(frames[0].f_locals), frame=frames[0])


def _generate_in_python(
    algorithm: Algorithm, asked: dict[str, Any], target: hl.Target, autoscheduler: str
) -> Defined:
    """Takes those of `asked` that are GeneratorParams, or like `input.type` have a dot."""
    members = inspect.getmembers(algorithm.function)
    scalars = [name for name, member in members if isinstance(member, hl.InputScalar)]
    defaults = {n: each for n, each in default_params(algorithm).items() if n not in scalars}
    given = {
        name: read_param(name, each, defaults.get(name))
        for name, each in asked.items()
        if name in defaults or "." in name
    }

    def generate(autoscheduler: str) -> tuple[hl.Pipeline, Any, FrameType]:
        with hl.GeneratorContext(target, hl.AutoschedulerParams(autoscheduler)):
            generator = algorithm.function(generator_params=given)
            with keeping_frame(generator.generate) as frames:
                return generator._build_pipeline(), generator, frames[0]

    pipeline, generator, frame = generate(autoscheduler)
    if not autoscheduler and hasattr(os, "fork"):
        _borrow_estimates(pipeline, lambda: generate(AUTOSCHEDULERS[0])[0])
    public = {name: each for name, each in vars(generator).items() if not name.startswith("_")}
    return Defined(
        pipeline,
        defaults | given,
        {name: getattr(generator, name) for name in scalars},
        public | dict(frame.f_locals),
        frame,
    )


def _generate_in_cpp(
    generator: CppGenerator, asked: dict[str, Any], target: hl.Target, autoscheduler: str
) -> Defined:
    instance = Instance(generator, target, asked, autoscheduler)
    try:
        pipeline = instance.generate()
    except Exception as error:
        line = instance.last_line_run()
        place = quote_line(*line) if line else ""
        raise PipelineFailed(reason(error) + place + open_parameter(str(error))) from error
    observed, declared = observe(instance.sightings())
    funcs = dict(observed.funcs)
    for func, output, index in instance.outputs():  # After `out = helper()`, only `out` has it.
        if func not in funcs or funcs[func].in_helper:
            funcs[func] = Spelling(funcs.get(output, Spelling(output)).code + index)
    observed = observed._replace(funcs=funcs)
    params = {name: read_param(name, each, None) for name, each in instance.params.items()}
    scalars, variables = instance.scalars(carrier()), _unnamed(declared, pipeline)
    if not autoscheduler:
        automatic = partial(Instance, generator, target, asked, AUTOSCHEDULERS[0])
        _borrow_estimates(pipeline, lambda: automatic().generate())
    return Defined(pipeline, params, scalars, variables, observed=observed)


def _unnamed(declared: Sequence[Declared], pipeline: hl.Pipeline) -> dict[str, Any]:
    """A helper that is called twice has the Funcs `rows` and `rows$1`, as Halide would put it."""
    funcs = {func.name(): func for func in all_funcs(pipeline)}
    serialized = hl.serialize_pipeline(pipeline)
    found: dict[str, Any] = {}
    for halide_name, _, index, name, _ in declared:
        if index is not None and isinstance(found.setdefault(name, []), list):
            found[name].append(funcs.get(halide_name))
        elif halide_name in funcs or (
            is_numbered(halide_name) and f"{halide_name}\0".encode() in serialized
        ):
            mark = "$" if halide_name in funcs else "_"
            names = (f"{name}{mark}{number}" if number else name for number in count())
            free = next(each for each in names if each not in found)
            loop_var = hl.RVar if halide_name.startswith("r") else hl.Var
            found[free] = funcs[halide_name] if halide_name in funcs else loop_var(halide_name)
    return found


def _borrow_estimates(pipeline: hl.Pipeline, for_autoscheduler: Callable[[], hl.Pipeline]) -> None:
    """Those that it lacks. Or else each schedule would run at another size, on other scalars."""
    own = _parameters(pipeline)
    for name, estimates in _ask_apart(for_autoscheduler).items():
        for axis, value in enumerate(estimates if name in own else ()):
            if value is None or _estimates(own[name])[axis] is not None:
                continue
            if own[name].is_buffer():
                own[name].set_extent_constraint_estimate(axis, value)
            else:
                own[name].set_estimate(hl.cast(own[name].type(), value))


def _ask_apart(generate: Callable[[], hl.Pipeline]) -> _Estimates:
    """In a silent child process, since a Generator may refuse an autoscheduler by any means."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            faulthandler.disable()
            found = {name: _estimates(each) for name, each in _parameters(generate()).items()}
            with os.fdopen(writing, "w") as pipe:
                json.dump(found, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        estimates: _Estimates = json.loads(pipe.read() or "{}")
    os.waitpid(child, 0)
    return estimates


def _parameters(pipeline: hl.Pipeline) -> dict[str, hl.Parameter]:
    """Outputs go by number, since each new one gets another name."""
    outputs = enumerate(output_parameters(pipeline).values())
    inputs = {plain_name(name): each for name, each in parameters_of(pipeline).items()}
    return inputs | {str(number): each for number, each in outputs}


def _estimates(parameter: hl.Parameter) -> list[float | None]:
    if not parameter.is_buffer():
        return [exact_value(parameter.estimate())]
    axes = range(parameter.dimensions())
    return [exact_value(parameter.extent_constraint_estimate(axis)) for axis in axes]
