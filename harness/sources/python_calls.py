"""Sees Python code make Halide's objects and schedule them, and finds the variables that hold them.

A recorded program imports this, so it needs no library but Halide.
"""

from __future__ import annotations

import functools
import inspect
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import halide as hl

from harness.schedule.calls import (
    DEFINE,
    SCHEDULING,
    FileLine,
    Observed,
    SeenCall,
    Spelling,
    seen_call,
)

OnCall = Callable[[SeenCall, list[FrameType]], None]
Namespace = Mapping[str, Any]
_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_GALLERY = f"{_OURS}_gallery"
_HALIDE = f"{Path(hl.__file__).parent}{os.sep}"
_METHODS = {"__setitem__": DEFINE, "define_extern": DEFINE, "in_": "in", "async_": "async"}
_NESTING = 2  # As in `self.levels[2]`.
_MOST_MEMBERS = 256  # A longer list is data.


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> Callable[[], None]:
    """Send each call of a method to `wrapper`, with the original first. Returns the undoing."""
    original = vars(owner)[name]

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        try:
            return wrapper(original, *args, **kwargs)
        except Exception as error:
            error.__traceback__ = None  # It ends at the user's line, as it does unwrapped.
            raise

    setattr(owner, name, method)
    return functools.partial(setattr, owner, name, original)


def on_creation(kind: type, observe: Callable[..., object]) -> None:
    """From now on, pass each new instance of a Halide class and its arguments to `observe`."""

    def initialize(original: Any, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        observe(*args, *kwargs.values())

    wrap(kind, "__init__", initialize)


def keep_arrays_alive(room: float = math.inf) -> None:
    """A Buffer over a numpy array lets the array go once its Python object dies, though a Func
    still reads from it. A function's local Buffers would be freed memory by the time they run.
    No more are kept once they fill `room` bytes.
    """
    kept: dict[int, object] = {}

    def keep(_: hl.Buffer, source: object = None, *__: object) -> None:
        nonlocal room
        while getattr(source, "base", None) is not None:  # A view holds all of its array.
            source = source.base  # type: ignore[attr-defined]
        if room > 0 and not isinstance(source, hl.Type) and id(source) not in kept:
            room -= getattr(source, "nbytes", 0)
            kept[id(source)] = source

    on_creation(hl.Buffer, keep)


def watch_calls(on_call: OnCall) -> ExitStack:
    """Report each call that defines or schedules, with its frames, until the result is closed."""

    def watched(method: str, original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        # A Stage is called `f`, or `f.update(0)`.
        func, _, update = (self if result is None else result).name().partition(".update(")
        stage = int(update[:-1]) + 1 if update else 0
        if method == DEFINE:
            stage = self.num_update_definitions()
        if frames := [*_users_frames(sys._getframe(2))]:  # Past this and `wrap`.
            on_call(seen_call(method, func, stage, [*map(place_of, frames)]), frames)
        return result

    undoing = ExitStack()
    for kind in (hl.Func, hl.Stage, hl.ImageParam):
        for name in vars(kind).keys() & {*_METHODS, *SCHEDULING}:
            undoing.callback(wrap(kind, name, functools.partial(watched, _METHODS.get(name, name))))
    return undoing


def place_of(frame: FrameType) -> FileLine:
    return frame.f_code.co_filename, frame.f_lineno


def _users_frames(frame: FrameType | None) -> Iterator[FrameType]:
    """Outwards, as far as our own code."""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(_OURS) and not file.startswith(_GALLERY):
            return
        if not file.startswith(_HALIDE):
            yield frame
        frame = frame.f_back


def variables_in(
    top: Iterable[Namespace], helpers: Iterable[Namespace] = ()
) -> tuple[dict[str, Spelling], dict[str, Spelling]]:
    """Those of Funcs and inputs, and those of Vars and RVars, by Halide's name. `top` is what the
    pipeline's own code sees, innermost first.
    """
    funcs: dict[str, Spelling] = {}
    loop_vars: dict[str, Spelling] = {}
    hidden: set[str] = set()

    def add(namespace: Namespace, in_helper: bool) -> None:
        visible = (name for name in namespace if in_helper or name not in hidden)
        held = [each for name in visible for each in _held(name, namespace[name], _NESTING)]
        # Of two variables, one with Halide's name wins, and then the one that was declared first.
        for code, value in sorted(held, key=lambda each: each[0] != each[1].name()):
            found = loop_vars if isinstance(value, hl.Var | hl.RVar) else funcs
            found.setdefault(value.name(), Spelling(code, in_helper))

    for namespace in top:
        add(namespace, in_helper=False)
        hidden.update(namespace)
    for namespace in helpers:
        add(namespace, in_helper=True)
    return funcs, loop_vars


def _held(code: str, value: Any, nesting: int) -> Iterator[tuple[str, Any]]:
    """Each of Halide's named objects in a value, with the code that reaches it."""
    members: Iterable[tuple[str, Any]] = ()
    if isinstance(value, hl.Var | hl.RVar | hl.Param):
        yield code, value
    elif isinstance(value, hl.Func | hl.ImageParam | hl.Buffer):
        if value.defined():
            yield code, value
    elif isinstance(value, hl.RDom):
        for axis in range(value.dimensions() if value.defined() else 0):
            yield f"{code}.{'xyzw'[axis]}" if axis < 4 else f"{code}[{axis}]", value[axis]
    elif isinstance(value, list | tuple | dict):
        keyed = value.items() if isinstance(value, dict) else enumerate(value)
        if len(value) <= _MOST_MEMBERS:
            members = ((f"[{key!r}]", each) for key, each in keyed if type(key) in (int, str))
    elif not isinstance(value, ModuleType | type) and type(value).__dictoffset__:
        members = ((f".{name}", each) for name, each in vars(value).items() if name[:1] != "_")
    for suffix, member in members if nesting else ():
        yield from _held(code + suffix, member, nesting - 1)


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
