"""Finds pipelines, and picks their variants by name."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Union

from harness.cpp.declaring import CppGenerator
from harness.errors import BadInput
from harness.jobs.kinds import ListJob
from harness.spec.declare import Algorithm
from harness.spec.origin import Origin, PipelineInfo, VariantRef, find_origin
from harness.spec.pickling import origin_of
from harness.spec.request import Request
from harness.workers.pool import Workers

if TYPE_CHECKING:
    import halide as hl

PipelineLike = Union[str, os.PathLike[str], Algorithm, CppGenerator, "hl.Func", "hl.Pipeline"]
"""A gallery name, `my.py`, `my.py:name`, what `@harness.pipeline` returned, or Halide's own."""


def locate(pipeline: PipelineLike) -> Origin:
    if isinstance(pipeline, str | os.PathLike):
        return find_origin(os.fspath(pipeline))
    if isinstance(pipeline, CppGenerator):
        return Origin(pipeline.path, pipeline.name)
    if isinstance(pipeline, Algorithm):
        return origin_of(pipeline)
    from harness.subject.unpacking import pack_as_it_stands

    return Origin(pickled=pickle.dumps(pack_as_it_stands(pipeline)))


def list_pipelines(
    workers: Workers,
    origin: Origin,
    request: Request,
    on_files_read: Callable[[list[Path]], None] | None = None,
) -> list[PipelineInfo]:
    outcome = workers.run(ListJob(VariantRef(origin, ""), request))
    if on_files_read:
        on_files_read(outcome.files_read)
    if outcome.error:
        workers.relay(outcome.log)
        if outcome.died and origin.path and origin.path.suffix == ".hlpipe":
            raise BadInput(f"{origin.path.name} is damaged: Halide crashed while reading it.")
    return outcome.result


def find_variants(workers: Workers, pipeline: PipelineLike, request: Request) -> list[VariantRef]:
    """The variants that the request names, or else all of them."""
    return select(list_pipelines(workers, locate(pipeline), request), request.schedules)


def select(pipelines: Sequence[PipelineInfo], names: Sequence[str]) -> list[VariantRef]:
    """The variants that these names pick. A name need only be known to one of the pipelines."""
    chosen = []
    declared = {name for name in names for pipeline in pipelines if pipeline.has(name)}
    for pipeline in pipelines:
        wanted = [name for name in names if pipeline.has(name) or name not in declared]
        if wanted or not names:
            chosen += [VariantRef(pipeline.origin, each.name) for each in pipeline.select(wanted)]
    return chosen


def require_one_pipeline(variants: Sequence[VariantRef]) -> None:
    origins = dict.fromkeys(variant.origin for variant in variants)
    if len(origins) > 1:
        files = ((each.build or each.path, each.name) for each in origins)
        choices = ", ".join(f"{file.name if file else ''}:{name}" for file, name in files)
        raise BadInput(f"The file has several pipelines. Name one: {choices}.")
