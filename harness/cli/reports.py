"""What the commands put out for their runs: animations, and figures as tables or JSON."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.figure_table import FIGURES, Use, table_of
from harness.cli.terminal import (
    ProgressDisplay,
    complain,
    print_json,
    print_table,
    say,
    sentence,
    tell,
)
from harness.errors import BadInput
from harness.runs.run import Run
from harness.scene.style import Style

if TYPE_CHECKING:
    from harness.analysis.figures import Figures
    from harness.trace.runs import Runs

DIAGNOSES_SHOWN = 3


def mention_error(run: Run) -> None:
    if run.error:
        complain(f"{run.title}: {run.error}")


def exit_code(runs: Sequence[Run]) -> int:
    return max((run.error.exit_code for run in runs if run.error), default=0)


def mention_unread(found: Runs) -> None:
    if found.count > len(found.traces) + found.accounted_for:
        tell(
            f"Read the first {len(found.traces):,} of {found.count:,} runs. "
            "--max-runs raises this limit."
        )


def report(runs: Sequence[Run], as_json: bool) -> int:
    """Print each run's counts, remarks and files. Returns the exit code."""
    if as_json:
        print_json({"runs": [run.as_json() for run in runs]})
    elif shown := [run for run in runs if run.figures.funcs]:
        _summary(shown)
    return exit_code(runs)


def _summary(runs: Sequence[Run]) -> None:
    words = {"run": [run.title for run in runs]}
    if len(set(sizes := [FIGURES["size"].text(run.figures) for run in runs])) > 1:
        words["size"] = sizes
    print_table(table_of(Use.SUMMARY, [run.figures for run in runs], words))
    for run in runs:
        for text in run.figures.remarks if run.error else run.figures.caveats:
            sentence(f"{run.title}: {text}")
    for run in runs:
        advise(run.figures, run.title if len(runs) > 1 else "")
    if files := [path for run in runs for path in run.files]:
        say()
        say("\n".join(map(str, files)))


def advise(figures: Figures, title: str = "") -> None:
    """Print the costliest diagnoses."""
    if shown := figures.diagnoses[:DIAGNOSES_SHOWN]:
        say()
        say(f"What to try for {title}:" if title else "What to try:", "bold")
    for number, each in enumerate(shown, 1):
        sentence(f"{number}. {each.text if each.suggestions else each}")
        for at, statement in enumerate(each.suggestions, 1):
            is_last = at == len(each.suggestions) and each.line
            comment = "//" if statement.endswith(";") else "#"
            say(f"   {statement}" + (f"    {comment} {each.line}" if is_last else ""))
        for statement in each.replaces:
            say(f"   in place of {statement}", "dim")


def draw(run: Run, paths: list[Path], style: Style, progress: ProgressDisplay, show: bool) -> None:
    """Write a run's animation, and play it if asked. A failure becomes the run's error."""
    try:
        run.save(*paths, style=style, on_frame=partial(progress, f"Drawing {run.title}"))
        run.files = paths
        if show and not run.show(style):
            tell(f"There is no display, so {run.title} cannot be shown in a window.")
    except BadInput as error:
        complain(f"{run.title}: {error}")
        run.error = run.error or error
