"""Names for a Func's loop variables that Halide's numbering of unnamed ones does not move."""

from __future__ import annotations

from harness.compiler import nodes
from harness.compiler.schema import Node
from harness.schedule.names import AXES, is_numbered


def loop_names(func: Node, anonymous: bool) -> dict[str, str]:
    """By Halide's whole name, such as `x.xi`, for all of a Func's stages.

    An anonymous name says only how the variable came about, so renaming a Var leaves it alone.
    """
    names: dict[str, str] = {nodes.OUTERMOST: "outermost"}

    def name(var: str, origin: str) -> None:
        own, _, axis = var.rpartition(".")[2].partition("$")
        written = f"{own}.{axis}" if axis in AXES else own
        names.setdefault(var, origin if anonymous or is_numbered(own) else written)

    for axis, var in enumerate(func.args):
        name(var, f"dim{axis}")
    for schedule in nodes.stage_schedules(func):
        for axis, rvar in enumerate(schedule.rvars):
            name(rvar.var, f"r{axis}")
        for split in schedule.splits:
            kind = nodes.SPLIT_KINDS[split.split_type]
            if kind == "fuse":
                name(split.old, f"{names.get(split.inner)}_with_{names.get(split.outer)}")
            elif kind == "rename":
                name(split.outer, names.get(split.old, "renamed"))
            else:
                name(split.outer, f"{names.get(split.old)}_outer")
                name(split.inner, f"{names.get(split.old)}_inner")
        for position, dim in enumerate(schedule.dims):
            name(dim.var, f"loop{position}")
    return names
