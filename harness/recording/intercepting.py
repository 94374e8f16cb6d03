"""Runs inside a recorded script, and packs each pipeline that it runs for a worker to trace.

The script's own calls go ahead as they are, so it gets just what it would get alone. Only a GPU
schedule runs on the CPU instead.
"""

from __future__ import annotations

import json
import os
import sys
import time
import uuid
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import halide as hl

from harness.recording.journal import Entry, Journal
from harness.schedule.calls import Observed, SeenCall
from harness.sources.python_calls import (
    keep_arrays_alive,
    place_of,
    variables_in,
    watch_calls,
    wrap,
)
from harness.subject.portable import all_funcs, pack, pack_buffer

try:
    from harness.compiler import targets
    from harness.subject.subject import Subject

    _CAN_REWRITE = True
except ImportError:  # The script's Python lacks our libraries, so the script needs its GPU.
    _CAN_REWRITE = False

_LEAST_COMPILE_SECONDS = 1e-3  # Of the processor's time. Finding compiled code takes far less.
_MOST_BYTES_KEPT = 256 << 20  # Or a loop over a film would hold all of its frames.
_NOT_THE_SCRIPT = ("harness.", "halide.", "contextlib")
_OPAQUE_CALLABLE = (
    "cannot trace a Callable that C++ made, since Python never sees its pipeline. "
    "Give its Generator's source instead, as in: halide-viz run FILE.cpp"
)


def intercept(folder: Path) -> None:
    recorder = _Recorder(Journal(folder))
    for kind in (hl.Func, hl.Pipeline):
        wrap(kind, "compile_jit", recorder.compile_jit)
        wrap(kind, "infer_input_bounds", recorder.infer_input_bounds)
        wrap(kind, "realize", recorder.realize)
        wrap(kind, "compile_to_callable", recorder.compile_to_callable)
    wrap(hl.Callable, "__call__", recorder.call)
    wrap(hl, "evaluate", _evaluate)
    keep_arrays_alive(_MOST_BYTES_KEPT)


def _evaluate(_: object, expr: Any) -> Any:
    """What `hl.evaluate` does, but through the `realize` that we watch."""
    values = tuple(expr) if isinstance(expr, tuple | list) else (expr,)
    func = hl.Func(f"evaluate_func_{len(values)}")
    func[()] = values
    result = func.realize()
    return tuple(each[()] for each in result) if len(values) > 1 else result[()]


class _StandIn(NamedTuple):
    pipeline: hl.Pipeline
    target: hl.Target
    written_for: hl.Target


class _StandIns:
    """Has GPU schedules run on the CPU, so that the script needs no GPU."""

    def __init__(self) -> None:
        # By id, each with its Func or Pipeline so that the id stays taken.
        self._latest: dict[int, tuple[object, tuple[bytes, str], _StandIn]] = {}

    def of(self, written: hl.Func | hl.Pipeline, arguments: Iterable[object]) -> _StandIn | None:
        """What to run in place of a GPU schedule, in a call with these arguments. Raises Halide's
        own error if the real target refuses the schedule.
        """
        _, known, stand_in = self._latest.get(id(written), (None, None, None))
        if not _CAN_REWRITE:
            return None
        named = (t for t in arguments if isinstance(t, hl.Target) and t.bits)
        # With no target, Halide keeps to the one that it last compiled for.
        last = (
            stand_in.written_for
            if stand_in
            else _chosen(os.environ.get("HL_JIT_TARGET")).written_for
        )
        target = next(named, last)
        if not target.has_gpu_feature():
            self._latest.pop(id(written), None)
            return None
        pipeline = hl.Pipeline(written) if isinstance(written, hl.Func) else written
        identity = bytes(hl.serialize_pipeline(pipeline)), target.to_string()
        if identity == known:
            return stand_in
        subject = Subject.of(pipeline)
        if not subject.for_gpu:
            return None
        subject.lower(subject.written, target)
        stand_in = _StandIn(subject.untraced, _chosen(target.to_string()).compiled_for, target)
        self._latest[id(written)] = written, identity, stand_in
        return stand_in


def _chosen(named: str | None) -> targets.Targets:
    return targets.choose(named, hl.get_host_target())


@dataclass
class _Run:
    """One call of a pipeline."""

    subject: hl.Func | hl.Pipeline
    outputs: Any
    """Their sizes, or their Buffers."""
    stand_in: _StandIn | None = None
    compile_seconds: float = 0
    build: str = ""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    as_compiled: bytes = b""
    """A Callable keeps the schedule and the plain Buffers' values that it was compiled with."""


