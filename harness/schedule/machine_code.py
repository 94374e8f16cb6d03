"""What a schedule's machine code executes in one run. `docs/figures.md` defines each figure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class HotLoop:
    """The busiest loop that stores a Func. All counts but `iterations` are for one iteration."""

    loop: str
    """Halide's name for it, as in `blur.s0.x.xi`."""
    iterations: int
    instructions: int
    values: int
    spills: int
    """Stores of registers to the stack, and reloads from it."""
    lane_moves: int
    multiply_adds: int
    atomics: int
    loads: int
    stores: int
    calls: list[str]
    assembly: str

    @property
    def widest(self) -> int:
        """Its instructions on AVX-512's registers."""
        return sum("%zmm" in line.partition("#")[0] for line in self.assembly.splitlines())


@dataclass(frozen=True)
class FuncCode:
    instructions: int | None
    """Those of its own loops. It is None for a Func that is stored in another's."""
    hot_loop: HotLoop


@dataclass(frozen=True)
class MachineCode:
    target: str
    instructions: int | None
    funcs: dict[str, FuncCode]

    def in_hot_loops(self, figure: Literal["spills", "lane_moves", "atomics"]) -> int:
        """How many the hot loops execute in all. One that several Funcs share counts once."""
        loops = {each.hot_loop.assembly: each.hot_loop for each in self.funcs.values()}
        return sum(getattr(loop, figure) * loop.iterations for loop in loops.values())
