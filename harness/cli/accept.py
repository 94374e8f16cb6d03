"""Write the baselines that `check` compares with, and remove those that nothing claims."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import wording
from harness.cli import options as shared
from harness.cli.terminal import Status, complain, say, table, tell

if TYPE_CHECKING:
    from harness.gate.verdicts import Verdicts

NAME = "accept"
EXAMPLE = "blur --baselines baselines"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pipelines",
        nargs="*",
        metavar="PIPELINE",
        help=f"{shared.PIPELINE_HELP} (default: the files that have baselines, or the gallery)",
    )
    parser.add_argument(
        "--baselines",
        type=Path,
        metavar="DIR",
        help="(default: baselines/ beside each pipeline's file)",
    )
    shared.add_schedules(parser)
    shared.add_building(parser, takes_input=False)
    shared.add_limits(parser)


def scope_of(options: argparse.Namespace) -> dict[str, Any]:
    from harness.gate.checking import guarded_files

    if not options.pipelines:
        taken = wording.listing(guarded_files(options.baselines)) or "halide-viz's own gallery"
        tell(f"No pipeline is named, so this takes {taken}.")
    return {
        "baselines": options.baselines,
        "schedules": options.schedule,
        "size": options.size,
        "params": dict(options.param or ()),
        "limits": shared.limits_of(options),
    }


def print_verdicts(verdicts: Verdicts) -> int:
    from harness.gate.verdicts import CHANGE_HEADER

    for finding in verdicts.notable:
        (complain if finding.error else say)(finding.headline)
        if finding.changes:
            rows = [CHANGE_HEADER, *(change.cells for change in finding.changes)]
            header, *indented = ([f"  {first}", *rest] for first, *rest in rows)
            table(header, indented, text_columns=2)
            say()
    for line in verdicts.conclusion:
        say(line)
    return verdicts.exit_code


def execute(options: argparse.Namespace) -> int:
    from harness.gate.checking import accept

    with Status() as status:
        verdicts = accept(*options.pipelines, **scope_of(options), on_progress=status)
    return print_verdicts(verdicts)
