"""What is left once a schedule has vectors and threads and repeats nothing.

No one directive mends these, so their fixes come from the tuner's moves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import takewhile

from harness.analysis.costs import cycles_in_memory, whole_cycles
from harness.analysis.diagnoses.evidence import FuncEvidence
from harness.analysis.diagnoses.machine import LONG_SUM, VECTORS_FROM
from harness.analysis.diagnoses.rule import COSTLY_SHARE, Found, bytes_held, rule
from harness.schedule.model import Level
from harness.wording import byte_size, count, listing, plural

_FEW_SUMS = 2
_MUCH_OF_A_LOOP = 0.3
"""Halide's tuned apps spill in up to a quarter of a loop's instructions."""


@rule(lowers=bytes_held)
def not_fused(func: FuncEvidence) -> Iterator[Found]:
    if func.model.compute_at == Level() and (cycles := cycles_in_memory(func.figures)):
        share = cycles / whole_cycles(func.run.figures, bool(func.run.figures.instructions))
        text = (
            f"{func.name} is computed whole before {listing([each.name for each in func.hosts])}, "
            f"so its {byte_size(func.figures.peak_bytes)} go out to main memory and come back."
        )
        if func.hosts and share >= COSTLY_SHARE / 4:
            yield Found(text, share)


@rule(lowers=lambda run, _: run.instructions)
def one_accumulator(func: FuncEvidence) -> Iterator[Found]:
    """Each sum waits for its last addition, and shares none of its loads with another."""
    stage = func.main_stage
    is_costly = stage.values >= VECTORS_FROM and func.share >= COSTLY_SHARE
    if not is_costly or stage.terms < LONG_SUM or (func.figures.vector_width or 1) == 1:
        return
    inner = [*takewhile(lambda loop: loop.kind != "serial" or not loop.var.reduces, stage.loops)]
    free = [loop for loop in inner if not loop.var.reduces]
    sums = math.prod(loop.extent for loop in free if loop.kind == "unrolled")
    in_memory = any(loop.kind == "serial" and loop.extent > 1 for loop in free)
    if stage.is_product and inner != stage.loops and (in_memory or sums <= _FEW_SUMS):
        held = "none of its sums" if in_memory else f"only {plural(sums, 'vector')} of sums"
        text = (
            f"{func.name} keeps {held} in registers. With a tile of them, each value that it "
            f"loads would serve several."
        )
        yield Found(text, func.share / 2)


@rule(lowers=lambda run, _: run.spills)
def spills(func: FuncEvidence) -> Iterator[Found]:
    loop = func.figures.hot_loop
    if loop and loop.spills >= _MUCH_OF_A_LOOP * loop.instructions and func.share >= COSTLY_SHARE:
        text = (
            f"{func.name}'s loop has more live values than registers: {count(loop.spills)} of its "
            f"{count(loop.instructions)} instructions put them on the stack or fetch them back."
        )
        yield Found(text, func.share * loop.spills / loop.instructions)


@rule(lowers=lambda run, _: run.lane_moves)
def lane_by_lane(func: FuncEvidence) -> Iterator[Found]:
    """Its vectors cut across what lies side by side. Unrolled, those would be shuffles."""
    if not func.has_level or func.stores < VECTORS_FROM or func.share < COSTLY_SHARE:
        return
    stage, loop = func.main_stage, func.figures.hot_loop
    across = {each.axis for each in stage.loops_of("vectorized")}
    unrolled = {each.axis for each in stage.loops_of("unrolled")}
    crossed = {
        each.name
        for each, index in stage.accesses
        if any(i and i.axis in across and at != each.innermost for at, i in enumerate(index))
        and not ((dense := index[each.innermost]) and dense.axis in unrolled)
    }
    part = loop.lane_moves / loop.instructions if loop else 0.5
    if crossed and part >= _MUCH_OF_A_LOOP / 2:
        text = (
            f"{func.name}'s vectors cut across what lies side by side in "
            f"{listing(sorted(crossed))}, so they are loaded or stored a lane at a time."
        )
        if loop:
            text += f" That takes {loop.lane_moves} of its loop's {loop.instructions} instructions."
        yield Found(text, func.share * part)
