"""Write one schedule's trace to standard output."""

from __future__ import annotations

import argparse
import sys

from harness.cli import options as shared
from harness.cli.terminal import tell
from harness.errors import BadInput
from harness.runs.tracing import copy_trace
from harness.runs.variants import find_variants, require_one_pipeline
from harness.workers.pool import Workers

EXAMPLE = "blur -s tiled --size 8x8"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add(parser, "pipeline", "--encoding")
    parser.set_defaults(encoding="text")
    shared.add_building(parser, "the only one")
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    request = shared.request_of(options)
    if request.encoding == "binary" and sys.stdout.isatty():
        raise BadInput("A binary trace is no use in a terminal. Send it to a file or a pipe.")
    with Workers() as workers:
        variants = find_variants(workers, options.pipeline, request)
        require_one_pipeline(variants)
        if len(variants) > 1:
            names = ", ".join(variant.name for variant in variants)
            raise BadInput(f"Name one schedule with -s: {names}.")
        outcome = copy_trace(workers, variants[0], request, sys.stdout.buffer)
    tell(outcome.log)
    if outcome.error:
        raise outcome.error
    return 0
