"""Compare a pipeline's schedules: their results, their costs and their run times.

Exits with 1 if the schedules' outputs differ.
"""

from __future__ import annotations

import argparse
import shutil
from functools import partial

from harness.cli import options as shared
from harness.cli import reports
from harness.cli.terminal import ProgressDisplay, print_json, print_table, say, sentence

EXAMPLE = "blur -s breadth_first -s tiled --time-size 2048x2048"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add(parser, "pipeline", "--time-size", "--cache")
    parser.add_argument("others", nargs="*", metavar="OTHER", help="other versions of it")
    shared.add_output(
        parser, "gif,png,html", "out", "writes DIR/<pipeline>/compare/ (default: out)"
    )
    parser.add_argument("--no-time", action="store_true", help="skip the timing runs")
    shared.add(parser, "--tolerance")
    form = parser.add_mutually_exclusive_group()
    shared.add(form, "--json")
    form.add_argument("--csv", action="store_true", help="print the table as CSV")
    form.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    shared.add_building(parser)
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    from harness.comparison.comparing import compare_schedules

    request, style = shared.request_of(options), shared.style_of(options)
    with ProgressDisplay() as progress:
        comparison = compare_schedules(
            [options.pipeline, *options.others],
            request,
            progress,
            on_traced=lambda traced: traced.check_saving(options.out, style),
        )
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
        sentence(comparison.verdict)
        say()
        table = comparison.table.filled()
        print_table(table, width=shutil.get_terminal_size((120, 24)).columns)
        say()
        sentence(f"* marks the best, in each column where less is surely better.{table.note}")
        for line in comparison.summary:
            sentence(line)
        say("".join(f"\n{path}" for path in files))
    return reports.exit_code(comparison.runs) or int(not comparison.matches)
