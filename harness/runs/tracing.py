"""Has workers trace variants, and reads what they write."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from harness.errors import BadInput, HarnessError, PipelineFailed
from harness.files import file_name
from harness.limits import Limits
from harness.runs.choosing import (
    PipelineLike,
    ScheduleLike,
    list_pipelines,
    name_of,
    only_pipeline,
    select,
)
from harness.runs.inputs import request_of
from harness.runs.run import Run
from harness.scene.style import Style
from harness.spec.declare import Variant
from harness.spec.origin import Listing
from harness.spec.request import Encoding, Request
from harness.workers.jobs import Job, Outcome
from harness.workers.pool import Workers

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.render.films import OnFrame
    from harness.trace.model import Trace


OnProgress = Callable[[str, int, int], None]
"""Told what is being done, how much of it is, and of how much."""


@dataclass
class Attempt:
    """What came of tracing one variant. A pipeline that fails midway has a run and an error."""

    listing: Listing
    variant: Variant
    outcome: Outcome
    run: Run | None

    @property
    def error(self) -> HarnessError | None:
        return self.outcome.error

    @property
    def title(self) -> str:
        return f"{self.listing.name} / {self.variant.name}"

    @cached_property
    def figures(self) -> Figures:
        """All unknown, where the pipeline failed before it did anything."""
        from harness.analysis.figures import Figures

        if self.run is None or (self.error and not self.run.drawable):
            return Figures(self.listing.name, self.variant.name, None, False, [str(self.error)])
        return self.run.figures

    def path(self, folder: Path, ending: str) -> Path:
        return folder / file_name(self.listing.name) / f"{file_name(self.variant.name)}.{ending}"

    def save(
        self, folder: Path, formats: Sequence[str], style: Style, on_frame: OnFrame | None = None
    ) -> list[Path]:
        """A run that failed midway is `<schedule>.failed.gif`, and spares the last good files."""
        if self.run is None or (self.error and not self.run.drawable):
            return []
        failed = [self.path(folder, f"failed.{format}") for format in formats]
        paths = failed if self.error else [self.path(folder, format) for format in formats]
        self.run.save(*paths, style=style, on_frame=on_frame)
        for outdated in () if self.error else failed:
            outdated.unlink(missing_ok=True)
        return paths


def trace_variants(
    workers: Workers,
    variants: Sequence[tuple[Listing, Variant]],
    request: Request,
    cache: int | None = None,
    keep_outputs: bool = False,
) -> Iterator[Attempt]:
    """Trace on all cores. A variant that fails does not stop the others."""

    def attempt(pair: tuple[Listing, Variant]) -> Attempt:
        return trace_variant(workers, *pair, request, cache, keep_outputs)

    return workers.each(attempt, variants)


def trace_variant(
    workers: Workers,
    listing: Listing,
    variant: Variant,
    request: Request,
    cache: int | None = None,
    keep_outputs: bool = False,
) -> Attempt:
    traces: list[Trace] = []

    def read(stream: io.BufferedReader) -> None:
        from harness.native import warm_up
        from harness.trace.runs import read_runs

        warm_up()
        traces.extend(read_runs(stream, request.limits).traces)

    try:
        outcome = workers.run(
            Job("trace", listing.origin, variant.name, request, keep_outputs), read
        )
    except BadInput as error:  # Its trace passed a limit.
        outcome = Outcome(PipelineFailed(str(error)))
    workers.relay(outcome.log)
    # The user's code may run pipelines of its own first, traced by its own wish.
    ours = [trace for trace in traces if trace.note.schedule == variant.name]
    if not ours and not outcome.error:
        outcome.error = PipelineFailed("The pipeline ran, and emitted no trace.")
    return Attempt(
        listing, variant, outcome, Run(ours[0], cache, outcome.outputs) if ours else None
    )


def copy_trace(
    workers: Workers, listing: Listing, variant: Variant, request: Request, sink: BinaryIO
) -> Outcome:
    """Pass a variant's trace on as Halide writes it."""

    def copy(stream: io.BufferedReader) -> None:
        copied = 0
        while block := stream.read1(1 << 20):
            copied += sink.write(block)
            if copied > request.limits.trace_bytes:
                raise PipelineFailed(str(request.limits.too_many_bytes()))

    return workers.run(Job("trace", listing.origin, variant.name, request), copy)


def run(
    pipeline: PipelineLike,
    schedule: ScheduleLike | None = None,
    *,
    size: Sequence[int] | None = None,
    params: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    encoding: Encoding = "binary",
    cache: int | None = None,
    limits: Limits | None = None,
) -> Run:
    """Trace one schedule of a pipeline, by default its first, and keep its untraced outputs."""
    request = request_of(size, params, inputs, encoding, limits)
    with Workers() as workers:
        listings = list_pipelines(workers, pipeline, request.limits)
        name = name_of(schedule) if schedule else None
        variants = select(listings, [name] if name else None)
        only_pipeline(variants)
        if name and len(variants) > 1:
            raise BadInput(
                f"{name} is a sweep. Name one of: {', '.join(v.name for _, v in variants)}."
            )
        attempt = trace_variant(workers, *variants[0], request, cache, keep_outputs=True)
    if attempt.error or attempt.run is None:
        raise attempt.error or AssertionError()
    return attempt.run
