"""Loads the machine code of kernels from the user's cache folder, and has what is missing made.

A file is named by a digest of all the code that its kernel is compiled from, so a change to a
helper or a constant elsewhere is never missed.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from enum import EnumMeta
from functools import cache
from pathlib import Path
from queue import LifoQueue
from subprocess import PIPE
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from harness.errors import BadInput, InternalError
from harness.files import cache_folder, mark_used, prune_cache, write_file
from harness.interpreters import start_python
from harness.native import Kernel

_COMPILERS = 2  # The stages of a command wait for each other, and seldom need more at once.
_KEPT_KERNELS = 1024  # One version needs about fifty.
_engines: list[llvm.ExecutionEngine] = []  # They own the code.
_starting = threading.Lock()


def address_of(kernel: Kernel, signature: tuple[object, ...]) -> int:
    code = llvm.ObjectFileRef.from_data(_object_file(kernel, signature))
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    _engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine))
    engine.add_object_file(code)
    engine.finalize_object()
    return int(engine.get_function_address("entry"))


def _object_file(kernel: Kernel, signature: tuple[object, ...]) -> bytes:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen, "halide-viz") if chosen else cache_folder("kernels")
    parts = [_toolchain(), *_ingredients(signature), *_ingredients(kernel)]
    digest = hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
    if not folder:
        return _compile(kernel, signature)
    path = folder / f"{kernel.function.__name__}-{digest}.kernel"
    with suppress(OSError, zlib.error):  # Its checksum keeps a damaged file from being run.
        mark_used(path)
        return zlib.decompress(path.read_bytes())
    code = _compile(kernel, signature)
    with suppress(BadInput):  # A full disk only costs the next command some time.
        mark_used(write_file(path, zlib.compress(code)))
    prune_cache(folder, path.suffix, _KEPT_KERNELS)
    return code


@cache
def _toolchain() -> tuple[object, ...]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    compiler = hashlib.sha256(Path(__file__).with_name("kernel_compiler.py").read_bytes()).digest()
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    checked = os.environ.get("NUMBA_BOUNDSCHECK")
    return sys.version, compiler, llvm.get_process_triple(), processor, checked


def _compile(kernel: Kernel, signature: tuple[object, ...]) -> bytes:
    with _starting:
        idle = _idle_compilers()
    compiler = idle.get()
    try:
        return compiler.compile(kernel, signature)
    except BaseException:  # Even after Ctrl-C, it may still answer the old question.
        compiler.process.kill()
        compiler = _Compiler()
        raise
    finally:
        idle.put(compiler)


@cache
def _idle_compilers() -> LifoQueue[_Compiler]:
    print("Compiling some inner loops for their first use.", file=sys.stderr)
    idle: LifoQueue[_Compiler] = LifoQueue()
    for _ in range(_COMPILERS):
        idle.put(_Compiler())
    return idle


class _Compiler:
    """A `kernel_compiler.py`, which ends when this process does."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = start_python(
            "harness.kernel_compiler", "main", "", stdin=PIPE, stdout=PIPE, stderr=self._log
        )

    def compile(self, kernel: Kernel, signature: tuple[object, ...]) -> bytes:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError, EOFError):
            pickle.dump((kernel, signature), self.process.stdin)
            self.process.stdin.flush()
            return bytes(pickle.load(self.process.stdout))
        self._log.seek(0)
        reason = self._log.read().decode(errors="replace").strip()
        raise InternalError(f"Cannot compile {kernel.function.__name__}. {reason}")


def _ingredients(value: Any, seen: set[int] | None = None) -> Iterator[object]:
    """All about a value that shapes the machine code of a kernel that uses it."""
    seen = set() if seen is None else seen
    if isinstance(value, Kernel):
        yield value.inlined
        value = value.function
    if isinstance(value, FunctionType):
        if id(value) not in seen:
            seen.add(id(value))
            yield from _ingredients(value.__code__, seen)
            for used in _values_used(value):
                yield from _ingredients(used, seen)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names
        yield from _ingredients(value.co_consts, seen)
    elif isinstance(value, tuple):
        yield getattr(value, "_fields", len(value))
        for part in value:
            yield from _ingredients(part, seen)
    elif isinstance(value, np.ndarray):
        yield str(value.dtype), value.shape, value.tobytes()
    elif isinstance(value, EnumMeta):
        yield [*value]
    elif isinstance(value, ModuleType | type):
        yield value.__name__, getattr(value, "_fields", None)
    else:
        yield str(value)


def _values_used(function: FunctionType) -> Iterator[Any]:
    """A function's defaults, closure and globals, and what it takes from a module of ours."""
    yield function.__defaults__
    yield from (cell.cell_contents for cell in function.__closure__ or ())
    names = list(_names(function.__code__))
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        yield value
        if isinstance(value, ModuleType) and value.__name__.startswith("harness."):
            yield from (getattr(value, name) for name in names if hasattr(value, name))


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that code names, also in its inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
