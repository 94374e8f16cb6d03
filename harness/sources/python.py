"""Has a pipeline function or a Python Generator make its pipeline."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import FrameType
from typing import Any

import halide as hl

from harness import wording
from harness.errors import BadInput, PipelineFailed
from harness.schedule.calls import Observed, SeenCall
from harness.sources.defined import Defined
from harness.sources.parameters import default_params
from harness.sources.python_calls import Namespace, variables_in
from harness.spec.declare import Algorithm
from harness.spec.params import read_param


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


def generate(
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
    with hl.GeneratorContext(target, hl.AutoschedulerParams(autoscheduler)):
        generator = algorithm.function(generator_params=given)
        with keeping_frame(generator.generate) as frames:
            pipeline = generator._build_pipeline()
    return Defined(
        pipeline,
        defaults | given,
        {name: getattr(generator, name) for name in scalars},
        vars(generator) | dict(frames[0].f_locals),
        frames[0],
    )


@contextmanager
def keeping_frame(function: Callable[..., Any]) -> Iterator[list[FrameType]]:
    """The frames of a function's calls, which keep its variables as it left them. Halide has no
    way to look up an RDom or a Var.
    """
    frames: list[FrameType] = []
    own = inspect.unwrap(function).__code__

    def on_entry(frame: FrameType, *_: object) -> None:
        if frame.f_code is own:
            frames.append(frame)

    before = sys.gettrace()
    sys.settrace(on_entry)
    try:
        yield frames
    finally:
        sys.settrace(before)


class Witness:
    """Keeps the calls that Python code makes, and the frames that hold its variables."""

    def __init__(self) -> None:
        self._calls: dict[SeenCall, None] = {}
        self._frames: dict[FrameType, None] = {}

    def see(self, call: SeenCall, frames: list[FrameType]) -> None:
        self._calls[call] = None
        self._frames |= dict.fromkeys(frames)

    def observed(
        self, before: Observed, top: Iterable[Namespace], parameters: Mapping[str, str]
    ) -> Observed:
        """`top` is what the code sees where a schedule is written, innermost first."""
        funcs, loop_vars = variables_in(top, (frame.f_locals for frame in self._frames))
        used = {name for frame in self._frames for name in frame.f_code.co_names}
        runs_funcs = any(name.startswith(("realize", "compile_")) for name in used)
        calls = [*before.calls, *self._calls]
        return Observed(calls, funcs, loop_vars, parameters, runs_funcs=runs_funcs)
