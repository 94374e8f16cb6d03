"""Turns a kernel into an object file that needs nothing of numba's to run.

This runs in a process of its own, because it changes numba for good: numba only translates each
function to LLVM's IR, and LLVM then optimizes the whole kernel once.
"""

from __future__ import annotations

import gc
import os
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import typeof_impl
from numba.np import arrayobj

from harness.interpreters import take_standard_input, take_stream
from harness.native.ingredients import Marked
from harness.native.kernel_cache import digest_of

_WORD, _STATUS = ir.IntType(64), ir.IntType(32)
# Where a numpy array keeps these, in words from the start of its Python object.
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // 8 + at for at in (0, 2, 3))


def main() -> None:
    """Answers each kernel on the standard input with its object file, until the input ends."""
    gc.set_threshold(1_000_000)
    typeof_impl.register(Marked)(_type_of)
    for step in ("_optimize_functions", "_optimize_final_module", "_finalize_specific"):
        setattr(codegen.JITCodeLibrary, step, lambda *_: None)
    codegen.JITCPUCodegen.set_env = lambda *_: None
    # No kernel counts from an array's end, and allowing for that slows every access.
    arrayobj.fix_integer_index = lambda context, builder, kind, index, _: context.cast(
        builder, index, kind, types.intp if kind.signed else types.uintp
    )
    questions: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=[take_standard_input(), questions], daemon=True).start()
    with os.fdopen(take_stream(1, 2), "wb") as answers:
        while True:
            kernel, signature, digest = pickle.loads(questions.get())
            # The kernel came by name, and its code would be kept under the parent's digest.
            if digest != digest_of(kernel, signature):
                sys.exit("Its source has changed since it was imported. Restart Python.")
            pickle.dump(object_file(kernel, signature), answers)
            answers.flush()


def _listen(descriptor: int, questions: SimpleQueue[bytes]) -> None:
    """Once the parent has gone, even the kernel in hand is of no use."""
    with os.fdopen(descriptor, "rb") as stream, suppress(EOFError, pickle.UnpicklingError):
        while True:
            questions.put(pickle.load(stream))
    os._exit(0)


def _type_of(kernel: Marked, _: object) -> Any:
    """numba asks for this where one kernel calls another."""
    return types.Dispatcher(dispatcher_of(kernel))


@cache
def dispatcher_of(kernel: Marked) -> Any:
    # Kernels allocate nothing, so they can do without numba's reference counting.
    options = {"error_model": "numpy", "_nrt": False}
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    dispatcher = numba.njit(forceinline=kernel.inlined, **options, **wrappers)(kernel.function)
    # numba would translate a helper once more for each constant that it is given.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, named: template(
        [*map(types.unliteral, args)], named
    )
    return dispatcher


def object_file(kernel: Marked, signature: tuple[Any, ...]) -> bytes:
    parts = iter(signature)
    arguments = tuple(_numba_type(first, parts) for first in parts)
    dispatcher = dispatcher_of(kernel)
    dispatcher.compile(arguments)
    compiled = dispatcher.overloads[arguments]
    module = llvm.parse_assembly(str(_entry(compiled)))
    module.link_in(compiled.library._final_module, preserve=True)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != "entry":
            value.linkage = "internal"

    machine = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), opt=2, jit=True
    )
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    # Over a few dimensions or lanes, vectors cost more than they save.
    tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    needed = [each.name for each in module.functions if each.is_declaration]
    if foreign := [name for name in needed if name.startswith(("numba", "NRT", "Py"))]:
        raise TypeError(f"{kernel.function.__name__} needs numba's runtime for {foreign}.")
    return bytes(machine.emit_object(module))


def _numba_type(first: Any, parts: Iterator[Any]) -> Any:
    """The next type of a signature, as `native.flatten` spells it."""
    if isinstance(first, np.dtype):
        return types.Array(numba.from_dtype(first), next(parts), "C" if next(parts) else "A")
    if issubclass(first, tuple):
        members = [_numba_type(next(parts), parts) for _ in range(next(parts))]
        return types.BaseTuple.from_types(members, None if first is tuple else first)
    return numba.typeof(first())


def _entry(compiled: Any) -> ir.Module:
    """Takes the arguments' words, and writes the results over them. Returns how many, or -1."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module("entry")
    entry = ir.Function(module, ir.FunctionType(_STATUS, [_WORD.as_pointer()]), "entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    words = (builder.load(builder.gep(entry.args[0], [_WORD(at)])) for at in range(1 << 16))
    status, result = context.call_conv.call_function(
        builder,
        context.declare_function(module, compiled.fndesc),
        signature.return_type,
        signature.args,
        [_argument(each, words, context, builder) for each in signature.args],
    )
    results = [] if signature.return_type == types.none else [(result, signature.return_type)]
    if isinstance(signature.return_type, types.BaseTuple):
        values = cgutils.unpack_tuple(builder, result)
        results = [*zip(values, signature.return_type, strict=True)]
    for at, (value, kind) in enumerate(results):
        word = builder.gep(entry.args[0], [_WORD(at)])
        builder.store(context.cast(builder, value, kind, types.int64), word)
    builder.ret(builder.select(status.is_error, _STATUS(-1), _STATUS(len(results))))
    return module


def _argument(kind: Any, words: Iterator[ir.Value], context: Any, builder: ir.IRBuilder) -> Any:
    def word(address: ir.Value, at: int) -> ir.Value:
        return builder.load(builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [_WORD(at)]))

    if isinstance(kind, types.BaseTuple):
        members = [_argument(each, words, context, builder) for each in kind]
        return context.make_tuple(builder, kind, members)
    given = next(words)
    if kind == types.float64:
        return builder.bitcast(given, ir.DoubleType())
    if not isinstance(kind, types.Array):
        return builder.trunc(given, ir.IntType(1)) if kind == types.boolean else given
    array = context.make_array(kind)(context, builder)
    shape, strides = (
        [word(word(given, field), axis) for axis in range(kind.ndim)]
        for field in (_SHAPE, _STRIDES)
    )
    data = builder.inttoptr(word(given, _DATA), array.data.type)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    return arrayobj.populate_array(array, data, shape, strides, size, None)._getvalue()
