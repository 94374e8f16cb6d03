"""Whether a GPU would launch each kernel at all."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.analysis.diagnoses.evidence import Cause, Evidence, var_of
from harness.analysis.diagnoses.gpu_moves import (
    GOOD_THREADS,
    gpu_tile,
    in_shared_memory,
    in_steps,
    margin_of,
    thread_loops,
)
from harness.analysis.diagnoses.machine import extent_of
from harness.analysis.figures import Kernel
from harness.schedule.editing import Calls
from harness.schedule.names import last_part
from harness.trace.model import TracedFunc
from harness.wording import byte_size, count, plural

_ANY = 2**31 - 1


class _Limits(NamedTuple):
    api: str
    threads: int
    sides: tuple[int, int, int]
    grid: tuple[int, int, int]
    shared_bytes: int


# OpenCL and Vulkan leave them to the device, and have those that common devices reach.
_LIMITS = {
    "cuda": _Limits("CUDA", 1024, (1024, 1024, 64), (_ANY, 65535, 65535), 48 << 10),
    "metal": _Limits("Metal", 1024, (1024, 1024, 1024), (_ANY, _ANY, _ANY), 32 << 10),
    "d3d12compute": _Limits("Direct3D", 1024, (1024, 1024, 64), (65535,) * 3, 32 << 10),
    "opencl": _Limits("OpenCL", 1024, (1024, 1024, 64), (_ANY, _ANY, _ANY), 32 << 10),
    "vulkan": _Limits("Vulkan", 1024, (1024, 1024, 64), (65535,) * 3, 32 << 10),
    "webgpu": _Limits("WebGPU", 256, (256, 256, 64), (65535,) * 3, 16 << 10),
}
REFUSALS = ("too_many_threads", "too_much_shared", "past_limit")


def refusals(kernel: Kernel, func: TracedFunc, api: str, evidence: Evidence) -> Iterator[Cause]:
    limits, stage = _LIMITS.get(api, _LIMITS["cuda"]), func.stages[kernel.stage]
    block, own = kernel.threads or [], thread_loops(stage)
    opening, allows = f"A block of {kernel.title}", f"{limits.api} allows"

    def retiled() -> Calls:
        draft = evidence.draft(func, kernel.stage)
        tile = [loop.extent for loop in own]
        # Where its own tile is modest, a producer is to blame.
        steps = 0 < math.prod(tile) <= GOOD_THREADS and _producer_in_steps(func, tile, evidence)
        return steps or gpu_tile(draft, evidence, margin=margin_of(kernel, stage))

    if math.prod(block) > limits.threads:
        text = (
            f"{opening} has {plural(math.prod(block), 'thread')}. {allows} {count(limits.threads)}."
        )
        yield Cause(func, "too_many_threads", text, retiled(), 1)
    for axis, side, most in zip("xyz", block, limits.sides, strict=False):
        if side > most and math.prod(block) <= limits.threads:
            text = f"{opening} has {count(side)} threads along {axis}. {allows} {count(most)}."
            yield Cause(func, "past_limit", text, retiled(), 1)
    blocks = [var_of(loop) for loop in stage.loops if loop.kind == "gpu_block"]
    for at, (side, most) in enumerate(zip(kernel.blocks or (), limits.grid, strict=False)):
        if side > most:
            along = f"{count(side)} blocks along {'xyz'[at]}"
            text = f"{kernel.title} has {along}. {allows} {count(most)}."
            fix = evidence.draft(func, kernel.stage)
            if 0 < at < len(blocks) and limits.grid[0] == _ANY:
                fix.serial(blocks[at]).call("fuse", blocks[0], blocks[at], blocks[0])
            yield Cause(func, "past_limit", text, fix, 1)

    needed, shared = kernel.shared_bytes or 0, in_shared_memory(func, evidence)
    if needed > limits.shared_bytes and shared:
        largest = max(shared, key=lambda each: math.prod(evidence.of(each).storage or [0]))
        text = (
            f"{opening} needs {byte_size(needed)} of shared memory, most of it for "
            f"{largest.name}. {allows} {byte_size(limits.shared_bytes)}."
        )
        smaller = _lower_tiles(kernel, func, limits.shared_bytes / needed, evidence)
        fix = smaller or gpu_tile(evidence.placed(largest, compute=None), evidence)
        yield Cause(largest, "too_much_shared", text, fix, 1)


def _lower_tiles(kernel: Kernel, func: TracedFunc, part: float, evidence: Evidence) -> Calls | None:
    """Of at most this part of their height, with some room left for margins."""
    stage = func.stages[kernel.stage]
    for split in reversed(stage.splits):
        loop, most = stage.loop(split.outer), int(split.factor * part * 0.9)
        if loop and loop.kind == "gpu_block" and most >= 4:
            draft = evidence.draft(func, kernel.stage)
            return draft.resplit(last_part(split.inner), 1 << most.bit_length() - 1)
    return None


def _producer_in_steps(func: TracedFunc, tile: Sequence[int], evidence: Evidence) -> Calls | None:
    """For the stage that asks for the most threads."""
    choices = [
        (math.prod(extent_of(each, stage, loop) for loop in loops), each, number, loops)
        for each in in_shared_memory(func, evidence)
        for number, stage in enumerate(each.stages)
        if (loops := thread_loops(stage)[: min(len(tile), 2)])
    ]
    if not choices:
        return None
    _, largest, number, loops = max(choices, key=lambda each: each[0])
    return in_steps(evidence.draft(largest, number), [*map(var_of, loops)], tile, evidence)
