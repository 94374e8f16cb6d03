"""Write the baselines that `check` compares with, and remove those that nothing claims."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli import options as shared
from harness.cli.terminal import ProgressDisplay, complain, print_table, say

if TYPE_CHECKING:
    from harness.gate.checking import Gate
    from harness.gate.verdicts import Verdicts

EXAMPLE = "blur --baselines baselines"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pipelines",
        nargs="*",
        metavar="PIPELINE",
        help=f"{shared.PIPELINE_HELP}, or a folder to search for baselines (default: .)",
    )
    parser.add_argument(
        "--baselines",
        type=Path,
        metavar="DIR",
        help="(default: baselines/ beside each pipeline's file)",
    )
    shared.add_building(parser)
    shared.add(parser, "--time-size")
    shared.add_limits(parser)


def print_verdicts(verdicts: Verdicts) -> int:
    for finding in verdicts.notable:
        if finding.error:
            complain(finding.headline)
        else:
            say(finding.headline)
        for line in finding.lines:
            say(f"  {line}")
        if finding.changes:
            print_table(finding.table, indent="  ")
            say()
    for line in verdicts.conclusion:
        say(line)
    return verdicts.exit_code


def gate_of(options: argparse.Namespace, progress: ProgressDisplay) -> Gate:
    from harness.gate.checking import Gate

    request, inputs = shared.request_of(options), dict(options.input or ())
    return Gate(options.pipelines, options.baselines, request, inputs, progress)


def execute(options: argparse.Namespace) -> int:
    with ProgressDisplay() as progress:
        verdicts = gate_of(options, progress).accept()
    return print_verdicts(verdicts)
