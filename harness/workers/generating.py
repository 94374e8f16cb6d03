"""Has a Generator, in Python or in C++, make its pipeline."""

from __future__ import annotations

import inspect
from typing import Any

import halide as hl

from harness.cpp.declaring import CppGenerator
from harness.spec.declare import Algorithm
from harness.spec.params import read_param
from harness.workers.cpp_generating import generate_in_cpp
from harness.workers.defined import Defined
from harness.workers.loading import default_params
from harness.workers.observing import observing


def generate(
    algorithm: Algorithm, asked: dict[str, Any], target: hl.Target, autoscheduler: str
) -> Defined:
    """Takes those of `asked` that are GeneratorParams, or like `input.type` have a dot."""
    if isinstance(algorithm.function, CppGenerator):
        return generate_in_cpp(algorithm.function, asked, target, autoscheduler)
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
        with observing(algorithm.code, generator.generate) as seen:
            pipeline = generator._build_pipeline()
    return Defined(
        pipeline,
        seen.schedule,
        defaults | given,
        {name: getattr(generator, name) for name in scalars},
        vars(generator) | seen.variables,
        seen.ran,
    )
