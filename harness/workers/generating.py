"""Has a Generator, in Python or in C++, make its pipeline."""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import halide as hl

from harness.cpp import reading
from harness.cpp.bridge import Instance
from harness.cpp.declaring import CppGenerator
from harness.cpp.text import read_source
from harness.errors import PipelineFailed
from harness.spec.declare import Algorithm
from harness.spec.excerpts import function_body, is_scheduling, scheduling_statements
from harness.spec.origin import AUTOSCHEDULERS
from harness.spec.params import read_param
from harness.subject.nodes import blank_pipeline
from harness.subject.serialized import encode
from harness.workers.blame import quote_line
from harness.workers.estimates import borrow_estimates
from harness.workers.loading import default_params


@dataclass
class Defined:
    """A pipeline as its source made it, before any schedule function."""

    pipeline: hl.Pipeline
    source: str
    """The statements that scheduled it."""
    params: dict[str, Any] = field(default_factory=dict)
    """Those that the source took itself, with the values that it used."""
    scalars: dict[str, hl.Param] = field(default_factory=dict)
    """The inputs that it left without a value."""
    variables: dict[str, Any] = field(default_factory=dict)
    """For a schedule function to ask for."""
    ran: str | None = None
    """Its file with blanks for the lines that did not run, where that is known."""


def generate(
    algorithm: Algorithm, asked: dict[str, Any], target: hl.Target, autoscheduler: str
) -> Defined:
    """Takes those of `asked` that are GeneratorParams, or like `input.type` have a dot."""
    if isinstance(algorithm.function, CppGenerator):
        return _generate_in_cpp(algorithm.function, asked, target, autoscheduler)
    members = inspect.getmembers(algorithm.function)
    scalars = [name for name, member in members if isinstance(member, hl.InputScalar)]
    defaults = {n: each for n, each in default_params(algorithm).items() if n not in scalars}
    given = {
        name: read_param(name, each, defaults.get(name))
        for name, each in asked.items()
        if name in defaults or "." in name
    }
    with hl.GeneratorContext(target, hl.AutoschedulerParams(autoscheduler)):
        generator = algorithm.function(generator_params=given)
        pipeline = generator._build_pipeline()
    return Defined(
        pipeline,
        function_body(algorithm.code.source),
        defaults | given,
        {name: getattr(generator, name) for name in scalars},
        vars(generator),
    )


def _generate_in_cpp(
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
        raise PipelineFailed(str(error).removeprefix("Error: ").strip() + place) from error
    source, ran = _read_what_ran(instance, generator)
    defined = Defined(
        pipeline,
        source,
        {name: read_param(name, each, None) for name, each in (instance.params | given).items()},
        instance.scalars(hl.deserialize_pipeline(encode(blank_pipeline()))),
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
    """A helper that is called twice has `rows` and `rows_1`."""
    funcs = {func.name(): func for func in all_funcs(pipeline)}
    used = set(re.findall(rb"v\d+", hl.serialize_pipeline(pipeline)))
    found: dict[str, Any] = {}
    for halide_name, name in reading.variables(instance.unnamed()):
        if halide_name in funcs or halide_name.encode() in used:
            names = (f"{name}_{number}" if number else name for number in count())
            free = next(each for each in names if each not in found)
            found[free] = funcs[halide_name] if halide_name in funcs else hl.Var(halide_name)
    return found


def all_funcs(pipeline: hl.Pipeline) -> list[hl.Func]:
    """Inlined Funcs too, but no `in_()` wrappers."""
    funcs: list[hl.Func] = []
    while True:
        try:
            funcs.append(pipeline.get_func(len(funcs)))
        except hl.HalideError:
            return funcs
