"""Build a tutorial: a static site, and the same as Markdown with GIFs.

With no pipeline it teaches scheduling from the gallery. From a file of your own it makes a lesson
of each pipeline, with the docstrings as prose. A second build redoes only what changed.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from harness import wording
from harness.cli import options as shared
from harness.cli.terminal import ProgressDisplay, complain, say

EXAMPLE = "my.py --out site"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pipelines",
        nargs="*",
        metavar="PIPELINE",
        help=f"{shared.PIPELINE_HELP} (default: the whole course)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="gets index.html and index.md (default: out/tutorial, if no other is there)",
    )
    parser.add_argument("--title", help="the tutorial's heading")
    shared.add_limits(parser)


def execute(options: argparse.Namespace) -> int:
    from harness.tutorial.site import build_tutorial

    with ProgressDisplay() as progress:
        tutorial = build_tutorial(
            *options.pipelines,
            out=options.out,
            title=options.title,
            limits=shared.request_of(options).limits,
            on_progress=progress,
        )
    for title, error in tutorial.failures.items():
        complain(f"{title}: {error}")
    say(
        f"{wording.plural(len(tutorial.lessons), 'lesson')}. Schedules: "
        f"{len(tutorial.drawn)} drawn, {len(tutorial.kept)} unchanged"
        + (f", {len(tutorial.failures)} failed." if tutorial.failures else ".")
    )
    say(f"{tutorial.index}\n{tutorial.index.with_suffix('.md')}")
    return max((error.exit_code for error in tutorial.failures.values()), default=0)
