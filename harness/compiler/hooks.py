"""The one file that uses Halide's private ABI: it puts `hooks.ll` between a pipeline and the
runtime, for exact vector coordinates and task boundaries.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import halide as hl

from harness.schedule.model import Model
from harness.trace import notes
from harness.trace.events import BEGIN_PIPELINE, END_PIPELINE, TAG

_MARKER_NAME = b"halide-viz"

# JITSharedRuntime::set_default_handlers, ::populate_jit_handlers, and reset_random_counters.
_SET_HANDLERS, _GET_HANDLERS, _RESET_RANDOM = (
    (
        "?set_default_handlers@JITSharedRuntime@Internal@Halide@@SA?AUJITHandlers@3@AEBU43@@Z",
        "?populate_jit_handlers@JITSharedRuntime@Internal@Halide@@SAXPEAUJITUserContext@3@"
        "AEBUJITHandlers@3@@Z",
        "?reset_random_counters@Internal@Halide@@YAXXZ",
    )
    if os.name == "nt"
    else (
        "_ZN6Halide8Internal16JITSharedRuntime20set_default_handlersERKNS_11JITHandlersE",
        "_ZN6Halide8Internal16JITSharedRuntime21populate_jit_handlersEPNS_14JITUserContext"
        "ERKNS_11JITHandlersE",
        "_ZN6Halide8Internal21reset_random_countersEv",
    )
)
_LIBRARIES = ("lib*/libHalide.so", "lib/libHalide.dylib", "bin/Halide.dll")
_PRINT = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)
_MALLOC = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_FREE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class _Handlers(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("print", "malloc", "free", "task", "parallel_for")),
        ("error", ctypes.c_void_p),
        ("trace", ctypes.c_void_p),
        ("others", ctypes.c_void_p * 6),
    )


class _Context(ctypes.Structure):
    _fields_ = (("error_buffer", ctypes.c_void_p), ("handlers", _Handlers))


class _Event(ctypes.Structure):
    _fields_ = (
        ("func", ctypes.c_char_p),
        ("value", ctypes.c_void_p),
        ("coordinates", ctypes.c_void_p),
        ("tag", ctypes.c_char_p),
        *((name, ctypes.c_int32) for name in ("type", "kind", "parent", "element", "dimensions")),
    )


def _function(symbol: str) -> Any:
    """One of Halide's own, or None where it cannot be found."""
    paths = [path for each in _LIBRARIES for path in Path(hl.install_dir()).glob(each)]
    with suppress(IndexError, OSError, AttributeError):
        return getattr(ctypes.CDLL(str(paths[0])), symbol)
    return None


def reset_random_counters() -> None:
    """The values of `random_float` depend on how many Funcs the process has defined."""
    if reset := _function(_RESET_RANDOM):
        reset()


@cache
def find_hooks() -> Hooks | None:
    """The hooks, or None where this Halide's library lacks what they need.

    Halide must have compiled a pipeline already, since it makes its runtime along with the first.
    """
    set_handlers, get_handlers = _function(_SET_HANDLERS), _function(_GET_HANDLERS)
    return Hooks(set_handlers, get_handlers) if set_handlers and get_handlers else None


class Hooks:
    """Compiled when they are made, and put between Halide and its runtime by `run`."""

    def __init__(self, set_handlers: Any, get_handlers: Any) -> None:
        import llvmlite.binding as llvm

        set_handlers.restype, get_handlers.restype = _Handlers, None
        self._set_handlers, self._context, runtime = set_handlers, _Context(), _Context()
        get_handlers(ctypes.byref(runtime), ctypes.byref(_Handlers()))
        self._runtime = runtime.handlers
        self._kept: list[Any] = []  # Halide holds pointers to these.

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly(Path(__file__).with_suffix(".ll").read_text(encoding="utf-8"))
        machine = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        for name, pointer in {
            "halide_trace": self._runtime.trace,
            "halide_print": self._runtime.print,
            "halide_malloc": self._runtime.malloc,
            "trace_context": ctypes.addressof(self._context),
            "marker_name": self._pointer(ctypes.c_char_p(_MARKER_NAME)),
            "task_tag": self._pointer(ctypes.c_char_p(notes.tag("task").encode())),
            "end_task_tag": self._pointer(ctypes.c_char_p(notes.tag("end-task").encode())),
        }.items():
            self._global(ctypes.c_void_p, name).value = pointer
        hooked = ("trace", "print", "malloc", "parallel_for")
        self._ours = _Handlers(**{n: self._engine.get_function_address(f"on_{n}") for n in hooked})

    @contextmanager
    def run(self, name: str, opening: Iterable[Model], descriptor: int) -> Iterator[list[Model]]:
        """Surround a traced run, whose text events go to `descriptor`.

        Notes added to the list that this yields are written at its end.
        """
        self._context.handlers.print = self._pointer(
            _PRINT(lambda _, line: _write_line(descriptor, line))
        )
        self._set_handlers(ctypes.byref(self._ours))
        run = self._global(ctypes.c_int32, "run")
        run.value = self._write(BEGIN_PIPELINE, name.encode(), b"", 0)
        closing: list[Model] = []
        self._write_notes(opening, run.value)
        try:
            yield closing
        except BaseException as error:
            closing.append(notes.FailureNote(str(error).removeprefix("Error: ").strip()))
            raise
        finally:
            self._write_notes(closing, run.value)
            # This also flushes the events that a failed pipeline leaves in Halide's buffer.
            self._write(END_PIPELINE, name.encode(), b"", run.value)
            run.value = 0
            self._set_handlers(ctypes.byref(_Handlers()))

    def watch_allocator(
        self, allocated: Callable[[int, int, str], None], freed: Callable[[int], None]
    ) -> None:
        """In the next run, report each heap block's address and size, and the Func, if any,
        whose realization has just begun.
        """
        malloc = _MALLOC(self._engine.get_function_address("on_malloc"))
        free = _FREE(self._runtime.free)
        realizing = self._global(ctypes.c_char_p, "realizing")

        def on_malloc(context: int, size: int) -> int:
            address: int = malloc(context, size)
            allocated(address, size, (realizing.value or b"").decode())
            return address

        def on_free(context: int, address: int) -> None:
            freed(address)
            free(context, address)

        self._ours.malloc = self._pointer(_MALLOC(on_malloc))
        self._ours.free = self._pointer(_FREE(on_free))

    def _global(self, kind: Any, name: str) -> Any:
        return kind.from_address(self._engine.get_global_value_address(name))

    def _pointer(self, value: Any) -> int | None:
        self._kept.append(value)
        return ctypes.cast(value, ctypes.c_void_p).value

    def _write_notes(self, written: Iterable[Model], parent: int) -> None:
        for note in written:
            for tag in notes.as_tags(note):
                self._write(TAG, _MARKER_NAME, tag.encode(), parent)

    def _write(self, kind: int, name: bytes, tag: bytes, parent: int) -> int:
        write = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(_Event))
        event = _Event(func=name, tag=tag, kind=kind, parent=parent)
        return int(write(self._engine.get_function_address("write"))(event))


def _write_line(descriptor: int, line: bytes) -> None:
    """Unbuffered, so that a crash loses nothing."""
    try:
        os.write(descriptor, line)
    except OSError:
        os._exit(1)  # Nobody reads the trace any more, and an exception cannot leave a callback.
