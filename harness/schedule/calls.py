"""What the user's code was seen to do as it ran: its calls on Funcs, and its variables.

A recorded program imports this, so it needs no library.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

STAGE_DIRECTIVES = (
    *("split", "fuse", "tile", "reorder", "rename", "serial", "parallel", "vectorize", "unroll"),
    *("partition", "always_partition", "always_partition_all"),
    *("never_partition", "never_partition_all", "compute_with", "prefetch", "hexagon"),
    *("gpu", "gpu_blocks", "gpu_threads", "gpu_lanes", "gpu_single_thread", "gpu_tile"),
    *("specialize", "specialize_fail", "atomic", "allow_race_conditions", "unscheduled"),
)
FUNC_DIRECTIVES = (
    *("compute_at", "compute_root", "compute_inline", "store_at", "store_root", "store_in"),
    *("hoist_storage", "hoist_storage_root", "memoize", "async", "ring_buffer"),
    *("bound", "bound_extent", "align_bounds", "align_extent", "copy_to_device", "copy_to_host"),
    *("reorder_storage", "align_storage", "bound_storage", "fold_storage"),
)
MAKERS = ("in", "clone_in", "rfactor")
"""Each gives another Func, and counts as a call on that one."""
UPDATE, DEFINE = "update", "define"
SCHEDULING = (*STAGE_DIRECTIVES, *FUNC_DIRECTIVES, *MAKERS, UPDATE)
EVERY_STAGE = -1
FileLine = tuple[str, int]
"""A file, and a line of it."""


class SeenCall(NamedTuple):
    method: str
    """As C++ spells it, or DEFINE."""
    func: str
    stage: int
    """0 for the pure definition, n for the nth update, or EVERY_STAGE."""
    frames: tuple[FileLine, ...]
    """The user's, innermost first."""


def seen_call(method: str, func: str, stage: int, frames: Sequence[FileLine]) -> SeenCall:
    whole = method in FUNC_DIRECTIVES or method in MAKERS
    return SeenCall(method, func, EVERY_STAGE if whole else stage, tuple(frames))


class Spelling(NamedTuple):
    code: str
    """As in `blur`, `levels[2]` or `r.x`."""
    in_helper: bool = False


class Observed(NamedTuple):
    """Empty for a pipeline that came already built. All keys are Halide's names."""

    calls: Sequence[SeenCall] = ()
    funcs: Mapping[str, Spelling] = {}
    vars: Mapping[str, Spelling] = {}
    parameters: Mapping[str, str] = {}
    """If there is a schedule function: the name by which it can ask for each Func."""
    in_cpp: bool = False
    runs_funcs: bool = False
    """The code compiles or realizes Funcs itself."""
