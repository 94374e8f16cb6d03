"""Animate a saved trace.

A trace of several runs gives a file for each: FILE-1.gif, FILE-2.gif, and so on.
"""

from __future__ import annotations

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from harness.cli import options as shared
from harness.cli import reports, saved
from harness.cli.terminal import ProgressDisplay
from harness.errors import BadInput
from harness.runs.run import prepare_to_draw, with_styles
from harness.scene.style import format_of

EXAMPLE = "trace.txt -o trace.mp4"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "trace", nargs="?", metavar="TRACE", help="text or binary, or - for standard input"
    )
    source.add_argument("--Halide", metavar="TRACE", help="the same, as PlotCal.py spells it")
    parser.add_argument(
        "-o",
        "--output",
        "--Gif",
        type=Path,
        metavar="FILE",
        help="a .gif, .mp4, .png or .html file (default: out/<trace>.gif)",
    )
    parser.add_argument("--show", "--Show", action="store_true", help="play it in a window too")
    shared.add(parser, "--run", "--cache", "--json")
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    source = options.Halide if options.trace is None else options.trace
    style = shared.style_of(options)
    stem = "trace" if source == "-" else Path(source).name.partition(".")[0] or "trace"
    output: Path = options.output or Path("out", f"{stem}.gif")
    format = format_of(output)
    if output.exists() and Path(source).exists() and output.samefile(source):
        raise BadInput(f"{output} is the trace itself. Give the animation another name.")

    with ProgressDisplay() as progress, ThreadPoolExecutor(1) as thread:
        prepare = cache(partial(thread.submit, prepare_to_draw, [format]))
        runs = saved.read_saved(source, options.run, shared.request_of(options), progress, prepare)
        prepare().result()
        styled = with_styles(runs, style)
        for run, narrowed in styled:
            path = output.with_stem(f"{output.stem}-{run.number}") if len(runs) > 1 else output
            reports.draw(run, [path], narrowed, progress, options.show)
    return reports.report([run for run, _ in styled], options.json)
