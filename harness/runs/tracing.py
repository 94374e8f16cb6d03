"""Has workers trace variants, and reads what they write."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, BinaryIO

from harness.errors import BadInput, PipelineFailed, PipelineStopped
from harness.jobs.kinds import Arrays, SizesJob, TraceJob
from harness.limits import Limits
from harness.runs.requests import ScheduleLike, build_request
from harness.runs.run import Run
from harness.runs.variants import PipelineLike, find_variants, require_one_pipeline
from harness.spec.origin import VariantRef
from harness.spec.request import Encoding, Request, Setup
from harness.workers.messages import Outcome
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.trace.builder import Observe
    from harness.trace.model import Trace

OnProgress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is, and of how much."""
Size = tuple[int, ...]


def run(
    pipeline: PipelineLike,
    schedule: ScheduleLike | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    input_sizes: Mapping[str, Sequence[int]] | None = None,
    target: str | None = None,
    encoding: Encoding = "binary",
    cache: int | None = None,
    limits: Limits | None = None,
) -> Run:
    """Trace one schedule of a pipeline, by default its first, and keep its untraced outputs."""
    schedules = [schedule] if schedule else []
    request = build_request(
        schedules,
        size,
        params,
        inputs,
        limits,
        input_sizes=input_sizes,
        target=target,
        encoding=encoding,
        cache=cache,
    )
    with Workers() as workers:
        variants = find_variants(workers, pipeline, request)
        require_one_pipeline(variants)
        if schedule and len(variants) > 1:
            names = ", ".join(variant.name for variant in variants)
            raise BadInput(f"{request.schedules[0]} is a sweep. Name one of: {names}.")
        traced = trace_variant(workers, TraceJob(variants[0], request, keep_outputs=True))
    if traced.error:
        raise traced.error
    return traced


def common_size(workers: Workers, variants: Sequence[VariantRef], request: Request) -> Setup:
    """One picture's size that suits every variant."""
    if request.size or len(variants) < 2:
        return Setup()
    # A variant that fails is left out here, and reports its error when it is run.
    outcomes = workers.each(workers.run, [SizesJob(each, request) for each in variants])
    sized = {v: each.result for v, each in zip(variants, outcomes, strict=True) if not each.error}
    named = all(each.full is None for each in sized.values())
    if named and len({variant.origin for variant in variants}) == 1:
        return Setup()
    shrunk = any(each.full and each.size != each.full for each in sized.values())
    own = {variant: each.size for variant, each in sized.items()}
    return with_one_size(workers, own, request, Setup(shrunk=shrunk))


def with_one_size(
    workers: Workers, own: Mapping[VariantRef, Size], request: Request, setup: Setup
) -> Setup:
    """The largest of the variants' own sizes, less what the bounds of any of them cut off."""
    size = largest([*own.values()])
    while size:
        sized = replace(setup, size=size)
        asked = [SizesJob(each, request, sized) for each in own if own[each] != size]
        allowed = [each.result.legal for each in workers.each(workers.run, asked) if not each.error]
        if (least := tuple(map(min, zip(size, *allowed, strict=False)))) == size:
            break
        size = least
    return replace(setup, size=size)


def largest(sizes: Sequence[Size | None]) -> Size | None:
    return tuple(map(max, zip(*filter(None, sizes), strict=False))) or None


def trace_variants(
    workers: Workers,
    variants: Sequence[VariantRef],
    request: Request,
    on_progress: OnProgress,
    setup: Setup | None = None,
) -> Iterator[Run]:
    """Start tracing on all cores, and give the runs in order. A failure stops no other."""
    jobs = [TraceJob(variant, request, setup or Setup()) for variant in variants]
    runs = workers.each(lambda job: trace_variant(workers, job), jobs)

    def wait_for(done: int) -> Run:
        on_progress(f"Tracing {variants[done].title}", done, len(variants))
        return next(runs)

    return map(wait_for, range(len(variants)))


def trace_variant(workers: Workers, job: TraceJob, observe: Observe | None = None) -> Run:
    """With `observe`, the rows go there and are not kept, nor is what the pipeline prints."""
    variant, request = job.variant, job.request
    traces: list[Trace] = []

    def read(stream: io.BufferedReader) -> None:
        from harness.trace.runs import read_runs

        traces.extend(read_runs(stream, request.limits, observe=observe).traces)

    try:
        outcome = workers.run(job, read)
    except BadInput as error:  # Its trace passed a limit.
        outcome = Outcome(error=PipelineStopped(str(error)))
    if not observe:
        workers.relay(outcome.log)
    # The user's code may run pipelines of its own first, traced by its own wish.
    trace = next((each for each in traces if each.note.schedule == variant.name), None)
    if trace is None and not outcome.error:
        outcome.error = PipelineFailed("The pipeline ran, and emitted no trace.")
    return Run(
        trace,
        request.cache,
        variant,
        error=outcome.error,
        outputs=outcome.returned or {},
        files_read=outcome.files_read,
    )


def copy_trace(
    workers: Workers, variant: VariantRef, request: Request, sink: BinaryIO
) -> Outcome[Arrays]:
    """Pass a variant's trace on as Halide writes it."""

    def copy(stream: io.BufferedReader) -> None:
        copied = 0
        while block := stream.read1(1 << 20):
            copied += sink.write(block)
            if copied > request.limits.trace_bytes:
                raise PipelineFailed(str(request.limits.too_many_bytes()))

    return workers.run(TraceJob(variant, request), copy)
