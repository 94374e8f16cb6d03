"""Fail where the compiled code, a figure or an output differs from its baseline.

Exits with 1 on a difference, and writes no baseline: `accept` does.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from harness.cli import accept
from harness.cli import options as shared
from harness.cli.terminal import ProgressDisplay
from harness.errors import HarnessError
from harness.files import is_step_summary, write_file

if TYPE_CHECKING:
    from harness.gate.verdicts import Verdicts

EXAMPLE = "blur --margin 5% --junit report.xml"


def _percentage(text: str) -> float:
    share = shared.number_from_zero(text.removesuffix("%")) / 100
    if not text.endswith("%") and share:  # 0.05 could mean 5% or a twentieth of 1%.
        raise argparse.ArgumentTypeError(f"write '{text}' as a percentage, such as 5%.")
    return share


def add_arguments(parser: argparse.ArgumentParser) -> None:
    accept.add_arguments(parser)
    parser.add_argument(
        "--allow-improvements",
        action="store_true",
        help="pass a change that is surely for the better",
    )
    parser.add_argument(
        "--margin",
        type=_percentage,
        default=0.0,
        metavar="N%",
        help="pass where figures moved by no more",
    )
    parser.add_argument(
        "--full", action="store_true", help="trace and run even where the code is the same"
    )
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write JUnit XML")
    parser.add_argument(
        "--markdown", type=Path, metavar="FILE", help="also write a Markdown summary"
    )


def execute(options: argparse.Namespace) -> int:
    from harness.gate.verdicts import BaselineResult, Verdicts

    try:
        with ProgressDisplay() as progress:
            gate = accept.gate_of(options, progress)
            verdicts = gate.check(options.allow_improvements, options.margin, options.full)
    except HarnessError as error:  # CI would show no report, or that of an earlier check.
        stopped = BaselineResult("halide-viz check", Path(), "failed", error=error)
        _write_reports(options, Verdicts([stopped], ""))
        raise
    exit_code = accept.print_verdicts(verdicts)
    _write_reports(options, verdicts)
    return exit_code


def _write_reports(options: argparse.Namespace, verdicts: Verdicts) -> None:
    if options.junit:
        write_file(options.junit, verdicts.junit())
    if options.markdown:
        # What the step has written may end in the middle of a line or a table.
        gap = "\n\n" if is_step_summary(options.markdown) else ""
        write_file(options.markdown, gap + verdicts.markdown())
