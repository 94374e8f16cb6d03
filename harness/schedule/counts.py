"""What a schedule's lowered code does at one size. Work is values loaded or stored."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from harness.schedule.model import Model

Region = tuple[list[int], list[int]]
"""Mins and extents."""


class FuncCounts(Model):
    """Where data decides what runs, a count is not known, and takes every branch to be run."""

    stores: int = 0
    loads: dict[str, int] = {}
    """By the Func that they are for."""
    sure_stores: int = 0
    unsure_loads: dict[str, int] = {}
    """Those of `loads` that data decides."""
    even: bool = True
    """All of its stores that data decides take the same loads."""
    skipped_by_data: bool = False
    statements: int = 0
    vector_stores: int = 0
    vector_width: int = 0
    vector_accesses: dict[str, int] = {}
    unrolled: int | None = None
    serial_stores: int = 0
    parallel_loops: int = 0
    """How often one of its own is started."""
    tasks: int = 0
    task_work: int = 0
    loop_lengths: set[int] = set()
    inner_loop_lengths: set[int] = set()
    """Of those that are run more than a few times."""

    @property
    def stores_known(self) -> bool:
        return self.stores == self.sure_stores

    @property
    def loads_known(self) -> bool:
        return not self.unsure_loads


class CountsNote(Model):
    funcs: dict[str, FuncCounts] = {}
    """The inputs, and the Funcs that are not inlined."""
    calls: dict[str, int] = {}
    """The evaluations of each inlined Func, where they are known."""
    serial_accesses: int = 0
    """The loads and stores that are sure to run outside any task, with a vector as one."""
    parallel_accesses: int = 0
    float_operations: int = 0
    """Those that are sure to run. One in float64 counts as two, since a vector holds half."""
    serial_work: int = 0
    tasks_known: bool = True
    task_balance: float | None = None

    def loads_of(self, name: str, stores: Mapping[str, int | None]) -> dict[str, int] | None:
        """A Func's loads, if they are known once a trace has said how often each Func is stored."""
        own = self.funcs[name]
        loads = dict(own.loads)
        for consumer, unsure in own.unsure_loads.items():
            other, traced = self.funcs.get(consumer), stores.get(consumer)
            if other is None or traced is None or not other.even or other.stores_known:
                return None
            loads[consumer] += (
                unsure * (traced - other.stores) // (other.stores - other.sure_stores)
            )
        return loads

    @property
    def known(self) -> bool:
        return all(each.loads_known and each.stores_known for each in self.funcs.values())

    @property
    def work(self) -> int:
        return sum(each.stores + sum(each.loads.values()) for each in self.funcs.values())

    @property
    def values(self) -> int:
        """All that a trace would hold: those that are loaded, stored or evaluated."""
        return self.work + sum(self.calls.values())


class Boxes(Model):
    """A Func's realizations, or its Produces."""

    points: int = 0
    """Of all together."""
    largest: list[int] = []
    """For each dimension, the most that one covers."""


class Coverage(Model):
    """Which of a Func's points are computed."""

    stage_values: list[int]
    """How many each stage computes, with a Tuple as one."""
    known: bool = True
    points: int | None = None
    pure_points: int = 0
    bounds: list[tuple[int, int]] | None = None
    produced: Boxes = msgspec.field(default_factory=Boxes)
    realized: Boxes = msgspec.field(default_factory=Boxes)