class _Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # By the id of each Callable that is alive: its arguments' names, and its next run.
        self._callables: dict[int, tuple[list[str], _Run]] = {}
        self._builds: dict[tuple[int, str], str] = {}
        self._stand_ins = _StandIns()
        self._calls: dict[SeenCall, None] = {}
        watch_calls(lambda call, _: self._calls.setdefault(call))

    def compile_jit(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> None:
        self._builds.clear()  # It may replace one, which `realize` would not see.
        if not self._stand_ins.of(subject, (*args, *kwargs.values())):
            original(subject, *args, **kwargs)

    def infer_input_bounds(self, original: Any, *args: Any, **kwargs: Any) -> None:
        self._builds.clear()  # It compiles too.
        original(*args, **kwargs)

    def realize(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        target = next((each for each in given if isinstance(each, hl.Target)), hl.Target())
        outputs: Any = next((each for each in given if each is not target), [])
        if stand_in := self._stand_ins.of(subject, given):
            with self._recording(_Run(subject, outputs, stand_in)):
                return hl.Pipeline.realize.__wrapped__(stand_in.pipeline, outputs, stand_in.target)
        if not subject.defined():
            return original(subject, *args, **kwargs)
        # `realize` would do this first. Done apart, it can be timed.
        start, busy = time.perf_counter(), time.thread_time()
        subject.compile_jit.__wrapped__(subject, target)
        compiled = time.thread_time() - busy > _LEAST_COMPILE_SECONDS
        seconds = (time.perf_counter() - start) * compiled
        key = id(subject), _whole(subject).outputs()[0].name()  # An id alone may be used again.
        build = self._builds[key] = (not compiled and self._builds.get(key)) or uuid.uuid4().hex
        with self._recording(_Run(subject, outputs, None, seconds, build)):
            return original(subject, *args, **kwargs)

    def compile_to_callable(self, original: Any, subject: Any, *args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        inputs = args[0] if args else kwargs["arguments"]
        if stand_in := self._stand_ins.of(subject, (*args, *kwargs.values())):
            plain = hl.Pipeline.compile_to_callable.__wrapped__
            compiled = plain(stand_in.pipeline, inputs, stand_in.target)
        else:
            compiled = original(subject, *args, **kwargs)
        seconds, pipeline = 0 if stand_in else time.perf_counter() - start, _whole(subject)
        names = [each.name if isinstance(each, hl.Argument) else each.name() for each in inputs]
        outputs = [each.name() for output in pipeline.outputs() for each in output.output_buffers()]
        run = _Run(
            pipeline, outputs, stand_in, seconds, as_compiled=hl.serialize_pipeline(pipeline)
        )
        self._callables[id(compiled)] = [*names, *outputs], run
        weakref.finalize(compiled, self._callables.pop, id(compiled))
        return compiled

    def call(self, original: Any, compiled: Any, *args: Any, **kwargs: Any) -> Any:
        if id(compiled) not in self._callables:
            self._journal.add(Entry([place_of(_script_frame())], error=_OPAQUE_CALLABLE))
            return original(compiled, *args, **kwargs)
        names, usual = self._callables[id(compiled)]
        given = dict(zip(names, args, strict=False))
        given |= {n: kwargs[plain] for n in names if (plain := n.partition("$")[0]) in kwargs}
        run = replace(usual, outputs=[given.pop(n, None) for n in usual.outputs], arguments=given)
        usual.compile_seconds = 0
        with self._recording(run):
            return original(compiled, *args, **kwargs)

    @contextmanager
    def _recording(self, run: _Run) -> Iterator[None]:
        """The run is noted before it starts, in case it ends the process."""
        frame = _script_frame()
        target = run.stand_in.written_for.to_string() if run.stand_in else None
        try:
            file, size = self._pack(run, frame) if self._journal.has_room() else ("", [])
            entry = Entry([place_of(frame)], file, size, target, run.compile_seconds, run.build)
        except BufferError:  # A bounds query has no values, and is no run.
            entry = None
        except Exception as error:  # The script must go on all the same.
            entry = Entry([place_of(frame)], error=f"cannot copy the pipeline: {_message(error)}")
        if entry is None:
            yield
            return
        key, start = self._journal.add(entry), time.perf_counter()
        try:
            yield
        except Exception as error:
            if entry.file or entry.error:  # Halide says better than we can what was wrong.
                opening = "" if entry.file else "the call failed: "
                entry = entry._replace(error=opening + _message(error))
            raise
        finally:
            self._journal.add(entry._replace(run_seconds=time.perf_counter() - start), key)

    def _pack(self, run: _Run, frame: FrameType) -> tuple[str, list[int]]:
        """Returns its file in the journal, and its size."""
        outputs = [*run.outputs] if isinstance(run.outputs, Collection) else [run.outputs]
        sized = all(isinstance(each, Integral) for each in outputs)
        buffers = [] if sized else [pack_buffer(each) for each in outputs]
        size = [*map(int, outputs)] if sized else max((each.extents for each in buffers), key=len)
        pipeline = _whole(run.subject)
        packed = pack(pipeline, self._journal.blank_pipeline, run.arguments)
        packed.pipeline = run.as_compiled or packed.pipeline
        # Only `undef` shows what an output held before. Otherwise that must not set runs apart.
        is_read = b"undef" in packed.pipeline
        packed.outputs = [each if is_read else each._replace(values=b"") for each in buffers]
        packed.observed = json.dumps(_observed(self._calls, frame, pipeline, packed.inputs))
        return self._journal.keep(packed), size


def _whole(subject: Any) -> hl.Pipeline:
    return hl.Pipeline(subject) if isinstance(subject, hl.Func) else subject


def _message(error: Exception) -> str:
    return str(error).removeprefix("Error: ").strip() or repr(error)


def _script_frame() -> FrameType:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_SCRIPT):
        frame = frame.f_back
    return frame


def _observed(
    calls: Iterable[SeenCall], frame: FrameType, pipeline: hl.Pipeline, inputs: Iterable[str]
) -> Observed:
    """What the script did to one pipeline. A wrapper's name starts with that of its Func."""
    names = (*inputs, *(func.name() for func in all_funcs(pipeline)))
    funcs, loop_vars = variables_in([frame.f_locals, frame.f_globals])
    own = {name: variable for name, variable in funcs.items() if name.startswith(names)}
    return Observed([call for call in calls if call.func.startswith(names)], own, loop_vars)
