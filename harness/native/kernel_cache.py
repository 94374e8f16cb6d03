"""Loads the machine code of kernels from the user's cache folder, and has what is missing made.

A file is named by a digest of all the code that its kernel is compiled from, so a change to a
helper or a constant elsewhere is never missed.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
import threading
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import PIPE

import llvmlite.binding as llvm

from harness.errors import BadInput, InternalError
from harness.files import cache_folder, mark_used, prune_cache, write_file
from harness.interpreters import Python
from harness.native.ingredients import Marked, ingredients

_CHECKED = "NUMBA_BOUNDSCHECK"
_IDLE_SECONDS = 30
_KEPT_KERNELS = 1024  # One version needs about fifty.
_engines: list[llvm.ExecutionEngine] = []  # They own the code.
_idle: list[Python] = []
_starting = threading.Lock()
if hasattr(os, "register_at_fork"):  # Children would take each other's answers.
    os.register_at_fork(after_in_child=_idle.clear)


def address_of(kernel: Marked, signature: tuple[object, ...]) -> int:
    code = llvm.ObjectFileRef.from_data(_object_file(kernel, signature))
    machine = llvm.Target.from_default_triple().create_target_machine(jit=True)
    _engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine))
    engine.add_object_file(code)
    engine.finalize_object()
    return int(engine.get_function_address("entry"))


def _object_file(kernel: Marked, signature: tuple[object, ...]) -> bytes:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    folder = Path(chosen, "halide-viz") if chosen else cache_folder("kernels")
    digest = digest_of(kernel, signature)
    if not folder:
        return _compile(kernel, signature, digest)
    path = folder / f"{kernel.function.__name__}-{digest}.kernel"
    with suppress(OSError, zlib.error):  # Its checksum keeps a damaged file from being run.
        mark_used(path)
        return zlib.decompress(path.read_bytes())
    code = _compile(kernel, signature, digest)
    with suppress(BadInput):  # A full disk only costs the next command some time.
        mark_used(write_file(path, zlib.compress(code)))
    prune_cache(folder, path.suffix, _KEPT_KERNELS)
    return code


def digest_of(kernel: Marked, signature: tuple[object, ...]) -> str:
    parts = [_toolchain(), *ingredients(signature), *ingredients(kernel)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@cache
def _toolchain() -> tuple[object, ...]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    compiler = hashlib.sha256(Path(__file__).with_name("kernel_compiler.py").read_bytes()).digest()
    processor = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    checked = os.environ.get(_CHECKED)
    return sys.version, compiler, llvm.get_process_triple(), processor, checked


def _compile(kernel: Marked, signature: tuple[object, ...], digest: str) -> bytes:
    """In a `kernel_compiler.py`. There is one for each thread that needs one at the same time."""
    with _starting:
        _announce()
        compiler = _idle.pop() if _idle else _start_compiler()
    assert compiler.stdin and compiler.stdout
    try:
        pickle.dump(pickle.dumps((kernel, signature, digest)), compiler.stdin)
        compiler.stdin.flush()
        code = bytes(pickle.load(compiler.stdout))
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        name = kernel.function.__name__
        raise InternalError(f"Cannot compile {name}. {compiler.last_words()}") from None
    _idle.append(compiler)
    timer = threading.Timer(_IDLE_SECONDS, _dismiss, [compiler])
    timer.daemon = True
    timer.start()
    return code


def _start_compiler() -> Python:
    """numba's settings are for the user's own code. Only the one in the digest reaches it."""
    kept = {k: v for k, v in os.environ.items() if k == _CHECKED or not k.startswith("NUMBA_")}
    kept["NUMBA_DISABLE_JIT"] = "0"  # A .numba_config.yaml may set it too.
    return Python("harness.native.kernel_compiler", "main", env=kept, stdin=PIPE, stdout=PIPE)


def _dismiss(compiler: Python) -> None:
    """It holds much memory, which `watch` or a notebook would keep for hours."""
    with _starting:
        if compiler not in _idle:
            return
        _idle.remove(compiler)
    with compiler:
        compiler.kill()


@cache
def _announce() -> None:
    print("Compiling some inner loops for their first use.", file=sys.stderr)
