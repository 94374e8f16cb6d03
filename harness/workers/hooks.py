"""The one file that uses Halide's private ABI: it puts `hooks.ll` between a pipeline and the
runtime, for exact vector coordinates, task boundaries and heap blocks.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import halide as hl

from harness.trace import notes

_BEGIN_PIPELINE, _END_PIPELINE, _TAG = 8, 9, 10
_MARKER_NAME = b"halide-viz"

# JITSharedRuntime::set_default_handlers and ::populate_jit_handlers.
_SYMBOLS = (
    (
        "?set_default_handlers@JITSharedRuntime@Internal@Halide@@SA?AUJITHandlers@3@AEBU43@@Z",
        "?populate_jit_handlers@JITSharedRuntime@Internal@Halide@@SAXPEAUJITUserContext@3@"
        "AEBUJITHandlers@3@@Z",
    )
    if os.name == "nt"
    else (
        "_ZN6Halide8Internal16JITSharedRuntime20set_default_handlersERKNS_11JITHandlersE",
        "_ZN6Halide8Internal16JITSharedRuntime21populate_jit_handlersEPNS_14JITUserContext"
        "ERKNS_11JITHandlersE",
    )
)
_LIBRARIES = ("lib*/libHalide.so", "lib/libHalide.dylib", "bin/Halide.dll")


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


def find_hooks(text_descriptor: int) -> Hooks | None:
    """The hooks, or None where this Python or Halide lacks what they need."""
    try:
        import llvmlite.binding  # noqa: F401

        paths = [path for each in _LIBRARIES for path in Path(hl.install_dir()).glob(each)]
        library = ctypes.CDLL(str(paths[0]))
        set_handlers, get_handlers = (getattr(library, symbol) for symbol in _SYMBOLS)
    except (ImportError, IndexError, OSError, AttributeError):
        return None
    # The structures above are Halide 21's, the only release that they were checked against.
    header = Path(hl.install_dir(), "include", "HalideRuntime.h")
    if not header.is_file() or b"#define HALIDE_VERSION_MAJOR 21" not in header.read_bytes():
        return None
    return Hooks(set_handlers, get_handlers, text_descriptor)


class Hooks:
    """Once installed, they stay for the life of the process: heap blocks may outlive a run."""

    def __init__(self, set_handlers: Any, get_handlers: Any, text_descriptor: int) -> None:
        self._set_handlers, self._get_handlers = set_handlers, get_handlers
        set_handlers.restype, get_handlers.restype = _Handlers, None
        self._print_event = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p)(
            lambda _, line: _write_line(text_descriptor, line)
        )
        self._context = _Context()
        self._context.handlers.print = ctypes.cast(self._print_event, ctypes.c_void_p)
        self._strings: list[Any] = []
        self._engine: Any = None

    @contextmanager
    def run(self, name: str, opening: Iterable[notes.Note]) -> Iterator[list[notes.Note]]:
        """Begin a traced run. Notes added to the list that this yields are written at its end."""
        if self._engine is None:
            self._install()
        run = ctypes.c_int32.from_address(self._engine.get_global_value_address("run"))
        run.value = self._write(_BEGIN_PIPELINE, name.encode(), b"", 0)
        closing: list[notes.Note] = []
        self._write_notes(opening, run.value)
        try:
            yield closing
        except BaseException as error:
            closing.append(notes.FailureNote(str(error).removeprefix("Error: ").strip()))
            raise
        finally:
            self._write_notes(closing, run.value)
            # This also flushes the events that a failed pipeline leaves in Halide's buffer.
            self._write(_END_PIPELINE, name.encode(), b"", run.value)
            run.value = 0

    def _write_notes(self, written: Iterable[notes.Note], parent: int) -> None:
        for note in written:
            for tag in notes.as_tags(note):
                self._write(_TAG, _MARKER_NAME, tag.encode(), parent)

    def _write(self, kind: int, name: bytes, tag: bytes, parent: int) -> int:
        write = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(_Event))
        event = _Event(func=name, tag=tag, kind=kind, parent=parent)
        return int(write(self._engine.get_function_address("write"))(event))

    def _runtime_handlers(self) -> _Handlers:
        context = _Context()
        self._get_handlers(ctypes.byref(context), ctypes.byref(_Handlers()))
        handlers: _Handlers = context.handlers
        return handlers

    def _install(self) -> None:
        import llvmlite.binding as llvm

        if not self._runtime_handlers().trace:
            # Halide makes its runtime along with the first pipeline that it compiles.
            first = hl.Func("halide_viz_first")
            first[()] = 0
            first.compile_jit(hl.get_host_target())
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        module = llvm.parse_assembly(Path(__file__).with_suffix(".ll").read_text(encoding="utf-8"))
        machine = llvm.Target.from_default_triple().create_target_machine(opt=1, jit=True)
        engine = self._engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        # Never freed: Halide keeps pointers into this object, even while Python shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))

        runtime = self._runtime_handlers()
        pointers = {
            f"halide_{name}": getattr(runtime, name)
            for name in ("trace", "print", "malloc", "free")
        }
        pointers["trace_context"] = ctypes.addressof(self._context)
        pointers["marker_name"] = self._string(_MARKER_NAME)
        for topic in ("task", "end-task", "allocate", "free"):
            pointers[f"{topic.replace('-', '_')}_tag"] = self._string(notes.tag(topic).encode())
        for name, pointer in pointers.items():
            ctypes.c_void_p.from_address(engine.get_global_value_address(name)).value = pointer
        hooked = ("trace", "print", "malloc", "free", "parallel_for")
        ours = _Handlers(**{name: engine.get_function_address(f"on_{name}") for name in hooked})
        self._set_handlers(ctypes.byref(ours))

    def _string(self, text: bytes) -> int:
        self._strings.append(ctypes.create_string_buffer(text))
        return ctypes.addressof(self._strings[-1])


def _write_line(descriptor: int, line: bytes) -> None:
    """Unbuffered, so that a crash loses nothing."""
    try:
        os.write(descriptor, line)
    except OSError:
        os._exit(1)  # Nobody reads the trace any more, and an exception cannot leave a callback.
