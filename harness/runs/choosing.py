"""Finds pipelines, and picks their variants by name."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from harness.errors import BadInput
from harness.limits import Limits
from harness.spec.declare import Algorithm, Variant
from harness.spec.origin import Listing, find_origin
from harness.spec.pickling import origin_of
from harness.spec.request import Request
from harness.workers.jobs import Job
from harness.workers.pool import Workers

if TYPE_CHECKING:
    pass


PipelineLike = str | os.PathLike[str] | Algorithm
"""A gallery name, `my.py`, `my.py:name`, or what `@harness.pipeline` returned."""
ScheduleLike = str | Callable[..., object]
"""A schedule's name, or its function."""


def name_of(schedule: ScheduleLike) -> str:
    return schedule if isinstance(schedule, str) else schedule.__name__


def list_pipelines(workers: Workers, pipeline: PipelineLike, limits: Limits) -> list[Listing]:
    origin = (
        origin_of(pipeline) if isinstance(pipeline, Algorithm) else find_origin(os.fspath(pipeline))
    )
    outcome = workers.run(Job("list", origin, request=Request(limits=limits)))
    if outcome.error:
        workers.relay(outcome.log)
        raise outcome.error
    return outcome.listings


def list_all(workers: Workers, pipelines: Sequence[PipelineLike], limits: Limits) -> list[Listing]:
    found = workers.each(lambda pipeline: list_pipelines(workers, pipeline, limits), pipelines)
    return [listing for listings in found for listing in listings]


def select(
    listings: list[Listing], schedules: Sequence[ScheduleLike] | None
) -> list[tuple[Listing, Variant]]:
    """The variants that these names pick, among all the pipelines of a file."""
    chosen: list[tuple[Listing, Variant]] = []
    names = [*map(name_of, schedules or ())]
    for listing in listings:
        elsewhere = [
            name
            for name in names
            if not listing.has(name) and any(each.has(name) for each in listings)
        ]
        own = [name for name in names if name not in elsewhere]
        if own or not names:
            chosen += [(listing, variant) for variant in listing.select(own)]
    return chosen


def only_pipeline(variants: Sequence[tuple[Listing, Variant]]) -> None:
    """Refuse variants of several pipelines, for a job that takes one."""
    listings = {listing.name: listing.origin.path for listing, _ in variants}
    if len(listings) > 1:
        choices = ", ".join(
            f"{path.name if path else ''}:{name}" for name, path in listings.items()
        )
        raise BadInput(f"The file has several pipelines. Name one: {choices}.")
