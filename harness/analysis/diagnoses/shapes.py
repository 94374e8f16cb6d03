"""What is left once a schedule has vectors and threads and repeats nothing.

No one directive mends these, so `designed.py` takes their fix from the tuner's moves.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import takewhile

from harness.analysis.cache import SECOND_LEVEL_BYTES
from harness.analysis.costs import cycles_in_memory, whole_cycles
from harness.analysis.diagnoses.evidence import Cause, Evidence, has_level, main_stage, model
from harness.analysis.diagnoses.machine import (
    COSTLY_SHARE,
    VECTORS_FROM,
    axis_of,
    extent_of,
    innermost_of,
)
from harness.schedule.model import Index, Level, Loop
from harness.trace.model import TracedFunc
from harness.wording import byte_size, count, listing, plural

_FEW_SUMS = 2
_LONG_SUM = 32
_MUCH_OF_A_LOOP = 0.3
"""Halide's tuned apps spill in up to a quarter of a loop's instructions."""


def not_fused(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    own = evidence.of(func)
    if model(func).compute_at == Level() and (own.peak_bytes or 0) > SECOND_LEVEL_BYTES:
        readers = listing([each.name for each in evidence.hosts(func.halide_name)])
        text = (
            f"{func.name} is computed whole before {readers}, so its {byte_size(own.peak_bytes)} "
            f"go out to main memory and come back."
        )
        share = cycles_in_memory(own) / whole_cycles(
            evidence.figures, bool(evidence.figures.instructions)
        )
        if share >= COSTLY_SHARE / 4:
            yield Cause(func, "not_fused", text, None, share)


def one_accumulator(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    """Each sum waits for its last addition, and shares none of its loads with another."""
    if not func.stores or (evidence.of(func).vector_width or 1) == 1:
        return
    (number, stage), share = main_stage(func, evidence), evidence.share_with_guests(func)
    inner = [*takewhile(lambda loop: not (loop.reduces and loop.kind == "serial"), stage.loops)]
    free = [loop for loop in inner if not loop.reduces]
    axes = [axis for axis, extent in enumerate(func.extents) if extent > 1]
    read_along = (
        {i.axis for i in at if i} for each, at in evidence.reads(stage) if each is not func
    )
    if (
        not stage.accumulates
        or inner == stage.loops
        or func.stage_stores[number] < max(_LONG_SUM * func.stage_stores[0], VECTORS_FROM)
        or share < COSTLY_SHARE
        or all(each.issuperset(axes) for each in read_along)
    ):
        return

    def steps(loop: Loop) -> int:
        return extent_of(func, stage, loop)

    sums = math.prod(steps(loop) for loop in free if loop.kind == "unrolled")
    in_memory = any(loop.kind == "serial" and steps(loop) > 1 for loop in free)
    if in_memory or sums <= _FEW_SUMS:
        held = "none of its sums" if in_memory else f"only {plural(sums, 'vector')} of sums"
        text = (
            f"{func.name} keeps {held} in registers. With a tile of them, each value that it "
            f"loads would serve several."
        )
        yield Cause(func, "one_accumulator", text, None, share / 2)


def spills(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    loop, share = evidence.of(func).hot_loop, evidence.share_with_guests(func)
    if loop and loop.spills >= _MUCH_OF_A_LOOP * loop.instructions and share >= COSTLY_SHARE:
        text = (
            f"{func.name}'s loop has more live values than registers: {count(loop.spills)} of its "
            f"{count(loop.instructions)} instructions put them on the stack or fetch them back."
        )
        yield Cause(func, "spills", text, None, share * loop.spills / loop.instructions)


def lane_by_lane(func: TracedFunc, evidence: Evidence) -> Iterator[Cause]:
    """Its vectors cut across what lies side by side. Unrolled, those would be shuffles."""
    if not (has_level(func) and func.stores) or func.stores < VECTORS_FROM:
        return
    (_, stage), share = main_stage(func, evidence), evidence.share_with_guests(func)
    axis = next((axis_of(func, each) for each in stage.loops if each.kind == "vectorized"), None)
    unrolled = {axis_of(func, each) for each in stage.loops if each.kind == "unrolled"}
    point: list[Index | None] = [Index(at, 1, 0) for at in range(len(model(func).args))]
    crossed = {
        each.name
        for each, index in [(func, point), *evidence.reads(stage)]
        if any(i and i.axis == axis and at != innermost_of(each) for at, i in enumerate(index))
        and not ((dense := index[innermost_of(each)]) and dense.axis in unrolled)
    }
    loop = evidence.of(func).hot_loop
    part = loop.lane_moves / loop.instructions if loop else 0.5
    if crossed and share >= COSTLY_SHARE and part >= _MUCH_OF_A_LOOP / 2:
        text = (
            f"{func.name}'s vectors cut across what lies side by side in "
            f"{listing(sorted(crossed))}, so they are loaded or stored a lane at a time."
        )
        if loop:
            text += f" That takes {loop.lane_moves} of its loop's {loop.instructions} instructions."
        yield Cause(func, "lane_by_lane", text, None, share * part)


RULES = (not_fused, one_accumulator, spills, lane_by_lane)
