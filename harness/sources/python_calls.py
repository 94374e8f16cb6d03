"""Sees Python code define and schedule Funcs, and finds the variables that hold them.

A recorded program imports this, so it needs no library but Halide.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import halide as hl

from harness.schedule.calls import DEFINE, SCHEDULING, SeenCall, Spelling, seen_call

OnCall = Callable[[SeenCall, list[FrameType]], None]
Namespace = Mapping[str, Any]
_OURS = f"{Path(__file__).parents[1]}{os.sep}"
_GALLERY = f"{_OURS}_gallery"
_HALIDE = f"{Path(hl.__file__).parent}{os.sep}"
_METHODS = {"__setitem__": DEFINE, "define_extern": DEFINE, "in_": "in", "async_": "async"}
_NESTING = 2  # As in `self.levels[2]`.
_MOST_MEMBERS = 256  # A longer list is data.


def watch_calls(on_call: OnCall) -> ExitStack:
    """Report each call that defines or schedules, with its frames, until the result is closed."""
    undoing = ExitStack()
    for kind in (hl.Func, hl.Stage, hl.ImageParam):
        for name, original in [*vars(kind).items()]:
            if name in _METHODS or name in SCHEDULING:
                setattr(kind, name, _watched(original, _METHODS.get(name, name), on_call))
                undoing.callback(setattr, kind, name, original)
    return undoing


def _watched(original: Any, method: str, on_call: OnCall) -> Any:
    @functools.wraps(original)
    def watched(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = original(self, *args, **kwargs)
        except Exception as error:
            error.__traceback__ = None  # It ends at the user's line, as it does unwatched.
            raise
        # A Stage is called `f`, or `f.update(0)`.
        func, _, update = (self if result is None else result).name().partition(".update(")
        stage = int(update[:-1]) + 1 if update else 0
        if method == DEFINE:
            stage = self.num_update_definitions()
        if frames := [*_users_frames(sys._getframe(1))]:
            places = [(frame.f_code.co_filename, frame.f_lineno) for frame in frames]
            on_call(seen_call(method, func, stage, places), frames)
        return result

    return watched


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
