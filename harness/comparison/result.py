"""What a comparison found, and the files that show it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from harness import wording
from harness.analysis.figures import Figures
from harness.comparison.outputs import Mismatch
from harness.comparison.racing import MOST_ANIMATED, write_race
from harness.comparison.table import Table, Timing, tradeoff_table
from harness.errors import HarnessError, unknown_name
from harness.files import PathLike, file_name, json_text, write_file
from harness.runs.run import Run, inline_gif
from harness.runs.tracing import Attempt
from harness.scene.style import Style

if TYPE_CHECKING:
    from harness.render.films import OnFrame


@dataclass
class Contender:
    attempt: Attempt
    error: HarnessError | None
    mismatch: Mismatch | None = None
    timing: Timing | None = None
    sizes: list[list[int]] = field(default_factory=list)
    """Those at which it ran for its result to be compared."""

    @property
    def name(self) -> str:
        return self.attempt.variant.name

    @property
    def figures(self) -> Figures:
        return self.attempt.figures

    @property
    def matches(self) -> bool | None:
        """Whether its output is the first schedule's. None if it failed before that was known."""
        return False if self.mismatch else None if self.error else True


@dataclass
class Comparison:
    contenders: list[Contender]
    sizes: list[list[int]] = field(default_factory=list)
    """Those at which the results were compared."""
    remarks: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    census: Figures | None = None
    """Of a run that stores the Funcs which every schedule inlines, to count their points."""

    def __getitem__(self, schedule: str) -> Contender:
        for contender in self.contenders:
            if contender.name == schedule:
                return contender
        raise unknown_name("schedule", schedule, [each.name for each in self.contenders])

    @property
    def pipeline(self) -> str:
        return self.contenders[0].attempt.listing.name

    @property
    def matches(self) -> bool:
        """Whether every schedule ran, and gave the first one's result."""
        return all(contender.matches for contender in self.contenders)

    @property
    def table(self) -> Table:
        return tradeoff_table(
            [each.figures for each in self.contenders],
            [each.timing for each in self.contenders],
            [each.matches for each in self.contenders],
            self.census,
        )

    @property
    def conditions(self) -> str:
        """What the table was measured under."""
        traced = [each.figures for each in self.contenders if each.figures.size is not None]
        sentences = [f"Counts are at {wording.shape(each.size or ())}." for each in traced[:1]]
        if traced and traced[0].cache_bytes:
            sentences.append(f"The simulated cache has {wording.byte_size(traced[0].cache_bytes)}.")
        if timing := next((each.timing for each in self.contenders if each.timing), None):
            sentences.append(f"Times are untraced medians at {wording.shape(timing.size)}.")
        return " ".join(sentences)

    @property
    def summary(self) -> list[str]:
        """What to read under the table."""
        ran = [each for each in self.contenders if each.error is None]
        lines = [self.conditions] if ran else []
        if len(ran) > 1 and not any(each.mismatch for each in ran):
            shared = [size for size in self.sizes if all(size in each.sizes for each in ran)]
            sizes = wording.listing([wording.shape(size) for size in shared])
            lines.append(f"Every schedule that ran gives {ran[0].name}'s result, at {sizes}.")
        lines += [
            f"{each.name} differs from {each.mismatch.reference}. {each.mismatch}"
            for each in ran
            if each.mismatch
        ]
        remarks = [f"{each.name}: {remark}" for each in ran for remark in each.figures.remarks]
        return [*lines, *remarks, *self.remarks]

    def as_json(self) -> dict[str, Any]:
        ratios = next(column for column in self.table.columns if column.key == "recompute_ratio")
        runs = [
            {
                **msgspec.to_builtins(each.figures),
                "compared_recompute_ratio": ratio,
                "matches": each.matches,
                "mismatch": each.mismatch
                and {k: v for k, v in vars(each.mismatch).items() if k != "arrays"},
                "time": msgspec.to_builtins(each.timing),
                "error": each.error and str(each.error),
                "files": [str(path) for path in self.files],
            }
            for each, ratio in zip(self.contenders, ratios.values, strict=True)
        ]
        return {"runs": runs, "compared_at": self.sizes, "remarks": self.remarks}

    def markdown(self) -> str:
        failures = [f"{each.name} failed: {each.error}" for each in self.contenders if each.error]
        sentences = "".join(
            f"\n{wording.markdown_text(line)}\n" for line in [*self.summary, *failures]
        )
        return self.table.markdown() + sentences

    def animate(
        self, *paths: Path, style: Style | None = None, on_frame: OnFrame | None = None
    ) -> None:
        """Write the schedules side by side, in the format of each path's ending."""
        write_race(paths, self._drawable(), self.table, style or Style(), on_frame)

    def _drawable(self) -> list[Run]:
        runs = [each.attempt.run for each in self.contenders if not each.attempt.error]
        return [run for run in runs if run and run.drawable]

    def save(
        self,
        out: PathLike = "out",
        formats: Sequence[str] = ("gif", "png", "html"),
        style: Style | None = None,
        on_frame: OnFrame | None = None,
    ) -> list[Path]:
        """Write the animation, the chart, the tables and any differences into one folder."""
        from harness.render.charts import ChartPoint, write_chart, write_difference

        if not self._drawable():
            return []
        folder, style = Path(out, file_name(self.pipeline), "compare"), style or Style()
        self.files = [folder / f"animation.{format}" for format in formats]
        self.animate(*self.files, style=style, on_frame=on_frame)
        if len(self._drawable()) > MOST_ANIMATED:
            self.remarks.append(
                f"The animation shows the first {MOST_ANIMATED}. Pick others with -s."
            )

        ratios = next(column for column in self.table.columns if column.key == "recompute_ratio")
        points = [
            ChartPoint(
                each.name,
                memory,
                ratio,
                each.timing.median if each.timing else None,
                not each.matches,
            )
            for each, ratio in zip(self.contenders, ratios.values, strict=True)
            if ratio is not None and (memory := each.figures.peak_bytes) is not None
        ]
        self.files.append(
            write_chart(folder / "chart.png", self.pipeline, self.conditions, points, style)
        )
        for each in self.contenders:
            path = folder / f"difference-{file_name(each.name)}.png"
            if each.mismatch and each.mismatch.arrays:
                title = f"{each.name} differs in {each.mismatch.output}"
                self.files.append(write_difference(path, title, each.mismatch.arrays, style))
            elif each.matches:
                path.unlink(missing_ok=True)
        self.files += [folder / f"table.{ending}" for ending in ("csv", "md", "json")]
        texts = self.table.csv(), self.markdown(), json_text(self.as_json())
        for path, text in zip(self.files[-3:], texts, strict=True):
            write_file(path, text)
        return self.files

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        table = MarkdownIt("commonmark", {"html": False}).enable("table").render(self.markdown())
        return str(table) + (inline_gif(self.animate) if self._drawable() else "")
