"""Runs a pipeline's reference function on the inputs that its schedules get."""

from __future__ import annotations

import inspect
import os
from typing import Any

import numpy as np

from harness import wording
from harness.compiler.expressions import number_of
from harness.errors import BadInput, PipelineFailed, unknown_name
from harness.jobs.kinds import Arrays
from harness.schedule.names import plain_name
from harness.sources.building import Built
from harness.spec.buffers import numbers_of
from harness.spec.declare import Reference


class ReferenceCall:
    def __init__(self, reference: Reference, built: Built) -> None:
        from threadpoolctl import threadpool_limits

        self._function, self._built = reference.function, built
        self._arguments = self._bind()
        threadpool_limits(os.cpu_count(), "blas")  # A worker starts with one, to start sooner.

    def _bind(self) -> dict[str, Any]:
        named, arguments = dict(self._built.params), {}
        for name, parameter in self._built.subject.inputs.items():
            if not parameter.is_buffer():
                named[plain_name(name)] = number_of(parameter.scalar_expr())
                continue
            with numbers_of(parameter.buffer()) as numbers:
                array = named[plain_name(name)] = numbers.view()
                array.flags.writeable = False
        for name, wanted in inspect.signature(self._function).parameters.items():
            if name in named:
                arguments[name] = named[name]
            elif wanted.default is wanted.empty:
                raise unknown_name(
                    f"input or parameter for {self._function.__name__} named", name, named
                )
        return arguments

    def __call__(self) -> Any:
        try:
            return self._function(**self._arguments)
        except Exception as error:
            failure = PipelineFailed(f"{type(error).__name__}: {error}")
            raise failure.with_traceback(error.__traceback__) from None

    def outputs(self, like: Arrays) -> Arrays:
        """Under the names of the pipeline's own, and in their types where no value is lost."""
        self._arguments = self._bind()  # An input of bfloat16 comes as a copy.
        returned = self()
        arrays = [*returned] if isinstance(returned, tuple | list) else [returned]
        arrays = [np.array(each) for each in arrays]
        if len(arrays) != len(like) or any(each.dtype.kind not in "biuf" for each in arrays):
            raise BadInput(
                f"{self._function.__name__} must return an array of numbers for "
                f"{wording.listing([*like])}, not {returned!r:.60}."
            )
        return {name: _as_type(a, like[name].dtype) for name, a in zip(like, arrays, strict=True)}


def _as_type(values: Any, dtype: np.dtype[Any]) -> Any:
    """numpy sums int32 in 64 bits, where Halide's own sum would wrap."""
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
    wraps = dtype == np.int32 and values.dtype == np.int64
    return converted if dtype.kind == "f" or wraps or np.array_equal(converted, values) else values
