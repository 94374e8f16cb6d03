"""The one model of what a run's figures cost in time, for the verdict and the diagnoses.

It is rough, and only ranks causes. The clock says what is fast.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from harness.analysis.cache import SECOND_LEVEL_BYTES
from harness.analysis.figures import Figures, FuncFigures

WORKERS = 4

# The cycles for one of each. A special instruction costs that on top of being an instruction.
_OF_MACHINE_CODE = {"instructions": 0.4, "spills": 0.3, "lane_moves": 0.6, "atomics": 20}
_WITHOUT_MACHINE_CODE = {"statements": 1, "inlined_calls": 0.5, "loads": 0.1}
_OF_THE_RUNTIME = {"allocations": 50, "parallel_tasks": 100}
_OF_THE_TRACED_PART = {
    "cache_misses": 4,
    "conflict_misses": 4,
    "second_level_misses": 30,
    "page_misses": 300,
    "contended_stores": 5,
}
_OF_512_BITS = 0.4
"""On top of being an instruction. Processors take half as many of those at once."""
_OF_A_BYTE = 0.15
"""One that goes out to main memory and comes back. All cores share that road."""


def cycles_in_memory(func: FuncFigures) -> float:
    """What a Func that outgrows the cache costs, by its size alone."""
    held = func.peak_bytes or 0
    return _OF_A_BYTE * held if held > SECOND_LEVEL_BYTES else 0


def whole_cycles(figures: Figures, by_code: bool) -> float:
    """Of a run on all the workers, from the figures that need no trace."""
    cycles = cycles_by_figure(figures, by_code)
    work = sum(each for key, each in cycles.items() if key not in _OF_THE_TRACED_PART)
    stored = [func for func in figures.funcs.values() if func.stores]
    loops = {loop.loop: loop for func in stored if by_code and (loop := func.hot_loop)}
    work += _OF_512_BITS * sum(each.iterations * each.widest for each in loops.values())
    weights = [(func.instructions if by_code else func.statements) or 0 for func in stored]
    alone = [(func.serial_stores or 0) / (func.stores or 1) for func in stored]
    serial = sum(a * b for a, b in zip(weights, alone, strict=True)) / (sum(weights) or 1)
    return max(work * (serial + (1 - serial) / WORKERS) + sum(map(cycles_in_memory, stored)), 1)


def cycles_by_figure(figures: Figures, by_instructions: bool) -> dict[str, float]:
    """What each known figure costs at the whole size. Statements can stand in for instructions."""
    scale = 1 / (figures.traced_share or 1)
    prices = (_OF_MACHINE_CODE if by_instructions else _WITHOUT_MACHINE_CODE) | _OF_THE_RUNTIME
    prices |= {key: price * scale for key, price in _OF_THE_TRACED_PART.items()}
    counts = {key: getattr(figures, key) for key in prices}
    return {key: prices[key] * count for key, count in counts.items() if count is not None}


def time_by_func(figures: Figures, operations: Mapping[tuple[str, str], float]) -> dict[str, float]:
    """Each Func's part of the time, in no unit, with tasks shared among the workers.

    `operations` estimates a Func's work in the statements of each stored Func, its host. Where
    instructions are known, it only divides a loop's cycles among all the Funcs that it computes.
    """
    owners: dict[str, str] = {}
    cycles: dict[str, float] = {}
    for name, func in figures.funcs.items():
        if loop := func.hot_loop:
            owners[name] = loop.loop.partition(".")[0]
            if func.instructions:
                each = sum(price * getattr(loop, key) for key, price in _OF_MACHINE_CODE.items())
                cycles[owners[name]] = func.instructions * each / loop.instructions
    in_loops, times = defaultdict[str, float](float), defaultdict[str, float](float)
    for (_, host), work in operations.items():
        in_loops[owners.get(host, "")] += work
    for (name, host), work in operations.items():
        if work and figures.instructions is not None:
            owner = owners.get(host, "")
            work *= cycles.get(owner, 0) / in_loops[owner]
        serial = (figures.funcs[host].serial_stores or 0) / (figures.funcs[host].stores or 1)
        times[name] += work * (serial + (1 - serial) / WORKERS)
    return times
