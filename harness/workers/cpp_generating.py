"""Has a C++ Generator make its pipeline, and reads its schedule and names off its source."""

from __future__ import annotations

import re
from itertools import count
from pathlib import Path
from typing import Any

import halide as hl

from harness.cpp import reading
from harness.cpp.bridge import Instance
from harness.cpp.declaring import CppGenerator
from harness.cpp.text import read_source
from harness.errors import PipelineFailed
from harness.spec.excerpts import is_scheduling, scheduling_statements
from harness.spec.origin import AUTOSCHEDULERS
from harness.spec.params import read_param
from harness.subject.subject import carrier
from harness.workers.blame import quote_line
from harness.workers.causes import open_parameter
from harness.workers.defined import Defined, all_funcs
from harness.workers.estimates import borrow_estimates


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
