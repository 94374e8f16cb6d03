"""Write one schedule's trace to standard output."""

from __future__ import annotations

import argparse
import sys

from harness.api.choosing import list_pipelines, only_pipeline, select
from harness.api.tracing import copy_trace
from harness.capture.runner import Workers
from harness.cli import options as shared
from harness.cli.terminal import tell
from harness.errors import BadInput

NAME = "trace"
EXAMPLE = "blur -s tiled --size 8x8"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", metavar="PIPELINE", help=shared.PIPELINE_HELP)
    shared.add_schedules(parser, "the only one")
    shared.add_encoding(parser, "text")
    shared.add_building(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    settings = shared.settings_of(options)
    if settings.encoding == "binary" and sys.stdout.isatty():
        raise BadInput("A binary trace is no use in a terminal. Send it to a file or a pipe.")
    with Workers() as workers:
        variants = select(
            list_pipelines(workers, options.pipeline, settings.limits), options.schedule
        )
        if len(variants) > 1:
            only_pipeline(variants)
            raise BadInput(
                f"Name one schedule with -s: {', '.join(each.name for _, each in variants)}."
            )
        outcome = copy_trace(workers, *variants[0], settings, sys.stdout.buffer)
    tell(outcome.log)
    if outcome.error:
        raise outcome.error
    return 0
