"""Gathers the notes that go into a run's trace."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import halide as hl

from harness import wording
from harness.errors import PipelineFailed
from harness.subject import lowered
from harness.subject.pasting import Definitions, note_inlining
from harness.subject.structure import Structure, read_structure
from harness.subject.targets import without_tracing
from harness.trace.notes import BufferNote, CodeNote, Note, RunNote, as_tags
from harness.workers.hooks import Hooks

_LONGEST_STATEMENT = 400_000

GPU_MESSAGE = (
    "Halide cannot trace a GPU schedule. To see its order of work, write the same tiling for the "
    "CPU: tile() for gpu_tile(), parallel() over the blocks and vectorize() over the threads."
)


def all_funcs(pipeline: hl.Pipeline) -> list[hl.Func]:
    """Inlined Funcs too, but no `in_()` wrappers."""
    funcs: list[hl.Func] = []
    while True:
        try:
            funcs.append(pipeline.get_func(len(funcs)))
        except hl.HalideError:
            return funcs


def buffer_note(name: str, buffer: hl.Buffer) -> BufferNote:
    dimensions = [buffer.dim(index) for index in range(buffer.dimensions())]
    return BufferNote(
        name,
        [dimension.min() for dimension in dimensions],
        [dimension.extent() for dimension in dimensions],
        [dimension.stride() for dimension in dimensions],
    )


def enlargement(name: str, asked: list[int], buffer: hl.Buffer) -> str | None:
    """A remark, if a bounds query has made an output larger than was asked for."""
    given = buffer_note(name, buffer)
    if given.extents == asked and not any(given.mins):
        return None
    start = f" starting at {wording.point('', given.mins)}" if any(given.mins) else ""
    verb = "enlarged" if math.prod(given.extents) > math.prod(asked) else "changed"
    return (
        f"Halide {verb} {name} from {wording.shape(asked)} to {wording.shape(given.extents)}"
        f"{start} to fit the schedule. The figures are of all that it computed."
    )


@dataclass
class Description:
    """A scheduled pipeline, as its trace will describe it."""

    outputs: list[hl.Func]
    structure: Structure
    run: RunNote
    code: CodeNote

    @property
    def output_names(self) -> list[str]:
        """For each output Buffer, its Func's name."""
        return [output.name() for output in self.outputs for _ in output.types()]

    def bound_inputs(self) -> list[Note]:
        """Where the inputs lie in memory, as they are bound now."""
        parameters = self.structure.parameters
        return [
            *self.structure.buffers,
            *(
                buffer_note(note.name, parameters[note.name].buffer())
                for note in self.structure.funcs
                if note.role == "input"
                and note.name in parameters
                and parameters[note.name].buffer().defined()
            ),
        ]

    def prepare(self, hooks: Hooks | None) -> None:
        """Call before compiling. Without hooks, the notes can only go in as the output's tags."""
        self.run.hooked = hooks is not None
        if hooks is None:
            notes: list[Note] = [self.run, *self.structure.funcs, self.code]
            for note in notes:
                for tag in as_tags(note):
                    self.outputs[0].add_trace_tag(tag)

    @contextmanager
    def running(self, hooks: Hooks | None) -> Iterator[list[Note]]:
        """Surround one run. Yields the notes that will close it, to add to."""
        if hooks is None:
            yield []
            return
        with hooks.run(self.outputs[0].name(), [self.run, *self.structure.funcs]) as closing:
            closing += [self.code, *self.bound_inputs()]
            yield closing


def describe(
    pipeline: hl.Pipeline, target: hl.Target, run: RunNote, written: Definitions | None = None
) -> Description:
    structure = read_structure(pipeline, written)
    if structure.uses_gpu:
        raise PipelineFailed(GPU_MESSAGE)
    stored = [note for note in structure.funcs if note.role != "input" and not note.inlined]
    note_inlining(structure.definitions, stored)
    target = without_tracing(target)
    statement = lowered.lowered_statement(pipeline, target)
    allocations = lowered.find_allocations(statement)
    for note in structure.funcs:
        lowered.note_allocations(note, allocations)
    _uncover_folds(pipeline, target, structure)
    if len(statement) > _LONGEST_STATEMENT:
        statement = f"{statement[:_LONGEST_STATEMENT]}\n... (cut)"
    code = CodeNote(loop_nest=lowered.loop_nest(pipeline), lowered=statement)
    return Description(pipeline.outputs(), structure, run, code)


def _uncover_folds(pipeline: hl.Pipeline, target: hl.Target, structure: Structure) -> None:
    """Halide multiplies out the extents of a small stack allocation, which hides its folds.
    On the heap it leaves them apart, so lower the pipeline once more with those Funcs there.
    """
    hidden = {
        note.name: note
        for note in structure.funcs
        if note.stack_bytes and note.args and not note.allocated_extents
    }
    moved = [func for func in all_funcs(pipeline) if func.name() in hidden] if hidden else []
    if not moved:
        return
    try:
        for func in moved:
            func.store_in(hl.MemoryType.Heap)
        allocations = lowered.find_allocations(lowered.lowered_statement(pipeline, target))
    finally:
        for func in moved:
            func.store_in(structure.memory_types[func.name()])
    for name, note in hidden.items():
        lowered.note_extents(note, [each for each in allocations if each.func == name])
