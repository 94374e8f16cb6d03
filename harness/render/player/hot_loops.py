"""The player's tab of machine code: each Func's hot loop, with a sentence on what it does."""

from __future__ import annotations

from harness import wording
from harness.analysis.figures import Figures
from harness.compiler.assembly import kinds_of
from harness.schedule.machine_code import HotLoop, MachineCode


def listings_of(code: MachineCode | Figures | None) -> list[dict[str, object]]:
    """The busiest first. Each line has its mark, which is `spill`, `lane move` or empty."""
    if code is None:
        return []
    loops = [(name, each.hot_loop) for name, each in code.funcs.items() if each.hot_loop]
    loops.sort(key=lambda each: -each[1].instructions * each[1].iterations)
    machine = "-".join((code.target or "").split("-")[:3])  # Without its features.
    where = f"at the real size, on {machine}"
    return [
        {
            "func": name,
            "sentence": _sentence(loop),
            "caption": f"It runs {wording.plural(loop.iterations, 'time')} {where}.",
            "lines": [(line, _mark(line)) for line in loop.assembly.splitlines()],
        }
        for name, loop in loops
    ]


def _sentence(loop: HotLoop) -> str:
    def some(number: int, noun: str) -> str:
        return wording.plural(number, noun) if number else f"no {noun}s"

    loads = some(loop.loads, "load")
    parts = [
        f"{some(loop.multiply_adds, 'multiply-add')} for {loads}" if loop.multiply_adds else loads
    ]
    parts += [f"calls to {wording.listing(loop.calls)}"] if loop.calls else []
    parts += [some(loop.lane_moves, "lane move")] if loop.lane_moves else []
    parts += [some(loop.atomics, "atomic")] if loop.atomics else []
    return (
        f"{some(loop.instructions, 'instruction')} make {some(loop.values, 'value')}: "
        f"{', '.join(parts)}, and {some(loop.spills, 'spill')}."
    )


def _mark(line: str) -> str:
    return max(kinds_of(line.strip()) & {"spill", "lane move"}, default="")
