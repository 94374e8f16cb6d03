"""Runs a built pipeline with tracing on, and writes its notes into the trace."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from pathlib import Path

import halide as hl

from harness import wording
from harness.compiler import hooks
from harness.compiler.targets import with_tracing
from harness.errors import TooHeavy
from harness.jobs.counting import MemoizedMemory, notes_of
from harness.jobs.kinds import Arrays, TraceJob
from harness.jobs.realize import Runner
from harness.jobs.workbench import Workbench
from harness.sources.buffers import bind_buffers, mostly_nan
from harness.sources.building import Built
from harness.sources.layouts import guessed_values, layouts_of
from harness.subject.counts import count
from harness.subject.rewrites.probes import choose_probes
from harness.trace.notes import RemarkNote, as_tags

_MOST_EVENTS_PER_SECOND = 30_000_000
_LEAST_EVENT_BYTES, _LEAST_VALUE_BYTES = 28, 5


def trace(job: TraceJob, bench: Workbench) -> Arrays:
    built = bench.build()
    _refuse_the_hopeless(job, built, bench.targets.compiled_for)
    pipe, spilled = Path(f"/dev/fd/{bench.output}"), bench.folder / "trace"
    if job.request.encoding == "binary":
        os.environ["HL_TRACE_FILE"] = str(pipe if pipe.exists() else spilled)
    try:
        _run_traced(job, built, bench)
    finally:
        if spilled.exists():  # Where there is no /dev/fd, as on Windows.
            with spilled.open("rb") as file, os.fdopen(bench.output, "wb") as output:
                shutil.copyfileobj(file, output)
    return Runner(built, bench).outputs() if job.keep_outputs else {}


def _refuse_the_hopeless(job: TraceJob, built: Built, target: hl.Target) -> None:
    subject, limits = built.subject, job.request.limits
    counts = count(subject.lowered(target), subject.funcs, guessed_values(built))
    events = counts.serial_accesses + counts.parallel_accesses
    values = counts.work if counts.known else events
    opening = f"At {wording.shape(built.size)} the run loads and stores {values:,} values"
    if job.most_values and counts.work > job.most_values:
        raise TooHeavy(f"{opening}.")
    if _LEAST_EVENT_BYTES * events + _LEAST_VALUE_BYTES * values > limits.trace_bytes:
        raise TooHeavy(f"{opening}. {limits.too_many_bytes()}")
    if events > _MOST_EVENTS_PER_SECOND * limits.running_seconds:
        raise TooHeavy(
            f"{opening}, which cannot be traced in {limits.running_seconds:g} seconds. "
            "Trace a smaller size, or raise the limit with --timeout."
        )


def _run_traced(job: TraceJob, built: Built, bench: Workbench) -> None:
    """Text events go to the bench's output. Binary ones go where HL_TRACE_FILE says."""
    target, descriptor = bench.targets.compiled_for, bench.output
    subject, traced_target = built.subject, with_tracing(target)
    probes = choose_probes(subject.funcs, subject.lowered(target).guarded(), job.probe_inlined)
    pipeline = subject.traced(probes)
    outputs = bind_buffers(built, pipeline, traced_target)
    known = notes_of(built, job.variant.name, bench, layouts_of(subject, outputs))
    found, notes = hooks.find_hooks(), known.all
    known.run.hooked, known.run.sampled = found is not None, built.supply.sampled
    memoized = MemoizedMemory(subject.funcs, known.memory, found)
    buffers = [buffer for _, buffer in outputs]
    bench.enter("running")
    if found:
        with found.run(subject.pipeline.output_names[0], notes, descriptor) as closing:
            pipeline.realize(buffers, traced_target)
            closing += [*memoized.notes(), *map(RemarkNote, mostly_nan(built, outputs))]
        return
    # Without hooks, Halide prints text events through sys.stdout, along with hl.print.
    in_text = "HL_TRACE_FILE" not in os.environ
    with contextlib.redirect_stdout(
        os.fdopen(descriptor, "w", 1, "utf-8", closefd=False) if in_text else sys.stdout
    ):
        tags = [tag for note in notes for tag in as_tags(note)]
        subject.traced(probes, tags).realize(buffers, traced_target)
