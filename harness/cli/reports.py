"""The figures of runs, as tables and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import wording
from harness.cli.terminal import complain, print_json, say, sentence, table, tell
from harness.errors import HarnessError
from harness.runs.tracing import Attempt
from harness.wording import byte_size, count, percent, ratio

if TYPE_CHECKING:
    from harness.analysis.figures import Figures, FuncFigures
    from harness.trace.runs import Runs


@dataclass
class Entry:
    """One run in a command's report."""

    figures: Figures
    files: list[Path] = field(default_factory=list)
    error: HarnessError | None = None
    number: int | None = None
    """Its place in a trace or program that has several."""

    @property
    def title(self) -> str:
        return self.figures.title if self.number is None else f"{self.number}: {self.figures.title}"

    def as_json(self) -> dict[str, Any]:
        import msgspec

        return {
            **msgspec.to_builtins(self.figures),
            **({} if self.number is None else {"run": self.number}),
            "error": None if self.error is None else str(self.error),
            "files": [str(path) for path in self.files],
        }


def entry_of(attempt: Attempt) -> Entry:
    """Also says why it failed, if it did."""
    if attempt.error:
        complain(f"{attempt.title}: {attempt.error}")
    return Entry(attempt.figures, error=attempt.error)


def exit_code(entries: Sequence[Entry]) -> int:
    return max((entry.error.exit_code for entry in entries if entry.error), default=0)


def mention_unread(runs: Runs, only: int | None) -> None:
    if not only and runs.count > len(runs.traces):
        tell(
            f"Read the first {len(runs.traces):,} of {runs.count:,} runs. "
            "--max-runs raises this limit."
        )


def report(entries: Sequence[Entry], as_json: bool) -> int:
    """Print each run's counts, remarks and files. Returns the exit code."""
    if as_json:
        print_json({"runs": [entry.as_json() for entry in entries]})
    elif shown := [entry for entry in entries if entry.figures.funcs]:
        _summary(shown)
    return exit_code(entries)


def _summary(entries: Sequence[Entry]) -> None:
    header = ["run", "stores", "loads", "recomputed", "inlined calls", "memory", "tasks"]
    rows = [
        [
            entry.title,
            *map(count, (figures.stores, figures.loads)),
            figures.recomputed_text,
            count(figures.inlined_calls),
            byte_size(figures.peak_bytes),
            count(figures.parallel_tasks),
        ]
        for entry, figures in ((entry, entry.figures) for entry in entries)
    ]
    if not any(entry.figures.inlined_calls for entry in entries):
        header, *rows = ([*row[:4], *row[5:]] for row in (header, *rows))
    table(header, rows)
    for entry in entries:
        gaps = [] if entry.error else entry.figures.incomplete_because
        for text in [*(f"Incomplete. {gap}" for gap in gaps), *entry.figures.remarks]:
            sentence(f"{entry.title}: {text}")
    if files := [path for entry in entries for path in entry.files]:
        say()
        for path in files:
            say(str(path))


def details(entry: Entry) -> None:
    """Every figure of one run."""
    figures = entry.figures
    say(entry.title + (f", {wording.shape(figures.size)}" if figures.size else ""), "bold")
    rows: list[tuple[str, Figures | FuncFigures]] = [*figures.funcs.items(), ("total", figures)]
    table(
        [
            "Func",
            "type",
            "stores",
            "loads",
            "points",
            "recomputed",
            "ratio",
            "updates",
            "unused",
            "vectors",
        ],
        (
            [
                name,
                _kind(figures.funcs[name]) if own is not figures else "",
                *map(count, (own.stores, own.loads, own.points)),
                figures.recomputed_text if own is figures else count(own.recomputed),
                ratio(own.recompute_ratio),
                *map(count, (own.updates, own.unused)),
                f"{percent(own.vector_share)} ×{own.vector_width}"
                if own.vector_share
                else percent(own.vector_share),
            ]
            for name, own in rows
        ),
        text_columns=2,
    )
    say()
    table(
        ["Func", "bounds", "storage", "heap", "stack", "wait p50", "wait p95", "misses"],
        (
            [
                name,
                *(_extents(figures.funcs[name]) if own is not figures else ("", "")),
                *map(byte_size, (own.peak_heap_bytes, own.peak_stack_bytes)),
                count(own.distance.median if own.distance else None),
                count(own.distance.p95 if own.distance else None),
                count(own.cache_misses),
            ]
            for name, own in rows
            if own is figures or not figures.funcs[name].inlined
        ),
        text_columns=3,
    )
    say()
    say(
        f"Parallel tasks: {count(figures.parallel_tasks)}. Balance: {ratio(figures.task_balance)}. "
        f"Work outside parallel loops: {percent(figures.serial_share)}."
    )
    if figures.distance:
        say(
            f"Waits from store to load, by powers of two from 1: "
            f"{_sparkline(figures.distance.histogram)}"
        )
    if figures.cache_bytes:
        say(
            f"Cache model: {byte_size(figures.cache_bytes)}, 64-byte lines, "
            "fully associative, LRU, cold at the start."
        )
    say()
    for text in [
        *(f"Incomplete. {gap}" for gap in figures.incomplete_because),
        *figures.findings,
        *figures.remarks,
    ]:
        sentence(text)


def _kind(own: FuncFigures) -> str:
    if own.inlined:
        return "inlined" if own.calls is None else f"inlined, {wording.plural(own.calls, 'call')}"
    return own.type or wording.UNKNOWN


def _extents(own: FuncFigures) -> tuple[str, str]:
    bounds = (
        wording.UNKNOWN
        if own.bounds is None
        else ", ".join(f"{low}..{high}" for low, high in own.bounds)
    )
    if own.role != "func":
        return bounds, own.role
    storage = wording.UNKNOWN if own.storage is None else wording.shape(own.storage)
    return bounds, storage + " folded" * bool(own.folded)


def _sparkline(counts: list[int]) -> str:
    return "".join("·▁▂▃▄▅▆▇█"[-(-8 * each // max(counts))] for each in counts)
