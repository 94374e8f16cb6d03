"""What a comparison found, and the files that show it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from harness import wording
from harness.analysis.figures import Figures
from harness.api.runs import Run, inline_gif, with_styles
from harness.api.tracing import Attempt
from harness.comparison.outputs import Mismatch
from harness.comparison.table import Table, Timing, tradeoff_table
from harness.errors import HarnessError, unknown_name
from harness.files import PathLike, file_name, json_text, write_file
from harness.scene.style import Style, format_of

if TYPE_CHECKING:
    from harness.render.films import OnFrame

MOST_ANIMATED = 12


@dataclass
class Contender:
    attempt: Attempt
    error: HarnessError | None
    mismatch: Mismatch | None = None
    timing: Timing | None = None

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
        )

    @property
    def summary(self) -> list[str]:
        """What to read under the table."""
        ran = [each for each in self.contenders if each.error is None]
        lines = []
        if ran:
            figures, timing = (
                ran[0].figures,
                next((each.timing for each in ran if each.timing), None),
            )
            lines.append(f"Counts are at {wording.shape(figures.size or ())}.")
            if figures.cache_bytes:
                lines[0] += f" The simulated cache has {wording.byte_size(figures.cache_bytes)}."
            if timing:
                lines[0] += f" Times are untraced medians at {wording.shape(timing.size)}."
        if len(ran) > 1 and not any(each.mismatch for each in ran):
            sizes = wording.listing([wording.shape(size) for size in self.sizes])
            lines.append(f"Every schedule that ran gives {ran[0].name}'s result, at {sizes}.")
        lines += [
            f"{each.name} differs from {ran[0].name}. {each.mismatch}"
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
        from harness.render.films import save_films
        from harness.render.player import PlayerTable, write_player
        from harness.render.side_by_side import side_by_side

        style, runs = style or Style(), self._drawable()[:MOST_ANIMATED]
        styled = with_styles([(run, None) for run in runs], style)
        traces = [(run.trace, run.figures, own) for run, own, _ in styled]
        films = [path for path in paths if format_of(path) != "html"]
        save_films(films, lambda format: side_by_side(traces, style, format), on_frame)
        table = PlayerTable(self.table.header, self.table.rows, self.table.best)
        for page in (path for path in paths if path not in films):
            write_player(page, [(trace, figures) for trace, figures, _ in traces], style, table)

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
            write_chart(folder / "chart.png", self.pipeline, self.summary[0], points, style)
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
