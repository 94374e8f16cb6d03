"""Wraps Halide's entry points inside a recorded script, so that each run is traced with notes."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import halide as hl
from filelock import FileLock

from harness.errors import PipelineFailed
from harness.subject.targets import with_tracing, without_gpu, without_tracing
from harness.trace.names import plain_names
from harness.trace.notes import BufferNote, Note, RemarkNote, RunNote
from harness.workers import describing
from harness.workers.describing import Description, buffer_note, enlargement
from harness.workers.hooks import find_hooks
from harness.workers.lifetimes import keep_arrays_alive

_SCHEDULING = re.compile(
    r"\.(compute_\w+|store_\w+|split|tile|fuse|reorder\w*|vectorize|unroll|parallel|bound\w*|"
    r"rfactor|atomic|async_|prefetch|fold_storage|hoist_\w+|align_\w+|specialize|memoize)\("
)


def intercept() -> None:
    recorder = _Recorder(int(os.environ["HALIDE_VIZ_RUNS"]))
    for kind in (hl.Func, hl.Pipeline):
        _wrap(kind, "realize", recorder.realize)
        _wrap(kind, "compile_jit", recorder.compile_jit)
        _wrap(kind, "compile_to_callable", recorder.compile_to_callable)
    _wrap(hl.Callable, "__call__", recorder.call)
    keep_arrays_alive()


def _wrap(kind: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(kind, name)

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(kind, name, method)


def _take_target(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[list[Any], hl.Target | None]:
    """The arguments less the target, and the target if it is a real one."""
    target = kwargs.pop(
        "target", next((each for each in args if isinstance(each, hl.Target)), None)
    )
    rest = [each for each in args if not isinstance(each, hl.Target)]
    return rest, target if target is not None and target.bits else None


class _Recorder:
    def __init__(self, runs: int) -> None:
        self._runs_left = runs
        self._hooks = find_hooks(text_descriptor=1)
        self._lock = threading.RLock()
        # By id, each with the object itself so that the id stays taken.
        self._targets: dict[int, tuple[object, hl.Target]] = {}
        self._callables: dict[int, tuple[object, Description, list[str]]] = {}

    @contextmanager
    def _one_at_a_time(self) -> Iterator[None]:
        """All the program's threads and processes write to one pipe."""
        with self._lock, FileLock(os.environ["HALIDE_VIZ_LOCK"], is_singleton=True):
            yield

    def _plan(self, subject: Any, target: hl.Target | None) -> tuple[hl.Target, Description | None]:
        """The target to compile for, and the notes if this run is to have any."""
        target = target or self._targets.get(id(subject), (None, None))[1]
        target = without_tracing(target or hl.get_jit_target_from_environment())
        pipeline = hl.Pipeline(subject) if isinstance(subject, hl.Func) else subject
        if self._runs_left <= 0:
            return target.with_feature(hl.TargetFeature.TracePipeline), None  # Only counted.
        try:
            description = describing.describe(pipeline, without_gpu(target), RunNote())
        except PipelineFailed as error:
            print(f"halide-viz: {error}", file=sys.stderr)
            return target, None
        except hl.HalideError:  # The program's own call is about to raise it.
            return with_tracing(target), None
        _quote_script(description)
        description.prepare(self._hooks)
        return with_tracing(without_gpu(target)), description

    def compile_jit(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> None:
        _, target = _take_target(args, kwargs)
        target = target or hl.get_jit_target_from_environment()
        self._targets[id(subject)] = subject, target
        original(subject, without_tracing(target))

    def realize(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> Any:
        arguments, target = _take_target(args, kwargs)
        with self._one_at_a_time():
            target, description = self._plan(subject, target)
            if description is None:
                return original(subject, *arguments, **kwargs, target=target)
            request: Any = next(iter([*arguments, *kwargs.values()]), [])
            sized = isinstance(request, list | tuple) and all(
                hasattr(each, "__index__") for each in request
            )
            size = [int(extent) for extent in request] if sized else _sizes(_as_buffers(request)[0])
            description.run.size = size
            self._runs_left -= 1
            with description.running(self._hooks) as closing:
                result = original(subject, *arguments, **kwargs, target=target)
                outputs = _as_buffers(result if sized else request)
                closing += map(buffer_note, description.output_names, outputs)
                closing += (
                    _enlargements(subject, description, size, target, original) if sized else []
                )
            return result

    def compile_to_callable(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> Any:
        arguments, target = _take_target(args, kwargs)
        with self._one_at_a_time():
            target, description = self._plan(subject, target)
            compiled = original(subject, *arguments, **kwargs, target=target)
        if description:
            inputs = next(iter([*arguments, *kwargs.values()]))
            names = [each.name if isinstance(each, hl.Argument) else each.name() for each in inputs]
            self._callables[id(compiled)] = (
                compiled,
                description,
                [*names, *description.output_names],
            )
        return compiled

    def call(self, original: Any, compiled: Any, *args: Any, **kwargs: Any) -> Any:
        if id(compiled) not in self._callables:
            return original(compiled, *args, **kwargs)
        _, description, names = self._callables[id(compiled)]
        given = dict(zip(names, args, strict=False))
        given |= {
            name: kwargs[plain] for name in names if (plain := name.partition("$")[0]) in kwargs
        }
        buffers = [note for name, value in given.items() if (note := _layout(name, value))]
        description.run.size = next(
            (each.extents for each in buffers if each.name == names[-1]), None
        )
        with self._one_at_a_time(), description.running(self._hooks) as closing:
            self._runs_left -= 1
            closing += buffers
            return original(compiled, *args, **kwargs)


def _as_buffers(value: Any) -> list[hl.Buffer]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each if isinstance(each, hl.Buffer) else hl.Buffer(each) for each in values]


def _sizes(buffer: hl.Buffer) -> list[int]:
    return buffer_note("", buffer).extents


def _layout(name: str, value: Any) -> BufferNote | None:
    if isinstance(value, hl.Buffer):
        return buffer_note(name, value)
    if not getattr(value, "ndim", 0):
        return None
    strides = [stride // value.itemsize for stride in value.strides[::-1]]
    return BufferNote(name, [0] * value.ndim, list(value.shape[::-1]), strides)


def _enlargements(
    subject: Any, description: Description, size: list[int], target: hl.Target, realize: Any
) -> list[Note]:
    """`realize` crops what it returns, so ask the bounds query what it really computed."""
    if target.has_feature(hl.TargetFeature.NoBoundsQuery):
        return []
    outputs = [subject] if isinstance(subject, hl.Func) else subject.outputs()
    queries = [hl.Buffer.make_bounds_query(kind, size) for each in outputs for kind in each.types()]
    realize(subject, queries, target)
    name = description.output_names[0]
    remark = enlargement(plain_names([name])[name], size, queries[0])
    return [RemarkNote(remark)] if remark else []


def _quote_script(description: Description) -> None:
    """Show where the script runs the pipeline, and the lines before that which schedule it."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals["__name__"].startswith(("harness.", "halide.")):
        frame = frame.f_back
    file, line = frame.f_code.co_filename, frame.f_lineno
    before = linecache.getlines(file)[frame.f_code.co_firstlineno - 1 : line]
    earlier_runs = [
        at for at, text in enumerate(before[:-1]) if ".realize(" in text.partition("#")[0]
    ]
    recent = before[earlier_runs[-1] + 1 :] if earlier_runs else before
    statements, depth = [], 0
    for text in (each.partition("#")[0].rstrip() for each in recent):
        if text and (depth > 0 or _SCHEDULING.search(re.sub(r"([\"']).*?\1", "", text))):
            continued = depth or text.lstrip().startswith(".")
            statements.append("    " * bool(continued) + text.strip())
            depth = max(depth + text.count("(") - text.count(")"), 0)
    description.code.source = "\n".join(statements)
    description.code.caption = f"{os.path.basename(file)}, line {line}"  # noqa: PTH119
