"""Counts a variant's figures at the real size, as its trace goes by."""

from __future__ import annotations

import ctypes
import io
import platform
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.errors import BadInput, HarnessError, PipelineFailed, PipelineStopped
from harness.jobs.kinds import MachineCodeJob, TraceJob
from harness.runs.run import Run
from harness.runs.sizes import Size, real_sizes
from harness.runs.tracing import OnProgress
from harness.spec.origin import VariantRef
from harness.spec.request import Request, Setup
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.figures import Figures


def add_real_figures(workers: Workers, run: Run, request: Request, on_progress: OnProgress) -> None:
    """Set the run's `real`, or its `error` if it fails at that size."""
    if run.error:
        return
    (result,) = measure_real(workers, [run.variant], request, on_progress)
    if isinstance(result, HarnessError):
        run.error = type(result)(f"At the real size: {result}")
    else:
        run.real = result


def measure_real(
    workers: Workers,
    variants: Sequence[VariantRef],
    request: Request,
    on_progress: OnProgress = lambda *_: None,
    earlier: Figures | None = None,
    setup: Setup | None = None,
) -> list[Figures | HarnessError]:
    """For each variant of one pipeline, its figures or why it failed. All have one size."""
    setup = setup or Setup()
    full, counted = real_sizes(workers, variants, request, setup.size, earlier)
    # Where none can be built, each fails again with its own error.
    purpose = setup.purpose if counted else "counted"
    setup = replace(setup, purpose=purpose, size=counted or setup.size, shrunk=counted != full)
    jobs = [TraceJob(variant, request, setup, binary=True) for variant in variants]
    results: list[Figures | HarnessError] = []
    on_progress("Counting at the real size", 0, len(variants))
    for result in workers.each(lambda job: _count(workers, job, full), jobs):
        results.append(result)
        _return_freed_memory()
        on_progress("Counting at the real size", len(results), len(variants))
    return results


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed, which is some 50 MiB for each variant."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _count(workers: Workers, job: TraceJob, full: Size | None) -> Figures | HarnessError:
    from harness.analysis.cache import DEFAULT_CACHE_BYTES
    from harness.analysis.measuring import Measurement
    from harness.trace.model import Trace
    from harness.trace.runs import read_runs

    request = job.request
    measurements: list[Measurement] = []
    traces: list[Trace] = []

    def begin(opening: Trace) -> Measurement:
        # A pipeline's own cache size is meant for its small picture.
        measurements.append(Measurement(opening, request.cache or DEFAULT_CACHE_BYTES))
        return measurements[-1]

    def read(stream: io.BufferedReader) -> None:
        traces.extend(read_runs(stream, request.limits, observe=begin).traces)

    try:
        outcome = workers.run(job, read)
    except BadInput as error:  # Its trace passed a limit.
        return PipelineStopped(str(error))
    if outcome.error or not measurements:
        return outcome.error or PipelineFailed("The pipeline ran, and emitted no trace.")
    whole = replace(job.setup, purpose="real", size=full, shrunk=False)
    compiled = workers.run(MachineCodeJob(job.variant, request, whole))
    figures = measurements[-1].figures(traces[-1], list(full or ()), compiled.returned)
    if compiled.error:
        figures.remarks.append(f"The machine code could not be read: {compiled.error}")
    return figures
