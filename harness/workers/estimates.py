"""Gets the estimates that a C++ Generator gives only to an autoscheduler, as many do."""

from __future__ import annotations

import faulthandler
import json
import os
from collections.abc import Callable

import halide as hl

from harness.subject.subject import output_parameters, parameters_of
from harness.workers.scalars import exact_value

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
