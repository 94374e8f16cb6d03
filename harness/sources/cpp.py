"""Has a C++ Generator make its pipeline, and says what its code was seen to do."""

from __future__ import annotations

import faulthandler
import json
import os
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import halide as hl

from harness.cpp import reading, sightings
from harness.cpp.bridge import Instance
from harness.cpp.declaring import CppGenerator
from harness.errors import PipelineFailed
from harness.schedule.names import is_numbered
from harness.sources.blame import quote_line
from harness.sources.causes import open_parameter, reason
from harness.sources.defined import Defined
from harness.sources.parameters import exact_value
from harness.spec.origin import AUTOSCHEDULERS
from harness.spec.params import read_param
from harness.subject.portable import all_funcs
from harness.subject.subject import carrier, output_parameters, parameters_of


def generate_in_cpp(
    generator: CppGenerator, asked: dict[str, Any], target: hl.Target, autoscheduler: str
) -> Defined:
    instance = Instance(generator, target, autoscheduler)
    given = {name: each for name, each in asked.items() if name in instance.params or "." in name}
    instance.set_params(given)
    try:
        pipeline = instance.generate()
    except Exception as error:
        line = instance.last_line_run()
        place = quote_line(*line) if line else ""
        raise PipelineFailed(reason(error) + place + open_parameter(str(error))) from error
    observed, declared = sightings.observe(instance.sightings())
    defined = Defined(
        pipeline,
        {name: read_param(name, each, None) for name, each in (instance.params | given).items()},
        instance.scalars(carrier()),
        _unnamed(declared, pipeline),
        observed=observed,
    )

    def for_autoscheduler() -> hl.Pipeline:
        other = Instance(generator, target, AUTOSCHEDULERS[0])
        other.set_params(given)
        return other.generate()

    if not autoscheduler:
        borrow_estimates(pipeline, for_autoscheduler)
    return defined


def _unnamed(declared: Sequence[reading.Declared], pipeline: hl.Pipeline) -> dict[str, Any]:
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
            found[free] = funcs[halide_name] if halide_name in funcs else hl.Var(halide_name)
    return found


_Estimates = dict[str, list[float | None]]
"""For each input and output: the estimate of a scalar, or those of a Buffer's extents."""


def borrow_estimates(pipeline: hl.Pipeline, for_autoscheduler: Callable[[], hl.Pipeline]) -> None:
    """Does nothing if an output has estimates already."""
    if any(any(_estimates(output)) for output in output_parameters(pipeline).values()):
        return
    own = _parameters(pipeline)
    for name, estimates in _ask_apart(for_autoscheduler).items():
        for axis, value in enumerate(estimates if name in own else ()):
            if value is not None and own[name].is_buffer():
                own[name].set_extent_constraint_estimate(axis, value)
            elif value is not None:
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
    return parameters_of(pipeline) | {str(number): each for number, each in outputs}


def _estimates(parameter: hl.Parameter) -> list[float | None]:
    if not parameter.is_buffer():
        return [exact_value(parameter.estimate())]
    axes = range(parameter.dimensions())
    return [exact_value(parameter.extent_constraint_estimate(axis)) for axis in axes]
