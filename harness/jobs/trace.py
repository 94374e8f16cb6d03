"""Runs a built pipeline with tracing on, and writes its notes into the trace."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import halide as hl

from harness import wording
from harness.compiler import hooks, tree
from harness.compiler.expressions import Scope
from harness.compiler.lowered import Lowered, loop_nest
from harness.compiler.targets import gpu_api, with_tracing
from harness.jobs.kinds import Arrays, TraceJob
from harness.jobs.memoized import MemoizedMemory
from harness.jobs.realize import Runner
from harness.jobs.workbench import Workbench
from harness.schedule.model import Model, ScheduledFunc
from harness.schedule.names import plain_names
from harness.sources.buffers import bind_buffers, layouts_of, values_of
from harness.sources.building import Built
from harness.sources.other_machines import gpu_target, lowered_for_gpu
from harness.sources.places import note_lines, strays
from harness.subject.allocations import plan_memory
from harness.subject.counts import count
from harness.subject.kernels import read_kernels
from harness.subject.rewrites.heap import on_the_heap
from harness.subject.rewrites.probes import choose_probes
from harness.subject.schedule_reading import read_schedule
from harness.subject.subject import Subject, output_parameters
from harness.trace.notes import BufferNote, CodeNote, MemoryNote, RemarkNote, RunNote, as_tags

_LONGEST_STATEMENT = 400_000


def trace(job: TraceJob, bench: Workbench) -> Arrays:
    built, algorithm = bench.build(), bench.algorithm
    assert algorithm is not None
    run = RunNote(algorithm.name, job.variant.name, [*built.size], cache_bytes=algorithm.cache)
    pipe, spilled = Path(f"/dev/fd/{bench.output}"), bench.folder / "trace"
    if job.binary or job.request.encoding == "binary":
        os.environ["HL_TRACE_FILE"] = str(pipe if pipe.exists() else spilled)
    try:
        _run_traced(built, bench, run, job.probe_inlined)
    finally:
        if spilled.exists():  # Where there is no /dev/fd, as on Windows.
            with spilled.open("rb") as file, os.fdopen(bench.output, "wb") as output:
                shutil.copyfileobj(file, output)
    return Runner(built, bench).outputs() if job.keep_outputs else {}


def _run_traced(built: Built, bench: Workbench, run: RunNote, probe_inlined: bool) -> None:
    """Text events go to the bench's output. Binary ones go where HL_TRACE_FILE says."""
    target, descriptor = bench.targets.compiled_for, bench.output
    subject, traced_target = built.subject, with_tracing(target)
    on_gpu, lowered = lowered_for_gpu(built), subject.lowered(target)
    probes = choose_probes(subject.funcs, lowered.guarded(), probe_inlined)
    pipeline = subject.traced(probes)
    outputs = bind_buffers(built, pipeline, traced_target)
    layouts = layouts_of(subject, outputs)
    values = values_of(subject, layouts)
    memory, counts = _memory(subject, lowered, target, values), count(lowered, values)
    if on_gpu:
        given = subject.parameters | output_parameters(subject.written)
        aligned = {name: each.host_alignment() for name, each in given.items() if each.is_buffer()}
        run.gpu = read_kernels(on_gpu, subject.funcs, values, gpu_api(gpu_target(built)), aligned)
    for func in subject.funcs:
        func.unrolled = counts.unrolled.get(func.name, (0, None))[1]
    _note_reduced_lanes(subject.funcs, lowered)
    note_lines(subject.funcs, built.observed.calls)
    run.names, run.directives = built.names, read_schedule(subject.pipeline)
    run.strays = strays(subject.pipeline.func_names, built.variables, built.observed)

    skipped = [f for f in subject.funcs if f.name in counts.skipped_by_data]

    found = hooks.find_hooks()
    run.hooked = found is not None
    memoized = MemoizedMemory(subject.funcs, memory, found)
    text = (on_gpu or lowered).text
    if len(text) > _LONGEST_STATEMENT:
        text = f"{text[:_LONGEST_STATEMENT]}\n... (cut)"
    nest = loop_nest(subject.written).replace("<Default_GPU>", "")
    source = "\n".join(line.text for line in built.listing)
    notes: list[Model] = [
        *(run, *subject.funcs, *_named_as_funcs(subject, layouts), memory),
        CodeNote(built.caption, source, nest, text, built.listing),
        *map(RemarkNote, [*built.remarks, *_races(subject.funcs), *_unskipped(skipped)]),
    ]
    buffers = [buffer for _, buffer in outputs]
    bench.enter("running")
    if found:
        with found.run(subject.pipeline.output_names[0], notes, descriptor) as closing:
            pipeline.realize(buffers, traced_target)
            closing += memoized.notes()
        return
    # Without hooks, Halide prints text events through sys.stdout, along with hl.print.
    in_text = "HL_TRACE_FILE" not in os.environ
    with contextlib.redirect_stdout(
        os.fdopen(descriptor, "w", 1, "utf-8", closefd=False) if in_text else sys.stdout
    ):
        tags = [tag for note in notes for tag in as_tags(note)]
        subject.traced(probes, tags).realize(buffers, traced_target)


def _named_as_funcs(subject: Subject, layouts: Sequence[BufferNote]) -> list[BufferNote]:
    """A Tuple has a Buffer for each element, all of one layout."""
    names = {func.name for func in subject.funcs}
    renamed = (
        BufferNote(each.name.removesuffix(".0"), each.mins, each.extents, each.strides)
        for each in layouts
    )
    return [each for each in renamed if each.name in names]


def _memory(subject: Subject, lowered: Lowered, target: hl.Target, values: Scope) -> MemoryNote:
    memory = plan_memory(lowered, subject.funcs, values)
    # Halide multiplies out the extents of a small stack allocation. On the heap they stay apart.
    stacked = {name: each for name, each in memory.funcs.items() if each.stack_bytes}
    if hidden := {name for name, each in stacked.items() if len(each.extents) <= 1}:
        moved = subject.lower(subject.runnable(on_the_heap(subject.pipeline, hidden)), target)
        for name, apart in plan_memory(moved, subject.funcs, values).funcs.items():
            if name in hidden and (apart.lanes > 1 or not stacked[name].extents):
                stacked[name].extents, stacked[name].lanes = apart.extents, apart.lanes
    return memory


def _note_reduced_lanes(funcs: Sequence[ScheduledFunc], lowered: Lowered) -> None:
    parts = (p for each in lowered.root.walk() for e in each.expressions for p in e.walk())
    reduces = any(isinstance(p, tree.Call) and p.name.startswith("vector_reduce") for p in parts)
    for func in funcs:
        for stage in (stage for stage in func.stages if stage.atomic):
            vectors = [loop for loop in stage.loops if loop.kind == "vectorized"]
            if reduces and any(loop.reduces for loop in vectors):
                stage.reduced_lanes = math.prod(loop.extent for loop in vectors)


def _races(funcs: Sequence[ScheduledFunc]) -> list[str]:
    racing = [*plain_names(func.name for func in funcs if func.races).values()]
    remark = (
        f"{wording.listing(racing)} allows race conditions. "
        "A trace has one thread, and a race that it hides may strike on any other run."
    )
    return [remark] if racing else []


def _unskipped(funcs: Sequence[ScheduledFunc]) -> list[str]:
    names = [*plain_names(func.name for func in funcs if not func.memoized).values()]
    remark = (
        f"Halide skips {wording.listing(names)} where a loaded value says that it is not wanted. "
        "Tracing that load stops the skipping, so these counts are the most that it can take."
    )
    return [remark] if names else []
