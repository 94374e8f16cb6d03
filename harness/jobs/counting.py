"""Says what is known of a run before it starts, from its schedule and its compiled code."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import halide as hl

from harness import wording
from harness.compiler.expressions import Scope
from harness.compiler.hooks import Hooks
from harness.compiler.lowered import loop_nest
from harness.compiler.machine_code import machine_code
from harness.compiler.targets import gpu_api
from harness.jobs.kinds import Counted, CountJob, MachineCodeJob
from harness.jobs.workbench import Workbench
from harness.schedule.counts import CountsNote, Coverage, Region
from harness.schedule.machine_code import MachineCode
from harness.schedule.model import Model, ScheduledFunc
from harness.schedule.names import plain_names
from harness.sources.buffers import check_output
from harness.sources.building import Built
from harness.sources.layouts import planned_layouts, values_of
from harness.sources.places import note_lines, strays
from harness.sources.plans import outline_of
from harness.sources.shapes import output_extents
from harness.sources.sizes import least_size, rounded_down, traceable_part
from harness.subject.allocations import plan_memory
from harness.subject.counts import count
from harness.subject.coverage import cover
from harness.subject.kernels import read_kernels
from harness.subject.rewrites.heap import on_the_heap
from harness.subject.schedule_reading import read_schedule
from harness.subject.subject import Subject, output_parameters
from harness.trace.notes import BufferNote, CodeNote, MemoryNote, RemarkNote, RunNote

_LONGEST_STATEMENT = 400_000


class Notes(NamedTuple):
    run: RunNote
    memory: MemoryNote
    counts: CountsNote
    coverage: dict[str, Coverage]
    all: list[Model]


def count_whole(job: CountJob, bench: Workbench) -> Counted:
    built = bench.build()
    if (allowed := rounded_down(built, built.size)) != built.size:
        for output, extents in output_extents(built, allowed).items():
            check_output(built, output, BufferNote(output, [0] * len(extents), extents, []))
    layouts = planned_layouts(built)
    for func, layout in _output_layouts(built, layouts):  # Its constraints may make it larger.
        check_output(built, func, layout)
    notes = notes_of(built, job.variant.name, bench, layouts, whole=True)
    if enlarged := _enlarged_outputs(built, layouts, notes.coverage):
        layouts = planned_layouts(built, enlarged)
        notes = notes_of(built, job.variant.name, bench, layouts, whole=True)
    MemoizedMemory(built.subject.funcs, notes.memory, None)  # Only a run shows what a cache holds.
    part = traceable_part(built, notes.counts)
    least = least_size(built)
    return Counted(built.size, part, least, notes.all, notes.counts, notes.coverage, enlarged)


def _output_layouts(built: Built, layouts: list[BufferNote]) -> list[tuple[str, BufferNote]]:
    """Each output Buffer's Func and layout."""
    planned, outputs = {each.name: each for each in layouts}, built.subject.untraced.outputs()
    return [
        (func.name(), planned[each.name()]) for func in outputs for each in func.output_buffers()
    ]


def _enlarged_outputs(
    built: Built, layouts: list[BufferNote], coverage: dict[str, Coverage]
) -> dict[int, Region]:
    """A run's bounds query grows an output that is stored beyond its edge, with a remark."""
    enlarged = {}
    for place, (func, layout) in enumerate(_output_layouts(built, layouts)):
        if func not in coverage or not (bounds := coverage[func].bounds):
            continue
        mins, extents = [], []
        for start, extent, (low, high) in zip(layout.mins, layout.extents, bounds, strict=True):
            mins.append(min(start, low))
            extents.append(max(start + extent, high + 1) - mins[-1])
        if extents != layout.extents:
            enlarged[place] = mins, extents
            check_output(built, func, BufferNote(layout.name, mins, extents, []))
    return enlarged


def read_machine_code(job: MachineCodeJob, bench: Workbench) -> MachineCode | None:
    built, host = bench.build(), bench.targets.compiled_for
    subject = built.subject
    if subject.for_gpu:
        return None
    lowered, enlarged = subject.lowered(host), job.enlarged
    if enlarged is None:
        asked = planned_layouts(built)
        coverage = cover(subject, host, values_of(subject, asked), whole=True)
        enlarged = _enlarged_outputs(built, asked, coverage)
    values = values_of(subject, planned_layouts(built, enlarged))
    code = machine_code(subject.written, built.target, lowered, values, subject.pipeline.buffers)
    return code and replace(code, funcs={built.names.shown(f): c for f, c in code.funcs.items()})


def notes_of(
    built: Built, schedule: str, bench: Workbench, layouts: list[BufferNote], whole: bool = False
) -> Notes:
    subject, target, algorithm = built.subject, bench.targets.compiled_for, bench.algorithm
    assert algorithm is not None
    on_gpu, lowered = built.lowered_for_gpu(), subject.lowered(target)
    values = values_of(subject, layouts)
    run = RunNote(algorithm.name, schedule, [*built.size], cache_bytes=algorithm.cache)
    run.names, run.directives = built.names, read_schedule(subject.pipeline)
    run.outline = [*outline_of(subject)]
    run.strays = strays(subject.pipeline.func_names, built.variables, built.observed)
    note_lines(subject.funcs, built.observed.calls)
    if on_gpu:
        given = subject.parameters | output_parameters(subject.written)
        aligned = {name: each.host_alignment() for name, each in given.items() if each.is_buffer()}
        run.gpu = read_kernels(on_gpu, subject.funcs, values, gpu_api(built.gpu_target), aligned)
    memory, counts = _memory(subject, target, values), count(lowered, subject.funcs, values)
    coverage = cover(subject, target, values, whole)
    for func in (func for func in subject.funcs if func.inlined and coverage[func.name].known):
        counts.calls[func.name] = coverage[func.name].stage_values[0] * len(func.types)
    text = (on_gpu or lowered).text
    if len(text) > _LONGEST_STATEMENT:
        text = f"{text[:_LONGEST_STATEMENT]}\n... (cut)"
    nest = loop_nest(subject.written).replace("<Default_GPU>", "")
    source = "\n".join(line.text for line in built.listing)
    unskipped = [] if whole else _unskipped(subject.funcs, counts)
    notes: list[Model] = [
        *(run, *subject.funcs, *_named_as_funcs(subject, layouts), memory, counts),
        CodeNote(built.caption, source, nest, text, built.listing),
        *map(RemarkNote, [*built.remarks, *_races(subject.funcs), *unskipped]),
    ]
    return Notes(run, memory, counts, coverage, notes)


