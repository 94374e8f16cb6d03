"""What a comparison found, and the files that show it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import wording
from harness.analysis.figure_table import OF_THE_TRACED_PART, Use, columns_for
from harness.analysis.figures import Figures
from harness.comparison.verdict import ComparedRun, fastest, verdict
from harness.errors import unknown_name
from harness.files import PathLike, file_name, json_text, write_file
from harness.reports.table import Column, Table
from harness.runs.out_folder import OutFolder, pipeline_folder
from harness.runs.run import Run, inline_gif, with_styles
from harness.scene.style import Style, format_of

if TYPE_CHECKING:
    from harness.render.films import OnFrame

MOST_ANIMATED = 12


@dataclass
class Comparison:
    runs: list[ComparedRun]
    remarks: list[str] = field(default_factory=list)

    def __getitem__(self, schedule: str) -> ComparedRun:
        for run in self.runs:
            if run.name == schedule:
                return run
        raise unknown_name("schedule", schedule, [run.name for run in self.runs])

    @property
    def sizes(self) -> list[list[int]]:
        """Those at which the results were compared."""
        return [[*size] for size in dict.fromkeys(tuple(s) for r in self.runs for s in r.sizes)]

    @property
    def matches(self) -> bool:
        """Whether every schedule ran, and all gave one result."""
        return all(run.matches for run in self.runs)

    @property
    def fastest(self) -> list[ComparedRun]:
        """Of those with the right result: the fastest and all that tie with it, if noise allows."""
        return fastest(self.runs)

    @property
    def verdict(self) -> str:
        return verdict(self.runs)

    @property
    def table(self) -> Table:
        wrong = {row for row, run in enumerate(self.runs) if not run.matches}
        table = tradeoff_table([run.counts for run in self.runs], Use.COMPARISON | Use.REAL, wrong)
        table.columns[1:1] = self._own_columns()
        return table

    def _own_columns(self) -> Iterator[Column]:
        runs = self.runs
        yield Column("result", [r.result for r in runs], [r.matches for r in runs], "matches")
        if any(run.mismatch for run in runs) and any(run.agrees_with for run in runs):
            peers = [run.agrees_with for run in runs]
            counts = [each if each is None else len(each) for each in peers]
            yield Column("agrees with", [*map(_few_names, peers)], counts, "agrees_with")
        medians = [run.timing.median if run.timing else None for run in runs]
        if any(medians):
            spreads = [run.timing.spread if run.timing else None for run in runs]
            spelled = [[*map(wording.duration, each)] for each in (medians, spreads)]
            yield Column("time", spelled[0], medians, "median_seconds", self._quickest_rows())
            yield Column("spread", spelled[1], spreads, "spread_seconds")

    def _quickest_rows(self) -> list[int]:
        """None are where all tie, or where a reference function beats every schedule."""
        timed, winners = [run for run in self.runs if run.timing], self.fastest
        times = {run: run.timing.median for run in timed if run.timing and run.matches}
        if 0 < len(winners) < len(timed) and times[winners[0]] == min(times.values()):
            return [*map(self.runs.index, winners)]
        return []

    @property
    def conditions(self) -> str:
        """What the table was measured under."""
        sentences = []
        if real := next((run.real for run in self.runs if run.real), None):
            sentences.append(f"Counts are at {wording.shape(real.full_size or ())}.")
            real = next((run.real for run in self.runs if run.real and run.real.size), real)
            if real.size and real.size != real.full_size:
                alike = all(
                    run.real.part_stands_for_whole is not False for run in self.runs if run.real
                )
                unlike = (
                    "" if alike else ", and win nothing, as it uses the caches unlike the whole"
                )
                traced = "Misses" if real.kernels is None else "Sectors"
                sentences.append(f"{traced} are of a part, {wording.shape(real.size)}{unlike}.")
            if caches := [wording.byte_size(each.bytes) for each in real.cache_levels or ()]:
                sentences.append(f"The simulated caches have {wording.listing(caches)}.")
        if timing := next((run.timing for run in self.runs if run.timing), None):
            sentences.append(f"Times are untraced medians at {wording.shape(timing.size)}.")
        return " ".join(sentences)

    @property
    def summary(self) -> list[str]:
        """What to read under the table."""
        differences = [
            f"{run.name} differs from {run.mismatch.reference}. {run.mismatch}"
            for run in self.runs
            if run.mismatch and not run.error
        ]
        advice = [f"{run.name}: {each}" for run in self.fastest[:1] for each in run.diagnoses[:2]]
        notes = self.notes
        return [*notes[:1], *differences, *notes[1:], *advice]

    @property
    def notes(self) -> list[str]:
        """The conditions, the sizes at which the results agree, and any remarks."""
        ran = [run for run in self.runs if run.error is None]
        lines = [self.conditions] if ran and self.conditions else []
        if len(ran) > 1 and all(run.matches for run in ran):
            shared = [size for size in self.sizes if all(size in run.sizes for run in ran)]
            sizes = wording.listing([wording.shape(size) for size in shared])
            lines.append(f"Every schedule that ran gives {ran[0].name}'s result, at {sizes}.")
            if all(run.ran_on_noise for run in ran):
                lines[-1] += " That holds on the sample and on noise."
        remarks: dict[str, list[str]] = {}
        for run in ran:
            for remark in dict.fromkeys([*run.figures.remarks, *run.counts.remarks]):
                remarks.setdefault(remark, []).append(run.name)
        lines += [f"{wording.listing(names)}: {remark}" for remark, names in remarks.items()]
        return [*lines, *self.remarks]

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "fastest": [run.name for run in self.fastest],
            "runs": [run.as_json() for run in self.runs],
            "compared_at": self.sizes,
            "remarks": self.remarks,
        }

    def markdown(self) -> str:
        failures = [f"{run.name} failed: {run.error}" for run in self.runs if run.error]
        sentences = "".join(
            f"\n{wording.markdown_text(line)}\n" for line in [*self.summary, *failures]
        )
        return f"{wording.markdown_text(self.verdict)}\n\n{self.table.markdown()}{sentences}"

    def animate(
        self, *paths: Path, style: Style | None = None, on_frame: OnFrame | None = None
    ) -> None:
        """Write the schedules side by side, in the format of each path's ending."""
        from harness.comparison.report import report_of

        runs, style = self._animated(), style or Style()
        seconds = {run: run.timing.median for run in runs if run.timing}
        report = ""
        if any(format_of(path) == "html" for path in paths):
            report = report_of(self.runs, self.table, self.conditions, self.notes, style)
        write_side_by_side(paths, runs, None, style, on_frame, seconds, report)

    def _animated(self) -> list[ComparedRun]:
        """Of too many, those that differ and then the fastest."""
        runs = self._drawable()
        chosen = sorted(
            runs, key=lambda run: (not run.mismatch, run.timing.median if run.timing else math.inf)
        )
        return [run for run in runs if run in chosen[:MOST_ANIMATED]]

    def _drawable(self) -> list[ComparedRun]:
        """The runs to animate. One that failed midway would seem to finish early."""
        return [
            run for run in self.runs if run.drawable and (run.figures.complete or not run.error)
        ]

    def check_saving(self, out: PathLike, style: Style) -> None:
        """Refuse a folder, Func or axis that `save` would, before the long runs that precede it."""
        from harness.scene.graph import FuncGraph

        if runs := self._drawable():
            for run, _ in with_styles(runs, style):
                if style.axes:
                    FuncGraph(run.trace, run.figures, style.axes)
            pipeline_folder(Path(out), self.runs[0].variant)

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
        remark = f"The animation shows {MOST_ANIMATED} of the schedules. Pick others with -s."
        if len(self._drawable()) > MOST_ANIMATED and remark not in self.remarks:
            self.remarks.append(remark)
        self.animate(*files, style=style, on_frame=on_frame)
        files += self._write_charts(folder, style)
        files += [folder / "table.csv", folder / "table.md", folder / "table.json"]
        for run in self.runs:
            run.files = files
        write_file(folder / "table.csv", self.table.csv())
        write_file(folder / "table.md", self.markdown())
        write_file(folder / "table.json", json_text(self.as_json()))
        # An earlier animation or difference would contradict the new table.
        with OutFolder(folder) as written:
            written.note_written(path.name for path in files)
            written.remove_all_but(path.name for path in files)
        return files

    def _write_charts(self, folder: Path, style: Style) -> list[Path]:
        from harness.comparison.report import chart_of, difference_of
        from harness.render.charts import draw_chart
        from harness.render.encoding import write_png

        pictures = {folder / "chart.png": draw_chart(chart_of(self.runs, self.conditions), style)}
        for run in self.runs:
            if (picture := difference_of(run, style)) is not None:
                pictures[folder / f"difference-{file_name(run.name)}.png"] = picture
        for path, picture in pictures.items():
            write_png(path, picture)
        return [*pictures]

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        table = MarkdownIt("commonmark", {"html": False}).enable("table").render(self.markdown())
        return str(table) + (inline_gif(self.animate) if self._drawable() else "")


