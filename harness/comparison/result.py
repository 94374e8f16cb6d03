"""What a comparison found, and the files that show it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from harness import wording
from harness.comparison.animation import MOST_ANIMATED, write_side_by_side
from harness.comparison.outputs import Mismatch
from harness.comparison.table import Table, Timing, tradeoff_table
from harness.errors import unknown_name
from harness.files import PathLike, file_name, json_text, write_file
from harness.runs.out_folder import OutFolder, pipeline_folder
from harness.runs.run import Run, inline_gif
from harness.scene.style import FORMATS, Style

if TYPE_CHECKING:
    from harness.render.films import OnFrame


@dataclass(eq=False, repr=False)
class ComparedRun(Run):
    """A run, and how it fared against the others."""

    mismatch: Mismatch | None = None
    timing: Timing | None = None
    sizes: list[list[int]] = field(default_factory=list)
    """Those at which it ran for its result to be compared."""

    @property
    def name(self) -> str:
        return self.variant.name

    @property
    def matches(self) -> bool | None:
        """Whether its output is the first schedule's. None if it failed before that was known."""
        if self.mismatch:
            return False
        return None if self.error else True

    def as_json(self) -> dict[str, Any]:
        figures = self.figures
        return super().as_json() | {
            "compared_recompute_ratio": figures.recompute_ratio if figures.complete else None,
            "matches": self.matches,
            "mismatch": self.mismatch.as_json() if self.mismatch else None,
            "time": msgspec.to_builtins(self.timing),
        }


@dataclass
class Comparison:
    runs: list[ComparedRun]
    sizes: list[list[int]] = field(default_factory=list)
    """Those at which the results were compared."""
    remarks: list[str] = field(default_factory=list)

    def __getitem__(self, schedule: str) -> ComparedRun:
        for run in self.runs:
            if run.name == schedule:
                return run
        raise unknown_name("schedule", schedule, [run.name for run in self.runs])

    @property
    def matches(self) -> bool:
        """Whether every schedule ran, and gave the first one's result."""
        return all(run.matches for run in self.runs)

    @property
    def table(self) -> Table:
        return tradeoff_table(
            [run.figures for run in self.runs],
            [run.timing for run in self.runs],
            [run.matches for run in self.runs],
        )

    @property
    def conditions(self) -> str:
        """What the table was measured under."""
        traced = [run.figures for run in self.runs if run.figures.size is not None]
        sentences = [f"Counts are at {wording.shape(run.size or ())}." for run in traced[:1]]
        if traced and traced[0].cache_bytes:
            sentences.append(f"The simulated cache has {wording.byte_size(traced[0].cache_bytes)}.")
        if timing := next((run.timing for run in self.runs if run.timing), None):
            sentences.append(f"Times are untraced medians at {wording.shape(timing.size)}.")
        return " ".join(sentences)

    @property
    def summary(self) -> list[str]:
        """What to read under the table."""
        ran = [run for run in self.runs if run.error is None]
        lines = [self.conditions] if ran else []
        if len(ran) > 1 and not any(run.mismatch for run in ran):
            shared = [size for size in self.sizes if all(size in run.sizes for run in ran)]
            sizes = wording.listing([wording.shape(size) for size in shared])
            lines.append(f"Every schedule that ran gives {ran[0].name}'s result, at {sizes}.")
        lines += [
            f"{run.name} differs from {run.mismatch.reference}. {run.mismatch}"
            for run in ran
            if run.mismatch
        ]
        remarks = [f"{run.name}: {remark}" for run in ran for remark in run.figures.remarks]
        return [*lines, *remarks, *self.remarks]

    def as_json(self) -> dict[str, Any]:
        runs = [run.as_json() for run in self.runs]
        return {"runs": runs, "compared_at": self.sizes, "remarks": self.remarks}

    def markdown(self) -> str:
        failures = [f"{run.name} failed: {run.error}" for run in self.runs if run.error]
        sentences = "".join(
            f"\n{wording.markdown_text(line)}\n" for line in [*self.summary, *failures]
        )
        return self.table.markdown() + sentences

    def animate(
        self, *paths: Path, style: Style | None = None, on_frame: OnFrame | None = None
    ) -> None:
        """Write the schedules side by side, in the format of run path's ending."""
        write_side_by_side(paths, self._drawable(), self.table, style or Style(), on_frame)

    def _drawable(self) -> list[Run]:
        """The runs to animate. One that failed midway would seem to finish early."""
        return [
            run for run in self.runs if run.drawable and (run.figures.complete or not run.error)
        ]

    def save(
        self,
        out: PathLike = "out",
        formats: Sequence[str] = ("gif", "png", "html"),
        style: Style | None = None,
        on_frame: OnFrame | None = None,
    ) -> list[Path]:
        """Write the animation, the chart, the tables and any differences into one folder."""
        if not self._drawable():
            return []
        style = style or Style()
        folder = pipeline_folder(Path(out), self.runs[0].variant) / "compare"
        files = [folder / f"animation.{format}" for format in formats]
        self.animate(*files, style=style, on_frame=on_frame)
        remark = f"The animation shows the first {MOST_ANIMATED}. Pick others with -s."
        if len(self._drawable()) > MOST_ANIMATED and remark not in self.remarks:
            self.remarks.append(remark)
        files += self._write_charts(folder, style)
        files += [folder / "table.csv", folder / "table.md", folder / "table.json"]
        for run in self.runs:
            run.files = files
        write_file(folder / "table.csv", self.table.csv())
        write_file(folder / "table.md", self.markdown())
        write_file(folder / "table.json", json_text(self.as_json()))
        # An earlier animation or difference would contradict the new table.
        written = OutFolder(folder)
        written.note_written(files)
        written.remove_all_but(files)
        for format in set(FORMATS) - set(formats):
            (folder / f"animation.{format}").unlink(missing_ok=True)
        return files

    def _write_charts(self, folder: Path, style: Style) -> list[Path]:
        from harness.render.charts import ChartPoint, write_chart, write_difference

        points = []
        for run in self.runs:
            memory, ratio = run.figures.peak_bytes, run.figures.recompute_ratio
            if run.figures.complete and memory is not None and ratio is not None:
                seconds = run.timing.median if run.timing else None
                points.append(ChartPoint(run.name, memory, ratio, seconds, not run.matches))
        pipeline = self.runs[0].variant.pipeline
        files = [write_chart(folder / "chart.png", pipeline, self.conditions, points, style)]
        for run in self.runs:
            if run.mismatch and run.mismatch.arrays:
                path = folder / f"difference-{file_name(run.name)}.png"
                title = f"{run.name} differs in {run.mismatch.output}"
                files.append(write_difference(path, title, run.mismatch.arrays, style))
        return files

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        table = MarkdownIt("commonmark", {"html": False}).enable("table").render(self.markdown())
        return str(table) + (inline_gif(self.animate) if self._drawable() else "")
