"""What `stats` prints of a run: one screen on where its time goes, or every figure."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from harness import wording
from harness.analysis.figure_table import FIGURES, Use, figures_for, table_of
from harness.analysis.figures import Figures, FuncFigures
from harness.cli.reports import DIAGNOSES_SHOWN, advise
from harness.cli.terminal import print_table, say, sentence
from harness.reports.table import Column, Table

_SCREEN_COLUMNS, _MOST_FUNCS, _MOST_INLINED = 100, 8, 3
_WORTH_A_ROW = 0.02
# The overview has as many of these as fit, less any that are empty.
_COLUMNS = (
    *("time_share", "recompute_ratio", "gpu.sectors_per_load", "gpu.sectors_per_store"),
    *("gpu.bank_conflict_ways", "peak_bytes", "instructions", "vector_share", "parallel_tasks"),
    *("cache_misses", "stores", "loads"),
)


def print_overview(figures: Figures) -> None:
    what, shares = _shares(figures)
    # The findings begin with the time, and with the first value that is not finite.
    for text in figures.findings[: bool(figures.headroom) + bool(figures.first_nonfinite)]:
        sentence(text)
    if shares:
        sentence(_where_it_goes(figures.time_shares if what == "time" else shares, what))
    say()
    print_table(_overview_table(figures, shares).filled().fitted(_SCREEN_COLUMNS))
    if figures.caveats:
        say()
    for text in figures.caveats:
        sentence(text)
    advise(figures)
    if shares and not figures.diagnoses:
        say()
        sentence(f"The costliest Func is {_largest_first(shares)[0]}. {_why_no_advice(figures)}")


def _shares(figures: Figures) -> tuple[str, dict[str, float]]:
    """The best measure of cost that is known, and each stored Func's share of it."""
    stored = {name: func for name, func in figures.funcs.items() if func.stores}
    for what, field in (("time", "time_share"), ("work", "cost_share"), ("stores", "stores")):
        amounts = {name: getattr(func, field) or 0 for name, func in stored.items()}
        if whole := sum(amounts.values()):
            return what, {name: amount / whole for name, amount in amounts.items()}
    return "", {}


def _where_it_goes(shares: Mapping[str, float], what: str) -> str:
    first, *others = _largest_first(shares)[:3]
    share = "all" if shares[first] == 1 else wording.percent(shares[first])
    rest = (f"{name} {wording.percent(shares[name])}" for name in others if shares[name])
    return wording.listing([f"{first} takes {share} of the {what}", *rest]) + "."


def _overview_table(figures: Figures, shares: Mapping[str, float]) -> Table:
    """The costly Funcs, those that the advice is about, and on a GPU the inputs."""
    funcs = figures.funcs
    costly = [name for name in _largest_first(shares) if shares[name] >= _WORTH_A_ROW] or [*funcs]
    # Their cost lies in their consumers' rows, which do not show that they repeat.
    repeats = {
        name: func.recomputed
        for name, func in funcs.items()
        if func.inlined and func.computes and func.recomputed
    }
    advised = [each.func for each in figures.diagnoses[:DIAGNOSES_SHOWN] if each.func in funcs]
    inputs = [name for name, func in funcs.items() if func.gpu and func.role == "input"]
    wanted = costly[:_MOST_FUNCS] + _largest_first(repeats)[:_MOST_INLINED] + advised
    shown = {name: funcs[name] for name in wanted + inputs[:_MOST_FUNCS]}
    names = Column("Func", [*shown, "whole run"])
    storage = Column("storage", [*map(_storage, shown.values()), ""])
    columns = [FIGURES[key].column([*shown.values(), figures]) for key in _COLUMNS]
    return Table([names, storage, *columns])


def _why_no_advice(figures: Figures) -> str:
    if figures.kernels or any(func.cost_share for func in figures.funcs.values()):
        return "No rule has anything to suggest."
    return "Advice needs a whole trace with its schedule, as `run` and `record` make."


def _largest_first(amounts: Mapping[str, float]) -> list[str]:
    return sorted(amounts, key=amounts.__getitem__, reverse=True)


def print_everything(figures: Figures) -> None:
    _func_table(figures, Use.WORK, "type", _kind)
    _func_table(figures, Use.MEMORY if figures.kernels is None else Use.GPU, "storage", _storage)
    _func_table(figures, Use.CODE, "role", lambda func: "inlined" if func.inlined else func.role)
    if figures.kernels is None:
        say(
            f"Balance of tasks: {wording.ratio(figures.task_balance)}. "
            f"Work outside parallel loops: {wording.percent(figures.serial_share)}."
        )
    else:
        titles = [each.title for each in figures.kernels]
        print_table(table_of(Use.KERNEL, figures.kernels, {"kernel": titles}))
    if figures.distance:
        counts = figures.distance.histogram
        bars = "".join("·▁▂▃▄▅▆▇█"[math.ceil(8 * each / max(counts))] for each in counts)
        say(f"Waits from store to load, by powers of two from 1: {bars}")
    if figures.cache_levels:
        sizes = wording.listing([wording.byte_size(level.bytes) for level in figures.cache_levels])
        say(f"Cache model: {sizes}, 64-byte lines, fully associative, LRU, cold at the start.")
    say()
    for text in [*figures.caveats, *figures.findings]:
        sentence(text)
    advise(figures)


def _func_table(
    figures: Figures, use: Use, label: str, describe: Callable[[FuncFigures], str]
) -> None:
    """A row for each Func, which starts with a description, and one for the total."""
    rows: list[object] = [*figures.funcs.values()]
    names, descriptions = [*figures.funcs], [*map(describe, figures.funcs.values())]
    if any(figure.text(figures) for figure in figures_for(use)):
        rows, names, descriptions = [*rows, figures], [*names, "total"], [*descriptions, ""]
    print_table(table_of(use, rows, {"Func": names, label: descriptions}))
    say()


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