def _few_names(names: Sequence[str] | None) -> str:
    if names is None:
        return wording.UNKNOWN
    return f"{len(names)} others" if len(names) > 1 else "".join(names) or "none"


def tradeoff_table(
    runs: Sequence[Figures], use: Use = Use.COMPARISON, wrong: Set[int] = frozenset()
) -> Table:
    """A row for each run. One that is incomplete has dashes, and a `wrong` one wins nothing."""
    complete = [each if each.complete else None for each in runs]
    columns = [Column("schedule", [each.schedule or each.pipeline for each in runs])]
    for figure in columns_for(use, complete):
        ranks = figure.surely_better and figure.key != "inlined_calls"  # Stores take their place.
        if figure.key in OF_THE_TRACED_PART:
            ranks = ranks and all(each.part_stands_for_whole is not False for each in runs)
        values = [figure.value(each) for each in complete]
        best = figure.best_of(values, wrong) if ranks else ()
        columns.append(Column(figure.label, [*map(figure.spell, values)], values, figure.key, best))
    return Table(columns, " A schedule that differs or fails wins nothing." if wrong else "")


def write_side_by_side(
    paths: Sequence[Path],
    runs: Sequence[Run],
    table: Table | None,
    style: Style,
    on_frame: OnFrame | None = None,
    seconds: Mapping[Any, float] | None = None,
    report: str = "",
) -> None:
    """Write each path in the format of its ending. A page also shows the table or the report.

    If every run has its `seconds`, a film has them finish in that order.
    """
    from harness.render.films import save_films
    from harness.render.player import write_player
    from harness.render.side_by_side import side_by_side

    styled = with_styles(runs[:MOST_ANIMATED], style)
    traces = [(run.trace, run.figures, narrowed) for run, narrowed in styled]
    films = [path for path in paths if format_of(path) != "html"]
    times = [seconds.get(run, 0) if seconds else 0 for run, _ in styled]
    measured = times if all(times) else None
    pairs, codes = [each[:2] for each in traces], [run.real for run, _ in styled]
    with ThreadPoolExecutor(1) as thread:
        pages = thread.map(
            lambda page: write_player(page, pairs, style, table, report, codes),
            [path for path in paths if path not in films],
        )
        save_films(films, lambda format: side_by_side(traces, style, format, measured), on_frame)
        list(pages)
