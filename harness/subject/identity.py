"""Digests of a pipeline that no renaming moves: as it is written, and as Halide lowers it."""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import tempfile
from collections.abc import Mapping
from functools import reduce
from pathlib import Path

import halide as hl

from harness.compiler.nodes import blank_pipeline
from harness.compiler.schema import Node, decode, encode
from harness.schedule.names import plain_name
from harness.subject.portable import VALUE, PortablePipeline, pack
from harness.subject.rewrites.canonical import CanonicalNames
from harness.subject.rewrites.devices import with_serial_gpu_loops, without_hexagon
from harness.subject.subject import Subject, parameters_of
from harness.subject.unpacking import unpack

# The names of loops, and those that have a number from one of Halide's counters.
_NUMBERED = re.compile(
    r"(?<![\w$.])(?:[\w.]*(?:\$|v\d{4}|inlined|_\d)|[a-z]\d+\b)[\w$.]*(?![\w$.(])"
)
_USUAL_DIGITS = 5  # Few pipelines take 90,000 temporaries.
_FLOAT = re.compile(r"\d\.\d{6}")
_EXACT_FLOAT = re.compile(r"(?<= )(?:0x[0-9A-FHR]+|-?\d\.\d+e[-+]\d+)")


def digest_of(*parts: object) -> str:
    """Of Nodes, bytes, lists, and whatever has an exact `repr`."""
    found, waiting = hashlib.sha256(), [*parts]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Node):
            waiting += [*part.fields().values(), part.kind]
        elif isinstance(part, list | tuple):
            waiting += [*part, len(part)]
        else:
            found.update(part if isinstance(part, bytes) else f"{part!r} ".encode())
    return found.hexdigest()[:32]


class Identity:
    def __init__(self, subject: Subject, input_numbers: Mapping[str, int]) -> None:
        names = self.names = CanonicalNames(subject.pipeline, input_numbers)
        packed = pack(subject.written, encode(blank_pipeline()))
        self._pipeline = names.pipeline()
        self._carrier = names.renamed(decode(packed.expressions))
        self._facts = [fact._replace(parameter=names.buffer(fact[0])) for fact in packed.facts]
        self._bound = sorted((names.buffer(name), each) for name, each in packed.inputs.items())
        self._alignments = {names.buffer(name): n for name, n in packed.alignments.items()}
        self._buffers: dict[str, hl.Parameter] = {
            names.buffer(n): subject.parameters.get(n) for n in packed.alignments
        }
        """None stands for one that only a constraint names."""
        buffers = (each for each in subject.inputs.values() if each.is_buffer())
        self._memory = {names.buffer(each.name()): each.memory_type() for each in buffers}

    def written(self) -> str:
        """All that lowering reads. Where this is the same, so is the lowered code."""
        layouts = sorted(self._alignments.items()), sorted(self._memory.items())
        return digest_of(self._pipeline, self._stated(as_input=False), layouts)

    def inputs(self) -> str:
        return digest_of(self._stated(as_input=True), self._bound)

    def take_buffers_of(self, other: Identity) -> bool:
        """Bind its inputs as the other's are, if nothing else tells the two apart. A Buffer that
        is embedded cannot be bound anew, and may have been written to.
        """
        seen = {
            digest_of(
                each.written(), each._stated(as_input=True), *map(plain_name, each.names.inputs)
            )
            for each in (self, other)
        }
        if len(seen) > 1 or self._pipeline.buffers or None in self._buffers.values():
            return False
        for name, parameter in self._buffers.items():
            parameter.set_buffer(other._buffers[name].buffer())
        return True

    def _stated(self, as_input: bool) -> list[object]:
        """A parameter's value and estimates are inputs, and its constraints are code."""
        pairs = zip(self._facts, self._carrier.requirements, strict=True)
        return [
            (fact, requirement.condition.a)
            for fact, requirement in sorted(pairs, key=lambda pair: str(pair[0]))
            if as_input == (fact.what == VALUE or fact.what.endswith("estimate"))
        ]

    def lowered(self, target: hl.Target) -> str:
        """The statement has no Buffer's contents, and only six decimals of a float. LLVM's code
        has those whole, but for what runs on a device.
        """
        module, floats = self._module(self._pipeline, target), []
        text = _emitted(module, hl.OutputFileType.conceptual_stmt)
        if _FLOAT.search(text):
            if target.has_gpu_feature() or target.has_feature(hl.TargetFeature.HVX):
                on_the_cpu = without_hexagon(with_serial_gpu_loops(self._pipeline))
                module = self._module(on_the_cpu, hl.Target("x86-64-linux"))
            floats = _EXACT_FLOAT.findall(_emitted(module, hl.OutputFileType.llvm_assembly))
        numbers: dict[str, str] = {}
        text = _NUMBERED.sub(lambda name: numbers.setdefault(name[0], f"${len(numbers)}"), text)
        return digest_of(text, floats, self._pipeline.buffers, self._pipeline.output_names)

    def _module(self, canonical: Node, target: hl.Target) -> hl.Module:
        """Halide sorts operands by name, and t99 after t100. Their order is the same whatever the
        process did before only if all its temporaries have as many digits.
        """
        packed = PortablePipeline(encode(canonical), expressions=encode(self._carrier))
        packed.facts, packed.alignments = self._facts, self._alignments
        pipeline, _ = unpack(packed)
        for name, parameter in parameters_of(pipeline).items():
            if name in self._memory:
                parameter.store_in(self._memory[name])
        while (digits := _digits_of_a_temporary()) < _USUAL_DIGITS:
            pass
        with contextlib.redirect_stdout(io.StringIO()):  # Its warnings have no name of the user's.
            bare = target.with_feature(hl.TargetFeature.NoRuntime)
            module = pipeline.compile_to_module(pipeline.infer_arguments(), "pipeline", bare)
        return module if _digits_of_a_temporary() == digits else self._module(canonical, target)


def _emitted(module: hl.Module, kind: hl.OutputFileType) -> str:
    with tempfile.TemporaryDirectory() as folder:
        module.compile({kind: str(Path(folder, "code"))})
        return Path(folder, "code").read_text(encoding="utf-8", errors="replace")


def _digits_of_a_temporary() -> int:
    """Defining a Func takes the next one for each common subexpression."""
    func, x = hl.Func(), hl.Var("x")
    func[x] = reduce(lambda value, _: hl.min(value, value), range(10), hl.Expr(x))
    return max(map(len, re.findall(r"let t(\d+)", repr(func.value()))))
