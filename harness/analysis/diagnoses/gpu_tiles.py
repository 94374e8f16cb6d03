"""Writes the directives that shape a GPU block."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import zip_longest

from harness.analysis.diagnoses.evidence import (
    GUARD,
    loop_name,
    stage_name,
)
from harness.analysis.figures import Kernel
from harness.analysis.warps import WARP
from harness.schedule.model import Loop, Stage
from harness.trace.model import TracedFunc
from harness.wording import shape

MOST_THREADS = 1024
GOOD_THREADS = 256


def thread_loops(stage: Stage) -> list[Loop]:
    return [loop for loop in stage.loops if loop.kind in ("gpu_thread", "gpu_lane")]


def _new_vars(names: Sequence[str], beside: Sequence[Loop] = ()) -> list[str]:
    """Names for the inner loops of these."""
    taken = [loop.name for loop in beside]
    plain = ("xyzw"[int(name[1]) % 4] if re.fullmatch(r"_\d", name) else name for name in names)
    return [f"{name}t" if f"{name}i" in taken else f"{name}i" for name in plain]


def directive(verb: str, *arguments: object) -> str:
    return f"{verb}({', '.join(map(str, arguments))})"


def gpu_tile(func: TracedFunc, number: int, margin: int = 0) -> str:
    """Blocks of a good shape, with room for the `margin` that a producer adds along x."""
    stage, name = func.stages[number], stage_name(func, number)
    threads, splits = thread_loops(stage), {split.inner: split for split in stage.splits}
    free = [loop for loop in stage.loops if loop.kind in ("serial", "gpu_block")]
    old = [loop_name(loop) for loop in threads or free if threads or not loop.reduces]
    old = old if threads else [*dict.fromkeys(old)][:2]
    if not old:
        return f"{name}.gpu_single_thread()"
    sizes = [GOOD_THREADS] if len(old) == 1 else [WARP, GOOD_THREADS // WARP, 1][: len(old)]
    sizes[0] -= (margin + WARP // 2) % WARP - WARP // 2
    if not threads:
        inner = _new_vars(old, stage.loops)
        return f"{name}.{directive('gpu_tile', *old, *inner, *sizes)}"
    tiles = [splits[loop.var] for loop in threads if loop.var in splits]
    blocks = [loop for each in tiles if (loop := stage.loop(each.outer))]
    if [loop.kind for loop in blocks] != ["gpu_block"] * len(threads):
        return f"Give {name} tiles of {shape(sizes)} threads."
    whole, outer = [each.old.rpartition(".")[2] for each in tiles], [loop.name for loop in blocks]
    return (
        f"{name}.{directive('gpu_tile', *whole, *(outer if outer != whole else ()), *old, *sizes)}"
    )


def in_steps(names: Sequence[str], block: Sequence[int], beside: Sequence[Loop] = ()) -> str:
    """Has a block's threads go over a region that is larger than the block."""
    inner, sizes = _new_vars(names, beside), block[: len(names)]
    cut = ("tile", *names, *inner) if names[1:] else ("split", *names, *names, *inner)
    return f"{directive(*cut, *sizes, GUARD)}.{directive('gpu_threads', *inner)}"


def fits(extents: Sequence[int], block: Sequence[int]) -> bool:
    """Whether a thread for each point would leave the block about as large as it is."""
    grown = math.prod(map(max, zip_longest(extents, block, fillvalue=1)))
    return all(extents) and grown <= min(1.5 * math.prod(block), MOST_THREADS)


def margin_of(kernel: Kernel, stage: Stage) -> int:
    own = next((loop.extent for loop in thread_loops(stage)), 0)
    return kernel.threads[0] - own if kernel.threads and own else 0
