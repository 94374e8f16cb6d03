"""Has a Generator, in Python or in C++, make its pipeline."""

from __future__ import annotations

import inspect
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import halide as hl

from harness.cpp.bridge import Instance
from harness.cpp.declaring import CppGenerator
from harness.cpp.text import read_source, statements_that_ran
from harness.errors import PipelineFailed
from harness.spec.declare import Algorithm
from harness.spec.excerpts import function_body, is_scheduling, scheduling_statements
from harness.spec.origin import AUTOSCHEDULERS
from harness.spec.params import read_param
from harness.subject.expressions import number_of
from harness.subject.nodes import blank_pipeline
from harness.subject.serialized import encode
from harness.workers.blame import quote_line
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
        lines = [line for file, line in instance.lines_run() if file.samefile(generator.path)]
        place = quote_line(str(generator.path), lines[-1]) if lines else ""
        raise PipelineFailed(str(error).removeprefix("Error: ").strip() + place) from error
    defined = Defined(
        pipeline,
        _schedule_that_ran(instance.lines_run(), generator.path),
        {name: read_param(name, each, None) for name, each in (instance.params | given).items()},
        instance.scalars(hl.deserialize_pipeline(encode(blank_pipeline()))),
    )
    if not (autoscheduler or any(map(_estimates, _outputs(pipeline)))):
        # Many Generators give their estimates only to an autoscheduler, and some refuse one.
        with suppress(Exception):
            asking = Instance(generator, target, AUTOSCHEDULERS[0])
            asking.set_params(given)
            _copy_estimates(asking.generate(), pipeline)
    return defined


def _outputs(pipeline: hl.Pipeline) -> list[hl.Parameter]:
    return [each.parameter() for output in pipeline.outputs() for each in output.output_buffers()]


def _estimates(buffer: hl.Parameter) -> dict[int, int]:
    extents = map(buffer.extent_constraint_estimate, range(buffer.dimensions()))
    return {axis: extent for axis, extent in enumerate(map(number_of, extents)) if extent}


def _copy_estimates(source: hl.Pipeline, pipeline: hl.Pipeline) -> None:
    theirs, ours = (hl.serialize_pipeline(each, get_params=True)[1] for each in (source, pipeline))
    inputs = [(theirs[name], ours[name]) for name in theirs.keys() & ours.keys()]
    for estimated, own in [*inputs, *zip(_outputs(source), _outputs(pipeline), strict=True)]:
        if not own.is_buffer() and estimated.estimate().defined():
            own.set_estimate(estimated.estimate())
        for axis, extent in _estimates(estimated).items():
            own.set_extent_constraint_estimate(axis, extent)


def _schedule_that_ran(lines_run: list[tuple[Path, int]], main: Path) -> str:
    """A Generator has a branch for each kind of target, and may schedule in its headers too."""
    if not lines_run:
        return scheduling_statements(read_source(main).splitlines())
    lines: dict[Path, set[int]] = defaultdict(set)
    for file, line in lines_run:
        lines[file].add(line)
    own = (f for f in sorted(lines) if f.is_file() and not f.is_relative_to(hl.install_dir()))
    texts = {file: text for file in own if is_scheduling(text := read_source(file))}
    statements = (each for f, text in texts.items() for each in statements_that_ran(text, lines[f]))
    return "\n".join(
        "\n    ".join(line.strip() for line in statement.splitlines() if line.strip())
        for statement in statements
        if is_scheduling(statement)
    )
