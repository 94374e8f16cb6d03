"""Has a pipeline function or a Python Generator make its pipeline, and follows it as it does."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import halide as hl

from harness import wording
from harness.errors import BadInput, PipelineFailed
from harness.sources.defined import Defined
from harness.sources.loading import default_params
from harness.spec.declare import Algorithm, Code
from harness.spec.excerpts import scheduling_statements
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


@dataclass
class Observed:
    code: Code
    variables: dict[str, Any] = field(default_factory=dict)
    """As the function left them. Halide has no way to look up an RDom or a Var."""
    lines: set[int] = field(default_factory=set)
    """Those that ran, counted from 0 at the start of the code."""

    @property
    def ran(self) -> str:
        """The code, with blanks for the statements that did not run."""
        texts = self.code.source.splitlines()
        with suppress(SyntaxError):  # The lines of a lambda are seldom a whole statement.
            for node in ast.walk(ast.parse(self.code.source)):
                if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Return):
                    span = range(node.lineno - 1, node.end_lineno or node.lineno)
                    if self.lines.isdisjoint(span):
                        texts[span.start : span.stop] = [""] * len(span)
        return "\n".join(texts)

    @property
    def schedule(self) -> str:
        return scheduling_statements(self.ran.splitlines())


@contextmanager
def observing(code: Code, function: Callable[..., Any]) -> Iterator[Observed]:
    """`code` is that of the function, or of its class."""
    seen, own = Observed(code), inspect.unwrap(function).__code__

    def follow(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            seen.lines.add(frame.f_lineno - code.line)
        elif event == "return" and frame.f_code is own:
            seen.variables.update(frame.f_locals)
        return follow if frame.f_code.co_filename == own.co_filename else None

    before = sys.gettrace()
    sys.settrace(follow)
    try:
        yield seen
    finally:
        sys.settrace(before)
