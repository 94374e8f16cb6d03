"""Trace a pipeline and animate its schedules."""

from __future__ import annotations

import argparse
from functools import partial

from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import Status, complain, tell
from harness.errors import BadInput
from harness.runs.choosing import list_pipelines, select
from harness.runs.run import prepare_to_draw
from harness.runs.tracing import trace_variants
from harness.workers.pool import Workers

NAME = "run"
EXAMPLE = "blur -s tiled --size 32x32"
NO_DISPLAY = "There is no display, so the animation cannot be shown in a window."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", metavar="PIPELINE", help=shared.PIPELINE_HELP)
    shared.add_schedules(parser)
    shared.add_output(
        parser, "gif,png,html", "out", "writes DIR/<pipeline>/<schedule>.<format> (default: out)"
    )
    parser.add_argument("--show", action="store_true", help="also play each animation in a window")
    shared.add_encoding(parser)
    shared.add_cache(parser)
    shared.add_json(parser)
    shared.add_building(parser)
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    request, style = shared.request_of(options), shared.style_of(options)
    entries = []
    with Workers() as workers, Status() as status:
        variants = select(
            list_pipelines(workers, options.pipeline, request.limits), options.schedule
        )
        attempts = trace_variants(workers, variants, request, options.cache)
        for listing, variant in variants:
            status(f"Tracing {listing.name} / {variant.name}")
            prepare_to_draw(options.format)
            attempt = next(attempts)
            entry = reports.entry_of(attempt)
            entries.append(entry)
            try:
                on_frame = partial(status, f"Drawing {attempt.title}")
                entry.files = attempt.save(options.out, options.format, style, on_frame)
                if options.show and attempt.run and entry.files and not attempt.run.show(style):
                    tell(NO_DISPLAY)
                    options.show = False
            except BadInput as error:
                complain(f"{attempt.title}: {error}")
                entry.error = entry.error or error
    return reports.report(entries, options.json)
