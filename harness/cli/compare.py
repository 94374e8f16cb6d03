"""Compare a pipeline's schedules: their results, their costs and their run times.

Exits with 1 if a schedule's output differs from the first one's.
"""

from __future__ import annotations

import argparse
from functools import partial

from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import ProgressDisplay, print_json, say, sentence, table
from harness.spec.params import parse_size

NAME = "compare"
EXAMPLE = "blur -s breadth_first -s tiled --time-size 2048x2048"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pipeline", metavar="PIPELINE", help=shared.PIPELINE_HELP)
    shared.add_schedules(parser)
    shared.add_output(
        parser, "gif,png,html", "out", "writes DIR/<pipeline>/compare/ (default: out)"
    )
    timing = parser.add_mutually_exclusive_group()
    timing.add_argument(
        "--time-size",
        type=shared.checked(parse_size),
        metavar="SIZE",
        help="the size to time at (default: the pipeline's own, or about a million points)",
    )
    timing.add_argument("--no-time", action="store_true", help="skip the timing runs")
    parser.add_argument(
        "--tolerance",
        type=shared.number_from_zero,
        help="relative, for floats (default: by their type and the length of their sums)",
    )
    form = parser.add_mutually_exclusive_group()
    shared.add_json(form)
    form.add_argument("--csv", action="store_true", help="print the table as CSV")
    form.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    shared.add_cache(parser)
    shared.add_building(parser)
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    from harness.comparison.comparing import compare_schedules

    request, style = shared.request_of(options), shared.style_of(options)
    with ProgressDisplay() as progress:
        comparison = compare_schedules(options.pipeline, request, progress)
        for run in comparison.runs:
            reports.mention_error(run)
        files = comparison.save(options.out, options.format, style, partial(progress, "Drawing"))

    if options.json:
        print_json(comparison.as_json())
    elif options.csv:
        print(comparison.table.csv(), end="")
    elif options.markdown:
        print(comparison.markdown(), end="")
    else:
        table(comparison.table.header, comparison.table.marked(lambda cell: f"*{cell}", str))
        say()
        for line in [
            f"* marks the best of each column.{comparison.table.note}",
            *comparison.summary,
        ]:
            sentence(line)
        say("".join(f"\n{path}" for path in files))
    return reports.exit_code(comparison.runs) or int(not comparison.matches)
