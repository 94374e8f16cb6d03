"""Calls a user's pipeline function."""

from __future__ import annotations

import inspect
from typing import Any

import halide as hl

from harness import wording
from harness.errors import BadInput, PipelineFailed
from harness.spec.declare import Algorithm
from harness.workers.defined import Defined
from harness.workers.observing import observing


def size_arguments(algorithm: Algorithm) -> int | None:
    """How many sizes the pipeline function takes, or None for any number."""
    if algorithm.is_generator:
        return 0
    kinds = [each.kind for each in inspect.signature(algorithm.function).parameters.values()]
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    return sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)


def call(algorithm: Algorithm, size: tuple[int, ...], params: dict[str, Any]) -> Defined:
    count = size_arguments(algorithm)
    if count and count != len(size):
        raise BadInput(
            f"{algorithm.name} takes {wording.plural(count, 'size')}, "
            f"and {wording.shape(size)} has {len(size)}."
        )
    with observing(algorithm.code, algorithm.function) as seen:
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
    return Defined(pipeline, seen.schedule, params, variables=seen.variables, ran=seen.ran)
