"""What the player's tabs show: the code, the Funcs, the findings, a GPU's warps and hot loops."""

from __future__ import annotations

import re
from functools import cache

import msgspec
import numpy as np

from harness import wording
from harness.analysis.figure_table import Use, table_of
from harness.analysis.figures import Diagnosis, Figures
from harness.compiler.assembly import kinds_of
from harness.native import Array
from harness.scene.code import CodeBlock, code_blocks, lowered_text
from harness.scene.panels import Panel
from harness.scene.scene import Scene
from harness.schedule.machine_code import HotLoop, MachineCode
from harness.trace.model import TracedFunc


class Finding(msgspec.Struct):
    text: str
    func: int | None = None
    spot: int | None = None
    step: int | None = None
    suggestion: str = ""


FUNC_COLUMNS = [
    ("work", "Its share of all the values computed and loaded"),
    ("computed", "How many times each point is computed"),
    ("memory", "The most that it holds at once"),
    ("values", "Its stores, or for an inlined Func its calls"),
    ("loads", "The loads from it"),
    ("vectors", "The share of its values that are stored as vectors"),
]


def tabs_of(
    scene: Scene, shares: list[float], code: MachineCode | Figures | None
) -> dict[str, object]:
    trace = scene.trace
    return {
        "code": [block._asdict() | {"lines": _lines(block)} for block in code_blocks(trace)],
        "loopValues": [*scene.loop_values],
        "funcs": [_func_row(func, scene.figures, shares[func.index]) for func in trace.funcs],
        "warps": _warps(scene.figures),
        "findings": _findings(scene),
        "lowered": lowered_text(trace),
        "listings": listings_of(code),
    }


def _warps(figures: Figures) -> dict[str, object] | None:
    if figures.kernels is None:
        return None
    titles = {"kernel": [each.title for each in figures.kernels]}
    kernels = table_of(Use.KERNEL, figures.kernels, titles)
    funcs = {name: func.gpu for name, func in figures.funcs.items() if func.gpu}
    return {"header": kernels.header, "kernels": kernels.rows, "funcs": [*funcs.items()]}


def _lines(block: CodeBlock) -> list[tuple[object, ...]]:
    return [
        (text, sorted(stages), [(loop.line, loop.name) for loop in loops], place)
        for text, stages, loops, place in block.lines
    ]


def _func_row(func: TracedFunc, figures: Figures, share: float) -> dict[str, object]:
    """Each reading is a text and what it sorts by, in the order of FUNC_COLUMNS."""
    own = figures.funcs[func.name]
    kind = "inlined" if own.inlined else own.role  # Only a "func" has memory of its own.
    ratio, values = own.recompute_ratio, own.calls if own.inlined else own.stores
    readings = [
        (wording.percent(share or None), share or None),
        (wording.UNKNOWN if ratio is None else f"{wording.ratio(ratio)}×", ratio),
        (wording.byte_size(own.peak_bytes), own.peak_bytes) if kind == "func" else (kind, None),
        (wording.count(values), values),
        (wording.count(own.loads), own.loads),
        (wording.percent(own.vector_share), own.vector_share),
    ]
    return {
        "func": func.index,
        "name": func.name,
        "readings": readings,
        "diagnoses": [_diagnosis(each) for each in figures.diagnoses if each.func == func.name],
        "place": func.note.lines[0].place if func.note and func.note.lines else "",
    }


def _diagnosis(diagnosis: Diagnosis) -> Finding:
    place = f" ({diagnosis.line})" if diagnosis.line else ""
    return Finding(diagnosis.with_deletions + place, suggestion=diagnosis.suggestion)


def _findings(scene: Scene) -> list[Finding]:
    """The diagnoses, the findings and the remarks. Each leads to the Func that it is about."""
    panels, figures = {panel.func.name: panel for panel in scene.panels}, scene.figures
    names = "|".join(map(re.escape, sorted(panels, key=len, reverse=True))) or "(?!)"
    # A sentence starts with its Func, unless it names the point that is not finite.
    subject = re.compile(rf"^({names})(?= )|(?<!\S)({names})(?=\()")
    subjects = [(_diagnosis(each), each.func, False) for each in figures.diagnoses]
    for text in figures.findings:
        named = subject.search(text)
        subjects.append((Finding(text), named[0] if named else "", bool(named and named[2])))

    @cache
    def moment(name: str, nonfinite: bool) -> tuple[int, int] | tuple[None, None]:
        if nonfinite and scene.nonfinite:
            return scene.nonfinite[0]
        return _telling_store(scene.changes, panels[name])

    for finding, name, nonfinite in subjects:
        if name in panels:
            finding.func = panels[name].func.index
            finding.step, finding.spot = moment(name, nonfinite)
    # A wrong value matters more than any cost.
    subjects.sort(key=lambda each: not each[2])
    return [*(finding for finding, _, _ in subjects), *map(Finding, figures.remarks)]


def _telling_store(changes: Array, panel: Panel) -> tuple[int, int] | tuple[None, None]:
    """The step and spot of its first repeat, or else of its first store."""
    inside = (changes["spot"] >= panel.spots.start) & (changes["spot"] < panel.spots.stop)
    stores = changes[inside & (changes["stores"] > 0)]
    if not len(stores):
        return None, None
    repeats = (stores["pure"] > 0) & panel.exact
    firsts = np.unique(stores["spot"], return_index=True)[1]
    repeats[firsts] &= stores["pure"][firsts] > 1
    change = stores[repeats.argmax()]
    return int(change["step"]), int(change["spot"])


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
