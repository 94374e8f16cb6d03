"""What the commands put out for their runs: animations, and figures as tables or JSON."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from harness import wording
from harness.analysis.figure_table import FIGURES, Use, figures_for, table_of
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
from harness.wording import byte_size, percent, ratio

if TYPE_CHECKING:
    from harness.analysis.figures import Figures, FuncFigures
    from harness.trace.runs import Runs

_DIAGNOSES_SHOWN = 3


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
    titles = [run.title for run in runs]
    print_table(table_of(Use.SUMMARY, [run.figures for run in runs], {"run": titles}))
    for run in runs:
        gaps = [] if run.error else run.figures.incomplete_because
        for text in [*(f"Incomplete. {gap}" for gap in gaps), *run.figures.remarks]:
            sentence(f"{run.title}: {text}")
    for run in runs:
        advise(run.figures, run.title if len(runs) > 1 else "")
    if files := [path for run in runs for path in run.files]:
        say()
        for path in files:
            say(str(path))


def _func_table(
    figures: Figures, use: Use, heading: str, describe: Callable[[FuncFigures], str]
) -> None:
    """A row for each Func, which starts with a description, and one for the total."""
    rows: list[object] = [*figures.funcs.values()]
    names, descriptions = [*figures.funcs], [*map(describe, figures.funcs.values())]
    if any(figure.text(figures) for figure in figures_for(use)):
        rows, names, descriptions = [*rows, figures], [*names, "total"], [*descriptions, ""]
    print_table(table_of(use, rows, {"Func": names, heading: descriptions}))


def details(run: Run) -> None:
    """Print every figure of one run."""
    figures = run.real or run.figures
    counted = figures.full_size or figures.size
    size = f", {wording.shape(counted)}" if counted else ""
    say(run.title + size, "bold")
    _func_table(figures, Use.WORK, "type", _kind)
    say()
    _func_table(figures, Use.MEMORY if figures.kernels is None else Use.GPU, "storage", _storage)
    say()
    _func_table(figures, Use.CODE, "role", lambda func: "inlined" if func.inlined else func.role)
    say()
    if figures.kernels is None:
        say(
            f"Balance of tasks: {ratio(figures.task_balance)}. "
            f"Work outside parallel loops: {percent(figures.serial_share)}."
        )
    else:
        titles = [each.title for each in figures.kernels]
        print_table(table_of(Use.KERNEL, figures.kernels, {"kernel": titles}))
    if figures.distance:
        say(
            f"Waits from store to load, by powers of two from 1: "
            f"{_sparkline(figures.distance.histogram)}"
        )
    if figures.cache_levels:
        sizes = wording.listing([byte_size(level.bytes) for level in figures.cache_levels])
        say(f"Cache model: {sizes}, 64-byte lines, fully associative, LRU, cold at the start.")
    say()
    for text in [*figures.caveats, *figures.findings]:
        sentence(text)
    advise(figures)


def advise(figures: Figures, title: str = "") -> None:
    """Print the costliest diagnoses."""
    if shown := figures.diagnoses[:_DIAGNOSES_SHOWN]:
        say()
        say(f"What to try for {title}:" if title else "What to try:", "bold")
    for number, each in enumerate(shown, 1):
        sentence(f"{number}. {each.text}")
        for at, statement in enumerate(each.suggestions or [""] * bool(each.line), 1):
            is_last = at >= len(each.suggestions) and each.line
            say(f"   {statement}" + (f"    # {each.line}" if is_last else ""))
        for statement in each.replaces:
            say(f"   in place of {statement}", "dim")


def _kind(func: FuncFigures) -> str:
    if func.inlined and func.calls is not None:
        return f"inlined, {wording.plural(func.calls, 'call')}"
    return "inlined" if func.inlined else func.type or wording.UNKNOWN


def _storage(func: FuncFigures) -> str:
    if func.inlined:
        return "inlined"
    if func.role != "func":
        return func.role
    extents = FIGURES["storage"].text(func)
    return f"{extents} folded" if func.folded else extents


def _sparkline(counts: list[int]) -> str:
    return "".join("·▁▂▃▄▅▆▇█"[math.ceil(8 * each / max(counts))] for each in counts)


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
