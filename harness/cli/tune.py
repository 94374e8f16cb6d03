"""Search for a fast schedule, and show the measured steps that lead to it.

It writes the schedule to a file of its own, and never edits yours. Ctrl-C ends the search early.
"""

from __future__ import annotations

import argparse

from harness import wording
from harness.cli import options as shared
from harness.cli.terminal import ProgressDisplay, print_json, say, sentence

EXAMPLE = "blur --budget 30"
_MOST_LINES = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    shared.add(parser, "pipeline", "--time-size", "--tolerance", "--json")
    parser.add_argument("--fresh", action="store_true", help="discard that schedule first")
    parser.add_argument(
        "--budget",
        type=shared.seconds,
        default=60,
        metavar="SECONDS",
        help="the time for the search (default: 60)",
    )
    shared.add_output(parser, "gif,html", "out", "writes DIR/<pipeline>/tune/ (default: out)")
    shared.add_building(parser, "the first")
    shared.add_style(parser)
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    from harness.tuning.tuner import tune_schedule

    request, style = shared.request_of(options), shared.style_of(options)
    with ProgressDisplay() as progress:
        tuning = tune_schedule(options.pipeline, request, options.fresh, options.budget, progress)
        tuning.save(options.out, () if tuning.stopped else options.format, style, progress)
    if options.json:
        print_json(tuning.as_json())
        return 0
    sentence(tuning.verdict)
    for number, (step, gain) in enumerate(zip(tuning.steps, tuning.gains, strict=True), 1):
        faster = gain and f", {gain} times as fast"
        say()
        sentence(f"{number}. {step.why} [{wording.duration(step.seconds)}{faster}]")
        lines = "\n".join(step.code).splitlines()
        for line in lines[:_MOST_LINES]:
            say(f"   {line}", "dim")
        if hidden := len(lines[_MOST_LINES:]):
            say(f"   ... and {wording.plural(hidden, 'more line')} in the report", "dim")
    say()
    for line in tuning.notes:
        sentence(line)
    say("".join(f"\n{path}" for path in tuning.files[:2]))
    return 0
