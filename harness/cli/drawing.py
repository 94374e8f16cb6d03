"""Writing an animation, for the commands that do."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from harness.cli.terminal import ProgressDisplay, complain, tell
from harness.errors import BadInput
from harness.runs.run import Run
from harness.scene.style import Style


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