def _named_as_funcs(subject: Subject, layouts: Sequence[BufferNote]) -> list[BufferNote]:
    """A Tuple has a Buffer for each element, all of one layout."""
    names = {func.name for func in subject.funcs}
    renamed = (
        BufferNote(each.name.removesuffix(".0"), each.mins, each.extents, each.strides)
        for each in layouts
    )
    return [each for each in renamed if each.name in names]


def _memory(subject: Subject, target: hl.Target, values: Scope) -> MemoryNote:
    memory = plan_memory(subject.lowered(target), subject.funcs, values)
    # Halide multiplies out the extents of a small stack allocation. On the heap they stay apart.
    stacked = {name: each for name, each in memory.funcs.items() if each.stack_bytes}
    if hidden := {name for name, each in stacked.items() if len(each.extents) <= 1}:
        moved = subject.lower(subject.runnable(on_the_heap(subject.pipeline, hidden)), target)
        for name, apart in plan_memory(moved, subject.funcs, values).funcs.items():
            if name in hidden and (apart.lanes > 1 or not stacked[name].extents):
                stacked[name].extents, stacked[name].lanes = apart.extents, apart.lanes
    return memory


def _races(funcs: Sequence[ScheduledFunc]) -> list[str]:
    racing = [*plain_names(func.name for func in funcs if func.races).values()]
    remark = (
        f"{wording.listing(racing)} allows race conditions. "
        "A trace has one thread, and a race that it hides may strike on any other run."
    )
    return [remark] if racing else []


def _unskipped(funcs: Sequence[ScheduledFunc], counts: CountsNote) -> list[str]:
    skipped = {name for name, each in counts.funcs.items() if each.skipped_by_data}
    names = [*plain_names(f.name for f in funcs if f.name in skipped and not f.memoized).values()]
    remark = (
        f"Halide skips {wording.listing(names)} where a loaded value says that it is not wanted. "
        "Tracing that load stops the skipping, so these counts are the most that it can take."
    )
    return [remark] if names else []


class MemoizedMemory:
    """Takes the heap's figures out of a note until the run has given them.

    No statement tells which lookups hit, or what the cache evicts, so this watches the allocator.
    """

    def __init__(
        self, funcs: Sequence[ScheduledFunc], note: MemoryNote, hooks: Hooks | None
    ) -> None:
        self._note = note
        self._funcs = {
            func.name: func for func in funcs if func.memoized and func.name in note.funcs
        }
        self._largest = {name: note.funcs[name].heap_bytes or 0 for name in self._funcs}
        self._beside_heap = (note.total_bytes or 0) - (note.heap_bytes or 0)
        self._blocks: dict[int, tuple[int, str]] = {}
        self._sizes: defaultdict[str, list[int]] = defaultdict(list)
        self._held, self._count = Counter[str](), Counter[str]()
        self._peaks: dict[str, tuple[int, int]] = defaultdict(lambda: (0, 0))
        for name in self._funcs:
            note.heap_bytes = note.total_bytes = None
            note.funcs[name].heap_bytes = note.funcs[name].heap_allocations = None
        if self._funcs and hooks:
            hooks.watch_allocator(self._allocated, self._freed)

    def _allocated(self, address: int, size: int, realizing: str) -> None:
        owner = realizing if realizing in self._funcs else ""
        self._blocks[address] = size, owner
        if owner:
            self._sizes[owner].append(size)
        for key in {owner, ""}:
            self._held[key] += size
            self._count[key] += 1
            self._peaks[key] = max(self._peaks[key], (self._held[key], self._count[key]))

    def _freed(self, address: int) -> None:
        if address not in self._blocks:
            return
        size, owner = self._blocks.pop(address)
        for key in {owner, ""}:
            self._held[key] -= size
            self._count[key] -= 1

    def notes(self) -> list[MemoryNote]:
        """The note again, with what the run showed. The total includes the cache's records."""
        for name, func in self._funcs.items():
            sizes, elements = self._sizes[name], len(func.types)
            realizations = [sum(sizes[at : at + elements]) for at in range(0, len(sizes), elements)]
            # The cache puts a header of one size before each block.
            header = (max(realizations, default=0) - self._largest[name]) // elements
            held, blocks = self._peaks[name]
            self._note.funcs[name].heap_bytes = held - blocks * header
            self._note.funcs[name].heap_allocations = len(sizes)
            self._note.heap_bytes = self._peaks[""][0]
            self._note.total_bytes = self._note.heap_bytes + self._beside_heap
        return [self._note] if self._funcs else []
