"""Has a C++ Generator make its pipeline, and reads its schedule and names off its source."""

from __future__ import annotations

import faulthandler
import json
import os
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import halide as hl

from harness.cpp import reading
from harness.cpp.bridge import Instance
from harness.cpp.declaring import CppGenerator
from harness.cpp.text import read_source
from harness.errors import PipelineFailed
from harness.sources.blame import quote_line
from harness.sources.causes import open_parameter
from harness.sources.defined import Defined
from harness.sources.scalars import exact_value
from harness.spec.excerpts import is_scheduling, scheduling_statements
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
        lines = [call.line for call in instance.lines_run() if _is_main(call.file, generator)]
        place = quote_line(str(generator.path), lines[-1]) if lines else ""
        message = str(error).removeprefix("Error: ").strip()
        raise PipelineFailed(message + place + open_parameter(message)) from error
    source, ran = _read_what_ran(instance, generator)
    defined = Defined(
        pipeline,
        source,
        {name: read_param(name, each, None) for name, each in (instance.params | given).items()},
        instance.scalars(carrier()),
        _variables(instance, pipeline),
        ran,
    )

    def for_autoscheduler() -> hl.Pipeline:
        other = Instance(generator, target, AUTOSCHEDULERS[0])
        other.set_params(given)
        return other.generate()

    if not autoscheduler:
        borrow_estimates(pipeline, for_autoscheduler)
    return defined


def _is_main(file: Path, generator: CppGenerator) -> bool:
    return file.resolve() == generator.path.resolve()


def _read_what_ran(instance: Instance, generator: CppGenerator) -> tuple[str, str | None]:
    """A Generator has a branch for each kind of target, and may schedule in its headers too."""
    files = reading.code_that_ran(instance.lines_run())
    if not files:
        return scheduling_statements(read_source(generator.path).splitlines()), None
    schedule = "\n".join(
        "\n    ".join(line.strip() for line in statement.splitlines() if line.strip())
        for statements in files.values()
        for _, statement in statements
        if is_scheduling(statement)
    )
    ran = ""
    for line, statement in (s for f in files if _is_main(f, generator) for s in files[f]):
        ran += "\n" * (line - 1 - ran.count("\n")) + statement
    return schedule, ran


def _variables(instance: Instance, pipeline: hl.Pipeline) -> dict[str, Any]:
    """A helper that is called twice has the Funcs `rows` and `rows$1`, as Halide would put it."""
    funcs = {func.name(): func for func in all_funcs(pipeline)}
    used = set(re.findall(rb"v\d+", hl.serialize_pipeline(pipeline)))
    found: dict[str, Any] = {}
    for halide_name, name, is_array in reading.variables(instance.unnamed()):
        if is_array and isinstance(found.setdefault(name, []), list):
            found[name].append(funcs.get(halide_name))
        elif halide_name in funcs or halide_name.encode() in used:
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
