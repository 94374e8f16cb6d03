"""What a search found: the schedule as code, its steps, and the files that show them."""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import wording
from harness.errors import BadInput
from harness.files import PathLike, write_file
from harness.jobs.kinds import Survey
from harness.runs.out_folder import OutFolder, pipeline_folder
from harness.runs.tracing import OnProgress, common_size, trace_variants
from harness.scene.style import Style
from harness.schedule.code import as_code
from harness.schedule.directives import Directive
from harness.spec.origin import VariantRef
from harness.spec.request import Request
from harness.tuning.steps import Step, comments
from harness.workers.pool import Workers


@dataclass
class Tuning:
    variant: VariantRef = field(repr=False)
    request: Request = field(repr=False)
    size: tuple[int, ...]
    start_seconds: float | None
    """None where the start was too slow to compile or to run."""
    trials: int
    steps: list[Step]
    """Empty if nothing beat the start."""
    schedule: str = ""
    language: str = "python"
    smallest_size: tuple[int, ...] | None = None
    floor_seconds: float | None = None
    stopped: bool = False
    """Ctrl-C ended the search."""
    remarks: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        return self.steps[-1].seconds if self.steps else self.start_seconds

    @property
    def verdict(self) -> str:
        tried, size = wording.plural(self.trials, "trial"), wording.shape(self.size)
        start, time = wording.duration(self.start_seconds), wording.duration(self.seconds)
        if not self.steps and self.start_seconds:
            return f"Nothing beat the start in {tried}. It takes {start} at {size}, so keep it."
        if not self.steps:
            return f"The start is too slow to run, and none of {tried} ran. Give a larger --budget."
        found = f"After {tried}, the tuned schedule takes {time} at {size}"
        if not self.start_seconds:
            return f"{found}. The start is too slow to compile or to run."
        gain = _ratio(self.start_seconds, self.steps[-1].seconds)
        return f"{found}, against {start} at the start: {gain} times as fast."

    @property
    def gains(self) -> list[str]:
        """For each step: how many times as fast it is as the one before, if that has a time."""
        times = [self.start_seconds, *(step.seconds for step in self.steps)]
        return [
            _ratio(before, step.seconds) for before, step in zip(times, self.steps, strict=False)
        ]

    @property
    def notes(self) -> list[str]:
        """What to know before pasting it in."""
        lines = []
        if self.floor_seconds and self.seconds:
            lines.append(
                f"That is {_ratio(self.seconds, self.floor_seconds)} times the floor of "
                f"{wording.duration(self.floor_seconds)}, which is the time to only read the "
                "inputs and write the outputs."
            )
        if self.smallest_size is not None:
            lines.append(
                "It gives the same result, on the sample and on noise. It runs at sizes from "
                f"{wording.shape(self.smallest_size)} up."
            )
        if self.stopped:
            lines.append("The search was stopped early. This is the best that it had found.")
        return [*lines, *self.remarks]

    def as_json(self) -> dict[str, Any]:
        shown = ("why", "code", "replaces", "seconds")
        return {
            "verdict": self.verdict,
            "size": self.size,
            "start_seconds": self.start_seconds,
            "seconds": self.seconds,
            "floor_seconds": self.floor_seconds,
            "smallest_size": self.smallest_size,
            "trials": self.trials,
            "schedule": self.schedule or None,
            "steps": [{name: getattr(step, name) for name in shown} for step in self.steps],
            "stopped": self.stopped,
            "remarks": self.remarks,
            "files": [*map(str, self.files)],
        }

    def save(
        self,
        out: PathLike = "out",
        formats: Sequence[str] = ("gif", "html"),
        style: Style | None = None,
        on_progress: OnProgress = lambda *_: None,
    ) -> list[Path]:
        """Write the schedule, an animation of each step in these formats, and the report."""
        from harness.render.pages import templates, theme_variables

        folder, style = pipeline_folder(Path(out), self.variant) / "tune", style or Style()
        with OutFolder(folder) as ours:
            self.files = []
            if self.steps:  # First, so that stopping the animations loses nothing.
                path = ours.free_path("schedule", "py" if self.language == "python" else "cpp")
                self.files.append(write_file(path, self.schedule))
                ours.note_written([path.name])
            if self.steps and formats:
                self._animate(ours, formats, style, on_progress)
            page = (
                templates()
                .get_template("tuning.html")
                .render(tuning=self, style=style, themes=theme_variables())
            )
            self.files.append(write_file(ours.free_path("report", "html"), page))
            ours.note_written([self.files[-1].name])
            self.files += [path for step in self.steps for path in step.files.values()]
            if self.steps:  # An earlier search's schedule may be better than the start.
                ours.remove_all_but([path.name for path in self.files])
        return self.files

    def _animate(
        self, ours: OutFolder, formats: Sequence[str], style: Style, on_progress: OnProgress
    ) -> None:
        variants = [step.variant for step in self.steps]
        with Workers() as workers:
            setup = common_size(workers, variants, self.request)
            runs = trace_variants(workers, variants, self.request, on_progress, setup)
            for number, (step, run) in enumerate(zip(self.steps, runs, strict=True), 1):
                try:
                    if run.error:
                        raise BadInput(str(run.error))
                    run.figures.schedule = f"step {number}"
                    run.trace.code.caption = step.why
                    paths = [ours.free_path(f"step-{number}", each) for each in formats]
                    run.save(*paths, style=style)
                    ours.note_written(path.name for path in paths)
                    step.files = dict(zip(formats, paths, strict=True))
                except BadInput as error:
                    self.remarks.append(f"Step {number} has no animation: {error}")


def _ratio(slow: float | None, fast: float) -> str:
    return wording.times(slow / fast) if slow else ""


def schedule_text(schedule: Sequence[Directive], survey: Survey, summary: str) -> str:
    """For Python, a schedule function. For C++, the statements for the end of `generate()`."""
    code = as_code(schedule, survey.names, comments=comments(schedule, survey.names))
    if survey.names.language == "cpp":
        lines = [summary, "Put this in place of the old schedule, but keep any rfactor."]
        if "get_func(" in code:
            lines.append("get_func(n) reaches a Func that no variable here holds.")
        return (
            "".join(f"// {line}\n" for line in lines) + f"{{\n{textwrap.indent(code, '    ')}\n}}\n"
        )
    names = [each for each in ast.walk(ast.parse(code)) if isinstance(each, ast.Name)]
    assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    wanted = survey.offered.intersection(each.id for each in names) - assigned
    parameters = ", ".join(sorted(wanted))
    body = textwrap.indent(f'"""{summary}"""\n{code}', "    ")
    return f"\n\n{survey.opening}\ndef tuned({parameters}):\n{body}\n"
